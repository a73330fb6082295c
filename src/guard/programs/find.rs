//! `find`. Rather than walk the whole tree, it is tried on the setup files below where it starts.

use std::path::Path;

use super::Run;
use super::wrappers::run_on;
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream, UNKNOWN, matches};

const MOST_TRIED: usize = 2000;
/// Tests that we cannot work out, and that most files fail.
const NARROWING: &str =
    "-empty -size -mtime -mmin -newer -atime -ctime -user -perm -regex -iregex -xtype -lname";

#[derive(Default)]
struct Search<'a> {
    starts: Vec<&'a str>,
    /// Patterns, and whether each is for the whole path.
    wanted: Vec<(&'a str, bool)>,
    unwanted: Vec<(&'a str, bool)>,
    kind: Option<&'a str>,
    max_depth: Option<usize>,
    is_narrowed: bool,
    deletes: bool,
    commands: Vec<&'a [String]>,
}

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    if run.name != "find" {
        return None;
    }
    let search = Search::read(run.arguments);
    let found =
        shell.sample(search.starts.iter().flat_map(|start| search.results(shell, start)).collect());
    let printed = found.iter().map(|file| format!("{file}\n")).collect();
    let acted = shell.for_each(found, |shell, file| {
        if search.deletes {
            shell.remove(&file)?;
        }
        search.commands.iter().try_for_each(|command| run_on(shell, command, "{}", &file))
    });
    Some(acted.map(|_| Some(printed)))
}

impl<'a> Search<'a> {
    fn read(arguments: &'a [String]) -> Self {
        let (mut search, mut is_negated) = (Self::default(), false);
        let mut rest = &arguments[arguments
            .iter()
            .take_while(|word| ["-H", "-L", "-P"].contains(&word.as_str()))
            .count()..];
        while let Some(start) = rest.first().filter(|word| !word.starts_with(['-', '(', '!'])) {
            search.starts.push(start);
            rest = &rest[1..];
        }
        search.starts.extend(search.starts.is_empty().then_some("."));
        while let Some(word) = rest.split_off_first() {
            let value = rest.first().map_or("", String::as_str);
            match word.as_str() {
                "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                    let patterns =
                        if is_negated { &mut search.unwanted } else { &mut search.wanted };
                    patterns.push((value, !word.ends_with("name") || word == "-wholename"));
                }
                // What was asked for so far is what to leave out, unless it is all that is asked for.
                "-prune" if value == "-o" => {
                    search.unwanted.append(&mut search.wanted);
                    search.kind = None;
                }
                "-type" if !is_negated => search.kind = Some(value),
                "-maxdepth" => search.max_depth = value.parse().ok(),
                "-delete" => search.deletes = true,
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let (command, after) = rest.split_at(
                        rest.iter().take_while(|word| *word != ";" && *word != "+").count(),
                    );
                    search.commands.push(command);
                    rest = after;
                }
                test => search.is_narrowed |= NARROWING.split(' ').any(|known| known == test),
            }
            is_negated = word == "!" || word == "-not";
        }
        search
    }

    /// What it could find that matters, and one unknown file that stands for the rest.
    fn results(&self, shell: &Shell<'_>, start: &str) -> Vec<String> {
        let (places, root) = (&shell.findings.places, shell.findings.real(&shell.path(start)));
        let mut roots = places.setup_under(&root);
        roots.extend(
            places.is_notable(&root).then(|| root.clone()).filter(|_| places.is_setup(&root)),
        );
        roots.extend((!self.wanted.is_empty()).then(|| root.join(".env")));
        let entries = roots
            .iter()
            .flat_map(|root| walkdir::WalkDir::new(root).into_iter().flatten().take(MOST_TRIED));
        let found = entries.filter_map(|entry| {
            let below = entry.path().strip_prefix(&root).ok()?;
            let named = Path::new(start).join(below);
            self.takes(&named, below.iter().count(), entry.file_type())
                .then(|| named.to_string_lossy().into_owned())
        });
        // In a setup folder, what a name does not find today is no concern.
        found.chain(self.wanted.is_empty().then(|| format!("{start}/{UNKNOWN}"))).collect()
    }

    fn takes(&self, path: &Path, depth: usize, file_type: walkdir::FileType) -> bool {
        let fits = |path: &Path, (pattern, is_whole): &(&str, bool)| {
            matches(
                pattern,
                &if *is_whole { path.as_os_str() } else { path.file_name().unwrap_or_default() }
                    .to_string_lossy(),
            )
        };
        let kind = if file_type.is_dir() {
            "d"
        } else if file_type.is_symlink() {
            "l"
        } else {
            "f"
        };
        self.kind.is_none_or(|wanted| wanted.contains(kind))
            && self.max_depth.is_none_or(|most| depth <= most)
            && !path
                .ancestors()
                .any(|folder| self.unwanted.iter().any(|pattern| fits(folder, pattern)))
            && if self.wanted.is_empty() {
                !self.is_narrowed
            } else {
                self.wanted.iter().any(|pattern| fits(path, pattern))
            }
    }
}
