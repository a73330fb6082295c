//! One file on its way from text to a typed spec, collecting diagnostics as it goes.

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema::{Schema, Stray};
use super::{Loaded, frontmatter, json, schema_faults, suggest, yaml};
use crate::diagnostic::{Diagnostic, Severity};

/// More errors, or warnings, than this in one file are only counted.
const MAX_DIAGNOSTICS: usize = 100;

/// Where a diagnostic points. Keys and values are named by JSON pointer.
#[derive(Debug, Clone)]
pub enum At<'a> {
    File,
    Key(&'a str),
    Value(&'a str),
    Bytes(Range<usize>),
}

/// Text that does not parse.
#[derive(Debug)]
pub struct SyntaxError {
    pub span: Range<usize>,
    pub code: &'static str,
    pub message: String,
    pub help: String,
}

impl SyntaxError {
    pub(super) fn duplicate_key(key: &str, span: Range<usize>) -> Self {
        Self {
            span,
            code: "duplicate-key",
            message: format!("`{key}` is given twice"),
            help: "keep only the one you mean".into(),
        }
    }
}

enum Positions<'a> {
    None,
    Json(json::Positions),
    Yaml(yaml::Positions<'a>),
}

pub struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    /// The parsed data. [`Document::conform`] removes whatever its schema rejects.
    pub value: Value,
    positions: Positions<'a>,
    diagnostics: Vec<Diagnostic>,
    /// How many were not listed, and the last of them.
    unlisted: (usize, Option<Diagnostic>),
    secrets: Vec<String>,
}

impl<'a> Document<'a> {
    /// Runs `read` over a file's text. Any error withholds the spec.
    pub fn load<T>(
        path: &'a Path,
        text: &'a str,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Loaded<T> {
        let text = text.trim_start_matches('\u{feff}');
        let mut doc = Self {
            path,
            text,
            value: Value::Null,
            positions: Positions::None,
            diagnostics: Vec::new(),
            unlisted: (0, None),
            secrets: Vec::new(),
        };
        let spec = read(&mut doc).filter(|_| !doc.has_errors());
        for found in &mut doc.diagnostics {
            for text in found.excerpt.iter_mut().chain([&mut found.message]) {
                doc.secrets.iter().for_each(|secret| {
                    *text = text.replace(secret, &"*".repeat(secret.chars().count()))
                });
            }
        }
        doc.diagnostics.sort_by_key(|d| (d.line, d.column));
        if let (more @ 1.., _) = doc.unlisted {
            let message = format!("this file has {}", crate::text::count(more, "more fault"));
            doc.diagnostics
                .push_mut(Diagnostic::new(Severity::Warning, path, "too-many-faults", message))
                .help("mend those that are listed to see the rest");
        }
        Loaded { spec, diagnostics: doc.diagnostics }
    }

    pub fn path(&self) -> &'a Path {
        self.path
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Keeps these values out of every excerpt and message.
    pub fn conceal(&mut self, secrets: Vec<String>) {
        self.secrets = secrets;
    }

