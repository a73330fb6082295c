//! The daemon, `status`, `plan`, `apply` and `history`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::output::{self, BOLD, DIM, GOOD, Output, WAITING, cell, plain};
use super::{Exit, Session, formats};
use crate::daemon::control::{self, Request};
use crate::policy::View;
use crate::reconcile::status::{self, ScopeStatus};
use crate::reconcile::{Report, compare, history};
use crate::report::{Kind, Resource, State};
use crate::runtime;
use crate::source::{Want, git};
use crate::store::Store;
use crate::text::count;

/// Up to this many tasks that are simply active are still listed by name.
const TASKS_LISTED: usize = 20;
/// How many of a pass's changes `history` lists.
const CHANGES_LISTED: usize = 10;

#[derive(Args)]
pub(super) struct StatusArgs {
    /// List every resource, not only tasks and whatever has a reason
    #[arg(long, short)]
    all: bool,
}

#[derive(Args)]
pub(super) struct PlanArgs {
    /// Say in words what this branch or commit changes in the project
    #[arg(long = "ref", value_name = "REV")]
    reference: Option<String>,
    /// What to compare it with [default: its merge base with the live revision, else with HEAD]
    #[arg(long, value_name = "REV", requires = "reference")]
    from: Option<String>,
    /// text, or markdown for a pull request
    #[arg(long, requires = "reference", conflicts_with = "json")]
    format: Option<Format>,
    /// Show the lines that change too
    #[arg(long, requires = "reference", conflicts_with = "format")]
    diff: bool,
}

crate::spec::words! { Format { Text = "text", Markdown = "markdown" } }

#[derive(Args)]
pub(super) struct HistoryArgs {
    /// How many passes to show
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// List every change of a pass, not only the first few
    #[arg(long, short)]
    all: bool,
}

pub(super) fn daemon(session: &Session, out: &mut Output) -> Result<Exit> {
    let ctx = session.ctx()?;
    if ctx.settings.require_valid().is_err() {
        out.diagnostics(&ctx.settings.diagnostics);
        return Err(anyhow!(
            "the daemon will not start on a broken {}; mend it, or run `dorkos config reset`",
            session.home.config_file().display()
        ));
    }
    crate::http::check_start(ctx)?;
    let project = match session.configured_project()? {
        Some(configured) => Some(configured),
        None => session.project()?,
    };
    let colour = anstream::stderr().current_choice() != anstream::ColorChoice::Never;
    let is_at_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let open_console = |daemon| crate::http::start(daemon, is_at_terminal);
    crate::daemon::run(ctx.clone(), project, colour, open_console).map(|()| Exit::Fine)
}

pub(super) fn status(session: &Session, out: &mut Output, args: &StatusArgs) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    if !out.is_json() {
        super::note_presence(session, out, &workspace.store);
    }
    let scopes = status::of(&workspace, |scope| session.is_watched(scope))?;
    let daemon = session.daemon();
    let no_agent = match daemon {
        Some(daemon) => daemon.no_agent.clone(),
        None => runtime::locate(workspace.ctx, runtime::default_runtime(workspace.ctx))
            .err()
            .map(|error| error.to_string()),
    };
    let resources: Vec<_> = scopes.iter().flat_map(|scope| &scope.resources).collect();
    if out.is_json() {
        #[derive(serde::Serialize)]
        struct Status<'a> {
            daemon: serde_json::Value,
            projects: Vec<&'a status::ProjectStatus>,
            resources: &'a [&'a Resource],
        }
        let daemon = json!({ "running": daemon.is_some(), "pid": daemon.map(|daemon| daemon.pid), "polling": daemon.is_some_and(|daemon| daemon.polling), "noAgent": no_agent, "console": daemon.map(|daemon| &daemon.console) });
        out.json(&Status {
            daemon,
            projects: scopes.iter().filter_map(|scope| scope.project.as_ref()).collect(),
            resources: &resources,
        });
    } else {
        match daemon {
            Some(daemon) if daemon.polling => out.styled(
                WAITING,
                format_args!(
                    "The daemon is running (pid {}), and polls: it cannot watch every folder.",
                    daemon.pid
                ),
            ),
            Some(daemon) => {
                out.styled(GOOD, format_args!("The daemon is running (pid {}).", daemon.pid))
            }
            None => out.styled(
                WAITING,
                "The daemon is not running, so no schedule fires. Start it with `dorkos`.",
            ),
        }
        no_agent.iter().for_each(|why| {
            out.styled(WAITING, format_args!("Runs on the default runtime will fail: {why}."))
        });
        if let Some(console) = daemon.map(|daemon| &daemon.console) {
            let places: Vec<_> = console
                .url
                .iter()
                .chain(&console.network)
                .chain(&console.tunnel)
                .map(String::as_str)
                .collect();
            if !places.is_empty() {
                out.line(format_args!("The console is at {}.", places.join(" and ")));
            }
            console
                .fault
                .iter()
                .for_each(|fault| out.styled(WAITING, format_args!("The console: {fault}.")));
        }
        scopes.iter().for_each(|scope| show_scope(out, scope, args.all, daemon.is_some()));
        if scopes.iter().all(|scope| scope.project.is_none()) {
            out.line("\nThere are no projects yet. Run `dorkos init` in one.");
        }
    }
    Ok(Exit::Fine)
}

