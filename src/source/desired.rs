//! Everything that one scope declares, loaded and checked, and kept current a path at a time.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::layout::{self, Found};
use super::{RelPath, Scope, Tree, files};
use crate::diagnostic::{Diagnostic, Severity};

use crate::spec::{self, FileKind, Loaded, Spec};

/// How much a caller needs to know of one kind of file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Nothing,
    Existence,
    Content,
}

impl Want {
    pub fn everything(_: FileKind) -> Self {
        Self::Content
    }

    pub fn content_if(wanted: bool) -> Self {
        if wanted { Self::Content } else { Self::Nothing }
    }
}

#[derive(Debug, Clone)]
pub struct File {
    pub kind: FileKind,
    pub loaded: Loaded,
    /// Whether this is a task, or would be if it loaded.
    pub is_task: bool,
}

impl File {
    pub fn spec(&self) -> Option<&Spec> {
        self.loaded.spec.as_ref()
    }

    pub fn is_skill(&self) -> bool {
        matches!(self.kind, FileKind::Skill | FileKind::Task)
    }
}

#[derive(Debug, Clone)]
pub struct Desired {
    pub scope: Scope,
    /// Whoever changes this must refresh whatever reads otherwise there.
    pub tree: Tree,
    want: fn(FileKind) -> Want,
    files: BTreeMap<RelPath, File>,
    unreadable: BTreeMap<RelPath, Diagnostic>,
}

impl Desired {
    pub fn empty(scope: &Scope, want: fn(FileKind) -> Want) -> Self {
        Self {
            scope: scope.clone(),
            tree: Tree::Disk,
            want,
            files: BTreeMap::new(),
            unreadable: BTreeMap::new(),
        }
    }

    pub fn load(scope: &Scope, want: fn(FileKind) -> Want) -> Self {
        Self::load_from(Tree::Disk, scope, want, RelPath::EVERYTHING)
    }

    /// Only what lies at or below `paths`.
    pub fn load_from(
        tree: Tree,
        scope: &Scope,
        want: fn(FileKind) -> Want,
        paths: &[RelPath],
    ) -> Self {
        let mut desired = Self { tree, ..Self::empty(scope, want) };
        desired.refresh(paths);
        desired
    }

    /// Whether the project is one at all in this tree.
    pub fn is_present(&self) -> bool {
        !self.scope.is_project() && self.scope.is_present()
            || [".dork", ".agents"]
                .iter()
                .any(|folder| self.tree.is_folder(&self.scope.path(folder)))
    }

    /// Makes the whole scope unknown, which is not the same as empty.
    pub fn unknown(scope: &Scope, why: &str) -> Self {
        let fault = Diagnostic::new(Severity::Error, scope.root(), "unreadable", why);
        Self {
            unreadable: [(RelPath::default(), fault)].into(),
            ..Self::empty(scope, Want::everything)
        }
    }

    /// Reads again whatever lies at or below `paths`, and nothing else. Returns the diagnostics
    /// that were not there before.
    pub fn refresh(&mut self, paths: &[RelPath]) -> Vec<Diagnostic> {
        let (mut candidates, mut before, mut fresh) = (Vec::new(), BTreeMap::new(), Vec::new());
        // Whether WORKFLOW.md is ours to read depends on flow being set up.
        let may_set_flow_up = paths.iter().any(|path| {
            !path.as_str().is_empty()
                && [layout::FLOW_PLUGIN, layout::FLOW_CONFIG_FOLDERS[1]]
                    .iter()
                    .any(|folder| path.overlaps(folder))
        });
        let workflow = (may_set_flow_up
            && !paths.iter().any(|path| path.as_str() == layout::WORKFLOW))
        .then(|| RelPath::new(layout::WORKFLOW));
        for path in paths.iter().chain(&workflow) {
            let stale: Vec<_> = self.under(path.as_str()).map(|(file, _)| file.clone()).collect();
            before.extend(stale.iter().filter_map(|file| self.files.remove_entry(file)));
            let known: Vec<_> = self
                .unreadable
                .extract_if(.., |folder, _| folder.is_under(path.as_str()))
                .collect();
            for (pattern, kind) in
                self.scope.layout().iter().filter(|(_, kind)| (self.want)(*kind) != Want::Nothing)
            {
                layout::walk_in(&self.tree, self.scope.root(), pattern, path, &mut |found| {
                    match found {
                        Found::Leaf(file) => candidates.push((file, *kind)),
                        Found::Folder(_) => {}
                        Found::Unreadable(folder, error) => {
                            let fault = unreadable(&self.scope.path(&folder), &error);
                            if self.unreadable.insert(folder, fault.clone()).is_none()
                                && !known.iter().any(|(_, old)| *old == fault)
                            {
                                fresh.push(fault);
                            }
                        }
                    }
                });
            }
        }
        let root = std::fs::File::open(self.scope.root()).ok();
        let read = |(file, kind)| self.read(root.as_ref(), &file, kind).map(|found| (file, found));
        // Starting threads costs more than reading a few dozen files.
        let found: Vec<_> = if candidates.len() > 300 {
            // In small batches, since the few files that need a schema compiled take far longer than the rest.
            candidates.into_par_iter().with_max_len(64).filter_map(read).collect()
        } else {
            candidates.into_iter().filter_map(read).collect()
        };
        for (path, file) in &found {
            let old = before.get(path).map_or(&[][..], |old: &File| &old.loaded.diagnostics);
            fresh.extend(
                file.loaded.diagnostics.iter().filter(|found| !old.contains(found)).cloned(),
            );
        }
        if self.files.is_empty() {
            self.files = found.into_iter().collect();
        } else {
            self.files.extend(found);
        }
        fresh
    }

