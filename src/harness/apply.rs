//! Performs a plan, in an order that a kill at any point cannot spoil.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::io::Errno;
use serde::Serialize;

use super::ledger::Ledger;
use super::step::{Op, Step};
use super::{Dropped, Plan, ignore};
use crate::context::Backups;
use crate::report::{Action, Change, Resource, State};
use crate::source::{RelPath, files};
use crate::spec::manifest::HarnessId;

/// What a sync did or would do, and what it has to leave.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub harnesses: Vec<HarnessId>,
    pub changes: Vec<Change>,
    pub in_sync: usize,
    /// Someone's work in the way, and sources that do not load.
    pub conflicts: Vec<Resource>,
    /// Changes that could not be made.
    pub failures: Vec<Resource>,
    pub dropped: Vec<Dropped>,
    /// Plugins whose hooks and servers have no yes.
    pub withheld: Vec<Resource>,
    /// Where the person's versions were saved.
    pub backup: Option<PathBuf>,
}

impl Outcome {
    /// Whether nothing had to be left as it was.
    pub fn is_complete(&self) -> bool {
        self.conflicts.is_empty() && self.failures.is_empty()
    }
}

impl Plan<'_> {
    /// Performs every step that it can. One that fails is reported, and stops no other.
    pub fn apply(self, backups: &Backups) -> Result<Outcome> {
        self.apply_with(backups, Step::perform)
    }

    fn apply_with(
        self,
        backups: &Backups,
        perform: impl Fn(&Step, &Path) -> Result<()> + Copy,
    ) -> Result<Outcome> {
        let (site, findings, mut outcome) =
            (&self.site, &self.findings, self.outcome_without_changes());
        let (removals, writes): (Vec<_>, Vec<_>) =
            findings.steps.iter().partition(|step| step.action() == Action::Remove);
        let folders: BTreeSet<_> = writes.iter().map(|step| step.path.parent()).collect();
        let is_noted = self.note_intent(&folders)?;

        let (mut done, mut links_fail) = (Vec::new(), false);
        let mut attempt = |step: &Step| {
            let name = Path::new(site.own.scope.name()).join(&step.path);
            let saved = if step.backup {
                backups.save(&site.path(&step.path), name).map(drop)
            } else {
                Ok(())
            };
            let result = saved.and_then(|()| perform(step, site.root()));
            match &result {
                Ok(()) => outcome.changes.push(step.change(site.root())),
                Err(error)
                    if matches!(step.op, Op::Link { after: Some(_), .. }) && cannot_link(error) =>
                {
                    links_fail = true
                }
                Err(error) => outcome.failures.push(self.resource(
                    step.path.as_str(),
                    State::Failed,
                    Some(format!("{error:#}")),
                )),
            }
            result.is_ok()
        };
        // Removals come first, since a copy may have to make way for a link, or a link for a copy.
        done.extend(removals.iter().copied().filter(|step| attempt(step)));
        let was_cut_short = self.ledger.as_ref().is_some_and(|ledger| ledger.unfinished);
        let pruned = if removals.is_empty() && !was_cut_short && !self.options.clean {
            BTreeSet::new()
        } else {
            self.prune_folders(&folders)?
        };
        // A folder that cannot be made fails the steps inside it, each with its own reason.
        folders.iter().for_each(|folder| _ = std::fs::create_dir_all(site.path(folder)));
        done.extend(writes.iter().copied().filter(|step| attempt(step)));

        self.note_result(&done, &pruned, links_fail, is_noted || was_cut_short)?;
        outcome.backup = backups.used();
        if !links_fail {
            return Ok(outcome);
        }
        let with_copies = Plan::new(self.site, RelPath::EVERYTHING, self.options)?
            .apply_with(backups, perform)?;
        Ok(Outcome { changes: [outcome.changes, with_copies.changes].concat(), ..with_copies })
    }

    /// Records what is about to be written as ours, beside what is there now. Returns whether there was any.
    fn note_intent(&self, folders: &BTreeSet<RelPath>) -> Result<bool> {
        let steps = &self.findings.steps;
        let cleared: Vec<_> = steps
            .iter()
            .filter(|step| step.action() == Action::Remove)
            .map(|step| step.path.as_str())
            .collect();
        let is_new = |folder: &RelPath| {
            !self.site.path(folder).is_dir()
                || cleared.iter().any(|cleared| folder.is_under(cleared))
        };
        let lineage = |folder: &RelPath| {
            std::iter::successors(Some(folder.clone()), |folder| Some(folder.parent()))
                .take_while(|folder| !folder.as_str().is_empty())
        };
        let new_folders: Vec<_> =
            folders.iter().flat_map(|folder| lineage(folder).take_while(is_new)).collect();
        let may_empty_a_folder = !cleared.is_empty()
            && self.ledger.as_ref().is_some_and(|ledger| !ledger.folders.is_empty());
        let writes_files = steps.iter().any(|step| matches!(step.op, Op::File(_)));
        if new_folders.is_empty() && !may_empty_a_folder && !writes_files {
            return Ok(false);
        }
        Ledger::update(&self.site, |ledger| {
            ledger.unfinished = true;
            ledger.folders.extend(new_folders);
            ledger.no_links |= self.findings.saw_link_as_text;
            for step in steps {
                if let Op::File(file) = &step.op {
                    ledger.files.entry(step.path.clone()).or_default().absorb(&file.record);
                }
            }
        })?;
        Ok(true)
    }

    /// Removes the folders that we made and that are empty and not `needed`, and returns those that are gone.
    fn prune_folders(&self, needed: &BTreeSet<RelPath>) -> Result<BTreeSet<RelPath>> {
        let made = Ledger::load(&self.site)?.folders.into_iter().rev();
        let is_gone = |folder: &RelPath| {
            let path = self.site.path(folder);
            let _lock =
                files::lock_folder(&path).map(|_| std::fs::remove_file(files::staging_file(&path)));
            std::fs::remove_dir(&path).is_ok() || !path.exists()
        };
        let is_ours = |folder: &RelPath| {
            self.site.barrier(folder, false).is_none() || folder.as_str() == ".agents"
        };
        Ok(made
            .filter(|folder| {
                is_ours(folder) && !needed.iter().any(|needed| needed.is_under(folder.as_str()))
            })
            .filter(is_gone)
            .collect())
    }

    fn note_result(
        &self,
        done: &[&Step],
        pruned: &BTreeSet<RelPath>,
        links_fail: bool,
        is_unfinished: bool,
    ) -> Result<()> {
        let written = done.iter().filter_map(|step| {
            if let Op::File(file) = &step.op { Some((&step.path, &file.record)) } else { None }
        });
        let records: Vec<_> = written
            .chain(self.findings.records.iter().map(|(path, record)| (path, record)))
            .collect();
        let local: BTreeSet<_> = self.findings.local.iter().cloned().collect();
        let is_whole = self.options.only.is_none() && !self.site.is_global();
        let is_stale =
            self.ledger.as_ref().is_some_and(|ledger| is_whole && ledger.ignored != local);
        let ignored =
            (is_stale && (ignore::set(&self.site, &local)? || local.is_empty())).then_some(local);
        let mut is_empty = self.ledger.as_ref().is_some_and(|ledger| ledger.files.is_empty());
        if !records.is_empty()
            || !pruned.is_empty()
            || ignored.is_some()
            || links_fail
            || is_unfinished
        {
            Ledger::update(&self.site, |ledger| {
                ledger.files.extend(
                    records.into_iter().map(|(path, record)| (path.clone(), record.clone())),
                );
                ledger.folders.retain(|folder| !pruned.contains(folder));
                ledger.no_links |= links_fail;
                ledger.unfinished = false;
                ignored.into_iter().for_each(|ignored| ledger.ignored = ignored);
                is_empty = ledger.files.values().all(|record| record.owned.is_empty());
            })?;
        }
        if self.options.clean && is_empty { Ledger::remove(&self.site) } else { Ok(()) }
    }
}

