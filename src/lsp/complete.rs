//! Keys, words and time zones, from the schemas.

use serde_json::{Value, json};

use super::{Open, cursor, position};
use crate::spec::schema::{self, Schema};
use crate::spec::task;

const PROPERTY: u8 = 10;
const ENUM_MEMBER: u8 = 20;

/// The values that a schema allows, if they can be listed.
pub(super) fn choices(described: &Value) -> Vec<Value> {
    let described = described.get("items").unwrap_or(described);
    match described["enum"].as_array() {
        Some(words) => words.iter().filter(|word| !word.is_null()).cloned().collect(),
        None if schema::allows(described, "boolean") => vec![true.into(), false.into()],
        None => Vec::new(),
    }
}

/// What a schema says of a place, a commit trigger's top-level keys included.
pub(super) fn describe<'a>(schema: &'a Schema, pointer: &str) -> Option<&'a Value> {
    task::nested_pointer(pointer)
        .and_then(|nested| schema.at(&nested))
        .or_else(|| schema.at(pointer))
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn items(file: &Open, at: usize) -> Option<Value> {
    let (schema, is_yaml) = file.kind.schema()?;
    let cursor = cursor::locate(&file.text, at, is_yaml)?;
    let (described, range) =
        (describe(schema, &cursor.pointer)?, position::range(&file.text, cursor.word.clone()));
    let quote = file.text[cursor.word.clone()]
        .chars()
        .next()
        .filter(|first| ['"', '\''].contains(first))
        .map(String::from)
        .unwrap_or_default();
    let item = |label: &str, kind: u8, text: String, about: &Value| json!({ "label": label, "kind": kind, "documentation": about["description"].as_str().unwrap_or_default(), "filterText": format!("{quote}{label}"), "textEdit": { "range": range, "newText": text } });
    if cursor.is_key {
        let colon = if file.text[cursor.word.end..].trim_start_matches(' ').starts_with(':') {
            ""
        } else {
            ": "
        };
        let described = described.get("items").unwrap_or(described);
        let keys = schema::known_keys(described)
            .filter(|key| !cursor.siblings.iter().any(|given| given == key));
        return Some(
            keys.map(|key| {
                item(
                    key,
                    PROPERTY,
                    if is_yaml { format!("{key}{colon}") } else { format!("\"{key}\"{colon}") },
                    &described["properties"][key],
                )
            })
            .collect(),
        );
    }
    let values = if cursor.pointer.ends_with("/timezone") {
        jiff::tz::db().available().map(|zone| zone.as_str().into()).collect()
    } else {
        choices(described)
    };
    let gap = if is_yaml && file.text[..cursor.word.start].ends_with(':') { " " } else { "" };
    Some(
        values
            .iter()
            .map(|value| {
                item(
                    &plain(value),
                    ENUM_MEMBER,
                    if is_yaml { format!("{gap}{}", plain(value)) } else { value.to_string() },
                    described,
                )
            })
            .collect(),
    )
}
