//! What the extensions that are on add to an agent's tools.

use anyhow::{Context as _, Result};
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::team::settings;
use super::tools::{Answer, Caller};
use crate::connections::actions::Effect;
use crate::daemon::control;
use crate::extensions::tools::{Offered, Use};
use crate::extensions::{self, Extension, skills};
use crate::policy::approval::{Request, SubjectKind};
use crate::runtime::event::Action;
use crate::text::{Digest, one_line};

fn all(caller: &Caller<'_>) -> Result<Vec<Extension>> {
    let ctx = settings(caller)?;
    if ctx.config().extensions.enabled.is_empty() {
        return extensions::all(&ctx, caller.store, []);
    }
    extensions::all(&ctx, caller.store, &crate::project::scopes(&ctx, Some(caller.scope.clone())))
}

fn offered(caller: &Caller<'_>, tool: Option<&str>) -> Result<Vec<Offered>> {
    control::use_extension(
        &caller.ctx.home,
        Use::List { agent: caller.folder.clone(), tool: tool.map(Into::into) },
    )
}

/// Their tools, and a line for each of their skills.
pub(super) fn list(caller: &Caller<'_>) -> Result<(Vec<Tool>, String)> {
    let all = all(caller)?;
    let has_tools = all.iter().any(|one| one.standing.is_on() && one.manifest.server.is_some());
    let tools = if has_tools { offered(caller, None).unwrap_or_default() } else { Vec::new() };
    let tool = |one: Offered| {
        Tool::new(
            one.name(),
            one.action.description,
            one.action.input_schema.as_object().cloned().unwrap_or_default(),
        )
    };
    let skills = skills::for_agent(&all, &caller.folder)
        .into_iter()
        .map(|skill| format!("\n- {}: {}", skill.name, one_line(&skill.description, 1024)));
    Ok((tools.into_iter().map(tool).collect(), skills.collect()))
}

pub(super) fn call(caller: &Caller<'_>, name: &str, input: Map<String, Value>) -> Result<Answer> {
    let (&Caller { ctx, store, door, .. }, asker) = (caller, caller.asker()?);
    let Offered { extension, key, action } = offered(caller, Some(name))?
        .into_iter()
        .find(|one| one.name() == name)
        .with_context(|| format!("there is no tool `{name}` now"))?;
    if action.effect == Effect::HighRisk && !asker.never_asks(ctx, store)? {
        let shown = serde_json::to_string_pretty(&input)?;
        let card = Action {
            tool: format!("extension {extension}"),
            target: action.name.clone(),
            change: ctx.settings.secrets().hide_only_these(&shown),
        };
        let (agent, why) =
            (caller.folder.display(), "the extension does not say that this can be taken back");
        let request = Request {
            kind: SubjectKind::ExtensionCall,
            name: name.into(),
            subject: caller.folder.clone(),
            summary: format!(
                "an agent asks to use “{}”; {why}. A yes covers this one call, once",
                action.title
            ),
            content: format!(
                "{}\nby the agent in {agent}\nhash of the call: {}\n",
                card.as_asked(),
                Digest::of(&shown).0
            ),
        };
        asker.get_yes(ctx, store, door, &card, why, &request)?;
    }
    control::use_extension(&ctx.home, Use::Call { extension: key, tool: action.name, input })
        .map(Answer::untrusted)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SkillFile {
    name: String,
    /// Another file of the skill, which its SKILL.md names.
    file: Option<String>,
}

pub(super) fn extension_skill(
    caller: &Caller<'_>,
    SkillFile { name, file }: SkillFile,
) -> Result<String> {
    let all = all(caller)?;
    let skill =
        skills::for_agent(&all, &caller.folder).into_iter().find(|skill| skill.name == name);
    skill
        .with_context(|| format!("there is no skill `{name}` now"))?
        .read(file.as_deref().unwrap_or("SKILL.md"))
}
