//! What each pass changed, and the revision that each scope is at.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use crate::context::Context;
use crate::policy::View;
use crate::report::{Action, Change, Kind, State};
use crate::source::Scope;
use crate::source::git::{self, Checkout};
use crate::store::{self, Millis, Store};

const PASSES_KEPT: u32 = 1000;

#[derive(Debug, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    pub project: String,
    pub revision: Option<String>,
    /// The first line of that commit's message.
    pub subject: Option<String>,
    /// How it differs from the revision before, if git still has both.
    pub differences: Vec<Change>,
    /// What the pass did.
    pub changes: Vec<Change>,
}

impl Entry {
    /// The differences and the other changes, with a task that is in both told once and projections last.
    pub fn each_once(&self) -> (Vec<Change>, Vec<Change>) {
        let told: HashMap<_, _> =
            self.differences.iter().enumerate().map(|(index, told)| (&told.path, index)).collect();
        let (mut differences, mut others) = (self.differences.clone(), Vec::new());
        for change in &self.changes {
            let Some(index) = told.get(&change.path).filter(|_| change.kind == Kind::Task) else {
                others.push(change.clone());
                continue;
            };
            let difference = &mut differences[*index];
            let held = state_in(&change.detail)
                .filter(|state| *state != State::Active && difference.action != Action::Remove);
            difference.detail.extend(held.map(|state| format!(" ({state})")));
        }
        differences.sort_by_key(|change| change.kind != Kind::Task);
        others
            .sort_by_key(|change| (change.kind == Kind::Projection, change.kind != Kind::Project));
        (differences, others)
    }
}

/// The state that a pass left a task in, which its record gives as `STATE: reason`.
fn state_in(detail: &str) -> Option<State> {
    let (before_reason, _) = detail.split_once(": ")?;
    State::ALL.iter().copied().find(|state| before_reason.ends_with(state.as_str()))
}

/// The revision of the last pass; `None` if there was no pass.
pub fn applied_revision(store: &Store, scope: &Scope) -> Result<Option<Option<String>>> {
    store.row("SELECT revision FROM scopes WHERE scope = ?", [scope.key()], |row| row.get(0))
}

/// Notes a pass, unless it changed nothing and found the same revision.
pub(super) fn record(ctx: &Context, store: &Store, view: &View, changes: &[Change]) -> Result<()> {
    let (scope, revision) = (view.scope().key(), view.revision());
    let applied = applied_revision(store, view.scope())?;
    let rejected = view.rejection().map(|rejection| rejection.commit.as_str());
    let was_rejected = store
        .row("SELECT rejected FROM scopes WHERE scope = ?", [&scope], |row| {
            row.get::<_, Option<String>>(0)
        })?
        .flatten();
    let rejection =
        view.rejection().filter(|_| was_rejected.as_deref() != rejected).map(|rejection| {
            let (name, detail) = (
                view.scope().name(),
                format!(
                    "rejected commit {}: {}",
                    git::short(&rejection.commit),
                    rejection.reason()
                ),
            );
            if ctx.is_daemon {
                tracing::error!("{name}: {detail}");
                crate::notice::tell(
                    ctx,
                    &format!("a commit of {name} is rejected"),
                    &rejection.reason(),
                );
            }
            Change {
                action: Action::Update,
                kind: Kind::Project,
                name: name.into(),
                path: view.scope().root().into(),
                detail,
                diff: None,
            }
        });
    let is_news = !changes.is_empty()
        || rejection.is_some()
        || applied.clone().flatten().as_deref() != revision;
    if !is_news && applied.is_some() && was_rejected.as_deref() == rejected {
        return Ok(());
    }
    // A diff may quote a person's own settings file, which is no thing to keep.
    let changes: Vec<_> = changes
        .iter()
        .map(|change| Change { diff: None, ..change.clone() })
        .chain(rejection)
        .collect();
    store.atomically(|| {
        store.change(
            "REPLACE INTO scopes (scope, revision, rejected) VALUES (?, ?, ?)",
            params![scope, revision, rejected],
        )?;
        if is_news {
            let sql = "INSERT INTO passes (scope, at, revision, changes) VALUES (?, ?, ?, ?)";
            store.change(
                sql,
                params![scope, Millis(ctx.now()), revision, serde_json::to_string(&changes)?],
            )?;
            store
                .change("DELETE FROM passes WHERE id <= last_insert_rowid() - ?", [PASSES_KEPT])?;
        }
        Ok(())
    })
}

/// The newest passes first.
pub fn list(store: &Store, limit: u32) -> Result<Vec<Entry>> {
    let sql = "SELECT *, lag(revision) OVER (PARTITION BY scope ORDER BY id) AS earlier FROM passes ORDER BY id DESC LIMIT ?";
    store.rows(sql, [limit], |row| {
        let (project, revision, earlier): (String, Option<String>, Option<String>) =
            (row.get("scope")?, row.get("revision")?, row.get("earlier")?);
        let scope = Scope::project(project.as_ref());
        let checkout = Checkout::around(scope.root()).ok().flatten();
        let moved = checkout.as_ref().zip(revision.as_deref()).filter(|_| revision != earlier);
        let differences = moved.zip(earlier).and_then(|((checkout, to), from)| {
            super::compare::commits(&scope, checkout, &from, to).ok()
        });
        Ok(Entry {
            at: row.get::<_, Millis>("at")?.0,
            subject: moved.and_then(|(checkout, commit)| checkout.subject_of(commit)),
            differences: differences
                .into_iter()
                .flatten()
                .map(|change| Change { diff: None, ..change })
                .collect(),
            changes: store::json(row, "changes")?,
            project,
            revision,
        })
    })
}