    fn read(&self, root: Option<&std::fs::File>, file: &RelPath, kind: FileKind) -> Option<File> {
        let path = self.scope.path(file);
        let has_flow = || {
            [layout::FLOW_PLUGIN, layout::FLOW_CONFIG_FOLDERS[1]]
                .iter()
                .any(|folder| self.tree.is_folder(&self.scope.path(folder)))
        };
        // Other tools have a file of that name too.
        if (kind == FileKind::Workflow && !has_flow())
            || (kind == FileKind::Skill && self.shows_plugin_skill(file, &path))
        {
            return None;
        }
        // A plugin's skills are few, and one could claim another's name.
        let found = if (self.want)(kind) == Want::Existence
            && layout::package_of(file).is_none()
            && self.is_on_disk(&path)
        {
            let listed = File {
                kind,
                loaded: Loaded { spec: Some(Spec::Unread), diagnostics: Vec::new() },
                is_task: false,
            };
            // From the open root, the kernel has fewer names to look up.
            let found =
                rustix::fs::statat(root?, file.as_str(), rustix::fs::AtFlags::SYMLINK_NOFOLLOW);
            (!found.is_err_and(|error| files::is_absent(&error.into()))).then_some(listed)
        } else {
            load_from(&self.tree, kind, &path)
        };
        found.or_else(|| near_miss(&self.tree, kind, &path))
    }

    fn is_on_disk(&self, path: &Path) -> bool {
        match &self.tree {
            Tree::Disk => true,
            Tree::Edited(file) => file.0 != path,
            Tree::Git(_) => false,
        }
    }

    /// Whether a skill folder is just the link, or the copy, that shows a plugin's skill to the harnesses.
    fn shows_plugin_skill(&self, file: &RelPath, path: &Path) -> bool {
        let Some((package, name)) = layout::skill_name(file)
            .split_once("__")
            .filter(|_| layout::package_of(file).is_none())
        else {
            return false;
        };
        let plugin = self.scope.path(self.scope.plugins()).join(package);
        let is_link_to_plugin =
            |target: std::path::PathBuf| target.iter().any(|part| part == "plugins");
        path.parent().and_then(|folder| folder.read_link().ok()).is_some_and(is_link_to_plugin)
            || ["skills", ".dork/tasks"]
                .iter()
                .any(|folder| self.tree.is_folder(&plugin.join(folder).join(name)))
    }

    pub fn get(&self, file: &str) -> Option<&File> {
        self.files.get(file)
    }

    pub fn files(&self) -> impl Iterator<Item = (&RelPath, &File)> {
        self.files.iter()
    }

