//! Quick fixes: the word that was probably meant, and quotes for a value that needs them.

use std::ops::Range;

use serde_json::{Value, json};

use super::{Open, position};
use crate::diagnostic::Diagnostic;
use crate::spec::{frontmatter, suggest};

pub(super) fn within(file: &Open, uri: &str, range: &Value) -> Value {
    let [first, last] =
        ["start", "end"].map(|end| range[end]["line"].as_u64().unwrap_or_default() as usize + 1);
    let action = |found: &Diagnostic| {
        let (title, span, text) = fix(&file.text, found)?;
        let edit = json!({ "changes": { uri: [{ "range": position::range(&file.text, span), "newText": text }] } });
        Some(
            json!({ "title": title, "kind": "quickfix", "isPreferred": true, "diagnostics": [file.describe(found)], "edit": edit }),
        )
    };
    file.diagnostics
        .iter()
        .filter(|found| (first..=last).contains(&found.line))
        .filter_map(action)
        .collect()
}

/// What to call it, and what to put where.
fn fix(text: &str, found: &Diagnostic) -> Option<(String, Range<usize>, String)> {
    let (span, help) = (position::span_of(text, found), found.help.as_deref()?);
    if ["needs-quotes", "cut-text"].contains(&found.code) {
        let entries = frontmatter::inline_entries(text, frontmatter::split(text).ok()?.block?);
        let value = entries
            .into_iter()
            .map(|entry| entry.value)
            .find(|value| value.contains(&span.start))?;
        // After a cron, what was not read as the value is a comment.
        let value = if found.code == "needs-quotes" && !text[value.clone()].contains('\n') {
            span
        } else {
            value
        };
        let folded = text[value.clone()].lines().map(str::trim).collect::<Vec<_>>().join(" ");
        return Some(("Put the value in quotes".into(), value, Value::from(folded).to_string()));
    }
    let (span, meant) = match suggest::renaming_in(help) {
        // The fault is the missing key, which has no place of its own.
        Some((slip, key)) => {
            let is_key = |at: &usize| {
                text[at + slip.len()..].trim_start_matches(['"', ' ']).starts_with(':')
            };
            text.match_indices(slip)
                .map(|(at, _)| at)
                .filter(|at| *at >= span.start)
                .find(is_key)
                .map(|at| (at..at + slip.len(), key))?
        }
        None => (span, suggest::meant_by(help)?),
    };
    let quoted = usize::from(
        span.len() >= 2
            && text[span.clone()].starts_with(['"', '\''])
            && text[span.clone()].ends_with(['"', '\'']),
    );
    Some((format!("Change to `{meant}`"), span.start + quoted..span.end - quoted, meant.into()))
}
