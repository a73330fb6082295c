//! A branch and a working tree of its own for an agent, away from the person's checkout.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::context::Context;
use crate::policy::View;
use crate::source::git::{self, Checkout};
use crate::text::{self, Digest};

pub struct Worktree {
    pub branch: String,
    pub top: PathBuf,
    /// The project's folder inside it.
    pub folder: PathBuf,
    checkout: Checkout,
    /// The commit that a new branch starts at.
    start: Option<String>,
}

impl Worktree {
    /// The folder that holds a project's worktrees.
    pub fn shelf(ctx: &Context, project: &crate::source::Scope) -> PathBuf {
        ctx.home.root().join(format!(
            "workspaces/{}-{}",
            text::slug(project.name()),
            Digest::of(&*project.key()).short()
        ))
    }

    /// Where the branch `dork/NAME` has its working tree, or would. A new branch starts at `start`.
    pub fn named(ctx: &Context, view: &View, name: &str, start: Option<&str>) -> Result<Self> {
        let project = view.scope();
        let no_git = || {
            view.git_fault.clone().unwrap_or("this works in a git worktree; run `git init` in the project and make a first commit".into())
        };
        let checkout = view.checkout.clone().with_context(no_git)?;
        let top = Self::shelf(ctx, project).join(name);
        let folder = top.join(project.root().strip_prefix(&checkout.top)?).components().collect();
        Ok(Self {
            branch: format!("dork/{name}"),
            top,
            folder,
            checkout,
            start: start.map(Into::into),
        })
    }

    /// The same, made if it is not there.
    pub fn make(ctx: &Context, view: &View, name: &str, start: Option<&str>) -> Result<Self> {
        let worktree = Self::named(ctx, view, name, start)?;
        let Self { branch, top, folder, checkout, .. } = &worktree;
        // Two gits that add a worktree at once can trip over each other.
        let _lock = crate::source::files::lock_folder(
            &ctx.home.private_folder(top.parent().unwrap_or(top))?,
        )?;
        let added = checkout.add_worktree(
            ctx.env(),
            top,
            branch,
            start.context("the repository has no commit yet; make a first one")?,
        );
        added.with_context(|| format!("cannot make a worktree for {branch}; if that branch is checked out elsewhere, switch away from it"))?;
        std::fs::create_dir_all(folder)?;
        Ok(worktree)
    }

    /// Git would delete ignored files with the worktree, and a report may be one.
    fn may_hold_ignored_work(&self, ctx: &Context) -> bool {
        const REBUILT: [&str; 5] = ["node_modules", "target", ".venv", "__pycache__", ".state"];
        let is_rebuilt = |path: &str| path.split('/').any(|name| REBUILT.contains(&name));
        let ignored = git::run(
            ctx.env(),
            &self.top,
            [
                "ls-files",
                "-z",
                "--others",
                "--ignored",
                "--exclude-standard",
                "--directory",
                "--no-empty-directory",
            ],
        );
        !ignored.is_ok_and(|paths| paths.split_terminator('\0').all(is_rebuilt))
    }

    /// Removes whatever holds no work, and says where the work is, if there is any.
    pub fn keep_what_was_made(&self, ctx: &Context) -> Option<String> {
        let git = |args: &[&OsStr]| git::run(ctx.env(), &self.checkout.top, args);
        let after = Checkout::of(&self.top)
            .ok()
            .flatten()
            .filter(|after| after.branch.as_ref() == Some(&self.branch));
        // Without `--force`, git refuses to remove a worktree that has changes or new files.
        if after.is_none()
            || self.may_hold_ignored_work(ctx)
            || git(&["worktree".as_ref(), "remove".as_ref(), self.top.as_ref()]).is_err()
        {
            return Some(format!(
                "its work is in {}, on branch {}",
                self.top.display(),
                self.branch
            ));
        }
        let is_unused = after.is_some_and(|after| {
            after
                .commit
                .zip(self.start.as_ref())
                .is_some_and(|(tip, start)| self.checkout.is_ancestor(&tip, start))
        });
        (!is_unused || git(&["branch".as_ref(), "-D".as_ref(), self.branch.as_ref()]).is_err())
            .then(|| format!("its work is on branch {}", self.branch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::testing::Sandbox;
    use crate::source::files::{self, Mode};

    #[test]
    fn an_ignored_report_is_kept_and_installed_packages_are_not() {
        let sandbox = Sandbox::new();
        sandbox.write(".gitignore", "out/\nnode_modules/\n");
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        for args in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
            git::run(sandbox.ctx.env(), sandbox.project.root(), identity.iter().chain(args))
                .unwrap();
        }
        let view = View::load(
            &sandbox.ctx,
            &crate::store::Store::open(&sandbox.ctx).unwrap(),
            &sandbox.project,
            crate::schedule::wants,
        )
        .unwrap();
        for (folder, is_kept) in [("out", true), ("node_modules", false)] {
            let worktree = Worktree::make(&sandbox.ctx, &view, folder, view.revision()).unwrap();
            let file = worktree.folder.join(folder).join("file");
            files::write(&file, Mode::Shared, "text").unwrap();
            assert_eq!(worktree.keep_what_was_made(&sandbox.ctx).is_some(), is_kept);
            assert_eq!(file.exists(), is_kept);
        }
    }
}
