//! `relay`: adapters, bindings and the outbox.

use std::io::IsTerminal;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::output::{Output, local_time, plain, state};
use super::{Exit, Session};
use crate::daemon::control::Request;
use crate::policy::{Actor, Identity, RUN_TOKEN};
use crate::relay::edit::{self, NewAdapter, NewBinding, Part};
use crate::relay::listing::{self, Listing};
use crate::relay::outbox::{self, Remedy, Status};
use crate::relay::{Setup, send};
use crate::source::Scope;
use crate::spec::relay::SessionStrategy;
use crate::store::Store;
use crate::text::{count, one_line};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the adapters and bindings, and who was turned away
    List,
    /// Add an adapter. Its secrets are read from stdin, one a line, as they are or as env:VARIABLE
    Add(AddArgs),
    /// Let someone reach an agent by a chat app
    Allow {
        adapter: String,
        /// Their id, which `relay list` shows once they have been turned away
        user: String,
        /// Also let them answer for you
        #[arg(long)]
        approver: bool,
    },
    /// Remove an adapter
    Remove { id: String },
    /// Put an agent behind an adapter, or behind one of its chats
    Bind(BindArgs),
    /// Remove a binding
    Unbind { id: String },
    /// Send a message
    Send {
        text: String,
        /// The binding to send it by [default: each that can initiate]
        #[arg(long, value_name = "BINDING")]
        to: Option<String>,
    },
    /// List what has not been delivered
    Outbox,
    /// Try a message in the outbox again now
    Retry(Chosen),
    /// Give up on a message in the outbox
    Discard(Chosen),
}

#[derive(Args)]
pub(super) struct Chosen {
    #[arg(required_unless_present = "failed")]
    id: Option<i64>,
    /// Every one that has failed
    #[arg(long, conflicts_with = "id")]
    failed: bool,
}

#[derive(Args)]
pub(super) struct AddArgs {
    /// telegram reads its token; slack its bot token and app token; webhook its inbound secret, and with --url its outbound one
    #[arg(value_name = "TYPE", value_parser = ["telegram", "slack", "webhook"])]
    kind: String,
    /// What bindings call it [default: its type]
    id: Option<String>,
    /// The user id of someone who may reach an agent
    #[arg(long, value_name = "USER")]
    allow: Vec<String>,
    /// The user id of someone who may also answer for you
    #[arg(long, value_name = "USER")]
    approver: Vec<String>,
    /// Where a webhook delivers; write env:VARIABLE if the address is a secret
    #[arg(long, conflicts_with_all = ["allow", "approver"])]
    url: Option<String>,
}

#[derive(Args)]
pub(super) struct BindArgs {
    adapter: String,
    agent: String,
    /// What commands call it [default: ADAPTER-AGENT]
    #[arg(long)]
    id: Option<String>,
    /// The one chat that it is for
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    chat: Option<String>,
    /// Let messages go out unasked: the agent's own, task results, and all that waits for you
    #[arg(long)]
    initiate: bool,
    /// How much its turns may do without asking
    #[arg(long, value_name = "MODE", default_value = "default", value_parser = ["dontAsk", "default", "acceptEdits"])]
    permissions: String,
    /// per-chat, per-user or stateless
    #[arg(long, value_name = "STRATEGY", default_value = "per-chat")]
    sessions: SessionStrategy,
}

pub(super) fn read_secret(name: &str) -> Result<String> {
    let line = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("{name}: "))?;
        terminal.read_secure_line()?
    } else {
        std::io::stdin()
            .lines()
            .next()
            .with_context(|| format!("give {name} on stdin, on a line of its own"))??
    };
    Ok(line.trim().into())
}

fn adapter(AddArgs { kind, id, allow, approver, url }: AddArgs) -> Result<Value> {
    let kind = kind.parse().map_err(anyhow::Error::msg)?;
    NewAdapter { kind, id, allowed: allow, approvers: approver, url }.entry(read_secret)
}

/// Beside the registered ones.
fn projects(session: &Session) -> Result<Vec<Scope>> {
    let watched = session
        .daemon()
        .into_iter()
        .flat_map(|daemon| &daemon.projects)
        .map(|root| Scope::project(root));
    Ok(watched.chain(session.project()?).collect())
}

fn binding(session: &Session, args: BindArgs) -> Result<Value> {
    let ctx = session.ctx()?;
    let found = crate::agent::find(
        crate::agent::all(ctx, &crate::project::scopes(ctx, projects(session)?)),
        &args.agent,
    )?;
    let BindArgs { adapter, id, chat, initiate, permissions, sessions, .. } = args;
    NewBinding { adapter, id, chat, can_initiate: initiate, permissions, sessions }.entry(&found)
}

