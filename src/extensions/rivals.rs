//! Several extensions with one id. Each project may have its own, and the home folder one for the rest.

use std::path::Path;

use anyhow::Result;

use super::{Extension, Standing};
use crate::diagnostic::{Missing, refuse};
use crate::text::Digest;

/// Sets aside those whose id is taken in their own place, and gives each other one a key of its own.
pub(super) fn settle(all: &mut [Extension]) {
    // No newcomer pushes out one that is built in or allowed.
    all.sort_by_key(|one| (one.path.is_some(), !one.is_allowed(), one.path.clone()));
    let mut kept: Vec<Extension> = Vec::new();
    for one in all.iter_mut() {
        let takes_id = |first: &&Extension| {
            first.id == one.id && (first.path.is_none() || first.project == one.project)
        };
        let Some(first) = kept.iter().find(takes_id) else {
            kept.push(one.clone());
            continue;
        };
        let place =
            first.path.as_ref().map_or("a built-in one".into(), |path| path.display().to_string());
        let unused = Extension { request: None, has_page: false, is_pinned: false, ..one.clone() };
        *one = unused.being(Standing::Unfit, format!("its id is taken by {place}"));
    }
    for one in all.iter_mut().filter(|one| one.path.is_some()) {
        let rivals: Vec<_> = kept
            .iter()
            .filter(|other| {
                other.id == one.id && other.path.is_some() && other.project != one.project
            })
            .collect();
        if rivals.is_empty() {
            continue;
        }
        let mut place = one.place();
        if rivals.iter().any(|rival| rival.place() == place) {
            place = format!("{place}-{}", one.project_digest().short());
        }
        (one.key, one.name) = (format!("{}@{place}", one.id), format!("{} ({place})", one.name));
        // The switch is by id, and was not turned on for a newcomer.
        one.is_switched_on &= one.standing != Standing::NeedsOk;
    }
}

impl Extension {
    fn place(&self) -> String {
        let Some(name) = self.project.as_ref().and_then(|project| project.file_name()) else {
            return "home".into();
        };
        name.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }

    fn project_digest(&self) -> Digest {
        Digest::of(self.project.as_deref().unwrap_or(Path::new("")).as_os_str().as_encoded_bytes())
    }

    /// In the home folder. No project gets what another's extension has stored.
    pub(super) fn data_folder(&self) -> String {
        match self.project {
            Some(_) => format!("extension-data/{}@{}", self.id, self.project_digest().short()),
            None => format!("extension-data/{}", self.id),
        }
    }
}

/// Those whose tools and skills the agent of this folder gets. Its project's own come before the home folder's.
pub(super) fn serving<'a>(
    all: &'a [Extension],
    agent: &Path,
) -> impl Iterator<Item = &'a Extension> {
    let on = move || all.iter().filter(|one| one.standing.is_on());
    let is_own = move |one: &Extension| one.project.as_deref() == Some(agent);
    on().filter(move |one| {
        is_own(one) || (one.project.is_none() && !on().any(|own| own.id == one.id && is_own(own)))
    })
}

pub fn find<'a>(all: &'a [Extension], key: &str) -> Result<&'a Extension> {
    find_from(all, key, None)
}

/// A bare id means the one in `project`, and otherwise the home folder's.
pub fn find_from<'a>(
    all: &'a [Extension],
    key: &str,
    project: Option<&Path>,
) -> Result<&'a Extension> {
    let is_near = |one: &Extension| one.project.is_none() || one.project.as_deref() == project;
    let meant = all.iter().filter(|one| one.key == key || (one.id == key && is_near(one)));
    if let Some(one) =
        meant.min_by_key(|one| (one.standing == Standing::Unfit, one.project.is_none()))
    {
        return Ok(one);
    }
    let keys: Vec<_> = all.iter().filter(|one| one.id == key).map(|one| &*one.key).collect();
    if !keys.is_empty() {
        refuse!("several projects have `{key}`; name one of {}", keys.join(", "));
    }
    Err(Missing(format!("extension `{key}`; see `dorkos extension list`")).into())
}
