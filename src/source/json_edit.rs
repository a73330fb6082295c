//! Changes single values in a JSON file by adding or cutting bytes, so that all others stay and
//! removing what was added gives the file back. The parser's own editor reflows what it touches.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ast};
use serde::Serialize;
use serde_json::Value;

use crate::spec::json::SYNTAX;

pub struct JsonFile {
    byte_order_mark: &'static str,
    text: String,
}

/// An object or a list, as bytes.
struct Container {
    span: Range<usize>,
    is_list: bool,
    members: Vec<Member>,
}

struct Member {
    key: Option<String>,
    start: usize,
    value: Range<usize>,
    comma: Option<usize>,
}

impl JsonFile {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_as(text, "object", |root| root.as_object().is_some())
    }

    pub fn parse_list(text: &str) -> Result<Self> {
        Self::parse_as(text, "list", |root| root.as_array().is_some())
    }

    fn parse_as(text: &str, shape: &str, fits: fn(&ast::Value<'_>) -> bool) -> Result<Self> {
        let bare = text.strip_prefix('\u{feff}');
        let file = Self {
            byte_order_mark: if bare.is_some() { "\u{feff}" } else { "" },
            text: bare.unwrap_or(text).to_owned(),
        };
        let root =
            jsonc_parser::parse_to_ast(&file.text, &CollectOptions::default(), &SYNTAX)?.value;
        ensure!(root.as_ref().is_some_and(fits), "it is not a JSON {shape}");
        Ok(file)
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.byte_order_mark, self.text)
    }

    /// The value at `keys`; with none, the whole file.
    pub fn get(&self, keys: &[&str]) -> Option<Value> {
        self.at(keys, false, |node, _| Some(node.into()))
    }

    /// The object or list at `keys` as it is written, if it has no members.
    pub fn written_if_empty(&self, keys: &[&str]) -> Option<String> {
        self.container(keys)
            .filter(|found| found.members.is_empty())
            .map(|found| self.text[found.span].to_owned())
    }

    /// Replaces an empty object or list with another way of writing the same.
    pub fn rewrite_empty(&mut self, keys: &[&str], written: &str) {
        if let Some(found) = self.container(keys).filter(|found| found.members.is_empty()) {
            self.text.replace_range(found.span, written);
        }
    }

    pub fn set(&mut self, keys: &[&str], value: &Value) -> Result<()> {
        let (last, parents) = keys.split_last().context("no key was given")?;
        let Some(parent) = self.container(parents).filter(|parent| !parent.is_list) else {
            ensure!(self.get(parents).is_none(), "`{}` is not a set of keys", parents.join("."));
            return self.set(parents, &serde_json::json!({ *last: value }));
        };
        match parent.members.iter().rfind(|member| member.key.as_deref() == Some(last)) {
            Some(member) => self.replace(&parent, member, value),
            None => self.append(&parent, &[(Some(last), value)]),
        }
        Ok(())
    }

    /// Adds to the list at `keys`, making it if need be.
    pub fn push(&mut self, keys: &[&str], item: &Value) -> Result<()> {
        let Some(list) = self.container(keys).filter(|list| list.is_list) else {
            ensure!(self.get(keys).is_none(), "`{}` is not a list", keys.join("."));
            return self.set(keys, &serde_json::json!([item]));
        };
        self.append(&list, &[(None, item)]);
        Ok(())
    }

    /// Adds items to a list, or new keys to an object, with one parse for them all.
    pub fn extend(&mut self, keys: &[&str], members: &[(Option<&str>, &Value)]) -> Result<()> {
        let fits =
            |parent: &Container| members.iter().all(|(key, _)| key.is_none() == parent.is_list);
        let parent = self
            .container(keys)
            .filter(fits)
            .with_context(|| format!("`{}` cannot be added to", keys.join(".")))?;
        self.append(&parent, members);
        Ok(())
    }

    pub fn remove(&mut self, keys: &[&str]) {
        if let Some((last, parents)) = keys.split_last()
            && let Some(mut parent) = self.container(parents)
            && let Some(index) =
                parent.members.iter().rposition(|member| member.key.as_deref() == Some(last))
        {
            self.cut(&mut parent, index);
        }
    }

    /// Removes the items that `unwanted` picks from the list at `keys`.
    pub fn remove_items(&mut self, keys: &[&str], unwanted: impl FnMut(&Value) -> bool) {
        let (Some(Value::Array(items)), Some(mut list)) = (self.get(keys), self.container(keys))
        else {
            return;
        };
        let picked: Vec<_> =
            items.iter().map(unwanted).enumerate().filter(|(_, picked)| *picked).collect();
        for (index, _) in picked.into_iter().rev() {
            self.cut(&mut list, index);
        }
    }

    fn at<T>(
        &self,
        keys: &[&str],
        with_commas: bool,
        read: impl FnOnce(ast::Value<'_>, &[usize]) -> Option<T>,
    ) -> Option<T> {
        let options = CollectOptions { tokens: with_commas, ..CollectOptions::default() };
        let parsed = jsonc_parser::parse_to_ast(&self.text, &options, &SYNTAX).ok()?;
        let commas = parsed
            .tokens
            .iter()
            .flatten()
            .filter(|found| found.token == Token::Comma)
            .map(|found| found.range.start);
        // Of a key that is given twice, readers take the last.
        let node = keys.iter().try_fold(parsed.value?, |node, key| match node {
            ast::Value::Object(object) => object
                .properties
                .into_iter()
                .rfind(|found| found.name.as_str() == *key)
                .map(|found| found.value),
            ast::Value::Array(list) => list.elements.into_iter().nth(key.parse().ok()?),
            _ => None,
        })?;
        read(node, &commas.collect::<Vec<_>>())
    }

    fn container(&self, keys: &[&str]) -> Option<Container> {
        self.at(keys, true, |node, commas| {
            let member = |key: Option<&str>, start, value: &ast::Value<'_>| {
                // The next comma, unless that lies past the container's end.
                let comma = commas
                    .get(commas.partition_point(|comma| *comma < value.end()))
                    .copied()
                    .filter(|comma| *comma < node.end());
                Member {
                    key: key.map(str::to_owned),
                    start,
                    value: value.start()..value.end(),
                    comma,
                }
            };
            let members = match &node {
                ast::Value::Object(object) => object
                    .properties
                    .iter()
                    .map(|found| {
                        member(Some(found.name.as_str()), found.name.start(), &found.value)
                    })
                    .collect(),
                ast::Value::Array(list) => {
                    list.elements.iter().map(|item| member(None, item.start(), item)).collect()
                }
                _ => return None,
            };
            Some(Container {
                span: node.start()..node.end(),
                is_list: matches!(node, ast::Value::Array(_)),
                members,
            })
        })
    }

    fn replace(&mut self, parent: &Container, member: &Member, value: &Value) {
        let indent =
            self.text[parent.span.clone()].contains('\n').then(|| self.indent_at(member.start));
        self.text.replace_range(member.value.clone(), &self.renderer(indent)(value));
    }

    fn append(&mut self, parent: &Container, members: &[(Option<&str>, &Value)]) {
        let close = parent.span.end - 1;
        let at = self.text[..close].trim_end().len();
        let (last, outer) = (parent.members.last(), self.indent_at(parent.span.start));
        let is_spread = self.text[at..close].contains('\n');
        let is_root = self.text[..parent.span.start].trim().is_empty();
        let spreads = is_spread || (last.is_none() && (is_root || self.text.trim().contains('\n')));
        let on_own_line =
            last.filter(|last| self.text[parent.span.start..last.start].contains('\n'));
        let indent = on_own_line.map_or_else(
            || format!("{outer}{}", self.indent_unit()),
            |last| self.indent_at(last.start).to_owned(),
        );
        let newline = self.newline();

        let gap = if spreads { format!("{newline}{indent}") } else { " ".into() };
        let render = self.renderer(spreads.then_some(&indent));
        let written = members.iter().map(|(key, value)| match key {
            Some(key) => format!("{}: {}", Value::from(*key), render(value)),
            None => render(value),
        });
        let mut added = if spreads || last.is_some() { gap.clone() } else { String::new() };
        added += &written.collect::<Vec<_>>().join(&format!(",{gap}"));
        added.extend(last.and_then(|last| last.comma).map(|_| ','));
        if spreads && !is_spread {
            added += &format!("{newline}{outer}");
        }
        let comma_due = last.filter(|last| last.comma.is_none()).map(|last| last.value.end);
        self.text.insert_str(at, &added);
        comma_due.into_iter().for_each(|at| self.text.insert(at, ','));
    }

    /// Keeps `parent` true of the members before `index`, so that they can be cut next.
    fn cut(&mut self, parent: &mut Container, index: usize) {
        let member = &parent.members[index];
        let before = self.text[..member.start].trim_end().len();
        let rest_of_line = self.text[member.comma.map_or(member.value.end, |comma| comma + 1)..]
            .lines()
            .next()
            .unwrap_or_default();
        // What follows on its line must not be pulled up into a comment on the line above.
        let keeps_line =
            self.text[before..member.start].contains('\n') && !rest_of_line.trim().is_empty();
        member.comma.into_iter().for_each(|comma| _ = self.text.remove(comma));
        self.text
            .replace_range(if keeps_line { member.start } else { before }..member.value.end, "");
        if member.comma.is_none()
            && let Some(previous) =
                index.checked_sub(1).and_then(|previous| parent.members[previous].comma.take())
        {
            self.text.remove(previous);
        }
        let inside = parent.span.start + 1;
        let blank = self.text[inside..].len() - self.text[inside..].trim_start().len();
        if self.text[inside + blank..].starts_with(['}', ']']) {
            self.text.replace_range(inside..inside + blank, "");
        }
    }

    /// Writes values over several lines at `indent`, or with none on one line.
    fn renderer(&self, indent: Option<&str>) -> impl Fn(&Value) -> String + use<> {
        let layout = indent
            .map(|indent| (self.indent_unit().to_owned(), format!("{}{indent}", self.newline())));
        move |value| {
            let Some((unit, line_start)) = &layout else { return value.to_string() };
            let mut bytes = Vec::new();
            let format = serde_json::ser::PrettyFormatter::with_indent(unit.as_bytes());
            value
                .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, format))
                .expect("a Value serializes");
            String::from_utf8_lossy(&bytes).replace('\n', line_start)
        }
    }

    fn indent_at(&self, offset: usize) -> &str {
        let line =
            &self.text[self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1)..offset];
        &line[..line.len() - line.trim_start().len()]
    }

    fn indent_unit(&self) -> &str {
        let keys = self.text.lines().filter(|line| line.trim_start().starts_with('"'));
        keys.map(|line| &line[..line.len() - line.trim_start().len()])
            .find(|indent| !indent.is_empty())
            .unwrap_or("  ")
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn removing_what_was_added_gives_the_file_back() {
        for original in [
            "{}",
            r#"{"a":1,"list":[1]}"#,
            "\u{feff}{\r\n\t\"a\": 1, // why\r\n\t\"list\": [\r\n\t\t1, /* , */\r\n\t],\r\n}",
            "// top\n{\n    \"list\": [],\n    \"a\": {\"b\": [1, 2]} // last\n    // more\n}\n",
            "{ // nothing yet\n}",
        ] {
            let mut file = JsonFile::parse(original).unwrap();
            let had_list = file.get(&["list"]).is_some();
            file.set(&["x", "y"], &json!({"z": [true]})).unwrap();
            file.set(&["x", "w"], &json!("}")).unwrap();
            file.push(&["list"], &json!({"new": 1})).unwrap();
            assert_eq!(
                JsonFile::parse(&file.text()).unwrap().get(&["x"]),
                Some(json!({"y": {"z": [true]}, "w": "}"}))
            );

            file.remove(&["x"]);
            file.remove_items(&["list"], Value::is_object);
            if !had_list {
                file.remove(&["list"]);
            }
            assert_eq!(file.text(), original);
        }
    }

    #[test]
    fn many_items_at_once_are_laid_out_as_one_by_one_and_go_without_a_trace() {
        let items = [json!({"a": 1}), json!({"b": [2]}), json!({})];
        for original in [
            r#"{"l":[]}"#,
            r#"{"l":[1]}"#,
            "{\n  \"l\": []\n}",
            "{\r\n\t\"l\": [\r\n\t\t1, // why\r\n\t],\r\n}",
        ] {
            let [mut singly, mut at_once] =
                [original; 2].map(|text| JsonFile::parse(text).unwrap());
            items.iter().for_each(|item| singly.push(&["l"], item).unwrap());
            at_once.extend(&["l"], &items.each_ref().map(|item| (None, item))).unwrap();
            assert_eq!(at_once.text(), singly.text());
            at_once.remove_items(&["l"], Value::is_object);
            assert_eq!(at_once.text(), original);
        }
    }

    #[test]
    fn a_removal_pulls_nothing_into_a_comment() {
        let mut file = JsonFile::parse("{ // note\n \"a\": 1, \"b\": 2 }").unwrap();
        file.remove(&["a"]);
        assert_eq!(file.get(&[]), Some(json!({"b": 2})));
    }
}
