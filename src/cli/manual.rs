//! `completions` and `man`, both made from the commands' own definitions.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use clap_complete::Shell;

use super::Exit;
use super::output::Output;

#[derive(Args)]
pub(super) struct ManArgs {
    /// Write a page for every command into this folder, such as ~/.local/share/man/man1
    #[arg(long, value_name = "FOLDER")]
    pub write: Option<PathBuf>,
}

fn print(out: &mut Output, bytes: Vec<u8>) -> Result<Exit> {
    let text = String::from_utf8(bytes)?;
    out.answer(&text, |out| out.piece(&text));
    Ok(Exit::Fine)
}

pub(super) fn completions(out: &mut Output, shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::commands(), "dorkos", &mut script);
    print(out, script)
}

pub(super) fn man(out: &mut Output, args: &ManArgs) -> Result<Exit> {
    let Some(folder) = &args.write else {
        let mut page = Vec::new();
        clap_mangen::Man::new(super::commands()).render(&mut page)?;
        return print(out, page);
    };
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(super::commands(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))?;
    out.answer(folder, |out| out.line(format_args!("Wrote the pages to {}.", folder.display())));
    Ok(Exit::Fine)
}
