//! Review in a pull request, with its reviews and checks.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::{Value, json};
use ureq::http::Method;

use super::merging::Git;
use super::{CheckState, Fate, Forge, Merge, Proposal, Review};
use crate::context::Context;
use crate::flow::record::Record;
use crate::flow::tracker::{Comment, GithubApi, signed};
use crate::runtime::event::{number, string};
use crate::spec::flow::FlowConfig;
use crate::text::{one_line, uri_path};

/// Checks take a moment to appear after a push. A commit that has none by then is taken to have none.
const CHECKS_APPEAR: SignedDuration = SignedDuration::from_mins(2);

pub(super) struct PullRequests<'a> {
    pub ctx: &'a Context,
    pub api: GithubApi<'a>,
    pub git: Git<'a>,
    pub config: &'a FlowConfig,
}

/// Reviews are numbered apart from comments.
fn review_id(review: &Value) -> String {
    format!("review {}", review["id"])
}

impl PullRequests<'_> {
    fn checks(&self, record: &Record, head: &str) -> Result<CheckState> {
        let runs = self.api.all(&format!("/commits/{head}/check-runs"), Some("check_runs"))?;
        let statuses = self.api.all(&format!("/commits/{head}/status"), Some("statuses"))?;
        let passes = |run: &&Value| {
            ["success", "neutral", "skipped"].iter().any(|fine| run["conclusion"] == *fine)
        };
        let failed_runs =
            runs.iter().filter(|run| run["status"] == "completed" && !passes(run)).map(|run| {
                let output =
                    ["title", "summary", "text"].map(|key| string(&run["output"][key])).join(" ");
                format!(
                    "{}: {}. {}\n",
                    string(&run["name"]),
                    string(&run["conclusion"]),
                    one_line(&output, 2000)
                )
            });
        let failed_statuses = statuses
            .iter()
            .filter(|status| status["state"] == "failure" || status["state"] == "error");
        let failures: String = failed_runs
            .chain(failed_statuses.map(|status| {
                format!("{}: {}\n", string(&status["context"]), string(&status["description"]))
            }))
            .collect();
        let is_pending = runs.iter().any(|run| run["status"] != "completed")
            || statuses.iter().any(|status| status["state"] == "pending");
        let may_appear = runs.is_empty()
            && statuses.is_empty()
            && record.head_seen.as_ref().is_none_or(|(seen, at)| {
                seen != head || self.ctx.now().duration_since(*at) < CHECKS_APPEAR
            });
        Ok(match failures.is_empty() {
            _ if is_pending || may_appear => CheckState::Pending,
            true => CheckState::Passed,
            false => CheckState::Failed(failures),
        })
    }

    /// A review with its notes. The code that they are about is quoted, so that it passes for no command.
    fn text_of(&self, path: &str, review: &Value) -> Result<String> {
        let notes = self.api.all(&format!("{path}/reviews/{}/comments", review["id"]), None)?;
        let notes = notes.iter().map(|note| {
            let code = format!("{}:\n{}", string(&note["path"]), string(&note["diff_hunk"]));
            format!("\n\n> {}\n\n{}", code.replace('\n', "\n> "), string(&note["body"]))
        });
        Ok(string(&review["body"]) + &notes.collect::<String>())
    }

    /// The reviews that only comment, which is all that GitHub allows on one's own pull request.
    fn remarks(&self, path: &str, all: &[Value], head: &str) -> Result<Vec<Comment>> {
        let mut remarks = Vec::new();
        for review in all.iter().filter(|review| review["state"] == "COMMENTED") {
            if !self.api.is_trusted(&review["user"])? {
                continue;
            }
            let remark = self.api.comment_of(review, self.text_of(path, review)?)?;
            if review["commit_id"] == head || !remark.said().approves() {
                remarks.push(Comment { id: review_id(review), ..remark });
            }
        }
        Ok(remarks)
    }

    fn verdicts(&self, path: &str, all: &[Value]) -> Result<Vec<Review>> {
        // A later verdict replaces the same person's earlier one, and a mere comment does not.
        let latest: BTreeMap<_, _> = all
            .iter()
            .filter(|review| review["state"] != "COMMENTED" && review["state"] != "PENDING")
            .map(|review| (string(&review["user"]["login"]), review))
            .collect();
        let mut reviews = Vec::new();
        for (author, review) in
            latest.into_iter().filter(|(_, review)| review["state"] != "DISMISSED")
        {
            if !self.api.is_trusted(&review["user"])? {
                continue;
            }
            let objection = (review["state"] != "APPROVED").then(|| self.text_of(path, review));
            reviews.push(Review {
                id: review_id(review),
                author,
                commit: string(&review["commit_id"]),
                objection: objection.transpose()?,
            });
        }
        Ok(reviews)
    }
}

