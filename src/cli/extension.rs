//! `extension`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Subcommand;

use super::output::{self, DIM, Output, cell, plain};
use super::{Exit, Session};
use crate::daemon::control::{self, Request};
use crate::diagnostic::refuse;
use crate::extensions::tools::Use;
use crate::extensions::{self, Extension, Standing, choices};
use crate::policy::approval::Verdict;
use crate::reconcile::inbox;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the extensions, with those that need you first
    List,
    /// Show an extension's files, or what has changed in them, then allow it to run and switch it on
    Allow {
        id: String,
        /// Do not ask, even at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// End it now, and take the permission back
    Stop { id: String },
    /// Switch it on
    Enable { id: String },
    /// Switch it off; it stays allowed
    Disable { id: String },
    /// Keep an app in the console's sidebar
    Pin { id: String },
    /// Take it out of the sidebar
    Unpin { id: String },
    /// Start one that is not working again now
    Retry { id: String },
}

fn show(out: &mut Output, all: &[Extension]) {
    let row = |one: &Extension| {
        let about = one.reason.as_ref().unwrap_or(&one.summary);
        vec![
            plain(&one.key),
            plain(&one.version),
            output::in_colour_of(one.standing.state(), one.standing),
            cell(DIM, crate::text::one_line(about, if all.len() > 1 { 240 } else { 2000 })),
        ]
    };
    out.table(&["ID", "VERSION", "STATE", ""], all.iter().map(row));
}

pub(super) fn run(session: &Session, out: &mut Output, command: &Command) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let (ctx, store, actor) = (workspace.ctx, &workspace.store, session.actor);
    let all = extensions::all(ctx, store, &workspace.scopes)?;
    let here = session.project()?.map(|project| project.root().to_owned());
    let find = |id| extensions::find_from(&all, id, here.as_deref());
    let id = match command {
        Command::List => {
            out.answer(&all, |out| show(out, &all));
            return Ok(Exit::Fine);
        }
        Command::Allow { id, yes } => {
            if let Some(request) = find(id)?.request.as_ref().filter(|_| !out.is_json()) {
                super::inbox::show(out, &inbox::entry(store, request)?);
                if !yes && session.can_ask(out) && !out.confirm("Allow it to run?")? {
                    refuse!("nothing has changed");
                }
            }
            find(id)?.decide(ctx, store, actor, Verdict::Approved).map(|()| id)?
        }
        Command::Stop { id }
            if ctx.config().extensions.approved_to_run.contains(id)
                && !all.iter().any(|one| one.id == *id) =>
        {
            choices::follow_verdict(ctx, store, actor, id, Verdict::Denied)?;
            out.answer(&(), |out| {
                out.line(format_args!("{id} is gone, and will not run if it comes back."))
            });
            return Ok(Exit::Fine);
        }
        Command::Stop { id } => {
            find(id)?.decide(ctx, store, actor, Verdict::Denied).map(|()| id)?
        }
        Command::Enable { id } | Command::Disable { id } => {
            find(id)?.switch(ctx, actor, matches!(command, Command::Enable { .. })).map(|()| id)?
        }
        Command::Pin { id } | Command::Unpin { id } => {
            find(id)?.pin(ctx, actor, &all, matches!(command, Command::Pin { .. })).map(|()| id)?
        }
        Command::Retry { id } => find(id)?.retry(store, actor).map(|()| id)?,
    };
    session.tell_daemon(Request::Apply)?;
    let starts =
        matches!(command, Command::Allow { .. } | Command::Enable { .. } | Command::Retry { .. });
    let (ctx, since) = (ctx.reloaded()?, Instant::now());
    // Until its program runs, or the daemon has noted why not.
    let one = &loop {
        let one =
            extensions::find(&extensions::all(&ctx, store, &workspace.scopes)?, &find(id)?.key)?
                .clone();
        let is_starting = starts && one.standing == Standing::On && one.manifest.server.is_some();
        if !is_starting
            || since.elapsed() > Duration::from_secs(20)
            || control::use_extension(&ctx.home, Use::Await(one.key.clone())).unwrap_or(true)
        {
            break one;
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    out.answer(one, |out| {
        show(out, std::slice::from_ref(one));
        if one.standing.is_on() && one.path.is_some() && session.daemon().is_none() {
            out.line("Its tools and its page need the daemon, which `dorkos` starts.");
        }
    });
    Ok(Exit::findings_if(starts && one.standing == Standing::NotWorking))
}
