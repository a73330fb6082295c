//! How an agent's work reaches a room's files: it saves, catches up with `main`, and merges.
//!
//! Each refusal starts with a code, which says what to do next to an agent and to a script alike.

use std::path::{Component, Path};

use anyhow::Result;

use super::files::{Copy, Files, MAIN};
use super::posts;
use crate::diagnostic::refuse;
use crate::mesh::Member;
use crate::source::{files, git};
use crate::store::Store;
use crate::text::{count, one_line};

/// One file of a commit.
struct Entry<'a> {
    mode: &'a str,
    id: &'a str,
    size: u64,
    path: &'a str,
}

/// Reads `git ls-tree -r -l -z`.
fn entries(listing: &str) -> Vec<Entry<'_>> {
    let entry = |line| {
        let (about, path) = str::split_once(line, '\t')?;
        let [mode, _, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Entry { mode, id, size: size.parse().unwrap_or_default(), path })
    };
    listing.split_terminator('\0').filter_map(entry).collect()
}

/// A `..` after a name counts too, since that name may be another link.
fn escapes(link: &str, target: &str) -> bool {
    let parts: Vec<_> =
        Path::new(target).components().filter(|part| *part != Component::CurDir).collect();
    let up = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    let is_plain = |part: &Component<'_>| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    up > link.matches('/').count() || !parts[up..].iter().all(is_plain)
}

fn unsaved(copy: &Copy<'_>) -> anyhow::Error {
    let folder = copy.folder.display();
    crate::diagnostic::Refusal(format!("UNCOMMITTED_WORK: {folder} has changes that are not saved; the agent saves them with `room_save`")).into()
}

