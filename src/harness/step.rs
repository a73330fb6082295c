//! One change on disk. Each looks again just before it acts, since a person or another sync may
//! have been there since the plan was made.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::ledger::Record;
use crate::report::{Action, Change, Kind};
use crate::source::RelPath;
use crate::source::files::{self, Mode};

const CHANGED: &str = "it changed during the sync, and was left; sync again";

#[derive(Debug)]
pub(super) struct Step {
    pub path: RelPath,
    pub op: Op,
    /// Whether what is there may hold someone's work, and is saved first.
    pub backup: bool,
}

#[derive(Debug)]
pub(super) enum Op {
    /// Takes a link from one target to another; `None` is no link.
    Link {
        before: Option<String>,
        after: Option<String>,
    },
    File(Box<FileOp>),
    /// Clears the way of whatever is there.
    Clear(&'static str),
}

/// Takes a file from one content to another; `None` is no file.
#[derive(Debug)]
pub(super) struct FileOp {
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    pub mode: Mode,
    /// What is ours in it afterwards.
    pub record: Record,
    pub detail: String,
    pub diff: String,
}

#[derive(Debug)]
pub(super) struct Conflict {
    pub path: RelPath,
    pub reason: String,
    pub diff: Option<String>,
}

/// What planning found, for all kinds of projection.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub steps: Vec<Step>,
    pub in_sync: Vec<RelPath>,
    /// Someone else's work stands where ours should.
    pub conflicts: Vec<Conflict>,
    /// Files that need no change, though the ledger does.
    pub records: Vec<(RelPath, Record)>,
    /// Files that name this machine's paths, and so must not be committed.
    pub local: Vec<RelPath>,
    /// Whether a link was found checked out as text.
    pub saw_link_as_text: bool,
}

impl Findings {
    pub(super) fn conflict(
        &mut self,
        path: RelPath,
        reason: impl Into<String>,
        diff: Option<String>,
    ) {
        self.conflicts.push(Conflict { path, reason: reason.into(), diff });
    }

    pub(super) fn step(&mut self, path: RelPath, op: Op, backup: bool) {
        self.steps.push(Step { path, op, backup });
    }
}

impl Step {
    pub(super) fn action(&self) -> Action {
        let (exists, stays) = match &self.op {
            Op::Link { before, after } => (before.is_some(), after.is_some()),
            Op::File(file) => (file.before.is_some(), file.after.is_some()),
            Op::Clear(_) => (true, false),
        };
        match (exists, stays) {
            (false, _) => Action::Create,
            (true, true) => Action::Update,
            (true, false) => Action::Remove,
        }
    }

    pub(super) fn change(&self, root: &Path) -> Change {
        let (detail, diff) = match &self.op {
            Op::Link { after: Some(target), .. } => (format!("link to {target}"), None),
            Op::Link { after: None, .. } => ("link that is no longer needed".into(), None),
            Op::File(file) => {
                (file.detail.clone(), Some(file.diff.clone()).filter(|diff| !diff.is_empty()))
            }
            Op::Clear(what) => ((*what).into(), None),
        };
        let detail = if self.backup { detail + ", after a backup" } else { detail };
        Change {
            action: self.action(),
            kind: Kind::Projection,
            name: self.path.to_string(),
            path: root.join(&self.path),
            detail,
            diff,
        }
    }

    pub(super) fn perform(&self, root: &Path) -> Result<()> {
        let path = root.join(&self.path);
        match &self.op {
            Op::Clear(_) => remove(&path)?,
            Op::Link { before, after } => relink(&path, before.as_deref(), after.as_deref())?,
            Op::File(file) => match &file.after {
                Some(after) => {
                    files::update(&path, file.mode, |found| {
                        ensure!(found == file.before.as_deref() || found == Some(after), CHANGED);
                        Ok(Some(after.clone()))
                    })?;
                }
                None => {
                    ensure!(
                        files::read_bytes(&path, u64::MAX)?
                            .is_none_or(|found| Some(found) == file.before),
                        CHANGED
                    );
                    remove(&path)?;
                }
            },
        }
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    files::remove_tree(path).context("cannot remove it")
}

fn relink(path: &Path, before: Option<&str>, after: Option<&str>) -> Result<()> {
    let leads_to = |target: &str| fs::read_link(path).is_ok_and(|found| found == Path::new(target));
    if before.is_some_and(leads_to) {
        remove(path)?;
    }
    let Some(target) = after else { return Ok(()) };
    match std::os::unix::fs::symlink(target, path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            ensure!(leads_to(target), CHANGED)
        }
        // Making its folder has failed, and the reason for that is the one to give.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let cause = path.parent().and_then(|folder| fs::create_dir_all(folder).err());
            return Err(anyhow!("cannot make its folder: {}", cause.unwrap_or(error)));
        }
        made => made.context("cannot make the link")?,
    }
    Ok(())
}
