//! Keeps claims in step with the tracker: closing an item frees its place under the WIP caps.

use std::collections::HashMap;

use anyhow::Result;

use super::claims::{self, Claim};
use super::tracker;
use crate::policy::View;
use crate::report::{Action, Change, Kind};
use crate::source::{RelPath, Scope, layout};
use crate::spec::Spec;
use crate::store::Store;

pub struct Plan {
    project: Scope,
    claims: HashMap<String, Claim>,
    /// The claimed items that were closed.
    closed: Vec<String>,
}

impl Plan {
    pub fn new(store: &Store, view: &View, paths: &[RelPath]) -> Result<Self> {
        let project = view.scope().clone();
        let is_affected =
            project.is_project() && paths.iter().any(|path| path.overlaps(layout::FLOW_ITEMS));
        let claims = if is_affected { claims::all(store, &project)? } else { HashMap::new() };
        // An item whose file is missing may only be on another branch, so its claim stays.
        let is_closed = |id: &&String| {
            let file = view.desired.get(&format!("{}/{id}.md", layout::FLOW_ITEMS));
            matches!(file.and_then(|file| file.spec()), Some(Spec::FlowItem(item)) if !item.state.is_open())
        };
        let mut closed: Vec<_> = claims.keys().filter(is_closed).cloned().collect();
        closed.sort();
        Ok(Self { project, claims, closed })
    }

    /// What became of the claim on an item, if it has one.
    pub fn standing_of(&self, item: &str) -> Option<String> {
        self.claims
            .get(item)
            .filter(|_| !self.closed.iter().any(|closed| closed == item))
            .map(Claim::standing)
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |id: &String| Change {
            action: Action::Update,
            kind: Kind::Item,
            name: id.clone(),
            path: tracker::path(&self.project, id),
            detail: format!(
                "closed, so its claim ends; branch {} and its worktree stay",
                self.claims[id].branch
            ),
            diff: None,
        };
        self.closed.iter().map(change).collect()
    }

    pub fn apply(self, store: &Store) -> Result<()> {
        self.closed.iter().try_for_each(|id| claims::release(store, &self.project, id))
    }
}
