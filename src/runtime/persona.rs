//! A scope's agent, put together from its files, and the engine that it runs on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Engine;
use crate::context::Context;
use crate::source::{Desired, RelPath, Scope, Want, desired, layout};
use crate::spec::agent::{Agent, RuntimeId};
use crate::spec::config::ClaudeCode;
use crate::spec::mcp::{Server, SharedServer};
use crate::spec::task::EngineChoice;
use crate::spec::{FileKind, Spec};
use crate::text;

pub fn wants(kind: FileKind) -> Want {
    Want::content_if(matches!(
        kind,
        FileKind::Agent | FileKind::Soul | FileKind::Nope | FileKind::Memory
    ))
}

/// Where a scope's agent lies in it: at the top of a project, or the default agent's folder.
fn place(ctx: &Context, scope: &Scope) -> RelPath {
    RelPath::new(if scope.is_project() {
        String::new()
    } else {
        format!("agents/{}", text::slug(&ctx.config().agents.default_agent))
    })
}

pub fn folder(ctx: &Context, scope: &Scope) -> PathBuf {
    scope.path(place(ctx, scope)).components().collect()
}

/// An agent with no agent.json goes by its folder.
pub fn name(agent: Option<&Agent>, folder: &std::path::Path) -> String {
    agent.map_or_else(
        || folder.file_name().unwrap_or_default().to_string_lossy().into(),
        |agent| agent.name.clone(),
    )
}

/// The agent's agent.json, SOUL.md, NOPE.md and MEMORY.md.
pub fn files(ctx: &Context, scope: &Scope) -> [RelPath; 4] {
    [layout::AGENT, layout::SOUL, layout::NOPE, layout::MEMORY]
        .map(|file| place(ctx, scope).join(file))
}

/// The MCP servers that are shared with every agent.
pub fn shared_servers(ctx: &Context) -> Result<Vec<SharedServer>> {
    let file =
        desired::load_file(FileKind::SharedServers, &ctx.home.root().join(layout::SHARED_SERVERS));
    Ok(match file.map(|file| file.loaded.into_result()).transpose()? {
        Some(Spec::SharedServers(file)) => file.servers,
        _ => Vec::new(),
    })
}

/// Whichever of the agent's files exist.
#[derive(Debug, Clone, Default)]
pub struct Persona {
    pub folder: PathBuf,
    pub agent: Option<Agent>,
    pub soul: Option<String>,
    pub nope: Option<String>,
    pub memory: Option<String>,
}

impl Persona {
    /// Fails if one of the files is broken: an agent must not run without its boundaries.
    pub fn of(ctx: &Context, desired: &Desired) -> Result<Self, String> {
        let mut persona = Self { folder: folder(ctx, &desired.scope), ..Self::default() };
        let [declared @ .., memory] = files(ctx, &desired.scope);
        // Notes are written as the agent works, so a commit's copy of them is out of date.
        let on_disk = desired
            .tree
            .snapshot()
            .and_then(|_| desired::load_file(FileKind::Memory, &desired.scope.path(&memory)));
        for file in declared
            .iter()
            .filter_map(|file| desired.get(file.as_str()))
            .chain(on_disk.as_ref().or(desired.get(memory.as_str())))
        {
            match (file.kind, file.spec().cloned()) {
                (_, Some(Spec::Agent(agent))) => persona.agent = Some(*agent),
                (FileKind::Soul, Some(Spec::Prose(prose))) => persona.soul = Some(prose),
                (FileKind::Nope, Some(Spec::Prose(prose))) => persona.nope = Some(prose),
                (_, Some(Spec::Prose(prose))) => persona.memory = Some(prose),
                _ => {
                    return Err(format!(
                        "its agent does not load: {}",
                        file.loaded
                            .fault()
                            .or(file.loaded.diagnostics.first().map(|found| found.summary()))
                            .unwrap_or_default()
                    ));
                }
            }
        }
        // DorkBot is made when it is first needed. Any other name is a slip, which would lose the boundaries.
        let name = persona.folder.strip_prefix(ctx.home.root().join("agents")).ok();
        match name.filter(|name| persona.agent.is_none() && *name != "dorkbot") {
            Some(name) => Err(format!(
                "the home folder has no agent `{}`; create it, or change agents.defaultAgent",
                name.display()
            )),
            None => Ok(persona),
        }
    }

