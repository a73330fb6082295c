//! Matches wildcards against the disk, keeping only the matches that could matter.

use std::collections::HashSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::Shell;

/// Of many values, this many of the first are judged, and as many of those that stand out.
const SAMPLE: usize = 16;

fn compile(pattern: &str) -> Option<Pattern> {
    // Any of bash's `!(…)` and its kin is taken to match all.
    let mut pattern = match pattern.find('(').zip(pattern.rfind(')')) {
        Some((open, close))
            if open < close && pattern[..open].ends_with(['!', '@', '+', '*', '?']) =>
        {
            format!("{}*{}", &pattern[..open - 1], &pattern[close + 1..])
        }
        _ => pattern.replace("[^", "[!"),
    };
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    Pattern::new(&pattern).ok()
}

/// As `find` matches: a wildcard takes dots and slashes too.
pub(in crate::guard) fn matches(pattern: &str, text: &str) -> bool {
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    compile(pattern).is_some_and(|pattern| pattern.matches_with(text, any_case))
}

impl Shell<'_> {
    /// A last part with no wildcard need not exist, since it may be about to.
    pub(super) fn matching(&self, pattern: &str) -> Vec<String> {
        let options = MatchOptions {
            require_literal_leading_dot: !self.state.wildcards_match_dots,
            ..MatchOptions::new()
        };
        let mut found = vec![String::new()];
        for (index, part) in pattern.split('/').enumerate() {
            let join = |folder: &str, name: &str| {
                if index == 0 { name.to_owned() } else { format!("{folder}/{name}") }
            };
            if !part.contains(['*', '?', '[', '(']) {
                found = found.iter().map(|folder| join(folder, part)).collect();
                continue;
            }
            let Some(part) = compile(part) else { return Vec::new() };
            let (mut next, mut links) = (Vec::new(), HashSet::new());
            for folder in &found {
                let entries = std::fs::read_dir(self.path(&join(folder, ".")))
                    .into_iter()
                    .flatten()
                    .flatten();
                for entry in entries {
                    let name = entry.file_name();
                    let Some(name) = name.to_str().filter(|name| part.matches_with(name, options))
                    else {
                        continue;
                    };
                    let value = next.push_mut(join(folder, name));
                    links.extend(
                        entry
                            .file_type()
                            .is_ok_and(|kind| kind.is_symlink())
                            .then(|| value.clone()),
                    );
                }
            }
            next.sort();
            found = self.sample_with(next, |value, _| links.contains(value));
        }
        found
    }

    pub(in crate::guard) fn sample(&self, values: Vec<String>) -> Vec<String> {
        self.sample_with(values, |_, path| path.is_symlink())
    }

    /// A listing has already said which values are links, which saves a look at each.
    fn sample_with(
        &self,
        mut values: Vec<String>,
        is_link: impl Fn(&str, &Path) -> bool,
    ) -> Vec<String> {
        let rest = values.split_off(SAMPLE.min(values.len()));
        let folder = self.findings.real(&self.state.folder);
        let stands_out = |value: &String| {
            let path = folder.join(value);
            let is_indirect = value.contains("..") || is_link(value, &path);
            self.findings.places.is_notable(&if is_indirect {
                self.findings.real(&path)
            } else {
                path
            })
        };
        values.extend(rest.into_iter().filter(stands_out).take(SAMPLE));
        values
    }
}
