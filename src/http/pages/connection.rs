//! One account's panel: who can use it, what agents did lately, and the rest under More.

use anyhow::Result;
use maud::{Markup, html};

use super::parts::{self, Tone, badge, encoded, sentence};
use crate::connections::actions::Effect;
use crate::connections::listing::{self, Detail};
use crate::diagnostic::Invalid;
use crate::http::route::Call;
use crate::spec::connection::{Access, Level};
use crate::text::{one_line, printable};

pub(super) fn panel(call: &Call, label: &str) -> Result<Markup> {
    let detail = match listing::detail(&call.ctx, &call.store, label)
        .map_err(anyhow::Error::downcast::<Invalid>)
    {
        Ok(detail) => detail,
        Err(Ok(Invalid(faults))) => {
            return Ok(
                html! { ul #panel.card.list { @for fault in &faults { (parts::diagnostic(call, fault)) } } },
            );
        }
        Err(Err(error)) => return Err(error),
    };
    let (row, api) = (&detail.row, format!("/api/connections/{}", encoded(label)));
    let to_try: Vec<_> = detail
        .actions
        .iter()
        .filter(|listed| listed.is_reviewed && listed.action.effect == Effect::Reads)
        .take(3)
        .collect();
    Ok(html! {
        aside #panel.card aria-label=(row.name) {
            .heading { h2 { (printable(&row.name)) } .actions { @if row.next != Some(listing::Next::Grant) { (super::connections::next(row)) } a.button.quiet href="/connections" { "Close" } } }
            @if row.next != Some(listing::Next::Grant) && let Some(reason) = &row.reason { p.banner.waiting { (sentence(reason)) } }
            @for left in detail.revocations.iter().filter(|left| left.is_given_up && left.site.starts_with("http")) {
                p { a href=(left.site) rel="noreferrer" { "Remove its access at the service" } }
            }
            @if !detail.is_disconnected { (who(&detail, &api)) }
            @if !detail.calls.is_empty() {
                section {
                    h3 { "Lately" }
                    @for used in &detail.calls { p.muted { (printable(&used.in_words())) " · " (parts::when(call, used.at)) } }
                }
            }
            @if !row.agents.is_empty() && !to_try.is_empty() {
                section {
                    h3 { "Things to try" }
                    @for listed in to_try { p.muted { "Ask " a href="/chat" { (row.agents[0]) } " to use “" (printable(&listed.action.title)) "” in " (printable(&row.name)) "." } }
                }
            }
            details #more { summary { "More" } .stack { (more(call, &detail, &api)) } }
        }
    })
}

/// A level, and under it the exact actions. It saves as it is changed.
fn access(detail: &Detail, id: &str, api: &str, name: &str, given: &Access) -> Markup {
    html! {
        form.grow method="post" id=(id) data-api={"PUT " (api)} data-auto {
            (parts::version(Some(&detail.version)))
            .heading {
                strong { (name) }
                select name="level" aria-label={"Access of " (name)} {
                    @if !given.actions.is_empty() { option value="none" { "No access" } }
                    option value="exact" selected[given.level.is_none()] { @if given.actions.is_empty() { "No access" } @else { "Exact actions" } }
                    @for level in Level::ALL { option value=(level) selected[given.level == Some(*level)] { (Access::from(*level)) } }
                }
            }
            @if !detail.actions.is_empty() && given.level != Some(Level::Write) {
                details.muted id={(id) "-actions"} {
                    summary { "Exact actions" @if !given.actions.is_empty() { " (" (given.actions.len()) ")" } }
                    .chips {
                        @for listed in detail.actions.iter().filter(|listed| given.level.is_none() || listed.action.effect != Effect::Reads) {
                            label.check { input type="checkbox" name="actions" value=(listed.action.name) checked[given.actions.contains(&listed.action.name)] data-list; " " (printable(&listed.action.name)) }
                        }
                    }
                }
            }
        }
    }
}

fn who(detail: &Detail, api: &str) -> Markup {
    html! {
        section #who {
            h3 { "Who can use it" }
            (access(detail, "every-agent", &format!("{api}/every-agent"), "Every agent", &detail.every_agent))
            @for one in &detail.access {
                (access(detail, &format!("grant-{}", one.agent), &format!("{api}/grants/{}", one.agent), &one.agent, &one.own))
                @if one.is_excluded || !detail.every_agent.is_empty() {
                    form.row method="post" id={"exclude-" (one.agent)} data-api={(if one.is_excluded { "DELETE " } else { "PUT " }) (api) "/exclusions/" (one.agent)} {
                        (parts::version(Some(&detail.version)))
                        span.muted.grow { @if one.is_excluded { "Left out of what every agent has." } @else { "With what every agent has: " (printable(&one.access.to_string())) } }
                        button.quiet aria-label={(if one.is_excluded { "Let in " } else { "Leave out " }) (one.agent)} { @if one.is_excluded { "Let in" } @else { "Leave out" } }
                    }
                }
            }
        }
    }
}

