//! Agents: their traits, instructions, boundaries and memory.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Created, Done, id_of};
use crate::agent::{self, Changes, Found, memory, uploads};
use crate::diagnostic::{Missing, Stale, refuse};
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::Operation::{ChangeBoundaries, ChangePersona, Read, Remember};
use crate::policy::{follow, trust};
use crate::runtime::traits::Preset;
use crate::runtime::{self, Engine};
use crate::source::{Scope, files, layout};
use crate::spec::agent::Traits;
use crate::spec::config::TrustStop;
use crate::text::Digest;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json("GET /api/agents", Read, "Every agent", |call, Nothing {}| list(call)),
        Route::json("POST /api/agents", ChangePersona, "Make an agent in the home folder", create),
        Route::json(
            "GET /api/agents/{agent}",
            Read,
            "One agent, with its texts",
            |call, Nothing {}| detail(call),
        ),
        Route::json(
            "PUT /api/agents/{agent}/traits",
            ChangePersona,
            "Set traits, from 1 to 5, or a preset",
            set_traits,
        ),
        Route::json(
            "PUT /api/agents/{agent}/instructions",
            ChangePersona,
            "Replace the person's part of SOUL.md",
            set_instructions,
        ),
        Route::json(
            "PUT /api/agents/{agent}/boundaries",
            ChangeBoundaries,
            "Replace NOPE.md",
            set_boundaries,
        ),
        Route::json("PUT /api/agents/{agent}/memory", Remember, "Replace MEMORY.md", set_memory),
        Route::json(
            "POST /api/agents/{agent}/preview",
            Read,
            "What the agent would be told with these texts",
            preview,
        ),
        super::upload_route(
            "POST /api/agents/{agent}/uploads",
            "Upload the body as a file for a chat",
            |call, about| {
                uploads::save(
                    &call.ctx,
                    call.actor,
                    &folder_of(call, call.param("agent"))?,
                    about,
                    &call.body,
                )
            },
        ),
    ]
}

/// By its id, or by a name that only it has.
pub(super) fn folder_of(call: &Call, selector: &str) -> Result<PathBuf> {
    let folders = agent::folders(&call.ctx, &super::scopes(call)?);
    if let Some(folder) = folders.iter().find(|folder| id_of(folder) == selector) {
        return Ok(folder.clone());
    }
    let mut named =
        folders.into_iter().filter(|folder| Found::on_disk(&call.ctx, folder).name() == selector);
    Ok(named
        .next()
        .filter(|_| named.next().is_none())
        .ok_or_else(|| Missing(format!("one agent called {selector}")))?)
}

