//! `flow`.

mod show;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{GOOD, Output};
use super::{Exit, Session, task};
use crate::daemon::control::Request;
use crate::flow::signals::{Report, Subtask, Verdict};
use crate::flow::tracker::{Marks, NewItem};
use crate::flow::{self, Board, Desk, Stage, Toolchain, hand};
use crate::reconcile::Workspace;
use crate::schedule::{self, Task, runs};
use crate::source::{RelPath, Scope, git, layout};
use crate::spec::flow::{SizeWord, TrackerKind};
use crate::spec::item::{ItemType, Size};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Write the flow plugin into this project, with its loops switched off
    Init {
        /// Allow the commands that it proposes without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Show what is in flight, parked and waiting for review, and the tokens spent
    Status,
    /// Show which items a tick would take, in order
    Next {
        /// Say why each open item ranks where it does, or is passed over
        #[arg(long)]
        explain: bool,
    },
    /// Run every loop once, in the foreground, whether or not they are switched on
    Tick,
    /// Add an item, for triage
    Add(AddArgs),
    /// Answer an item's question, or ask for changes to its plan or its work
    Reply {
        id: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// The rest, if the text is not in quotes
        more: Vec<String>,
    },
    /// Approve an item's plan, or its work, which is then merged
    Approve { id: String },
    /// Switch the loops off; an agent that is at work finishes its stage
    Pause,
    /// Switch the loops on
    Resume,
    /// Give a claimed item back to the queue; a branch with work on it stays
    Release { id: String },
    /// Claim an item for your own session, and print where to work and what to do
    Start {
        id: String,
        /// From triage to verify [default: the item's own]
        #[arg(long)]
        stage: Option<Stage>,
    },
    /// End a stage that was done by hand
    Report(ReportArgs),
}

#[derive(Args)]
pub(super) struct AddArgs {
    /// What is wanted, in one line
    title: String,
    /// What is wanted, in full
    #[arg(
        long,
        visible_alias = "body",
        allow_hyphen_values = true,
        default_value = "",
        hide_default_value = true
    )]
    description: String,
    /// Skip triage, and offer it to agents as it is
    #[arg(long)]
    ready: bool,
    /// From 1, urgent, to 4, low
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=4))]
    priority: Option<u8>,
    /// xs, sm, md, lg, xl, xxl, or points
    #[arg(long, value_parser = |word: &str| Size::read(&word.into()).ok_or("use xs, sm, md, lg, xl, xxl, or points"))]
    size: Option<Size>,
    /// What kind of item it is
    #[arg(long = "type", value_name = "TYPE")]
    item_type: Option<ItemType>,
    /// The tracker's project; on GitHub, a milestone
    #[arg(long)]
    project: Option<String>,
    /// An item that must be closed first; may be repeated
    #[arg(long, value_name = "ID")]
    blocked_by: Vec<String>,
}

#[derive(Args)]
pub(super) struct ReportArgs {
    id: String,
    /// done or blocked; of triage, simple, complex or reject; of verify, also failed
    outcome: Verdict,
    /// What the stage came to
    #[arg(long, allow_hyphen_values = true)]
    summary: String,
    /// In triage, your estimate
    #[arg(long)]
    size: Option<SizeWord>,
    /// In triage, from 1, urgent, to 4, low
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=4))]
    priority: Option<u8>,
    /// In decompose, one step; may be repeated
    #[arg(long, value_name = "SIZE:TITLE", value_parser = subtask)]
    subtask: Vec<Subtask>,
}

