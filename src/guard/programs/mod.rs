//! What well-known programs do with their arguments. Any other is taken to read them, no more.

mod builtins;
mod files;
mod find;
mod git;
mod inline;
mod options;
mod text;
mod wrappers;

use options::Options;

use super::shell::{Shell, Stream, UNKNOWN};
use super::{Denial, Judged};

/// Options whose value is prose or a pattern, and no file.
const NOT_FILES: &str = "-m --message --title --body --grep --exclude --exclude-dir --ignore --ignore-pattern --filter --pattern --description --prompt";

/// A program, by its name without the folder, and what it is given.
#[derive(Clone, Copy)]
struct Run<'a> {
    name: &'a str,
    arguments: &'a [String],
    input: Option<&'a str>,
}

/// `None` if the program is not of this kind.
type Kind = fn(&mut Shell<'_>, Run<'_>) -> Option<Judged<Stream>>;

pub(super) fn judge(
    shell: &mut Shell<'_>,
    program: &str,
    arguments: &[String],
    input: Stream,
) -> Judged<Stream> {
    const KINDS: [Kind; 8] = [
        builtins::judge,
        wrappers::judge,
        files::judge,
        text::judge,
        find::judge,
        git::judge,
        inline::judge,
        setup_tools,
    ];
    let run = Run {
        name: program.rsplit('/').next().unwrap_or(program),
        arguments,
        input: input.as_deref(),
    };
    KINDS.iter().find_map(|kind| kind(shell, run)).unwrap_or_else(|| other(shell, run))
}

fn other(shell: &mut Shell<'_>, run: Run<'_>) -> Judged<Stream> {
    let options = Options::of(run.arguments, "-o --output --output-file --outfile --out");
    // Formatters and the like, and a program that could be any.
    let rewrites = options.has("--write --fix --in-place --inplace") || run.name == UNKNOWN;
    let written = options
        .values("-o --output --output-file --outfile --out")
        .into_iter()
        .chain(options.operands.iter().copied().filter(|_| rewrites));
    written.into_iter().try_for_each(|file| shell.write(file))?;
    reach_arguments(shell, run.arguments);
    Ok(None)
}

/// Whatever in the arguments could be a file: `FILE`, `--from=FILE`, `@FILE` and `HEAD:FILE`.
fn reach_arguments(shell: &mut Shell<'_>, arguments: &[String]) {
    let is_prose = |option: &str| NOT_FILES.split(' ').any(|name| name == option);
    let before = std::iter::once("").chain(arguments.iter().map(String::as_str));
    for (argument, before) in arguments.iter().zip(before) {
        if is_prose(before)
            || is_prose(argument.split('=').next().unwrap_or_default())
            || argument.contains("://")
        {
            continue;
        }
        let inner = argument
            .rsplit_once(['=', '@', ':'])
            .filter(|_| !argument.contains(' '))
            .map(|(_, file)| file);
        reach(shell, [argument.as_str()].into_iter().chain(inner));
    }
}

fn reach<'a>(shell: &mut Shell<'_>, files: impl IntoIterator<Item = &'a str>) {
    // Longer than any path, it is a document.
    for file in files.into_iter().filter(|file| !file.is_empty() && file.len() < 4096) {
        let path = shell.state.folder.join(shell.findings.places.expand(file));
        shell.findings.reach(&path);
    }
}

/// `dorkos` itself, and the commands with which agent CLIs change their own setup.
fn setup_tools(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let operands = Options::of(run.arguments, "").operands;
    let to_do = match (run.name, &operands[..]) {
        ("dorkos", ["config", "path"]) => {
            return Some(Ok(Some(
                shell.findings.places.home.config_file().to_string_lossy().into(),
            )));
        }
        ("dorkos", _) => (shell.persons)(run.arguments)?,
        (
            "claude" | "codex" | "gemini" | "opencode" | "amp",
            ["mcp" | "plugin" | "config", verb, ..],
        ) if ["add", "remove", "set", "install", "enable", "disable"]
            .iter()
            .any(|known| verb.starts_with(known)) =>
        {
            "change an agent CLI's servers, plugins or settings"
        }
        _ => return None,
    };
    Some(Err(Denial(format!(
        "only a person may {to_do}; ask them to run this in their own terminal"
    ))))
}
