//! Settings → Extensions: a line for each, which opens in place.

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, Tone, action, badge, sentence};
use crate::extensions::{Extension, Standing};
use crate::http::api;
use crate::http::route::Call;
use crate::reconcile::inbox;
use crate::text::printable;

/// A shorter list needs no search.
const LONG: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    off: bool,
    /// The id of the row to open.
    open: String,
}

impl Filter {
    pub(super) fn admits(&self, one: &Extension) -> bool {
        format!("{} {} {}", one.key, one.name, one.summary)
            .to_lowercase()
            .contains(&self.q.trim().to_lowercase())
            && (!self.off || is_off(one))
    }

    pub(super) fn search(&self, label: &str) -> Markup {
        html! { form.inline role="search" { input.grow type="search" name="q" value=(self.q) placeholder=(label) aria-label=(label); } }
    }
}

fn is_off(one: &Extension) -> bool {
    matches!(one.standing, Standing::Off | Standing::Stopped)
}

pub(super) fn label(one: &Extension) -> Markup {
    match one.standing {
        Standing::On => html! {},
        standing if standing.waits() => badge(Tone::Waiting, standing.label()),
        standing if standing.state().is_fault() => badge(Tone::Bad, standing.label()),
        standing => badge(Tone::Plain, standing.label()),
    }
}

/// The one decision that there is to make.
pub(super) fn decision(call: &Call, one: &Extension) -> Result<Markup> {
    let api = format!("/api/extensions/{}", one.key);
    let stop = html! { @if one.request.is_some() { (action(&format!("POST {api}/stop"), "danger", "Stop it")) } };
    Ok(html! {
        @match (one.standing, &one.request) {
            (Standing::NeedsOk | Standing::Changed | Standing::Stopped, Some(request)) => {
                @let entry = inbox::entry(&call.store, request)?;
                p { (sentence(&entry.summary)) }
                @if !entry.diff.is_empty() {
                    details open[one.standing == Standing::Changed] { summary { @if one.standing == Standing::Changed { "What changed" } @else { "Its files" } } (parts::diff(&entry.diff, false)) }
                }
                form.actions method="post" id={"allow-" (entry.id)} data-api={"POST /api/inbox/" (entry.id)} data-guarded {
                    button.primary name="answer" value="approve" { "Allow it to run" }
                    @if one.standing.waits() { button name="answer" value="deny" { "Do not allow" } }
                }
            }
            (Standing::On, _) => .actions { @if one.has_page { a.button.primary href={"/apps/" (one.key)} { "Open" } } (stop) },
            (Standing::NotWorking, _) => .actions { (action(&format!("POST {api}/retry"), "primary", "Try again")) (stop) },
            (Standing::Off, _) => .actions { form method="post" data-api={"PUT " (api) "/enabled"} { button name="on" value="true" data-json { "Switch it on" } } (stop) },
            (Standing::Invalid, _) => .actions { a.button href="/settings/extensions" { "Try again" } },
            _ => {}
        }
    })
}

fn row(call: &Call, one: &Extension, is_open: bool) -> Result<Markup> {
    let has_switch = one.standing.is_on() || one.standing == Standing::Off;
    let (manifest, tools) = (&one.manifest, call.daemon.extensions.known_tools(one));
    Ok(html! {
        .extension id={"extension-" (one.key)} {
            details open[is_open] {
                summary {
                    strong { (printable(&one.name)) } span.muted { (printable(&one.summary)) }
                    @if one.standing != Standing::Off { (label(one)) }
                    @if !has_switch && one.request.is_some() { span.button { "Review" } }
                }
                .stack {
                    @if let Some(reason) = one.reason.as_ref().filter(|_| !matches!(one.standing, Standing::NeedsOk | Standing::Stopped)) { p { (sentence(reason)) } }
                    (decision(call, one)?)
                    details {
                        summary { "Details" }
                        dl.facts {
                            @if let Some(description) = &manifest.description { dt { "About" } dd { (printable(description)) } }
                            dt { "Version" } dd { (one.version) }
                            @if let Some(author) = &manifest.author { dt { "Author" } dd { (printable(author)) } }
                            dt { "From" } dd { @if let Some(path) = &one.path { (parts::path(call, path)) } @else { "Built in" } }
                            @if !one.access().is_empty() { dt { "Access" } dd { (sentence(&one.access())) } }
                            @if !tools.is_empty() { dt { "Tools" } dd { (printable(&tools.join(", "))) } }
                        }
                    }
                }
            }
            @if has_switch { (parts::switch(&format!("PUT /api/extensions/{}/enabled", one.key), &format!("{} is on", one.name), one.is_switched_on, None)) }
        }
    })
}

pub(super) fn section(call: &Call) -> Result<Markup> {
    let (all, filter): (_, Filter) = (api::extensions::list(call)?, call.query()?);
    let shown: Vec<_> = all.iter().filter(|one| filter.admits(one)).collect();
    Ok(html! {
        @if all.len() >= LONG || !filter.q.is_empty() { (filter.search("Search the extensions")) }
        @if all.iter().any(is_off) || filter.off {
            .chips { a.button href="/settings/extensions" aria-current=[(!filter.off).then_some("true")] { "All" } a.button href="/settings/extensions?off=true" aria-current=[filter.off.then_some("true")] { "Off" } }
        }
        @if shown.is_empty() { p.muted { "No extension is like that." } } @else {
            .card.list { @for one in shown { (row(call, one, one.key == filter.open)?) } }
        }
        p.muted { "An extension is a folder in " code { "~/.dork/extensions/" } ", a project’s " code { ".dork/extensions/" } " or a plugin. Nothing of one runs until you allow it." }
    })
}
