//! Changes single values in a JSON file, and keeps its comments, order and layout.

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::spec::json::SYNTAX;

pub struct JsonFile {
    byte_order_mark: &'static str,
    root: CstRootNode,
}

impl JsonFile {
    pub fn parse(text: &str) -> Result<Self> {
        let bare = text.strip_prefix('\u{feff}');
        let root = CstRootNode::parse(bare.unwrap_or(text), &SYNTAX)?;
        Ok(Self { byte_order_mark: if bare.is_some() { "\u{feff}" } else { "" }, root })
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.byte_order_mark, self.root)
    }

    pub fn get(&self, keys: &[&str]) -> Option<Value> {
        let (last, parents) = keys.split_last()?;
        self.existing_object(parents)?.get(last)?.value()?.to_serde_value()
    }

    pub fn set(&self, keys: &[&str], value: &Value) -> Result<()> {
        let (last, parents) = keys.split_last().context("no key was given")?;
        let parent = self.object(parents)?;
        match parent.get(last) {
            Some(property) => property.set_value(input(value)),
            None => drop(parent.append(last, input(value))),
        }
        Ok(())
    }

    pub fn remove(&self, keys: &[&str]) {
        if let Some((last, parents)) = keys.split_last()
            && let Some(property) =
                self.existing_object(parents).and_then(|parent| parent.get(last))
        {
            property.remove();
        }
    }

    /// Adds to the list at `keys`, making it if need be.
    pub fn push(&self, keys: &[&str], item: &Value) -> Result<()> {
        let (last, parents) = keys.split_last().context("no key was given")?;
        let list = self.object(parents)?.array_value_or_create(last);
        list.with_context(|| format!("`{}` is not a list", keys.join(".")))?.append(input(item));
        Ok(())
    }

    /// Removes the items that `unwanted` picks from the list at `keys`, and counts them.
    pub fn remove_items(&self, keys: &[&str], mut unwanted: impl FnMut(&Value) -> bool) -> usize {
        let items = self.existing_list(keys).map(|list| list.elements()).unwrap_or_default();
        let picked: Vec<_> = items
            .into_iter()
            .filter(|item| item.to_serde_value().is_some_and(|item| unwanted(&item)))
            .collect();
        let count = picked.len();
        picked.into_iter().for_each(|item| item.remove());
        count
    }

    fn existing_list(&self, keys: &[&str]) -> Option<CstArray> {
        let (last, parents) = keys.split_last()?;
        self.existing_object(parents)?.array_value(last)
    }

    fn existing_object(&self, keys: &[&str]) -> Option<CstObject> {
        keys.iter().try_fold(self.root.object_value()?, |object, key| object.object_value(key))
    }

    fn object(&self, keys: &[&str]) -> Result<CstObject> {
        let root = self.root.object_value_or_create().context("the file is not a set of keys")?;
        keys.iter().try_fold(root, |object, key| {
            object
                .object_value_or_create(key)
                .with_context(|| format!("`{key}` is not a set of keys"))
        })
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
