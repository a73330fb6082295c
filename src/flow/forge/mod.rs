//! Where a change is reviewed and merged: on a local branch, or in a pull request.

mod github;
mod local;
pub(super) mod merging;

use anyhow::{Context as _, Result};

use super::record::Record;
use super::tracker::{Comment, GithubApi};
use crate::context::Context;
use crate::policy::View;
use crate::spec::flow::{FlowConfig, TrackerKind};
use crate::store::Store;
use merging::Git;

/// A change as it stands.
#[derive(Debug, Default)]
pub(super) struct Proposal {
    /// The commit that would be merged.
    pub head: String,
    pub fate: Fate,
    pub checks: CheckState,
    /// Oldest first.
    pub reviews: Vec<Review>,
    pub comments: Vec<Comment>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Open,
    Merged,
    Closed,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum CheckState {
    #[default]
    Passed,
    Pending,
    /// They are ours to run, and have not been on this commit.
    Unrun,
    /// With what they said.
    Failed(String),
}

/// The latest verdict of someone who has a say.
#[derive(Debug)]
pub(super) struct Review {
    pub id: String,
    pub author: String,
    pub commit: String,
    /// What is to change; `None` is an approval.
    pub objection: Option<String>,
}

pub(super) enum Merge {
    Done,
    /// Nothing is wrong with the change, and this stands in the way for now.
    Later(String),
    Refused(String),
}

pub(super) trait Forge {
    /// The branch that new work starts from and is merged into.
    fn base(&self) -> Result<String>;
    /// The commit that a branch is at, there, and makes sure that we have it.
    fn tip(&self, branch: &str) -> Result<String>;
    /// Puts `head` up for review, and returns how to find it there.
    fn offer(&self, record: &mut Record, head: &str, title: &str, text: &str) -> Result<String>;
    fn look(&self, record: &Record) -> Result<Proposal>;
    /// `false` if that cannot be asked for.
    fn rerun_checks(&self, record: &mut Record, head: &str) -> Result<bool>;
    /// Merges exactly `commit`.
    fn merge(&self, record: &Record, commit: &str, message: &str) -> Result<Merge>;
}

pub(super) fn git<'a>(ctx: &'a Context, view: &'a View) -> Result<Git<'a>> {
    let checkout = view.checkout.as_ref().context(
        "flow works in git worktrees; run `git init` in the project and make a first commit",
    )?;
    Ok(Git { env: ctx.env(), checkout })
}

pub(super) fn open<'a>(
    ctx: &'a Context,
    store: &'a Store,
    view: &'a View,
    config: &'a FlowConfig,
) -> Result<Box<dyn Forge + 'a>> {
    let git = git(ctx, view)?;
    Ok(match config.tracker {
        TrackerKind::Github => Box::new(github::PullRequests {
            ctx,
            api: GithubApi::open(ctx, store, view, config)?,
            git,
            config,
        }),
        TrackerKind::Files | TrackerKind::Linear => {
            let is_ours =
                ctx.settings.project(view.scope()).is_some_and(|entry| entry.url.is_some());
            Box::new(local::Local { git, view, config, merges_by_push: is_ours })
        }
    })
}
