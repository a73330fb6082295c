//! Adds and removes whole tables of a TOML file as lines of text, so that all other bytes stay.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toml_edit::{Document, Item, Key};

pub struct TomlFile(String);

impl TomlFile {
    pub fn parse(text: &str) -> Result<Self> {
        // The library's own message quotes the line, which may hold a secret.
        Document::parse(text).map_err(|error| {
            let line = error.span().map_or(1, |span| {
                text[..text.floor_char_boundary(span.start)].matches('\n').count() + 1
            });
            anyhow::anyhow!("{} on line {line}", error.message())
        })?;
        Ok(Self(text.to_owned()))
    }

    pub fn text(&self) -> String {
        self.0.clone()
    }

    /// The value at `keys`; with none, the whole file.
    pub fn get(&self, keys: &[&str]) -> Option<Value> {
        keys.iter().try_fold(toml_edit::de::from_str::<Value>(&self.0).ok()?, |mut value, key| {
            value.get_mut(key).map(Value::take)
        })
    }

    /// Writes `table` under the header `[keys]`, where it was or else at the end.
    pub fn set(&mut self, keys: &[&str], table: &Value) -> Result<()> {
        let newline = self.newline();
        let block = block(keys, table, newline)?;
        let mut places = self.blocks(keys).into_iter();
        let first = places.next();
        places.rev().for_each(|place| self.cut(place));
        match first {
            Some(place) => self.0.replace_range(place, &block),
            None => self.append(&block, newline),
        }
        check(self.get(keys).as_ref(), keys, table)
    }

    /// Adds new tables inside the one at `keys`, with one parse for them all.
    pub fn extend(&mut self, keys: &[&str], tables: &[(&str, &Value)]) -> Result<()> {
        let newline = self.newline();
        for (name, table) in tables {
            self.append(&block(&[keys, &[name]].concat(), table, newline)?, newline);
        }
        let parent = self.get(keys).unwrap_or_default();
        tables
            .iter()
            .try_for_each(|(name, table)| check(parent.get(name), &[keys, &[name]].concat(), table))
    }

    fn append(&mut self, block: &str, newline: &str) {
        self.0 += &match self.0.as_str() {
            "" => format!("{block}{newline}"),
            text if text.ends_with('\n') => format!("{newline}{block}{newline}"),
            _ => format!("{newline}{newline}{block}"),
        };
    }

    fn newline(&self) -> &'static str {
        if self.0.contains("\r\n") { "\r\n" } else { "\n" }
    }

    pub fn remove(&mut self, keys: &[&str]) -> Result<()> {
        self.blocks(keys).into_iter().rev().for_each(|place| self.cut(place));
        self.get(&[])
            .filter(|_| self.get(keys).is_none())
            .map(drop)
            .with_context(|| format!("`{}` has no [header] of its own", keys.join(".")))
    }

    /// The bytes of the table at `keys` and of each table inside it, from header to last value.
    fn blocks(&self, keys: &[&str]) -> Vec<Range<usize>> {
        let mut blocks = Vec::new();
        if let Ok(document) = Document::parse(self.0.as_str())
            && let Some(item) = keys.iter().try_fold(document.as_item(), |item, key| item.get(key))
        {
            collect_blocks(item, &mut blocks);
        }
        blocks.sort_by_key(|block| block.start);
        blocks
    }

    /// Cuts a block with the line ends that `set` put around it.
    fn cut(&mut self, block: Range<usize>) {
        let (mut before, after) = (&self.0[..block.start], &self.0[block.end..]);
        let strip_start =
            |text: &'_ str| text.strip_prefix("\r\n").or(text.strip_prefix('\n')).map(str::len);
        let rest = &after[after.len() - strip_start(after).unwrap_or(after.len())..];
        let strip_end = |text: &str| {
            text.strip_suffix("\r\n").or(text.strip_suffix('\n')).map_or(text.len(), str::len)
        };
        let rest = if before.is_empty() {
            &rest[rest.len() - strip_start(rest).unwrap_or(rest.len())..]
        } else {
            rest
        };
        if before[..strip_end(before)].ends_with('\n') {
            before = &before[..strip_end(before)];
        }
        if after.is_empty() {
            before = &before[..strip_end(before)];
        }
        self.0 = [before, rest].concat();
    }
}

fn header(keys: &[&str]) -> String {
    keys.iter().map(|key| Key::new(*key).to_string()).collect::<Vec<_>>().join(".")
}

fn block(keys: &[&str], table: &Value, newline: &str) -> Result<String> {
    let block = format!("[{}]\n{}", header(keys), toml_edit::ser::to_string(table)?);
    Ok(block.trim_end().replace('\n', newline))
}

/// Fails unless the file now reads as it was meant to.
fn check(found: Option<&Value>, keys: &[&str], table: &Value) -> Result<()> {
    ensure!(
        found == Some(table),
        "`{}` cannot be added as the file is laid out; give each entry a [header] of its own",
        header(keys)
    );
    Ok(())
}

fn collect_blocks(item: &Item, blocks: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else { return };
    if let Some(header) = table.span().filter(|_| !table.is_implicit() && !table.is_dotted()) {
        let end = table
            .get_values()
            .iter()
            .filter_map(|(_, value)| value.span())
            .map(|span| span.end)
            .max();
        blocks.push(header.start..end.unwrap_or(header.end));
    }
    table.iter().for_each(|(_, inner)| collect_blocks(inner, blocks));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn removing_what_was_added_gives_the_file_back() {
        for original in ["", "a = 1", "# why\r\n[s.mine]\r\nx = 1 # one\r\n\r\n", "\u{feff}a = 1\n"]
        {
            let mut file = TomlFile::parse(original).unwrap();
            file.set(&["s", "a.b"], &json!({"x": "1"})).unwrap();
            file.set(&["s", "c"], &json!({"env": {"A": "b"}})).unwrap();
            file.set(&["s", "a.b"], &json!({"y": ["2"]})).unwrap();
            assert_eq!(file.get(&["s", "a.b"]), Some(json!({"y": ["2"]})));
            file.remove(&["s", "a.b"]).unwrap();
            file.remove(&["s", "c"]).unwrap();
            assert_eq!(file.text(), original);
        }
    }

    #[test]
    fn a_table_that_another_writer_spread_out_is_removed_whole() {
        let mut file =
            TomlFile::parse("[s.a]\nx = 1\n\n# mine\n[other]\n\n[s.a.env]\nA = \"b\"\n").unwrap();
        file.remove(&["s", "a"]).unwrap();
        assert_eq!(file.text(), "# mine\n[other]\n");
    }
}
