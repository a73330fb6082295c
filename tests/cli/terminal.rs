//! What a shell and a terminal get: completions, the manual, colour, progress and pipes.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use crate::support::{World, eventually, finish};

#[test]
fn bash_completes_commands_and_their_flags() {
    let world = World::new();
    world.provide("bash");
    world.write("completions", world.ok(&["completions", "bash"]).stdout);
    for (words, completed) in [("dorkos harn", "harness"), ("dorkos flow next --ex", "--explain")] {
        let script = format!(
            r#". ./completions; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _dorkos dorkos "${{COMP_WORDS[COMP_CWORD]}}"; echo $COMPREPLY"#
        );
        assert_eq!(
            finish(world.command(world.root.join("bin/bash")).args(["-c", &script])).stdout.trim(),
            completed
        );
    }
    for shell in ["zsh", "fish"] {
        world.ok(&["completions", shell]).says("harness");
    }
}

#[test]
fn there_is_a_manual_page_for_every_command() {
    let world = World::new();
    world.ok(&["man"]).says(".TH dorkos 1");
    world.ok(&["man", "--write", "man1"]);
    assert!(world.read("man1/dorkos-flow-next.1").contains("explain"));
}

#[test]
fn a_pipe_gets_no_colour_unless_it_is_forced_and_no_color_wins() {
    let world = World::example("starter");
    let is_coloured = |variables: &[&str]| {
        finish(world.dorkos(&["status"]).envs(variables.iter().map(|name| (name, "1"))))
            .stdout
            .contains('\x1b')
    };
    assert_eq!(
        [&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(is_coloured),
        [false, true, false]
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let world = World::example("starter");
    for command in [
        &["status"][..],
        &["status", "--json"],
        &["schema", "config"],
        &["completions", "zsh"],
        &["man"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            finish(world.dorkos(command).stdout(Stdio::from(writer))).exits(0).stderr,
            "",
            "{command:?}"
        );
    }
}

#[test]
fn long_work_counts_its_seconds_at_a_terminal_and_wipes_them_before_the_answer() {
    let mut world = World::new();
    world.set_env("TERM", "xterm");
    world.write(".agents/mcp.json", r#"{"mcpServers": {"ours": {"command": "o"}}}"#);
    // The work lasts for as long as the folder that it writes in is locked.
    let lock = dorkos::source::files::lock_folder(&world.project).unwrap();
    let size = nix::pty::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = nix::pty::openpty(&size, None).unwrap();
    rustix::fs::fcntl_setfl(&pty.master, rustix::fs::OFlags::NONBLOCK).unwrap();
    let end = || pty.slave.try_clone().unwrap();
    let mut apply = world.dorkos(&["apply"]).stdout(end()).stderr(end()).spawn().unwrap();
    let (mut screen, mut shown) = (File::from(pty.master), Vec::new());
    let mut shows = |text: &str| {
        eventually(&format!("`{text}` shows"), || {
            // It fails once it has read all that there is so far.
            let _ = screen.read_to_end(&mut shown);
            String::from_utf8_lossy(&shown).contains(text)
        })
    };

    shows("Working… ");
    drop(lock);
    shows("Made ");
    assert!(apply.wait().unwrap().success());
    let shown = String::from_utf8_lossy(&shown);
    let (_, after) = shown.rsplit_once("Working… ").unwrap();
    let (wipe, answer) = (after.find("\x1b[2K"), after.find("+ "));
    assert!(wipe.is_some() && wipe < answer, "{shown:?}");
}
