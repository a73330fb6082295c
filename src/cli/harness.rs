//! `harness sync` and `skill list`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{Output, plain};
use super::{Exit, Session};
use crate::harness::{self, Applied, Plan};
use crate::source::{Desired, RelPath, Want, layout};
use crate::spec::manifest::HarnessId;
use crate::spec::{FileKind, Spec, cadence};
use crate::text::{count, one_line};

/// More changes than this are counted rather than listed.
const CHANGES_LISTED: usize = 50;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Project skills and AGENTS.md to the harnesses in the manifest
    Sync(SyncArgs),
}

#[derive(Args)]
pub(super) struct SyncArgs {
    /// Write nothing, and exit 1 if anything would change
    #[arg(long, conflicts_with = "fix")]
    check: bool,
    /// Write the changes (the default)
    #[arg(long)]
    fix: bool,
    /// Project for this harness alone, and remove nothing
    #[arg(long, value_name = "ID")]
    harness: Option<HarnessId>,
}

pub(super) fn run(
    session: &Session,
    out: &mut Output,
    Command::Sync(args): Command,
) -> Result<Exit> {
    let project = session.require_project()?;
    if !args.check && harness::create_manifest(&project)? && !out.is_json() {
        out.line(format_args!("Wrote {}, which lists the harnesses.", layout::MANIFEST));
    }
    let plan =
        Plan::new(&Desired::load(&project, harness::wants), RelPath::EVERYTHING, args.harness)?;
    let in_sync = plan.in_sync_count();
    let result = if args.check {
        Applied { changes: plan.changes(), conflicts: plan.conflicts() }
    } else {
        plan.apply()?
    };
    out.answer(&result, |out| {
        let changes = result.changes.len();
        out.changes(&result.changes[..changes.min(CHANGES_LISTED)], false);
        if changes > CHANGES_LISTED {
            out.line(format_args!("… and {} more.", changes - CHANGES_LISTED));
        }
        out.problems(&result.conflicts);
        let conflicts = if result.conflicts.is_empty() {
            String::new()
        } else {
            format!("; {} left alone", count(result.conflicts.len(), "conflict"))
        };
        out.line(match changes {
            0 => format!("{} in sync{conflicts}.", count(in_sync, "projection")),
            _ if args.check => format!(
                "{} out of date{conflicts}. Run `dorkos harness sync`.",
                count(changes, "projection")
            ),
            _ => format!("Made {}{conflicts}.", count(changes, "change")),
        });
    });
    Ok(Exit::findings_if(
        !result.conflicts.is_empty() || (args.check && !result.changes.is_empty()),
    ))
}

pub(super) fn list_skills(session: &Session, out: &mut Output) -> Result<Exit> {
    let (mut skills, mut broken) = (Vec::new(), 0);
    for scope in [session.home.scope()].into_iter().chain(session.project()?) {
        for (path, file) in Desired::load(&scope, |kind| {
            Want::content_if(matches!(kind, FileKind::Skill | FileKind::Task))
        })
        .files()
        {
            let Some(Spec::Skill(skill)) = file.spec() else {
                broken += 1;
                continue;
            };
            let schedule = skill.task.as_ref().and_then(|task| {
                Some(json!({ "cron": task.cron.as_ref()?.as_str(), "timezone": cadence::zone_name(&task.zone), "enabled": task.enabled }))
            });
            skills.push(json!({
                "name": layout::skill_name(path),
                "description": skill.description,
                "path": scope.path(path).to_string_lossy(),
                "plugin": layout::package_of(path),
                "schedule": schedule,
            }));
        }
    }
    out.answer(&skills, |out| {
        let text =
            |value: &serde_json::Value| plain(one_line(value.as_str().unwrap_or_default(), 80));
        let rows = skills.iter().map(|skill| {
            vec![
                text(&skill["name"]),
                text(&skill["schedule"]["cron"]),
                text(&skill["description"]),
            ]
        });
        if skills.is_empty() {
            out.line(format_args!(
                "There are no skills yet. Write one in {}/NAME/SKILL.md.",
                layout::SKILLS
            ));
        } else {
            out.table(&["NAME", "CRON", "DESCRIPTION"], rows);
        }
    });
    if broken > 0 {
        out.warning(format_args!("{} did not load; see `dorkos validate`", count(broken, "skill")));
    }
    Ok(Exit::Fine)
}