fn subtask(text: &str) -> Result<Subtask, String> {
    let (size, title) =
        text.split_once(':').ok_or("write SIZE:TITLE, such as `sm:Parse the flag`")?;
    Ok(Subtask {
        title: title.trim().into(),
        description: String::new(),
        size: size.parse()?,
        after: Vec::new(),
    })
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let (ctx, store, actor, project) = (
        workspace.ctx,
        &workspace.store,
        session.actor,
        &workspace.project_of(&session.require_project()?),
    );
    let view = flow::view(ctx, store, project)?;
    let desk = || Desk::open(ctx, store, &view);
    let with_item = |id: &str| desk().and_then(|desk| Ok((desk.find(id)?.item.id, desk)));
    match command {
        Command::Init { yes } => init(session, out, &workspace, project, yes)?,
        Command::Status => {
            let status = flow::status::of(ctx, store, project, &view.flow_config()?)?;
            // No other tracker is asked, so that this works while it is down.
            let backlog = (status.tracker == TrackerKind::Files)
                .then(|| desk().and_then(|desk| Ok(Board::load(&desk)?.ranking(&desk.config))))
                .transpose()?;
            show::status(
                out,
                &status,
                backlog,
                drain(&workspace, project).ok().as_ref(),
                session.is_watched(project),
            )
        }
        Command::Next { explain } => show::next(out, &desk()?, explain)?,
        Command::Tick => {
            return task::run_here(session, out, &workspace, &drain(&workspace, project)?, &[]);
        }
        Command::Add(AddArgs {
            title,
            description,
            ready,
            priority,
            size,
            item_type,
            project,
            blocked_by,
        }) => {
            let item = NewItem {
                title,
                description,
                item_type,
                project,
                parent: None,
                marks: Marks { priority, size, ..Marks::default() },
            };
            let id = hand::add(&desk()?, actor, item, ready, &blocked_by)?;
            out.answer(&json!({ "id": id }), |out| {
                out.line(format_args!(
                    "Added {id}, {}.",
                    if ready { "ready for an agent" } else { "for triage" }
                ))
            });
        }
        Command::Reply { id, text, more } => {
            let (id, desk) = with_item(&id)?;
            let effect = hand::reply(&desk, actor, &id, &[vec![text], more].concat().join(" "))?;
            if hand::is_parked_by_hand(&desk, &id)? {
                return tick_for(
                    session,
                    out,
                    &workspace,
                    project,
                    &id,
                    &json!({ "id": id, "resumes": true }),
                );
            }
            let then = effect
                .map(|effect| {
                    format!(" {effect} at the next tick; `dorkos flow tick` runs one now.")
                })
                .unwrap_or_default();
            out.answer(&json!({ "id": id, "resumes": effect.is_some() }), |out| {
                out.line(format_args!("Commented on {id}.{then}"))
            });
        }
        Command::Approve { id } => {
            let (id, desk) = with_item(&id)?;
            let commit = hand::approve(&desk, actor, &id, None)?;
            let told = json!({ "id": id, "commit": commit });
            if commit.is_none() && !hand::is_parked_by_hand(&desk, &id)? {
                out.answer(&told, |out| out.line(format_args!("Approved the plan of {id}. It goes on at the next tick; `dorkos flow tick` runs one now.")));
                return Ok(Exit::Fine);
            }
            if !out.is_json() {
                let what = commit
                    .map_or("the plan".into(), |commit| format!("commit {}", git::short(&commit)));
                out.line(format_args!("Approved {what} of {id}."));
            }
            return tick_for(session, out, &workspace, project, &id, &told);
        }
        Command::Pause | Command::Resume => {
            hand::switch(
                ctx,
                store,
                actor,
                &drain(&workspace, project)?,
                matches!(command, Command::Resume),
                None,
            )?;
            session.tell_daemon(Request::Apply)?;
            let task = drain(&workspace, project)?;
            out.answer(&json!({ "state": task.state, "reason": task.reason }), |out| {
                show::switch(out, Some(&task), session.is_watched(project))
            });
        }
        Command::Release { id } => {
            let (id, desk) = with_item(&id)?;
            hand::release(&desk, actor, &id)?;
            out.answer(&json!({ "released": id }), |out| {
                out.line(format_args!("{id} is ready again."))
            });
        }
        Command::Start { id, stage } => {
            let desk = desk()?;
            let brief = hand::start(&desk, actor, &desk.find(&id)?, stage)?;
            show::brief(out, &brief);
            return Ok(Exit::findings_if(brief.prompt.is_none()));
        }
        Command::Report(ReportArgs { id, outcome, summary, size, priority, subtask }) => {
            let desk = desk()?;
            let brief = hand::report(
                &desk,
                actor,
                &desk.find(&id)?,
                Report { outcome, summary, size, priority },
                subtask,
            )?;
            if brief.needs_tick {
                return tick_for(session, out, &workspace, project, &brief.id, &json!(brief));
            }
            show::brief(out, &brief);
        }
    }
    Ok(Exit::Fine)
}