fn show_scope(out: &mut Output, status: &ScopeStatus, all: bool, daemon_runs: bool) {
    let mut title = format!("\n{}  {}", status.scope.name(), status.scope.root().display());
    if let Some(project) = &status.project {
        title.extend(
            project
                .followed
                .as_ref()
                .map(|name| format!("  follows {name}"))
                .or(project.branch.as_ref().map(|branch| format!("  {branch}"))),
        );
        title
            .extend(project.revision.iter().map(|revision| format!(" @ {}", git::short(revision))));
        title.extend(project.pinned.then_some("  (pinned)"));
        title.extend(project.trusted.then_some("  (trusted)"));
    }
    out.styled(BOLD, title);
    if daemon_runs && status.project.as_ref().is_some_and(|project| !project.watched) {
        out.styled(
            WAITING,
            "  The daemon is not watching this project. Run `dorkos project add` in it.",
        );
    }
    let few_tasks = status.resources.iter().filter(|resource| resource.kind == Kind::Task).count()
        <= TASKS_LISTED;
    let is_listed = |resource: &&Resource| {
        // Closed items, and what a harness cannot express, are nothing to act on.
        let is_settled = matches!(resource.kind, Kind::Item | Kind::Projection)
            && resource.state == State::Disabled;
        all || (resource.reason.is_some() && !is_settled)
            || (resource.kind == Kind::Task && few_tasks)
    };
    let (listed, rest): (Vec<_>, Vec<_>) = status.resources.iter().partition(is_listed);
    let row = |resource: &Resource| {
        vec![
            cell(DIM, format_args!("  {}", resource.kind)),
            plain(&resource.name),
            output::state(resource.state),
            plain(resource.reason.as_deref().unwrap_or_default()),
        ]
    };
    out.table(&[], listed.iter().copied().map(row));
    let errors = status
        .project
        .iter()
        .flat_map(|project| &project.diagnostics)
        .filter(|found| found.excerpt.is_some());
    out.diagnostics(&errors.cloned().collect::<Vec<_>>());
    let mut counts = BTreeMap::new();
    let (dropped, rest): (Vec<&Resource>, Vec<_>) = rest.into_iter().partition(|resource| {
        resource.kind == Kind::Projection && resource.state == State::Disabled
    });
    rest.iter().for_each(|resource| *counts.entry(resource.kind).or_insert(0) += 1);
    let noun = |kind| match kind {
        Kind::Harness => "harness manifest",
        Kind::Flow => "flow config",
        Kind::Item => "tracker item",
        Kind::Mcp => "MCP file",
        kind => kind.as_str(),
    };
    let counts: Vec<_> =
        counts.into_iter().map(|(kind, number)| count(number, noun(kind))).collect();
    match (counts.is_empty(), listed.is_empty()) {
        (true, true) => out.styled(DIM, "  Nothing is declared."),
        (true, false) => {}
        (false, _) => out.styled(DIM, format_args!("  In order: {}.", counts.join(", "))),
    }
    if !dropped.is_empty() {
        out.styled(
            DIM,
            format_args!(
                "  {} that a harness cannot express; see `dorkos status --all`.",
                count(dropped.len(), "thing")
            ),
        );
    }
    if status.warnings > 0 {
        out.styled(
            WAITING,
            format_args!("  {}; see `dorkos validate`.", count(status.warnings, "warning")),
        );
    }
}

