//! Which harness gets which kind of thing, at a glance.

use schemars::JsonSchema;
use serde::Serialize;

use super::Plan;
use super::catalog::{Instructions, Places};
use crate::source::layout;
use crate::spec::FileKind;
use crate::spec::artifact::ArtifactKind;
use crate::spec::manifest::HarnessId;
use crate::spec::words;

words! {
    Projected { Instructions = "instructions", Skills = "skills", Rules = "rules", Commands = "commands", Subagents = "subagents", Hooks = "hooks", Servers = "MCP servers" }

    /// `partial` means that something is left out or changed on the way.
    Reach { InSync = "in sync", Behind = "behind", Partial = "partial", Conflict = "conflict" }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Row {
    pub kind: Projected,
    /// How many the project declares.
    pub count: usize,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Cell {
    pub harness: HarnessId,
    pub reach: Reach,
    pub reasons: Vec<String>,
}

impl Projected {
    fn artifact(self) -> Option<ArtifactKind> {
        match self {
            Self::Rules => Some(ArtifactKind::Rule),
            Self::Commands => Some(ArtifactKind::Command),
            Self::Subagents => Some(ArtifactKind::Subagent),
            _ => None,
        }
    }

    /// How the paths begin that hold this kind.
    fn starts(self, places: &Places) -> Vec<&'static str> {
        let patterns = match (self, &places.instructions) {
            (Self::Instructions, Instructions::Import(files)) => files.to_vec(),
            (Self::Instructions, Instructions::Copy(file)) => vec![*file],
            (Self::Skills, _) => vec![places.skills],
            (Self::Hooks, _) => places.hooks.into_iter().collect(),
            (Self::Servers, _) => places.mcp.iter().flat_map(|file| file.paths).copied().collect(),
            _ => self.artifact().and_then(|kind| places.pattern(kind)).into_iter().collect(),
        };
        patterns.into_iter().filter_map(|pattern| pattern.split('{').next()).collect()
    }
}

impl Plan<'_> {
    /// A row for each kind that the project declares.
    pub fn grid(&self) -> Vec<Row> {
        let row = |kind: &Projected| {
            let sources = self.sources_of(*kind);
            let cells = self.harnesses.iter().map(|harness| self.cell(*kind, &sources, *harness));
            (!sources.is_empty()).then(|| Row {
                kind: *kind,
                count: sources.len(),
                cells: cells.collect(),
            })
        };
        Projected::ALL.iter().filter_map(row).collect()
    }

    fn sources_of(&self, kind: Projected) -> Vec<&str> {
        let (own, sources) = (self.site.own, &self.sources);
        match kind {
            Projected::Instructions => {
                own.of_kind(FileKind::Instructions).map(|(path, _)| path.as_str()).collect()
            }
            Projected::Skills => {
                let files = own.under(layout::SKILLS).chain(own.under(layout::PLUGINS));
                files.filter(|(_, file)| file.is_skill()).map(|(path, _)| path.as_str()).collect()
            }
            Projected::Hooks => sources.hooks.iter().map(|hook| hook.source.as_str()).collect(),
            Projected::Servers => {
                sources.servers.iter().map(|server| server.source.as_str()).collect()
            }
            _ => {
                let of_kind = sources
                    .artifacts
                    .iter()
                    .filter(|found| Some(found.item.kind) == kind.artifact());
                of_kind.map(|found| found.source.as_str()).collect()
            }
        }
    }

    fn cell(&self, kind: Projected, sources: &[&str], harness: HarnessId) -> Cell {
        let starts = kind.starts(self.site.places(harness));
        let is_here = |path: &str| starts.iter().any(|start| path.starts_with(start));
        let conflicts =
            self.findings.conflicts.iter().filter(|conflict| is_here(conflict.path.as_str()));
        let conflicts: Vec<_> =
            conflicts.map(|conflict| format!("{}: {}", conflict.path, conflict.reason)).collect();
        let dropped = self.dropped.iter().filter(|dropped| {
            dropped.harness == Some(harness) && sources.contains(&dropped.source.as_str())
        });
        let dropped: Vec<_> =
            dropped.map(|dropped| format!("{}: {}", dropped.source, dropped.reason)).collect();
        let reach = match () {
            () if !conflicts.is_empty() => Reach::Conflict,
            () if self.findings.steps.iter().any(|step| is_here(step.path.as_str())) => {
                Reach::Behind
            }
            () if !dropped.is_empty() => Reach::Partial,
            () => Reach::InSync,
        };
        Cell { harness, reach, reasons: [conflicts, dropped].concat() }
    }
}
