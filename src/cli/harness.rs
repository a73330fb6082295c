//! `harness`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{DIM, Output, WAITING};
use super::{Exit, Session, inbox};
use crate::context::Backups;
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::harness::adopt::Adoption;
use crate::harness::{self, Dropped, Options, Outcome, Plan, Site};
use crate::policy::View;
use crate::policy::approval::{self, Verdict};
use crate::source::{Desired, RelPath, Scope, files, layout};
use crate::spec::manifest::HarnessId;
use crate::store::Store;
use crate::text::count;

/// More changes than this are counted rather than listed.
const CHANGES_LISTED: usize = 50;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Project skills, instructions, rules, commands, subagents, hooks and MCP servers to each harness
    Sync(SyncArgs),
    /// Move what is in the harnesses' own folders into the sources, after showing the plan
    Adopt {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Remove all that dorkos projected, and nothing else
    Clean {
        /// In your home folder, not in the project
        #[arg(long)]
        global: bool,
        /// Also remove what you edited, after saving it in backups/
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args, Default)]
pub(super) struct SyncArgs {
    /// Write nothing, and exit 1 if anything would change
    #[arg(long, conflicts_with_all = ["fix", "allow_hooks"])]
    pub check: bool,
    /// Write the changes (the default)
    #[arg(long)]
    fix: bool,
    /// Project for this harness alone, and remove nothing
    #[arg(long, value_name = "ID")]
    harness: Option<HarnessId>,
    /// Project ~/.agents and the home folder to the harnesses' folders in your home
    #[arg(long)]
    pub global: bool,
    /// In a conflict take ours, after saving yours in backups/
    #[arg(long)]
    pub force: bool,
    /// Approve every plugin's hooks and MCP servers without asking, denied ones too
    #[arg(long)]
    pub allow_hooks: bool,
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let (outcome, is_check) = match command {
        Command::Adopt { yes } => return adopt(session, out, yes),
        Command::Sync(args) => (sync(session, out, &args)?, args.check),
        Command::Clean { global, force } => {
            if !global
                && session.is_watched(&session.require_project()?)
                && session.ctx()?.config().harness.auto_sync
            {
                refuse!(
                    "the daemon would project it all again at once; stop it, or run `dorkos project remove`, first"
                );
            }
            let plan = |site| {
                Plan::new(
                    site,
                    RelPath::EVERYTHING,
                    Options { clean: true, force, ..Options::default() },
                )
            };
            (
                site(session, &load(session, global)?)
                    .and_then(plan)?
                    .apply(&backups(session, "clean"))?,
                false,
            )
        }
    };
    out.answer(&outcome, |out| show(out, &outcome, is_check));
    Ok(Exit::findings_if(!outcome.is_complete() || (is_check && !outcome.changes.is_empty())))
}

enum Sources {
    Project(Desired),
    Global([Desired; 2]),
}

fn load(session: &Session, global: bool) -> Result<Sources> {
    if !global {
        return Ok(Sources::Project(Desired::load(&session.require_project()?, harness::wants)));
    }
    session.ctx()?.settings.require_valid()?;
    let personal =
        Scope::personal(&files::resolve(&session.env().user_home().context("HOME is not set")?));
    Ok(Sources::Global(
        [personal, session.home.scope()].map(|scope| Desired::load(&scope, harness::wants)),
    ))
}

fn site<'a>(session: &'a Session, sources: &'a Sources) -> Result<Site<'a>> {
    // The settings and the database are opened only if a plugin has something to approve.
    let consent = |scope: Scope| {
        Box::new(move |request: &approval::Request| {
            let ctx = session.ctx()?;
            let trusted = View::of_working_tree(ctx, Desired::empty(&scope, harness::wants))
                .trusts_working_tree;
            approval::verdict(&Store::open(ctx)?, trusted, &request.subject, &request.digest())
        })
    };
    Ok(match sources {
        Sources::Project(desired) => {
            Site::project(&session.home, session.env(), desired, consent(desired.scope.clone()))
        }
        Sources::Global(both) => Site::global(
            &session.home,
            session.env(),
            both,
            &session.ctx()?.config().harness.global.harnesses,
            consent(session.home.scope()),
        ),
    })
}

fn backups(session: &Session, operation: &str) -> Backups {
    Backups::new(&session.home, jiff::Timestamp::now(), operation)
}

pub(super) fn sync(session: &Session, out: &mut Output, args: &SyncArgs) -> Result<Outcome> {
    // The process is about to end, and freeing thousands of skills one by one would only delay that.
    let sources = std::mem::ManuallyDrop::new(load(session, args.global)?);
    let options = Options { only: args.harness, force: args.force, clean: false, by_request: true };
    let make_plan = || Plan::new(site(session, &sources)?, RelPath::EVERYTHING, options);
    let mut plan = make_plan()?;
    if matches!(&*sources, Sources::Project(desired) if desired.get(layout::MANIFEST).is_none())
        && !out.is_json()
    {
        out.styled(
            DIM,
            format_args!(
                "There is no {}, so the harnesses are guessed; `dorkos init` writes one.",
                layout::MANIFEST
            ),
        );
    }
    if args.check {
        return Ok(std::mem::ManuallyDrop::new(plan).preview());
    }
    let askable: Vec<_> = plan
        .withheld()
        .iter()
        .filter(|(_, verdict)| args.allow_hooks || (verdict.is_none() && session.can_ask(out)))
        .collect();
    if !askable.is_empty() {
        let (ctx, store) = (session.ctx()?, Store::open(session.ctx()?)?);
        for (request, _) in askable {
            if !args.allow_hooks {
                inbox::show(out, &crate::reconcile::inbox::entry(&store, request)?);
            }
            let verdict = if args.allow_hooks || out.confirm("Allow these to run?")? {
                Verdict::Approved
            } else {
                Verdict::Denied
            };
            approval::decide(ctx, &store, session.actor, request, verdict)?;
        }
        plan = make_plan()?;
    }
    plan.apply(&backups(session, "sync"))
}

