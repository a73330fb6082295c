//! `skill`.

use anyhow::Result;
use serde_json::json;

use super::output::{Output, plain};
use super::{Exit, Session};
use crate::source::{Desired, Want, layout};
use crate::spec::{FileKind, Spec, cadence};
use crate::text::{count, one_line};

pub(super) fn list(session: &Session, out: &mut Output) -> Result<Exit> {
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
