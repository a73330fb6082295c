//! `auth`.

use std::io::IsTerminal;

use anyhow::{Context as _, Result};
use clap::Subcommand;
use serde_json::json;

use super::output::{DIM, GOOD, Output};
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::policy::{keys, login};
use crate::store::Store;
use crate::text::count;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Show whether login is on, who the owner is, and the API keys
    Status,
    /// Turn login on. The first time, this makes the owner, asking for a password or reading it from stdin
    Enable {
        /// The owner's email
        #[arg(long)]
        email: Option<String>,
    },
    /// Turn login off, which also closes the console to other devices
    Disable,
    /// Give the owner a new password, and sign every browser out
    Password,
    /// Sign every browser out
    SignOut,
    /// Make and revoke API keys
    #[command(subcommand)]
    Key(KeyCommand),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum KeyCommand {
    /// Make a key, and print it this once
    Create {
        name: String,
        /// For an outside agent: it opens the A2A gateway and nothing else
        #[arg(long)]
        a2a: bool,
    },
    /// End a key at once
    Revoke { name: String },
}

fn ask(question: &str, read: fn(&console::Term) -> std::io::Result<String>) -> Result<String> {
    let terminal = console::Term::stderr();
    terminal.write_str(question)?;
    Ok(read(&terminal)?)
}

/// Never an argument, which other users and the shell's history could see.
fn read_password() -> Result<String> {
    if !std::io::stdin().is_terminal() {
        return Ok(std::io::stdin().lines().next().context("give the password on stdin")??);
    }
    let password = ask("Password: ", console::Term::read_secure_line)?;
    if password != ask("Once more: ", console::Term::read_secure_line)? {
        refuse!("the two differ, so nothing was changed");
    }
    Ok(password)
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let (ctx, actor) = (session.ctx()?, session.actor);
    ctx.settings.require_valid()?;
    let (store, is_change) = (&Store::open(ctx)?, !matches!(command, Command::Status));
    match command {
        Command::Status => {}
        Command::Enable { email: None } if login::owner(store)?.is_some() => {
            login::switch(ctx, actor, true)?
        }
        Command::Enable { email } => {
            login::require_no_owner(store)?;
            let email = match email {
                Some(email) => email,
                None if session.can_ask(out) => {
                    ask("The owner's email: ", console::Term::read_line)?
                }
                None => refuse!("there is no owner yet; give --email, and the password on stdin"),
            };
            login::sign_up(ctx, store, actor, &email, &read_password()?)?;
        }
        Command::Disable => login::switch(ctx, actor, false)?,
        Command::Password => login::set_password(ctx, store, actor, &read_password()?)?,
        Command::SignOut => login::sign_out_everywhere(ctx, store, actor)?,
        Command::Key(KeyCommand::Revoke { name }) => keys::revoke(ctx, store, actor, &name)?,
        Command::Key(KeyCommand::Create { name, a2a }) => {
            let key = keys::create(ctx, store, actor, &name, a2a)?;
            out.answer(&json!({ "name": name, "key": key }), |out| out.line(&key));
            return Ok(Exit::Fine);
        }
    }
    if is_change {
        session.tell_daemon(Request::Apply)?;
    }
    show(out, &login::status(&ctx.reloaded()?, store)?);
    Ok(Exit::Fine)
}

fn show(out: &mut Output, status: &login::Status) {
    out.answer(status, |out| {
        match (status.enabled, &status.owner) {
            (true, Some(owner)) => out.styled(
                GOOD,
                format_args!(
                    "Login is on. The owner is {owner}, signed in on {}.",
                    count(status.browsers as usize, "browser")
                ),
            ),
            (true, None) => {
                out.line("Login is on, and there is no owner yet; run `dorkos auth enable`.")
            }
            (false, _) => out.line("Login is off, so the console is open to this machine alone."),
        }
        let names: Vec<_> = status.keys.iter().map(|key| key.name.as_str()).collect();
        out.styled(
            DIM,
            format_args!(
                "API keys: {}.",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            ),
        );
    });
}
