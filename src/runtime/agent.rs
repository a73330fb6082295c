//! A scope's agent, put together from its files, and the engine that it runs on.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Engine;
use crate::context::Context;
use crate::source::{Desired, layout};
use crate::spec::Spec;
use crate::spec::agent::{Agent, RuntimeId};
use crate::spec::config::ClaudeCode;
use crate::spec::task::TaskSpec;
use crate::text;

pub const FILES: [&str; 3] = [layout::AGENT, layout::SOUL, layout::NOPE];

/// Whichever of the agent's files exist.
#[derive(Debug, Clone, Default)]
pub struct Persona {
    pub agent: Option<Agent>,
    pub soul: Option<String>,
    pub nope: Option<String>,
}

impl Persona {
    /// Fails if one of the files is broken: an agent must not run without its boundaries.
    pub fn of(desired: &Desired) -> Result<Self, String> {
        let mut persona = Self::default();
        for name in FILES {
            let Some(file) = desired.get(name) else { continue };
            match file.spec() {
                Some(Spec::Agent(agent)) => persona.agent = Some((**agent).clone()),
                Some(Spec::Prose(prose)) if name == layout::SOUL => {
                    persona.soul = Some(prose.clone())
                }
                Some(Spec::Prose(prose)) => persona.nope = Some(prose.clone()),
                _ => {
                    return Err(format!(
                        "its agent does not load: {}",
                        file.loaded.fault().unwrap_or_default()
                    ));
                }
            }
        }
        Ok(persona)
    }

    /// The task's choices, else the agent's, else the settings'.
    pub fn engine(&self, ctx: &Context, task: &TaskSpec) -> Result<Engine> {
        let runtimes = &ctx.config().runtimes;
        let agent = self.agent.as_ref();
        let own_runtime = agent.and_then(|agent| agent.runtime.as_str().parse().ok());
        let own_runtime =
            own_runtime.or(runtimes.default.as_str().parse().ok()).unwrap_or(RuntimeId::ClaudeCode);
        let runtime = task.runtime.unwrap_or(own_runtime);
        // A model's name means something only to the runtime that offers it.
        let agent = agent.filter(|_| runtime == own_runtime);
        let claude = &runtimes.claude_code;
        let model = [
            task.model.as_ref(),
            task.claude_model.as_ref(),
            agent.and_then(|agent| agent.model.as_ref()),
            claude.default_model.as_ref(),
        ];
        let account = match task.account.as_ref().or(agent.and_then(|agent| agent.account.as_ref()))
        {
            Some(id) if id != "default" => Some(account_folder(claude, id)?),
            _ => claude.default_account.clone().or(claude.active_account.clone()),
        };
        Ok(Engine {
            runtime,
            model: model.into_iter().flatten().next().cloned(),
            effort: task.effort.or(agent.and_then(|agent| agent.effort)).or(claude.default_effort),
            account,
        })
    }
}

/// An account that is not listed is an error, since falling back would bill another one.
fn account_folder(claude: &ClaudeCode, wanted: &str) -> Result<PathBuf> {
    let mut ids: Vec<String> = Vec::new();
    for account in &claude.accounts {
        let folder = account.path.file_name().map(|name| name.to_string_lossy().into_owned());
        let derived = [account.label.clone(), folder]
            .into_iter()
            .flatten()
            .map(|name| text::slug(&name))
            .find(|slug| !slug.is_empty());
        let base = account.id.clone().or(derived).unwrap_or("account".into());
        let numbered = (2..).map(|number| format!("{base}-{number}"));
        let free = std::iter::once(base.clone())
            .chain(numbered)
            .find(|id| !ids.contains(id) && id != "default");
        ids.extend(free);
    }
    let found =
        ids.iter().position(|id| id == wanted).map(|index| claude.accounts[index].path.clone());
    found.with_context(|| {
        format!("there is no Claude account `{wanted}`; add it to runtimes.claudeCode.accounts")
    })
}
