//! Programs that run another: `env`, `sudo`, `xargs`, `sh -c` and their kin.

use super::{Options, Run};
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream, UNKNOWN};

/// A program, its options that take a value, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("env", "-u -C -S --unset --chdir --split-string", 0),
    ("sudo", "-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
    ("doas", "-u -C", 0),
    ("command", "", 0),
    ("builtin", "", 0),
    ("exec", "-a", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("busybox", "", 0),
    ("time", "-f -o", 0),
    ("nice", "-n --adjustment", 0),
    ("ionice", "-c -n", 0),
    ("stdbuf", "-i -o -e", 0),
    ("chronic", "", 0),
    ("unbuffer", "", 0),
    ("caffeinate", "-t -w", 0),
    ("strace", "-e -o -s", 0),
    ("npx", "-p --package", 0),
    ("bunx", "", 0),
    ("uvx", "--from --with", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
    ("flock", "-w -E", 1),
    ("taskset", "", 1),
];

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let input = run.input.map(str::to_owned);
    Some(match (run.name, run.arguments.first().map(String::as_str)) {
        ("sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" | "source" | ".", _) => {
            inner_shell(shell, run)
        }
        ("eval", _) => shell.script(&run.arguments.join(" "), input),
        ("trap" | "watch", _) => {
            let (_, words) = Options::leading(run.arguments, "-n --interval");
            let script = if run.name == "trap" {
                words.first().cloned().unwrap_or_default()
            } else {
                words.join(" ")
            };
            shell.subshell(|shell| shell.script(&script, None))
        }
        ("su", _) => {
            let script = Options::of(run.arguments, "-c --command").value("-c --command")?;
            shell.subshell(|shell| shell.script(script, input))
        }
        ("xargs" | "parallel", _) => xargs(shell, run),
        ("uv" | "poetry" | "pipenv", Some("run"))
        | ("npm" | "pnpm" | "yarn" | "bundle", Some("exec" | "dlx")) => {
            let (options, words) =
                Options::leading(&run.arguments[1..], "--env-file --with --package");
            super::reach(shell, options.values("--env-file"));
            shell.run(words, input)
        }
        _ => {
            let (_, valued, skipped) = WRAPPERS.iter().find(|(name, ..)| *name == run.name)?;
            shell.subshell(|shell| wrapped(shell, run, valued, *skipped))
        }
    })
}

fn wrapped(shell: &mut Shell<'_>, run: Run<'_>, valued: &str, skipped: usize) -> Judged<Stream> {
    let (options, words) = Options::leading(run.arguments, valued);
    let (mut words, input) =
        (words.get(skipped..).unwrap_or_default(), run.input.map(str::to_owned));
    if run.name == "command" && options.has("-v -V") {
        return Ok(None);
    }
    if let Some(folder) = options.value(if run.name == "env" { "-C --chdir" } else { "-D --chdir" })
    {
        shell.state.folder = shell.path(folder);
    }
    while let Some((name, value)) = words.first().and_then(|word| word.split_once('=')) {
        shell.state.variables.insert(name.into(), [value.to_owned()].into());
        words = &words[1..];
    }
    match (options.value("-S --split-string"), words) {
        (Some(start), _) => {
            shell.run(&[&shlex::split(start).unwrap_or_default(), words].concat(), input)
        }
        // `flock FILE -c SCRIPT`
        (_, [flag, script]) if flag == "-c" => shell.script(script, input),
        _ => shell.run(words, input),
    }
}

/// A script in a file is not read: only what the call itself says is judged.
fn inner_shell(shell: &mut Shell<'_>, run: Run<'_>) -> Judged<Stream> {
    let (options, words) = Options::leading(run.arguments, "-o -O --rcfile");
    let (script, arguments, input) = match words {
        [script, rest @ ..] if options.has("-c") => {
            (Some(script.as_str()), rest.get(1..), run.input)
        }
        [file, ..] if file != "/dev/stdin" && !options.has("-s") => (None, None, None),
        _ => (run.input, Some(words), None),
    };
    let Some(script) = script.filter(|_| !options.has("-n")) else {
        super::reach_arguments(shell, words);
        return Ok(None);
    };
    shell.subshell(|shell| {
        shell.state.arguments = arguments.map(Into::into);
        shell.script(script, input.map(str::to_owned))
    })
}

fn xargs(shell: &mut Shell<'_>, run: Run<'_>) -> Judged<Stream> {
    let (options, words) = Options::leading(
        run.arguments,
        "-I -J -n -P -L -d -a -E -s -j --max-args --max-procs --delimiter --arg-file",
    );
    super::reach(shell, options.values("-a --arg-file"));
    let (command, items) = match words.iter().position(|word| word == ":::") {
        Some(at) => (&words[..at], words[at + 1..].to_vec()),
        None => {
            let by_line = options.has("-0 --null -I -d");
            let items =
                run.input.unwrap_or(UNKNOWN).split(|c: char| c == '\n' || (c == ' ' && !by_line));
            (words, items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
        }
    };
    shell.for_each(items, |shell, item| {
        run_on(shell, command, options.value("-I -J --replace").unwrap_or("{}"), &item)
    })
}

/// Runs `command` with `item` in place of `marker`, or else at its end.
pub(super) fn run_on(
    shell: &mut Shell<'_>,
    command: &[String],
    marker: &str,
    item: &str,
) -> Judged {
    let is_marked = !marker.is_empty() && command.iter().any(|word| word.contains(marker));
    let filled = command
        .iter()
        .map(|word| if is_marked { word.replace(marker, item) } else { word.clone() });
    let words: Vec<_> =
        filled.chain((!is_marked && !command.is_empty()).then(|| item.into())).collect();
    shell.subshell(|shell| shell.run(&words, None)).map(drop)
}
