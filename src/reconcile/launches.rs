//! What a file of hooks or MCP servers would start, for whoever reviews it.

use serde_json::Value;

use crate::secret;
use crate::spec::FileKind;

/// Each command and remote server, whole but for its secrets.
pub(super) fn in_words(kind: FileKind, file: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if matches!(
        kind,
        FileKind::Startup | FileKind::McpServers | FileKind::PluginHooks | FileKind::PluginManifest
    ) {
        collect(&secret::masked(file), &mut found);
    }
    found
}

fn collect(value: &Value, found: &mut Vec<String>) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    for (key, inner) in value.as_object().into_iter().flatten() {
        let launch = match inner.as_str() {
            Some(_) if names_command(key) => {
                let words =
                    [inner].into_iter().chain(value["args"].as_array().into_iter().flatten());
                format!(
                    "runs `{}`",
                    words.map(text).collect::<Vec<_>>().join(" ").replace('\n', "\\n")
                )
            }
            Some(url) if key == "url" => format!("connects to {url}"),
            // A plugin's author and repository have URLs too.
            _ if key == "author" || key == "repository" => continue,
            _ => {
                collect(inner, found);
                continue;
            }
        };
        if !found.contains(&launch) {
            found.push(launch);
        }
    }
}

/// Besides `command`, Claude Code's settings have `apiKeyHelper`, `awsAuthRefresh` and their kin.
fn names_command(key: &str) -> bool {
    key == "command"
        || ["Helper", "AuthRefresh", "CredentialExport"].iter().any(|end| key.ends_with(end))
}
