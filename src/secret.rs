//! Finds secrets by the names they are given, to keep them out of what we show.

use std::ops::Range;

use serde_json::Value;

/// Stands in for a secret value.
pub const MASK: &str = "********";

/// A name that ends in one of these, in any case, is given a secret.
const NAME_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "_pass",
    "-pass",
    "_pwd",
    "_pat",
    "apikey",
    "_key",
    "-key",
    "authorization",
    "auth",
    "credential",
    "credentials",
    "cookie",
    "proof",
];

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a word is a secret by its looks: a well-known kind of key, or the random part of an address.
fn is_token(word: &str, is_in_address: bool) -> bool {
    const STARTS: &[&str] =
        &["ghp_", "gho_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-", "AKIA"];
    let has = |class: fn(&u8) -> bool| word.bytes().any(|byte| class(&byte));
    let is_uuid = || word.len() == 36 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_random = || {
        is_uuid()
            || (has(u8::is_ascii_uppercase)
                && has(u8::is_ascii_lowercase)
                && word.split(['-', '_']).any(|part| part.len() >= 16))
    };
    word.len() >= 20
        && has(u8::is_ascii_digit)
        && (STARTS.iter().any(|start| word.starts_with(start)) || (is_in_address && is_random()))
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_reference(value: &str) -> bool {
    ["$", "env:", "file:", "keychain:"].iter().any(|start| value.starts_with(start))
}

/// A reference is no secret, and a command must stay readable to whoever approves it.
fn is_plain(value: &str) -> bool {
    !value.is_empty()
        && !is_reference(value)
        && !["${", "$(", "`", "{env:"].iter().any(|code| value.contains(code))
}

/// Where secrets stand in `NAME=value`, `--name:value`, `--name value`, JSON and URLs.
fn spans(text: &str, by_name: bool) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let (mut at, mut seen, mut is_in_address) = (0, 0, false);
    while let Some(start) = text[at..].find(is_name_char).map(|offset| at + offset) {
        at = text[start..].find(|c| !is_name_char(c)).map_or(text.len(), |length| start + length);
        let (name, rest) = (&text[start..at], &text[at..]);
        let passed = &text[std::mem::replace(&mut seen, start)..start];
        is_in_address = match passed.rsplit_once([' ', '"', '\n']) {
            Some((_, word)) => word.contains("://"),
            None => is_in_address || passed.contains("://"),
        };
        if is_token(name, is_in_address) {
            found.push(start..at);
            continue;
        }
        let value = match rest.strip_prefix("://") {
            Some(address) => {
                let authority = address.split(['/', ' ', '"']).next().unwrap_or_default();
                authority
                    .rfind('@')
                    .map(|end| 3 + authority[..end].find(':').map_or(0, |colon| colon + 1)..3 + end)
            }
            None if by_name && is_secret_name(name) => {
                // A reference is not skipped, so seeking its end from each name inside it is quadratic.
                let (near, is_flag) =
                    (&rest[..rest.floor_char_boundary(256)], name.starts_with('-'));
                let is_reference =
                    value_after(near, is_flag).is_some_and(|value| is_reference(&near[value]));
                if is_reference { None } else { value_after(rest, is_flag) }
            }
            None => None,
        };
        if let Some(value) = value.filter(|value| is_plain(&rest[value.clone()])) {
            found.push(at + value.start..at + value.end);
            at += value.end;
        }
    }
    found
}

/// The value in what follows a name.
fn value_after(rest: &str, is_flag: bool) -> Option<Range<usize>> {
    let quoting = ['\\', '"', '\''];
    let value = match rest.trim_start_matches(quoting).trim_start().strip_prefix([':', '=']) {
        Some(value) => value.trim_start(),
        None if is_flag => rest.trim_start_matches(quoting).strip_prefix([' ', ','])?.trim_start(),
        None => return None,
    };
    // In a list by mistake, it is a secret all the same.
    let value = value.strip_prefix('[').filter(|item| item.starts_with(quoting)).unwrap_or(value);
    let is_quoted = value.starts_with(quoting);
    let value = value.trim_start_matches(quoting);
    let value = ["Bearer ", "Basic ", "token "]
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme))
        .unwrap_or(value);
    let ends = |c: char| {
        quoting.contains(&c) || (!is_quoted && (c.is_whitespace() || ",;&|<>(){}[]".contains(c)))
    };
    let (start, length) = (rest.len() - value.len(), value.find(ends).unwrap_or(value.len()));
    (!value.starts_with("--") && !["null", "true", "false"].contains(&&value[..length]))
        .then_some(start..start + length)
}

/// Stars out the secrets in some text, keeping every column in place.
pub fn mask_assignments(text: &str) -> String {
    mask_spans(text, true, |_| true)
}

/// The same for text that a person is to approve. Only what cannot be a command is masked, or a
/// command could be hidden from them by dressing it as a secret.
pub fn mask_for_review(text: &str) -> String {
    mask_spans(text, true, |value| {
        value.chars().all(|c| c.is_ascii_alphanumeric() || "_-./+=~@:%".contains(c))
    })
}

fn mask_spans(text: &str, by_name: bool, may_mask: impl Fn(&str) -> bool) -> String {
    let mut masked = text.to_owned();
    for span in spans(text, by_name).into_iter().rev().filter(|span| may_mask(&text[span.clone()]))
    {
        masked.replace_range(span.clone(), &"*".repeat(text[span].chars().count()));
    }
    masked
}

