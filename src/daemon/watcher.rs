//! Watches the folders that the layout names, and no others.
//!
//! Folders are watched rather than files, since an editor saves by renaming a new file over the
//! old one, and one at a time rather than recursively, which would enter `node_modules`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use notify::{Config, ErrorKind, EventKindMask, PathOp, RecommendedWatcher, Watcher as _};
use tracing::warn;

use super::Event;
use crate::harness;
use crate::source::git::Checkout;
use crate::source::layout::{self, Found};
use crate::source::{RelPath, Scope, files};

pub(super) struct Watcher {
    inner: Option<RecommendedWatcher>,
    /// For each link among the sources, where it leads. Events come under the real path.
    links: BTreeMap<PathBuf, PathBuf>,
    /// Whether some folder could not be watched, so that only polling sees its changes.
    pub is_blind: bool,
}

/// The patterns of a scope that matter, and whether each is a source rather than an output.
fn patterns(scope: &Scope) -> impl Iterator<Item = (&'static str, bool)> {
    let sources = scope.layout().iter().map(|(pattern, _)| *pattern).chain([".env"]);
    let outputs = if scope.is_project() { harness::watched_patterns() } else { &[] };
    sources
        .map(|pattern| (pattern, true))
        .chain(outputs.iter().map(|pattern| (pattern.as_str(), false)))
}

/// The place in `scope` that an event at `path` is about, if it is one that matters.
pub(super) fn place_in(scope: &Scope, path: &Path) -> Option<RelPath> {
    let place = RelPath::new(path.strip_prefix(scope.root()).ok()?.to_str()?);
    patterns(scope).any(|(pattern, _)| layout::leads_to(pattern, &place)).then_some(place)
}

/// Whether an event at `path` may mean that HEAD has moved.
pub(super) fn moves_head(checkout: &Checkout, path: &Path) -> bool {
    let inside = [&checkout.git_dir, &checkout.common_dir]
        .into_iter()
        .find_map(|folder| path.strip_prefix(folder).ok());
    let is_ref = |inside: &Path| {
        inside == ""
            || ["HEAD", "packed-refs", "refs", "reftable"]
                .iter()
                .any(|name| inside.starts_with(name))
    };
    inside.is_some_and(is_ref) && path.extension().is_none_or(|extension| extension != "lock")
}

impl Watcher {
    pub(super) fn new(events: Sender<Event>) -> Self {
        let forward = move |event: notify::Result<notify::Event>| {
            let _ = events.send(match event {
                Ok(event) if !event.need_rescan() => Event::Changed(event.paths),
                _ => Event::EventsLost,
            });
        };
        // By default our own reads would be reported, and each pass would cause the next.
        let inner = RecommendedWatcher::new(
            forward,
            Config::default().with_event_kinds(EventKindMask::CORE),
        );
        let inner = inner
            .inspect_err(|error| warn!("cannot watch files ({error}), so they are polled"))
            .ok();
        Self { is_blind: inner.is_none(), inner, links: BTreeMap::new() }
    }

    /// The path itself, and every path that leads to it through a link.
    pub(super) fn names_of<'a>(&'a self, real: &'a Path) -> impl Iterator<Item = PathBuf> {
        let through_links = self
            .links
            .iter()
            .filter_map(move |(link, target)| Some(link.join(real.strip_prefix(target).ok()?)));
        std::iter::once(real.to_owned())
            .chain(through_links.map(|path| path.components().collect()))
    }

    /// Watches the folders at and below `places`. Call it before reading them, so that no write
    /// falls between the read and the watch.
    pub(super) fn watch(&mut self, scope: &Scope, places: &[RelPath]) {
        let mut seen = BTreeSet::new();
        // A folder can appear between listing its parent and watching it, so list until none is new.
        loop {
            let mut folders = Vec::new();
            for (place, (pattern, is_source)) in
                places.iter().flat_map(|place| patterns(scope).map(move |pattern| (place, pattern)))
            {
                layout::walk(scope.root(), pattern, place, &mut |found| match found {
                    Found::Folder(folder) if seen.insert(folder.clone()) => {
                        folders.extend(self.follow(scope.path(folder), true))
                    }
                    Found::Leaf(file) if is_source && seen.insert(file.clone()) => {
                        folders.extend(self.follow(scope.path(file), false))
                    }
                    _ => {}
                });
            }
            if folders.is_empty() {
                return;
            }
            self.add(folders.into_iter().map(PathOp::watch_non_recursive).collect());
        }
    }

    /// Notes whether `path` is a link, and returns the real folder to watch for it.
    fn follow(&mut self, path: PathBuf, is_folder: bool) -> Option<PathBuf> {
        let path: PathBuf = path.components().collect();
        self.links.remove(&path);
        let metadata = path.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            let target = path.canonicalize().ok()?;
            self.links.insert(path, target.clone());
            return if is_folder { Some(target) } else { target.parent().map(Path::to_owned) };
        }
        let is_below_link = || path.ancestors().any(|folder| self.links.contains_key(folder));
        (is_folder && metadata.is_dir())
            .then(|| if is_below_link() { files::resolve(&path) } else { path.clone() })
    }

    pub(super) fn watch_head(&mut self, checkout: &Checkout) {
        let folders = [&checkout.git_dir, &checkout.common_dir]
            .into_iter()
            .flat_map(|folder| [folder.clone(), folder.join("reftable")]);
        let branches = PathOp::watch_recursive(checkout.common_dir.join("refs"));
        self.add(
            folders
                .map(PathOp::watch_non_recursive)
                .chain([branches])
                .filter(|op| op.as_path().is_dir())
                .collect(),
        );
    }

    fn add(&mut self, mut ops: Vec<PathOp>) {
        let Some(inner) = &mut self.inner else { return };
        while let Err(failure) = inner.update_paths(ops) {
            ops = failure.remaining;
            match failure.source.kind {
                // It went, or may not be read; loading it says so.
                ErrorKind::PathNotFound => {}
                ErrorKind::Io(error)
                    if files::is_absent(&error)
                        || error.kind() == std::io::ErrorKind::PermissionDenied => {}
                _ => {
                    if !std::mem::replace(&mut self.is_blind, true) {
                        warn!(
                            "cannot watch every folder ({}), so they are polled; on Linux, raise fs.inotify.max_user_watches",
                            failure.source
                        );
                    }
                    return;
                }
            }
        }
    }
}
