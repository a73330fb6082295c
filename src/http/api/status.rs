//! Projects, what is wrong in them, and what has happened.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, id_of};
use crate::daemon::control::{Addresses, Request};
use crate::diagnostic::Diagnostic;
use crate::harness::grid::Row;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::{Operation, View, audit};
use crate::reconcile::status::{self, ProjectStatus};
use crate::report::{Resource, State};
use crate::source::RelPath;

const LISTED: usize = 50;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/status",
            Operation::Read,
            "The daemon, the home folder and each project",
            |call, Nothing {}| overview(call),
        ),
        Route::json(
            "GET /api/projects/{project}",
            Operation::Read,
            "One project's faults and harnesses",
            |call, Nothing {}| detail(call, call.param("project")),
        ),
        Route::json("POST /api/apply", Operation::Apply, "Make one pass now", apply),
        Route::json("GET /api/activity", Operation::Read, "The audit log, newest first", activity),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Overview {
    pub console: Addresses,
    pub scheduler_enabled: bool,
    pub polling: bool,
    pub no_agent: Option<String>,
    /// The home folder comes first.
    pub projects: Vec<Project>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct Project {
    pub id: String,
    pub name: String,
    pub is_home: bool,
    #[serde(flatten)]
    pub git: ProjectStatus,
    pub skills: usize,
    pub tasks: usize,
    pub active_tasks: usize,
    pub has_errors: bool,
}

pub(in crate::http) fn overview(call: &Call) -> Result<Overview> {
    let roots = call.daemon.info().projects;
    let projects = call.daemon.look(move |live| {
        let projects = live.scopes().map(|(view, tasks)| Project {
            id: id_of(view.scope().root()),
            name: super::label_of(view.scope(), &roots),
            is_home: !view.scope().is_project(),
            git: ProjectStatus::of(view, true),
            skills: view.desired.files().filter(|(_, file)| file.is_skill()).count(),
            tasks: tasks.len(),
            active_tasks: tasks.values().filter(|task| task.state == State::Active).count(),
            has_errors: view.desired.has_errors()
                || status::of_scope(view).iter().any(|found| found.state.is_fault()),
        });
        Ok(projects.collect())
    })?;
    let info = call.daemon.info();
    Ok(Overview {
        console: info.console,
        scheduler_enabled: info.scheduler_enabled,
        polling: info.polling,
        no_agent: info.no_agent,
        projects,
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::http) struct ProjectDetail {
    /// What holds the project or its projections back.
    pub problems: Vec<Resource>,
    /// The first of them, errors before warnings.
    pub diagnostics: Vec<Diagnostic>,
    pub diagnostic_count: usize,
    pub grid: Vec<Row>,
}

fn diagnostics(view: &View) -> Vec<Diagnostic> {
    let mut all = view.desired.diagnostics();
    all.sort_by_key(|found| !found.is_error());
    all
}

pub(in crate::http) fn detail(call: &Call, id: &str) -> Result<ProjectDetail> {
    let id = id.to_owned();
    call.daemon.look(move |live| {
        let view = super::view_of(live, &id)?;
        let (mut problems, mut diagnostics) = (status::of_scope(view), diagnostics(view));
        let grid = match crate::reconcile::projections(
            live.ctx(),
            live.store(),
            view,
            RelPath::EVERYTHING,
        ) {
            Ok(plan) => {
                let outcome = plan.outcome_without_changes();
                problems.extend(outcome.conflicts.into_iter().chain(outcome.withheld).take(LISTED));
                if view.scope().is_project() { plan.grid() } else { Vec::new() }
            }
            Err(held) => {
                problems.push(held);
                Vec::new()
            }
        };
        let diagnostic_count = diagnostics.len();
        diagnostics.truncate(LISTED);
        Ok(ProjectDetail { problems, diagnostics, diagnostic_count, grid })
    })
}

fn apply(call: &Call, _: Nothing) -> Result<Done> {
    let changes = call.daemon.ask(Request::Apply)?.changes.len();
    Ok(Done::noting(format!(
        "Looked at everything again, and made {}.",
        crate::text::count(changes, "change")
    )))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(in crate::http) struct ActivityQuery {
    /// Text that an entry holds.
    pub q: String,
    /// approval, denial, refusal, setting, run or fault.
    pub kind: String,
    /// Only entries older than the one with this id.
    pub before: Option<i64>,
}

pub(in crate::http) const ACTIVITY_PAGE: u32 = 100;

pub(in crate::http) fn activity(
    call: &Call,
    ActivityQuery { q, kind, before }: ActivityQuery,
) -> Result<Vec<audit::Entry>> {
    let kind = Some(kind)
        .filter(|kind| !kind.is_empty())
        .map(|kind| kind.parse().map_err(crate::diagnostic::Refusal))
        .transpose()?;
    let filter = audit::Filter {
        kind,
        text: Some(q).filter(|text| !text.is_empty()),
        before,
        limit: ACTIVITY_PAGE,
        with_accounts: call.actor.sees_accounts(),
        ..Default::default()
    };
    audit::list(&call.store, &filter)
}