/// The values that we know to be secrets, which are found wherever they turn up.
#[derive(Debug, Clone, Default)]
pub struct Known(Vec<String>);

impl Known {
    /// A shorter value would be found in innocent words.
    const SHORTEST: usize = 8;

    pub fn of_variables<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut known = Self::default();
        // A path, as in SSH_AUTH_SOCK's kin, says where a secret is kept and is none itself.
        known.extend(
            variables
                .filter(|(name, value)| is_secret_name(name) && !value.starts_with('/'))
                .map(|(_, value)| value.to_owned()),
        );
        known
    }

    pub fn extend(&mut self, values: impl IntoIterator<Item = String>) {
        self.0.extend(values.into_iter().filter(|value| value.len() >= Self::SHORTEST));
    }

    /// Hides these, and whatever is a key by its looks. For our own sentences, where `token:` may end a task's name.
    pub fn hide_values(&self, text: &str) -> String {
        mask_spans(&self.hide_only_these(text), false, |_| true)
    }

    /// For content, which has to stay as it is otherwise.
    pub fn hide_only_these(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    /// Also hides what follows a secret's name. For commands, and what they print.
    pub fn hide_all(&self, text: &str) -> String {
        mask_assignments(&self.hide_values(text))
    }
}

/// The definition of a server or hook with its secrets masked, and those secrets.
pub fn split_off(definition: &Value) -> (Value, Vec<String>) {
    let (mut masked, mut secrets) = (definition.clone(), Vec::new());
    mask_value(&mut masked, false, &mut secrets);
    (masked, secrets)
}

pub fn masked(definition: &Value) -> Value {
    split_off(definition).0
}

fn mask_value(value: &mut Value, is_named_secret: bool, secrets: &mut Vec<String>) {
    match value {
        Value::Object(keys) => {
            keys.iter_mut().for_each(|(key, value)| mask_value(value, is_secret_name(key), secrets))
        }
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag = item.as_str().is_some_and(|arg| arg.starts_with('-'));
                let names_secret = is_flag
                    && item
                        .as_str()
                        .is_some_and(|flag| flag.chars().all(is_name_char) && is_secret_name(flag));
                mask_value(item, follows_flag && !is_flag, secrets);
                follows_flag = names_secret;
            }
        }
        Value::String(text) => {
            let found = if is_named_secret && is_plain(text) {
                std::iter::once(0..text.len()).collect()
            } else {
                spans(text, true)
            };
            let (mut masked, mut copied) = (String::new(), 0);
            for span in found {
                masked.extend([&text[copied..span.start], MASK]);
                copied = span.end;
                secrets.push(text[span].to_owned());
            }
            text.replace_range(..copied, &masked);
        }
        _ => {}
    }
}

/// 256 random bits, in hex.
pub fn generate() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gives no randomness: {error}"))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_random_word_is_a_secret_only_inside_an_address_however_long_the_line() {
        let word = "aB3aB3aB3aB3aB3aB3aB3";
        let line = format!("{word},").repeat(50_000);
        let masked = mask_assignments(&format!("{line} https://a.example/b/{word} {word}"));
        assert!(masked == format!("{line} https://a.example/b/{} {word}", "*".repeat(word.len())));
    }

    #[test]
    fn a_secret_is_found_after_a_long_run_of_references() {
        let line = "token=$".repeat(30_000);
        let masked = mask_assignments(&format!("{line}token={}", "s".repeat(1000)));
        assert!(masked == format!("{line}token={}", "*".repeat(1000)));
    }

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

    #[test]
    fn finds_a_secret_however_it_is_written() {
        for args in [
            json!(["--token=hunter2"]),
            json!(["--token:hunter2"]),
            json!(["--token", "hunter2"]),
            json!(["--api-key hunter2 --verbose"]),
            json!([r#"{"client_secret":"hunter2"}"#]),
            json!(["--header", "Authorization: Bearer hunter2"]),
            json!(["postgres://me:hunter2@db/x"]),
            json!(["https://example.com/mcp?access_token=hunter2&x=1"]),
            json!({"GITHUB_TOKEN": "hunter2"}),
            json!({"MYSQL_PASS": "hunter2"}),
            json!(["-e", "MYSQL_PWD=hunter2"]),
        ] {
            assert_eq!(split_off(&args).1, ["hunter2"], "{args}");
        }
    }

    #[test]
    fn finds_a_token_by_its_looks() {
        let token = "ZjQ5YTk3ZDItNjM4ZC00MzA0LWI2NjQ";
        assert_eq!(split_off(&json!(format!("https://a.example/s/{token}/mcp"))).1, [token]);
        assert_eq!(split_off(&json!({"GH": "ghp_abcdefghijklmnop0123456789"})).1.len(), 1);
        let pinned =
            json!("git+https://a.example/My-Server-2@0123456789abcdef0123456789abcdef01234567");
        assert_eq!(masked(&pinned), pinned);
    }

    #[test]
    fn references_and_commands_stay_readable() {
        let plain = json!({"env": {"TOKEN": "${TOKEN}"}, "args": ["--token", "--verbose", "--max-tokens=5", "token=$(curl x)", "token=\"`id`\""]});
        assert_eq!(masked(&plain), plain);
    }
}
