//! Programs that take a pattern or a script before their files, and filters in a pipe.

use super::files::write_all;
use super::{Options, Run, reach};
use crate::guard::Judged;
use crate::guard::shell::{Shell, Stream};

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    // The options that take a value, and those among them that give the pattern or script.
    let (valued, scripted) = match run.name {
        "grep" | "egrep" | "fgrep" | "rg" | "ag" | "ack" => (
            "-e -f -m -A -B -C -g -t -T --regexp --file --glob --iglob --type --include --exclude --exclude-dir",
            "-e -f --regexp --file --files",
        ),
        "sed" | "gsed" => ("-e -f --expression --file", "-e -f --expression --file"),
        "awk" | "gawk" | "mawk" => ("-F -v -f -i", "-f"),
        "jq" | "yq" => ("-f --from-file", "-f --from-file"),
        "cat" | "sort" | "uniq" | "head" | "tail" | "tac" => return Some(filter(shell, run)),
        _ => return None,
    };
    let options = Options::of(run.arguments, valued);
    // BSD sed's `-i ''`
    let mut operands = options
        .operands
        .iter()
        .copied()
        .skip_while(|operand| run.name.ends_with("sed") && operand.is_empty());
    let script = if options.has(scripted) {
        options.value("-e --regexp --expression")
    } else {
        operands.next()
    };
    let files: Vec<_> = operands.collect();
    let is_search = valued.contains("--regexp");
    if !is_search && options.has("-i --in-place --inplace") {
        return Some(write_all(shell, files).map(|()| None));
    }
    let selected = options
        .values("-f --file --include -g --glob")
        .into_iter()
        .filter(|glob| !glob.starts_with('!'));
    reach(shell, files.iter().copied().chain(selected));
    if run.name.ends_with("awk")
        && let Err(denial) = super::inline::code(shell, script.unwrap_or_default())
    {
        return Some(Err(denial));
    }
    Some(Ok(match (is_search, script) {
        (true, _) if options.has("-l --files-with-matches") => {
            Some(files.iter().map(|file| format!("{file}\n")).collect())
        }
        (true, Some(pattern)) => {
            run.input.map(|lines| kept_by(pattern, options.has("-v --invert-match"), lines))
        }
        _ => None,
    }))
}

/// The lines that `grep` lets through, taking its pattern as plain alternatives.
fn kept_by(pattern: &str, is_inverted: bool, lines: &str) -> String {
    let plain = pattern.replace(['\\', '^', '$', '(', ')'], "");
    lines
        .split_inclusive('\n')
        .filter(|line| plain.split('|').any(|part| line.contains(part)) != is_inverted)
        .collect()
}

fn filter(shell: &mut Shell<'_>, run: Run<'_>) -> Judged<Stream> {
    let options =
        Options::of(run.arguments, if run.name == "sort" { "-o --output -k -t" } else { "" });
    write_all(shell, options.values("-o --output"))?;
    reach(shell, options.operands.iter().copied());
    let reads_file = options
        .operands
        .iter()
        .any(|operand| operand.parse::<u64>().is_err() && !["-", "/dev/stdin"].contains(operand));
    Ok(run.input.filter(|_| !reads_file).map(Into::into))
}
