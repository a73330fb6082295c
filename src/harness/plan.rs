//! What a sync would do, as a value that can be shown or performed.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::LazyLock;

use anyhow::Result;

use super::ledger::{Ledger, Owned};
use super::links::{LinkFolder, Skills};
use super::site::Choices;
use super::sources::Sources;
use super::step::Findings;
use super::wanted::{Dropped, Wanted};
use super::{Outcome, Site, catalog, committed, generated, instructions, shared};
use crate::diagnostic::refuse;
use crate::policy::approval::{Request, Verdict};
use crate::report::{Kind, Resource, State};
use crate::source::{RelPath, Want, files, git, layout};
use crate::spec::FileKind;
use crate::spec::manifest::HarnessId;

/// The files that a sync reads. Linking a skill does not need its content.
pub fn wants(kind: FileKind) -> Want {
    use FileKind::*;
    match kind {
        Skill | Task | Instructions => Want::Existence,
        Manifest | Artifact(_) | McpServers | SharedServers | Startup | PluginManifest
        | PluginHooks => Want::Content,
        _ => Want::Nothing,
    }
}

/// What to watch in a project besides its sources: where projections go, and plugins' scripts.
pub fn watched_patterns() -> &'static [String] {
    static PATTERNS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let places = HarnessId::ALL.iter().map(|id| &catalog::describe(*id).project);
        let outputs = places.flat_map(|places| {
            places
                .outputs()
                .map(|file| file.replace("{/}", "*").replace("{}", "*"))
                .chain([format!("{}/*", places.skills)])
        });
        outputs
            .chain([format!("{}/*/*/*", layout::PLUGINS)])
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    });
    &PATTERNS
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Plan for this harness alone, and remove nothing.
    pub only: Option<HarnessId>,
    /// Take ours in a conflict, after a backup.
    pub force: bool,
    /// Want nothing, so that all that we wrote goes.
    pub clean: bool,
    /// Whether a missing `.agents` may be made. Unasked it is not, as the person may have just moved it aside.
    pub by_request: bool,
}

/// How far planning may go with what is already there.
pub(super) struct Stance<'a> {
    pub force: bool,
    pub may_remove: bool,
    pub is_cleaning: bool,
    sources: &'a Sources,
}

impl Stance<'_> {
    /// Whether a source could not be read, so that what came from it must stay.
    pub(super) fn is_held(&self, source: &str, findings: &Findings) -> bool {
        self.sources.is_broken(source)
            || findings.conflicts.iter().any(|conflict| conflict.path.as_str() == source)
    }

    pub(super) fn leaves(&self, owned: &Owned) -> bool {
        self.is_cleaning && owned.adopted
    }
}

pub struct Plan<'a> {
    pub(super) site: Site<'a>,
    pub(super) options: Options,
    pub(super) findings: Findings,
    /// The ledger, if the plan covers everything rather than a few skills.
    pub(super) ledger: Option<Ledger>,
    pub(super) harnesses: Vec<HarnessId>,
    pub(super) dropped: Vec<Dropped>,
    pub(super) sources: Sources,
}

impl<'a> Plan<'a> {
    /// Plans for the projections that an edit at any of `paths` can affect.
    pub fn new(site: Site<'a>, paths: &[RelPath], options: Options) -> Result<Self> {
        let (findings, sources) = Default::default();
        let mut plan = Self {
            site,
            options,
            findings,
            ledger: None,
            harnesses: Vec::new(),
            dropped: Vec::new(),
            sources,
        };
        let scope = &plan.site.own.scope;
        let names = affected_skills(paths);
        if (scope.is_project() || plan.site.is_global())
            && scope.is_present()
            && names.as_ref().is_none_or(|names| !names.is_empty())
        {
            plan.fill(names)?;
        }
        Ok(plan)
    }

