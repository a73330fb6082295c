//! A plugin's manifest and hooks, in the DorkOS or the Claude Code layout.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::{At, Document};
use super::schema::Schema;

pub static MANIFEST_SCHEMA: Schema = Schema::of::<PluginManifest>("plugin-manifest");
pub static HOOKS_SCHEMA: Schema = Schema::of::<HooksFile>("hooks");

words! {
    PackageType { Plugin = "plugin", SkillPack = "skill-pack", Adapter = "adapter", Agent = "agent", Shape = "shape" }
}

/// `.dork/manifest.json` or `.claude-plugin/plugin.json` in a plugin's folder.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(title = "Plugin manifest")]
pub struct PluginManifest {
    /// The plugin's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The plugin's version.
    pub version: Option<String>,
    /// What the plugin does.
    pub description: Option<String>,
    /// What sort of package this is. Only `plugin` and `skill-pack` are projected.
    #[serde(rename = "type")]
    pub package_type: Option<PackageType>,
    /// Hooks besides `hooks/hooks.json`: the hooks themselves, or the path of a file, or a list of paths.
    pub hooks: Option<Value>,
    /// MCP servers besides `.mcp.json`, given in the same ways.
    #[serde(rename = "mcpServers")]
    pub mcp_servers: Option<Value>,
}

/// Commands that a coding agent runs around what it does, in Claude Code's form.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "hooks.json")]
pub struct HooksFile {
    /// The hooks of each event, such as `PreToolUse`.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 200))]
    pub hooks: BTreeMap<String, Vec<HookGroup>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HookGroup {
    /// A pattern for the tools that these hooks apply to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    /// What to run.
    #[schemars(length(max = 200))]
    pub hooks: Vec<Hook>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Hook {
    /// `command`, or another kind that only Claude Code has.
    #[serde(rename = "type")]
    pub kind: String,
    /// The shell command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// How many seconds it may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<serde_json::Number>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

pub fn read_manifest(doc: &mut Document<'_>) -> Option<PluginManifest> {
    let manifest = doc.read_json(&MANIFEST_SCHEMA, &[])?;
    let unused = serde_json::json!({"schedules": [], "commands": "./commands/", "agents": "./agents/", "skills": "./skills/", "lspServers": null});
    doc.report_unused(&["/schedules", "/commands", "/agents", "/skills", "/lspServers"], &unused);
    Some(manifest)
}

const OTHER_FLOW_LOOP: &str = "hooks/flow-loop.mjs";

pub fn read_hooks(doc: &mut Document<'_>) -> Option<HooksFile> {
    doc.parse_json()?;
    if let Some(events) = doc.value.as_object_mut().filter(|keys| !keys.contains_key("hooks")) {
        // The `hooks` wrapper is optional in a plugin.
        events.retain(|_, groups| groups.is_array());
        doc.value = serde_json::json!({ "hooks": doc.value.take() });
    }
    if let Some(at) = doc.text().find(OTHER_FLOW_LOOP) {
        doc.warning(
            At::Bytes(at..at + OTHER_FLOW_LOOP.len()),
            "second-engine",
            "this hook runs the TypeScript flow loop beside the built-in one",
        )
        .help("remove it; `dorkos flow init` sets up flow here");
    }
    Some(doc.conform(&HOOKS_SCHEMA, &[])?.0)
}
