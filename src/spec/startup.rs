//! What a headless agent CLI starts from a project's files without asking: hooks, MCP servers
//! and helper commands. These files belong to the harnesses, so we only pick those parts out.

use serde_json::{Map, Value};

use super::document::Document;

/// Keys that name a command, bring in a plugin's commands, or steer what commands and requests do.
const KEYS: &[&str] = &[
    "hooks",
    "mcpServers",
    "env",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "otelHeadersHelper",
    "proxyAuthHelper",
    "enabledPlugins",
    "extraKnownMarketplaces",
];

/// The same for OpenCode, where a project can also loosen what an agent may do.
const OPENCODE_KEYS: &[&str] =
    &["mcp", "plugin", "provider", "formatter", "lsp", "permission", "agent", "mode", "shell"];

#[derive(Debug, Clone, Default)]
pub struct Startup {
    /// The keys that start something, in their own order.
    pub definitions: Map<String, Value>,
}

impl Startup {
    /// The definitions in a form that layout and key order do not change; absent if there are none.
    ///
    /// Stored approvals are digests of this text, so its form must never change.
    pub fn approved_text(&self) -> Option<String> {
        let mut definitions = Value::Object(self.definitions.clone());
        definitions.sort_all_objects();
        (!self.definitions.is_empty()).then(|| format!("{definitions:#}\n"))
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<Startup> {
    if doc.text().trim().is_empty() {
        return Some(Startup::default());
    }
    doc.parse_json()?;
    let mut definitions = doc.value.as_object().cloned().unwrap_or_default();
    // Claude Code also reads a `.mcp.json` whose servers stand at the top level.
    let all_servers = doc.path().ends_with(".mcp.json") && !definitions.contains_key("mcpServers");
    let keys = if doc.path().file_stem().is_some_and(|stem| stem == "opencode") {
        OPENCODE_KEYS
    } else {
        KEYS
    };
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    definitions
        .retain(|key, value| (all_servers || keys.contains(&key.as_str())) && !is_empty(value));
    Some(Startup { definitions })
}
