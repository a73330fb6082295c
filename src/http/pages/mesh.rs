//! The mesh: who can message whom, and the search for more agents.

use std::collections::BTreeSet;

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, sentence};
use crate::agent::errands::Status;
use crate::http::api;
use crate::http::route::Call;
use crate::mesh::{self, Overview};
use crate::text::{count, one_line, printable};

pub(super) const TABS: [(&str, &str); 3] =
    [("Agents", "/agents"), ("Mesh", "/mesh"), ("Discover", "/discover")];

pub(super) fn page_of(here: &str, body: Markup) -> Page {
    let tabs = parts::tabs(
        "Agents",
        TABS.into_iter().map(|(title, href)| (title, href.into(), href == here)),
    );
    Page::new("/agents", "Agents", html! { (tabs) (body) })
}

pub(super) fn page(call: &Call) -> Result<Page> {
    let Overview { agents, messages } = match Overview::of(&call.ctx, &call.store) {
        Ok(overview) => overview,
        Err(error) => {
            return Ok(page_of(
                "/mesh",
                html! { p.banner.bad { "No message passes. " (sentence(&format!("{error:#}"))) } },
            ));
        }
    };
    let namespaces: BTreeSet<_> = agents.iter().map(|agent| &agent.member.namespace).collect();
    let ends = html! {
        @for agent in &agents { option value=(agent.member.handle) { "@" (agent.member.handle) } }
        @for namespace in &namespaces { option value={(namespace) "/*"} { "All in " (namespace) } }
    };
    let body = html! {
        ul.card.list {
            @for agent in &agents {
                li id={"reach-" (agent.member.handle)} {
                    p { strong { "@" (agent.member.handle) } " " (badge(Tone::Plain, &agent.member.namespace)) }
                    p.muted { "Can message " @if agent.reaches.is_empty() { "nobody" } @else { (one_line(&agent.reaches.join(", "), 300)) } }
                }
            }
        }
        section {
            h2 { "Change who can message whom" }
            p.muted { "Agents of one namespace reach each other, and DorkBot everyone. A rule is for one direction." }
            form #rule.inline method="post" data-api="POST /api/mesh/rules" data-saved="Saved." {
                label { "From " select name="from" { (ends) } }
                label { "to " select name="to" { (ends) } }
                button name="action" value="allow" { "Allow" }
                button name="action" value="deny" { "Deny" }
            }
        }
        @if !messages.is_empty() {
            section {
                h2 { "Latest messages" }
                ul.card.list {
                    @for message in &messages {
                        @let tone = match message.status { Status::Answered => Tone::Good, Status::Failed => Tone::Bad, _ => Tone::Busy };
                        li {
                            p { strong { "@" (message.from) " to @" (message.to) } " " (badge(tone, message.status.as_str())) " " span.muted { (parts::when(call, message.at)) } }
                            p { (printable(&one_line(&message.text, 300))) }
                            @if let Some(result) = &message.result { p.muted { (printable(&one_line(result, 300))) } }
                        }
                    }
                }
            }
        }
    };
    Ok(page_of("/mesh", body))
}

pub(super) fn discover(call: &Call) -> Result<Page> {
    let search = api::mesh::latest().clone();
    let body = html! {
        p.muted {
            "Finds the folders that a coding agent is set up in, under "
            @for root in mesh::scan_roots(&call.ctx) { (parts::path(call, &root)) " " }
            "or a folder that you name. The daemon watches one that you register, and projects to its harnesses."
        }
        form #search.inline method="post" data-api="POST /api/mesh/search" {
            input.grow type="text" name="folder" autocapitalize="none" placeholder="Another folder, such as ~/work" aria-label="Where to search";
            button.primary disabled[search.as_ref().is_some_and(|search| search.is_running)] { "Find agents" }
        }
        @if let Some(search) = &search {
            @if let Some(fault) = &search.fault { p.banner.bad { (sentence(fault)) } }
            @if search.scan.is_cut_short { p.banner.waiting { "The search ran out of time. Name a folder further down." } }
            p.working[search.is_running] role="status" { "Found " (search.scan.candidates.len()) " among " (count(search.scan.folders, "folder")) }
            @if !search.scan.candidates.is_empty() {
                ul.card.list {
                    @for found in &search.scan.candidates {
                        li.row id={"found-" (api::id_of(&found.path))} {
                            .grow { p { (parts::path(call, &found.path)) } p.muted { (found.markers.join(", ")) } }
                            @if found.registered { (badge(Tone::Good, "registered")) } @else {
                                form method="post" data-api="POST /api/mesh/agents" { button name="folder" value=(found.path.display()) disabled[search.is_running] { "Register" } }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(page_of("/discover", body))
}
