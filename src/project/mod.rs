//! Setting a folder up as a project, and the list of projects that the daemon watches.

mod registry;
pub mod remote;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
pub use registry::{Terms, add, find, lookup, pin, remove};

use crate::context::{Context, Home};

use crate::settings::Environment;
use crate::source::files::{self, Mode};

use crate::source::{Scope, layout, state_folder};
use crate::spec::agent;

use crate::{harness, text};

/// The home folder, the registered projects and `others`.
pub fn scopes(ctx: &Context, others: impl IntoIterator<Item = Scope>) -> BTreeSet<Scope> {
    let never = never_projects(&ctx.home, ctx.env());
    let projects = ctx.settings.projects().map(|(scope, _)| scope).chain(others);
    projects
        .filter(|scope| !never.iter().any(|path| path == scope.root()))
        .chain([ctx.home.scope()])
        .collect()
}

/// Folders whose `.dork` or `.agents` holds what belongs to the person, not to a project.
pub fn never_projects(home: &Home, env: &Environment) -> Vec<PathBuf> {
    let holds_home =
        home.root().parent().filter(|_| home.root().ends_with(".dork")).map(Path::to_owned);
    [env.user_home().map(|path| files::resolve(&path)), holds_home, Some(home.root().to_owned())]
        .into_iter()
        .flatten()
        .collect()
}

/// The project that a folder is, or is about to become.
pub fn scope_at(ctx: &Context, folder: &Path) -> Result<Scope> {
    let root =
        folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
    if never_projects(&ctx.home, ctx.env()).contains(&root) {
        bail!(
            "{} is your home folder, which is never a project; use the folder of a project",
            root.display()
        );
    }
    Ok(Scope::project(&root))
}

/// Writes whichever of a project's files are missing, and returns them.
pub fn init(ctx: &Context, folder: &Path) -> Result<(Scope, Vec<PathBuf>)> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let project = scope_at(ctx, folder)?;
    let name = Some(text::slug(project.name()))
        .filter(|slug| !slug.is_empty())
        .unwrap_or(project.name().into());
    let agent = crate::agent::new_file(
        ctx,
        &name,
        None,
        state_folder::schema_reference(layout::AGENT, &agent::SCHEMA),
    );
    crate::agent::ensure_dorkbot(ctx)?;
    let mut contents = vec![(layout::AGENT, agent.as_str())];
    // An agent that is already there may rely on having no SOUL.md, for its `persona` to count.
    if !project.path(layout::AGENT).exists() {
        contents.push((
            layout::SOUL,
            "You look after this project. Follow its conventions, and keep each change small.\n",
        ));
        contents.push((
            layout::NOPE,
            "- Never push, publish or deploy.\n- Never read or print secrets.\n",
        ));
    }
    state_folder::refresh_schemas(&project)?;
    std::fs::create_dir_all(project.path(layout::SKILLS))?;
    let mut created = Vec::new();
    for (file, content) in contents {
        created.extend(
            files::create(&project.path(file), Mode::Shared, content)?.then(|| project.path(file)),
        );
    }
    created.extend(harness::create_manifest(&project)?.then(|| project.path(layout::MANIFEST)));
    Ok((project, created))
}
