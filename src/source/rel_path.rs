use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path inside a scope, with `/` between its parts. The empty path is the whole scope.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelPath(String);

impl RelPath {
    /// Everything in a scope, as a list of paths to look at.
    pub const EVERYTHING: &[Self] = &[Self(String::new())];

    pub fn new(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn join(&self, name: &str) -> Self {
        Self(if self.0.is_empty() { name.to_owned() } else { [&self.0, "/", name].concat() })
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|part| !part.is_empty())
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The name without its last extension.
    pub fn stem(&self) -> &str {
        self.name().rsplit_once('.').map_or(self.name(), |(stem, _)| stem)
    }

    pub fn parent(&self) -> Self {
        Self(self.0.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned())
    }

    /// Whether this is `folder` or lies inside it.
    pub fn is_under(&self, folder: &str) -> bool {
        folder.is_empty()
            || self
                .0
                .strip_prefix(folder)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether either path lies inside the other.
    pub fn overlaps(&self, other: &str) -> bool {
        self.is_under(other) || Self::new(other).is_under(&self.0)
    }

    /// The same places without repeats, and without paths that lie inside another.
    pub fn outermost(paths: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut paths: Vec<_> = paths.into_iter().collect();
        paths.sort_by(|a, b| a.parts().cmp(b.parts()));
        paths.dedup_by(|later, earlier| later.is_under(&earlier.0));
        paths
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl std::borrow::Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_merely_starts_alike_is_not_inside() {
        let paths = ["a/b-c", "a/b/x", "a/b", "a/b-c"].map(RelPath::new);
        assert_eq!(RelPath::outermost(paths), ["a/b", "a/b-c"].map(RelPath::new));
    }
}
