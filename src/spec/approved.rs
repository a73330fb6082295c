//! The text that a task's approval is a digest of.

use serde_json::Value;

pub fn normalised(body: &str) -> String {
    body.trim().replace("\r\n", "\n")
}

/// What an approval of a task covers: all of its file but `enabled` and `description`, in a
/// form that quoting, key order, comments and line endings do not change.
///
/// Stored approvals are digests of this text, so its form must never change.
pub fn approved_text(frontmatter: &Value, body: &str) -> String {
    let mut lines = Vec::new();
    let mut list = |prefix: &str, keys: &Value, skipped: &[&str]| {
        for (key, value) in keys
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !skipped.contains(&key.as_str()))
        {
            let mut value = value.clone();
            value.sort_all_objects();
            let key = super::frontmatter::written_key(key);
            lines.push(format!("{prefix}{key}: {value}\n"));
        }
    };
    list("", frontmatter, &["enabled", "description", "schedule"]);
    list("schedule.", &frontmatter["schedule"], &["enabled"]);
    lines.sort();
    format!("{}---\n{}\n", lines.concat(), normalised(body))
}
