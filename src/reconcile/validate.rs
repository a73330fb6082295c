//! Checks files without acting on them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use crate::context::Home;
use crate::diagnostic::Diagnostic;
use crate::settings::Environment;
use crate::source::git::{self, Checkout};
use crate::source::{Desired, RelPath, Scope, Snapshot, Tree, Want, desired, files, layout};
use crate::spec::FileKind;

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// How many files were checked.
    pub files: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl Findings {
    pub fn errors(&self) -> usize {
        self.diagnostics.iter().filter(|found| found.is_error()).count()
    }

    fn add_scope(&mut self, scope: &Scope) {
        self.add(&Desired::load(scope, Want::everything));
    }

    fn add(&mut self, desired: &Desired) {
        self.files += desired.files().count();
        self.diagnostics.extend(desired.diagnostics());
    }
}

pub fn scopes(scopes: impl IntoIterator<Item = Scope>) -> Findings {
    let mut findings = Findings::default();
    scopes.into_iter().for_each(|scope| findings.add_scope(&scope));
    findings
}

/// The projects in a folder of a repository, tracked or not, less what git ignores.
pub fn projects_below(home: &Home, env: &Environment, folder: &Path) -> Result<BTreeSet<Scope>> {
    if Checkout::of(folder)?.is_none() {
        return Ok(BTreeSet::new());
    }
    let args = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--",
        "*/.dork/*",
        "*/.agents/*",
    ];
    let (folder, never) = (files::resolve(folder), crate::project::never_projects(home, env));
    let project_of = |file: &str| {
        let below =
            Path::new(file).iter().take_while(|name| *name != ".dork" && *name != ".agents");
        Scope::project(&folder.iter().chain(below).collect::<PathBuf>())
    };
    let mut projects: BTreeSet<_> =
        git::run(env, &folder, args)?.split_terminator('\0').map(project_of).collect();
    projects
        .retain(|project| project.is_present() && !never.iter().any(|path| path == project.root()));
    Ok(projects)
}

/// Checks what git is about to commit: this project, or with none, each project in the repository.
pub fn staged(env: &Environment, folder: &Path, project: Option<Scope>) -> Result<Findings> {
    let checkout = Checkout::of(folder)?
        .with_context(|| format!("{} is not under git, so nothing is staged", folder.display()))?;
    let index = Snapshot::of_index(env, &checkout)?;
    let projects = project.map_or_else(
        || index.staged_projects().iter().map(|root| Scope::project(root)).collect(),
        |project| vec![project],
    );
    let (tree, mut findings) = (Tree::Git(index.into()), Findings::default());
    projects.iter().for_each(|project| {
        findings.add(&Desired::load_from(
            tree.clone(),
            project,
            Want::everything,
            RelPath::EVERYTHING,
        ))
    });
    Ok(findings)
}

/// What `validate` would say of one file, were it saved with this text; `None` if it is none of ours.
pub fn unsaved(home: &Home, path: &Path, text: &str) -> Option<(FileKind, Vec<Diagnostic>)> {
    let tree = Tree::Edited((path.to_owned(), text.to_owned()).into());
    let Some((scope, file, kind)) = layout::locate(home.root(), path) else {
        let kind = layout::kind_in_place(path)?;
        return Some((kind, desired::load_from(&tree, kind, path)?.loaded.diagnostics));
    };
    // Some faults show only between files, and for those it is enough that the others exist.
    let neighbours: &[&str] = match kind {
        FileKind::FlowItem => &[layout::FLOW_ITEMS],
        FileKind::FlowConfig => &layout::FLOW_CONFIG_FOLDERS,
        _ => &[],
    };
    let paths = RelPath::outermost(neighbours.iter().copied().map(RelPath::new).chain([file]));
    let found = Desired::load_from(tree, &scope, |_| Want::Existence, &paths).diagnostics();
    Some((kind, found.into_iter().filter(|found| found.path == path).collect()))
}

/// Checks the given files, and whatever we would read in the given folders.
pub fn paths(home: &Home, paths: &[PathBuf]) -> Result<Findings> {
    let (mut findings, mut loose) = (Findings::default(), BTreeMap::new());
    for path in paths {
        let is_folder =
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir();
        let real = files::resolve(path);
        if real == home.root() {
            findings.add_scope(&home.scope());
        } else if Scope::project(&real).is_present() {
            findings.add_scope(&Scope::project(&real));
        } else if is_folder {
            search(&real, &mut loose, &mut findings);
        } else {
            // A link's own name says what it is, whatever it leads to.
            let absolute = std::path::absolute(path)?;
            let named = files::resolve(absolute.parent().unwrap_or(&absolute))
                .join(absolute.file_name().unwrap_or_default());
            let kind = layout::kind_by_name(&named).with_context(|| {
                format!("{} is not a file that dorkos reads; it goes by names such as SKILL.md, agent.json and config.json", path.display())
            })?;
            loose.insert(named, kind);
        }
    }
    let checked: Vec<_> =
        loose.par_iter().filter_map(|(path, kind)| desired::load_file(*kind, path)).collect();
    findings.files += checked.len();
    findings.diagnostics.extend(checked.into_iter().flat_map(|file| file.loaded.diagnostics));
    Ok(findings)
}

fn search(folder: &Path, found: &mut BTreeMap<PathBuf, FileKind>, findings: &mut Findings) {
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || ![".git", "node_modules", "target", ".state"]
                .iter()
                .any(|name| entry.file_name() == *name)
    };
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_searched) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => {
                // A linked skill folder counts, but links are not followed any further.
                let is_linked_folder = entry.path_is_symlink() && entry.path().is_dir();
                let path = if is_linked_folder {
                    files::resolve(entry.path()).join("SKILL.md")
                } else {
                    entry.path().to_owned()
                };
                // Deep in a tree, a name such as `config.json` may be any program's.
                let kind = if entry.depth() == 1 {
                    layout::kind_by_name(&path)
                } else {
                    layout::kind_in_place(&path)
                };
                found.extend(kind.map(|kind| (path, kind)));
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                findings.diagnostics.push(desired::unreadable(&path, &error.into()));
            }
        }
    }
}
