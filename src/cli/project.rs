//! `init` and `project`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{GOOD, Output, plain};
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::policy::Actor;
use crate::project;

#[derive(Args)]
pub(super) struct InitArgs {
    /// Ask no questions
    #[arg(long, short)]
    yes: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Have the daemon watch a project
    Add {
        /// The project's folder [default: this project]
        path: Option<PathBuf>,
        /// Approve whatever its files say, now and later, on the branch that is checked out now
        #[arg(long)]
        trust: bool,
        /// Take that back
        #[arg(long, conflicts_with = "trust")]
        no_trust: bool,
    },
    /// List the registered projects
    List,
    /// Stop watching a project; its files stay as they are
    Remove {
        /// The project's folder or name [default: this project]
        path: Option<PathBuf>,
    },
}

pub(super) fn init(session: &Session, out: &mut Output, args: &InitArgs) -> Result<Exit> {
    let ctx = session.ctx()?;
    ctx.settings.require_valid()?;
    let (project, created) = project::init(ctx, &session.folder)?;
    let was_registered = ctx.settings.projects().any(|(scope, _)| scope == project);
    if !was_registered && session.actor == Actor::Person {
        project::add(ctx, session.actor, project.root(), None)?;
        session.tell_daemon(Request::Apply)?;
    }
    let profile = &ctx.config().profile;
    if !args.yes
        && profile.roles.is_empty()
        && profile.role_prompt_dismissed_at.is_none()
        && session.can_ask(out)
    {
        let answer = out.ask("What kind of work do you do? Your agents are told, and nobody else. (Enter skips this for good.)")?;
        crate::policy::config::record_roles(ctx, session.actor, &answer)?;
    }
    let registered = was_registered || session.actor == Actor::Person;
    out.answer(&json!({ "path": project.root(), "created": created, "registered": registered }), |out| {
        created.iter().for_each(|path| out.styled(GOOD, format_args!("+ {}", out.path(path))));
        out.line(format_args!("{} is set up{}.", project.name(), if registered { " and registered" } else { "" }));
        out.line("Next: write a skill in .agents/skills/NAME/SKILL.md, then run `dorkos harness sync`, or `dorkos` to keep watching.");
    });
    if !registered {
        out.warning(
            "only a person may register a project; run `dorkos project add` in your own terminal",
        );
    }
    Ok(Exit::Fine)
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let ctx = session.ctx()?;
    ctx.settings.require_valid()?;
    let or_this = |path: Option<PathBuf>| {
        path.map_or_else(|| session.require_project().map(|project| project.root().to_owned()), Ok)
    };
    match command {
        Command::Add { path, trust, no_trust } => {
            let entry = project::add(
                ctx,
                session.actor,
                &or_this(path)?,
                (trust || no_trust).then_some(trust),
            )?;
            session.tell_daemon(Request::Apply)?;
            out.answer(&entry, |out| {
                out.line(format_args!("Registered {}.", entry.path.display()));
                entry.trusted_branch.iter().for_each(|branch| {
                    out.line(format_args!("Whatever its files say on {branch} counts as approved."))
                });
            });
        }
        Command::Remove { path } => {
            let root = project::remove(ctx, session.actor, &or_this(path)?)?;
            session.tell_daemon(Request::Apply)?;
            out.answer(&json!({ "path": root }), |out| {
                out.line(format_args!("Unregistered {}.", root.display()))
            });
        }
        Command::List => {
            let projects: Vec<_> = ctx.settings.projects().collect();
            let listed = projects.iter().map(|(scope, entry)| {
                json!({ "name": scope.name(), "path": scope.root(), "trust": entry.trust, "trustedBranch": entry.trusted_branch, "present": scope.is_present() })
            });
            out.answer(&listed.collect::<Vec<_>>(), |out| {
                if projects.is_empty() {
                    return out.line("No project is registered. Run `dorkos init` or `dorkos project add` in one.");
                }
                let rows = projects.iter().map(|(scope, entry)| {
                    let trust = entry.trusted_branch.as_ref().filter(|_| entry.trust).map(|branch| format!("trusted on {branch}"));
                    let note = if scope.is_present() { trust.unwrap_or_default() } else { "not there".into() };
                    vec![plain(scope.name()), plain(scope.root().display()), plain(note)]
                });
                out.table(&["NAME", "PATH", ""], rows);
            });
        }
    }
    Ok(Exit::Fine)
}
