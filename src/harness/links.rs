//! Skills reach a harness as one relative link for each skill folder. A link that has the name and
//! target we would give it is ours, with no record needed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use rayon::prelude::*;
use rustix::io::Errno;

use super::step::{Findings, Op, Step};
use crate::source::{Desired, RelPath, Scope, files, layout};

/// The folder of each skill, by the name that its links get.
pub(super) type Skills = BTreeMap<String, RelPath>;

/// The folders that a link with this name could be for, first choice first.
fn sources_of(name: &str) -> impl Iterator<Item = String> {
    let splits = name.match_indices("__").map(|(at, _)| (&name[..at], &name[at + 2..]));
    let in_plugins = splits.flat_map(|(package, skill)| {
        ["skills", ".dork/tasks"]
            .map(|folder| format!("{}/{package}/{folder}/{skill}", layout::PLUGINS))
    });
    std::iter::once(format!("{}/{name}", layout::SKILLS)).chain(in_plugins)
}

/// All skills, or those that go by one of `names`.
pub(super) fn skills(desired: &Desired, names: Option<&[String]>) -> Skills {
    let named = |name: &String| {
        let source =
            sources_of(name).find(|folder| desired.get(&format!("{folder}/SKILL.md")).is_some())?;
        Some((name.clone(), RelPath::new(source)))
    };
    if let Some(names) = names {
        return names.iter().filter_map(named).collect();
    }
    let in_plugins = desired
        .under(layout::PLUGINS)
        .filter(|(_, file)| file.is_skill())
        .filter_map(|(path, _)| named(&layout::qualified_skill_name(path)));
    desired
        .under(layout::SKILLS)
        .map(|(path, _)| (layout::skill_name(path).to_owned(), path.parent()))
        .chain(in_plugins)
        .collect()
}

enum Found {
    Link(String),
    Other,
}

pub(super) struct LinkFolder<'a> {
    pub project: &'a Scope,
    pub folder: &'static str,
    /// Only these names are looked at, if given.
    pub names: Option<&'a [String]>,
    pub may_remove: bool,
}

impl LinkFolder<'_> {
    /// Plans for the folder to hold a link to each of `wanted`, and no other link of ours.
    pub(super) fn plan<'s>(
        &self,
        wanted: impl Iterator<Item = (&'s String, &'s RelPath)>,
        findings: &mut Findings,
    ) {
        let folder = RelPath::new(self.folder);
        let real = files::resolve(&self.project.path(self.folder));
        let is_source_folder = real == files::resolve(&self.project.path(layout::SKILLS));
        let mut wanted = wanted
            .filter(|(_, source)| !(is_source_folder && source.is_under(layout::SKILLS)))
            .peekable();
        let found = real
            .strip_prefix(self.project.root())
            .map_err(|_| format!("it leads out of the project, to {}", real.display()));
        let found = found.and_then(|inside| {
            Ok((
                inside.iter().count(),
                self.read(is_source_folder).map_err(|error| format!("cannot read it: {error}"))?,
            ))
        });
        let (depth, mut found) = match found {
            Ok(found) => found,
            Err(reason) => {
                return findings.conflicts.extend(wanted.peek().map(|_| (folder, reason)));
            }
        };
        let up = "../".repeat(depth);
        let is_ours = |name: &str, target: &str| {
            target
                .strip_prefix(&up)
                .is_some_and(|source| sources_of(name).any(|ours| ours == source))
        };

        for (name, source) in wanted {
            let (path, target) = (folder.join(name), [&up, source.as_str()].concat());
            let before = match found.remove(name) {
                None => None,
                Some(Found::Link(actual)) if actual == target => {
                    findings.in_sync.push(path);
                    continue;
                }
                Some(Found::Link(actual)) if is_ours(name, &actual) => Some(actual),
                Some(_) => {
                    if files::resolve(&self.project.path(&path))
                        == files::resolve(&self.project.path(source))
                    {
                        findings.in_sync.push(path);
                    } else {
                        findings.conflicts.push((path, format!("something of yours is here, so {source} is not linked; rename one of the two")));
                    }
                    continue;
                }
            };
            findings.steps.push(Step { path, op: Op::Link { before, after: Some(target) } });
        }
        for (name, found) in found.into_iter().filter(|_| self.may_remove) {
            if let Found::Link(target) = found
                && is_ours(&name, &target)
            {
                findings.steps.push(Step {
                    path: folder.join(&name),
                    op: Op::Link { before: Some(target), after: None },
                });
            }
        }
    }

    fn read(&self, plugin_links_only: bool) -> io::Result<BTreeMap<String, Found>> {
        let path = self.project.path(self.folder);
        let entries = match std::fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(BTreeMap::new());
            }
            entries => entries?,
        };
        let mut names = match self.names {
            Some(names) => names.to_vec(),
            None => entries
                .filter_map(|entry| {
                    entry.map(|entry| entry.file_name().into_string().ok()).transpose()
                })
                .collect::<io::Result<_>>()?,
        };
        names.retain(|name| !plugin_links_only || name.contains("__"));
        let handle = File::open(&path)?;
        let look = |name: String| match rustix::fs::readlinkat(&handle, &name, Vec::new()) {
            Ok(target) => Some((name, Found::Link(target.to_string_lossy().into_owned()))),
            Err(Errno::NOENT) => None,
            Err(_) => Some((name, Found::Other)),
        };
        Ok(if names.len() > 300 {
            names.into_par_iter().filter_map(look).collect::<Vec<_>>().into_iter().collect()
        } else {
            names.into_iter().filter_map(look).collect()
        })
    }
}
