//! What a sync would do, as a value that can be shown or performed.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::ledger::Ledger;
use super::links::{self, LinkFolder};
use super::step::{Findings, Op, Step};
use super::{generated, instructions, manifest};
use crate::diagnostic::refuse;
use crate::report::{Change, Kind, Resource, State};
use crate::source::{Desired, RelPath, Scope, Want, layout};
use crate::spec::FileKind;
use crate::spec::manifest::HarnessId;
use crate::text::Digest;

const CLAUDE_SKILLS: &str = ".claude/skills";

/// Where projections go, as patterns to watch.
pub const OUTPUTS: &[&str] = &[".claude/skills/*", ".claude/CLAUDE.md", "CLAUDE.md", "GEMINI.md"];

/// The files that a sync reads. Linking a skill does not need its content.
pub fn wants(kind: FileKind) -> Want {
    match kind {
        FileKind::Skill | FileKind::Task | FileKind::Instructions => Want::Existence,
        kind => Want::content_if(kind == FileKind::Manifest),
    }
}

pub struct Plan {
    project: Scope,
    findings: Findings,
}

/// What a sync did, and what it had to leave.
#[derive(Debug, Default, Serialize)]
pub struct Applied {
    pub changes: Vec<Change>,
    pub conflicts: Vec<Resource>,
}

impl Plan {
    /// Plans for the projections that an edit at any of `paths` can affect. With `only`, plans for
    /// that harness alone and removes nothing.
    pub fn new(desired: &Desired, paths: &[RelPath], only: Option<HarnessId>) -> Result<Self> {
        let project = &desired.scope;
        let mut plan = Self { project: project.clone(), findings: Findings::default() };
        let names = affected_skills(paths);
        if !project.is_project()
            || !project.is_present()
            || names.as_ref().is_some_and(Vec::is_empty)
        {
            return Ok(plan);
        }
        let mut harnesses = manifest::harnesses(desired)?;
        if let Some(only) = only {
            if !harnesses.contains(&only) {
                refuse!(
                    "{only} is not among the `harnesses` in {}; add it there",
                    layout::MANIFEST
                );
            }
            harnesses = vec![only];
        }
        let may_remove = only.is_none() && desired.unreadable().next().is_none();
        let findings = &mut plan.findings;
        findings.conflicts.extend(desired.unreadable().map(|(folder, fault)| {
            (folder.clone(), format!("{}; nothing is removed meanwhile", fault.message))
        }));

        let skills = links::skills(desired, names.as_deref());
        let folder = |folder| LinkFolder { project, folder, names: names.as_deref(), may_remove };
        let for_claude = harnesses.contains(&HarnessId::ClaudeCode);
        // The others read `.agents/skills` themselves, so they only lack the plugins' skills.
        let for_others = harnesses.iter().any(|harness| *harness != HarnessId::ClaudeCode);
        let resolve = |folder| crate::source::files::resolve(&project.path(folder));
        if resolve(CLAUDE_SKILLS) == resolve(layout::SKILLS) {
            folder(layout::SKILLS)
                .plan(skills.iter().filter(|_| for_claude || for_others), findings);
        } else {
            folder(CLAUDE_SKILLS).plan(skills.iter().filter(|_| for_claude), findings);
            folder(layout::SKILLS).plan(skills.iter().filter(|_| for_others), findings);
        }

        if names.is_none() {
            let (ledger, mut wanted) = (Ledger::load(project)?, BTreeMap::new());
            for harness in
                harnesses.into_iter().filter(|_| desired.get(layout::INSTRUCTIONS).is_some())
            {
                instructions::plan(project, harness, &ledger, &mut wanted, findings);
            }
            generated::plan(project, wanted, &ledger, may_remove, findings);
        }
        Ok(plan)
    }

    pub fn changes(&self) -> Vec<Change> {
        self.findings.steps.iter().map(|step| step.change(&self.project)).collect()
    }

    pub fn conflicts(&self) -> Vec<Resource> {
        self.findings
            .conflicts
            .iter()
            .map(|(path, reason)| self.resource(path, State::Conflict, Some(reason.clone())))
            .collect()
    }

    pub fn in_sync_count(&self) -> usize {
        self.findings.in_sync.len()
    }

    pub fn resources(&self) -> Vec<Resource> {
        let in_sync =
            self.findings.in_sync.iter().map(|path| self.resource(path, State::Active, None));
        let behind = self.findings.steps.iter().map(|step| {
            self.resource(
                &step.path,
                State::Paused,
                Some("out of date; run `dorkos harness sync`".into()),
            )
        });
        in_sync.chain(behind).chain(self.conflicts()).collect()
    }

    fn resource(&self, path: &RelPath, state: State, reason: Option<String>) -> Resource {
        Resource {
            kind: Kind::Projection,
            name: path.to_string(),
            path: self.project.path(path),
            state,
            reason,
        }
    }

    /// Performs every step that it can. One that fails becomes a conflict, and stops no other.
    pub fn apply(self) -> Result<Applied> {
        let mut applied = Applied { changes: Vec::new(), conflicts: self.conflicts() };
        self.record(self.findings.steps.iter(), |hashes, after| hashes.extend(after))?;
        let mut done = Vec::new();
        for step in &self.findings.steps {
            match step.perform(&self.project) {
                Ok(()) => done.push(step),
                Err(error) => applied.conflicts.push(self.resource(
                    &step.path,
                    State::Conflict,
                    Some(format!("{error:#}")),
                )),
            }
        }
        self.record(done.iter().copied(), |hashes, after| *hashes = after.into_iter().collect())?;
        applied.changes = done.iter().map(|step| step.change(&self.project)).collect();
        Ok(applied)
    }

    /// Notes in the ledger what each file among `steps` is to hold.
    fn record<'a>(
        &self,
        steps: impl Iterator<Item = &'a Step>,
        note: impl Fn(&mut Vec<Digest>, Option<Digest>),
    ) -> Result<()> {
        let file = |step: &'a Step| {
            if let Op::File { after, .. } = &step.op { Some((&step.path, after)) } else { None }
        };
        let files: Vec<_> = steps.filter_map(file).collect();
        if files.is_empty() {
            return Ok(());
        }
        Ledger::update(&self.project, |ledger| {
            for (path, after) in files {
                note(ledger.files.entry(path.clone()).or_default(), after.as_ref().map(Digest::of));
            }
            ledger.files.retain(|_, hashes| !hashes.is_empty());
        })
    }
}

/// The link names that edits at `paths` can affect, or `None` if they can affect anything.
fn affected_skills(paths: &[RelPath]) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for path in paths {
        match path.parts().collect::<Vec<_>>()[..] {
            [".agents" | ".claude", "skills", name, ..] => names.push(name.to_owned()),
            [".dork", "plugins", package, "skills", name, ..] => {
                names.push(format!("{package}__{name}"))
            }
            [".dork", "flow" | "tasks" | "agent.json" | "SOUL.md" | "NOPE.md", ..] => {}
            _ => return None,
        }
    }
    names.sort();
    names.dedup();
    Some(names)
}
