//! The cards about agents' use of apps. They are the same wherever the person meets them.

use anyhow::Result;
use maud::{Markup, html};

use super::parts::{self, action, encoded, sentence, verbatim};
use crate::agent::chat;
use crate::connections::notices::Notice;
use crate::connections::requests::Request;
use crate::connections::{self, switches};
use crate::http::route::Call;
use crate::reconcile::needs::Need;
use crate::spec::connection::{Access, Level};
use crate::text::printable;

pub(super) fn body(call: &Call, notice: &Notice) -> Markup {
    let id = notice.id();
    html! {
        @match notice {
            Notice::Action(held) if notice.is_waiting() => {
                p { "It runs in " code { (held.label) } " " @if let Some(at) = held.runs_at { "at " (at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S %Z")) } ", unless you cancel it. Once it has run, it cannot be taken back." }
                (verbatim(held.input.as_deref().unwrap_or_default()))
                .actions { (action(&format!("POST /api/app-actions/{id}/cancel"), "danger", "Cancel")) }
            }
            Notice::Action(_) => {
                p { (sentence(&notice.summary())) }
                .actions { (action(&format!("POST /api/app-actions/{id}/dismiss"), "", "Dismiss")) }
            }
            Notice::Request(request) => (self::request(call, request)),
            Notice::Taken(taking) => {
                (quote(&taking.taker, &taking.reason))
                p.muted { (taking.agent) " had: " (printable(&taking.had)) ". It is left with: " (printable(&taking.has)) "." }
                .actions {
                    form method="post" id={"undo-" (id)} data-api={"POST /api/access-taken/" (id) "/undo"} data-guarded { button.primary { "Undo" } }
                    (action(&format!("POST /api/access-taken/{id}/keep"), "", "Keep the change"))
                }
            }
        }
    }
}

fn quote(agent: &str, words: &str) -> Markup {
    html! { .row { (parts::monogram(agent)) p.grow { strong { (agent) ": " } "“" (printable(words)) "”" } } }
}

fn request(call: &Call, request: &Request) -> Markup {
    let mut accounts = connections::all(&call.ctx);
    accounts.retain(|connection| !connection.file.disconnected);
    accounts.sort_by_key(|connection| !connection.is_of(&request.app));
    let has_one = accounts.first().is_some_and(|first| first.is_of(&request.app));
    html! {
        (quote(&request.agent, &request.reason))
        @if !has_one {
            p { "No account of " (request.app) " is connected. " a href={"/connections?all=1&app=" (encoded(&request.app))} { "Connect one" } ", and this card waits for you there." }
        }
        form.stack method="post" id={"request-" (request.id)} data-api={"POST /api/app-requests/" (request.id)} data-guarded {
            @if !accounts.is_empty() {
                .actions {
                    select name="account" aria-label="Account" {
                        @if !has_one { option value="" { "Another app’s account…" } }
                        @for account in &accounts { option value=(account.label) { (account.name()) " (" (account.label) ")" } }
                    }
                    .dial role="radiogroup" aria-label="Access" {
                        @for level in Level::ALL { label { input type="radio" name="level" value=(level) checked[*level == request.level]; span { (Access::from(*level)) } } }
                    }
                    @if request.wants_updates { label.check { input type="checkbox" name="updates"; " Also tell it when something is new there" } }
                }
            }
            .actions {
                @if !accounts.is_empty() { button.primary name="answer" value="yes" { "Allow" } }
                button name="answer" value="no" { "Deny" }
            }
        }
    }
}

/// The requests and the waiting actions of these chats.
pub(super) fn in_chats(call: &Call, is_here: impl Fn(i64) -> bool) -> Result<Markup> {
    super::needs::cards(call, |need| match need {
        Need::App(Notice::Request(request)) => request.chat.is_some_and(&is_here),
        Need::App(notice @ Notice::Action(held)) => {
            notice.is_waiting() && held.chat.is_some_and(&is_here)
        }
        _ => false,
    })
}

pub(super) fn switches(call: &Call, chat: &chat::Listed) -> Result<Markup> {
    let switches = if call.actor.sees_accounts() {
        switches::of_chat(&call.ctx, &call.store, chat)?
    } else {
        Vec::new()
    };
    Ok(html! {
        @if !switches.is_empty() {
            details #chat-apps {
                summary { "Apps in this chat" }
                @for switch in &switches {
                    .row {
                        (parts::switch(&format!("PUT /api/chats/{}/connections/{}", chat.id, switch.label), &format!("{} in this chat", switch.label), switch.is_on, None))
                        span { (switch.name) " " span.muted { (switch.label) } }
                    }
                }
            }
        }
    })
}
