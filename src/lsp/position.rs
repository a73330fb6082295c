//! Between bytes of a text and the protocol's positions, which count UTF-16 units from zero.

use std::ops::Range;

use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;

pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Where a line starts, counting from zero, and its text.
fn line(text: &str, number: usize) -> (usize, &str) {
    let start = text.split_inclusive('\n').take(number).map(str::len).sum();
    (start, text[start..].lines().next().unwrap_or_default())
}

pub(super) fn offset(text: &str, position: &Value) -> usize {
    let [number, mut units] =
        ["line", "character"].map(|key| position[key].as_u64().unwrap_or_default() as usize);
    let (start, line) = line(text, number);
    let before = line
        .chars()
        .take_while(|c| units.checked_sub(c.len_utf16()).map(|left| units = left).is_some());
    start + before.map(char::len_utf8).sum::<usize>()
}

pub(super) fn range(text: &str, span: Range<usize>) -> Value {
    let position = |at: usize| json!({ "line": text[..at].matches('\n').count(), "character": text[line_start(text, at)..at].encode_utf16().count() });
    json!({ "start": position(span.start), "end": position(span.end) })
}

/// A diagnostic counts characters from one, and no byte-order mark.
pub(super) fn span_of(text: &str, found: &Diagnostic) -> Range<usize> {
    let (start, line) = line(text, found.line - 1);
    let skipped = usize::from(start == 0 && line.starts_with('\u{feff}')) + found.column - 1;
    let at =
        |characters| start + line.char_indices().nth(characters).map_or(line.len(), |(at, _)| at);
    at(skipped)..at(skipped + found.width)
}
