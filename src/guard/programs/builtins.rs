//! What changes the shell itself, and what prints or looks at names without opening a file.

use super::{Options, Run};
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream, UNKNOWN};

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let (options, words) = Options::leading(run.arguments, "");
    let lines = |names: Vec<String>| Some(names.into_iter().map(|name| name + "\n").collect());
    Some(Ok(match run.name {
        "cd" | "pushd" | "popd" => {
            let state = &shell.state;
            let target = match (run.name, run.arguments, words.first()) {
                ("popd", ..) => shell.state.earlier_folders.pop(),
                (_, [back], _) if back == "-" => state.earlier_folders.last().cloned(),
                (_, _, Some(folder)) => Some(shell.path(folder)),
                _ => shell.variable("HOME").map(|home| home.concat().into()),
            };
            let mut target = shell.findings.real(&target.unwrap_or(format!("/{UNKNOWN}").into()));
            // It may be made first, or the shell may stay where it was.
            if !target.is_dir() && !shell.findings.places.is_named_as_setup(&target) {
                target.as_mut_os_string().push(UNKNOWN);
            }
            let left = std::mem::replace(&mut shell.state.folder, target);
            shell.state.earlier_folders.extend((run.name != "popd").then_some(left));
            None
        }
        "read" => {
            let line = run.input.and_then(|text| text.lines().next()).unwrap_or(UNKNOWN);
            let names = Options::of(run.arguments, "-a -d -n -N -p -t -u").operands;
            shell
                .state
                .variables
                .extend(names.into_iter().map(|name| (name.into(), [line.to_owned()].into())));
            None
        }
        "set" if !words.is_empty() && !options.has("-o") => {
            shell.state.arguments = Some(words.into());
            None
        }
        "shopt" | "setopt" => {
            shell.state.wildcards_match_dots |=
                words.iter().any(|word| word == "dotglob" || word == "globdots");
            None
        }
        "pwd" => shell.variable("PWD").and_then(lines),
        "echo" => Some(words.join(" ") + "\n"),
        "printf" => match words {
            [format] => Some(format.replace("\\n", "\n")),
            _ => lines(words.iter().skip(1).cloned().collect()),
        },
        "realpath" | "readlink" => lines(
            words
                .iter()
                .map(|word| shell.findings.real(&shell.path(word)).to_string_lossy().into())
                .collect(),
        ),
        "dirname" => lines(
            words
                .iter()
                .map(|word| word.rsplit_once('/').map_or(".", |(folder, _)| folder).into())
                .collect(),
        ),
        // A folder is listed by bare names, which say nothing here.
        "ls" if !words.is_empty() => lines(
            words
                .iter()
                .filter(|word| options.has("-d") || !shell.path(word).is_dir())
                .cloned()
                .collect(),
        ),
        "ls" | "stat" | "test" | "[" | "basename" | "du" | "tree" | "which" | "type" | "true"
        | "false" | ":" | "export" | "unset" | "set" => None,
        _ => return None,
    }))
}
