//! `task`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result, bail};
use clap::Subcommand;
use jiff::Timestamp;
use serde::Serialize;

use super::output::{self, BAD, DIM, GOOD, Output, PLAIN, WAITING, cell, plain};
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::reconcile::{self, Workspace};
use crate::report::State;
use crate::schedule::runs::{self, Run, Status};
use crate::schedule::{self, Started, Task};
use crate::spec::item::parse_time;
use crate::text::one_line;

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the tasks, with their state and next run
    List,
    /// List a task's coming slots, approved or not
    Next {
        name: String,
        /// List the slots after this time, in RFC 3339 [default: now]
        #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text).ok_or("write a time such as 2027-03-14T09:00:00Z"))]
        from: Option<Timestamp>,
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
        count: u32,
    },
    /// Queue a run in the daemon
    Trigger { name: String },
    /// List runs, newest first
    Runs {
        /// Only this task's runs
        name: Option<String>,
        /// Only runs in this state
        #[arg(long)]
        status: Option<Status>,
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    name: &'a str,
    full_name: String,
    path: std::path::PathBuf,
    state: State,
    reason: Option<&'a str>,
    cron: Option<&'a str>,
    timezone: Option<&'a str>,
    next_run: Option<Timestamp>,
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    match command {
        Command::List => list(session, out, &workspace)?,
        Command::Next { name, from, count } => {
            next(out, &workspace.task(&name)?, from.unwrap_or(workspace.ctx.now()), count)?
        }
        Command::Trigger { name } => trigger(session, out, &workspace, &workspace.task(&name)?)?,
        Command::Runs { name, status, limit } => {
            let task = name.map(|name| workspace.task(&name)).transpose()?;
            let runs = runs::list(&workspace.store, task.as_ref(), status, limit)?;
            out.answer(&runs, |out| {
                if runs.is_empty() {
                    out.line("There are no runs yet.")
                } else {
                    show_runs(out, &runs)
                }
            });
        }
    }
    Ok(Exit::Fine)
}

fn list(session: &Session, out: &mut Output, workspace: &Workspace<'_>) -> Result<()> {
    let (tasks, now) = (workspace.tasks()?, workspace.ctx.now());
    let listed: Vec<_> = tasks
        .iter()
        .map(|task| Listed {
            name: task.name(),
            full_name: task.full_name(),
            path: task.path(),
            state: task.state,
            reason: task.reason.as_deref(),
            cron: task.cron(),
            timezone: task.timezone(),
            next_run: task
                .cadence()
                .filter(|_| task.state == State::Active)
                .and_then(|cadence| cadence.next_after(now)),
        })
        .collect();
    out.answer(&listed, |out| {
        if tasks.is_empty() {
            return out.line("There are no tasks yet. Give a skill a `cron:` line to make one.");
        }
        let mut uses = HashMap::new();
        listed.iter().for_each(|task| *uses.entry(task.name).or_insert(0) += 1);
        let row = |(task, listed): (&Task, &Listed<'_>)| {
            let name = if uses[listed.name] > 1 { &listed.full_name } else { listed.name };
            let next = listed.next_run.map(output::local_time).unwrap_or_default();
            vec![plain(name), output::state(task.state), plain(task.schedule_in_words()), plain(next), plain(listed.reason.unwrap_or_default())]
        };
        out.table(&["NAME", "STATE", "SCHEDULE", "NEXT RUN", "REASON"], tasks.iter().zip(&listed).map(row));
        if tasks.iter().any(|task| task.state == State::Active && !session.is_watched(&task.scope)) {
            out.warning(match session.daemon() {
                None => "the daemon is not running, so nothing fires; start it with `dorkos`",
                Some(_) => "the daemon is not watching this project, so its tasks do not fire; run `dorkos project add`",
            });
        }
    });
    Ok(())
}

