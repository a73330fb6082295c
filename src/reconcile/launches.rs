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
    value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    for (key, inner) in value.as_object().into_iter().flatten() {
        let launch = match inner {
            Value::String(_) | Value::Array(_) if names_command(key) => {
                format!("runs `{}`", command_line(inner, &value["args"]))
            }
            Value::String(url) if key == "url" => format!("connects to {url}"),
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

/// OpenCode gives a command as a list; the others keep its arguments apart.
fn command_line(command: &Value, args: &Value) -> String {
    let start = command.as_array().map_or(std::slice::from_ref(command), Vec::as_slice);
    let words = start.iter().chain(args.as_array().into_iter().flatten());
    let words: Vec<_> =
        words.map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned)).collect();
    words.join(" ").replace('\n', "\\n")
}

/// Besides `command`, Claude Code's settings have `apiKeyHelper`, `awsAuthRefresh` and their kin.
fn names_command(key: &str) -> bool {
    key == "command"
        || ["Helper", "AuthRefresh", "CredentialExport"].iter().any(|end| key.ends_with(end))
}
