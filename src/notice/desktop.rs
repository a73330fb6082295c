//! Tells the person, on their desktop, of something that needs them.

use std::process::{Command, Stdio};

use crate::context::Context;
use crate::text::one_line;

/// Shows a notification, if this machine can. The log and `status` say the same in any case.
pub fn tell(ctx: &Context, title: &str, body: &str) {
    let (title, body) = (format!("dorkos: {}", one_line(title, 80)), one_line(body, 300));
    // The text travels as arguments, so that neither AppleScript nor markup reads it as code.
    let (program, args) = if cfg!(target_os = "macos") {
        let script = [
            "-e",
            "on run argv",
            "-e",
            "display notification (item 2 of argv) with title (item 1 of argv)",
            "-e",
            "end run",
        ];
        ("osascript", script.map(String::from).into_iter().chain([title, body]).collect())
    } else {
        (
            "notify-send",
            vec![
                "--app-name=dorkos".into(),
                "--".into(),
                title,
                body.replace('&', "&amp;").replace('<', "&lt;"),
            ],
        )
    };
    let Some(program) = ctx.env().find_program(program) else {
        return tracing::debug!("no desktop notification: {program} is not installed");
    };
    match Command::new(program)
        .args(args)
        .env_clear()
        .envs(ctx.env().iter())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
    {
        Ok(mut child) => drop(std::thread::spawn(move || child.wait())),
        Err(error) => tracing::debug!("no desktop notification: {error}"),
    }
}

/// Opens a page, if this machine has a desktop.
pub fn open_browser(ctx: &Context, url: &str) {
    let Some(opener) =
        ctx.env().find_program(if cfg!(target_os = "macos") { "open" } else { "xdg-open" })
    else {
        return;
    };
    // Without a desktop, xdg-open would start a text browser on top of the log.
    if cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| ctx.env().get(name).is_some())
    {
        let mut command = Command::new(opener);
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, the browser outlives our Ctrl-C.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        std::thread::spawn(move || command.status());
    }
}
