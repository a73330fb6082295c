//! Runs Claude Code, Codex and OpenCode behind one interface, with one stream of events.

mod access;
mod acp;
mod change;
mod checkpoint;
mod claude;
mod codex;
pub mod environment;
pub mod event;
mod opencode;
pub mod outside;
pub mod persona;
pub mod process;
pub mod prompt;
mod session;
pub mod traits;
pub mod transcript;

use std::path::PathBuf;

pub use access::Access;
use anyhow::{Context as _, Result, ensure};
pub use checkpoint::ask_in_chat;
use serde::{Deserialize, Serialize};
pub use session::{Details, Ending, Host, Question, Session, Setup};

use crate::context::Context;
use crate::spec::agent::{Effort, RuntimeId};

/// Which CLI, model and account to use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Engine {
    pub runtime: RuntimeId,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The folder of a Claude account.
    pub account: Option<PathBuf>,
    /// Variables that stay behind even if a setting or a server names them.
    pub withheld: Vec<String>,
}

pub fn is_enabled(ctx: &Context, runtime: RuntimeId) -> bool {
    let all = &ctx.config().runtimes;
    match runtime {
        RuntimeId::ClaudeCode => true,
        RuntimeId::Codex => all.codex.enabled,
        RuntimeId::OpenCode => all.opencode.enabled,
    }
}

/// The program of a runtime, or a sentence on how to get it.
pub fn locate(ctx: &Context, runtime: RuntimeId) -> Result<PathBuf> {
    let all = &ctx.config().runtimes;
    let (title, program, package, block, path) = match runtime {
        RuntimeId::ClaudeCode => (
            "Claude Code",
            "claude",
            "@anthropic-ai/claude-code",
            "claudeCode",
            &all.claude_code.binary_path,
        ),
        RuntimeId::Codex => ("Codex", "codex", "@openai/codex", "codex", &all.codex.binary_path),
        RuntimeId::OpenCode => {
            ("OpenCode", "opencode", "opencode-ai", "opencode", &all.opencode.binary_path)
        }
    };
    ensure!(
        is_enabled(ctx, runtime),
        "{title} is switched off; set runtimes.{block}.enabled to true"
    );
    match path {
        Some(path) => which::which_in(ctx.env().expand(path), ctx.env().get("PATH"), ctx.home.root())
            .ok()
            .with_context(|| format!("runtimes.{block}.binaryPath is {}, where there is no program", path.display())),
        None => ctx.env().find_program(program).with_context(|| format!("{title} is not installed; run `npm install -g {package}`, or set runtimes.{block}.binaryPath")),
    }
}

/// The sign-in or key that an agent started now would be billed to.
pub fn account_of(ctx: &Context, engine: &Engine) -> String {
    environment::account_in_use(
        engine.runtime,
        &environment::for_agent(ctx, engine, std::iter::empty()),
    )
}

/// The runtime for agents and tasks that name none.
pub fn default_runtime(ctx: &Context) -> RuntimeId {
    ctx.config().runtimes.default.as_str().parse().unwrap_or(RuntimeId::ClaudeCode)
}
