//! Skills reach a harness as one relative link for each skill folder, or where links do not work,
//! as a copy. A link that has the name and target we would give it is ours, with no record needed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;

use rayon::prelude::*;
use rustix::io::Errno;

use super::ledger::Ledger;
use super::plan::Stance;
use super::site::{self, Site};
use super::sources::{self, Sourced};
use super::step::{Findings, Op};
use super::wanted::{Wanted, WantedFile};
use crate::source::files::{self, Mode};
use crate::source::{RelPath, layout};
use crate::spec::Spec;

const MAX_COPIED_BYTES: u64 = 64 << 20;

/// The skills of a site: each one's folder, by the name that its links get.
pub(super) struct Skills {
    folders: BTreeMap<String, String>,
    /// The folders that hold skills, and those that hold plugins.
    shelves: Vec<String>,
    plugins: Vec<String>,
}

impl Skills {
    /// All skills, or those of the project's own that go by one of `names`.
    pub(super) fn find(
        site: &Site<'_>,
        ledger: &Ledger,
        names: Option<&[String]>,
        wanted: &mut Wanted,
    ) -> Self {
        let mut skills =
            Self { folders: BTreeMap::new(), shelves: Vec::new(), plugins: Vec::new() };
        for (way, desired) in site.scopes() {
            let shelf = if way.is_empty() { layout::SKILLS } else { "skills" };
            skills.shelves.push(format!("{way}{shelf}"));
            skills.plugins.push(format!("{way}{}", desired.scope.plugins()));
            let places = names.map_or(vec![shelf.to_owned()], |names| {
                names.iter().map(|name| format!("{shelf}/{name}")).collect()
            });
            // One of our own copies or links is no source.
            let is_home_link = |path: &RelPath| {
                let target = || site.path(path.parent()).read_link().ok();
                let to_home = || {
                    site.scopes().last().map(|(way, _)| {
                        site::way(&files::resolve(&site.path(layout::SKILLS)), site.root()) + way
                    })
                };
                site.is_global()
                    && target()
                        .zip(to_home())
                        .is_some_and(|(target, home)| target.starts_with(home))
            };
            let found = places.iter().flat_map(|place| desired.under(place)).filter(|(path, _)| {
                !way.is_empty() || !(ledger.files.contains_key(*path) || is_home_link(path))
            });
            let mut found: BTreeMap<_, _> = found
                .map(|(path, _)| {
                    (layout::skill_name(path).to_owned(), [&way, path.parent().as_str()].concat())
                })
                .collect();
            for (name, folder) in found.extract_if(.., |name, _| skills.folders.contains_key(name))
            {
                wanted.drop(None, &folder, format!("{} has the same name", skills.folders[&name]));
            }
            skills.folders.append(&mut found);
        }
        for (way, desired) in site.scopes().into_iter().filter(|_| names.is_none()) {
            let inert = sources::inert_packages(desired);
            for (path, file) in
                desired.under(desired.scope.plugins()).filter(|(_, file)| file.is_skill())
            {
                let (name, folder) =
                    (layout::qualified_skill_name(path), format!("{way}{}", path.parent()));
                // Most harnesses know a skill by its `name` key, whatever its link is called.
                let claimed = if let Some(Spec::Skill(skill)) = file.spec() {
                    skill.other_name.as_deref()
                } else {
                    None
                };
                match skills
                    .folders
                    .get(&name)
                    .or(skills.folders.get(claimed.unwrap_or(layout::skill_name(path))))
                {
                    _ if layout::package_of(path)
                        .is_some_and(|package| inert.contains(package)) => {}
                    Some(own) => wanted.drop(
                        None,
                        &folder,
                        format!("it would be taken for {own}; rename one of the two"),
                    ),
                    None => drop(skills.folders.insert(name, folder)),
                }
            }
        }
        skills
    }

    /// Whether a link with this name could have been made for `folder`.
    fn is_source_of(&self, name: &str, folder: &str) -> bool {
        let in_plugin = |rest: &str| {
            let split = rest.split_once("/skills/").or(rest.split_once("/.dork/tasks/"));
            split.is_some_and(|(package, skill)| name == format!("{package}__{skill}"))
        };
        let below = |parent: &String| folder.strip_prefix(parent.as_str())?.strip_prefix('/');
        self.shelves.iter().filter_map(below).any(|rest| rest == name)
            || self.plugins.iter().filter_map(below).any(in_plugin)
    }
}

