//! Moves what a project keeps in each harness's own folders into the sources.
//!
//! Nothing is merged by guesswork: what cannot be carried over whole stays where it is, with the
//! reason. Every file that is moved or changed is first saved in the backups.

mod artifacts;
mod harnesses;
mod instructions;
mod servers;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::Site;
use super::ledger::Ledger;
use crate::context::Backups;
use crate::report::{Action, Change, Kind};
use crate::source::files::{self, Mode};

use crate::source::layout::{self, Found};
use crate::source::{RelPath, git, state_folder};
use crate::spec::manifest::HarnessId;
use crate::text;

/// Something that stays where it is.
#[derive(Debug, Serialize)]
pub struct Left {
    pub path: RelPath,
    pub reason: String,
}

pub struct Adoption<'a> {
    site: &'a Site<'a>,
    ledger: Ledger,
    /// Files to write: their text before and after, and why.
    writes: BTreeMap<RelPath, (Option<String>, String, Vec<String>)>,
    /// Folders to move, by where they go.
    moves: BTreeMap<RelPath, RelPath>,
    /// Files and folders whose content is then in the sources, and where.
    retired: Vec<(RelPath, RelPath)>,
    pub left: Vec<Left>,
}

impl<'a> Adoption<'a> {
    pub fn plan(site: &'a Site<'a>) -> Result<Self> {
        let (writes, moves, retired, left) = Default::default();
        let mut adoption = Self { site, ledger: Ledger::load(site)?, writes, moves, retired, left };
        adoption.skills()?;
        adoption.artifacts()?;
        adoption.instructions()?;
        adoption.servers()?;
        for hooks in [
            ".cursor/hooks.json",
            ".codex/hooks.json",
            ".rulesync/hooks.json",
            ".rulesync/hooks.jsonc",
        ] {
            if !adoption.find(hooks).is_empty() {
                adoption.leave(&RelPath::new(hooks), "hooks are written for one harness's input; copy those that you want everywhere to .claude/settings.json");
            }
        }
        adoption.manifest()?;
        Ok(adoption)
    }

    /// What matches `pattern` and is neither a link nor ours.
    fn find(&self, pattern: &str) -> Vec<RelPath> {
        let mut found = Vec::new();
        layout::walk(self.site.root(), pattern, &RelPath::default(), &mut |entry| {
            if let Found::Leaf(path) = entry {
                found.push(path);
            }
        });
        let is_plain = |path: &RelPath| {
            self.site.path(path).canonicalize().is_ok_and(|real| real == self.site.path(path))
        };
        found.retain(|path| is_plain(path) && !self.ledger.files.contains_key(path));
        found.sort();
        found
    }

    /// A file's text as it will be once the plan so far is applied.
    fn text(&self, path: &RelPath) -> Result<Option<String>> {
        match self.writes.get(path) {
            Some((_, after, _)) => Ok(Some(after.clone())),
            None => files::read_text(&self.site.path(path))
                .map_err(|error| anyhow::anyhow!("cannot read {path}: {error}")),
        }
    }

    fn write(&mut self, path: RelPath, after: String, why: String) -> Result<()> {
        let before = self.text(&path)?;
        let (_, text, reasons) =
            self.writes.entry(path).or_insert((before, String::new(), Vec::new()));
        *text = after;
        reasons.extend(Some(why).filter(|why| !reasons.contains(why)));
        Ok(())
    }

    fn leave(&mut self, path: &RelPath, reason: impl Into<String>) {
        self.left.push(Left { path: path.clone(), reason: reason.into() });
    }

    /// Whether `from` stays, since in `to` its content would enter git, or leave it. A copy of what
    /// `to` already holds is not `new`, and can bring nothing into git.
    fn stays_for_git(&mut self, from: &RelPath, to: &RelPath, is_new: bool) -> bool {
        let reason = match [from, to].map(|file| git::is_ignored(self.site.root(), file)) {
            [true, false] if is_new => format!(
                "git ignores it, and would not ignore {to}; to share it, stop ignoring it and adopt again"
            ),
            [false, true] => {
                format!("git ignores {to}, where it would go; stop ignoring that and adopt again")
            }
            _ => return false,
        };
        if !self.left.iter().any(|left| left.path == *from && left.reason == reason) {
            self.leave(from, reason);
        }
        true
    }

