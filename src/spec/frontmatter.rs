//! Finds the frontmatter of a Markdown file, and the `key: value` entries in it, as text.

use std::ops::Range;

use serde_json::Value;

use super::document::SyntaxError;

const MAX_BLOCK_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Parts<'a> {
    /// The bytes between the fences.
    pub block: Option<Range<usize>>,
    pub body: &'a str,
}

/// Each line without its ending, with the offset at which it starts.
pub(super) fn lines(text: &str, within: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    text[within.clone()].split_inclusive('\n').scan(within.start, |next, line| {
        let start = std::mem::replace(next, *next + line.len());
        Some((start, line.trim_end_matches(['\r', '\n'])))
    })
}

pub fn split(text: &str) -> Result<Parts<'_>, SyntaxError> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let after = |start: usize| text[start..].find('\n').map_or(text.len(), |at| start + at + 1);
    let fail = |start: usize, code, message: &str, help: &str| {
        Err(SyntaxError {
            span: start..start + 3,
            code,
            message: message.into(),
            help: help.into(),
        })
    };
    let mut lines = lines(text, 0..text.len())
        .skip_while(|(_, line)| line.trim_start_matches('\u{feff}').trim().is_empty());
    let open = match lines.next() {
        Some((start, line)) if is_fence(line.trim_start_matches('\u{feff}')) => start,
        Some((start, line)) if line.starts_with("---\r") => {
            return fail(
                start,
                "line-endings",
                "lines end in a carriage return alone",
                "save the file with LF or CRLF line endings",
            );
        }
        _ => return Ok(Parts { block: None, body: text }),
    };
    match lines.find(|(_, line)| is_fence(line)) {
        None => fail(
            open,
            "unclosed-frontmatter",
            "the frontmatter that opens here never closes",
            "end it with a line of `---`",
        ),
        Some((close, _)) if close - open > MAX_BLOCK_BYTES => fail(
            open,
            "too-large",
            "the frontmatter is larger than 64 KiB",
            "move long text into the body",
        ),
        Some((close, _)) => {
            Ok(Parts { block: Some(after(open)..close), body: &text[after(close)..] })
        }
    }
}

/// A key that has its value on the same line, or a top-level key with whatever is nested in it.
#[derive(Debug)]
pub struct Entry<'a> {
    pub key: &'a str,
    /// Where the key starts.
    pub start: usize,
    /// From the value's first character to the end of its last line.
    pub value: Range<usize>,
}

/// The entries whose value starts on the key's line, at any depth.
pub fn inline_entries(text: &str, block: Range<usize>) -> Vec<Entry<'_>> {
    entries(text, block, |_, value| !value.is_empty() && !value.starts_with('#'))
}

/// The top-level entry for `key`.
pub fn entry<'a>(text: &'a str, block: Range<usize>, key: &str) -> Option<Entry<'a>> {
    let top = lines(text, block.clone())
        .find_map(|(_, line)| key_line(line))
        .map_or(0, |(indent, ..)| indent);
    entries(text, block, |indent, _| indent == top).into_iter().find(|entry| entry.key == key)
}

/// The indentation, key and the rest of a `key: …` line.
fn key_line(line: &str) -> Option<(usize, &str, &str)> {
    let unindented = line.trim_start_matches(' ');
    let (key, rest) = unindented.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_.$".contains(c));
    (is_key && (rest.is_empty() || rest.starts_with([' ', '\t'])))
        .then(|| (line.len() - unindented.len(), key, rest.trim_start()))
}

fn entries(
    text: &str,
    block: Range<usize>,
    wanted: impl Fn(usize, &str) -> bool,
) -> Vec<Entry<'_>> {
    let mut found: Vec<Entry<'_>> = Vec::new();
    let mut open_indent = None;
    for (start, line) in lines(text, block).filter(|(_, line)| !line.trim().is_empty()) {
        let end = start + line.trim_end().len();
        let unindented = line.trim_start_matches(' ');
        let indent = line.len() - unindented.len();
        if let (Some(open), Some(entry)) = (open_indent, found.last_mut()) {
            if indent > open || (indent == open && unindented.starts_with(['-', ']', '}'])) {
                entry.value.end = end;
                continue;
            }
            if unindented.starts_with('#') {
                continue;
            }
        }
        open_indent = None;
        if let Some((_, key, value)) =
            key_line(line).filter(|(indent, _, value)| wanted(*indent, value))
        {
            found.push(Entry {
                key,
                start: start + indent,
                value: (start + line.len() - value.len()).min(end)..end,
            });
            open_indent = Some(indent);
        }
    }
    found
}

/// The file with the top-level `key` set to a one-line YAML `value`. All else stays as it was,
/// a comment after the old value included.
pub fn set(text: &str, key: &str, value: &str) -> Option<String> {
    let block = split(text).ok()?.block?;
    let mut edited = text.to_owned();
    match entry(text, block.clone(), key) {
        Some(Entry { value: old, .. }) => {
            let written = &text[old.clone()];
            let kept = if written.contains('\n') {
                written
            } else {
                written.split(" #").next()?.trim_end()
            };
            let gap = if text[..old.start].ends_with(':') { " " } else { "" };
            edited.replace_range(old.start..old.start + kept.len(), &format!("{gap}{value}"));
        }
        None => {
            let newline = if text[..block.start].ends_with("\r\n") { "\r\n" } else { "\n" };
            edited.insert_str(block.end, &format!("{key}: {value}{newline}"));
        }
    }
    Some(edited)
}

/// Keys as frontmatter lines, without those that are null. JSON is valid YAML, so no value can
/// break out of its line.
pub fn lines_of(keys: &Value) -> String {
    let given = keys.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    given.map(|(key, value)| format!("{}: {value}\n", written_key(key))).collect()
}

pub(super) fn written_key(key: &str) -> String {
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if is_plain { key.to_owned() } else { Value::from(key).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_changes_one_value_and_nothing_else() {
        let text =
            "\u{feff}---\r\nstate: backlog  # why\r\nmeta:\r\n  state: x\r\n---\r\nstate: body\r\n";
        assert_eq!(set(text, "state", "started").unwrap(), text.replace("backlog", "started"));
        assert_eq!(set(text, "size", "sm").unwrap(), text.replace("x\r\n", "x\r\nsize: sm\r\n"));
        assert_eq!(
            set("---\nstate:\n---\n", "state", "started").unwrap(),
            "---\nstate: started\n---\n"
        );
    }
}
