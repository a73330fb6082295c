//! The list of projects that the daemon watches.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use super::{remote, scope_at};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, audit, config, follow};
use crate::source::git::{self, Checkout};
use crate::source::{Scope, files};
use crate::spec::config::ProjectEntry;
use crate::store::Store;

/// How a project is to be taken. What is `None` stays as it is for one that is registered already.
#[derive(Debug, Default)]
pub struct Terms {
    pub trust: Option<bool>,
    /// `Some(None)` goes back to the working tree.
    pub reference: Option<Option<String>>,
    pub require_signed: Option<bool>,
    pub folder: Option<PathBuf>,
    pub interval: Option<String>,
}

/// Registers a folder or a git URL, or changes its terms. Trust covers one branch: the followed one, or else the one checked out now.
pub fn add(ctx: &Context, actor: Actor, source: &Path, terms: Terms) -> Result<ProjectEntry> {
    actor.require(Operation::ChooseProjects)?;
    let folder = terms
        .folder
        .map(|folder| {
            folder.components().filter(|part| part.as_os_str() != ".").collect::<PathBuf>()
        })
        .filter(|folder| folder != "");
    let named = match source.to_str().filter(|given| remote::is_url(given)) {
        Some(_) if source.exists() => ProjectEntry {
            url: Some(source.canonicalize()?.to_string_lossy().into()),
            folder,
            ..Default::default()
        },
        Some(url) => ProjectEntry { url: Some(url.into()), folder, ..Default::default() },
        None if folder.is_some() => {
            refuse!("--folder goes with a URL; on this machine, give the project's own folder")
        }
        None => {
            ProjectEntry { path: Some(scope_at(ctx, source)?.root().into()), ..Default::default() }
        }
    };
    let project = ctx.settings.scope_of(&named);
    let before = ctx.settings.project(&project);
    let mut entry = before.cloned().unwrap_or(named);
    let was_followed = entry.reference.clone();
    entry.reference = terms.reference.unwrap_or(entry.reference);
    entry.interval = terms.interval.or(entry.interval);
    entry.require_signed = terms.require_signed.unwrap_or(entry.require_signed);
    // Trust in one branch is none in another.
    entry.trust = terms.trust.unwrap_or(entry.trust && was_followed == entry.reference);
    entry.trusted_branch = match (entry.trust && entry.followed().is_none(), terms.trust) {
        (false, _) => None,
        (true, None) => entry.trusted_branch,
        (true, Some(_)) => Some(
            Checkout::of(project.root())?
                .and_then(|checkout| checkout.branch)
                .context("trust covers one git branch, and none is checked out there")?,
        ),
    };
    check_source(ctx, &project, &entry, before.is_none())?;
    if before != Some(&entry) {
        config::change(
            ctx,
            actor,
            ["projects", &format!("registered {}", json!(entry))],
            |file| {
                file.remove_items(&["projects"], |listed| is_entry_for(ctx, listed, &project));
                file.push(&["projects"], &json!(entry))
            },
        )?;
    }
    Ok(entry)
}

/// A slip in the URL or the ref shows now, rather than as a project that never runs.
fn check_source(ctx: &Context, project: &Scope, entry: &ProjectEntry, is_new: bool) -> Result<()> {
    let Some(name) = entry.followed() else {
        anyhow::ensure!(
            project.is_present(),
            "{} has no .dork or .agents folder; run `dorkos init` there",
            project.root().display()
        );
        return Ok(());
    };
    let own = ctx.home.checkout_of(entry);
    if let Err(error) = remote::fetch(ctx, &Store::open(ctx)?, entry)
        && is_new
    {
        return Err(error.context("nothing was registered"));
    }
    let checkout = Checkout::of(own.as_deref().unwrap_or(project.root()))?.with_context(|| {
        format!("{} is not under git, so it has no ref to follow", project.root().display())
    })?;
    let has_commits = checkout.repository()?.references()?.next().is_some();
    if has_commits && follow::tip(entry, &checkout).is_none() {
        bail!("`{name}` is no branch or tag there; nothing was changed");
    }
    Ok(())
}

/// The registered project with this folder, name or URL.
pub fn find(ctx: &Context, given: &Path) -> Result<Scope> {
    let by_path = files::resolve(&std::path::absolute(given)?);
    let is_url = |entry: &ProjectEntry| {
        entry.url.as_ref().is_some_and(|url| given == url || by_path == Path::new(url))
    };
    let mut matching: Vec<_> = ctx
        .settings
        .projects()
        .filter(|(scope, entry)| given == scope.name() || is_url(entry))
        .map(|(scope, _)| scope)
        .collect();
    matching.dedup();
    match matching.len() {
        _ if ctx.settings.project(&Scope::project(&by_path)).is_some() => {
            Ok(Scope::project(&by_path))
        }
        1 => Ok(matching.remove(0)),
        0 => refuse!("{} is not a registered project; see `dorkos project list`", given.display()),
        _ => refuse!(
            "several projects answer to {}; give the path, from `dorkos project list`",
            given.display()
        ),
    }
}

/// Its files stay as they are.
pub fn remove(ctx: &Context, actor: Actor, project: &Scope) -> Result<()> {
    actor.require(Operation::ChooseProjects)?;
    config::change(
        ctx,
        actor,
        ["projects", &format!("unregistered {}", project.root().display())],
        |file| {
            file.remove_items(&["projects"], |listed| is_entry_for(ctx, listed, project));
            Ok(())
        },
    )?;
    follow::forget(&Store::open(ctx)?, project)
}

fn is_entry_for(ctx: &Context, listed: &Value, project: &Scope) -> bool {
    serde_json::from_value(listed.clone())
        .is_ok_and(|entry| ctx.settings.scope_of(&entry) == *project)
}

/// Holds a followed project at a revision, or with `None` lets it go on. Returns the commit.
pub fn pin(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    project: &Scope,
    revision: Option<&str>,
) -> Result<Option<String>> {
    actor.require(Operation::Pin)?;
    let commit = follow::pin(ctx, store, project, revision)?;
    let detail = commit
        .as_ref()
        .map_or("unpinned".into(), |commit| format!("pinned to {}", git::short(commit)));
    audit::append_for(
        ctx,
        store,
        actor,
        audit::Kind::Setting,
        &format!("project {}", project.name()),
        &detail,
    )
    .map(|()| commit)
}
