use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout;
use crate::spec::FileKind;

/// A folder of declarations.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    kind: Kind,
    root: Arc<Path>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Home,
    Personal,
    Project,
}

impl Scope {
    /// Our home folder, `~/.dork`.
    pub fn home(root: &Path) -> Self {
        Self { kind: Kind::Home, root: root.into() }
    }

    /// The person's own `$HOME`, whose `.agents` is a source for `harness sync --global`.
    pub fn personal(root: &Path) -> Self {
        Self { kind: Kind::Personal, root: root.into() }
    }

    /// `root` must have its links resolved, as it is the project's identity.
    pub fn project(root: &Path) -> Self {
        Self { kind: Kind::Project, root: root.into() }
    }

    /// The nearest project from `start` up to its git root. `never` lists folders that hold a
    /// `.dork` or `.agents` for another reason.
    pub fn find_project(start: &Path, never: &[PathBuf]) -> Option<Self> {
        for folder in start.ancestors() {
            let scope = Self::project(folder);
            if scope.is_present() && !never.iter().any(|path| path == folder) {
                return Some(scope);
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.root.join(file)
    }

    /// The root as it is stored in the database.
    pub fn key(&self) -> std::borrow::Cow<'_, str> {
        self.root.to_string_lossy()
    }

    pub fn is_project(&self) -> bool {
        self.kind == Kind::Project
    }

    /// Whether the folder is there and, for a project, still is one.
    pub fn is_present(&self) -> bool {
        if self.is_project() {
            self.path(".dork").is_dir() || self.path(".agents").is_dir()
        } else {
            self.root.is_dir()
        }
    }

    pub fn name(&self) -> &str {
        if self.is_project() {
            self.root.file_name().and_then(|name| name.to_str()).unwrap_or("project")
        } else {
            "home"
        }
    }

    pub fn layout(&self) -> &'static [(&'static str, FileKind)] {
        match self.kind {
            Kind::Home => layout::HOME,
            Kind::Personal => layout::PERSONAL,
            Kind::Project => layout::PROJECT,
        }
    }

    /// The folder that holds its plugins.
    pub fn plugins(&self) -> &'static str {
        if self.is_project() { layout::PLUGINS } else { "plugins" }
    }
}
