//! The checkout that we keep of a project that is given by URL. The person's own `git` does the work, with their credentials.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::context::Context;
use crate::policy::{View, follow};
use crate::source::{files, git};
use crate::spec::cadence;
use crate::spec::config::ProjectEntry;
use crate::store::Store;
use crate::text::one_line;

const DEFAULT_INTERVAL: Duration = Duration::from_mins(1);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(15);
const FETCH_PATIENCE: Duration = Duration::from_mins(2);

/// A URL, git's `host:path`, or a bare repository on this machine.
pub fn is_url(given: &str) -> bool {
    let path = Path::new(given);
    let is_bare = || path.join("HEAD").is_file() && path.join("objects").is_dir();
    if path.exists() { is_bare() } else { is_host_and_path(given) }
}

/// Git takes what has a colon before any slash for a remote.
pub fn is_host_and_path(given: &str) -> bool {
    given.split_once(':').is_some_and(|(host, _)| !host.contains('/'))
}

/// How long to wait after this many fetches in a row have failed.
pub fn pause(entry: &ProjectEntry, failures: u32) -> Duration {
    let interval = entry
        .interval
        .as_ref()
        .and_then(|written| cadence::parse_duration(written).ok())
        .map_or(DEFAULT_INTERVAL, |interval| interval.unsigned_abs());
    interval.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACK_OFF.max(interval))
}

/// Clones or fetches. A failure is also kept for `status`, and changes nothing else.
pub fn fetch(ctx: &Context, store: &Store, entry: &ProjectEntry) -> Result<()> {
    let Some((url, top)) = entry.url.as_ref().zip(ctx.home.checkout_of(entry)) else {
        return Ok(());
    };
    let holder =
        ctx.home.private_folder(top.parent().context("a checkout lies in the home folder")?)?;
    let _lock = files::lock_folder(&holder)?;
    let fetched = if top.join(".git").exists() {
        let args = [
            "fetch",
            "--quiet",
            "--force",
            "--prune",
            "--tags",
            "--no-recurse-submodules",
            "origin",
        ];
        git::command(ctx.env(), &top, args)
            .and_then(|command| git::output(command, FETCH_PATIENCE))
            .map(drop)
    } else {
        clone(ctx, url, &holder, &top)
    };
    let fault = fetched.err().map(|error| {
        let said = ctx.settings.secrets().hide_values(&format!("{error:#}"));
        // After a blank line, git gives only stock advice.
        let cause = said.split("\n\n").next().unwrap_or_default();
        format!("its remote cannot be reached ({})", one_line(cause, 270))
    });
    follow::record_fetch(store, &ctx.settings.scope_of(entry), entry, fault.clone())?;
    fault.map_or(Ok(()), |fault| Err(anyhow::anyhow!(fault)))
}

/// Nothing is checked out until a commit has passed, and a clone that is cut short is never seen.
fn clone(ctx: &Context, url: &str, holder: &Path, top: &Path) -> Result<()> {
    let staged = files::staging_file(holder);
    files::remove_tree(&staged)?;
    let args =
        ["clone", "--quiet", "--no-checkout", "--no-hardlinks", "--origin=origin", "--", url]
            .map(OsStr::new);
    git::run(ctx.env(), holder, args.into_iter().chain([staged.as_os_str()]))?;
    std::fs::create_dir_all(top)?;
    std::fs::rename(staged.join(".git"), top.join(".git"))?;
    Ok(files::remove_tree(&staged)?)
}

/// Brings the working tree of a checkout of ours to the live commit, and says whether it moved.
/// What runs does not depend on that, so a failure is only logged.
pub fn check_out(ctx: &Context, view: &View) -> bool {
    let is_ours = ctx.settings.project(view.scope()).is_some_and(|entry| entry.url.is_some());
    let Some((checkout, live)) = view.checkout.as_ref().zip(view.revision()).filter(|_| is_ours)
    else {
        return false;
    };
    let has_files = checkout.git_dir.join("index").exists();
    if has_files && checkout.commit.as_deref() == Some(live) {
        return false;
    }
    let git = |args: &[&str]| git::run(ctx.env(), &checkout.top, args);
    let switch = || git(&["checkout", "--quiet", "--detach", live]);
    // An agent's notes, a tracker item or a projection may stand in the way. They are put aside, not lost.
    let put_aside = |_| {
        let (incoming, local) = (
            git(&["diff", "--name-only", "--no-renames", "-z", "HEAD", live])?,
            git(&["ls-files", "--modified", "--others", "-z"])?,
        );
        let in_the_way: Vec<_> = local
            .split_terminator('\0')
            .filter(|file| incoming.split('\0').any(|changed| changed == *file))
            .collect();
        anyhow::ensure!(!in_the_way.is_empty(), "git will not check it out");
        let stash = [
            "--literal-pathspecs",
            "-c",
            "user.name=dorkos",
            "-c",
            "user.email=dorkos@localhost",
            "stash",
            "push",
            "--all",
            "--",
        ];
        git(&[&stash, &in_the_way[..]].concat())?;
        tracing::warn!(
            "{} changed both here and in the commit; `git stash list` in {} has what was here",
            in_the_way.join(", "),
            checkout.top.display()
        );
        switch()
    };
    switch()
        .or_else(put_aside)
        .inspect_err(|error| {
            tracing::warn!(
                "cannot check out {} in {}: {error:#}",
                git::short(live),
                checkout.top.display()
            )
        })
        .is_ok()
}
