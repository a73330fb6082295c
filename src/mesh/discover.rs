//! Finds the folders that a coding agent has been set up in, and registers those that the person picks.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::context::Context;
use crate::policy::{Actor, Operation};
use crate::project;
use crate::source::files::{self, Mode};
use crate::source::{Scope, layout, state_folder};
use crate::spec::agent::{self, AgentRuntime};
use crate::text::slug;

const DEEPEST: usize = 5;
const PATIENCE: Duration = Duration::from_secs(30);

/// Hidden folders are passed over too.
const SKIPPED: [&str; 10] = [
    "node_modules",
    "vendor",
    "dist",
    "build",
    "target",
    "venv",
    "__pycache__",
    "site-packages",
    "coverage",
    "Library",
];

/// The first of a folder's that names a tool says which one its agent works in.
const MARKERS: &[(&str, Option<AgentRuntime>)] = &[
    (layout::AGENT, None),
    ("CLAUDE.md", Some(AgentRuntime::ClaudeCode)),
    (".codex", Some(AgentRuntime::Codex)),
    (".cursor", Some(AgentRuntime::Cursor)),
    (".cursorrules", Some(AgentRuntime::Cursor)),
    ("GEMINI.md", Some(AgentRuntime::Gemini)),
    (".gemini", Some(AgentRuntime::Gemini)),
    (".github/copilot-instructions.md", Some(AgentRuntime::Copilot)),
    (".github/instructions", Some(AgentRuntime::Copilot)),
    (".github/agents", Some(AgentRuntime::Copilot)),
    (".windsurf", Some(AgentRuntime::Windsurf)),
    (".windsurfrules", Some(AgentRuntime::Windsurf)),
    (".clinerules", Some(AgentRuntime::Cline)),
    (".roo", Some(AgentRuntime::RooCode)),
    (".roorules", Some(AgentRuntime::RooCode)),
    (".amazonq", Some(AgentRuntime::AmazonQ)),
    (".continue", Some(AgentRuntime::Continue)),
    ("AGENTS.md", None),
];

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Candidate {
    pub path: PathBuf,
    pub markers: Vec<&'static str>,
    pub registered: bool,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    pub candidates: Vec<Candidate>,
    /// How many were looked at.
    pub folders: usize,
    /// Whether it ran out of time before the end.
    pub is_cut_short: bool,
}

fn markers_in(
    folder: &Path,
) -> impl Iterator<Item = &'static (&'static str, Option<AgentRuntime>)> {
    MARKERS.iter().filter(move |(marker, _)| folder.join(marker).exists())
}

/// `progress` sees the scan as it grows. Links are not followed.
pub fn scan(ctx: &Context, roots: &[PathBuf], mut progress: impl FnMut(&Scan)) -> Result<Scan> {
    let (mut scan, started, never) =
        (Scan::default(), Instant::now(), project::never_projects(&ctx.home, ctx.env()));
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_skipped =
            name.starts_with('.') || SKIPPED.contains(&&*name) || entry.path() == ctx.home.root();
        entry.depth() == 0 || (entry.file_type().is_dir() && !is_skipped)
    };
    for root in roots {
        let root =
            root.canonicalize().with_context(|| format!("cannot search {}", root.display()))?;
        let mut repository = None::<PathBuf>;
        for entry in walkdir::WalkDir::new(root)
            .max_depth(DEEPEST)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_searched)
            .flatten()
        {
            if started.elapsed() > PATIENCE {
                return Ok(Scan { is_cut_short: true, ..scan });
            }
            let path = entry.into_path();
            let markers: Vec<_> = markers_in(&path).map(|(marker, _)| *marker).collect();
            // Inside a candidate's repository, a CLAUDE.md is only more of that agent's instructions.
            let is_part = repository.as_ref().is_some_and(|top| path.starts_with(top))
                && !markers.contains(&layout::AGENT)
                && !path.join(".git").exists();
            if !markers.is_empty()
                && !is_part
                && !never.contains(&path)
                && !scan.candidates.iter().any(|found| found.path == path)
            {
                repository =
                    if path.join(".git").exists() { Some(path.clone()) } else { repository };
                let registered = markers.contains(&layout::AGENT)
                    && ctx.settings.project(&Scope::project(&path)).is_some();
                scan.candidates.push(Candidate { path, markers, registered });
            }
            scan.folders += 1;
            progress(&scan);
        }
    }
    Ok(scan)
}

/// Gives the folder an agent.json if it has none, and has the daemon watch it.
pub fn register(ctx: &Context, actor: Actor, folder: &Path) -> Result<()> {
    actor.require(Operation::ChooseProjects)?;
    let project = project::scope_at(ctx, folder)?;
    let name =
        Some(slug(project.name())).filter(|name| !name.is_empty()).unwrap_or(project.name().into());
    let runtime = markers_in(project.root()).find_map(|(_, runtime)| *runtime);
    let file = crate::agent::new_file(
        ctx,
        &name,
        runtime,
        state_folder::schema_reference(layout::AGENT, &agent::SCHEMA),
    );
    state_folder::refresh_schemas(&project)?;
    files::create(&project.path(layout::AGENT), Mode::Shared, &file)?;
    project::add(ctx, actor, project.root(), Default::default()).map(drop)
}
