//! `config`.

use std::io::IsTerminal;

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::output::{DIM, Output, PLAIN, cell};
use super::{Exit, Session, validate};
use crate::diagnostic::refuse;
use crate::policy::config as operations;
use crate::policy::trust;
use crate::reconcile;
use crate::settings::edit::{self, Key};
use crate::settings::{Origin, Settings};
use crate::spec::config;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Print one setting's value in force
    Get { key: String },
    /// Change one setting in config.json
    Set {
        key: String,
        /// Text, a number, true, false, null, or JSON for a list
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Print every setting in force, as JSON
    List,
    /// Print the path of config.json
    Path,
    /// Open config.json in $VISUAL or $EDITOR, then check it
    Edit,
    /// Put one setting back to its default, or all of them after saving a backup
    Reset { key: Option<String> },
    /// Check config.json
    Validate,
    /// Confirm what Full autonomy means, so that it can be chosen
    AcknowledgeAutonomy {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

pub(super) fn run(session: &Session, out: &mut Output, command: Option<Command>) -> Result<Exit> {
    let path = session.home.config_file();
    match command {
        None => show_all(settings(session, out)?, &trust::dormant(session.ctx()?), out),
        Some(Command::List) => {
            let all = settings(session, out)?.masked();
            out.json(&all);
        }
        Some(Command::Get { key }) => {
            let all = settings(session, out)?.masked();
            // A key that only the file knows can still be read.
            let in_file = all.pointer(&format!("/{}", key.replace('.', "/"))).cloned();
            let value = in_file.map_or_else(|| Key::parse(&key).map(|_| Value::Null), Ok)?;
            out.answer(&value, |out| {
                out.line(value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned))
            });
        }
        Some(Command::Set { key, value }) => set(session, out, &key, Some(&value))?,
        Some(Command::Reset { key: Some(key) }) => set(session, out, &key, None)?,
        Some(Command::Reset { key: None }) => {
            let (backup, was_readable) = operations::reset_all(session.ctx()?, session.actor)?;
            if !was_readable {
                out.warning("the old file does not parse, so no project is registered now; copy `projects` from it, or run `dorkos project add`");
            }
            out.answer(&json!({ "backup": backup }), |out| {
                out.line(format_args!(
                    "All settings are reset. The old file is at {}.",
                    backup.display()
                ))
            });
        }
        Some(Command::Path) => out.answer(&path, |out| out.line(path.display())),
        Some(Command::Validate) => return check(session, out),
        Some(Command::Edit) => {
            edit::set_up_home(&session.home)?;
            let editor =
                session.env().get("VISUAL").or(session.env().get("EDITOR")).unwrap_or("vi");
            // Through the shell, as git does it, since the variable may hold arguments.
            let status = std::process::Command::new("/bin/sh")
                .args(["-c", &format!("{editor} \"$1\""), "sh"])
                .arg(&path)
                .status();
            ensure!(
                status.context("cannot start the editor")?.success(),
                "the editor, `{editor}`, failed; set EDITOR to another"
            );
            return check(session, out);
        }
        Some(Command::AcknowledgeAutonomy { yes }) => {
            let meaning = trust::to_confirm(session.ctx()?);
            if !yes
                && std::io::stdin().is_terminal()
                && !out.confirm(&format!("{meaning}\nDo you accept that?"))?
            {
                refuse!("nothing was recorded");
            }
            operations::acknowledge_autonomy(session.ctx()?, session.actor)?;
            out.answer(&json!({ "acknowledged": true }), |out| {
                out.line(format_args!("Recorded: {meaning}\nTo take it back, run `dorkos config reset ui.autonomyAcknowledgedAt`."));
            });
        }
    }
    Ok(Exit::Fine)
}

fn settings<'a>(session: &'a Session, out: &mut Output) -> Result<&'a Settings> {
    let settings = &session.ctx()?.settings;
    settings.require_valid()?;
    settings.notes.iter().for_each(|note| out.warning(note));
    Ok(settings)
}

fn show_all(settings: &Settings, dormant: &[(&str, &str)], out: &mut Output) {
    let entries = settings.entries();
    out.answer(&entries, |out| {
        let (idle, shown): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.unused && entry.origin == Origin::Default);
        let rows = shown.iter().map(|entry| {
            let style = if entry.origin == Origin::Default { DIM } else { PLAIN };
            let note = match dormant.iter().any(|(key, _)| *key == entry.key) {
                true => " (counts after `dorkos config acknowledge-autonomy`)",
                false if entry.unused => " (no effect in this version)",
                false => "",
            };
            let origin = format!("{}{note}", entry.origin);
            vec![cell(style, &entry.key), cell(style, crate::text::one_line(&entry.value.to_string(), 60)), cell(style, origin)]
        });
        out.table(&["KEY", "VALUE", "FROM"], rows);
        out.styled(DIM, format_args!("{} more are at their default and have no effect in this version; `dorkos config list` has them.", idle.len()));
    });
}

fn set(session: &Session, out: &mut Output, dotted: &str, typed: Option<&str>) -> Result<()> {
    let (ctx, key) = (session.ctx()?, Key::parse(dotted)?);
    let mut value = typed.map(|typed| key.value_from(typed));
    let is_program_name = |path: &str| dotted.ends_with("binaryPath") && !path.contains('/');
    if let Some(Value::String(path)) = value
        .as_mut()
        .filter(|value| key.holds_path() && !value.as_str().is_some_and(is_program_name))
    {
        *path =
            std::path::absolute(ctx.env().expand(path.as_ref()))?.to_string_lossy().into_owned();
        if !std::path::Path::new(path).exists() {
            out.warning(format_args!("there is nothing at {path}"));
        }
    }
    let changed = operations::set(ctx, session.actor, &key, value.as_ref(), None)?;
    out.answer(&json!({ "key": dotted, "changed": changed }), |out| {
        out.line(format_args!("{} {dotted}.", if typed.is_some() { "Set" } else { "Reset" }))
    });
    let is_acknowledged = trust::is_acknowledged;
    if is_acknowledged(ctx) && !is_acknowledged(&ctx.reloaded()?) {
        out.warning("defaults and grants at which nobody is asked no longer hold");
    }
    if let Some(origin) = ctx.settings.overridden_by(&key.pointer) {
        out.warning(format_args!("{origin} wins over config.json for this setting"));
    }
    if typed.is_some() && config::is_unused(&key.pointer) {
        out.warning(format_args!("{dotted} has no effect in this version"));
    }
    Ok(())
}

fn check(session: &Session, out: &mut Output) -> Result<Exit> {
    let existing = Some(session.home.config_file()).filter(|path| path.symlink_metadata().is_ok());
    Ok(validate::show(out, &reconcile::validate::paths(&session.home, existing.as_slice())?))
}