    /// SOUL.md, or where there is none, the older `persona` key.
    pub fn soul_or_legacy(&self) -> &str {
        let legacy = self
            .agent
            .as_ref()
            .filter(|agent| agent.persona_enabled)
            .and_then(|agent| agent.persona.as_deref());
        self.soul.as_deref().or(legacy).unwrap_or_default()
    }

    pub fn identity(&self, place: String) -> crate::policy::Identity {
        crate::policy::Identity {
            agent: name(self.agent.as_ref(), &self.folder),
            place,
            folder: self.folder.clone(),
        }
    }

    fn own_runtime(&self, ctx: &Context) -> RuntimeId {
        self.agent
            .as_ref()
            .and_then(|agent| agent.runtime.as_str().parse().ok())
            .unwrap_or(super::default_runtime(ctx))
    }

    /// What was chosen, else the agent's, else the settings'.
    pub fn engine(&self, ctx: &Context, choice: &EngineChoice) -> Result<Engine> {
        let (runtimes, runtime) =
            (&ctx.config().runtimes, choice.runtime.unwrap_or(self.own_runtime(ctx)));
        // A model's name means something only to the runtime that offers it.
        let agent = self.agent.as_ref().filter(|_| runtime == self.own_runtime(ctx));
        let (claude, is_claude) = (&runtimes.claude_code, runtime == RuntimeId::ClaudeCode);
        let (default_model, default_effort) = match runtime {
            RuntimeId::ClaudeCode => (&claude.default_model, claude.default_effort),
            RuntimeId::Codex => (&runtimes.codex.default_model, runtimes.codex.default_effort),
            RuntimeId::OpenCode => (&runtimes.opencode.default_model, None),
        };
        anyhow::ensure!(
            is_claude || choice.account.is_none(),
            "`account` is for Claude Code, and this runs on {runtime}; remove it"
        );
        anyhow::ensure!(
            runtime != RuntimeId::OpenCode || choice.effort.is_none(),
            "OpenCode has no `effort`; remove it"
        );
        let model = [
            choice.model.as_ref(),
            choice.claude_model.as_ref().filter(|_| is_claude),
            agent.and_then(|agent| agent.model.as_ref()),
            default_model.as_ref(),
        ];
        let account = match choice
            .account
            .as_ref()
            .or(self.agent.as_ref().and_then(|agent| agent.account.as_ref()))
        {
            _ if !is_claude => None,
            Some(id) if id != "default" => Some(account_folder(claude, id)?),
            _ => claude.default_account.clone().or(claude.active_account.clone()),
        };
        let effort = choice
            .effort
            .or(agent.and_then(|agent| agent.effort))
            .or(default_effort)
            .filter(|_| runtime != RuntimeId::OpenCode);
        Ok(Engine {
            runtime,
            model: model.into_iter().flatten().next().cloned(),
            effort,
            account,
            withheld: Vec::new(),
        })
    }

    /// The shared MCP servers that this agent gets.
    pub fn servers(&self, ctx: &Context) -> Result<BTreeMap<String, Server>> {
        let is_excluded = |shared: &SharedServer| {
            self.agent.iter().any(|agent| {
                shared
                    .excluded_agents
                    .iter()
                    .any(|listed| [&agent.id, &agent.name].contains(&listed))
            })
        };
        let given = shared_servers(ctx)?
            .into_iter()
            .filter(|shared| shared.enabled && !is_excluded(shared));
        Ok(given.filter_map(|shared| Some((shared.name.clone(), shared.server().ok()?))).collect())
    }
}

/// The id of each listed account, in their order.
pub fn account_ids(claude: &ClaudeCode) -> Vec<String> {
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
    ids
}

/// An account that is not listed is an error, since falling back would bill another one.
fn account_folder(claude: &ClaudeCode, wanted: &str) -> Result<PathBuf> {
    let found = account_ids(claude)
        .iter()
        .position(|id| id == wanted)
        .map(|index| claude.accounts[index].path.clone());
    found.with_context(|| {
        format!("there is no Claude account `{wanted}`; add it to runtimes.claudeCode.accounts")
    })
}
