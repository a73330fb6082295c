//! Keeps claims in step with the built-in tracker between ticks: closing an item frees its place under the WIP caps.

use std::collections::BTreeMap;

use anyhow::Result;

use super::record::{Phase, Record};
use super::{clock, tracker};
use crate::context::Context;
use crate::policy::View;
use crate::report::{Action, Change, Kind};
use crate::source::{RelPath, Scope, layout};
use crate::spec::Spec;
use crate::spec::flow::Seat;
use crate::store::Store;

pub struct Plan {
    project: Scope,
    claims: BTreeMap<String, Record>,
    /// The claimed items that were closed. One that an agent is at work on is its tick's to stop.
    closed: Vec<String>,
    /// Whether the loops keep their own time, and a file of theirs has changed.
    wakes: bool,
}

impl Plan {
    pub fn new(store: &Store, view: &View, paths: &[RelPath]) -> Result<Self> {
        let project = view.scope().clone();
        let touches = |path: &RelPath| {
            [layout::FLOW_ITEMS, layout::FLOW_PROJECTS]
                .iter()
                .chain(&layout::FLOW_DIALS)
                .any(|place| path.overlaps(place))
        };
        let is_affected = project.is_project() && paths.iter().any(touches);
        let mut claims = if is_affected { Record::all(store, &project)? } else { BTreeMap::new() };
        claims.retain(|_, record| record.phase.is_held());
        // An item whose file is missing may only be on another branch, so its claim stays.
        let is_closed = |record: &&Record| {
            let file = view.desired.get(&format!("{}/{}.md", layout::FLOW_ITEMS, record.item));
            record.phase != Phase::Working
                && matches!(file.and_then(|file| file.spec()), Some(Spec::FlowItem(item)) if !item.state.is_open())
        };
        let closed = claims.values().filter(is_closed).map(|record| record.item.clone()).collect();
        let wakes = is_affected
            && paths != RelPath::EVERYTHING
            && view.flow_config().is_ok_and(|dials| dials.autonomy.seat == Seat::Daemon);
        Ok(Self { project, claims, closed, wakes })
    }

    /// What became of the claim on an item, if it has one.
    pub fn standing_of(&self, item: &str) -> Option<String> {
        self.claims
            .get(item)
            .filter(|_| !self.closed.iter().any(|closed| closed == item))
            .map(Record::standing)
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |id: &String| Change {
            action: Action::Update,
            kind: Kind::Item,
            name: id.clone(),
            path: tracker::file_of(&self.project, id),
            detail: format!(
                "closed, so its claim ends; branch {} and its worktree stay",
                self.claims[id].branch
            ),
            diff: None,
        };
        self.closed.iter().map(change).collect()
    }

    pub fn apply(self, ctx: &Context, store: &Store) -> Result<()> {
        for id in &self.closed {
            store.atomically(|| {
                let mut record = Record::get(store, &self.project, id)?;
                if record.phase.is_held() && record.phase != Phase::Working {
                    (record.phase, record.outbox) = (Phase::Closed, Vec::new());
                    record.consumed = super::signals::waiting(store, &self.project, Some(id))?
                        .into_iter()
                        .map(|(id, _)| id)
                        .collect();
                    record.save(store, &self.project)?;
                }
                Ok(())
            })?;
        }
        if self.wakes { clock::wake(store, &self.project, ctx.now()) } else { Ok(()) }
    }
}