impl Forge for PullRequests<'_> {
    fn base(&self) -> Result<String> {
        self.config
            .connection
            .base_branch
            .clone()
            .map_or_else(|| Ok(string(&self.api.get("")?["default_branch"])), Ok)
    }

    fn tip(&self, branch: &str) -> Result<String> {
        self.git.fetch(branch)
    }

    fn offer(&self, record: &mut Record, head: &str, title: &str, text: &str) -> Result<String> {
        self.git.run(&[
            "push",
            "--quiet",
            "origin",
            &format!("{head}:refs/heads/{}", record.branch),
        ])?;
        let (owner, body) = (
            self.api.repository.split('/').next().unwrap_or_default(),
            format!("For #{}.\n\n{}", record.item, signed(text, &self.api.marker)),
        );
        let pull = match self
            .api
            .all(
                &format!(
                    "/pulls?state=open&head={}",
                    uri_path(&format!("{owner}:{}", record.branch))
                ),
                None,
            )?
            .first()
        {
            Some(open) => self.api.write(
                Method::PATCH,
                &format!("/pulls/{}", open["number"]),
                json!({ "body": body }),
            )?,
            None => self.api.write(
                Method::POST,
                "/pulls",
                json!({ "title": title, "head": record.branch, "base": record.base, "body": body }),
            )?,
        };
        record.pull = Some(number(&pull["number"]));
        Ok(string(&pull["html_url"]))
    }

    fn look(&self, record: &Record) -> Result<Proposal> {
        let Some(number) = record.pull else {
            return Ok(Proposal { checks: CheckState::Unrun, ..Proposal::default() });
        };
        let path = format!("/pulls/{number}");
        let pull = self.api.get(&path)?;
        let head = string(&pull["head"]["sha"]);
        if pull["state"] != "open" {
            return Ok(Proposal {
                head,
                fate: if pull["merged"] == true { Fate::Merged } else { Fate::Closed },
                ..Proposal::default()
            });
        }
        let reviews = self.api.all(&format!("{path}/reviews"), None)?;
        let mut comments = self.api.comments(&number.to_string())?;
        comments.extend(self.remarks(&path, &reviews, &head)?);
        comments.sort_by_key(|comment| comment.at);
        Ok(Proposal {
            checks: self.checks(record, &head)?,
            reviews: self.verdicts(&path, &reviews)?,
            comments,
            head,
            fate: Fate::Open,
        })
    }

    fn rerun_checks(&self, _: &mut Record, head: &str) -> Result<bool> {
        let path = format!("/actions/runs?head_sha={head}");
        // Actions has a permission of its own, which a token can do without.
        if [403, 404].contains(&self.api.ask(Method::GET, &path, None)?.status) {
            return Ok(false);
        }
        let runs = self.api.all(&path, Some("workflow_runs"))?;
        let mut was_asked = false;
        for run in runs.iter().filter(|run| {
            ["failure", "timed_out", "cancelled"].iter().any(|bad| run["conclusion"] == *bad)
        }) {
            was_asked |= self
                .api
                .ask(
                    Method::POST,
                    &format!("/actions/runs/{}/rerun-failed-jobs", run["id"]),
                    Some(&json!({})),
                )?
                .status
                == 201;
        }
        Ok(was_asked)
    }

    fn merge(&self, record: &Record, commit: &str, _: &str) -> Result<Merge> {
        let repository = self.api.get("")?;
        let methods = [
            ("merge", "allow_merge_commit"),
            ("squash", "allow_squash_merge"),
            ("rebase", "allow_rebase_merge"),
        ];
        let method = methods
            .into_iter()
            .find(|(_, allowed)| repository[allowed] != false)
            .map_or("merge", |(method, _)| method);
        let path = format!("/pulls/{}", record.pull.unwrap_or_default());
        let reply = self.api.ask(
            Method::PUT,
            &format!("{path}/merge"),
            Some(&json!({ "sha": commit, "merge_method": method })),
        )?;
        let is_merged = |pull: Value| pull["merged"] == true && pull["head"]["sha"] == commit;
        Ok(match reply.status {
            // An earlier try went through, and its answer was lost.
            405 if is_merged(self.api.get(&path)?) => Merge::Done,
            409 => Merge::Later("the pull request moved as it was being merged".into()),
            405 | 422 => Merge::Refused(string(&reply.body["message"])),
            _ => self.api.accepted(reply, "the merge").map(|_| Merge::Done)?,
        })
    }
}
