//! Writes a new task's file.

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::{Plan, Task};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::approval::{self, Verdict};
use crate::policy::{Actor, View, follow, trust};
use crate::report::State;
use crate::runtime::persona::{self, Persona};
use crate::source::files::{self, Mode};
use crate::source::{Desired, RelPath, Scope, layout};
use crate::spec::agent::RuntimeId;
use crate::spec::task::{EngineChoice, PermissionMode};
use crate::spec::{self, FileKind, frontmatter};
use crate::store::Store;
use crate::text;

pub struct Draft {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub allowed_tools: Vec<String>,
    /// The keys under `schedule:`. Those that are null are left out.
    pub schedule: Value,
}

/// What a person creates is approved as created. What an agent proposes waits, even in a trusted project.
pub fn create(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    scope: &Scope,
    draft: &Draft,
) -> Result<Task> {
    let name = &draft.name;
    if name.len() > 64 || !text::is_slug(name) {
        refuse!(
            "`{name}` cannot be a task's name; use up to 64 lower-case letters, digits and single hyphens"
        );
    }
    if draft.prompt.trim().is_empty() {
        refuse!("a task needs a prompt");
    }
    let file = RelPath::new(format!(
        "{}/{name}/SKILL.md",
        if scope.is_project() { layout::SKILLS } else { "skills" }
    ));
    let (path, tools) =
        (scope.path(&file), Some(&draft.allowed_tools).filter(|tools| !tools.is_empty()));
    let mut schedule = draft.schedule.clone();
    if actor == Actor::Person && schedule["permissions"].is_null() {
        schedule["permissions"] = json!(default_mode(
            ctx,
            scope,
            schedule["runtime"].as_str().and_then(|id| id.parse().ok())
        ));
    }
    let schedule: String =
        frontmatter::lines_of(&schedule).lines().map(|line| format!("  {line}\n")).collect();
    let keys = frontmatter::lines_of(
        &json!({ "name": name, "description": draft.description, "allowed-tools": tools }),
    );
    let text = format!("---\n{keys}schedule:\n{schedule}---\n\n{}\n", draft.prompt.trim());
    if let Err(invalid) = spec::load(FileKind::Skill, &path, &text).into_result() {
        refuse!("nothing was created: {}", invalid.without_places());
    }
    follow::require_editable(ctx, scope, &format!("this as {file}:\n\n{text}"))?;
    if scope.path(file.parent()).symlink_metadata().is_ok() {
        refuse!(
            "there is already a skill `{name}`; choose another name, or edit {}",
            path.display()
        );
    }
    let full = spec::task::read_text(&path, &text).context("the new file is no task")?;
    // On record before the file is there, so that no daemon sees it otherwise.
    let request = approval::Request {
        kind: approval::SubjectKind::Task,
        name: name.clone(),
        subject: path.clone(),
        summary: "as created".into(),
        content: full.approved_text,
    };
    let asks_for_full = full.skill.task.is_some_and(|spec| spec.asks_for_full());
    match actor {
        Actor::Person if asks_for_full && trust::is_acknowledged(ctx) => approval::grant_full(
            ctx,
            store,
            actor,
            &approval::Request {
                summary: "as created, with the never-ask level".into(),
                ..request
            },
        )?,
        Actor::Person => approval::decide(ctx, store, actor, &request, Verdict::Approved)?,
        _ => approval::hold_for_person(ctx, store, &request)?,
    }
    if !scope.is_project() {
        ctx.home.private_folder("")?;
    }
    files::create(&path, Mode::Shared, &text)?;

    let view = View::of_working_tree(ctx, Desired::load(scope, super::wants));
    let plan = Plan::new(ctx, store, &view, std::slice::from_ref(&file))?;
    let task = plan
        .tasks()
        .find(|task| task.file == file)
        .cloned()
        .context("the new task was not found")?;
    Ok(match follow::commit_advice(ctx, scope) {
        Some(advice) => Task { state: State::Disabled, reason: Some(advice), ..task },
        None => task,
    })
}

/// The person's default level, worked out for the agent that will run the task.
fn default_mode(
    ctx: &Context,
    scope: &Scope,
    runtime: Option<RuntimeId>,
) -> Option<PermissionMode> {
    let persona = Persona::of(ctx, &Desired::load(scope, persona::wants)).ok()?;
    let runtime =
        persona.engine(ctx, &EngineChoice { runtime, ..EngineChoice::default() }).ok()?.runtime;
    trust::default_stop(ctx, persona.agent.as_ref(), runtime).map(Into::into)
}
