//! Merges that are worked out in git's object store, so that no working tree sees them until they are done.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::diagnostic::refuse;
use crate::flow::decide::gates::{self, Mergeable};
use crate::settings::Environment;
use crate::source::git::{self, Checkout};

pub(in crate::flow) struct Git<'a> {
    pub env: &'a Environment,
    pub checkout: &'a Checkout,
}

/// The tree that a merge gives, or else the files that conflict.
type Trial = Result<String, Vec<String>>;

impl Git<'_> {
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.run_in(&self.checkout.top, args)
    }

    fn run_in(&self, folder: &Path, args: &[&str]) -> Result<String> {
        git::run(self.env, folder, args).map(|said| said.trim_end().into())
    }

    /// For what makes a commit. Hooks are off, since an agent may have changed their scripts.
    fn commit_in(&self, folder: &Path, args: &[&str]) -> Result<String> {
        let mut command = git::command(self.env, folder, args)?;
        let has_identity = self.run_in(folder, &["var", "GIT_COMMITTER_IDENT"]).is_ok();
        let settings = [
            ("core.hooksPath", "/dev/null"),
            ("user.name", "dorkos"),
            ("user.email", "dorkos@localhost"),
        ];
        git::configure(&mut command, self.env, &settings[..if has_identity { 1 } else { 3 }]);
        git::output(command, git::PATIENCE).map(|said| said.trim_end().into())
    }

    /// Fetches a branch of `origin`, and returns its commit.
    pub fn fetch(&self, branch: &str) -> Result<String> {
        let copy = format!("refs/remotes/origin/{branch}");
        self.run(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "origin",
            &format!("+refs/heads/{branch}:{copy}"),
        ])?;
        self.checkout.resolve(&copy).with_context(|| format!("origin has no branch {branch}"))
    }

    pub fn branch_tip(&self, branch: &str) -> Option<String> {
        self.checkout.resolve(&format!("refs/heads/{branch}"))
    }

    pub fn trial(&self, base: &str, head: &str) -> Result<Trial> {
        let repo = self.checkout.repository()?;
        let [base, head] = [base, head]
            .map(|commit| repo.revparse_single(commit).and_then(|found| found.peel_to_commit()));
        let mut merged = repo.merge_commits(&base?, &head?, None)?;
        if !merged.has_conflicts() {
            return Ok(Ok(merged.write_tree_to(&repo)?.to_string()));
        }
        let sides = merged
            .conflicts()?
            .flatten()
            .filter_map(|conflict| conflict.our.or(conflict.their).or(conflict.ancestor));
        Ok(Err(sides.map(|entry| String::from_utf8_lossy(&entry.path).into()).collect()))
    }

    pub fn classify(trial: &Trial) -> Mergeable {
        match trial {
            Ok(_) => Mergeable::Clean,
            Err(files) if files.iter().all(|file| gates::is_mechanical(file)) => {
                Mergeable::Mechanical
            }
            Err(_) => Mergeable::Conflict,
        }
    }

    /// The commit that `base` would be at with `head` merged into it.
    pub fn merged(&self, base: &str, head: &str, message: &str) -> Result<String> {
        if self.checkout.is_ancestor(base, head) {
            return Ok(head.into());
        }
        let tree = self.trial(base, head)?.ok().context("the branch conflicts with its base")?;
        // Unlike `git commit`, this does not look at the setting by itself.
        let signs =
            self.run(&["config", "--type=bool", "commit.gpgsign"]).is_ok_and(|said| said == "true");
        self.commit_in(
            &self.checkout.top,
            &[
                "commit-tree",
                if signs { "--gpg-sign" } else { "--no-gpg-sign" },
                "-p",
                base,
                "-p",
                head,
                "-m",
                message,
                &tree,
            ],
        )
    }

    /// The working tree that has a branch checked out, if any has.
    pub fn home_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let (listed, wanted) = (
            self.run(&["worktree", "list", "--porcelain"])?,
            format!("branch refs/heads/{branch}"),
        );
        let entry = listed.split("\n\n").find(|entry| entry.lines().any(|line| line == wanted));
        Ok(entry.and_then(|entry| entry.lines().next()?.strip_prefix("worktree ")).map(Into::into))
    }

    /// Moves the branch of a working tree forward. It keeps every uncommitted change, or else fails.
    pub fn fast_forward(&self, folder: &Path, commit: &str) -> Result<()> {
        self.run_in(
            folder,
            &["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit],
        )
        .map(drop)
    }

    /// Merges into an item's worktree, and leaves any conflicts there for its agent.
    pub fn begin_merge(&self, worktree: &Path, commit: &str) {
        let _ = self.commit_in(worktree, &["merge", "--quiet", "--no-edit", commit]);
    }

    /// Commits what an agent has left lying in its worktree, so that what is reviewed is all that there is.
    pub fn commit_leftovers(&self, worktree: &Path, message: &str) -> Result<()> {
        let is_merging = Checkout::of(worktree)?
            .is_some_and(|checkout| checkout.git_dir.join("MERGE_HEAD").exists());
        if is_merging || !self.run_in(worktree, &["status", "--porcelain"])?.is_empty() {
            let checked =
                git::command(self.env, worktree, ["diff", "HEAD", "--check"])?.output()?;
            let said = String::from_utf8_lossy(&checked.stdout);
            if let Some(place) = said
                .lines()
                .find_map(|line| line.strip_suffix(": leftover conflict marker"))
                .filter(|_| is_merging)
            {
                refuse!("a merge in its worktree still has a conflict marker, at {place}");
            }
            self.run_in(worktree, &["add", "--all"])?;
            self.commit_in(worktree, &["commit", "--quiet", "--message", message])?;
        }
        Ok(())
    }
}
