//! Which commit of a followed ref is live: the pinned one, else the newest that passes every check.

use anyhow::{Context as _, Result};
use rusqlite::params;

use super::startup;
use crate::context::Context;
use crate::diagnostic::{Diagnostic, Invalid, Severity, refuse};
use crate::source::git::{self, Checkout};
use crate::source::{Desired, RelPath, Scope, Snapshot, Tree, Want, layout};
use crate::spec::FileKind;
use crate::spec::config::ProjectEntry;
use crate::store::Store;

/// How much of a commit the caller needs.
type Needed<'a> = (fn(FileKind) -> Want, &'a [RelPath]);
const ALL: Needed<'_> = (Want::everything, RelPath::EVERYTHING);
/// The code of a fault that lies in no one file.
const WHOLE_COMMIT: &str = "rejected-commit";

pub struct Followed {
    /// The ref, as the settings give it.
    pub name: String,
    /// The live commit's files.
    pub desired: Desired,
    pub rejection: Option<Rejection>,
    /// Why the ref could not be looked at.
    pub fault: Option<String>,
    /// Whether that fault is a failed fetch.
    pub is_unreachable: bool,
    /// The ref's last commit that passed. A pin does not move it.
    accepted: Option<String>,
    pub is_pinned: bool,
    /// False only for a pin of a commit that the ref never led to.
    pub is_on_ref: bool,
    pub branch_prefix: &'static str,
    terms: String,
}

pub struct Rejection {
    pub commit: String,
    pub errors: Vec<Diagnostic>,
}

impl Rejection {
    pub fn reason(&self) -> String {
        let more = if self.errors.len() > 1 {
            format!(", and {} more", self.errors.len() - 1)
        } else {
            String::new()
        };
        let first = self.errors.first().map(|first| match first.code {
            WHOLE_COMMIT => first.message.clone(),
            _ => format!(
                "{}/{}",
                first
                    .path
                    .parent()
                    .and_then(|folder| folder.file_name())
                    .unwrap_or_default()
                    .display(),
                first.summary()
            ),
        });
        first.unwrap_or_default() + &more
    }
}

/// What the database has on a project.
#[derive(Default)]
struct Record {
    accepted: Option<String>,
    pinned: Option<String>,
    pin_is_on_ref: bool,
    fetch_fault: Option<String>,
}

/// What passed under other terms has not passed under these.
fn terms(entry: &ProjectEntry) -> String {
    format!(
        "{}{}",
        entry.followed().unwrap_or_default(),
        if entry.require_signed { " signed" } else { "" }
    )
}

fn record(store: &Store, scope: &Scope, entry: &ProjectEntry) -> Result<Record> {
    let sql = "SELECT accepted, pinned, pin_is_on_ref, fetch_fault FROM follows WHERE scope = ? AND terms = ?";
    let found = store.row(sql, params![scope.key(), terms(entry)], |row| {
        Ok(Record {
            accepted: row.get(0)?,
            pinned: row.get(1)?,
            pin_is_on_ref: row.get(2)?,
            fetch_fault: row.get(3)?,
        })
    })?;
    Ok(found.unwrap_or_default())
}

fn update(
    store: &Store,
    scope: &Scope,
    entry: &ProjectEntry,
    change: impl FnOnce(&mut Record),
) -> Result<()> {
    store.atomically(|| {
        let mut record = record(store, scope, entry)?;
        change(&mut record);
        let Record { accepted, pinned, pin_is_on_ref, fetch_fault } = record;
        let sql = "REPLACE INTO follows (scope, terms, accepted, pinned, pin_is_on_ref, fetch_fault) VALUES (?, ?, ?, ?, ?, ?)";
        store.change(sql, params![scope.key(), terms(entry), accepted, pinned, pin_is_on_ref, fetch_fault]).map(drop)
    })
}

pub fn record_fetch(
    store: &Store,
    scope: &Scope,
    entry: &ProjectEntry,
    fault: Option<String>,
) -> Result<()> {
    if record(store, scope, entry)?.fetch_fault == fault {
        Ok(())
    } else {
        update(store, scope, entry, |record| record.fetch_fault = fault)
    }
}

/// The commit that a project is held at.
pub fn pinned(store: &Store, scope: &Scope, entry: &ProjectEntry) -> Result<Option<String>> {
    Ok(record(store, scope, entry)?.pinned)
}

/// A pin was vetted under the terms of its day, so those stay until it ends.
pub fn require_pin_survives(
    store: &Store,
    scope: &Scope,
    before: &ProjectEntry,
    after: &ProjectEntry,
) -> Result<()> {
    match pinned(store, scope, before)? {
        Some(commit) if terms(before) != terms(after) => refuse!(
            "{} is pinned at {}, so nothing was changed; run `dorkos project unpin` before you change its ref or --require-signed",
            scope.name(),
            git::short(&commit)
        ),
        _ => Ok(()),
    }
}

