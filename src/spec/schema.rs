//! JSON Schemas, generated from the spec types and compiled on first use.

use std::sync::OnceLock;

use jsonschema::Validator;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::document::{child, unescape};
use super::suggest;

pub struct Schema {
    pub name: &'static str,
    generate: fn() -> Value,
    json: OnceLock<Value>,
    validator: OnceLock<Validator>,
}

/// A key that the schema allows but does not describe.
#[derive(Debug, Clone)]
pub struct Stray {
    pub pointer: String,
    pub key: String,
    /// The known key that it is probably a slip for.
    pub nearest: Option<String>,
}

impl Schema {
    pub const fn of<T: JsonSchema>(name: &'static str) -> Self {
        Self { name, generate: generate::<T>, json: OnceLock::new(), validator: OnceLock::new() }
    }

    pub fn json(&self) -> &Value {
        self.json.get_or_init(self.generate)
    }

    pub fn file_name(&self) -> String {
        format!("{}.schema.json", self.name)
    }

    /// The schema as it is written to a file.
    pub fn text(&self) -> String {
        format!("{:#}\n", self.json())
    }

    pub(super) fn validator(&self) -> &Validator {
        self.validator.get_or_init(|| {
            jsonschema::options()
                .offline()
                .build(self.json())
                .expect("schemars generates valid schemas")
        })
    }

    /// The part of the schema that describes the value at `pointer`.
    pub fn at(&self, pointer: &str) -> Option<&Value> {
        pointer.split('/').skip(1).try_fold(self.json(), |schema, segment| {
            match schema.get("items") {
                Some(items) => Some(items),
                None => member(schema, &unescape(segment)),
            }
        })
    }

    /// YAML guesses a scalar's type from its spelling, but the schema knows it: `no` is a switch
    /// where a switch belongs, and `1.10` is text where text belongs.
    pub(super) fn read_scalars_as_meant(
        &self,
        value: &mut Value,
        as_written: &dyn Fn(&str) -> String,
    ) {
        retype(self.json(), value, &String::new, as_written);
    }

    pub(super) fn strays(&self, value: &Value) -> Vec<Stray> {
        let mut strays = Vec::new();
        collect_strays(self.json(), value, "", &mut strays);
        strays
    }
}

/// Everything is inlined, so that a schema can be walked in step with a value.
fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn member<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"]
        .get(key)
        .or(schema.get("additionalProperties").filter(|rest| rest.is_object()))
}

/// The keys that an object schema describes.
pub fn known_keys(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str))
}

/// The JSON types that a schema names.
pub fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let named = &schema["type"];
    named
        .as_array()
        .map_or(std::slice::from_ref(named), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

pub fn allows(schema: &Value, json_type: &str) -> bool {
    types(schema).any(|named| named == json_type)
}

/// The meaning of a word that people use for on or off.
pub fn switch(word: &str) -> Option<bool> {
    match word.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn retype(
    schema: &Value,
    value: &mut Value,
    pointer: &dyn Fn() -> String,
    as_written: &dyn Fn(&str) -> String,
) {
    let meant = match value {
        Value::Object(map) => {
            for (key, value) in map {
                if let Some(schema) = member(schema, key) {
                    retype(schema, value, &|| child(&pointer(), key), as_written);
                }
            }
            None
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                retype(&schema["items"], item, &|| format!("{}/{index}", pointer()), as_written);
            }
            None
        }
        Value::String(_) if allows(schema, "string") => None,
        Value::String(word) if allows(schema, "boolean") => switch(word).map(Value::from),
        Value::String(word) if allows(schema, "integer") => {
            word.trim().parse::<i64>().ok().map(Value::from)
        }
        Value::Number(_) if allows(schema, "number") || allows(schema, "integer") => None,
        Value::Number(number) if allows(schema, "boolean") => {
            switch(&number.to_string()).map(Value::from)
        }
        Value::Bool(_) if allows(schema, "boolean") => None,
        Value::Number(_) | Value::Bool(_) if allows(schema, "string") => {
            Some(as_written(&pointer()).into())
        }
        _ => None,
    };
    if let Some(meant) = meant {
        *value = meant;
    }
}

fn collect_strays(schema: &Value, value: &Value, pointer: &str, strays: &mut Vec<Stray>) {
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                match member(schema, key) {
                    Some(schema) if value.is_object() || value.is_array() => {
                        collect_strays(schema, value, &child(pointer, key), strays);
                    }
                    None if schema.get("properties").is_some() => strays.push(Stray {
                        pointer: child(pointer, key),
                        key: key.clone(),
                        nearest: suggest::nearest(key, known_keys(schema)).map(str::to_owned),
                    }),
                    _ => {}
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                collect_strays(&schema["items"], item, &format!("{pointer}/{index}"), strays);
            }
        }
        _ => {}
    }
}