    fn fill(&mut self, names: Option<Vec<String>>) -> Result<()> {
        let (site, findings, options) = (&self.site, &mut self.findings, self.options);
        let mut choices = if options.clean { Choices::default() } else { site.choices()? };
        if let Some(only) = options.only {
            if !choices.harnesses.contains(&only) && !site.is_global() {
                refuse!(
                    "{only} is not among the `harnesses` in {}; add it there",
                    layout::MANIFEST
                );
            }
            choices.harnesses = vec![only];
        }
        let (mut ledger, mut wanted) = (Ledger::load(site)?, Wanted::default());
        // Copies are files, which only a whole plan deals with.
        let names = names.filter(|_| !choices.copies && !ledger.no_links);
        if names.is_none() && !options.clean {
            self.sources = Sources::gather(site, &ledger)?;
        }
        for (way, desired) in site.scopes() {
            for (folder, fault) in desired.unreadable() {
                findings.conflict(
                    RelPath::new(format!("{way}{folder}")),
                    format!("{}; nothing is removed meanwhile", fault.message),
                    None,
                );
            }
        }
        let may_remove = options.only.is_none() && (options.clean || findings.conflicts.is_empty());
        let stance = Stance {
            force: options.force,
            may_remove,
            is_cleaning: options.clean,
            sources: &self.sources,
        };

        let skills = Skills::find(site, &ledger, names.as_deref(), &mut wanted);
        let links = LinkFolder {
            site,
            skills: &skills,
            ledger: &ledger,
            stance: &stance,
            names: names.as_deref(),
            copies: choices.copies,
        };
        let may_fill = |folder| {
            options.by_request || folder != layout::SKILLS || site.path(".agents").exists()
        };
        let folders: Vec<_> = skill_folders(site, &choices.harnesses)
            .into_iter()
            .map(|(folder, is_read)| (folder, is_read && may_fill(folder)))
            .collect();
        let (scope, needs_head) =
            (&site.own.scope, names.is_none() && !site.is_global() && !options.clean);
        // Opening the repository takes a twentieth of a large sync, so it is done meanwhile.
        let committed = std::thread::scope(|threads| {
            let head = needs_head.then(|| threads.spawn(|| committed::differing_sources(scope)));
            links.plan(&folders, &mut wanted, findings);
            head?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        if names.is_some() && !findings.saw_link_as_text {
            return Ok(());
        } else if names.is_some() {
            self.findings = Findings::default();
            return self.fill(None);
        }

        self.sources.unused.iter().for_each(|(source, reason)| wanted.drop(None, source, reason));
        wanted.add_all(site, &choices, &self.sources);
        for id in choices.harnesses.iter().copied() {
            instructions::plan(site, id, &self.sources, &ledger, &mut wanted, findings);
        }
        if let Some(committed) = committed {
            committed::recall(site, &committed, &wanted, &mut ledger)?;
        }
        generated::plan(site, take(&mut wanted.files), &ledger, &stance, findings);
        let local = wanted.files_with_local_entries();
        shared::plan(site, take(&mut wanted.entries), &ledger, &stance, findings);
        for (file, source) in local.into_iter().filter(|_| !site.is_global()) {
            if !findings.local.contains(&file) && !git::is_ignored(site.root(), &file) {
                wanted.drop(
                    None,
                    &source,
                    format!(
                        "its entries in {file} are for this machine alone; keep them out of commits"
                    ),
                );
            }
        }
        self.dropped = if options.clean { Vec::new() } else { wanted.dropped };
        (self.ledger, self.harnesses) = (Some(ledger), choices.harnesses);
        Ok(())
    }

    /// What applying it would do.
    pub fn preview(&self) -> Outcome {
        let root = self.site.root();
        Outcome {
            changes: self.findings.steps.iter().map(|step| step.change(root)).collect(),
            ..self.outcome_without_changes()
        }
    }

    pub fn outcome_without_changes(&self) -> Outcome {
        let conflicts = self.findings.conflicts.iter().map(|conflict| Resource {
            diff: conflict.diff.clone(),
            ..self.resource(conflict.path.as_str(), State::Conflict, Some(conflict.reason.clone()))
        });
        let broken = self.sources.broken.iter().map(|(source, fault)| {
            self.resource(
                source,
                State::Invalid,
                Some(format!("{fault}; what was projected from it stays")),
            )
        });
        let withheld = self.sources.withheld.iter().map(|(request, verdict)| {
            let (state, why) = if verdict.is_some() {
                (State::Disabled, "you denied them")
            } else {
                (State::PendingApproval, "they wait for approval")
            };
            let reason = format!(
                "withheld ({}): {why}; see `dorkos inbox`, or run `dorkos approve {}`",
                request.summary, request.name
            );
            Resource::new(Kind::Plugin, &request.name, request.subject.clone(), state, Some(reason))
        });
        Outcome {
            harnesses: self.harnesses.clone(),
            in_sync: self.findings.in_sync.len(),
            conflicts: conflicts.chain(broken).collect(),
            dropped: self.dropped.clone(),
            withheld: withheld.collect(),
            ..Outcome::default()
        }
    }

    /// The plugins whose hooks and servers have no yes, and the no if there was one.
    pub fn withheld(&self) -> &[(Request, Option<Verdict>)] {
        &self.sources.withheld
    }

    pub fn resources(&self) -> Vec<Resource> {
        let in_sync = self
            .findings
            .in_sync
            .iter()
            .map(|path| self.resource(path.as_str(), State::Active, None));
        let behind = self.findings.steps.iter().map(|step| {
            self.resource(
                step.path.as_str(),
                State::Paused,
                Some("out of date; run `dorkos harness sync`".into()),
            )
        });
        let dropped = self.dropped.iter().map(|dropped| {
            let harness = dropped.harness.map(|harness| format!("{harness}: ")).unwrap_or_default();
            self.resource(
                &dropped.source,
                State::Disabled,
                Some(format!("{harness}{}", dropped.reason)),
            )
        });
        let Outcome { conflicts, withheld, .. } = self.outcome_without_changes();
        in_sync.chain(behind).chain(conflicts).chain(withheld).chain(dropped).collect()
    }

    pub(super) fn resource(&self, path: &str, state: State, reason: Option<String>) -> Resource {
        Resource::new(Kind::Projection, path, self.site.path(path), state, reason)
    }
}

/// Each folder that skills can be shown in, once however many names it has, and whether one of
/// `harnesses` reads it.
fn skill_folders(site: &Site<'_>, harnesses: &[HarnessId]) -> Vec<(&'static str, bool)> {
    let names: BTreeSet<_> = HarnessId::ALL.iter().map(|id| site.places(*id).skills).collect();
    let mut folders: Vec<(_, _, bool)> = Vec::new();
    for name in names {
        let (real, is_read) = (
            files::resolve(&site.path(name)),
            harnesses.iter().any(|id| site.places(*id).skills == name),
        );
        match folders.iter_mut().find(|(_, known, _)| *known == real) {
            Some((.., was_read)) => *was_read |= is_read,
            None => folders.push((name, real, is_read)),
        }
    }
    folders.into_iter().map(|(name, _, is_read)| (name, is_read)).collect()
}

/// The names of the project's own skills that edits at `paths` can affect, or `None` if they can
/// affect anything.
fn affected_skills(paths: &[RelPath]) -> Option<Vec<String>> {
    let mut names = BTreeSet::new();
    for path in paths {
        match path.parts().collect::<Vec<_>>()[..] {
            [".agents" | ".claude" | ".kiro", "skills", name, ..] if !name.contains("__") => {
                names.insert(name.to_owned());
            }
            [
                ".dork",
                "flow" | "tasks" | "agent.json" | "SOUL.md" | "NOPE.md" | "MEMORY.md",
                ..,
            ] => {}
            [".env"] => {}
            _ => return None,
        }
    }
    Some(names.into_iter().collect())
}