    /// Gives up on a file that may hold secrets and does not parse, so that they cannot be found.
    pub fn withhold_excerpts<T>(&mut self) -> Option<T> {
        self.diagnostics.iter_mut().for_each(|found| found.excerpt = None);
        None
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// Parses the text as JSON, which may have comments and trailing commas.
    pub fn parse_json(&mut self) -> Option<()> {
        let (value, positions, duplicates) = self.or_report(json::parse(self.text))?;
        self.value = value;
        self.positions = Positions::Json(positions);
        duplicates.into_iter().for_each(|duplicate| self.syntax_error(duplicate));
        Some(())
    }

    /// Parses the frontmatter of a Markdown file. A file without any has no keys.
    ///
    /// A value that is not YAML is taken as text, unless that text might hold one of the
    /// keys that `must_not_hide` names for the rest of the frontmatter.
    pub fn parse_markdown(
        &mut self,
        must_not_hide: impl Fn(&Value) -> &'static [&'static str],
    ) -> Option<frontmatter::Parts<'a>> {
        let parts = self.or_report(frontmatter::split(self.text))?;
        let block = parts.block.clone().unwrap_or(0..0);
        let parsed = self.or_report(yaml::parse(self.text, block))?;
        self.value = parsed.value;
        self.positions = Positions::Yaml(parsed.positions);
        for span in parsed.taken_as_text {
            let written = &self.text[span.clone()];
            let keys = must_not_hide(&self.value);
            let mut labels =
                written.split_whitespace().filter_map(|word| Some(word.split_once(':')?.0));
            let hidden = labels.find_map(|label| {
                suggest::nearest(
                    label.trim_start_matches(|c: char| !c.is_alphabetic()),
                    keys.iter().copied(),
                )
            });
            match hidden {
                Some(key) => {
                    self.error(
                        At::Bytes(span),
                        "hidden-key",
                        format!("this value is not valid YAML, and may hide a `{key}` key"),
                    )
                    .help(format!("put `{key}` on a line of its own, or the whole value in quotes"))
                }
                None => self
                    .warning(
                        At::Bytes(span),
                        "needs-quotes",
                        "this value is not valid YAML, so it is read as plain text",
                    )
                    .help("put it in quotes: stricter agents skip the whole file"),
            };
        }
        Some(parts)
    }

    /// Checks the value against `schema`, reports every violation and reads what is left, so that
    /// later checks can report their faults in the same go. A bad value under one of the `lenient`
    /// pointers only warns, and counts as absent.
    ///
    /// Also returns the keys that the schema allows but does not know.
    pub fn conform<T: DeserializeOwned>(
        &mut self,
        schema: &Schema,
        lenient: &[&str],
    ) -> Option<(T, Vec<Stray>)> {
        let mut value = std::mem::take(&mut self.value);
        if let Positions::Yaml(_) = self.positions {
            schema.read_scalars_as_meant(&mut value, &|pointer| {
                self.text[self.span(&At::Value(pointer))].to_owned()
            });
        }
        let faults = schema_faults::find(schema, &value);
        for fault in &faults {
            let at = if fault.on_key { At::Key(&fault.pointer) } else { At::Value(&fault.pointer) };
            let forgiven = lenient.iter().any(|prefix| is_under(&fault.pointer, prefix));
            let (severity, note) = if forgiven {
                (Severity::Warning, ", so it is ignored")
            } else {
                (Severity::Error, "")
            };
            self.report(severity, at, fault.code, format!("{}{note}", fault.message))
                .help(&fault.help);
        }
        // Last first, so that removing a list item does not renumber those still to remove.
        for fault in faults.iter().rev() {
            remove(&mut value, &fault.pointer);
        }
        let strays = schema.strays(&value);
        let read = T::deserialize(&value).or_else(|_| {
            json::drop_zero_fractions(&mut value);
            T::deserialize(&value)
        });
        self.value = value;
        match read {
            Ok(spec) => Some((spec, strays)),
            Err(_) if self.has_errors() => None,
            Err(error) => {
                self.error(At::File, "invalid-value", error.to_string())
                    .help(format!("compare the file with `dorkos schema {}`", schema.name));
                None
            }
        }
    }

    /// Parses JSON and conforms it, warning of unknown keys that look like slips.
    pub fn read_json<T: DeserializeOwned>(
        &mut self,
        schema: &Schema,
        lenient: &[&str],
    ) -> Option<T> {
        self.parse_json()?;
        let (spec, strays) = self.conform(schema, lenient)?;
        self.report_near_misses(Severity::Warning, &strays);
        Some(spec)
    }

    pub fn report_near_misses(&mut self, severity: Severity, strays: &[Stray]) {
        for stray in strays {
            if let Some(near) = &stray.nearest {
                self.report(
                    severity,
                    At::Key(&stray.pointer),
                    "unknown-key",
                    format!("unknown key `{}`", stray.key),
                )
                .help(suggest::did_you_mean(near));
            }
        }
    }

    /// The values under `pointers` that depart from `defaults`.
    pub fn departures(&self, pointers: &[&str], defaults: &Value) -> Vec<String> {
        let mut changed = Vec::new();
        for pointer in pointers {
            if let (Some(value), Some(default)) =
                (self.value.pointer(pointer), defaults.pointer(pointer))
            {
                collect_departures(pointer, value, default, &mut changed);
            }
        }
        changed
    }

    /// Warns of each of those departures: nothing acts on them.
    pub fn report_unused(&mut self, pointers: &[&str], defaults: &Value) {
        for pointer in self.departures(pointers, defaults) {
            self.warning(
                At::Key(&pointer),
                "no-effect",
                format!("`{}` has no effect in this version", dotted(&pointer)),
            )
            .help("it is kept, but nothing acts on it");
        }
    }

    /// Warns if the text of a top-level key stops at a ` #` that was probably meant as part of it.
    pub fn warn_if_cut(&mut self, key: &str, read: &str) {
        if let Positions::Yaml(positions) = &self.positions
            && self.text[positions.block()].contains(" #")
            && let Some(entry) = frontmatter::entry(self.text, positions.block(), key)
            && let Some((before, _)) = self.text[entry.value.clone()].split_once(" #")
            && read == before.trim_end()
        {
            let comment = entry.value.start + before.len() + 1..entry.value.end;
            self.warning(
                At::Bytes(comment),
                "cut-text",
                format!("` #` starts a comment, so the {key} ends here"),
            )
            .help(format!("put the {key} in quotes"));
        }
    }

    pub fn error(
        &mut self,
        at: At<'_>,
        code: &'static str,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.report(Severity::Error, at, code, message)
    }

    pub fn warning(
        &mut self,
        at: At<'_>,
        code: &'static str,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.report(Severity::Warning, at, code, message)
    }

    pub fn report(
        &mut self,
        severity: Severity,
        at: At<'_>,
        code: &'static str,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let found = Diagnostic::new(severity, self.path, code, message);
        let listed = self.diagnostics.iter().filter(|listed| listed.severity == severity);
        if listed.count() >= MAX_DIAGNOSTICS {
            self.unlisted.0 += 1;
            return self.unlisted.1.insert(found);
        }
        let span = self.span(&at);
        self.diagnostics.push_mut(found.at(self.text, span))
    }

    /// The bytes of the text that `at` names; for something absent, those of its nearest parent.
    pub fn span(&self, at: &At<'_>) -> Range<usize> {
        let first_line = 0..self.text.lines().next().map_or(0, str::len);
        let (mut pointer, mut on_key) = match at {
            At::File => return first_line,
            At::Bytes(span) => return span.clone(),
            At::Key(pointer) => (*pointer, true),
            At::Value(pointer) => (*pointer, false),
        };
        while let Some((parent, _)) = pointer.rsplit_once('/') {
            let found = match &self.positions {
                Positions::None => None,
                Positions::Json(positions) => positions.find(pointer, on_key),
                Positions::Yaml(positions) => positions.find(pointer, on_key),
            };
            if let Some(span) = found {
                return span;
            }
            (pointer, on_key) = (parent, true);
        }
        first_line
    }

    fn or_report<T>(&mut self, result: Result<T, SyntaxError>) -> Option<T> {
        result.map_err(|error| self.syntax_error(error)).ok()
    }

    fn syntax_error(&mut self, error: SyntaxError) {
        self.error(At::Bytes(error.span), error.code, error.message).help(error.help);
    }
}

