//! Programs that write, move or delete the files that they are given.

use std::path::{Path, PathBuf};

use super::{Options, Run, reach, reach_arguments};
use crate::guard::Judged;
use crate::guard::call::patched_files;
use crate::guard::shell::{Shell, Stream};

pub(super) fn judge(shell: &mut Shell<'_>, run: Run<'_>) -> Option<Judged<Stream>> {
    let with = |valued| Options::of(run.arguments, valued);
    let judged = match run.name {
        "rm" | "rmdir" | "unlink" | "shred" | "trash" | "trash-put" | "rimraf" | "srm" => {
            with("").operands.iter().try_for_each(|file| shell.remove(file))
        }
        "chmod" | "chown" | "chgrp" | "chattr" | "setfacl" => write_all(shell, with("").operands),
        "sqlite3" => {
            let (operands, changes) = (
                with("").operands,
                ["insert ", "update ", "delete ", "replace ", "drop ", "alter "],
            );
            let sql = operands
                .iter()
                .copied()
                .skip(1)
                .chain(run.input)
                .collect::<String>()
                .to_ascii_lowercase();
            changes
                .iter()
                .any(|verb| sql.contains(verb))
                .then(|| shell.write(operands.first().unwrap_or(&"")))?
        }
        "tee" | "sponge" => {
            return Some(write_all(shell, with("").operands).map(|()| run.input.map(Into::into)));
        }
        "touch" | "truncate" => {
            write_all(shell, with("-r -d -t -s --reference --date --size").operands)
        }
        "vi" | "vim" | "nvim" | "nano" | "emacs" | "ed" | "ex" | "dos2unix" | "unix2dos"
        | "mkfifo" | "rename" | "sd" => write_all(shell, with("").operands),
        "gzip" | "gunzip" | "bzip2" | "xz" | "zstd" if !with("").has("-c --stdout -t -l") => {
            write_all(shell, with("").operands)
        }
        "mkdir" => {
            let new: Vec<_> = with("-m")
                .operands
                .into_iter()
                .filter(|folder| !shell.path(folder).is_dir())
                .collect();
            write_all(shell, new)
        }
        "dd" => {
            let values = |key| run.arguments.iter().filter_map(move |word| word.strip_prefix(key));
            reach(shell, values("if="));
            values("of=").try_for_each(|file| {
                shell.findings.write(&shell.state.folder.join(shell.findings.places.expand(file)))
            })
        }
        "cp" | "mv" | "ln" | "install" => {
            place(shell, run.name, &with("-t -S -m -o -g --target-directory --suffix --mode"))
        }
        "rsync" | "scp" => place(shell, run.name, &with("-e -f -i --exclude --include --filter")),
        "curl" | "wget" => {
            let outputs = if run.name == "curl" {
                "-o --output --output-dir"
            } else {
                "-O -P -o --output-document --directory-prefix"
            };
            reach_arguments(shell, run.arguments);
            write_all(shell, with(outputs).values(outputs))
        }
        "tar" | "unzip" => archive(shell, run),
        "patch" | "apply_patch" => {
            let options = with("-p -i -o -d --input --output --directory");
            let patches = options
                .values("-i --input")
                .into_iter()
                .chain(options.operands.get(1).copied())
                .collect::<Vec<_>>();
            let named = options
                .operands
                .first()
                .copied()
                .into_iter()
                .chain(options.values("-o -d --output --directory"));
            match options.operands.first() {
                _ if options.has("--dry-run") => Ok(()),
                Some(text) if run.name == "apply_patch" => apply(shell, &[], Some(text)),
                _ => write_all(shell, named.collect())
                    .and_then(|()| apply(shell, &patches, run.input)),
            }
        }
        _ => return None,
    };
    Some(judged.map(|()| None))
}

pub(super) fn write_all(shell: &mut Shell<'_>, files: Vec<&str>) -> Judged {
    files.into_iter().try_for_each(|file| shell.write(file))
}

/// Applies the patches in these files, and the one on the input.
pub(super) fn apply(shell: &mut Shell<'_>, files: &[&str], input: Option<&str>) -> Judged {
    let texts =
        files.iter().filter_map(|file| crate::source::files::read_text(&shell.path(file)).ok()?);
    let patched: Vec<_> =
        texts.chain(input.map(Into::into)).flat_map(|patch| patched_files(&patch)).collect();
    patched.iter().try_for_each(|file| shell.write(file))
}

/// `SOURCE… TARGET`, where the target may be a folder to put them in.
pub(super) fn place(shell: &mut Shell<'_>, program: &str, options: &Options<'_>) -> Judged {
    let folder = options.value("-t --target-directory");
    let (target, sources) = match (folder, &options.operands[..]) {
        _ if program == "install" && options.has("-d") => {
            return write_all(shell, options.operands.clone());
        }
        (Some(folder), sources) => (folder, sources),
        (None, [_]) if program == "ln" => (".", &options.operands[..]),
        (None, [sources @ .., target]) => (*target, sources),
        (None, []) => return Ok(()),
    };
    let is_folder = folder.is_some()
        || target.ends_with('/')
        || (shell.path(target).is_dir() && !options.has("-T --no-target-directory"));
    let is_symbolic =
        options.has("-s --symbolic --symbolic-link") && matches!(program, "ln" | "cp");
    for source in sources {
        let is_content = source.ends_with("/.") || (program == "rsync" && source.ends_with('/'));
        let name = Path::new(source).file_name().filter(|_| is_folder && !is_content);
        let (from, to): (_, PathBuf) =
            (shell.path(source), shell.path(target).iter().chain(name).collect());
        match program {
            _ if is_symbolic => {}
            "mv" => shell.remove(source)?,
            "rsync" if options.has("--remove-source-files") => shell.remove(source)?,
            // A hard link is the file itself under another name.
            "ln" => shell.write(source)?,
            _ => shell.findings.reach(&from),
        }
        if is_symbolic || options.has("--delete") {
            shell.findings.remove(&to)?;
        } else {
            shell.findings.overlay(&from, &to)?;
        }
        if is_symbolic {
            shell.findings.new_links.insert(shell.findings.entry(&to), source.into());
        }
    }
    Ok(())
}

/// What an archive holds is not looked at, only where it is unpacked and which members are named.
fn archive(shell: &mut Shell<'_>, run: Run<'_>) -> Judged {
    let mut arguments = run.arguments.to_vec();
    // `tar xzf FILE`
    arguments
        .first_mut()
        .filter(|first| run.name == "tar" && !first.starts_with('-'))
        .into_iter()
        .for_each(|first| first.insert(0, '-'));
    let options = Options::of(&arguments, "-f -C -d --file --directory --exclude");
    let unpacks = if run.name == "tar" {
        options.has("-x --extract") && !options.has("-O")
    } else {
        !options.has("-l -p -t")
    };
    let folder = options.value("-C -d --directory").unwrap_or(".");
    let members: Vec<_> = options
        .operands
        .iter()
        .skip(usize::from(run.name == "unzip"))
        .map(|member| format!("{folder}/{member}"))
        .collect();
    if unpacks {
        return write_all(shell, members.iter().map(String::as_str).chain([folder]).collect());
    }
    reach(shell, options.operands.iter().copied().chain(members.iter().map(String::as_str)));
    write_all(
        shell,
        options.values("-f --file").into_iter().filter(|_| options.has("-c --create")).collect(),
    )
}
