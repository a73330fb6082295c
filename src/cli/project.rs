//! `init` and `project`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{GOOD, Output, plain};
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::policy::{Actor, View, follow};
use crate::project::{self, Terms};
use crate::source::{Scope, Want, git};
use crate::store::Store;

#[derive(Args)]
pub(super) struct InitArgs {
    /// Ask no questions
    #[arg(long, short)]
    yes: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Have the daemon watch a project
    Add(AddArgs),
    /// Hold a project that follows a ref at an earlier revision, until `unpin`
    Pin {
        /// A commit, such as one from `dorkos history`
        revision: String,
        /// The project's folder, name or URL [default: this project]
        project: Option<PathBuf>,
    },
    /// Let a pinned project follow its ref again
    Unpin {
        /// The project's folder, name or URL [default: this project]
        project: Option<PathBuf>,
    },
    /// List the registered projects
    List,
    /// Stop watching a project; its files stay as they are
    Remove {
        /// The project's folder, name or URL [default: this project]
        path: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct AddArgs {
    /// The project's folder, or a git URL to keep a checkout of [default: this project]
    #[arg(value_name = "PATH|URL")]
    source: Option<PathBuf>,
    /// Take tasks, the agent and flow's dials from this branch or tag, whatever is checked out
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// Follow the working tree again
    #[arg(long, conflicts_with = "reference")]
    no_ref: bool,
    /// Approve whatever its files say, now and later, on the ref or else on the branch that is checked out now
    #[arg(long)]
    trust: bool,
    /// Take that back
    #[arg(long, conflicts_with = "trust")]
    no_trust: bool,
    /// Apply only commits that `git verify-commit` accepts
    #[arg(long)]
    require_signed: bool,
    /// Take that back
    #[arg(long, conflicts_with = "require_signed")]
    no_require_signed: bool,
    /// With a URL, the project's folder inside the repository
    #[arg(long)]
    folder: Option<PathBuf>,
    /// With a URL, how often to fetch [default: 1m]
    #[arg(long, value_name = "DURATION")]
    interval: Option<String>,
}

/// Records what is live now, so that a bad commit has something to fall back on, and says where the project stands.
fn settle(session: &Session, out: &mut Output, project: &Scope) -> Result<Option<String>> {
    let ctx = &session.ctx()?.reloaded()?;
    session.tell_daemon(Request::Apply)?;
    let view = View::of_paths(ctx, &Store::open(ctx)?, project, Want::everything, &[])?;
    project::remote::check_out(ctx, &view);
    let problems =
        crate::reconcile::status::of_git(&view).into_iter().filter(|found| found.state.is_fault());
    problems.filter_map(|found| found.reason).for_each(|reason| out.warning(reason));
    Ok(view.revision().filter(|_| view.followed.is_some()).map(Into::into))
}

pub(super) fn init(session: &Session, out: &mut Output, args: &InitArgs) -> Result<Exit> {
    let ctx = session.ctx()?;
    ctx.settings.require_valid()?;
    let (project, created) = project::init(ctx, &session.folder)?;
    let was_registered = ctx.settings.projects().any(|(scope, _)| scope == project);
    if !was_registered && session.actor == Actor::Person {
        project::add(ctx, session.actor, project.root(), Terms::default())?;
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
    // Nobody stands in a checkout of ours, so the only followed project needs no naming.
    let named = |given: Option<PathBuf>| {
        let followed: Vec<_> =
            ctx.settings.projects().filter(|(_, entry)| entry.followed().is_some()).collect();
        match (given, session.project()?, &followed[..]) {
            (None, here, [(only, _)])
                if here.as_ref().is_none_or(|here| ctx.settings.project(here).is_none()) =>
            {
                Ok(only.clone())
            }
            (given, ..) => project::find(ctx, &or_this(given)?),
        }
    };
    match command {
        Command::Add(args) => {
            let switch = |on, off| (on || off).then_some(on);
            let terms = Terms {
                trust: switch(args.trust, args.no_trust),
                require_signed: switch(args.require_signed, args.no_require_signed),
                reference: (args.no_ref || args.reference.is_some()).then_some(args.reference),
                folder: args.folder,
                interval: args.interval,
            };
            let entry = project::add(ctx, session.actor, &or_this(args.source)?, terms)?;
            let scope = ctx.settings.scope_of(&entry);
            let live = settle(session, out, &scope)?;
            let pin = follow::pinned(&Store::open(ctx)?, &scope, &entry)?;
            out.answer(&describe(&scope, &entry, pin.as_deref()), |out| {
                out.line(format_args!("Registered {}.", scope.root().display()));
                if let Some((followed, live)) = entry.followed().zip(live) {
                    let how = if pin.is_some() { "but is pinned" } else { "now" };
                    out.line(format_args!(
                        "It follows {followed}, {how} at {}.",
                        git::short(&live)
                    ));
                }
                if let Some(branch) =
                    entry.followed().or(entry.trusted_branch.as_deref()).filter(|_| entry.trust)
                {
                    out.line(format_args!(
                        "Whatever its files say on {branch} counts as approved."
                    ));
                }
            });
        }
        Command::Pin { revision, project } => pin(session, out, &named(project)?, Some(&revision))?,
        Command::Unpin { project } => pin(session, out, &named(project)?, None)?,
        Command::Remove { path } => {
            let scope = project::find(ctx, &or_this(path)?)?;
            project::remove(ctx, session.actor, &scope)?;
            session.tell_daemon(Request::Apply)?;
            out.answer(&json!({ "path": scope.root() }), |out| {
                out.line(format_args!("Unregistered {}. Its files stay.", scope.root().display()))
            });
        }
        Command::List => {
            let store = Store::open(ctx)?;
            let projects = ctx
                .settings
                .projects()
                .map(|(scope, entry)| {
                    follow::pinned(&store, &scope, entry).map(|pin| (scope, entry, pin))
                })
                .collect::<Result<Vec<_>>>()?;
            let listed =
                projects.iter().map(|(scope, entry, pin)| describe(scope, entry, pin.as_deref()));
            out.answer(&listed.collect::<Vec<_>>(), |out| {
                if projects.is_empty() {
                    return out.line("No project is registered. Run `dorkos init` or `dorkos project add` in one.");
                }
                let rows = projects.iter().map(|(scope, entry, pin)| {
                    let notes = [
                        entry.followed().map(|followed| format!("follows {followed}")),
                        pin.as_ref().map(|commit| format!("pinned at {}", git::short(commit))),
                        entry.url.as_ref().map(|url| format!("from {}", crate::secret::mask_assignments(url))),
                        entry.require_signed.then(|| "signed only".into()),
                        entry.trust.then(|| entry.trusted_branch.as_ref().map_or("trusted".into(), |branch| format!("trusted on {branch}"))),
                        (!scope.is_present() && entry.followed().is_none()).then(|| "not there".into()),
                    ];
                    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
                    vec![plain(scope.name()), plain(scope.root().display()), plain(note)]
                });
                out.table(&["NAME", "PATH", ""], rows);
            });
        }
    }
    Ok(Exit::Fine)
}

fn describe(
    scope: &Scope,
    entry: &crate::spec::config::ProjectEntry,
    pin: Option<&str>,
) -> serde_json::Value {
    crate::secret::masked(&json!({
        "name": scope.name(), "path": scope.root(), "url": entry.url, "ref": entry.followed(), "requireSigned": entry.require_signed,
        "trust": entry.trust, "trustedBranch": entry.trusted_branch, "present": scope.is_present(), "pinnedRevision": pin,
    }))
}

fn pin(session: &Session, out: &mut Output, project: &Scope, revision: Option<&str>) -> Result<()> {
    let ctx = session.ctx()?;
    let pinned = project::pin(ctx, &Store::open(ctx)?, session.actor, project, revision)?;
    let live = settle(session, out, project)?;
    out.answer(
        &json!({ "path": project.root(), "revision": live, "pinned": pinned.is_some() }),
        |out| {
            let how = if pinned.is_some() {
                "is pinned, until `dorkos project unpin`,"
            } else {
                "follows its ref, and is"
            };
            out.line(format_args!(
                "{} {how} at {}.",
                project.name(),
                live.as_deref().map_or("no commit", git::short)
            ));
        },
    );
    Ok(())
}