fn collect_departures(pointer: &str, value: &Value, default: &Value, changed: &mut Vec<String>) {
    match (value, default) {
        (Value::Object(given), Value::Object(defaults)) if !defaults.is_empty() => {
            for (key, value) in given {
                if let Some(default) = defaults.get(key) {
                    collect_departures(&child(pointer, key), value, default, changed);
                }
            }
        }
        (Value::Number(given), Value::Number(default)) if given.as_f64() == default.as_f64() => {}
        _ if value != default => changed.push(pointer.to_owned()),
        _ => {}
    }
}

fn remove(root: &mut Value, pointer: &str) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    match root.pointer_mut(parent) {
        Some(Value::Object(map)) => drop(map.shift_remove(&unescape(last))),
        Some(Value::Array(items)) => {
            if let Some(index) = last.parse().ok().filter(|index| *index < items.len()) {
                items.remove(index);
            }
        }
        _ => {}
    }
}

/// Whether `pointer` is `prefix` or lies inside it.
pub fn is_under(pointer: &str, prefix: &str) -> bool {
    pointer.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The JSON pointer to `key` inside `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub(super) fn unescape(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// A pointer as people write it: `schedule.cron`.
pub fn dotted(pointer: &str) -> String {
    pointer.split('/').skip(1).map(unescape).collect::<Vec<_>>().join(".")
}
