//! The list of projects that the daemon watches.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use super::{remote, scope_at};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, audit, config, follow};
use crate::settings::Settings;
use crate::source::git::{self, Checkout};
use crate::source::{Scope, Snapshot, Tree, files};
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
    let named = entry_for(ctx, source, terms.folder.as_deref())?;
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
    let store = Store::open(ctx)?;
    if let Some(before) = before {
        follow::require_pin_survives(&store, &project, before, &entry)?;
    }
    // A checkout that was there already may hold the branches of earlier runs.
    let fresh_checkout = ctx
        .home
        .checkout_of(&entry)
        .and_then(|top| Some(top.parent()?.to_owned()))
        .filter(|holder| before.is_none() && !holder.exists());
    let registered = check_source(ctx, &store, &project, &entry, before).and_then(|()| {
        if before == Some(&entry) { Ok(()) } else { save(ctx, actor, &project, &entry) }
    });
    if let (Err(_), Some(holder)) = (&registered, fresh_checkout) {
        files::remove_tree(&holder)?;
        follow::forget(&store, &project)?;
    }
    registered.map(|()| entry)
}

/// A bare entry for the project that a folder or a URL stands for.
fn entry_for(ctx: &Context, source: &Path, folder: Option<&Path>) -> Result<ProjectEntry> {
    let url: String = match source.to_str().filter(|given| remote::is_url(given)) {
        Some(_) if source.exists() => source.canonicalize()?.to_string_lossy().into(),
        Some(url) => url.into(),
        None if folder.is_some() => {
            refuse!("--folder goes with a URL; on this machine, give the project's own folder")
        }
        None => {
            let path = Some(scope_at(ctx, source)?.root().into());
            return Ok(ProjectEntry { path, ..Default::default() });
        }
    };
    let registered: Vec<_> =
        ctx.config().projects.iter().filter(|entry| entry.url.as_ref() == Some(&url)).collect();
    let folder = match (folder, &registered[..]) {
        (Some(given), _) => {
            Some(given.components().filter(|part| part.as_os_str() != ".").collect::<PathBuf>())
                .filter(|folder| folder != "")
        }
        (None, []) => None,
        (None, [only]) => only.folder.clone(),
        (None, _) => refuse!(
            "several projects come from that URL; say which with --folder, which is `.` for the top"
        ),
    };
    Ok(ProjectEntry { url: Some(url), folder, ..Default::default() })
}

fn save(ctx: &Context, actor: Actor, project: &Scope, entry: &ProjectEntry) -> Result<()> {
    config::change(ctx, actor, ["projects", &format!("registered {}", json!(entry))], |file| {
        file.remove_items(&["projects"], |listed| is_entry_for(ctx, listed, project));
        file.push(&["projects"], &json!(entry))
    })?;
    Ok(())
}

/// A slip in the URL, the ref or the folder shows now, rather than as a project that never runs.
fn check_source(
    ctx: &Context,
    store: &Store,
    project: &Scope,
    entry: &ProjectEntry,
    before: Option<&ProjectEntry>,
) -> Result<()> {
    let Some(name) = entry.followed() else {
        anyhow::ensure!(
            project.is_present(),
            "{} has no .dork or .agents folder; run `dorkos init` there",
            project.root().display()
        );
        return Ok(());
    };
    let own = ctx.home.checkout_of(entry);
    // A failure is recorded under the terms in force, since the new ones may yet be refused.
    if let Err(error) = remote::fetch(ctx, store, before.unwrap_or(entry))
        && before.is_none()
    {
        return Err(error.context("nothing was registered"));
    }
    let checkout = Checkout::of(own.as_deref().unwrap_or(project.root()))?.with_context(|| {
        format!("{} is not under git, so it has no ref to follow", project.root().display())
    })?;
    let Some(tip) = follow::tip(entry, &checkout) else {
        let has_commits = checkout.repository()?.references()?.next().is_some();
        if has_commits || !git2::Reference::is_valid_name(&format!("refs/heads/{name}")) {
            bail!("`{name}` is no branch or tag there; nothing was changed");
        }
        return Ok(());
    };
    if let Some(folder) = entry.folder.as_ref().filter(|_| before.is_none()) {
        anyhow::ensure!(
            Tree::Git(Snapshot::of_commit(&checkout, &tip)?.into()).is_folder(project.root()),
            "`{name}` has no folder {}; nothing was registered",
            folder.display()
        );
    }
    Ok(())
}

/// The registered project with this folder, name or URL.
pub fn find(ctx: &Context, given: &Path) -> Result<Scope> {
    match lookup(&ctx.settings, given)? {
        Some(project) => Ok(project),
        None => {
            refuse!("{} is not a registered project; see `dorkos project list`", given.display())
        }
    }
}

/// The same, with `None` if there is none.
pub fn lookup(settings: &Settings, given: &Path) -> Result<Option<Scope>> {
    let by_path = files::resolve(&std::path::absolute(given)?);
    if settings.project(&Scope::project(&by_path)).is_some() {
        return Ok(Some(Scope::project(&by_path)));
    }
    let is_url = |entry: &ProjectEntry| {
        entry.url.as_ref().is_some_and(|url| given == url || by_path == Path::new(url))
    };
    let mut matching: Vec<_> = settings
        .projects()
        .filter(|(scope, entry)| given == scope.name() || is_url(entry))
        .map(|(scope, _)| scope)
        .collect();
    matching.dedup();
    if matching.len() > 1 {
        refuse!(
            "several projects answer to {}; give the path, from `dorkos project list`",
            given.display()
        );
    }
    Ok(matching.pop())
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