fn more(call: &Call, detail: &Detail, api: &str) -> Markup {
    let (row, version) = (&detail.row, parts::version(Some(&detail.version)));
    html! {
        p.muted { (parts::path(call, &row.path)) br; span.path { (printable(&detail.server)) } }
        form #rename.inline method="post" data-api={"PUT " (api) "/name"} { (version) input.grow type="text" name="name" required value=(row.name) aria-label="Name"; button { "Rename" } }
        @for name in detail.secrets.iter().filter(|_| !detail.is_disconnected) {
            form.inline method="post" id={"secret-" (name)} data-api={"PUT " (api) "/secrets/" (encoded(name))} data-clears {
                input.grow type="password" name="value" required autocomplete="off" placeholder={"A new value for " (name)} aria-label=(name); button { "Keep" }
            }
        }
        @if !detail.actions.is_empty() {
            section {
                h3 { "Actions" }
                @for listed in &detail.actions {
                    @let tone = match listed.action.effect { Effect::Reads => Tone::Good, Effect::HighRisk => Tone::Bad, _ => Tone::Waiting };
                    p { code { (printable(&listed.action.name)) } " " (badge(tone, listed.action.effect.as_str())) @if !listed.is_reviewed { " " (badge(Tone::Plain, "not reviewed")) } " " span.muted { (printable(&one_line(&listed.action.description, 100))) } }
                }
            }
        }
        @if !detail.is_disconnected {
            (notifications(call, detail, api))
            .row { (parts::switch(&format!("PUT {api}/paused"), "Paused", detail.is_paused, Some(&detail.version))) "Paused" }
        }
        form #another.inline method="post" data-api="POST /api/connections" data-goto="{id}" {
            input.grow type="text" name="label" required autocapitalize="none" placeholder="Its label" aria-label="Label of another account";
            button name="like" value=(row.label) { "Connect another account" }
        }
        @if detail.is_disconnected {
            form method="post" data-api={"DELETE " (api)} data-goto="/connections" { button.danger { "Remove from the list" } }
        } @else {
            form method="post" data-api={"POST " (api) "/disconnect"} data-confirm="Every agent loses its access at once, and the sign-in is ended at the service." { (version) button.danger { "Disconnect" } }
        }
    }
}

fn notifications(call: &Call, detail: &Detail, api: &str) -> Markup {
    let version = parts::version(Some(&detail.version));
    let bindings = crate::relay::Setup::load(&call.ctx)
        .bindings
        .into_iter()
        .filter(|binding| binding.can_initiate);
    html! {
        section {
            h3 { "Notifications" }
            p.muted { "An agent takes a turn when the app has news. How soon news comes is up to the service." }
            @for (number, listed) in (1..).zip(&detail.notifications) {
                form.row method="post" data-api={"DELETE " (api) "/notifications/" (number)} {
                    (version)
                    p.grow {
                        (listed.grant.agent) ": " (printable(listed.grant.filter.as_deref().unwrap_or("the list of resources"))) ", to "
                        @if let Some(chat) = listed.chat { a href={"/chat/" (chat)} { (listed.grant.destination) } } @else { (listed.grant.destination) }
                    }
                    button.quiet { "Remove" }
                }
            }
            form #notify.inline method="post" data-api={"POST " (api) "/notifications"} data-clears {
                (version)
                select name="agent" aria-label="Agent to tell" { @for one in &detail.access { option { (one.agent) } } }
                select name="destination" aria-label="Where its answer goes" {
                    option value="chat" { "Its own chat" }
                    @for room in crate::rooms::names(&call.ctx) { option value={"room:" (room)} { "#" (room) } }
                    @for binding in bindings { option value={"relay:" (binding.id)} { "Relay: " (binding.id) } }
                }
                input.grow type="text" name="resource" autocapitalize="none" placeholder="One resource’s URI, or empty for the list" aria-label="Resource";
                button { "Add" }
            }
        }
    }
}