fn drain(workspace: &Workspace<'_>, project: &Scope) -> Result<Task> {
    schedule::one(workspace.ctx, &workspace.store, project, &RelPath::new(layout::FLOW_TASK))?
        .context("flow is not set up here; run `dorkos flow init`")
}

/// Takes one item through its review gate now, unless a tick is running, which then does.
fn tick_for(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    project: &Scope,
    id: &str,
    told: &serde_json::Value,
) -> Result<Exit> {
    let task = drain(workspace, project)?;
    if runs::has_open(&workspace.store, &task)? {
        out.answer(told, |out| {
            out.line("The tick that is running goes on from here; see `dorkos flow status`.")
        });
        return Ok(Exit::Fine);
    }
    let (run, exit) = task::perform_here(session, out, workspace, &task, &[], Some(id))?;
    let status = flow::status::of(
        workspace.ctx,
        &workspace.store,
        project,
        &flow::view(workspace.ctx, &workspace.store, project)?.flow_config()?,
    )?;
    let still_held = [status.in_flight, status.parked, status.waiting_for_review]
        .into_iter()
        .flatten()
        .find(|item| item.id == id);
    let mut answer = told.clone();
    answer["standing"] =
        json!(still_held.as_ref().map(|item| &item.standing).or(run.reason.as_ref()));
    out.answer(&answer, |out| {
        // "nothing to do" would be misleading beside an item that waits.
        run.reason
            .iter()
            .filter(|reason| *reason != "nothing to do")
            .for_each(|reason| out.line(reason));
        let untold = still_held.filter(|item| {
            run.reason.as_ref().is_none_or(|reason| !reason.contains(&item.standing))
        });
        untold.iter().for_each(|item| out.line(format_args!("{id}: {}", item.standing)));
    });
    Ok(exit)
}

fn init(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    project: &Scope,
    yes: bool,
) -> Result<()> {
    let mut toolchain = if project.path(layout::FLOW_TASK).exists() {
        Toolchain::default()
    } else {
        Toolchain::of(project)
    };
    let check = toolchain
        .check
        .as_ref()
        .map(|check| format!(", and their work is checked with `{check}`"))
        .unwrap_or_default();
    let proposal =
        format!("Agents may run `{}` unattended{check}.", toolchain.commands.join("`, `"));
    let is_allowed = yes
        || toolchain.commands.is_empty()
        || (session.can_ask(out)
            && out.confirm(&format!(
                "{proposal} These run whatever code an agent has written. Allow that?"
            ))?);
    if !is_allowed {
        if !session.can_ask(out) {
            out.warning(format_args!(
                "there is no terminal to ask on and no --yes, so agents may not run `{}`",
                toolchain.commands.join("`, `")
            ));
        }
        toolchain = Toolchain::default();
    }
    let created = flow::init(workspace.ctx, &workspace.store, session.actor, project, &toolchain)?;
    session.tell_daemon(Request::Apply)?;
    out.answer(&json!({ "created": created, "allowed": toolchain.commands, "check": toolchain.check }), |out| {
        out.styled(GOOD, format_args!("Wrote {} in {}.", crate::text::count(created.len(), "file"), layout::FLOW_PLUGIN));
        if toolchain.commands.is_empty() {
            out.line(format_args!("The commands that agents may build and test with are `allowed-tools` in {}, and `ci.command` in its config.json checks their work.", layout::FLOW_TASK));
        } else {
            out.line(proposal);
        }
        out.line("Next: `dorkos flow add TITLE`, then `dorkos flow tick`. `dorkos harness sync` gives your coding agents the /flow commands.");
        if drain(workspace, project).is_ok_and(|task| task.spec.is_some_and(|spec| !spec.enabled)) {
            out.line("The loops are off; `dorkos flow resume` switches them on.");
        }
    });
    match crate::policy::follow::commit_advice(workspace.ctx, project) {
        Some(advice) => out.warning(advice),
        None => drain(workspace, project)?.obstacle.iter().for_each(|obstacle| {
            out.warning(format_args!("flow-drain cannot run yet: {obstacle}"))
        }),
    }
    Ok(())
}
