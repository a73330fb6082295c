//! One pass over one scope: plan with each reconciler, then apply.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::history;
use crate::context::Context;
use crate::policy::View;
use crate::report::{Change, Kind, Resource, State};
use crate::schedule::Arming;
use crate::source::{RelPath, layout};
use crate::store::Store;
use crate::{flow, harness, schedule};

pub struct Pass<'a> {
    view: &'a View,
    /// A project whose projections cannot be planned still has its tasks reconciled.
    pub harness: Result<harness::Plan, Resource>,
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
    pub fn plan(ctx: &Context, store: &Store, view: &'a View, paths: &[RelPath]) -> Result<Self> {
        Ok(Self {
            view,
            harness: harness::Plan::new(&view.desired, paths, None)
                .map_err(|error| held_projections(view, &error)),
            schedule: schedule::Plan::new(ctx, store, view, paths)?,
            flow: flow::Plan::new(store, view, paths)?,
        })
    }

    /// Leaves the projections out, as `harness.autoSync: false` asks of the daemon.
    pub fn without_projections(self) -> Result<Self> {
        Ok(Self { harness: Ok(harness::Plan::new(&self.view.desired, &[], None)?), ..self })
    }

    pub fn report(&self) -> Report {
        let mut report = match &self.harness {
            Ok(plan) => Report { changes: plan.changes(), problems: plan.conflicts() },
            Err(held) => Report { changes: Vec::new(), problems: vec![held.clone()] },
        };
        report.extend(self.report_without_projections());
        report
    }

    fn report_without_projections(&self) -> Report {
        let invalid = self.schedule.tasks().filter(|task| task.state == State::Invalid);
        Report {
            changes: [self.schedule.changes(), self.flow.changes()].concat(),
            problems: invalid.map(schedule::Task::resource).collect(),
        }
    }

    pub fn apply(self, ctx: &Context, store: &Store) -> Result<Applied> {
        let (view, rest) = (self.view, self.report_without_projections());
        // Projections go first: a person who has just saved is waiting for them.
        let mut report = match self
            .harness
            .and_then(|plan| plan.apply().map_err(|error| held_projections(view, &error)))
        {
            Ok(applied) => Report { changes: applied.changes, problems: applied.conflicts },
            Err(held) => Report { changes: Vec::new(), problems: vec![held] },
        };
        report.extend(rest);
        let armings = self.schedule.apply(store)?;
        self.flow.apply(store)?;
        history::record(ctx, store, view, &report.changes)?;
        Ok(Applied { report, armings })
    }
}

fn held_projections(view: &View, error: &anyhow::Error) -> Resource {
    let reason = Some(format!("projections are left as they are: {error:#}"));
    Resource {
        kind: Kind::Projection,
        name: "all".into(),
        path: view.scope().path(layout::MANIFEST),
        state: State::Invalid,
        reason,
    }
}
