//! What a headless agent CLI starts from a project's files without asking: hooks, MCP servers
//! and helper commands. These files belong to the harnesses, so we only pick those parts out.

use serde_json::Value;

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

/// The definitions in a form that layout and key order do not change; absent if there are none.
///
/// Stored approvals are digests of this text, so its form must never change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StartupCode(pub Option<String>);

pub fn read(doc: &mut Document<'_>) -> Option<StartupCode> {
    if doc.text().trim().is_empty() {
        return Some(StartupCode(None));
    }
    doc.parse_json()?;
    let mut keys = doc.value.as_object().cloned().unwrap_or_default();
    // Claude Code also reads a `.mcp.json` whose servers stand at the top level.
    let all_servers = doc.path().ends_with(".mcp.json") && !keys.contains_key("mcpServers");
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    keys.retain(|key, value| (all_servers || KEYS.contains(&key.as_str())) && !is_empty(value));
    let mut definitions = Value::Object(keys);
    definitions.sort_all_objects();
    Some(StartupCode((!is_empty(&definitions)).then(|| format!("{definitions:#}\n"))))
}
