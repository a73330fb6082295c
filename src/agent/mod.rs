//! Agents: each is a folder with `.dork/agent.json`, be it a project or one of the home folder's.

pub mod chat;
pub mod errands;
pub mod hosted;
pub mod memory;
pub mod uploads;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use serde_json::{Map, Value, json};

use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, View, audit};
use crate::runtime::persona::Persona;
use crate::runtime::traits;
use crate::source::files::{self, Mode};
use crate::source::json_edit::JsonFile;
use crate::source::{Scope, layout, state_folder};
use crate::spec::agent::{self, Agent, MAX_NOPE_CHARS, MAX_SOUL_CHARS, Traits};
use crate::spec::approved::normalised;
use crate::spec::{self, FileKind, Spec, suggest};
use crate::store::Store;
use crate::text;

const DORKBOT_SOUL: &str = "You are DorkBot, the agent for whatever belongs to no project. You help the person set up \
    skills, tasks and other agents, and you say plainly when you do not know.";

/// An agent's folder, and what loads from it.
pub struct Found {
    pub folder: PathBuf,
    pub persona: Result<Persona, String>,
}

impl Found {
    pub fn at(ctx: &Context, folder: &Path) -> Self {
        let view = Store::open(ctx).and_then(|store| {
            View::load(ctx, &store, &Scope::project(folder), crate::runtime::persona::wants)
        });
        let persona = view
            .map_err(|error| format!("{error:#}"))
            .and_then(|view| Persona::of(ctx, view.declared()));
        Self { folder: folder.into(), persona }
    }

    /// As its files are on disk, which where a ref is followed is not yet what runs.
    pub fn on_disk(ctx: &Context, folder: &Path) -> Self {
        let desired =
            crate::source::Desired::load(&Scope::project(folder), crate::runtime::persona::wants);
        Self { folder: folder.into(), persona: Persona::of(ctx, &desired) }
    }

    pub fn agent(&self) -> Option<&Agent> {
        self.persona.as_ref().ok()?.agent.as_ref()
    }

    pub fn name(&self) -> String {
        crate::runtime::persona::name(self.agent(), &self.folder)
    }

    /// The person's own words, whichever file holds them.
    pub fn instructions(&self) -> String {
        self.persona
            .as_ref()
            .map(|persona| traits::prose_of(persona.soul_or_legacy()).0)
            .unwrap_or_default()
    }

    pub fn boundaries(&self) -> &str {
        self.persona.as_ref().ok().and_then(|persona| persona.nope.as_deref()).unwrap_or_default()
    }

    /// What it would be told in a chat, were these its instructions and boundaries.
    pub fn prompt_with(
        &self,
        ctx: &Context,
        instructions: Option<&str>,
        boundaries: Option<&str>,
    ) -> Result<String> {
        let mut persona = self.persona()?.clone();
        let levels = self.agent().and_then(|agent| agent.traits.clone()).unwrap_or_default();
        persona.soul =
            instructions.map(|prose| normalised(&traits::soul(&levels, prose))).or(persona.soul);
        persona.nope = boundaries.map(normalised).or(persona.nope);
        let engine = persona.engine(ctx, &Default::default())?;
        Ok(crate::runtime::prompt::system_prompt(ctx, &persona, &engine, &self.folder, true))
    }

    pub fn persona(&self) -> Result<&Persona> {
        self.persona.as_ref().map_err(|fault| anyhow!("{}: {fault}", self.name()))
    }
}

/// The agents of the home folder, and of these projects.
pub fn all<'a>(ctx: &Context, scopes: impl IntoIterator<Item = &'a Scope>) -> Vec<Found> {
    folders(ctx, scopes).iter().map(|folder| Found::at(ctx, folder)).collect()
}

