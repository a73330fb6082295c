//! Writes the flow plugin into a project.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::stage::BY_HAND;
use super::{Stage, Toolchain};
use crate::context::Context;
use crate::policy::approval::{self, Verdict};
use crate::policy::{Actor, View, follow};
use crate::schedule;
use crate::source::files::{self, Mode};
use crate::source::{Desired, RelPath, Scope, layout, state_folder};
use crate::spec::flow::{self, Ci, FlowConfig};
use crate::spec::{plugin, task};
use crate::store::Store;

const FLOW_TASK: &str = include_str!("plugin/flow-drain.md");
const CONFIG: &str = ".dork/plugins/flow/config/config.json";
const MANIFEST: &str = ".dork/plugins/flow/.dork/manifest.json";

/// A stage's skill, and its `/flow:STAGE` command.
fn stage_files(stage: Stage) -> [(String, String); 2] {
    let (description, text) = stage.shipped();
    let start = |id: &str| {
        format!(
            "Run `dorkos flow start {id} --stage {stage}`. It claims the item, and prints the folder to work in, the ticket and how to end the stage. \
        With no item named, find one that is due for {stage} in `dorkos flow next --explain`, and say which you took.\n"
        )
    };
    let (skill, command) = if text.contains(BY_HAND) {
        (
            text.to_owned(),
            format!(
                "The person said: $ARGUMENTS\n\n{}",
                text.replace(&format!("{BY_HAND}\n\n"), "")
            ),
        )
    } else {
        (format!("{text}\n{BY_HAND}\n\n{}", start("ID")), start("$ARGUMENTS"))
    };
    [
        (
            stage.skill_file(),
            format!("---\nname: flow-{stage}\ndescription: {description}\n---\n\n{skill}"),
        ),
        (
            format!("{}/commands/{stage}.md", layout::FLOW_PLUGIN),
            format!("---\ndescription: {description}\n---\n\n{command}"),
        ),
    ]
}

fn switch_commands() -> [(String, String); 3] {
    let commands = [
        (
            "status",
            "Shows what flow is doing, and what waits for you.",
            "Run `dorkos flow status`, and say first what waits for the person.",
        ),
        ("pause", "Stops flow's loops.", "Run `dorkos flow pause`."),
        (
            "resume",
            "Starts flow's loops.",
            "Only a person may start the loops. Ask them to run `dorkos flow resume` in their own terminal.",
        ),
    ];
    commands.map(|(name, description, text)| {
        (
            format!("{}/commands/{name}.md", layout::FLOW_PLUGIN),
            format!("---\ndescription: {description}\n---\n\n{text}\n"),
        )
    })
}

/// Writes whichever of the plugin's files are missing, and returns them. The loops start off.
pub fn init(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    project: &Scope,
    toolchain: &Toolchain,
) -> Result<Vec<PathBuf>> {
    follow::require_editable(ctx, project, "what `dorkos flow init` writes")?;
    let dials = FlowConfig { ci: Ci { command: toolchain.check.clone() }, ..FlowConfig::default() };
    let config = json!({
        "$schema": state_folder::schema_reference(CONFIG, &flow::SCHEMA),
        "tracker": dials.tracker,
        "ci": dials.ci,
        "autonomy": dials.autonomy,
        "gates": { "planApproval": dials.gates.plan_approval, "circuitBreaker": dials.gates.circuit_breaker },
        "dispatch": dials.dispatch,
        "ownership": dials.ownership,
    });
    let manifest = json!({
        "$schema": state_folder::schema_reference(MANIFEST, &plugin::MANIFEST_SCHEMA),
        "schemaVersion": 1,
        "name": "flow",
        "version": env!("CARGO_PKG_VERSION"),
        "type": "plugin",
        "description": "Carries a tracker's items to a reviewed merge.",
    });
    let allowed: String =
        toolchain.commands.iter().map(|command| format!("  - Bash({command}:*)\n")).collect();
    let drain = FLOW_TASK.replacen("\n---\n", &format!("\n{allowed}---\n"), 1);
    let mut contents = vec![
        (MANIFEST.into(), format!("{manifest:#}\n")),
        (layout::FLOW_TASK.into(), drain.clone()),
        (".dork/plugins/flow/config/.gitignore".into(), "config.local.json\n".to_owned()),
    ];
    if !project.path(layout::FLOW_CONFIG_FOLDERS[1]).join("config.json").exists() {
        contents.push((CONFIG.into(), format!("{config:#}\n")));
    }
    contents.extend(Stage::ALL.iter().copied().flat_map(stage_files).chain(switch_commands()));
    state_folder::refresh_schemas(project)?;
    std::fs::create_dir_all(project.path(layout::FLOW_ITEMS))?;
    let mut created = Vec::new();
    for (file, content) in contents {
        created.extend(
            files::create(&project.path(&file), Mode::Shared, &content)?
                .then(|| project.path(&file)),
        );
    }

    // What a person creates by command is approved as created; a file that says anything else is not.
    // What an agent creates waits, even in a trusted project.
    let as_written = task::read_text(&project.path(layout::FLOW_TASK), &drain)
        .map(|task| task.approved_text)
        .unwrap_or_default();
    let is_as_written = |content: &str| {
        content.strip_prefix(&as_written).is_some_and(|check| {
            check.is_empty() || Some(check) == dials.approved_text().as_deref()
        })
    };
    let view = View::of_working_tree(ctx, Desired::load(project, schedule::wants));
    let plan = schedule::Plan::new(ctx, store, &view, &[RelPath::new(layout::FLOW_TASK)])?;
    match plan.flow_task().and_then(|task| task.request().ok()) {
        Some(request) if actor == Actor::Person && is_as_written(&request.content) => {
            approval::decide(ctx, store, actor, &request, Verdict::Approved)?
        }
        Some(request) if actor != Actor::Person && created.contains(&request.subject) => {
            approval::hold_for_person(ctx, store, &request)?
        }
        _ => {}
    }
    Ok(created)
}
