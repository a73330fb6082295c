//! Tells a program's options from its operands, the way `getopt` does.

pub(super) struct Options<'a> {
    /// Each as `-x` or `--name`, with its value if it has one.
    flags: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

impl<'a> Options<'a> {
    /// `valued` names the options that take a value, with spaces between.
    pub(super) fn of(words: &'a [String], valued: &str) -> Self {
        Self::read(words, valued, false).0
    }

    /// The options before the first operand, and all the words from there on.
    pub(super) fn leading(words: &'a [String], valued: &str) -> (Self, &'a [String]) {
        Self::read(words, valued, true)
    }

    fn read(words: &'a [String], valued: &str, stops: bool) -> (Self, &'a [String]) {
        let (mut found, mut rest) = (Self { flags: Vec::new(), operands: Vec::new() }, words);
        while let Some(word) = rest.first().filter(|word| !stops || word.starts_with('-')) {
            rest = &rest[1..];
            let mut next = || rest.split_off_first().map(String::as_str);
            if word == "--" {
                break;
            } else if word.starts_with("--") {
                found.flags.push(match word.split_once('=') {
                    Some((name, value)) => (name.into(), Some(value)),
                    None => (word.clone(), lists(valued, word).then(next).flatten()),
                });
            } else if let Some(letters) =
                word.strip_prefix('-').filter(|letters| stops || !letters.is_empty())
            {
                for (at, letter) in letters.char_indices() {
                    let (name, attached) =
                        (format!("-{letter}"), &letters[at + letter.len_utf8()..]);
                    if lists(valued, &name) {
                        found.flags.push((
                            name,
                            if attached.is_empty() { next() } else { Some(attached) },
                        ));
                        break;
                    }
                    found.flags.push((name, None));
                }
            } else {
                found.operands.push(word);
            }
        }
        found.operands.extend(rest.iter().map(String::as_str));
        (found, rest)
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|(name, _)| lists(names, name))
    }

    pub(super) fn values(&self, names: &str) -> Vec<&'a str> {
        self.flags
            .iter()
            .filter(|(name, _)| lists(names, name))
            .filter_map(|(_, value)| *value)
            .collect()
    }

    pub(super) fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).pop()
    }
}
