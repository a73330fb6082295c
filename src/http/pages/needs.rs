//! Needs you: everything that waits for the person, each with its answer beside it.

use anyhow::Result;
use jiff::SignedDuration;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, action, badge, sentence, verbatim};
use crate::agent::hosted::Asked;
use crate::http::api::inbox::{self, About, Card};
use crate::http::route::Call;
use crate::policy::standing;

pub(super) fn page(call: &Call) -> Result<Page> {
    let (needs, window) = (inbox::needs(call)?, standing::window(&call.ctx, &call.store)?);
    let body = html! {
        @if needs.count == 0 {
            (parts::empty("Nothing needs you", html! {
                "Approvals, agents’ questions and held tasks show up here. See what is coming in " a href="/tasks" { "Tasks" } "."
            }))
        }
        .stack { @for need in &needs.needs { (card(call, need, window)) } }
        @if needs.count > needs.needs.len() {
            p.muted { (needs.count - needs.needs.len()) " more follow as you answer these. " code { "dorkos inbox" } " lists every approval." }
        }
    };
    Ok(Page::new("/", "Needs you", body))
}

fn card(call: &Call, Card { key, title, about }: &Card, window: Option<SignedDuration>) -> Markup {
    let (tone, kind) = match about {
        About::Approval { entry, .. } => (Tone::Waiting, entry.kind.as_str()),
        About::Question { .. } => (Tone::Busy, "chat"),
        About::App { notice } => {
            (if notice.is_waiting() { Tone::Busy } else { Tone::Waiting }, "app")
        }
        About::Gate { .. } => (Tone::Waiting, "flow"),
        About::Stopped { .. } => (Tone::Bad, "chat"),
        About::Held { .. } => (Tone::Bad, "task"),
        About::Rejected { .. } => (Tone::Bad, "commit"),
    };
    let title = match about {
        About::Gate { item, .. } => &format!("{}: {}", item.id, item.title),
        _ => title,
    };
    html! {
        article.card id={"need-" (key)} {
            .heading { h2 { (crate::text::printable(title)) } (badge(tone, kind)) }
            @match about {
                About::Approval { entry, asks_for_full, could_stand } => {
                    p { (sentence(&entry.summary)) }
                    p.muted { (parts::path(call, &entry.path)) }
                    (parts::diff(&entry.diff, false))
                    // By the version's own id, so that a click meant for one version never lands on the next.
                    form.actions method="post" id={"answer-" (entry.id)} data-api={"POST /api/inbox/" (entry.id)} data-guarded {
                        button.primary name="answer" value="approve" { "Approve" }
                        @if *asks_for_full { button name="answer" value="full" { "Approve with Full autonomy" } }
                        (standing_button(window.filter(|_| *could_stand)))
                        button name="answer" value="deny" { "Deny" }
                    }
                }
                About::Question { chat, folder, question } => {
                    p.muted { (parts::folder(call, folder)) }
                    (self::question(*chat, question, window))
                    p { a href={"/chat/" (chat)} { "Open the chat" } }
                }
                About::Stopped { chat, fault } => {
                    p { (sentence(fault)) }
                    .actions { a.button.primary href={"/chat/" (chat)} { "Open the chat" } (action(&format!("POST /api/chats/{chat}/stop"), "", "Dismiss")) }
                }
                About::App { notice } => (super::app_cards::body(call, notice)),
                About::Gate { project, item } => (super::flow::gate(project, item, false)),
                About::Held { task, reason, is_failing } => {
                    p { (sentence(reason)) }
                    .actions {
                        @if *is_failing { (super::tasks::pause_button(*task, true)) }
                        a.button href={"/tasks/" (task)} { "Open the task" }
                    }
                }
                About::Rejected { project, reason } => {
                    p { (sentence(reason)) }
                    .actions { a.button href={"/status/" (project)} { "See what is wrong" } }
                }
            }
        }
    }
}

/// The same cards on another page.
pub(super) fn cards(
    call: &Call,
    is_wanted: impl Fn(&crate::reconcile::needs::Need) -> bool,
) -> Result<Markup> {
    Ok(html! { @for need in &inbox::needs_of(call, is_wanted)?.needs { (card(call, need, None)) } })
}

fn standing_button(window: Option<SignedDuration>) -> Markup {
    html! { @if let Some(window) = window { button name="answer" value="standing" { "Allow this for " (format!("{window:#}")) } } }
}

/// In full, since a yes covers all of it.
pub(super) fn question(chat: i64, asked: &Asked, window: Option<SignedDuration>) -> Markup {
    html! {
        @if let Some(why) = &asked.why { p { "The guard asks: " (parts::words(why)) "." } }
        (verbatim(&format!("{}: {}", asked.action.tool, asked.action.target)))
        @if !asked.action.change.is_empty() { (parts::diff(&asked.action.change, false)) }
        form.actions method="post" id={"answer-" (asked.id)} data-api={"POST /api/chats/" (chat) "/answer"} data-guarded {
            input type="hidden" name="question" value=(asked.id);
            button.primary name="answer" value="allow" { "Allow" }
            (standing_button(window.filter(|_| asked.deed.is_some())))
            button name="answer" value="deny" { "Deny" }
        }
    }
}
