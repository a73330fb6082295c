//! Has the linker put the functions that every daemon runs side by side. Linux maps a program in blocks of
//! 64 KiB or more, so scattered they bring most of its code into memory.

use std::io::Write;
use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let (mut cargo, var) = (io::stdout(), |name| env::var(name).unwrap_or_default());
    writeln!(cargo, "cargo::rerun-if-changed=build")?;
    // A linker of the builder's own choice, such as mold, may not read scripts.
    let has_usual_linker =
        var("RUSTC_LINKER").is_empty() && !var("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if var("PROFILE") != "release" || var("CARGO_CFG_TARGET_OS") != "linux" || !has_usual_linker {
        return Ok(());
    }
    let sections: String = include_str!("daemon-functions.txt")
        .lines()
        .map(|function| format!(".text.{function} .text.unlikely.{function}\n"))
        .collect();
    let script = Path::new(&var("OUT_DIR")).join("order.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.daemon : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n"),
    )?;
    writeln!(cargo, "cargo::rustc-link-arg-bins=-T{}", script.display())
}
