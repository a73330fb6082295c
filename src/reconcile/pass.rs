//! One pass over one scope: plan with each reconciler, then apply.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::history;
use crate::context::{Backups, Context};
use crate::policy::View;
use crate::policy::approval::{self, Request};
use crate::report::{Change, Kind, Resource, State};
use crate::schedule::Arming;
use crate::source::{RelPath, layout};
use crate::store::Store;
use crate::{flow, harness, schedule};

pub struct Pass<'a> {
    view: &'a View,
    /// Whether git is in the middle of changing the working tree, which is then left alone.
    pub is_unfinished: bool,
    /// A project whose projections cannot be planned still has its tasks reconciled.
    pub harness: Result<Option<harness::Plan<'a>>, Resource>,
    pub schedule: schedule::Plan,
    pub flow: flow::Plan,
}

/// What a pass changes, and what it has to leave as it is.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub changes: Vec<Change>,
    pub problems: Vec<Resource>,
}

impl Report {
    fn of_projections(outcome: Result<Option<harness::Outcome>, Resource>) -> Self {
        match outcome.map(Option::unwrap_or_default) {
            Ok(outcome) => Self {
                changes: outcome.changes,
                problems: [outcome.conflicts, outcome.failures].concat(),
            },
            Err(held) => Self { changes: Vec::new(), problems: vec![held] },
        }
    }

    pub fn has_failed_writes(&self) -> bool {
        self.problems.iter().any(|problem| problem.state == State::Failed)
    }

    pub fn extend(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.problems.extend(other.problems);
    }
}

pub struct Applied {
    pub report: Report,
    pub armings: Vec<Arming>,
}

impl<'a> Pass<'a> {
    /// Plans for whatever an edit at any of `paths` can affect.
    pub fn plan(
        ctx: &'a Context,
        store: &'a Store,
        view: &'a View,
        paths: &[RelPath],
    ) -> Result<Self> {
        Self::plan_unless(ctx, store, view, paths, view.unfinished().is_some())
    }

    /// For a caller that knows whether git was at work while the view was read.
    pub fn plan_unless(
        ctx: &'a Context,
        store: &'a Store,
        view: &'a View,
        paths: &[RelPath],
        is_unfinished: bool,
    ) -> Result<Self> {
        let paths = if is_unfinished && view.followed.is_none() { &[] } else { paths };
        Ok(Self {
            view,
            is_unfinished,
            harness: (!is_unfinished).then(|| projections(ctx, store, view, paths)).transpose(),
            schedule: schedule::Plan::new(ctx, store, view, paths)?,
            flow: flow::Plan::new(store, view, paths)?,
        })
    }

    /// Leaves the projections out, as `harness.autoSync: false` asks of the daemon.
    pub fn without_projections(self) -> Self {
        Self { harness: Ok(None), ..self }
    }

    pub fn report(&self) -> Report {
        let mut report = Report::of_projections(
            self.harness
                .as_ref()
                .map(|plan| plan.as_ref().map(harness::Plan::preview))
                .map_err(Clone::clone),
        );
        report.extend(self.report_without_projections());
        report
    }

    fn report_without_projections(&self) -> Report {
        let invalid = self.schedule.tasks().filter(|task| task.state == State::Invalid);
        Report {
            changes: [self.schedule.changes(), self.flow.changes()].concat(),
            problems: super::status::of_git(self.view)
                .into_iter()
                .filter(|found| found.state.is_fault() || self.is_unfinished)
                .chain(invalid.map(schedule::Task::resource))
                .collect(),
        }
    }

    pub fn apply(self, ctx: &Context, store: &Store) -> Result<Applied> {
        let (view, rest) = (self.view, self.report_without_projections());
        // Projections go first: a person who has just saved is waiting for them.
        let apply = |plan: harness::Plan<'_>| {
            plan.apply(&Backups::new(&ctx.home, ctx.now(), "sync"))
                .map_err(|error| failed_projections(view, &error))
        };
        let mut report =
            Report::of_projections(self.harness.and_then(|plan| plan.map(apply).transpose()));
        report.extend(rest);
        let held: Vec<_> = self.schedule.newly_held().filter(|_| ctx.is_daemon).collect();
        if let [first, rest @ ..] = &held[..] {
            let title = if rest.is_empty() {
                format!("{} is held", first.name())
            } else {
                format!("{} and {} more are held", first.name(), rest.len())
            };
            crate::notice::tell(ctx, &title, first.reason.as_deref().unwrap_or_default());
        }
        let armings = self.schedule.apply(store, view)?;
        self.flow.apply(ctx, store)?;
        if !self.is_unfinished || view.followed.is_some() {
            history::record(ctx, store, view, &report.changes)?;
        }
        Ok(Applied { report, armings })
    }
}

/// The harness's part of a pass.
pub fn projections<'a>(
    ctx: &'a Context,
    store: &'a Store,
    view: &'a View,
    paths: &[RelPath],
) -> Result<harness::Plan<'a>, Resource> {
    let consent = |request: &Request| {
        approval::verdict(store, view.trusts_working_tree, &request.subject, &request.digest())
    };
    let site = harness::Site::project(&ctx.home, ctx.env(), &view.desired, Box::new(consent));
    harness::Plan::new(site, paths, harness::Options::default())
        .map_err(|error| held_projections(view, &error))
}

fn held_projections(view: &View, error: &anyhow::Error) -> Resource {
    let reason = Some(format!("projections are left as they are: {error:#}"));
    Resource::new(
        Kind::Projection,
        "all",
        view.scope().path(layout::MANIFEST),
        State::Invalid,
        reason,
    )
}

fn failed_projections(view: &View, error: &anyhow::Error) -> Resource {
    let reason = Some(format!("cannot bring the projections up to date: {error:#}"));
    Resource::new(Kind::Projection, "all", view.scope().root().into(), State::Failed, reason)
}
