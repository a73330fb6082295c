//! Small helpers for words shown to people.

use sha2::{Digest as _, Sha256};

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Spells out characters that would move the cursor, recolour or reorder a terminal, so that a
/// file cannot hide a line from the person reading it.
pub fn printable(text: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if hides(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The text on one line, cut to at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some(_) => line.chars().take(limit - 1).chain(['…']).collect(),
        None => line,
    }
}

/// A lower-case name made of letters, digits and single hyphens.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

pub fn is_slug(name: &str) -> bool {
    !name.is_empty() && name == slug(name)
}

/// `new`, with the byte-order mark and the line endings that `old` was saved with.
pub fn saved_like(old: &str, new: &str) -> String {
    let mark = if old.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let plain = new.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    format!("{mark}{}", if old.contains("\r\n") { plain.replace('\n', "\r\n") } else { plain })
}

/// A path as it stands in a URI.
pub fn uri_path(path: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(path, ESCAPED).to_string()
}

/// A unified diff without file headers.
pub fn diff(before: &str, after: &str) -> String {
    let diff = similar::TextDiff::from_lines(before, after);
    diff.unified_diff().missing_newline_hint(false).to_string()
}

/// For noticing a change, quickly. It may differ between versions of dorkos, so nothing may depend on it for long.
pub fn fingerprint(content: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        content,
    )
}

/// The SHA-256 of some content, in hex.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub struct Digest(pub String);

impl Digest {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(content)))
    }

    /// Enough of it to tell things apart by eye.
    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_are_spelt_out() {
        assert_eq!(printable("a\x1b[2Kb\r\n\u{202e}é"), "a\\u{1b}[2Kb\\r\n\\u{202e}é");
    }
}
