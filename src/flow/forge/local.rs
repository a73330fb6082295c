//! Review on a branch of the person's own repository, with `ci.command` for checks.

use anyhow::{Context as _, Result};

use super::merging::Git;
use super::{CheckState, Fate, Forge, Merge, Proposal};
use crate::flow::record::Record;
use crate::policy::View;
use crate::source::git::{self, Checkout};
use crate::spec::flow::FlowConfig;

pub(super) struct Local<'a> {
    pub git: Git<'a>,
    pub view: &'a View,
    pub config: &'a FlowConfig,
    /// In a checkout of ours the base is the remote's branch.
    pub merges_by_push: bool,
}

impl Forge for Local<'_> {
    fn base(&self) -> Result<String> {
        let default_of_remote = || {
            self.git
                .run(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"])
                .ok()?
                .strip_prefix("origin/")
                .map(Into::into)
        };
        let usual = match self.view.followed.as_ref().map(|followed| followed.name.as_str()) {
            Some("HEAD") if self.merges_by_push => default_of_remote(),
            followed => followed.or(self.view.branch()).map(Into::into),
        };
        self.config.connection.base_branch.clone().or(usual).context(
            "no branch is checked out to merge into; check one out, or set `connection.baseBranch`",
        )
    }

    fn tip(&self, branch: &str) -> Result<String> {
        if self.merges_by_push && !branch.starts_with("dork/") {
            return self.git.fetch(branch);
        }
        self.git.branch_tip(branch).with_context(|| format!("there is no branch {branch} with a commit; make one, or set `connection.baseBranch`"))
    }

    fn offer(&self, record: &mut Record, _: &str, _: &str, _: &str) -> Result<String> {
        Ok(format!(
            "`git diff {}...{}` in {}",
            record.base,
            record.branch,
            self.git.checkout.top.display()
        ))
    }

    fn look(&self, record: &Record) -> Result<Proposal> {
        let base = self.tip(&record.base)?;
        // The person may have merged the branch and deleted it.
        let (tip, offered) = (self.git.branch_tip(&record.branch), record.offered.clone());
        let head = tip.clone().or(offered).unwrap_or_default();
        let fate = match tip {
            _ if record.offered.is_some() && self.git.checkout.is_ancestor(&head, &base) => {
                Fate::Merged
            }
            Some(_) => Fate::Open,
            None => Fate::Closed,
        };
        let checks = match (&self.config.ci.command, &record.checked) {
            (None, _) => CheckState::Passed,
            (Some(command), Some(checked))
                if (&checked.commit, &checked.command) == (&head, command) =>
            {
                checked.failure.clone().map_or(CheckState::Passed, CheckState::Failed)
            }
            (Some(_), _) => CheckState::Unrun,
        };
        Ok(Proposal { head, fate, checks, ..Proposal::default() })
    }

    fn rerun_checks(&self, record: &mut Record, _: &str) -> Result<bool> {
        record.checked = None;
        Ok(true)
    }

    fn merge(&self, record: &Record, commit: &str, message: &str) -> Result<Merge> {
        let (base, name) = (self.tip(&record.base)?, format!("refs/heads/{}", record.base));
        let merged = self.git.merged(&base, commit, message)?;
        let later =
            |error: anyhow::Error| Merge::Later(crate::text::one_line(&format!("{error:#}"), 300));
        if self.merges_by_push {
            return Ok(self
                .git
                .run(&["push", "--quiet", "origin", &format!("{merged}:{name}")])
                .map_or_else(|error| Merge::Refused(format!("{error:#}")), |_| Merge::Done));
        }
        let Some(folder) = self.git.home_of(&record.base)? else {
            // Only if the branch is still where the merge was worked out from.
            return Ok(self
                .git
                .run(&[
                    "update-ref",
                    "-m",
                    &format!("flow: merge {}", git::short(commit)),
                    &name,
                    &merged,
                    &base,
                ])
                .map_or_else(later, |_| Merge::Done));
        };
        Ok(match Checkout::of(&folder)?.and_then(|checkout| checkout.unfinished()) {
            Some(work) => Merge::Later(format!("{work} is under way in {}", folder.display())),
            None => self.git.fast_forward(&folder, &merged).map_or_else(later, |()| Merge::Done),
        })
    }
}
