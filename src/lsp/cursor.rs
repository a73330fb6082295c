//! Which key or value a place in a file is at. The file is half typed, so only what comes before is relied on.

use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::position::line_start;
use crate::spec::document::child;

pub(super) struct Cursor {
    /// For a key, the pointer of what holds it; for a value, its own.
    pub pointer: String,
    pub is_key: bool,
    /// The key or value as far as it is written, with any quotes.
    pub word: Range<usize>,
    /// For a key, those that stand beside it.
    pub siblings: Vec<String>,
}

pub(super) fn locate(text: &str, at: usize, is_yaml: bool) -> Option<Cursor> {
    if is_yaml { in_frontmatter(text, at) } else { in_json(text, at) }
}

/// How far a line is indented, with any `- ` of a list, and what follows.
fn indented(line: &str) -> (usize, &str) {
    let rest = line.trim_start_matches(' ');
    let rest = rest.strip_prefix("- ").unwrap_or(rest);
    (line.len() - rest.len(), rest)
}

fn in_frontmatter(text: &str, at: usize) -> Option<Cursor> {
    let (start, is_fence) = (line_start(text, at), |line: &&str| {
        line.trim_start_matches('\u{feff}').trim_end() == "---"
    });
    let mut above = text[..start].lines().skip_while(|line| line.trim().is_empty());
    above.next().filter(is_fence)?;
    let above: Vec<_> = above
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
        .collect();
    let line = text[start..].lines().next().unwrap_or_default();
    if above.iter().chain([&line]).any(is_fence) {
        return None;
    }
    let (indent, rest) = indented(line);
    let (mut parents, mut within) = (Vec::new(), indent);
    for (depth, parent) in above.iter().rev().map(|line| indented(line)) {
        if depth < within {
            parents.push(parent.split_once(':')?.0.trim());
            within = depth;
        }
    }
    let pointer = parents.iter().rev().fold(String::new(), |pointer, key| child(&pointer, key));
    let (first, end) = (start + indent, start + line.trim_end().len().max(indent));
    let value = |pointer, from: usize| {
        // In `[a, b]`, the item at the cursor.
        let is_list = text[from..end.max(from)].trim_start().starts_with('[');
        let from = if is_list {
            text[from..at.max(from)].rfind(['[', ',']).map_or(from, |before| from + before + 1)
        } else {
            from
        };
        let written = &text[from..end.max(from)];
        let written = written
            .split(if is_list { &[',', ']'][..] } else { &[] })
            .next()?
            .split(" #")
            .next()?;
        let from = if written.trim().is_empty() {
            at.max(from)
        } else {
            from + written.len() - written.trim_start().len()
        };
        Some(Cursor {
            pointer,
            is_key: false,
            word: from..from + written.trim().len(),
            siblings: Vec::new(),
        })
    };
    match rest.split_once(':') {
        Some((key, _)) if at > first + key.len() => {
            value(child(&pointer, key.trim()), first + key.len() + 1)
        }
        None if line[..indent].contains('-') => value(pointer, first),
        written => {
            let beside = |lines: &mut dyn Iterator<Item = &str>| {
                let level = lines
                    .take_while(|line| !is_fence(line))
                    .filter(|line| !line.trim().is_empty())
                    .map(indented)
                    .take_while(|(depth, _)| *depth >= indent);
                level
                    .filter(|(depth, _)| *depth == indent)
                    .filter_map(|(_, rest)| Some(rest.split_once(':')?.0.to_owned()))
                    .collect::<Vec<_>>()
            };
            let siblings = [
                beside(&mut above.iter().rev().copied()),
                beside(&mut text[start..].lines().skip(1)),
            ]
            .concat();
            Some(Cursor {
                pointer,
                is_key: true,
                word: first.min(at)..written.map_or(end, |(key, _)| first + key.len()).max(at),
                siblings,
            })
        }
    }
}

/// An object or a list that is still open.
#[derive(Default)]
struct Level {
    pointer: String,
    is_list: bool,
    keys: Vec<String>,
    /// Between a colon and the next comma.
    is_in_value: bool,
}

impl Level {
    fn value_pointer(&self) -> String {
        child(&self.pointer, self.keys.last().map_or("0", String::as_str))
    }
}

fn in_json(text: &str, at: usize) -> Option<Cursor> {
    // The string or bare word at the cursor may be unfinished, so the scanner stops before it.
    let start = line_start(text, at);
    let quotes: Vec<_> = text[start..at]
        .match_indices('"')
        .map(|(offset, _)| start + offset)
        .filter(|quote| !text[..*quote].ends_with('\\'))
        .collect();
    let rest = text[at..].lines().next().unwrap_or_default();
    let is_word = |c: char| c.is_alphanumeric();
    let word = match quotes.last() {
        Some(open) if quotes.len() % 2 == 1 => {
            *open
                ..at + rest
                    .find('"')
                    .filter(|_| rest.matches('"').count() % 2 == 1)
                    .map_or(0, |close| close + 1)
        }
        _ if rest.starts_with('"') => at..at + rest[1..].find('"').map_or(1, |close| close + 2),
        _ => {
            text[..at].trim_end_matches(is_word).len()
                ..at + rest.len() - rest.trim_start_matches(is_word).len()
        }
    };
    let (mut scanner, mut levels) = (
        Scanner::new(text[..word.start].trim_start_matches('\u{feff}'), &ScannerOptions::default()),
        Vec::<Level>::new(),
    );
    while let Some(token) = scanner.scan().ok()? {
        match (&token, levels.last_mut()) {
            (Token::OpenBrace | Token::OpenBracket, above) => {
                let pointer = above.map(|above| above.value_pointer()).unwrap_or_default();
                levels.push(Level {
                    pointer,
                    is_list: token == Token::OpenBracket,
                    ..Level::default()
                });
            }
            (Token::CloseBrace | Token::CloseBracket, _) => drop(levels.pop()),
            (Token::Colon | Token::Comma, Some(level)) => level.is_in_value = token == Token::Colon,
            (Token::String(key), Some(level)) if !level.is_list && !level.is_in_value => {
                level.keys.push(key.to_string())
            }
            _ => {}
        }
    }
    let level = levels.pop()?;
    let is_key = !level.is_list && !level.is_in_value;
    Some(Cursor {
        pointer: if is_key { level.pointer.clone() } else { level.value_pointer() },
        is_key,
        word,
        siblings: level.keys,
    })
}