pub fn forget(store: &Store, scope: &Scope) -> Result<()> {
    store.change("DELETE FROM follows WHERE scope = ?", [scope.key()]).map(drop)
}

/// Where the branches that count are kept: in a checkout of ours, the remote's.
fn branch_prefix(entry: &ProjectEntry) -> &'static str {
    if entry.url.is_some() { "refs/remotes/origin/" } else { "refs/heads/" }
}

/// The commit that the ref stands at. A branch wins over a tag of its name.
pub fn tip(entry: &ProjectEntry, checkout: &Checkout) -> Option<String> {
    let name = entry.followed()?;
    // Our own checkout's branches are what it was cloned with, and never move.
    let other = if entry.url.is_some() { format!("refs/tags/{name}") } else { name.to_owned() };
    checkout
        .resolve_ref(&format!("{}{name}", branch_prefix(entry)))
        .or_else(|| checkout.resolve_ref(&other))
}

/// Whether a change at this place in a project can change what it declares.
pub fn matters(place: &RelPath) -> bool {
    layout::PROJECT.iter().any(|(pattern, _)| layout::leads_to(pattern, place))
        || startup::is_touched_by(place)
}

impl Followed {
    pub(super) fn nothing(scope: &Scope) -> Self {
        let desired = Desired::unknown(scope, "no commit of its project's ref is live");
        Self {
            name: String::new(),
            desired,
            rejection: None,
            fault: None,
            is_unreachable: false,
            accepted: None,
            is_pinned: false,
            is_on_ref: true,
            branch_prefix: "",
            terms: String::new(),
        }
    }

    /// One commit, whatever is followed.
    pub fn fixed_at(scope: &Scope, checkout: &Checkout, commit: &str) -> Result<Self> {
        let nothing = Self::nothing(scope);
        Ok(Self { desired: nothing.read(checkout, commit, ALL)?.0, ..nothing })
    }

    pub fn commit(&self) -> Option<&str> {
        Some(&self.desired.tree.snapshot()?.commit)
    }

    /// How far the ref has come, whatever a pin has rolled back to.
    pub fn landed(&self) -> Option<&str> {
        self.accepted.as_deref().or(self.commit())
    }

    /// The files of another commit, and the places that differ. Only those are read.
    fn read(
        &self,
        checkout: &Checkout,
        commit: &str,
        (want, paths): Needed<'_>,
    ) -> Result<(Desired, Vec<RelPath>)> {
        let (scope, snapshot) = (&self.desired.scope, Snapshot::of_commit(checkout, commit)?);
        let changed = self
            .desired
            .tree
            .snapshot()
            .and_then(|earlier| snapshot.changes_since(earlier, scope.root(), &matters).ok());
        let Some(changed) = changed else {
            return Ok((
                Desired::load_from(Tree::Git(snapshot.into()), scope, want, paths),
                RelPath::EVERYTHING.into(),
            ));
        };
        let mut desired = self.desired.clone();
        desired.tree = Tree::Git(snapshot.into());
        desired.refresh(&changed);
        Ok((desired, changed))
    }

    /// Reads a commit whole, and gives its errors if it has any.
    fn vet(
        &self,
        ctx: &Context,
        entry: &ProjectEntry,
        checkout: &Checkout,
        commit: &str,
    ) -> Result<(Desired, Vec<RelPath>), Invalid> {
        let whole = |why: String| {
            Invalid(vec![Diagnostic::new(
                Severity::Error,
                self.desired.scope.root(),
                WHOLE_COMMIT,
                crate::text::one_line(&why, 300),
            )])
        };
        if entry.require_signed {
            let verified = git::run(ctx.env(), &checkout.top, ["verify-commit", commit]);
            verified.map_err(|error| {
                whole(format!(
                    "it has no signature that git accepts ({})",
                    error.to_string().trim_end_matches([':', ' '])
                ))
            })?;
        }
        let (desired, changed) =
            self.read(checkout, commit, ALL).map_err(|error| whole(format!("{error:#}")))?;
        // More likely a wrong ref or a bad merge than a wish to stop everything.
        if !desired.is_present() {
            return Err(whole("it has no .dork or .agents folder for this project".into()));
        }
        if desired.has_errors() {
            return Err(Invalid(
                desired.diagnostics().into_iter().filter(Diagnostic::is_error).collect(),
            ));
        }
        Ok((desired, changed))
    }

