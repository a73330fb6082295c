//! Keeps secrets out of what we show.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Stands in for a secret value.
pub const MASK: &str = "********";

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:token|secret|password|passwd|api[-_]?key|authorization|\bauth|proof)"#;
    let value = r#"(?:\\?"(?<quoted>(?:[^"\\]|\\[^"])*)|(?<bare>[^\s",{}\[]+))"#;
    Regex::new(&format!(r#"(?i){name}\\?"?\s*[:=]\s*{value}"#)).expect("the pattern is valid")
});

/// Stars out values given to secret-sounding names, keeping every column in place.
pub fn mask_assignments(text: &str) -> String {
    let mask = |found: &Captures<'_>| {
        let whole = found.get(0).expect("group 0 always matches");
        let value = found.name("quoted").or(found.name("bare")).expect("one of the two matched");
        if value.as_str() == "null" {
            return whole.as_str().to_owned();
        }
        text[whole.start()..value.start()].to_owned() + &"*".repeat(value.as_str().chars().count())
    };
    ASSIGNMENT.replace_all(text, mask).into_owned()
}

/// Masks the secrets in a listing of hook or server definitions. Commands stay as they are, since
/// the person must be able to read all of what would run.
pub fn mask_definitions(listing: &str) -> String {
    let mask = |line: &str| {
        let key = line.split_once("\": ").map(|(key, _)| format!("{key}\": x"));
        let is_secret = key
            .is_some_and(|key| ASSIGNMENT.find(&key).is_some_and(|found| found.end() == key.len()))
            && !line.contains("${");
        if is_secret { mask_assignments(line) } else { line.to_owned() }
    };
    listing.split_inclusive('\n').map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_values_and_keeps_columns() {
        assert_eq!(
            mask_assignments(
                r#"{"authtoken": "abc def", "auth": "u:p", "port": 1, "apiKey": null}"#
            ),
            r#"{"authtoken": "*******", "auth": "***", "port": 1, "apiKey": null}"#
        );
        assert_eq!(mask_assignments("API_KEY=xyz author: me"), "API_KEY=*** author: me");
    }
}
