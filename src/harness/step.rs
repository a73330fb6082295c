//! One change on disk. Each looks again just before it acts, since a person or another sync may
//! have been there since the plan was made.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::report::{Action, Change, Kind};
use crate::source::files::{self, Mode};
use crate::source::{RelPath, Scope};
use crate::text;

#[derive(Debug)]
pub(super) struct Step {
    pub path: RelPath,
    pub op: Op,
}

#[derive(Debug)]
pub(super) enum Op {
    /// Takes a link from one target to another; `None` is no link.
    Link { before: Option<String>, after: Option<String> },
    /// Takes a file from one content to another; `None` is no file.
    File { before: Option<Vec<u8>>, after: Option<Vec<u8>> },
}

/// What planning found, for all kinds of projection.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub steps: Vec<Step>,
    pub in_sync: Vec<RelPath>,
    /// Someone else's work stands where ours should.
    pub conflicts: Vec<(RelPath, String)>,
}

impl Step {
    pub(super) fn change(&self, project: &Scope) -> Change {
        let (exists, stays, detail, diff) = match &self.op {
            Op::Link { before, after } => {
                let detail =
                    after.as_ref().map_or("link that is no longer needed".into(), |target| {
                        format!("link to {target}")
                    });
                (before.is_some(), after.is_some(), detail, None)
            }
            Op::File { before, after } => {
                let [old, new] = [before, after]
                    .map(|bytes| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()));
                let detail = if after.is_some() {
                    "generated file"
                } else {
                    "generated file that is no longer needed"
                };
                (before.is_some(), after.is_some(), detail.into(), Some(text::diff(&old, &new)))
            }
        };
        let action = match (exists, stays) {
            (false, _) => Action::Create,
            (true, true) => Action::Update,
            (true, false) => Action::Remove,
        };
        Change {
            action,
            kind: Kind::Projection,
            name: self.path.to_string(),
            path: project.path(&self.path),
            detail,
            diff,
        }
    }

    pub(super) fn perform(&self, project: &Scope) -> Result<()> {
        const CHANGED: &str = "it changed during the sync, and was left; sync again";
        let path = project.path(&self.path);
        match &self.op {
            Op::Link { before, after } => {
                let leads_to = |target: &str| {
                    fs::read_link(&path).is_ok_and(|found| found == Path::new(target))
                };
                if before.as_deref().is_some_and(leads_to) {
                    fs::remove_file(&path).or_else(|error| {
                        if files::is_absent(&error) { Ok(()) } else { Err(error) }
                    })?;
                }
                let Some(target) = after else { return Ok(()) };
                match std::os::unix::fs::symlink(target, &path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        fs::create_dir_all(project.path(self.path.parent()))?;
                        std::os::unix::fs::symlink(target, &path)
                            .or_else(|error| if leads_to(target) { Ok(()) } else { Err(error) })?;
                    }
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        ensure!(leads_to(target), CHANGED)
                    }
                    made => made?,
                }
            }
            Op::File { before, after: Some(after) } => {
                files::update(&path, Mode::Shared, |found| {
                    ensure!(found == before.as_deref() || found == Some(after), CHANGED);
                    Ok(Some(after.clone()))
                })?;
            }
            Op::File { before, after: None } => {
                if let Some(found) = files::read_bytes(&path, u64::MAX)? {
                    ensure!(Some(found) == *before, CHANGED);
                    fs::remove_file(&path)?;
                }
            }
        }
        Ok(())
    }
}
