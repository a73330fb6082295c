//! Connections: one list of apps, yours or all, with an account's panel beside it.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded, monogram, sentence};
use crate::connections::listing::{Next, Row};
use crate::connections::notices::Notice;
use crate::http::api::connections::{self, Overview};
use crate::http::route::Call;
use crate::reconcile::needs::Need;
use crate::relay::listing::AdapterRow;
use crate::spec::relay::AdapterType;
use crate::text::{one_line, printable};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    all: Option<String>,
    /// The app that an agent has asked for.
    app: String,
}

pub(super) fn page(call: &Call) -> Result<Page> {
    let (overview, shown, label): (_, Shown, _) =
        (connections::overview(call)?, call.query()?, call.param("label"));
    let mut chat_apps = crate::http::api::relay::list(call)?.adapters;
    chat_apps.retain(|adapter| adapter.kind.is_chat_app());
    let is_all = shown.all.is_some();
    let waits = |need: &Need| match need {
        Need::App(notice) => matches!(notice, Notice::Request(_)) || notice.is_waiting(),
        Need::Approval(subject) => subject.request.kind.names_an_account(),
        _ => false,
    };
    let list = if is_all {
        all_apps(&overview, &shown.app)
    } else {
        yours(&overview.connections, &chat_apps, label)
    };
    let body = html! {
        #waiting.stack { (super::needs::cards(call, waits)?) }
        (parts::tabs("Apps", [("Yours", "/connections".into(), !is_all), ("All apps", "/connections?all=1".into(), is_all)].into_iter()))
        @if label.is_empty() { (list) } @else { .beside { (list) (super::connection::panel(call, label)?) } }
    };
    Ok(Page::new("/connections", "Connections", body))
}

/// The one thing to do next.
pub(super) fn next(row: &Row) -> Markup {
    let (api, page) = (
        format!("/api/connections/{}", encoded(&row.label)),
        format!("/connections/{}", encoded(&row.label)),
    );
    let connect = |words| html! { form method="post" data-api={"POST " (api) "/connect"} data-goto="{id}" { button { (words) } } };
    match row.next {
        Some(Next::SignIn) => connect("Sign in"),
        Some(Next::Connect) => connect("Connect"),
        Some(Next::Resume) => {
            html! { form method="post" data-api={"PUT " (api) "/paused"} { button name="on" value="false" data-json { "Resume" } } }
        }
        Some(Next::Approve | Next::Review) => {
            html! { a.button href={(page) "#waiting"} { "Review" } }
        }
        Some(Next::Grant) => html! { a.button href={(page) "#who"} { "Give access" } },
        Some(Next::Remove) => parts::action(&format!("DELETE {api}"), "danger", "Remove"),
        Some(Next::Mend) | None => html! {},
    }
}

fn yours(rows: &[Row], chat_apps: &[AdapterRow], open: &str) -> Markup {
    html! {
        @if rows.is_empty() && chat_apps.is_empty() {
            (parts::empty("No app is connected", html! { "Connect one under " a href="/connections?all=1" { "All apps" } ", and then choose which agent may use it." }))
        } @else {
            ul #yours.card.list {
                @for row in rows {
                    li.row id={"app-" (row.label)} {
                        (monogram(&row.name))
                        .grow {
                            p {
                                a href=[(row.next != Some(Next::Remove)).then(|| format!("/connections/{}", encoded(&row.label)))] aria-current=[(row.label == open).then_some("true")] { (printable(&row.name)) }
                                @if row.name != row.label { " " span.muted { (printable(&row.label)) } } " " (parts::state(row.state))
                            }
                            @if !row.agents.is_empty() { p.muted { "Used by " (one_line(&row.agents.join(", "), 80)) } }
                            @if (row.state.is_fault() || row.next == Some(Next::Remove)) && row.label != open && let Some(reason) = &row.reason { p.muted { (sentence(reason)) } }
                        }
                        @if row.label != open { (next(row)) }
                    }
                }
                @for adapter in chat_apps {
                    li.row {
                        (monogram(adapter.kind.as_str()))
                        p.grow { a href="/relay" { (printable(adapter.label.as_ref().unwrap_or(&adapter.id))) } " " (badge(Tone::Plain, "Chat")) " " (parts::state(adapter.state)) }
                    }
                }
            }
        }
    }
}

fn all_apps(Overview { connections, apps }: &Overview, asked_for: &str) -> Markup {
    let free_label = |slug: &str| {
        let slug = crate::text::slug(slug);
        let mut labels =
            (1..).map(|number| if number == 1 { slug.clone() } else { format!("{slug}-{number}") });
        labels.find(|label| connections.iter().all(|row| row.label != *label)).unwrap_or_default()
    };
    html! {
        .tiles {
            @for app in apps {
                .card {
                    .row { (monogram(&app.name)) strong { (printable(&app.name)) } }
                    @if let Some(problem) = app.problem { p.muted { (sentence(problem)) } } @else {
                        form.inline method="post" id={"offer-" (crate::text::slug(&app.slug))} data-api="POST /api/connections" data-goto="{id}" {
                            input.grow type="text" name="label" required autocapitalize="none" value=(free_label(&app.slug)) aria-label={"Label for " (app.name)};
                            button name="app" value=(app.slug) aria-label={"Connect " (app.name)} { "Connect" }
                        }
                    }
                }
            }
            @for (kind, name) in [(AdapterType::Telegram, "Telegram"), (AdapterType::Slack, "Slack")] {
                a.card href="/relay" { .row { (monogram(kind.as_str())) strong { (name) } (badge(Tone::Plain, "Chat")) } p.muted { "People reach your agents there." } }
            }
        }
        section {
            h2 { "Any MCP server" }
            p.muted { "A program runs on this machine, as you. More apps are put on offer in " a href="/settings#connectors.rawMcpServers" { "Settings" } "." }
            form #new-connection.card.fields method="post" data-api="POST /api/connections" data-goto="{id}" {
                input type="hidden" name="app" value=(asked_for);
                label { "Label" input type="text" name="label" required autocapitalize="none" placeholder="work-mail" value=[(!asked_for.is_empty()).then(|| free_label(asked_for))]; }
                label { "Address, or command" input type="text" name="server" required autocapitalize="none" placeholder="https://mail.example/mcp"; }
                label { "Key, if it has no sign-in" input type="password" name="key" autocomplete="off"; }
                .actions { button.primary { "Connect" } }
            }
        }
    }
}