    fn skills(&mut self) -> Result<()> {
        let site = self.site;
        let claude_only =
            site.manifest()?.map(|manifest| &manifest.claude_only_skills[..]).unwrap_or_default();
        let places = HarnessId::ALL
            .iter()
            .map(|id| site.places(*id))
            .flat_map(|places| places.own_skills.iter().chain([&places.skills]));
        for shelf in [".rulesync/skills", ".ruler/skills"]
            .iter()
            .chain(places)
            .filter(|shelf| **shelf != layout::SKILLS)
        {
            for folder in self.find(&format!("{shelf}/*/SKILL.md")).iter().map(RelPath::parent) {
                let source = RelPath::new(layout::SKILLS).join(folder.name());
                let rival = self.moves.get(&source).cloned().or(site
                    .path(&source)
                    .symlink_metadata()
                    .ok()
                    .map(|_| source.clone()));
                let content = self.content_of(&folder)?;
                if content.keys().any(|file| {
                    self.stays_for_git(&folder.join(file), &source.join(file), rival.is_none())
                }) {
                    continue;
                }
                match rival {
                    _ if claude_only.iter().any(|skill| skill.name == folder.name()) => {
                        self.leave(&folder, "it is among the manifest's `claudeOnlySkills`")
                    }
                    None => drop(self.moves.insert(source, folder)),
                    Some(rival) if files::resolve(&site.path(&rival)) == site.path(&folder) => {
                        self.leave(&folder, format!("{rival} is a link to it"))
                    }
                    Some(rival) if self.content_of(&rival)? == content => {
                        self.retired.push((folder, source))
                    }
                    Some(rival) => self
                        .leave(&folder, format!("it differs from {rival}; merge the two by hand")),
                }
            }
        }
        Ok(())
    }

    fn content_of(&self, folder: &RelPath) -> Result<BTreeMap<String, text::Digest>> {
        crate::source::files::hashes(&self.site.path(folder))
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |action, path: &RelPath, detail, diff| Change {
            action,
            kind: Kind::Projection,
            name: path.to_string(),
            path: self.site.path(path),
            detail,
            diff,
        };
        let moves = self
            .moves
            .iter()
            .map(|(to, from)| change(Action::Create, to, format!("moved from {from}"), None));
        let writes = self.writes.iter().map(|(path, (before, after, reasons))| {
            let action = if before.is_some() { Action::Update } else { Action::Create };
            // Settings files may hold secrets, so only prose is shown.
            let diff = before
                .as_ref()
                .filter(|_| path.name().ends_with(".md"))
                .map(|before| text::diff(before, after));
            change(action, path, reasons.join("; "), diff)
        });
        moves
            .chain(writes)
            .chain(
                self.retired
                    .iter()
                    .map(|(from, to)| change(Action::Remove, from, format!("now in {to}"), None)),
            )
            .collect()
    }

    /// The sources are written before anything is removed, so a kill leaves doubles, never gaps.
    pub fn apply(self, backups: &Backups) -> Result<()> {
        let site = self.site;
        let changed =
            self.writes.iter().filter(|(_, (before, ..))| before.is_some()).map(|(path, _)| path);
        for path in
            changed.chain(self.moves.values()).chain(self.retired.iter().map(|(from, _)| from))
        {
            backups.save(&site.path(path), path)?;
        }
        state_folder::refresh_schemas(&site.own.scope)?;
        let (sources, others): (Vec<_>, Vec<_>) = self.writes.iter().partition(|(path, _)| {
            path.is_under(".agents") || path.as_str() == layout::INSTRUCTIONS
        });
        for (path, (before, after, _)) in sources.into_iter().chain(others) {
            files::update_text(&site.path(path), Mode::Shared, |found| {
                anyhow::ensure!(
                    found == before.as_deref(),
                    "{path} changed meanwhile; run this again"
                );
                Ok(after.clone())
            })?;
        }
        for (to, from) in &self.moves {
            std::fs::create_dir_all(site.path(to.parent()))?;
            std::fs::rename(site.path(from), site.path(to))?;
        }
        for from in self.retired.iter().map(|(from, _)| from).chain(self.moves.values()) {
            files::remove_tree(&site.path(from))?;
            site.path(from)
                .ancestors()
                .skip(1)
                .take(from.parts().count() - 1)
                .for_each(|folder| _ = std::fs::remove_dir(folder));
        }
        Ok(())
    }
}
