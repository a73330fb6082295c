//! Which harnesses a project has.

use anyhow::Result;
use serde_json::json;

use crate::diagnostic::Invalid;
use crate::source::files::{self, Mode};
use crate::source::{Desired, Scope, layout, state_folder};
use crate::spec::Spec;
use crate::spec::manifest::{self, HarnessId};

/// Those in the manifest; without one, Claude Code, Codex and any other that has left a trace.
pub(super) fn harnesses(desired: &Desired) -> Result<Vec<HarnessId>, Invalid> {
    let Some(file) = desired.get(layout::MANIFEST) else { return Ok(detect(&desired.scope)) };
    match file.spec() {
        Some(Spec::Manifest(manifest)) => Ok(manifest.harnesses.clone()),
        _ => Err(Invalid(file.loaded.diagnostics.clone())),
    }
}

fn detect(project: &Scope) -> Vec<HarnessId> {
    let has = |traces: &[&str]| traces.iter().any(|trace| project.path(trace).exists());
    let is_used = |id: &HarnessId| match id {
        HarnessId::ClaudeCode | HarnessId::Codex => true,
        HarnessId::OpenCode => has(&[".opencode", "opencode.json", "opencode.jsonc"]),
        HarnessId::Cursor => has(&[".cursor"]),
        HarnessId::Gemini => has(&[".gemini", "GEMINI.md"]),
        HarnessId::Copilot => has(&[".github/copilot-instructions.md"]),
    };
    HarnessId::ALL.iter().copied().filter(is_used).collect()
}

/// Writes a manifest of the harnesses in use, if there is none. Returns whether it did.
pub fn create_manifest(project: &Scope) -> Result<bool> {
    let path = project.path(layout::MANIFEST);
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    state_folder::refresh_schemas(project)?;
    let schema = state_folder::schema_reference(layout::MANIFEST, &manifest::SCHEMA);
    let manifest = json!({ "$schema": schema, "version": 1, "harnesses": detect(project) });
    files::create(&path, Mode::Shared, &format!("{manifest:#}\n"))
}