/// What file systems without links, such as FAT and some network shares, answer.
fn cannot_link(error: &anyhow::Error) -> bool {
    let errno = error.downcast_ref::<io::Error>().and_then(Errno::from_io_error);
    errno.is_some_and(|errno| [Errno::PERM, Errno::NOTSUP, Errno::NOSYS].contains(&errno))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::testing::Sandbox;
    use crate::harness::{Options, Site, wants};
    use crate::source::Desired;

    #[test]
    fn where_links_cannot_be_made_skills_are_copied() {
        let sandbox = Sandbox::new();
        sandbox.write(".agents/skills/a/SKILL.md", "a");
        let (ctx, desired) = (&sandbox.ctx, Desired::load(&sandbox.project, wants));
        let plan = || {
            Plan::new(
                Site::project(&ctx.home, ctx.env(), &desired, Box::new(|_| Ok(None))),
                RelPath::EVERYTHING,
                Options::default(),
            )
            .unwrap()
        };
        let as_on_fat = |step: &Step, root: &Path| match step.op {
            Op::Link { .. } => Err(io::Error::from(Errno::PERM).into()),
            _ => step.perform(root),
        };

        let outcome =
            plan().apply_with(&Backups::new(&ctx.home, ctx.now(), "sync"), as_on_fat).unwrap();

        let copy = sandbox.project.path(".claude/skills/a");
        assert!(outcome.is_complete() && !copy.is_symlink() && copy.join("SKILL.md").is_file());
        assert_eq!(plan().preview().changes, []);
    }
}
