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
