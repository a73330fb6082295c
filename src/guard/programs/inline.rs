//! Code handed to an interpreter on the command line. It is not parsed: a file counts only where
//! its name in quotes, or a variable set to that, is the argument of a call that opens it.

use super::files::write_all;
use super::{Options, Run, reach, reach_arguments};
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream};

/// Calls, in lower case, that change the file named first.
const WRITERS: &[&str] = &[
    "write",
    "writefile",
    "writetextfile",
    "appendfile",
    "createwritestream",
    "truncate",
    "unlink",
    "remove",
    "rm",
    "rm_rf",
    "rmtree",
    "rmdir",
    "delete",
    "rename",
    "move",
    "chmod",
    "file_put_contents",
];
const READERS: &[&str] = &[
    "open",
    "read",
    "readfile",
    "readtextfile",
    "path",
    "file_get_contents",
    "load_dotenv",
    "dotenv_values",
];

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let flags = match run.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" => "-c",
        "node" | "bun" | "deno" => "-e -p --eval --print",
        "perl" | "ruby" => "-e -E",
        "php" => "-r",
        _ => return None,
    };
    let options = Options::of(run.arguments, flags);
    let mut judge = || {
        options
            .values(flags)
            .into_iter()
            .chain(run.input)
            .try_for_each(|text| code(shell, text))?;
        if flags == "-e -E" && options.has("-i") {
            write_all(shell, options.operands.clone())?;
        }
        // `python -m venv .env` makes a folder.
        if !options.operands.contains(&"venv") {
            reach_arguments(shell, run.arguments);
        }
        Ok(None)
    };
    Some(judge())
}

pub(super) fn code(shell: &mut Shell<'_>, code: &str) -> Judged {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    for (at, quote) in code.match_indices(['"', '\'']) {
        let Some((file, after)) =
            code[at + 1..].split_once(quote).filter(|(file, _)| !file.contains('\n'))
        else {
            continue;
        };
        let before = code[..at].trim_end();
        used(shell, file, before, after)?;
        // `p = "FILE"` or `p = Path("FILE")`, and each later use of `p`.
        let assigned = before
            .trim_end_matches("Path(")
            .trim_end_matches("pathlib.")
            .trim_end()
            .strip_suffix('=');
        let variable = assigned.and_then(|start| start.trim_end().rsplit(|c| !is_name(c)).next());
        let Some(variable) = variable
            .filter(|name| !name.is_empty() && shell.findings.places.is_notable(&shell.path(file)))
        else {
            continue;
        };
        for (start, end) in after
            .match_indices(variable)
            .map(|(at, _)| (&after[..at], &after[at + variable.len()..]))
        {
            match end.strip_prefix('.') {
                _ if start.ends_with(is_name) || end.starts_with(is_name) => {}
                Some(method) => used(
                    shell,
                    file,
                    "Path(",
                    &format!(").{}", &method[..method.floor_char_boundary(32)]),
                )?,
                None => used(shell, file, start.trim_end(), end)?,
            }
        }
    }
    Ok(())
}

/// Judges a file by the code around its name.
fn used(shell: &mut Shell<'_>, file: &str, before: &str, after: &str) -> Judged {
    let called = before
        .strip_suffix('(')
        .and_then(|start| start.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    let called = called.unwrap_or_default().to_ascii_lowercase();
    let called = called.trim_end_matches("sync");
    let after: String = after.chars().filter(|c| !c.is_whitespace()).take(16).collect();
    let after = after.replace("mode=", "").replace('\'', "\"");
    let follows = |starts: &[&str]| starts.iter().any(|start| after.starts_with(start));
    // `f.write("…")` is given the content, where `File.write("…", …)` is given a name.
    let writes = (WRITERS.contains(&called) && (called != "write" || follows(&[","])))
        || (called == "open" && follows(&[",\"w", ",\"a", ",\"x", ",\"r+"]))
        || (called == "path"
            && follows(&[").write", ").unlink", ").rename", ").open(\"w", ").open(\"a"]))
        || (before.ends_with('>') && !before.ends_with("=>") && follows(&["}", ";"]));
    if writes {
        shell.write(file)?;
    } else if READERS.contains(&called) {
        reach(shell, [file]);
    }
    Ok(())
}
