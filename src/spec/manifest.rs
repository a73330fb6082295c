//! `.agents/harness.manifest.json`: which coding agents a project is kept in step with.

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{At, Document};
use super::schema::Schema;
use crate::diagnostic::Severity;

pub static SCHEMA: Schema = Schema::of::<Manifest>("harness-manifest");

const RETIRED_KEYS: &[&str] =
    &["skillWrappers", "commandMappings", "instructionProjections", "skillBundles"];

words! {
    /// A coding agent that reads configuration from a project.
    HarnessId {
        ClaudeCode = "claude-code", Codex = "codex", OpenCode = "opencode", Cursor = "cursor", Gemini = "gemini",
        Copilot = "copilot", Windsurf = "windsurf", Cline = "cline", Kiro = "kiro", Amp = "amp", Zed = "zed",
    }

    HookProjection { Native = "native", Generate = "generate", None = "none" }
}

/// The coding agents that a project's sources are projected to.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "harness.manifest.json")]
pub struct Manifest {
    /// The format of this file.
    #[schemars(extend("enum" = [1]))]
    pub version: Option<u8>,
    /// The harnesses to project to.
    #[serde(default = "claude_code_alone")]
    pub harnesses: Vec<HarnessId>,
    /// Whether skills are linked. If false they are copied, for places that links do not survive.
    pub links: Option<bool>,
    /// Skills that live in `.claude/skills` on purpose, which `harness adopt` leaves there.
    #[serde(default)]
    pub claude_only_skills: Vec<ClaudeOnlySkill>,
    /// Per harness, whether hooks are projected.
    #[serde(default)]
    pub hook_policies: Vec<HookPolicy>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ClaudeOnlySkill {
    /// The name of the skill's folder.
    pub name: String,
    /// Where the folder is.
    pub path: Option<String>,
    /// Why other harnesses do not get it.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct HookPolicy {
    /// The id of the harness.
    pub tool: String,
    /// `generate` writes its hooks; `native` and `none` leave them to you.
    pub projection: HookProjection,
}

fn claude_code_alone() -> Vec<HarnessId> {
    vec![HarnessId::ClaudeCode]
}

pub fn read(doc: &mut Document<'_>) -> Option<Manifest> {
    doc.parse_json()?;
    let (manifest, strays) = doc.conform(&SCHEMA, &[])?;
    // A misspelt `harnesses` would fall back to the default and remove the other harnesses' files.
    doc.report_near_misses(Severity::Error, &strays);
    for stray in strays.iter().filter(|stray| stray.nearest.is_none() && stray.key != "$schema") {
        if RETIRED_KEYS.contains(&stray.key.as_str()) {
            doc.warning(
                At::Key(&stray.pointer),
                "no-effect",
                format!("`{}` is retired and has no effect", stray.key),
            )
            .help("remove it");
        } else if stray.pointer.matches('/').count() == 1 {
            doc.warning(
                At::Key(&stray.pointer),
                "unknown-key",
                format!("unknown key `{}`", stray.key),
            )
            .help("remove it: nothing reads it");
        }
    }
    Some(manifest)
}
