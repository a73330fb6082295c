//! Turns a validator's findings into sentences that say what to do.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::document::{child, dotted};
use super::schema::{self, Schema};
use super::suggest;
use crate::text;

pub(super) struct Fault {
    pub pointer: String,
    pub on_key: bool,
    pub code: &'static str,
    pub message: String,
    pub help: String,
}

pub(super) fn find(schema: &Schema, value: &Value) -> Vec<Fault> {
    if schema.validator().is_valid(value) {
        return Vec::new();
    }
    let mut faults: Vec<_> =
        schema.validator().iter_errors(value).flat_map(|error| explain(schema, &error)).collect();
    // A value of the wrong type also misses its list of words; once is enough.
    let mut seen = std::collections::HashSet::new();
    faults.retain(|fault| seen.insert(fault.pointer.clone()));
    faults
}

fn explain(schema: &Schema, error: &ValidationError<'_>) -> Vec<Fault> {
    let pointer = error.instance_path().as_str();
    let described = schema.at(pointer).unwrap_or(&Value::Null);
    match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let known: Vec<_> = schema::known_keys(described).collect();
            let unknown = |key: &String| Fault {
                pointer: child(pointer, key),
                on_key: true,
                code: "unknown-key",
                message: format!("unknown key `{key}`"),
                help: suggest::advice(key, &known),
            };
            unexpected.iter().map(unknown).collect()
        }
        Kind::Required { property } => {
            let key = property.as_str().unwrap_or_default();
            let pointer = child(pointer, key);
            let present = error
                .instance()
                .as_object()
                .into_iter()
                .flat_map(|map| map.keys().map(String::as_str));
            let help = match suggest::nearest(key, present) {
                Some(slip) => suggest::rename(slip, key),
                None => format!("add `{key}`{}", purpose(&described["properties"][key])),
            };
            let message = format!("`{}` is missing", dotted(&pointer));
            vec![Fault { pointer, on_key: true, code: "missing-key", message, help }]
        }
        _ => {
            let subject = if pointer.is_empty() {
                "the file".to_owned()
            } else {
                format!("`{}`", dotted(pointer))
            };
            let (problem, help) = explain_value(error, described);
            vec![Fault {
                pointer: pointer.to_owned(),
                on_key: false,
                code: "invalid-value",
                message: format!("{subject} {problem}"),
                help,
            }]
        }
    }
}

fn explain_value(error: &ValidationError<'_>, described: &Value) -> (String, String) {
    let found: &Value = error.instance();
    if let Some(options) = described["enum"].as_array() {
        let words: Vec<_> = options.iter().filter(|option| !option.is_null()).map(plain).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        // Without its quotes, `"1"` or `" debug"` would look like just what is asked for.
        let looks_right = words.contains(&plain(found).trim());
        let shown = if looks_right { found.to_string() } else { plain(found) };
        return (
            format!("cannot be `{}`", text::one_line(&shown, 40)),
            suggest::advice(&plain(found), &words),
        );
    }
    let change_it = match (described.get("minimum"), described.get("maximum")) {
        (Some(low), Some(high)) => format!("use a number from {low} to {high}"),
        _ => format!("change it{}", purpose(described)),
    };
    match error.kind() {
        Kind::Type { .. } => {
            let wanted: Vec<_> = schema::types(described)
                .filter(|named| *named != "null")
                .map(type_in_words)
                .collect();
            let wanted = wanted.join(" or ");
            (
                format!("must be {wanted}, but is {}", value_in_words(found)),
                format!("write {wanted}{}", purpose(described)),
            )
        }
        Kind::Minimum { limit } => (format!("must be at least {limit}, but is {found}"), change_it),
        Kind::Maximum { limit } => (format!("must be at most {limit}, but is {found}"), change_it),
        Kind::ExclusiveMinimum { limit } => {
            (format!("must be more than {limit}, but is {found}"), change_it)
        }
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } => {
            ("must not be empty".into(), change_it)
        }
        Kind::MaxLength { limit } => {
            (format!("is longer than {limit} characters"), "shorten it".into())
        }
        Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            (format!("has more than {limit} entries"), "remove some".into())
        }
        Kind::Pattern { pattern } => (format!("must match `{pattern}`"), change_it),
        _ => (format!("is not valid: {}", error.masked()), change_it),
    }
}

/// The first sentence of a key's documentation, ready to append.
fn purpose(described: &Value) -> String {
    let description = text::one_line(described["description"].as_str().unwrap_or_default(), 200);
    match description.split(". ").next().map(|sentence| sentence.trim_end_matches('.')) {
        None | Some("") => String::new(),
        Some(sentence) => format!(
            " ({}{})",
            sentence[..sentence.ceil_char_boundary(1)].to_lowercase(),
            &sentence[sentence.ceil_char_boundary(1)..]
        ),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn type_in_words(json_type: &str) -> &'static str {
    match json_type {
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        "array" => "a list",
        "object" => "a set of keys",
        _ => "text",
    }
}

fn value_in_words(value: &Value) -> &'static str {
    match value {
        Value::Null => "empty",
        Value::Bool(_) => "a switch",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a set of keys",
    }
}
