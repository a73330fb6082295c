//! `task`.

mod create;
mod logs;

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context as _, Result, bail};
use clap::Subcommand;
use jiff::Timestamp;

use super::output::{self, BAD, DIM, GOOD, Output, PLAIN, WAITING, cell, plain};
use super::transcript::Transcript;
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::reconcile::{self, Workspace};
use crate::report::State;
use crate::schedule::runs::{self, Run, Status};
use crate::schedule::{self, Listed, Owner, Started, Task};
use crate::spec::item::parse_time;
use crate::text::one_line;

#[derive(Subcommand)]
#[command(defer = true)]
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
    /// Write a new task, approved as created
    Create(Box<create::CreateArgs>),
    /// Run a task now, in the foreground
    Run {
        name: String,
        /// Run it only if this is its digest, which then counts as approval; for CI. Give it again for each startup file
        #[arg(long)]
        digest: Vec<String>,
    },
    /// End a task's queued or running run, and all that it started
    Cancel {
        /// A task's name, or a run's id
        name: String,
    },
    /// Hold a task on this machine, whatever its file says
    Pause { name: String },
    /// End a pause, yours or one for failures
    Resume { name: String },
    /// Show what the agent did in a task's latest run
    Logs {
        /// A task's name, or a run's id
        name: String,
        /// Keep showing it until the run ends
        #[arg(long, short)]
        follow: bool,
    },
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

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    match command {
        Command::List => list(session, out, &workspace)?,
        Command::Next { name, from, count } => {
            next(out, &workspace.task(&name)?, from.unwrap_or(workspace.ctx.now()), count)?
        }
        Command::Trigger { name } => trigger(session, out, &workspace, &workspace.task(&name)?)?,
        Command::Create(args) => create::create(session, out, &workspace, *args)?,
        Command::Run { name, digest } => {
            let task = workspace.task(&name)?;

            let task = if digest.is_empty() {
                task
            } else {
                workspace.vouched(session.actor, &task, &digest)?
            };
            let exit = run_here(session, out, &workspace, &task, &digest)?;
            return session.tell_daemon(Request::Decided).map(|()| exit);
        }
        Command::Cancel { name } => cancel(out, &workspace, &name)?,
        Command::Logs { name, follow } => {
            logs::logs(out, &workspace, latest_run(&workspace, &name)?, follow)?
        }
        Command::Pause { ref name } | Command::Resume { ref name } => {
            let (store, task) = (&workspace.store, workspace.task(name)?);
            if matches!(command, Command::Pause { .. }) {
                schedule::pause(workspace.ctx, store, session.actor, &task)?
            } else {
                schedule::resume(workspace.ctx, store, session.actor, &task)?
            }
            session.tell_daemon(Request::Decided)?;
            let task = workspace.task(name)?;
            let reason =
                task.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            out.answer(&Listed::of(&task, workspace.ctx.now()), |out| {
                out.line(format_args!("{} is {}{reason}.", task.name(), task.state))
            });
        }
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
    let listed: Vec<_> = tasks.iter().map(|task| Listed::of(task, now)).collect();
    out.answer(&listed, |out| {
        if tasks.is_empty() {
            return out.line("There are no tasks yet. Give a skill a `cron:` line to make one.");
        }
        let mut uses = HashMap::new();
        listed.iter().for_each(|task| *uses.entry(&task.name).or_insert(0) += 1);
        let row = |(task, listed): (&Task, &Listed)| {
            let name = if uses[&listed.name] > 1 { &listed.full_name } else { &listed.name };
            let next = listed.next_run.map(output::local_time).unwrap_or_default();
            vec![plain(name), output::state(task.state), plain(&listed.schedule), plain(next), plain(listed.reason.as_deref().unwrap_or_default())]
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

    let id = schedule::request_run(workspace.ctx, &workspace.store, session.actor, task)?;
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

/// The task's open run, or else its latest that started. If no task has the name, the run with that id.
fn latest_run(workspace: &Workspace<'_>, name: &str) -> Result<Run> {
    let task = match (workspace.task(name), name.parse()) {
        (Err(_), Ok(id)) => {
            return runs::get(&workspace.store, runs::RunId(id))?
                .with_context(|| format!("there is no run {id}; see `dorkos task runs`"));
        }
        (task, _) => task?,
    };
    let mut runs = runs::list(&workspace.store, Some(&task), None, u32::MAX)?;
    runs.sort_by_key(|run| (run.finished_at.is_some(), run.started_at.is_none()));
    runs.into_iter().next().with_context(|| format!("`{name}` has no runs yet"))
}

fn cancel(out: &mut Output, workspace: &Workspace<'_>, name: &str) -> Result<()> {
    let mut run = latest_run(workspace, name)?;
    runs::stop(workspace.ctx, &workspace.store, &run)?;
    // Its owner needs a few seconds at most to end every process.
    for _ in 0..400 {
        run = runs::get(&workspace.store, run.id)?.context("the run's record is gone")?;
        if run.finished_at.is_some() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    out.answer(&run, |out| show_ending(out, &run));
    Ok(())
}

/// Runs a task in this process, until it ends or Ctrl-C stops it.
pub(super) fn run_here(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    task: &Task,
    vouched: &[String],
) -> Result<Exit> {
    let (run, exit) = perform_here(session, out, workspace, task, vouched, None)?;
    out.answer(&run, |out| show_ending(out, &run));
    Ok(exit)
}

/// Shows the transcript as it comes, but not the ending.
pub(super) fn perform_here(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    task: &Task,
    vouched: &[String],
    only: Option<&str>,
) -> Result<(runs::Run, Exit)> {
    let (ctx, store, stop) = (workspace.ctx, &workspace.store, crate::signals::stop_flag()?);
    ctx.settings.require_valid()?;
    let started = Started::now(ctx, store, session.actor, task)?;
    let (id, shown) = (started.run.id, Mutex::new((&mut *out, Transcript::default())));
    let observe = |event: &_| {
        let (out, transcript) =
            &mut *shown.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if !out.is_json() {
            transcript.show(out, event);
        }
    };
    let outcome = reconcile::perform(
        ctx,
        store,
        started,
        &Owner { stop: &stop, observe: &observe, vouched },
        only,
    )?;
    let run = runs::get(store, id)?.context("the run's record is gone")?;
    runs::prune_after(ctx, store, id)?;
    Ok((run, Exit::findings_if(!matches!(outcome.status, Status::Completed | Status::Skipped))))
}

fn show_ending(out: &mut Output, run: &Run) {
    let reason = run.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    out.styled(
        style_of(run.status),
        format_args!("Run {} of {}, {}{reason}", run.id, run.task, run.status),
    );
    if let Some((runtime, account)) = run.details.runtime.zip(run.details.account.as_ref()) {
        let cost =
            run.details.usage.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        out.styled(
            DIM,
            format_args!(
                "On {runtime} with {account}: {} tokens{cost}.",
                run.details.usage.tokens()
            ),
        );
    }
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
