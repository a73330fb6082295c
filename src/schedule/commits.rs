//! `on: commit`: starts a task when commits land that it has not dealt with.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use git2::{Commit, Repository};
use glob::{MatchOptions, Pattern};
use rusqlite::params;

use super::runs::{self, Trigger};
use super::{Task, TaskId};
use crate::policy::View;
use crate::report::State;
use crate::source::git;
use crate::spec::Spec;
use crate::spec::task::CommitFilter;
use crate::store::{self, Store};
use crate::text::one_line;

/// How the committer's name begins in all that such a task commits. It survives a push, so that
/// no machine's task answers such a commit, and no two tasks answer each other.
const OWN_COMMITTER: &str = "dorkos task ";
const MOST_LISTED: usize = 20;

/// The commit that each branch is at.
pub type Tips = BTreeMap<String, String>;

pub(super) fn committer(task: &str) -> String {
    format!("{OWN_COMMITTER}{task}")
}

fn tips(view: &View) -> Result<Tips> {
    let Some(checkout) = &view.checkout else { return Ok(Tips::new()) };
    let (repo, mut tips) = (checkout.repository()?, Tips::new());
    let prefix = view.followed.as_ref().map_or("refs/heads/", |followed| followed.branch_prefix);
    for reference in repo.references_glob(&format!("{prefix}*"))?.flatten() {
        let name = String::from_utf8_lossy(&reference.name_bytes()[prefix.len()..]);
        // Those under `dork/` are the runs' own.
        tips.extend(
            reference
                .target()
                .filter(|_| !name.starts_with("dork/"))
                .map(|tip| (name.into(), tip.to_string())),
        );
    }
    // On a followed ref a commit lands when it is accepted.
    if let Some(followed) = &view.followed {
        tips.remove(&followed.name);
        tips.extend(followed.landed().map(|tip| (followed.name.clone(), tip.into())));
    }
    Ok(tips)
}

/// `None` if no task of the scope waits for commits.
pub fn tips_if_awaited(store: &Store, view: &View) -> Result<Option<Tips>> {
    let sql = "SELECT 1 FROM seen_tips CROSS JOIN tasks ON id = task WHERE scope = ?";
    store.row(sql, [view.scope().key()], |_| Ok(()))?.map(|()| tips(view)).transpose()
}

/// A task answers the commits that land while it is live, and none from before.
pub(super) fn arm(store: &Store, view: &View, id: TaskId, task: &Task) -> Result<()> {
    if task.state == State::Active
        && task.spec.as_ref().is_some_and(|spec| spec.on_commit.is_some())
    {
        store
            .change(
                "INSERT OR IGNORE INTO seen_tips (task, tips) VALUES (?, ?)",
                params![id.0, serde_json::to_string(&tips(view)?)?],
            )
            .map(drop)
    } else {
        store.change("DELETE FROM seen_tips WHERE task = ?", [id.0]).map(drop)
    }
}

/// Queues a run of each task that new commits match. One that is running keeps them for afterwards.
pub fn fire(store: &Store, view: &View) -> Result<()> {
    let sql = "SELECT id, file, tips FROM seen_tips CROSS JOIN tasks ON id = task WHERE scope = ?";
    let armed = store.rows(sql, [view.scope().key()], |row| {
        Ok((TaskId(row.get(0)?), row.get::<_, String>(1)?, store::json::<Tips>(row, "tips")?))
    })?;
    let Some(checkout) = view.checkout.as_ref().filter(|_| !armed.is_empty()) else {
        return Ok(());
    };
    let (repo, now) = (checkout.repository()?, tips(view)?);
    let below = view.scope().root().strip_prefix(&checkout.top)?;
    for (id, file, seen) in armed.into_iter().filter(|(_, _, seen)| *seen != now) {
        let Some(Spec::Skill(skill)) = view.declared().get(&file).and_then(|file| file.spec())
        else {
            continue;
        };
        let Some(filter) = skill.task.as_ref().and_then(|spec| spec.on_commit.as_ref()) else {
            continue;
        };
        let usual = view.followed.as_ref().map(|followed| followed.name.as_str()).or(view.branch());
        let is_watched = |branch: &str| {
            if filter.branches.is_empty() {
                usual == Some(branch)
            } else {
                matches(&filter.branches, branch.as_ref())
            }
        };
        let mut landed = Vec::new();
        for (branch, tip) in
            now.iter().filter(|(branch, tip)| seen.get(*branch) != Some(tip) && is_watched(branch))
        {
            let mut walk = repo.revwalk()?;
            walk.push(repo.revparse_single(tip)?.id())?;
            // A new branch brings only what no other had. A tip may be gone after a force push.
            for (_, old) in
                seen.iter().filter(|(other, _)| *other == branch || !seen.contains_key(branch))
            {
                let _ = repo.revparse_single(old).and_then(|old| walk.hide(old.id()));
            }
            let commits = walk
                .flatten()
                .filter_map(|id| repo.find_commit(id).ok())
                .filter(|commit| counts(&repo, commit, filter, below));
            landed.extend(commits.take(MOST_LISTED).map(|commit| {
                let subject = one_line(
                    &String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()),
                    120,
                );
                format!("{} on {branch}: {subject}\n", git::short(&commit.id().to_string()))
            }));
        }
        store.atomically(|| {
            if !landed.is_empty() {
                let Some(run) = runs::queue(store, id, Trigger::Commit, None)? else {
                    return Ok(());
                };
                store.change(
                    "UPDATE runs SET commits = ? WHERE id = ?",
                    params![landed.concat(), run.0],
                )?;
            }
            store
                .change(
                    "UPDATE seen_tips SET tips = ? WHERE task = ?",
                    params![serde_json::to_string(&now)?, id.0],
                )
                .map(drop)
        })?;
    }
    Ok(())
}

fn matches(patterns: &[Pattern], name: &Path) -> bool {
    let by_part = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    patterns.iter().any(|pattern| pattern.matches_path_with(name, by_part))
}

/// A merge counts by the commits that it brings, not by itself.
fn counts(repo: &Repository, commit: &Commit<'_>, filter: &CommitFilter, project: &Path) -> bool {
    // A pattern that names a folder takes in all of it.
    let is_wanted = |file: &Path| {
        file.strip_prefix(project).is_ok_and(|file| {
            filter.paths.is_empty() || file.ancestors().any(|place| matches(&filter.paths, place))
        })
    };
    let touches = || {
        let before = commit.parents().next().and_then(|parent| parent.tree().ok());
        let diff = repo.diff_tree_to_tree(before.as_ref(), commit.tree().ok().as_ref(), None);
        diff.is_ok_and(|diff| {
            diff.deltas().any(|delta| delta.new_file().path().is_some_and(is_wanted))
        })
    };
    commit.parent_count() < 2
        && !commit.committer().name_bytes().starts_with(OWN_COMMITTER.as_bytes())
        && ((filter.paths.is_empty() && project == "") || touches())
}
