//! Reads JSON, with comments and trailing commas, and remembers where each value was.

use std::collections::HashMap;
use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use super::document::{SyntaxError, child};

const MAX_PARTS: usize = 20_000;

/// What editors call JSONC. The parser's other leniencies would hide real slips.
pub const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The bytes of each key and value, by JSON pointer.
#[derive(Default)]
pub(super) struct Positions(HashMap<String, (Range<usize>, Range<usize>)>);

impl Positions {
    pub(super) fn find(&self, pointer: &str, on_key: bool) -> Option<Range<usize>> {
        self.0.get(pointer).map(|(key, value)| if on_key { key.clone() } else { value.clone() })
    }

    fn record(&mut self, pointer: &str, value: &ast::Value<'_>, duplicates: &mut Vec<SyntaxError>) {
        match value {
            ast::Value::Object(object) => {
                for property in &object.properties {
                    let pointer = child(pointer, property.name.as_str());
                    if self
                        .0
                        .insert(pointer.clone(), (span(&property.name), span(&property.value)))
                        .is_none()
                    {
                        self.record(&pointer, &property.value, duplicates);
                    } else if duplicates.len() < 20 && !property.name.as_str().starts_with("//") {
                        duplicates.push(SyntaxError::duplicate_key(
                            property.name.as_str(),
                            span(&property.name),
                        ));
                    }
                }
            }
            ast::Value::Array(array) => {
                for (index, item) in array.elements.iter().enumerate() {
                    let pointer = format!("{pointer}/{index}");
                    self.0.insert(pointer.clone(), (span(item), span(item)));
                    self.record(&pointer, item, duplicates);
                }
            }
            _ => {}
        }
    }
}

fn span(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}

/// The value, its positions, and an error for each key that is given twice.
pub(super) fn parse(text: &str) -> Result<(Value, Positions, Vec<SyntaxError>), SyntaxError> {
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX).map_err(|error| {
            SyntaxError {
                span: error.range().start..error.range().end,
                code: "json-syntax",
                message: format!("not valid JSON: {}", error.kind()),
                help: "look for a missing comma, quote or bracket here or just above".into(),
            }
        })?;
    let root = parsed.value.ok_or_else(|| SyntaxError {
        span: 0..0,
        code: "json-syntax",
        message: "the file is empty".into(),
        help: "write its keys between `{` and `}`, or delete it".into(),
    })?;
    let (mut positions, mut duplicates) = (Positions::default(), Vec::new());
    positions.record("", &root, &mut duplicates);
    if positions.0.len() > MAX_PARTS {
        return Err(SyntaxError {
            span: 0..0,
            code: "too-large",
            message: format!("the file has more than {MAX_PARTS} parts"),
            help: "remove what is not in use".into(),
        });
    }
    Ok((root.into(), positions, duplicates))
}

/// Lays `over` on top of `base`: objects merge by key, anything else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