pub(super) fn plan(session: &Session, out: &mut Output, args: &PlanArgs) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let Some(reference) = &args.reference else {
        return Ok(show_report(out, &workspace.plan()?, true));
    };
    let view = View::of_paths(
        workspace.ctx,
        &workspace.store,
        &session.require_project()?,
        Want::everything,
        &[],
    )?;
    let review = compare::review(&view, args.from.as_deref(), reference)?;
    out.answer(&review, |out| {
        if args.format == Some(Format::Markdown) {
            return out.piece(&formats::markdown(&review, &session.top()));
        }
        out.styled(
            BOLD,
            format_args!("From {} to {}", git::short(&review.from), git::short(&review.to)),
        );
        out.differences(&review.changes, args.diff);
        out.diagnostics(&review.diagnostics);
        out.line(match (review.diagnostics.len(), review.changes.len()) {
            (0, 0) => "Nothing that dorkos reads changes.".into(),
            (0, changes) => format!("{}.", count(changes, "change")),
            (errors, _) => {
                format!("This commit would be rejected, for {}.", count(errors, "error"))
            }
        });
    });
    Ok(Exit::findings_if(!review.diagnostics.is_empty()))
}

pub(super) fn apply(session: &Session, out: &mut Output) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    workspace.fetch();
    let mut report = match session.daemon() {
        Some(_) => control::ask(&session.home, Request::Apply)?,
        None => workspace.ctx.settings.require_valid().map(|()| Report::default())?,
    };
    report.extend(workspace.apply(|scope| session.is_watched(scope))?);
    Ok(show_report(out, &report, false))
}

fn show_report(out: &mut Output, report: &Report, is_plan: bool) -> Exit {
    out.answer(report, |out| {
        out.changes(&report.changes, is_plan);
        out.problems(&report.problems);
        match (report.changes.len(), is_plan) {
            (0, _) if report.has_failed_writes() => out.line("Some changes could not be written."),
            (changes, _) if report.has_failed_writes() => out.line(format_args!(
                "Made {}; others could not be written.",
                count(changes, "change")
            )),
            (0, _) if !report.problems.is_empty() => out.line("Nothing else to change."),
            (0, _) => out.line("Nothing to change."),
            (changes, true) => {
                out.line(format_args!("{} to make. Run `dorkos apply`.", count(changes, "change")))
            }
            (changes, false) => out.line(format_args!("Made {}.", count(changes, "change"))),
        }
    });
    Exit::findings_if(!report.problems.is_empty())
}

pub(super) fn history(session: &Session, out: &mut Output, args: &HistoryArgs) -> Result<Exit> {
    let passes = history::list(&Store::open(session.ctx()?)?, args.limit)?;
    out.answer(&passes, |out| {
        for pass in &passes {
            let revision = pass
                .revision
                .as_ref()
                .map(|revision| format!(" @ {}", git::short(revision)))
                .unwrap_or_default();
            out.styled(
                BOLD,
                format_args!("{}  {}{revision}", output::local_time(pass.at), pass.project),
            );
            pass.subject.iter().for_each(|subject| out.styled(DIM, format_args!("  {subject}")));
            let (differences, changes) = pass.each_once();
            let most = if args.all { usize::MAX } else { CHANGES_LISTED };
            let first = differences.len().min(most);
            let then = changes.len().min(most - first);
            out.differences(&differences[..first], false);
            out.changes(&changes[..then], false);
            let more = differences.len() + changes.len() - first - then;
            if more > 0 {
                out.styled(DIM, format_args!("  And {more} more; see `dorkos history --all`."));
            }
            if pass.changes.is_empty() && pass.differences.is_empty() {
                out.styled(DIM, "  A new revision, with nothing to change.");
            }
        }
        if passes.is_empty() {
            out.line("No pass has changed anything yet.");
        }
    });
    Ok(Exit::Fine)
}