/// As its files are on disk, since those are what an edit replaces.
fn found(call: &Call) -> Result<Found> {
    Ok(Found::on_disk(&call.ctx, &folder_of(call, call.param("agent"))?))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct AgentRow {
    pub id: String,
    pub name: String,
    pub display_name: String,
    pub description: String,
    pub path: PathBuf,
    pub engine: Option<Engine>,
    /// The sign-in or key that its chats are billed to.
    pub account: Option<String>,
    /// Where a new chat starts.
    pub trust: TrustStop,
    /// Why it cannot run.
    pub problem: Option<String>,
}

pub(super) fn row(call: &Call, found: &Found) -> AgentRow {
    let (ctx, agent) = (&call.ctx, found.agent());
    let engine = found.persona().and_then(|persona| persona.engine(ctx, &Default::default()));
    let problem = engine.as_ref().err().map(ToString::to_string);
    let engine = engine.ok();
    AgentRow {
        id: id_of(&found.folder),
        name: found.name(),
        display_name: agent.and_then(|agent| agent.display_name.clone()).unwrap_or(found.name()),
        description: agent.map(|agent| agent.description.clone()).unwrap_or_default(),
        path: found.folder.clone(),
        account: engine.as_ref().map(|engine| runtime::account_of(ctx, engine)),
        trust: engine
            .as_ref()
            .and_then(|engine| trust::default_stop(ctx, agent, engine.runtime))
            .unwrap_or(TrustStop::Ask),
        engine,
        problem,
    }
}

pub(in crate::http) fn list(call: &Call) -> Result<Vec<AgentRow>> {
    let folders = agent::folders(&call.ctx, &super::scopes(call)?);
    let mut rows: Vec<_> =
        folders.iter().map(|folder| row(call, &Found::on_disk(&call.ctx, folder))).collect();
    let names: Vec<_> = rows.iter().map(|row| row.display_name.clone()).collect();
    for row in &mut rows {
        if names.iter().filter(|name| **name == row.display_name).nth(1).is_some() {
            row.display_name +=
                &format!(" ({})", super::end_of_path(&row.path, &folders).display());
        }
    }
    Ok(rows)
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(in crate::http) struct Text {
    pub text: String,
    /// In an edit, the version that was seen. If given, the edit is refused once there is a newer one.
    pub version: Option<Digest>,
}

impl Text {
    pub(super) fn of(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { version: Some(Digest::of(&text)), text }
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct AgentDetail {
    #[serde(flatten)]
    pub row: AgentRow,
    pub traits: Traits,
    /// Of agent.json.
    pub version: Digest,
    pub instructions: Text,
    pub boundaries: Text,
    pub memory: Text,
    /// Exactly what it is told in a chat.
    pub prompt: Option<String>,
    /// What it takes for an edit to count.
    pub advice: Option<String>,
}

fn text_of(found: &Found, file: &str) -> Result<String> {
    Ok(files::read_text(&found.folder.join(file))?.unwrap_or_default())
}

pub(in crate::http) fn detail(call: &Call) -> Result<AgentDetail> {
    let found = found(call)?;
    let is_sound = found.persona.is_ok();
    let read = |file| if is_sound { text_of(&found, file) } else { Ok(String::new()) };
    Ok(AgentDetail {
        row: row(call, &found),
        traits: found.agent().and_then(|agent| agent.traits.clone()).unwrap_or_default(),
        version: Digest::of(read(layout::AGENT)?),
        instructions: Text::of(found.instructions()),
        boundaries: Text::of(found.boundaries()),
        memory: Text::of(read(layout::MEMORY)?),
        prompt: found.prompt_with(&call.ctx, None, None).ok(),
        advice: follow::commit_advice(&call.ctx, &Scope::project(&found.folder)),
    })
}

#[derive(Deserialize, JsonSchema)]
struct NewAgent {
    name: String,
    #[serde(default)]
    description: String,
}

fn create(call: &Call, NewAgent { name, description }: NewAgent) -> Result<Created> {
    agent::require_unused(&call.ctx, &super::scopes(call)?, &name)?;
    let changes = Changes {
        keys: [("description".into(), description.into())].into_iter().collect(),
        ..Changes::default()
    };
    Ok(Created { id: id_of(&agent::create(&call.ctx, call.actor, &name, None, &changes)?) })
}

/// Makes `changes` unless `part` of the agent, which lies in `file`, has changed since it was `seen`.
fn update(
    call: &Call,
    changes: &Changes,
    seen: Option<Digest>,
    file: &str,
    part: impl Fn(&Found) -> Result<String>,
) -> Result<Done> {
    let found = found(call)?;
    found.persona()?;
    // The database is held, so that of two edits at once the second sees the first.
    call.store.atomically(|| {
        Stale::check(
            &found.folder.join(file),
            &part(&Found::on_disk(&call.ctx, &found.folder))?,
            seen.as_ref(),
        )?;
        agent::update(&call.ctx, &call.store, call.actor, &found, changes)?;
        Ok(Done {
            note: None,
            version: Some(Digest::of(part(&Found::on_disk(&call.ctx, &found.folder))?)),
        })
    })
}

#[derive(Deserialize, JsonSchema)]
struct TraitChanges {
    /// It wins over single traits.
    preset: Option<Preset>,
    version: Option<Digest>,
    /// verbosity, autonomy, chaos, creativity, humor and spice.
    #[serde(flatten)]
    levels: BTreeMap<String, u8>,
}

fn set_traits(call: &Call, TraitChanges { preset, version, levels }: TraitChanges) -> Result<Done> {
    if let Some(unknown) = levels.keys().find(|name| json!(Traits::default()).get(name).is_none()) {
        refuse!("there is no trait `{unknown}`");
    }
    let traits = preset
        .map_or(json!(levels), |preset| json!(preset.traits()))
        .as_object()
        .cloned()
        .unwrap_or_default();
    update(call, &Changes { traits, ..Changes::default() }, version, layout::AGENT, |found| {
        text_of(found, layout::AGENT)
    })
}

fn set_instructions(call: &Call, Text { text, version }: Text) -> Result<Done> {
    update(
        call,
        &Changes { instructions: Some(text), ..Changes::default() },
        version,
        layout::SOUL,
        |found| Ok(found.instructions()),
    )
}

fn set_boundaries(call: &Call, Text { text, version }: Text) -> Result<Done> {
    update(
        call,
        &Changes { boundaries: Some(text), ..Changes::default() },
        version,
        layout::NOPE,
        |found| Ok(found.boundaries().into()),
    )
}

fn set_memory(call: &Call, Text { text, version }: Text) -> Result<Done> {
    let found = found(call)?;
    memory::replace(&found.folder, &text, version.as_ref())?;
    Ok(Done { note: None, version: Some(Digest::of(text_of(&found, layout::MEMORY)?)) })
}

#[derive(Deserialize, JsonSchema)]
struct Draft {
    instructions: Option<String>,
    boundaries: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Preview {
    prompt: String,
}

fn preview(call: &Call, Draft { instructions, boundaries }: Draft) -> Result<Preview> {
    Ok(Preview {
        prompt: found(call)?.prompt_with(
            &call.ctx,
            instructions.as_deref(),
            boundaries.as_deref(),
        )?,
    })
}