    /// The files at or below `folder`.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a RelPath, &'a File)> {
        let from_there = self.files.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
        from_there
            .take_while(move |(file, _)| file.as_str().starts_with(folder))
            .filter(move |(file, _)| file.is_under(folder))
    }

    pub fn of_kind(&self, kind: FileKind) -> impl Iterator<Item = (&RelPath, &File)> {
        self.files().filter(move |(_, file)| file.kind == kind)
    }

    /// Folders that could not be listed. What they hold is unknown, so nothing is removed for it.
    pub fn unreadable(&self) -> impl Iterator<Item = (&RelPath, &Diagnostic)> {
        self.unreadable.iter()
    }

    /// The faults of each file, and those that only show between files.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let own = self
            .files
            .values()
            .flat_map(|file| &file.loaded.diagnostics)
            .chain(self.unreadable.values());
        own.cloned().chain(self.flow_faults()).collect()
    }

    pub fn has_errors(&self) -> bool {
        self.files.values().any(|file| file.spec().is_none())
            || self.unreadable.values().any(Diagnostic::is_error)
            || self.flow_config_clash().is_some()
    }
}

/// Loads one file; `None` if there is none.
pub fn load_file(kind: FileKind, path: &Path) -> Option<File> {
    load_from(&Tree::Disk, kind, path)
}

pub fn load_from(tree: &Tree, kind: FileKind, path: &Path) -> Option<File> {
    let (loaded, is_task) = match tree.text(path) {
        Ok(text) => {
            let text = text?;
            let loaded = spec::load(kind, path, &text);
            let is_task = match &loaded.spec {
                Some(Spec::Skill(skill)) => skill.task.is_some(),
                _ => kind == FileKind::Skill && spec::skill::mentions_schedule(&text),
            };
            (loaded, is_task)
        }
        Err(error) if error.kind() == std::io::ErrorKind::Unsupported => {
            return Some(File {
                kind,
                loaded: Loaded {
                    spec: Some(Spec::Unread),
                    diagnostics: vec![unreadable(path, &error)],
                },
                is_task: false,
            });
        }
        Err(error) => (Loaded::failed(unreadable(path, &error)), false),
    };
    Some(File { kind, loaded, is_task: is_task || kind == FileKind::Task })
}

pub fn unreadable(path: &Path, error: &std::io::Error) -> Diagnostic {
    // It may be fine in a working tree, so it does not reject a commit.
    let severity = if error.kind() == std::io::ErrorKind::Unsupported {
        Severity::Warning
    } else {
        Severity::Error
    };
    let mut fault =
        Diagnostic::new(severity, path, "unreadable", format!("cannot read this: {error}"));
    fault.help(match error.kind() {
        std::io::ErrorKind::Unsupported => {
            "commit the file itself if it is to count where a ref is followed"
        }
        std::io::ErrorKind::InvalidData => "save the file as UTF-8",
        std::io::ErrorKind::FileTooLarge => "move long content into files of its own",
        _ => "check that it is an ordinary file or folder that you may read",
    });
    fault
}

/// What stands near a file that is not there, and deserves a word rather than silence.
fn near_miss(tree: &Tree, kind: FileKind, path: &Path) -> Option<File> {
    let is_skill = matches!(kind, FileKind::Skill | FileKind::Task);
    if !is_skill && !matches!(kind, FileKind::Soul | FileKind::Nope) {
        return None;
    }
    let (folder, name) = (path.parent()?, path.file_name()?);
    let siblings: Vec<_> =
        tree.names(folder).into_iter().flatten().map(|name| folder.join(name)).collect();
    // `skill.md` works on a Mac and nowhere else.
    if let Some(misnamed) = siblings
        .iter()
        .find(|sibling| sibling.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)))
    {
        let mut fault = Diagnostic::new(
            Severity::Error,
            misnamed,
            "misnamed-file",
            format!("this is looked for as {}, in exactly that case", name.display()),
        );
        fault.help(format!("rename it to {}", name.display()));
        return Some(File { kind, loaded: Loaded::failed(fault), is_task: kind == FileKind::Task });
    }
    // `skills/NAME.md`, or `skills/GROUP/NAME/SKILL.md`.
    let has_frontmatter = |path: &PathBuf| {
        tree.text(path).is_ok_and(|text| text.is_some_and(|text| text.starts_with("---")))
    };
    let misplaced = siblings
        .iter()
        .map(|sibling| sibling.join(name))
        .chain([folder.to_owned()])
        .filter(|_| is_skill)
        .find(has_frontmatter)?;
    load_from(tree, FileKind::Misplaced, &misplaced)
}