impl Files<'_> {
    fn own_copy(&self, agent: &Member) -> Result<Copy<'_>> {
        let copy = self.copy_of(agent);
        if !copy.folder.exists() {
            refuse!(
                "NOTHING_TO_MERGE: @{} has no copy of the room's files; it gets one at its next turn there",
                agent.handle
            );
        }
        Ok(copy)
    }

    fn conflicts(copy: &Copy<'_>) -> Result<Vec<String>> {
        Ok(copy
            .git("dorkos", &["diff", "--name-only", "-z", "--diff-filter=U"])?
            .split_terminator('\0')
            .map(Into::into)
            .collect())
    }

    /// Commits all that is in the agent's copy. Returns whether there was anything.
    pub fn save(&self, agent: &Member, message: &str) -> Result<bool> {
        let copy = self.own_copy(agent)?;
        let has_markers = |file: &String| {
            files::read_text(&copy.folder.join(file)).is_ok_and(|text| {
                text.unwrap_or_default().lines().any(|line| line.starts_with("<<<<<<< "))
            })
        };
        if let Some(file) = Self::conflicts(&copy)?.into_iter().find(has_markers) {
            refuse!("MERGE_CONFLICT: {file} still has conflict markers; settle it first");
        }
        if copy.is_clean()? {
            return Ok(false);
        }
        copy.git(&agent.handle, &["add", "--all"])?;
        copy.git(
            &agent.handle,
            &["commit", "--allow-empty-message", &format!("--message={}", one_line(message, 200))],
        )
        .map(|_| true)
    }

    /// Merges `main` into the agent's copy. A conflict stays there, for the agent to settle.
    pub fn update(&self, agent: &Member) -> Result<()> {
        let copy = self.own_copy(agent)?;
        if !copy.is_clean()? {
            return Err(unsaved(&copy));
        }
        match copy.git(&agent.handle, &["merge", "--no-edit", MAIN]) {
            Err(_) if copy.is_merging() => refuse!(
                "MERGE_CONFLICT: settle {} in the copy, and save",
                Self::conflicts(&copy)?.join(", ")
            ),
            merged => merged.map(drop),
        }
    }

    /// One at a time. Returns the new commit of `main`.
    pub fn merge(&self, store: &Store, agent: &Member, summary: &str) -> Result<String> {
        let (_turn, checkout) = (self.lock()?, self.checkout()?);
        let (repo, changes) = (self.repo(), self.git(&["status", "--porcelain"])?);
        if checkout.branch.as_deref() != Some("main") {
            refuse!(
                "MAIN_CHECKOUT_DIRTY: {} is off main, and nothing is merged until it is back there",
                repo.display()
            );
        }
        if let Some(first) = changes.lines().next() {
            refuse!(
                "MAIN_CHECKOUT_DIRTY: {} has changes, such as `{}`, and nothing is merged until they are committed or dropped",
                repo.display(),
                first.trim()
            );
        }
        let (copy, main) = (self.copy_of(agent), self.tip()?);
        let Some(tip) = copy.tip()? else {
            refuse!("NOTHING_TO_MERGE: @{} has no copy of the room's files", agent.handle)
        };
        if copy.folder.exists() && !copy.is_clean()? {
            return Err(unsaved(&copy));
        }
        if !checkout.is_ancestor(&main, &tip) {
            refuse!("BEHIND_MAIN: others have merged meanwhile; update the copy, and merge again");
        }
        let changed = self.git(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--ignore-submodules=none",
            &main,
            &tip,
        ])?;
        let changed: std::collections::HashSet<_> = changed.split_terminator('\0').collect();
        if changed.is_empty() {
            refuse!("NOTHING_TO_MERGE: the copy holds nothing that main lacks");
        }
        self.check(&entries(&self.git(&["ls-tree", "-r", "-l", "-z", &tip])?), |path| {
            changed.contains(path)
        })?;

        // The merge is made aside and then stepped onto, so that a kill leaves no half of one in the checkout.
        let summary = one_line(&self.ctx.settings.secrets().hide_values(summary), 200);
        let message = format!("Merge the work of {}: {summary}", agent.handle);
        let merged = self
            .git(&[
                "commit-tree",
                &format!("{tip}^{{tree}}"),
                "-p",
                &main,
                "-p",
                &tip,
                "-m",
                &message,
            ])?
            .trim()
            .to_owned();
        if let Err(error) = self.git(&["merge", "--ff-only", "--no-overwrite-ignore", &merged]) {
            refuse!("MERGE_CONFLICT: {error:#}");
        }
        // If it cannot follow now, it does at its next turn.
        let _ = copy.git("dorkos", &["merge", "--ff-only", &merged]);
        let told = format!(
            "@{} merged {} as {}: {summary}",
            agent.handle,
            count(changed.len(), "file"),
            git::short(&merged)
        );
        posts::notice(self.ctx, store, &self.room.name, told.trim_end_matches([':', ' ']))
            .map(|()| merged)
    }

    fn check(&self, all: &[Entry<'_>], is_changed: impl Fn(&str) -> bool) -> Result<()> {
        let changed = || all.iter().filter(|entry| is_changed(entry.path));
        if let Some(entry) = changed().find(|entry| entry.mode == "160000") {
            refuse!("SUBMODULE_NOT_ALLOWED: {} is a repository of its own", entry.path);
        }
        for link in changed().filter(|entry| entry.mode == "120000") {
            if link.size > 4096 || escapes(link.path, &self.git(&["cat-file", "blob", link.id])?) {
                refuse!("SYMLINK_ESCAPES_REPO: {} leads out of the room's files", link.path);
            }
        }
        if let Some(entry) = changed().find(|entry| entry.size > self.caps.max_file_bytes) {
            refuse!(
                "FILE_TOO_LARGE: {} has {} bytes, and this room takes {}",
                entry.path,
                entry.size,
                self.caps.max_file_bytes
            );
        }
        let total: u64 = all.iter().map(|entry| entry.size).sum();
        if total > self.caps.max_repo_bytes {
            refuse!(
                "REPO_CAP_EXCEEDED: the files would have {total} bytes, and this room takes {}",
                self.caps.max_repo_bytes
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::escapes;

    #[test]
    fn a_link_escapes_if_it_could_leave_the_files_or_enter_git() {
        for (link, target) in [
            ("a", "/etc"),
            ("a", ".."),
            ("d/a", "../../b"),
            ("a", ".git/config"),
            ("d/a", "../.GIT"),
            ("a", "b/../c"),
        ] {
            assert!(escapes(link, target), "{link} -> {target}");
        }
        for (link, target) in
            [("a", "b"), ("a", "./d/b"), ("d/e/a", "../../b"), ("a", ".gitignore")]
        {
            assert!(!escapes(link, target), "{link} -> {target}");
        }
    }
}