enum Found {
    Link(String),
    Other,
}

/// One folder that a harness reads skills from.
pub(super) struct LinkFolder<'a> {
    pub site: &'a Site<'a>,
    pub skills: &'a Skills,
    pub ledger: &'a Ledger,
    pub stance: &'a Stance<'a>,
    /// Only these names are looked at, if given.
    pub names: Option<&'a [String]>,
    /// Whether the manifest asks for copies.
    pub copies: bool,
}

impl LinkFolder<'_> {
    /// Plans for each folder, and whether it is read. They are listed side by side, which is most of a sync's work.
    pub(super) fn plan(
        &self,
        folders: &[(&str, bool)],
        wanted: &mut Wanted,
        findings: &mut Findings,
    ) {
        let (root, is_global, names, skills) =
            (self.site.root(), self.site.is_global(), self.names, self.skills);
        let is_shelf = |folder: &str| {
            files::resolve(&root.join(folder)) == files::resolve(&root.join(layout::SKILLS))
        };
        // Among the sources themselves, a plain folder is only in the way of a skill from elsewhere.
        let could_be_in_the_way =
            |name: &str| (is_global || name.contains("__")) && skills.folders.contains_key(name);
        let list = |(folder, _): &(&str, bool)| {
            list(&root.join(folder), names, is_shelf(folder).then_some(&could_be_in_the_way))
        };
        let listings: Vec<_> = if skills.folders.len() > 300 {
            folders.par_iter().map(list).collect()
        } else {
            folders.iter().map(list).collect()
        };
        for ((folder, is_read), listing) in folders.iter().zip(listings) {
            self.plan_one(folder, *is_read, listing, wanted, findings);
        }
    }

    /// Plans for `folder` to show every skill if it `is_read`, and otherwise none of ours.
    fn plan_one(
        &self,
        folder: &str,
        is_read: bool,
        listing: Listing,
        wanted: &mut Wanted,
        findings: &mut Findings,
    ) {
        let (site, folder) = (self.site, RelPath::new(folder));
        let real = files::resolve(&site.path(&folder));
        let is_shelf = real == files::resolve(&site.path(layout::SKILLS));
        let shown = self
            .skills
            .folders
            .iter()
            .filter(|(_, source)| is_read && !(is_shelf && source.starts_with(layout::SKILLS)));
        let found = if site.is_global() || real.starts_with(site.root()) {
            listing.map_err(|error| format!("cannot read it: {error}"))
        } else {
            Err(format!("it leads out of the project, to {}", real.display()))
        };
        let mut found = match found {
            Ok(found) => found,
            Err(reason) => {
                return shown
                    .take(1)
                    .for_each(|_| findings.conflict(folder.clone(), &reason, None));
            }
        };
        let up = site::way(&real, site.root());
        let is_ours = |name: &str, target: &str| {
            target.strip_prefix(&up).is_some_and(|source| self.skills.is_source_of(name, source))
        };
        // With `core.symlinks` off, git checks a link out as a file that holds its target.
        let is_link_as_text = |name: &str| {
            let text = files::read_bytes(&real.join(name), 4096).ok().flatten();
            text.is_some_and(|text| is_ours(name, String::from_utf8_lossy(&text).trim_end()))
        };
        let as_text: BTreeSet<_> = found
            .iter()
            .filter(|(name, found)| matches!(found, Found::Other) && is_link_as_text(name))
            .map(|(name, _)| name.clone())
            .collect();
        findings.saw_link_as_text |= !as_text.is_empty();
        let copies = self.copies || self.ledger.no_links || !as_text.is_empty();

        for (name, source) in shown {
            let (path, target) = (folder.join(name), [up.as_str(), source].concat());
            let mut before = None;
            match found.remove(name) {
                Some(Found::Link(actual)) if actual == target && !self.copies => {
                    findings.in_sync.push(path);
                    continue;
                }
                Some(Found::Link(actual)) if is_ours(name, &actual) && !copies => {
                    before = Some(actual)
                }
                Some(Found::Link(actual)) if is_ours(name, &actual) => findings.step(
                    path.clone(),
                    Op::Link { before: Some(actual), after: None },
                    false,
                ),
                Some(Found::Other) if as_text.contains(name) => findings.step(
                    path.clone(),
                    Op::Clear("link that was checked out as text"),
                    false,
                ),
                Some(Found::Other)
                    if copies
                        && (self.ledger.has_files_in(&path) || self.is_copy(&path, source)) =>
                {
                    self.copy(&path, source, false, wanted, findings);
                    continue;
                }
                // Our copy, whose files go before the link is made.
                Some(Found::Other) if self.ledger.has_files_in(&path) => {}
                Some(_)
                    if files::resolve(&site.path(&path)) == files::resolve(&site.path(source)) =>
                {
                    findings.in_sync.push(path);
                    continue;
                }
                Some(_) if self.stance.force => {
                    findings.step(path.clone(), Op::Clear("yours, which was in the way"), true)
                }
                Some(_) => {
                    findings.conflict(path, format!("something of yours is here, so {source} is not linked; rename one of the two"), None);
                    continue;
                }
                None => {}
            }
            if copies {
                self.copy(&path, source, true, wanted, findings);
            } else {
                findings.step(path, Op::Link { before, after: Some(target) }, false);
            }
        }
        for (name, found) in found.into_iter().filter(|_| self.stance.may_remove) {
            match found {
                Found::Link(target) if is_ours(&name, &target) => findings.step(
                    folder.join(&name),
                    Op::Link { before: Some(target), after: None },
                    false,
                ),
                Found::Other if as_text.contains(&name) => findings.step(
                    folder.join(&name),
                    Op::Clear("link that is no longer needed"),
                    false,
                ),
                _ => {}
            }
        }
    }

    /// Whether a folder that we have no record of holds the very same skill, as in a fresh clone.
    fn is_copy(&self, folder: &RelPath, source: &str) -> bool {
        let read = |folder: &str| {
            files::read_text(&self.site.path(folder).join("SKILL.md")).ok().flatten()
        };
        read(source).is_some_and(|text| Some(text) == read(folder.as_str()))
    }

    fn copy(
        &self,
        folder: &RelPath,
        source: &str,
        replaces_link: bool,
        wanted: &mut Wanted,
        findings: &mut Findings,
    ) {
        let root = files::resolve(&self.site.path(source));
        let mut copy = |entry: Result<walkdir::DirEntry, walkdir::Error>| -> anyhow::Result<()> {
            let path = entry?.into_path();
            // A link out of the skill could put a private file into a copy that gets committed.
            if path.is_file() && files::resolve(&path).starts_with(&root) {
                let mode = if path.metadata()?.permissions().mode() & 0o100 == 0 {
                    Mode::Shared
                } else {
                    Mode::Executable
                };
                let item = WantedFile {
                    content: files::read_bytes(&path, MAX_COPIED_BYTES)?.unwrap_or_default(),
                    mode,
                    replaces_link,
                };
                wanted.files.insert(
                    folder.join(&path.strip_prefix(&root)?.to_string_lossy()),
                    Sourced { item, source: source.into(), is_local: false },
                );
            }
            Ok(())
        };
        if let Err(error) = walkdir::WalkDir::new(&root)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
            .try_for_each(&mut copy)
        {
            findings.conflict(RelPath::new(source), format!("cannot copy it: {error:#}"), None);
        }
    }
}