fn show(out: &mut Output, listing: &Listing) {
    let text = |text: &Option<String>| plain(text.as_deref().unwrap_or_default());
    if listing.adapters.is_empty() {
        out.line(
            listing.fault.as_deref().unwrap_or("There is no adapter. `dorkos relay add` adds one."),
        );
    } else {
        let rows = listing.adapters.iter().map(|it| {
            let fault = it
                .last_fault_at
                .zip(it.last_fault.as_ref())
                .map(|(at, fault)| format!("last fault, {}: {fault}", local_time(at)));
            // One that cannot be reached has that fault for its reason.
            let reason = it.reason.clone().filter(|_| it.reason != it.last_fault);
            let notes: Vec<_> = reason.into_iter().chain(fault).collect();
            vec![
                plain(&it.id),
                plain(it.kind),
                state(it.state),
                plain(it.queued),
                plain(notes.join("; ")),
            ]
        });
        out.table(&["ADAPTER", "TYPE", "STATE", "QUEUED", "NOTE"], rows);
    }
    if !listing.bindings.is_empty() {
        let rows = listing.bindings.iter().map(|it| {
            let (binding, agent) = (&it.binding, it.agent.as_ref().unwrap_or(&it.binding.agent_id));
            let chat = binding.chat_id.as_ref().map_or("any".into(), ToString::to_string);
            vec![
                plain(&binding.id),
                plain(&binding.adapter_id),
                plain(chat),
                plain(agent),
                state(it.state),
                text(&it.reason),
            ]
        });
        out.line("");
        out.table(&["BINDING", "ADAPTER", "CHAT", "AGENT", "STATE", "NOTE"], rows);
    }
    if !listing.turned_away.is_empty() {
        let rows = listing.turned_away.iter().map(|it| {
            [&it.user_id, &it.name, &it.adapter, &it.chat_id, &local_time(it.at), &it.reason]
                .map(plain)
                .into()
        });
        out.line("");
        out.table(&["TURNED AWAY", "NAME", "ADAPTER", "CHAT", "WHEN", "WHY"], rows);
    }
}

fn add(session: &Session, out: &mut Output, part: Part, entry: &Value) -> Result<()> {
    let warnings = edit::add(session.ctx()?, session.actor, part, entry)?;
    let id = entry["id"].as_str().unwrap_or_default();
    session.tell_daemon(Request::Apply)?;
    out.answer(&json!({"added": id, "diagnostics": warnings}), |out| {
        out.diagnostics(&warnings);
        out.line(format_args!("Added the {part} {id}."));
        if entry["config"]["dmAllowlist"] == json!([]) {
            out.line("It lets nobody in yet. Write to the bot, find your id in `dorkos relay list`, and give it to `dorkos relay allow`.");
        }
    });
    Ok(())
}

fn remove(session: &Session, out: &mut Output, part: Part, id: &str) -> Result<()> {
    edit::remove(session.ctx()?, session.actor, part, id)?;
    session.tell_daemon(Request::Apply)?;
    out.answer(&json!({"removed": id}), |out| out.line(format_args!("Removed the {part} {id}.")));
    Ok(())
}

fn remedy(
    session: &Session,
    out: &mut Output,
    store: &Store,
    remedy: Remedy,
    id: Option<i64>,
) -> Result<()> {
    let changed = outbox::remedy(session.ctx()?, store, session.actor, remedy, id)?;
    session.tell_daemon(Request::Queued)?;
    let done = if remedy == Remedy::Retry { "Queued" } else { "Discarded" };
    out.answer(&json!({"count": changed}), |out| {
        out.line(format_args!("{done} {}.", count(changed, "message")))
    });
    Ok(())
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let (ctx, actor) = (session.ctx()?, session.actor);
    let store = &Store::open(ctx)?;
    match command {
        Command::List => {
            let listing = listing::of(ctx, store, &Setup::load(ctx), projects(session)?)?;
            out.answer(&listing, |out| show(out, &listing));
            return Ok(Exit::findings_if(listing.fault.is_some()));
        }
        Command::Add(args) => add(session, out, Part::Adapter, &adapter(args)?)?,
        Command::Bind(args) => add(session, out, Part::Binding, &binding(session, args)?)?,
        Command::Allow { adapter, user, approver } => {
            edit::let_in(ctx, actor, &adapter, &user, approver)?;
            session.tell_daemon(Request::Apply)?;
            out.answer(&json!({"allowed": user}), |out| {
                out.line(format_args!("The next message of {user} gets in."))
            });
        }
        Command::Remove { id } => remove(session, out, Part::Adapter, &id)?,
        Command::Unbind { id } => remove(session, out, Part::Binding, &id)?,
        Command::Retry(chosen) => remedy(session, out, store, Remedy::Retry, chosen.id)?,
        Command::Discard(chosen) => remedy(session, out, store, Remedy::Discard, chosen.id)?,
        Command::Send { text, to } => {
            let ids = if actor == Actor::Person {
                send::from_person(ctx, store, actor, to.as_deref(), &text)?
            } else {
                let folder =
                    match Identity::of(store, ctx.env().get(RUN_TOKEN).unwrap_or_default())? {
                        Some(identity) => identity.folder,
                        None => session.require_project()?.root().into(),
                    };
                send::from_agent(ctx, store, actor, &folder, to.as_deref(), &text)?
            };
            session.tell_daemon(Request::Queued)?;
            let when = if session.daemon().is_some() { "" } else { ", until the daemon runs" };
            out.answer(&json!({"queued": ids}), |out| {
                out.line(format_args!("Queued {}{when}.", count(ids.len(), "message")))
            });
        }
        Command::Outbox => {
            let messages = outbox::undelivered(store)?;
            out.answer(&messages, |out| {
                let rows = messages.iter().map(|it| {
                    let (id, status, text) =
                        (it.id.to_string(), it.status.to_string(), one_line(&it.text, 40));
                    [
                        &id,
                        &status,
                        &it.adapter,
                        &it.chat,
                        &text,
                        &it.fault.clone().unwrap_or_default(),
                    ]
                    .map(plain)
                    .into()
                });
                if messages.is_empty() {
                    out.line("Nothing is waiting to be delivered.")
                } else {
                    out.table(&["ID", "STATUS", "ADAPTER", "CHAT", "TEXT", "FAULT"], rows)
                }
            });
            return Ok(Exit::findings_if(
                messages.iter().any(|message| message.status == Status::Failed),
            ));
        }
    }
    Ok(Exit::Fine)
}
