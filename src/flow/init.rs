//! Writes the flow plugin into a project.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::context::Context;
use crate::policy::approval::{self, Verdict};
use crate::policy::{Actor, View};
use crate::schedule;
use crate::source::files::{self, Mode};
use crate::source::{RelPath, Scope, layout, state_folder};
use crate::spec::flow::{self, FlowConfig};
use crate::spec::{plugin, task};
use crate::store::Store;

const FLOW_TASK: &str = include_str!("plugin/flow-drain.md");
const CONFIG: &str = ".dork/plugins/flow/config/config.json";
const MANIFEST: &str = ".dork/plugins/flow/.dork/manifest.json";

/// Writes whichever of the plugin's files are missing, and returns them. The tick starts off.
pub fn init(ctx: &Context, store: &Store, actor: Actor, project: &Scope) -> Result<Vec<PathBuf>> {
    crate::policy::follow::require_editable(ctx, project, "what `dorkos flow init` writes")?;
    let dials = FlowConfig::default();
    let config = json!({
        "$schema": state_folder::schema_reference(CONFIG, &flow::SCHEMA),
        "tracker": dials.tracker,
        "autonomy": { "wipCap": dials.autonomy.wip_cap },
        "dispatch": dials.dispatch,
        "ownership": dials.ownership,
    });
    let manifest = json!({
        "$schema": state_folder::schema_reference(MANIFEST, &plugin::MANIFEST_SCHEMA),
        "schemaVersion": 1,
        "name": "flow",
        "version": env!("CARGO_PKG_VERSION"),
        "type": "plugin",
        "description": "Carries a tracker's ready items to agents.",
    });
    let mut contents = vec![
        (MANIFEST, format!("{manifest:#}\n")),
        (layout::FLOW_TASK, FLOW_TASK.to_owned()),
        (".dork/plugins/flow/config/.gitignore", "config.local.json\n".to_owned()),
    ];
    if !project.path(layout::FLOW_CONFIG_FOLDERS[1]).join("config.json").exists() {
        contents.push((CONFIG, format!("{config:#}\n")));
    }
    state_folder::refresh_schemas(project)?;
    std::fs::create_dir_all(project.path(layout::FLOW_ITEMS))?;
    let mut created = Vec::new();
    for (file, content) in contents {
        if files::create(&project.path(file), Mode::Shared, &content)? {
            created.push(project.path(file));
        }
    }
    settle_approval(ctx, store, actor, project, &created)?;
    Ok(created)
}

/// What a person creates by command is approved as created; a file that says anything else is not.
/// What an agent creates waits, even in a trusted project.
fn settle_approval(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    project: &Scope,
    created: &[PathBuf],
) -> Result<()> {
    let view = View::of_working_tree(ctx, crate::source::Desired::load(project, schedule::wants));
    let shipped =
        task::read_text(&project.path(layout::FLOW_TASK), FLOW_TASK).map(|task| task.approved_text);
    for task in schedule::Plan::new(ctx, store, &view, &[RelPath::new(layout::FLOW_TASK)])?.tasks()
    {
        if let Some(request) =
            task.request().ok().filter(|request| Some(&request.content) == shipped.as_ref())
        {
            if actor == Actor::Person {
                approval::decide(ctx, store, actor, &request, Verdict::Approved)?;
            } else if created.contains(&request.subject) {
                approval::hold_for_person(ctx, store, &request)?;
            }
        }
    }
    Ok(())
}
