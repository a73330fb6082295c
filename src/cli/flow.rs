//! `flow`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use serde_json::json;

use super::output::{DIM, GOOD, Output, cell, plain};
use super::{Exit, Session, task};
use crate::daemon::control::Request;
use crate::flow::{self, Board};
use crate::policy::View;
use crate::reconcile::Workspace;
use crate::schedule::{self, Task};
use crate::source::{Scope, layout};
use crate::store::Store;

/// More ranked items than this are counted rather than listed.
const ITEMS_LISTED: usize = 20;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write the flow plugin into this project, with its tick switched off
    Init,
    /// Show which items a tick would take, in order
    Next,
    /// Run one tick now, in the foreground, whether or not the schedule is on
    Tick,
    /// Give a claimed item back to the queue; its branch and worktree stay
    Release { id: String },
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let project = session.require_project()?;
    let workspace = session.workspace(out)?;
    match command {
        Command::Init => {
            let created = flow::init(workspace.ctx, &workspace.store, session.actor, &project)?;
            session.tell_daemon(Request::Apply)?;
            out.answer(&json!({ "created": created }), |out| {
                created.iter().for_each(|path| out.styled(GOOD, format_args!("+ {}", out.path(path))));
                out.line(format_args!(
                    "Flow is set up. Put items in {}/ID.md and label them `agent/ready`.\nTo start the tick, set `enabled: true` in {}.",
                    layout::FLOW_ITEMS,
                    layout::FLOW_TASK
                ));
            });
            let drain = drain_task(&workspace, &project)?;
            drain.obstacle.iter().for_each(|obstacle| {
                out.warning(format_args!("flow-drain cannot run yet: {obstacle}"))
            });
        }
        Command::Next => next(out, &workspace.store, &project)?,
        Command::Tick => {
            return task::run_here(
                session,
                out,
                &workspace,
                &drain_task(&workspace, &project)?,
                &[],
            );
        }
        Command::Release { id } => {
            flow::release(&workspace.store, &project, &id)?;
            out.answer(&json!({ "released": id }), |out| {
                out.line(format_args!("{id} is ready again."))
            });
        }
    }
    Ok(Exit::Fine)
}

fn drain_task(workspace: &Workspace<'_>, project: &Scope) -> Result<Task> {
    let tasks = workspace.tasks_in(&View::load(
        workspace.ctx,
        &workspace.store,
        project,
        schedule::wants,
    )?)?;
    tasks.into_iter().find(Task::is_flow).context("flow is not set up here; run `dorkos flow init`")
}

fn next(out: &mut Output, store: &Store, project: &Scope) -> Result<()> {
    let board = Board::load(store, project)?;
    let ranking = board.ranking();
    out.answer(&ranking, |out| {
        let titles: HashMap<_, _> =
            board.items.iter().map(|item| (&item.id, &item.title)).collect();
        let picked: HashSet<_> = ranking.picked.iter().collect();
        let row = |id| {
            let standing = match ranking.picked.first() {
                Some(top) if top == id => cell(GOOD, "next"),
                _ if picked.contains(id) => plain("then"),
                _ => cell(DIM, "over the WIP caps"),
            };
            vec![plain(id), standing, plain(titles[id])]
        };
        let held = ranking.held.iter().take(ITEMS_LISTED).map(|(id, why)| {
            vec![cell(DIM, id), cell(DIM, "held"), cell(DIM, format_args!("{}: {why}", titles[id]))]
        });
        out.table(&[], ranking.ranked.iter().take(ITEMS_LISTED).map(row).chain(held));
        if ranking.ranked.len() > ITEMS_LISTED {
            out.line(format_args!("… and {} more.", ranking.ranked.len() - ITEMS_LISTED));
        }
        if ranking.picked.is_empty() {
            out.line(format_args!("{}.", ranking.why_idle()));
        }
    });
    board
        .faults
        .iter()
        .for_each(|fault| out.warning(format_args!("passed over {}", fault.summary())));
    Ok(())
}