pub fn folders<'a>(ctx: &Context, scopes: impl IntoIterator<Item = &'a Scope>) -> Vec<PathBuf> {
    let mut folders: Vec<_> = std::fs::read_dir(ctx.home.root().join("agents"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    folders.sort();
    folders.extend(
        scopes
            .into_iter()
            .filter(|scope| {
                scope.is_project() && !scope.root().starts_with(ctx.home.root().join("agents"))
            })
            .map(|scope| scope.root().to_owned()),
    );
    folders.retain(|folder| folder.join(layout::AGENT).exists());
    folders
}

/// The one agent with this name, id or folder.
pub fn find(agents: Vec<Found>, selector: &str) -> Result<Found> {
    let folder = Path::new(selector).canonicalize().ok();
    let is_it = |found: &Found| {
        found.name().eq_ignore_ascii_case(selector)
            || found.agent().is_some_and(|agent| agent.id == selector)
            || folder.as_ref() == Some(&found.folder)
    };
    let (mut matching, others): (Vec<_>, Vec<_>) = agents.into_iter().partition(is_it);
    let names: Vec<_> = others.iter().map(Found::name).collect();
    match matching.len() {
        1 => Ok(matching.remove(0)),
        0 => bail!(
            "there is no agent `{selector}`; {}",
            suggest::advice(selector, &names.iter().map(String::as_str).collect::<Vec<_>>())
        ),
        _ => bail!(
            "several agents are called `{selector}`; give the id or the folder, from `dorkos agent list`"
        ),
    }
}

pub fn require_unused<'a>(
    ctx: &Context,
    scopes: impl IntoIterator<Item = &'a Scope>,
    name: &str,
) -> Result<()> {
    match all(ctx, scopes).iter().find(|other| other.name() == name) {
        Some(other) => refuse!("there is already an agent `{name}`, in {}", other.folder.display()),
        None => Ok(()),
    }
}

/// The text of a new agent.json.
pub fn new_file(
    ctx: &Context,
    name: &str,
    runtime: Option<agent::AgentRuntime>,
    schema: String,
) -> String {
    let file = json!({
        "$schema": schema,
        "id": ulid::Ulid::generate().to_string(),
        "name": name,
        "description": "",
        "runtime": runtime.map_or(crate::runtime::default_runtime(ctx).as_str(), |runtime| runtime.as_str()),
        "capabilities": [],
        "registeredAt": format!("{:.0}", ctx.now()),
        "registeredBy": "dorkos",
    });
    format!("{file:#}\n")
}

/// Makes an agent in `folder`, or else in the home folder, and returns its folder.
pub fn create(
    ctx: &Context,
    actor: Actor,
    name: &str,
    folder: Option<&Path>,
    changes: &Changes,
) -> Result<PathBuf> {
    if !text::is_slug(name) || name.len() > 64 {
        refuse!(
            "`{}` cannot be an agent's name; use up to 64 lower-case letters, digits and single hyphens",
            text::one_line(name, 70)
        );
    }
    let (folder, schema) = match folder {
        Some(folder) => {
            std::fs::create_dir_all(folder)?;
            let project = crate::project::scope_at(ctx, folder)?;
            state_folder::refresh_schemas(&project)?;
            (
                project.root().to_owned(),
                state_folder::schema_reference(layout::AGENT, &agent::SCHEMA),
            )
        }
        None => {
            let folder = ctx.home.private_folder("agents")?.join(name);
            state_folder::refresh_schemas(&ctx.home.scope())?;
            (folder, format!("../../../schemas/{}", agent::SCHEMA.file_name()))
        }
    };
    if folder.join(layout::AGENT).symlink_metadata().is_ok() {
        refuse!(
            "there is already an agent in {}; change it with `dorkos agent update`",
            folder.display()
        );
    }
    save(actor, &folder, &new_file(ctx, name, None, schema), changes).map(|()| folder)
}

/// DorkBot is there from the first start. It follows `runtimes.default`.
pub fn ensure_dorkbot(ctx: &Context) -> Result<()> {
    if ctx.home.root().join("agents/dorkbot").join(layout::AGENT).symlink_metadata().is_ok() {
        return Ok(());
    }
    let keys = json!({ "displayName": "DorkBot", "description": "Helps with dorkos, and runs the tasks that belong to no project.", "runtime": "other", "isSystem": true });
    let has_soul = ctx.home.root().join("agents/dorkbot").join(layout::SOUL).exists();
    let changes = Changes {
        keys: keys.as_object().cloned().unwrap_or_default(),
        instructions: (!has_soul).then(|| DORKBOT_SOUL.into()),
        ..Changes::default()
    };
    create(ctx, Actor::Person, "dorkbot", None, &changes).map(drop)
}

#[derive(Debug, Default)]
pub struct Changes {
    /// Keys of agent.json. Null removes one.
    pub keys: Map<String, Value>,
    pub traits: Map<String, Value>,
    /// The person's part of SOUL.md.
    pub instructions: Option<String>,
    /// NOPE.md.
    pub boundaries: Option<String>,
}

impl Changes {
    pub fn operation(&self) -> Operation {
        let protected = ["name", "runtime", "model", "effort", "account"];
        if self.boundaries.is_some() || protected.iter().any(|key| self.keys.contains_key(*key)) {
            Operation::ChangeBoundaries
        } else {
            Operation::ChangePersona
        }
    }

    fn names(&self) -> String {
        let prose = [
            self.instructions.as_ref().map(|_| "instructions"),
            self.boundaries.as_ref().map(|_| "boundaries"),
        ];
        self.keys
            .keys()
            .chain(self.traits.keys())
            .map(String::as_str)
            .chain(prose.into_iter().flatten())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub fn update(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    agent: &Found,
    changes: &Changes,
) -> Result<()> {
    crate::policy::follow::require_editable(ctx, &Scope::project(&agent.folder), layout::AGENT)?;
    let path = agent.folder.join(layout::AGENT);
    save(
        actor,
        &agent.folder,
        &files::read_text(&path)?.with_context(|| format!("there is no {}", path.display()))?,
        changes,
    )?;
    audit::append_for(
        ctx,
        store,
        actor,
        audit::Kind::Setting,
        &format!("agent {}", agent.name()),
        &format!("changed {}", changes.names()),
    )
}

/// Checks everything first, so that a refusal leaves all three files as they were.
fn save(actor: Actor, folder: &Path, agent_text: &str, changes: &Changes) -> Result<()> {
    actor.require(changes.operation())?;
    let path = folder.join(layout::AGENT);
    let load = |text: &str| spec::load(FileKind::Agent, &path, text).into_result();
    let mut file = JsonFile::parse(agent_text)
        .or_else(|error| load(agent_text).map_err(anyhow::Error::from).and(Err(error)))?;
    // A model's name means something only to the runtime that offers it.
    if changes
        .keys
        .get("runtime")
        .is_some_and(|runtime| file.get(&["runtime"]).as_ref() != Some(runtime))
    {
        file.remove(&["model"]);
    }
    for (key, value) in &changes.keys {
        if value.is_null() { file.remove(&[key]) } else { file.set(&[key], value)? }
    }
    changes.traits.iter().try_for_each(|(name, level)| file.set(&["traits", name], level))?;
    let Spec::Agent(agent) = load(&file.text())? else { bail!("{} is no agent", path.display()) };

    let mut prose_files = Vec::new();
    if changes.instructions.is_some() || !changes.traits.is_empty() {
        let soul = files::read_text(&folder.join(layout::SOUL))?;
        // The first change moves the older `persona` into SOUL.md.
        let legacy = agent.persona.clone().filter(|_| soul.is_none() && agent.persona_enabled);
        let kept = soul
            .map(|soul| traits::prose_of(soul.trim_start_matches('\u{feff}')).0)
            .or(legacy.clone())
            .unwrap_or_default();
        if legacy.is_some() && changes.instructions.is_none() {
            file.remove(&["persona"]);
        }
        let soul = traits::soul(
            &agent.traits.unwrap_or_else(Traits::default),
            changes.instructions.as_deref().unwrap_or(&kept),
        );
        prose_files.push((layout::SOUL, soul, MAX_SOUL_CHARS));
    }
    prose_files.extend(
        changes
            .boundaries
            .iter()
            .map(|text| (layout::NOPE, format!("{}\n", text.trim()), MAX_NOPE_CHARS)),
    );
    if let Some((name, text, limit)) =
        prose_files.iter().find(|(_, text, limit)| text.trim_end().chars().count() > *limit)
    {
        refuse!(
            "nothing was changed: {name} would have {} characters, over its limit of {limit}",
            text.trim_end().chars().count()
        );
    }
    prose_files.iter().try_for_each(|(name, text, _)| {
        let like = |old: Option<&str>| Ok(text::saved_like(old.unwrap_or_default(), text));
        files::update_text(&folder.join(name), Mode::Shared, like).map(drop)
    })?;
    files::write(&path, Mode::Shared, &file.text()).map(drop)
}
