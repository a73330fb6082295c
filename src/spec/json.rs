//! Reads JSON, with comments and trailing commas, and remembers where each value was.

use std::collections::HashMap;
use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast};
use serde_json::Value;

use super::document::{SyntaxError, child};

const MAX_PARTS: usize = 20_000;
/// Each part is named by all the keys that lead to it, so one long key is paid for many times.
const MAX_POINTER_BYTES: usize = 16 << 20;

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
    if has_far_too_many_parts(text) {
        return Err(too_large(format!("the file has more than {MAX_PARTS} parts")));
    }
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
    let (parts, pointer_bytes) = measure(&root, 0);
    if parts > MAX_PARTS {
        return Err(too_large(format!("the file has more than {MAX_PARTS} parts")));
    }
    if pointer_bytes > MAX_POINTER_BYTES {
        return Err(too_large(
            "the keys that lead to the file's parts come to more than 16 MiB".into(),
        ));
    }
    let (mut positions, mut duplicates) = (Positions::default(), Vec::new());
    positions.record("", &root, &mut duplicates);
    Ok((root.into(), positions, duplicates))
}

fn too_large(message: String) -> SyntaxError {
    SyntaxError { span: 0..0, code: "too-large", message, help: "remove what is not in use".into() }
}

/// Spares building a tree of millions of nodes. A part has at most one comma and one closing bracket.
fn has_far_too_many_parts(text: &str) -> bool {
    let most = 2 * MAX_PARTS + 1;
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut ends = std::iter::from_fn(|| scanner.scan().ok()?)
        .filter(|token| matches!(token, Token::Comma | Token::CloseBrace | Token::CloseBracket));
    text.len() > most && ends.nth(most).is_some()
}

/// How many parts lie inside a value whose pointer has `length`, and the length of all their pointers.
fn measure(value: &ast::Value<'_>, length: usize) -> (usize, usize) {
    let add = |(parts, bytes), value, length| {
        let inside = measure(value, length);
        (parts + 1 + inside.0, bytes + length + inside.1)
    };
    match value {
        ast::Value::Object(object) => object.properties.iter().fold((0, 0), |sum, property| {
            add(sum, &property.value, length + 1 + property.name.as_str().len())
        }),
        ast::Value::Array(array) => {
            array.elements.iter().fold((0, 0), |sum, item| add(sum, item, length + 2))
        }
        _ => (0, 0),
    }
}

/// JSON Schema counts `1.0` as a whole number, and serde does not.
pub(super) fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(keys) => keys.values_mut().for_each(drop_zero_fractions),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| *float == *float as i64 as f64) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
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
