//! Runs one turn of an agent CLI, unattended, and says how it ended.

pub mod agent;
mod claude;
mod environment;
pub mod event;
pub mod process;
pub mod prompt;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use event::{Event, Usage};
use process::{Process, Read};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::policy::RUN_TOKEN;
use crate::spec::agent::{Effort, RuntimeId};
use crate::spec::task::{self, PermissionMode, TaskSpec};
use crate::text;

/// How long a CLI may linger after its last event.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// What a run may do without asking.
#[derive(Debug, Clone)]
pub struct Access {
    pub mode: PermissionMode,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    /// What the file asked for and did not get.
    pub withheld: Option<&'static str>,
}

impl Access {
    /// No file gives itself the never-ask level.
    pub fn for_task(spec: &TaskSpec) -> Self {
        let (shell, allowed_tools): (Vec<_>, Vec<_>) =
            spec.allowed_tools.iter().cloned().partition(|tool| task::is_unrestricted_shell(tool));
        let withheld = if spec.permissions == PermissionMode::BypassPermissions {
            Some("runs at acceptEdits: a file cannot give itself bypassPermissions")
        } else {
            (!shell.is_empty()).then_some("an unrestricted shell in allowed-tools is not granted; name the commands, as in `Bash(npm test:*)`")
        };
        let mode = if spec.permissions == PermissionMode::BypassPermissions {
            PermissionMode::AcceptEdits
        } else {
            spec.permissions
        };
        Self { mode, allowed_tools, disallowed_tools: spec.disallowed_tools.clone(), withheld }
    }
}

/// Which CLI, model and account to use.
#[derive(Debug, Clone)]
pub struct Engine {
    pub runtime: RuntimeId,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The folder of a Claude account.
    pub account: Option<PathBuf>,
}

pub struct Turn {
    pub engine: Engine,
    pub access: Access,
    pub folder: PathBuf,
    pub system_prompt: String,
    pub prompt: String,
    /// Marks every process of the run.
    pub token: String,
    /// A private folder for the transcript and whatever the CLI must be handed as a file.
    pub records: PathBuf,
}

/// What a turn used and produced.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    pub runtime: Option<RuntimeId>,
    pub model: Option<String>,
    pub account: Option<String>,
    pub session: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The agent's last words.
    pub summary: Option<String>,
}

pub enum Ending<Stop> {
    Answered,
    /// It answered, but these actions were refused on the way.
    Refused(Vec<String>),
    Failed(String),
    Stopped(Stop),
}

/// The program of a runtime, or a sentence on how to get it.
pub fn locate(ctx: &Context, runtime: RuntimeId) -> Result<PathBuf> {
    if runtime != RuntimeId::ClaudeCode {
        bail!("this version runs only claude-code, not {runtime}");
    }
    match &ctx.config().runtimes.claude_code.binary_path {
        Some(path) => which::which_in(ctx.env().expand(path), ctx.env().get("PATH"), ctx.home.root())
            .ok()
            .with_context(|| format!("runtimes.claudeCode.binaryPath is {}, where there is no program", path.display())),
        None => ctx.env().find_program("claude").context(
            "Claude Code is not installed; run `npm install -g @anthropic-ai/claude-code`, or set runtimes.claudeCode.binaryPath",
        ),
    }
}

/// Runs the turn until it ends, or `should_stop` gives a reason. No process of it is left.
pub fn run<Stop>(
    ctx: &Context,
    turn: &Turn,
    should_stop: &dyn Fn() -> Option<Stop>,
) -> Result<(Ending<Stop>, Details)> {
    let mut command = Command::new(locate(ctx, turn.engine.runtime)?);
    let env = environment::for_run(ctx, &turn.engine);
    command
        .current_dir(&turn.folder)
        .env_clear()
        .envs(env.iter())
        .env("PWD", &turn.folder)
        .env(RUN_TOKEN, &turn.token);
    claude::configure(&mut command, turn)?;
    let errors = turn.records.join("stderr.log");
    command.stderr(File::create(&errors)?);
    let mut transcript = File::create(turn.records.join("events.jsonl"))?;
    let mut details = Details {
        runtime: Some(turn.engine.runtime),
        account: Some(claude::account_in_use(&env)),
        ..Details::default()
    };

    let mut process = Process::spawn(command, &turn.token, turn.prompt.clone())?;
    let (mut refused, mut finished) = (Vec::new(), None::<(Instant, Option<String>)>);
    while finished.as_ref().is_none_or(|(at, _)| at.elapsed() < EXIT_GRACE) {
        if let Some(stop) = should_stop().filter(|_| finished.is_none()) {
            return Ok((Ending::Stopped(stop), details));
        }
        let line = match process.read() {
            Read::Line(line) => line,
            Read::Quiet => continue,
            Read::Ended => break,
        };
        for event in
            serde_json::from_slice(&line).map(|line| claude::decode(&line)).unwrap_or_default()
        {
            writeln!(transcript, "{}", serde_json::json!(event))?;
            match event {
                Event::Started { session, model } => {
                    (details.session, details.model) = (Some(session), model)
                }
                Event::Text { text } => details.summary = Some(text::one_line(&text, 500)),
                Event::Refused { action } => refused.push(action),
                Event::Used(usage) => details.usage = usage,
                Event::Finished { error } => finished = Some((Instant::now(), error)),
                Event::ToolCall { .. } | Event::ToolResult { .. } => {}
            }
        }
    }
    let status = process.end();
    let ending = match finished {
        Some((_, Some(error))) => Ending::Failed(error),
        Some(_) if refused.is_empty() => Ending::Answered,
        Some(_) => Ending::Refused(refused),
        None => {
            let said = std::fs::read_to_string(errors).unwrap_or_default();
            let said = text::one_line(&crate::secret::mask_assignments(&said), 400);
            Ending::Failed(
                format!("the agent CLI ended without an answer ({status}) {said}")
                    .trim_end()
                    .to_owned(),
            )
        }
    };
    Ok((ending, details))
}
