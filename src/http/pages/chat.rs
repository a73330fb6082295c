//! Chat: starting one, and the conversation.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::Page;
use super::parts::{self, icon, sentence};
use crate::http::api::{agents, chats};
use crate::http::route::Call;
use crate::policy::standing;
use crate::runtime::persona;
use crate::spec::agent::RuntimeId;
use crate::spec::config::TrustStop;

fn dial(chosen: TrustStop) -> Markup {
    let stops = [
        (TrustStop::Ask, "Ask", "Stops before it changes anything"),
        (TrustStop::Act, "Act", "Gets on with the work, and stops for the risky parts"),
        (TrustStop::Autonomy, "Full autonomy", "Never stops for approval"),
    ];
    html! {
        .dial role="radiogroup" aria-label="How much it may do before it asks" {
            @for (stop, title, meaning) in stops {
                label title=(meaning) { input type="radio" name="trust" value=(stop) checked[stop == chosen]; span { (title) } }
            }
        }
    }
}

/// The fields of a message, for a form around them.
pub(super) fn composer(call: &Call, label: &str, upload_to: &str, send: Markup) -> Markup {
    let uploads = &call.ctx.config().uploads;
    let types = Some(uploads.allowed_types.join(",")).filter(|types| !types.contains("*/*"));
    html! {
        textarea #message name="text" rows="2" placeholder=(label) aria-label=(label) data-enter autofocus {}
        .actions {
            label.button.attach {
                (icon("M19 11l-7 7a4.5 4.5 0 0 1-6.5-6.5l7.5-7.5a3 3 0 0 1 4.3 4.3l-7.5 7.5a1.5 1.5 0 0 1-2.1-2.1L14 7.5"))
                span { "Attach" }
                input type="file" name="files" multiple accept=[types] data-upload=(upload_to)
                    data-most=(uploads.max_files) data-largest=(uploads.max_file_size);
            }
            output.chips.grow data-keep {}
            (send)
        }
    }
}

fn message_to(call: &Call, agent: &agents::AgentRow, send: Markup) -> Markup {
    composer(
        call,
        &format!("Message {}", agent.display_name),
        &format!("/api/agents/{}/uploads", agent.id),
        send,
    )
}

#[derive(Deserialize)]
struct Chosen {
    agent: Option<String>,
}

pub(super) fn start(call: &Call) -> Result<Page> {
    let (all, earlier, Chosen { agent: wanted }) =
        (agents::list(call)?, chats::list(call)?, call.query()?);
    let usual = &call.ctx.config().agents.default_agent;
    let last = earlier.first().map(|chat| &chat.folder);
    let chosen = all.iter().min_by_key(|agent| {
        (Some(&agent.id) != wanted.as_ref(), Some(&agent.path) != last, agent.name != *usual)
    });
    let Some(agent) = chosen else {
        return Ok(Page::new(
            "/chat",
            "Chat",
            parts::empty(
                "No agent yet",
                html! { "Make one in " a href="/agents" { "Agents" } "." },
            ),
        ));
    };
    let claude = &call.ctx.config().runtimes.claude_code;
    let is_claude =
        agent.engine.as_ref().is_some_and(|engine| engine.runtime == RuntimeId::ClaudeCode);
    let body = html! {
        (parts::tabs("Agents", all.iter().map(|one| (one.display_name.as_str(), format!("/chat?agent={}", one.id), one.id == agent.id))))
        @if let Some(problem) = &agent.problem { p.banner.bad { (sentence(problem)) } }
        form #start.card.composer method="post" data-api="POST /api/chats" data-goto="/chat/{id}" data-once {
            input type="hidden" name="agent" value=(agent.id);
            (message_to(call, agent, html! { button.primary { "Send" } }))
            .actions {
                (dial(agent.trust))
                span.muted { (super::agents::runs_on(agent)) }
                @if is_claude && !claude.accounts.is_empty() {
                    select name="account" aria-label="Account" {
                        option value="" { (agent.account.as_deref().unwrap_or_default()) }
                        @for (id, account) in persona::account_ids(claude).iter().zip(&claude.accounts) {
                            option value=(id) { (account.label.as_ref().unwrap_or(id)) }
                        }
                    }
                } @else if let Some(account) = &agent.account { span.muted { "Account: " (account) } }
            }
        }
        @if !earlier.is_empty() {
            section {
                h2 { "Earlier chats" }
                ul.card.list {
                    @for chat in &earlier {
                        li.row {
                            a.grow href={"/chat/" (chat.id)} { (chat.record.title) }
                            span.muted {
                                @if let Some(with) = all.iter().find(|agent| agent.path == chat.folder) { (with.display_name) " · " }
                                (parts::when(call, chat.used_at))
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new("/chat", "Chat", body))
}

pub(super) fn conversation(call: &Call) -> Result<Page> {
    let chats::ChatDetail { chat, agent, account, now, transcript } = chats::detail(call)?;
    let (api, engine) = (format!("/api/chats/{}", chat.id), &chat.record.engine);
    let stop = html! { button #stop.danger form="stop-turn" hidden[!now.is_busy] { "Stop" } };
    let send = html! { (stop) button #send.primary disabled[now.is_busy] { "Send" } };
    let body = html! {
        (super::transcript::followed(&format!("chat={}", chat.id), &transcript))
        #moment {
            @if let Some(asked) = &now.question {
                section.card.asks { h2 { (agent.display_name) " asks" } (super::needs::question(chat.id, asked, standing::window(&call.ctx, &call.store)?)) }
            } @else if now.is_busy { p.working role="status" { "At work" } }
            (super::app_cards::in_chats(call, |id| id == chat.id)?)
            @if let Some(fault) = &now.fault { p.banner.bad { "The turn stopped. " (sentence(fault)) } }
        }
        #dock.dock {
            @if chat.purpose.is_some() {
                .card.row { span.grow.muted { "This is its conversation for " (chat.record.title) ", which only messages there go on with." } (stop) }
            } @else { .card.composer {
                form #say method="post" data-api={"POST " (api) "/messages"} data-clears { (message_to(call, &agent, send)) }
                .actions {
                    form #trust method="post" data-api={"PUT " (api) "/trust"} data-auto data-once { (dial(chat.record.stop)) }
                    @if chat.record.stop == TrustStop::Autonomy && call.ctx.config().runtimes.default_trust_stop != Some(TrustStop::Autonomy) {
                        form #as-default method="post" data-api="PUT /api/settings/runtimes.defaultTrustStop" data-saved="New chats start at Full autonomy." {
                            button.quiet name="value" value="autonomy" { "Start new chats like this" }
                        }
                    }
                    span.muted { (parts::folder(call, &chat.folder)) " · " (engine.runtime) @if let Some(model) = &engine.model { " · " (model) } " · Account: " (account) }
                }
            } }
            (super::app_cards::switches(call, &chat)?)
            form #stop-turn method="post" data-api={"POST " (api) "/stop"} {}
        }
    };
    let new = html! { a.button href={"/agents/" (agent.id)} { "Profile" } a.button href={"/chat?agent=" (agent.id)} { "New chat" } };
    Ok(Page::new("/chat", &agent.display_name, body).with_actions(new))
}
