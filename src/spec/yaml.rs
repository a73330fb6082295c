//! The one place that talks to the YAML library.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use serde_json::Value;
use serde_saphyr::path_map::{PathKey, PathMap};
use serde_saphyr::{Error, Location, Options, UserMessageFormatter};

use super::document::{SyntaxError, unescape};
use super::frontmatter;

pub(super) struct Parsed<'a> {
    pub value: Value,
    pub positions: Positions<'a>,
    /// Values that were not YAML, and were read as the text that they are.
    pub taken_as_text: Vec<Range<usize>>,
}

/// Positions cost a second parse, so only a file with something to report pays for them.
pub(super) struct Positions<'a> {
    text: &'a str,
    block: Range<usize>,
    /// What was parsed: the block, with any repairs. Each line is still on its line.
    yaml: Cow<'a, str>,
    map: OnceCell<Option<PathMap>>,
    /// For each line of the block, the offset of each character and of its end.
    offsets: OnceCell<Vec<Vec<usize>>>,
}

fn options() -> Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! { max_events: 20_000, max_depth: 32, max_total_scalar_bytes: 1 << 20 },
    }
}

fn strict(yaml: &str) -> Result<Value, Box<Error>> {
    serde_saphyr::from_str_with_options(yaml, options()).map_err(Box::new)
}

/// Parses `block` of `text` strictly, and failing that with its non-YAML values quoted.
pub(super) fn parse(text: &str, block: Range<usize>) -> Result<Parsed<'_>, SyntaxError> {
    let mut positions = Positions {
        text,
        block: block.clone(),
        yaml: text[block.clone()].into(),
        map: OnceCell::new(),
        offsets: OnceCell::new(),
    };
    let mut taken_as_text = Vec::new();
    let mut result = strict(&positions.yaml);
    if result.as_ref().is_err_and(|error| error.budget_breach().is_none()) {
        taken_as_text = prose_values(text, block.clone());
        for span in taken_as_text.iter().rev() {
            let written = &text[span.clone()];
            let folded = written.lines().map(str::trim).collect::<Vec<_>>().join(" ");
            let quoted =
                Value::from(folded).to_string() + &"\n".repeat(written.matches('\n').count());
            positions
                .yaml
                .to_mut()
                .replace_range(span.start - block.start..span.end - block.start, &quoted);
        }
        result = strict(&positions.yaml);
    }
    match result {
        Ok(Value::Null) => {
            Ok(Parsed { value: Value::Object(Default::default()), positions, taken_as_text })
        }
        Ok(value @ Value::Object(_)) => Ok(Parsed { value, positions, taken_as_text }),
        Ok(_) => Err(SyntaxError {
            span: block,
            code: "yaml-syntax",
            message: "the frontmatter is not a set of `key: value` lines".into(),
            help: "write one key a line, with a space after each colon".into(),
        }),
        Err(error) => Err(positions.explain(&error)),
    }
}

/// The values that do not parse even on their own.
fn prose_values(text: &str, block: Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for entry in frontmatter::inline_entries(text, block.clone()) {
        let written = &text[entry.value.clone()];
        let anchor = written.strip_prefix('*').and_then(|alias| alias.split_whitespace().next());
        let is_alias = anchor.is_some_and(|name| text[block.clone()].contains(&format!("&{name}")));
        let is_block = written
            .lines()
            .next()
            .is_some_and(|first| first.len() <= 3 && first.starts_with(['|', '>']));
        let is_prose = strict(&text[entry.start..entry.value.end]).is_err_and(|error| {
            !matches!(*error, Error::DuplicateMappingKey { .. }) && error.budget_breach().is_none()
        });
        if is_prose && !is_alias && !is_block {
            // After a cron, ` # hourly` is a comment; in a sentence it is part of the sentence.
            let is_cron = written.starts_with('*') && !written.contains('\n');
            let kept = if is_cron {
                written.split(" #").next().unwrap_or(written).trim_end()
            } else {
                written
            };
            found.push(entry.value.start..entry.value.start + kept.len());
        }
    }
    found
}

impl Positions<'_> {
    pub(super) fn block(&self) -> Range<usize> {
        self.block.clone()
    }

    pub(super) fn find(&self, pointer: &str, on_key: bool) -> Option<Range<usize>> {
        let map = self.map.get_or_init(|| {
            let read =
                |de: serde_saphyr::Deserializer<'_, '_>| de.deserialize_with_path_map::<Value>();
            serde_saphyr::with_deserializer_from_str_with_options(&self.yaml, options(), read)
                .ok()
                .map(|(_, map)| map)
        });
        let map = map.as_ref()?;
        let path = pointer.split('/').skip(1).fold(PathKey::new(), |parent, segment| {
            let by_index = segment.parse().ok().map(|index| parent.clone().join_index(index));
            by_index
                .filter(|path| map.contains_exact(path))
                .unwrap_or_else(|| parent.join_key(unescape(segment)))
        });
        let key = map.key_locations_exact(&path).map(|found| self.bytes(found.reference_location));
        let value = map.locations_exact(&path).map(|found| self.bytes(found.reference_location));
        // A nested block, or a missing value, has no text of its own to underline.
        if on_key || value.as_ref().is_none_or(Range::is_empty) { key.or(value) } else { value }
    }

    /// Goes by line and column, which repairs leave alone, not by offset, which they shift.
    fn bytes(&self, location: Location) -> Range<usize> {
        let lines = self.offsets.get_or_init(|| {
            let of_line = |(start, line): (usize, &str)| {
                line.char_indices().map(|(at, _)| start + at).chain([start + line.len()]).collect()
            };
            // An error may point just past the block, at its fence.
            let fence = frontmatter::lines(self.text, self.block.end..self.text.len()).take(1);
            frontmatter::lines(self.text, self.block.clone()).chain(fence).map(of_line).collect()
        });
        let line = lines.get((location.line() as usize).saturating_sub(1)).or(lines.last());
        let offset =
            |chars: usize| line.map_or(self.block.end, |line| line[chars.min(line.len() - 1)]);
        let column = (location.column() as usize).saturating_sub(1);
        offset(column)..offset(column + location.span().len() as usize)
    }

    fn explain(&self, error: &Error) -> SyntaxError {
        let span = error.location().map_or(0..3, |location| self.bytes(location));
        if let Error::DuplicateMappingKey { key: Some(key), .. } = error {
            return SyntaxError::duplicate_key(key, span);
        }
        if error.budget_breach().is_some() {
            let message =
                "the frontmatter nests deeper than 32 levels or expands past 20,000 parts".into();
            return SyntaxError {
                span,
                code: "too-large",
                message,
                help: "flatten it, and spell out its aliases".into(),
            };
        }
        let line_start = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let help = if self.text[line_start..].trim_start_matches(' ').starts_with('\t') {
            "indent with spaces: YAML does not allow tabs"
        } else if self.yaml.contains(":\u{a0}") {
            "a no-break space follows a colon here or above; type a plain space in its place"
        } else {
            "check the indentation, and put values with special characters in quotes"
        };
        let rendered = error.render_with_formatter(&UserMessageFormatter);
        // The library's own position counts from the fence, not from the top of the file.
        let cause = rendered.split(" at line ").next().unwrap_or_default();
        SyntaxError {
            span,
            code: "yaml-syntax",
            message: format!("not valid YAML: {cause}"),
            help: help.into(),
        }
    }
}
