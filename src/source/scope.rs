use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout;
use crate::spec::FileKind;

/// A folder of declarations: the home folder, or one project.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    is_project: bool,
    root: Arc<Path>,
}

impl Scope {
    pub fn home(root: &Path) -> Self {
        Self { is_project: false, root: root.into() }
    }

    /// `root` must have its links resolved, as it is the project's identity.
    pub fn project(root: &Path) -> Self {
        Self { is_project: true, root: root.into() }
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
        self.is_project
    }

    /// Whether the folder is there and, for a project, still is one.
    pub fn is_present(&self) -> bool {
        if self.is_project {
            self.path(".dork").is_dir() || self.path(".agents").is_dir()
        } else {
            self.root.is_dir()
        }
    }

    pub fn name(&self) -> &str {
        if self.is_project {
            self.root.file_name().and_then(|name| name.to_str()).unwrap_or("project")
        } else {
            "home"
        }
    }

    pub fn layout(&self) -> &'static [(&'static str, FileKind)] {
        if self.is_project { layout::PROJECT } else { layout::HOME }
    }
}
