//! Relay: adapters, bindings, what has not been delivered, and who was turned away.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded, sentence};
use crate::http::api::{agents, relay};
use crate::http::route::Call;
use crate::relay::listing::{AdapterRow, BindingRow};
use crate::relay::outbox::{self, Message, Status};
use crate::report::State;
use crate::text::{count, one_line, printable};

const SHOWN: usize = 50;

pub(super) fn page(call: &Call) -> Result<Page> {
    let (listing, waiting) = (relay::list(call)?, outbox::undelivered(&call.store)?);
    let body = html! {
        @if let Some(fault) = &listing.fault { p.banner.bad { (parts::words(fault)) } }
        @else if listing.adapters.is_empty() {
            (parts::empty("No chat app is connected", html! {
                "Talk with your agents, and answer them, from Telegram or Slack. Connect one below."
            }))
        }
        (list("Adapters", listing.adapters.iter().map(|it| adapter(call, it))))
        (list("Bindings", listing.bindings.iter().map(binding)))
        (list("Not delivered", waiting.iter().take(SHOWN).map(|it| message(call, it))))
        @if waiting.len() > SHOWN { p.muted { code { "dorkos relay outbox" } " lists all " (waiting.len()) "." } }
        (list("Turned away", listing.turned_away.iter().map(|it| html! {
            p { code { (it.user_id) } " " (it.name) }
            p.muted { (it.adapter) " · chat " (it.chat_id) " · " (parts::when(call, it.at)) " · " (parts::words(&it.reason)) }
            @if it.reason.contains("Allowlist") {
                form.actions method="post" id={"let-in-" (it.adapter) "-" (it.user_id)} data-api={"POST /api/relay/adapters/" (encoded(&it.adapter)) "/people"} data-guarded {
                    button name="user" value=(it.user_id) { "Let in" }
                    label.check { input type="checkbox" name="approver"; " This is me, so it may answer approvals" }
                }
            }
        })))
        @if listing.fault.is_none() {
            @if !listing.adapters.is_empty() { (bind(&listing.adapters, &agents::list(call)?)) }
            (connect())
        }
    };
    Ok(Page::new("/relay", "Relay", body))
}

fn connect() -> Markup {
    let user = (
        "approver",
        "Your user id, if you know it. Otherwise write to the bot, and find it under Turned away",
    );
    let kinds: [(_, _, &[_]); 3] = [
        ("telegram", "Telegram", &[("secret", "The token from @BotFather"), user]),
        (
            "slack",
            "Slack",
            &[
                ("secret", "The bot token"),
                ("secondSecret", "The app-level token, for Socket Mode"),
                user,
            ],
        ),
        (
            "webhook",
            "A webhook",
            &[
                ("secret", "The secret that requests to dorkos are signed with"),
                ("url", "Where answers go, if anywhere"),
                ("secondSecret", "The secret that answers are signed with"),
            ],
        ),
    ];
    html! {
        section #connect {
            h2 { "Connect" }
            .card.list {
                @for (kind, title, fields) in kinds {
                    details {
                        summary { (title) }
                        form.fields id={"add-" (kind)} method="post" data-api="POST /api/relay/adapters" data-clears data-saved="Added. Now put an agent behind it." {
                            input type="hidden" name="type" value=(kind);
                            label { "A name for it" input type="text" name="id" placeholder=(kind) autocapitalize="none"; }
                            @for (name, label) in fields {
                                label { (label) input type=(if name.ends_with("ecret") { "password" } else { "text" }) name=(name) required[*name == "secret"] autocomplete="off"; }
                            }
                            .actions { button.primary { "Add" } }
                        }
                    }
                }
            }
        }
    }
}

fn bind(adapters: &[AdapterRow], agents: &[agents::AgentRow]) -> Markup {
    html! {
        section #bind {
            h2 { "Put an agent behind an adapter" }
            form.card method="post" data-api="POST /api/relay/bindings" data-clears {
                .inline {
                    select name="agent" aria-label="Agent" { @for agent in agents { option value=(agent.id) { (agent.display_name) } } }
                    select name="adapter" aria-label="Adapter" { @for adapter in adapters { option { (adapter.id) } } }
                    select name="permissionMode" aria-label="What it may do" {
                        option value="default" { "Asks before a change" } option value="dontAsk" { "Changes nothing" } option value="acceptEdits" { "May edit files" }
                    }
                    input type="text" name="chat" placeholder="One chat’s id, or any" aria-label="Chat";
                }
                label.check { input type="checkbox" name="canInitiate"; " Send task results, and what waits for me, unasked" }
                .actions { button { "Bind" } }
            }
        }
    }
}

fn list(title: &str, rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    html! { @if rows.len() > 0 { section { h2 { (title) } ul.card.list { @for row in rows { li { (row) } } } } } }
}

fn remove(list: &str, id: &str) -> Markup {
    html! {
        form method="post" data-api={"DELETE /api/relay/" (list) "/" (encoded(id))} data-confirm={"Remove " (id) "?"} { button { "Remove" } }
    }
}

fn adapter(call: &Call, it: &AdapterRow) -> Markup {
    html! {
        p { strong { (printable(it.label.as_ref().unwrap_or(&it.id))) } " " (parts::state(it.state)) }
        p.muted { (it.kind) @if it.queued > 0 { " · " (count(it.queued, "message")) " queued" } }
        @if let Some(reason) = &it.reason { p { (sentence(reason)) } }
        @if let Some((at, fault)) = it.last_fault_at.zip(it.last_fault.as_ref()) {
            p.muted { "Last fault, " (parts::when(call, at)) ": " (parts::words(fault)) }
        }
        .actions { (remove("adapters", &it.id)) }
    }
}

fn binding(BindingRow { binding, agent, state, reason }: &BindingRow) -> Markup {
    html! {
        p { strong { (printable(binding.label.as_ref().unwrap_or(&binding.id))) } " " (parts::state(*state)) }
        p.muted {
            (agent.as_ref().unwrap_or(&binding.agent_id)) " · " (binding.adapter_id) " · "
            @if let Some(chat) = &binding.chat_id { "chat " (chat) } @else { "any chat" }
            @if binding.can_initiate { " · can start a conversation" }
        }
        @if let Some(reason) = reason { p { (sentence(reason)) } }
        .actions {
            @if *state == State::Active {
                form method="post" data-api="POST /api/relay/outbox" {
                    input type="hidden" name="binding" value=(binding.id);
                    button name="text" value="This is a test from dorkos." { "Send a test" }
                }
            }
            (remove("bindings", &binding.id))
        }
    }
}

fn message(call: &Call, it: &Message) -> Markup {
    let tone = if it.status == Status::Failed { Tone::Bad } else { Tone::Busy };
    html! {
        p { (badge(tone, it.status.as_str())) " " (one_line(&it.text, 200)) }
        p.muted { (it.adapter) " " (it.chat) " · " (parts::when(call, it.created_at)) @if let Some(fault) = &it.fault { " · " (parts::words(fault)) } }
        form.actions method="post" data-api={"POST /api/relay/outbox/" (it.id)} {
            button name="remedy" value="retry" { "Retry" }
            button name="remedy" value="discard" { "Discard" }
        }
    }
}