    /// Only a caller that needs all of a commit may advance a second time.
    pub(super) fn advance(
        &mut self,
        ctx: &Context,
        store: &Store,
        entry: &ProjectEntry,
        checkout: Option<&Checkout>,
        needed: Needed<'_>,
    ) -> Result<Vec<RelPath>> {
        let (scope, mut changed) = (self.desired.scope.clone(), Vec::new());
        if self.terms != terms(entry) {
            *self = Self {
                name: entry.followed().unwrap_or_default().into(),
                terms: terms(entry),
                branch_prefix: branch_prefix(entry),
                ..Self::nothing(&scope)
            };
            changed.push(RelPath::default());
        }
        let record = record(store, &scope, entry)?;
        (self.is_pinned, self.is_on_ref) =
            (record.pinned.is_some(), record.pinned.is_none() || record.pin_is_on_ref);
        (self.is_unreachable, self.accepted) =
            (record.fetch_fault.is_some(), record.accepted.clone());
        (self.fault, self.rejection) = (record.fetch_fault, None);
        let Some(checkout) = checkout else {
            self.fault.get_or_insert(
                if entry.url.is_some() {
                    "it has not been fetched yet"
                } else {
                    "its git repository is not there"
                }
                .into(),
            );
            return Ok(changed);
        };
        match tip(entry, checkout) {
            _ if self.is_pinned => {}
            None => drop(self.fault.get_or_insert(format!("`{}` names no commit", self.name))),
            Some(tip) if record.accepted.as_ref() == Some(&tip) => {}
            Some(tip) => match self.vet(ctx, entry, checkout, &tip) {
                Ok((desired, differing)) => {
                    update(store, &scope, entry, |record| record.accepted = Some(tip.clone()))?;
                    (self.desired, self.accepted) = (desired, Some(tip));
                    return Ok([changed, differing].concat());
                }
                Err(Invalid(errors)) => self.rejection = Some(Rejection { commit: tip, errors }),
            },
        }
        if let Some(live) =
            record.pinned.or(record.accepted).filter(|live| self.commit() != Some(live))
        {
            match self.read(checkout, &live, needed) {
                Ok((desired, differing)) => {
                    (self.desired, changed) = (desired, [changed, differing].concat())
                }
                Err(error) => self.fault = Some(format!("{error:#}")),
            }
        }
        Ok(changed)
    }
}

/// Holds a project at a commit, which must pass like any other, or with `None` lets it follow again.
pub fn pin(
    ctx: &Context,
    store: &Store,
    scope: &Scope,
    revision: Option<&str>,
) -> Result<Option<String>> {
    let Some(entry) = ctx.settings.project(scope).filter(|entry| entry.followed().is_some()) else {
        refuse!(
            "{} follows its working tree, which git itself rolls back; `dorkos project add --ref BRANCH` makes it follow a ref",
            scope.name()
        )
    };
    let Some(revision) = revision else {
        return update(store, scope, entry, |record| record.pinned = None).map(|()| None);
    };
    let checkout = Checkout::around(scope.root())?.context("the project has no git repository")?;
    let of_remote =
        entry.url.as_ref().and_then(|_| checkout.resolve(&format!("origin/{revision}")));
    let commit =
        of_remote.map_or_else(|| checkout.require(revision), Ok).context("nothing was pinned")?;
    if let Err(invalid) = Followed::nothing(scope).vet(ctx, entry, &checkout, &commit) {
        let outcome = format!("commit {} is rejected, so nothing was pinned", git::short(&commit));
        match &invalid.0[..] {
            [fault] if fault.code == WHOLE_COMMIT => refuse!("{outcome}: {}", fault.message),
            _ => return Err(anyhow::Error::new(invalid).context(outcome)),
        }
    }
    let was_live = store
        .row(
            "SELECT 1 FROM passes WHERE scope = ? AND revision = ?",
            params![scope.key(), commit],
            |_| Ok(()),
        )?
        .is_some();
    let is_on_ref =
        was_live || tip(entry, &checkout).is_some_and(|tip| checkout.is_ancestor(&commit, &tip));
    update(store, scope, entry, |record| {
        (record.pinned, record.pin_is_on_ref) = (Some(commit.clone()), is_on_ref)
    })?;
    Ok(Some(commit))
}

/// What to tell whoever has just changed a file of a followed project by command.
pub fn commit_advice(ctx: &Context, scope: &Scope) -> Option<String> {
    let followed = ctx.settings.project(scope)?.followed()?;
    Some(format!(
        "this project follows `{followed}`, so the change counts once it is committed there"
    ))
}

/// A checkout of ours is not for editing.
pub fn require_editable(ctx: &Context, scope: &Scope, what: &str) -> Result<()> {
    match ctx.settings.project(scope).and_then(|entry| entry.url.as_ref().zip(entry.followed())) {
        Some((url, followed)) => refuse!(
            "the project {} follows `{followed}` at {url}; in a clone of your own, commit {what}",
            scope.name()
        ),
        None => Ok(()),
    }
}