fn next(out: &mut Output, task: &Task, from: Timestamp, count: u32) -> Result<()> {
    if task.spec.is_none() {
        refuse!(
            "`{}` has no schedule that loads: {}",
            task.name(),
            task.reason.as_deref().unwrap_or_default()
        );
    }
    let cadence = task.cadence();
    let slots: Vec<_> =
        cadence.iter().flat_map(|cadence| cadence.slots_after(from)).take(count as usize).collect();
    out.answer(&slots, |out| {
        out.styled(DIM, task.schedule_in_words());
        for (slot, cadence) in slots.iter().zip(cadence.iter().cycle()) {
            out.line(format_args!(
                "{}  ({slot})",
                slot.to_zoned_datetime(cadence.zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z")
            ));
        }
    });
    Ok(())
}

fn trigger(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    task: &Task,
) -> Result<()> {
    match session.daemon().filter(|_| task.obstacle.is_none()) {
        None if task.obstacle.is_none() => {
            bail!("the daemon is not running; start it with `dorkos`")
        }
        Some(daemon) if !daemon.watches(&task.scope) => bail!(
            "the daemon is not watching {}; run `dorkos project add` there",
            task.scope.root().display()
        ),
        Some(daemon) if !daemon.scheduler_enabled => {
            refuse!("the daemon's scheduler is off (scheduler.enabled, or --no-tasks)")
        }
        _ => {}
    }
    let id = schedule::request_run(&workspace.store, task)?;
    let run = runs::get(&workspace.store, id)?;
    session.tell_daemon(Request::Queued)?;
    out.answer(&run, |out| {
        out.line(format_args!(
            "Queued run {id} of {}. `dorkos task runs` shows how it goes.",
            task.name()
        ))
    });
    Ok(())
}

/// Runs a task in this process, until it ends or Ctrl-C stops it.
pub(super) fn run_here(out: &mut Output, workspace: &Workspace<'_>, task: &Task) -> Result<Exit> {
    let (ctx, store) = (workspace.ctx, &workspace.store);
    ctx.settings.require_valid()?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in
        [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM, signal_hook::consts::SIGHUP]
    {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }

    let started = Started::now(ctx, store, task)?;
    let id = started.run.id;
    if !out.is_json() {
        out.styled(DIM, format_args!("Run {id} of {} started.", task.name()));
        out.flush();
    }
    let outcome = reconcile::perform(ctx, store, started, &stop)?;
    let run = runs::get(store, id)?.context("the run's record is gone")?;
    out.answer(&run, |out| {
        run.details.summary.iter().for_each(|summary| out.line(summary));
        out.styled(
            style_of(run.status),
            format_args!(
                "{}{}",
                run.status,
                run.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
            ),
        );
    });
    Ok(Exit::findings_if(!matches!(outcome.status, Status::Completed | Status::Skipped)))
}

fn style_of(status: Status) -> anstyle::Style {
    match status {
        Status::Completed => GOOD,
        Status::Failed => BAD,
        Status::NeedsAttention | Status::Missed | Status::Cancelled => WAITING,
        Status::Queued | Status::Running | Status::Skipped => PLAIN,
    }
}

fn show_runs(out: &mut Output, runs: &[Run]) {
    let row = |run: &Run| {
        let when = run.started_at.or(run.scheduled_for).map(output::local_time).unwrap_or_default();
        let took = run.started_at.zip(run.finished_at).map(|(from, to)| {
            format!("{:#}", jiff::SignedDuration::from_secs(to.duration_since(from).as_secs()))
        });
        let note = run.reason.clone().or(run
            .details
            .summary
            .as_deref()
            .map(|summary| one_line(summary, 80)));
        vec![
            plain(run.id),
            plain(&run.task),
            cell(style_of(run.status), run.status),
            plain(run.trigger),
            plain(when),
            plain(took.unwrap_or_default()),
            plain(note.unwrap_or_default()),
        ]
    };
    out.table(&["ID", "TASK", "STATUS", "TRIGGER", "WHEN", "TOOK", "NOTE"], runs.iter().map(row));
}
