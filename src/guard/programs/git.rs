//! `git`. What it does to a whole tree, as in a checkout or a merge, is ordinary work; naming a setup file is not.

use super::files::{apply, place, write_all};
use super::{Options, Run, reach, reach_arguments};
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream};

/// How the settings begin that can run a program, bring in other settings, or send a login elsewhere.
const POWERFUL: &[&str] = &[
    "core.",
    "alias",
    "include",
    "hook",
    "filter",
    "credential",
    "url",
    "http",
    "protocol",
    "diff",
    "merge",
    "gpg",
    "pager",
    "sequence",
    "submodule",
    "init.template",
    "interactive",
    "sendemail",
    "trailer",
    "uploadpack",
];
const HARMLESS: &[&str] = &[
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.quotepath",
    "core.ignorecase",
    "merge.conflictstyle",
    "merge.ff",
];

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let (global, words) = Options::leading(run.arguments, "-C -c --git-dir --work-tree");
    let (verb, arguments) = words.split_first().filter(|_| run.name == "git")?;
    Some(shell.subshell(|shell| {
        global.values("-C").into_iter().for_each(|folder| shell.state.folder.push(folder));
        subcommand(shell, verb, Run { arguments, ..run })
    }))
}

fn subcommand(shell: &mut Shell<'_>, verb: &str, run: Run<'_>) -> Judged<Stream> {
    let with = |valued| Options::of(run.arguments, valued);
    let options = with("");
    match verb {
        "rev-parse" if options.has("--show-toplevel") => {
            return Ok(Some(shell.findings.places.top.to_string_lossy().into()));
        }
        "rev-parse" if options.has("--git-dir --git-common-dir") => {
            return Ok(Some(shell.findings.places.top.join(".git").to_string_lossy().into()));
        }
        "ls-files" => {
            return Ok(Some(options.operands.iter().map(|file| format!("{file}\n")).collect()));
        }
        "rm" | "mv" | "clean" if options.has("--cached -n --dry-run") => {}
        "rm" => options.operands.iter().try_for_each(|file| shell.remove(file))?,
        "mv" => place(shell, "mv", &options)?,
        "restore" if options.has("-S --staged") && !options.has("-W --worktree") => {}
        "checkout" | "restore" | "clean" => {
            write_all(shell, with("-b -B -s -e --source --exclude").operands)?
        }
        "clone" => {
            write_all(shell, with("-b --branch --depth").operands.into_iter().skip(1).collect())?
        }
        "apply" | "am" if !options.has("--check --stat --cached") => {
            apply(shell, &options.operands, run.input)?
        }
        "config" => configure(shell, &with("-f --file --type"))?,
        "commit" | "tag" | "merge" | "stash" => {
            reach(shell, with("-m -F --message --file").values("-F --file"))
        }
        "grep" => reach(shell, options.operands.into_iter().skip(1)),
        "check-ignore" | "status" | "branch" | "switch" | "reset" => {}
        _ => {
            let options = with("-S -G --grep --output");
            write_all(shell, options.values("--output"))?;
            reach_arguments(
                shell,
                &options.operands.into_iter().map(str::to_owned).collect::<Vec<_>>(),
            );
        }
    }
    Ok(None)
}

fn configure(shell: &mut Shell<'_>, options: &Options<'_>) -> Judged {
    let key = match options.operands[..] {
        _ if options.has("--get --get-all --get-regexp --get-urlmatch -l --list") => return Ok(()),
        ["get" | "list", ..] => return Ok(()),
        ["set" | "unset", key, ..] | [key, _, ..] => key,
        [key] if options.has("--unset --unset-all --remove-section") => key,
        ["edit"] => "core.",
        [] if options.has("-e --edit") => "core.",
        _ => return Ok(()),
    };
    let key = key.to_ascii_lowercase();
    match options.value("-f --file") {
        Some(file) => shell.write(file),
        None if HARMLESS.contains(&key.as_str())
            || !POWERFUL.iter().any(|start| key.starts_with(start)) =>
        {
            Ok(())
        }
        None => shell.write(".git/config"),
    }
}