pub(super) fn show(out: &mut Output, outcome: &Outcome, is_check: bool) {
    let changes = outcome.changes.len();
    out.changes(&outcome.changes[..changes.min(CHANGES_LISTED)], false);
    if changes > CHANGES_LISTED {
        out.line(format_args!("… and {} more.", changes - CHANGES_LISTED));
    }
    show_dropped(out, &outcome.dropped);
    for plugin in &outcome.withheld {
        out.styled(
            WAITING,
            format_args!(
                "? plugin {}: {}",
                plugin.name,
                plugin.reason.as_deref().unwrap_or_default()
            ),
        );
    }
    out.problems(&outcome.conflicts);
    out.problems(&outcome.failures);
    outcome.backup.iter().for_each(|backup| {
        out.line(format_args!("Your versions are saved in {}.", backup.display()))
    });
    let conflicts = if outcome.conflicts.is_empty() {
        String::new()
    } else {
        format!("; {} left alone", count(outcome.conflicts.len(), "conflict"))
    };
    let harnesses: Vec<_> = outcome.harnesses.iter().map(|id| id.as_str()).collect();
    out.line(match changes {
        _ if !outcome.failures.is_empty() => format!(
            "Made {}; {} could not be written{conflicts}.",
            count(changes, "change"),
            outcome.failures.len()
        ),
        0 if harnesses.is_empty() => {
            format!("There is no harness to project to, and nothing to remove{conflicts}.")
        }
        0 => format!(
            "{} in sync for {}{conflicts}.",
            count(outcome.in_sync, "projection"),
            harnesses.join(", ")
        ),
        _ if is_check => format!(
            "{} out of date{conflicts}. Run `dorkos harness sync`.",
            count(changes, "projection")
        ),
        _ => format!("Made {}{conflicts}.", count(changes, "change")),
    });
}

/// One line for each reason, however many harnesses and sources share it.
fn show_dropped(out: &mut Output, dropped: &[Dropped]) {
    let mut by_harness: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    dropped.iter().for_each(|dropped| {
        _ = by_harness
            .entry((&dropped.reason, dropped.harness))
            .or_default()
            .insert(dropped.source.as_str())
    });
    let mut lines: BTreeMap<_, Vec<_>> = BTreeMap::new();
    by_harness.into_iter().for_each(|((reason, harness), sources)| {
        lines.entry((sources, reason)).or_default().push(harness.map_or("all", HarnessId::as_str))
    });
    for ((sources, reason), harnesses) in lines {
        let more = if sources.len() > 3 {
            format!(" and {} more", sources.len() - 3)
        } else {
            String::new()
        };
        out.styled(
            DIM,
            format_args!(
                "· {}{more}, for {}: {reason}",
                Vec::from_iter(sources.into_iter().take(3)).join(", "),
                harnesses.join(", ")
            ),
        );
    }
}

fn adopt(session: &Session, out: &mut Output, yes: bool) -> Result<Exit> {
    // A project that has only a harness's folders so far is not one that would be found.
    let project = session
        .project()
        .ok()
        .flatten()
        .map_or_else(|| crate::project::scope_at(session.ctx()?, &session.folder), Ok)?;
    let sources = Sources::Project(Desired::load(&project, harness::wants));
    let before = site(session, &sources)?;
    let adoption = Adoption::plan(&before)?;
    let (changes, left) = (adoption.changes(), json!(adoption.left));
    if !out.is_json() {
        out.changes(&changes, true);
        adoption.left.iter().for_each(|left| {
            out.styled(WAITING, format_args!("· {} stays: {}", left.path, left.reason))
        });
    }
    if changes.is_empty()
        || !(yes || (session.can_ask(out) && out.confirm("Make these changes?")?))
    {
        let ending = if changes.is_empty() {
            "There is nothing to adopt."
        } else {
            "Nothing was changed. Run this with --yes to go ahead."
        };
        out.answer(&json!({ "applied": false, "changes": changes, "left": left }), |out| {
            out.line(ending)
        });
        return Ok(Exit::findings_if(!changes.is_empty()));
    }
    let backups = backups(session, "adopt");
    adoption.apply(&backups)?;
    let sources = Sources::Project(Desired::load(&project, harness::wants));
    let synced = Plan::new(site(session, &sources)?, RelPath::EVERYTHING, Options::default())?
        .apply(&backups)?;
    session.tell_daemon(Request::Apply)?;
    out.answer(
        &json!({ "applied": true, "changes": changes, "left": left, "sync": synced }),
        |out| {
            out.line("\nAdopted. Projecting the sources:");
            show(out, &synced, false);
        },
    );
    Ok(Exit::findings_if(!synced.is_complete()))
}