type Listing = io::Result<BTreeMap<String, Found>>;

/// What is in a folder, or at `names` in it. With `is_listed`, plain folders are left out unless it picks them.
fn list(
    path: &std::path::Path,
    names: Option<&[String]>,
    is_listed: Option<&(impl Fn(&str) -> bool + Sync)>,
) -> Listing {
    let entries = match std::fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(BTreeMap::new());
        }
        entries => entries?,
    };
    let mut listed = names.map(<[_]>::to_vec).unwrap_or_default();
    for entry in entries.take(if names.is_some() { 0 } else { usize::MAX }) {
        let entry = entry?;
        let is_folder = entry.file_type()?.is_dir();
        listed.extend(
            entry
                .file_name()
                .into_string()
                .ok()
                .filter(|name| !is_folder || is_listed.is_none_or(|is_listed| is_listed(name))),
        );
    }
    let handle = File::open(path)?;
    let look = |name: String| match rustix::fs::readlinkat(&handle, &name, Vec::new()) {
        Ok(target) => Some((name, Found::Link(target.to_string_lossy().into_owned()))),
        Err(Errno::NOENT) => None,
        Err(_) => Some((name, Found::Other)),
    };
    let found: Vec<_> = if listed.len() > 300 {
        listed.into_par_iter().filter_map(look).collect()
    } else {
        listed.into_iter().filter_map(look).collect()
    };
    Ok(found.into_iter().collect())
}
