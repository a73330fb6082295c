//! Status: each project, what is wrong in it, and which harness gets what.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, sentence};
use crate::diagnostic::Missing;
use crate::harness::grid::{Reach, Row};
use crate::http::api::status::{self, Overview, Project};
use crate::http::route::Call;
use crate::source::git::short;
use crate::text::count;

pub(super) fn page(call: &Call) -> Result<Page> {
    let overview = status::overview(call)?;
    let projects = &overview.projects;
    let chosen = match call.param("project") {
        "" => projects.iter().min_by_key(|project| (!project.has_errors, project.is_home)),
        id => projects.iter().find(|project| project.id == id),
    };
    let chosen = chosen.ok_or(Missing("such project".into()))?;
    let detail = status::detail(call, &chosen.id)?;
    let body = html! {
        (banners(&overview))
        .tiles { @for project in projects { (tile(project, project.id == chosen.id)) } }
        @if projects.len() == 1 {
            (parts::empty("No project yet", html! { "Run " code { "dorkos init" } " in a project’s folder, and it shows up here." }))
        }
        section {
            h2 { (chosen.name) }
            p.muted { (parts::path(call, &chosen.git.path)) }
            @if detail.problems.is_empty() && detail.diagnostic_count == 0 {
                p { (badge(Tone::Good, "valid")) " Every file loads, with nothing to warn of." }
            } @else {
                ul.card.list {
                    @for problem in &detail.problems {
                        li.finding {
                            p { (parts::state(problem.state)) " " strong { (problem.name) } }
                            p { (sentence(problem.reason.as_deref().unwrap_or_default())) }
                            @if let Some(diff) = &problem.diff { (parts::diff(diff, true)) }
                        }
                    }
                    @for found in chosen.git.diagnostics.iter().chain(&detail.diagnostics) { (parts::diagnostic(call, found)) }
                }
                @if detail.diagnostic_count > detail.diagnostics.len() {
                    p.muted { code { "dorkos validate" } " lists all " (detail.diagnostic_count) "." }
                }
            }
        }
        @if !chosen.is_home { section { h2 { "What each harness gets" } (grid(&detail.grid)) } }
    };
    Ok(Page::new("/status", "Status", body).with_actions(parts::action(
        "POST /api/apply",
        "",
        "Look again",
    )))
}

fn banners(overview: &Overview) -> Markup {
    let faults = [
        overview
            .no_agent
            .as_ref()
            .map(|why| format!("no task can run on the default runtime: {why}")),
        (!overview.scheduler_enabled).then(|| "the scheduler is off, so no task runs".into()),
        overview
            .polling
            .then(|| "not every folder can be watched, so edits are noticed a little late".into()),
        overview.console.fault.as_ref().map(|fault| format!("the console: {fault}")),
    ];
    html! { @for fault in faults.iter().flatten() { p.banner.waiting { (sentence(fault)) } } }
}

fn tile(project: &Project, is_chosen: bool) -> Markup {
    let git = &project.git;
    html! {
        a.card.tile href={"/status/" (project.id)} aria-current=[is_chosen.then_some("true")] {
            .heading {
                strong { (project.name) }
                @if project.has_errors { (badge(Tone::Bad, "has errors")) } @else { (badge(Tone::Good, "live")) }
            }
            p { (count(project.skills, "skill")) ", " (project.active_tasks) " of " (count(project.tasks, "task")) " active" }
            p.muted {
                @match (&git.revision, git.followed.as_ref().or(git.branch.as_ref())) {
                    _ if project.is_home => "What belongs to no project",
                    (None, None) => "Not under git",
                    (revision, name) => {
                        @if git.followed.is_some() { "Follows " }
                        (name.map_or("Detached", String::as_str))
                        @if let Some(revision) = revision { " at " code { (short(revision)) } }
                    }
                }
                @if git.pinned { ", pinned" }
                @if git.trusted { ", trusted" }
                @if let Some(rejected) = &git.rejected_revision { "; " code { (short(rejected)) } " is rejected" }
            }
        }
    }
}

fn grid(rows: &[Row]) -> Markup {
    let Some(first) = rows.first().filter(|row| !row.cells.is_empty()) else {
        return parts::empty(
            "Nothing to project yet",
            html! {
                "Add an " code { "AGENTS.md" } " or a skill under " code { ".agents/skills" } ", and list your harnesses in " code { ".agents/harness.manifest.json" } "."
            },
        );
    };
    let reasons: Vec<_> = rows
        .iter()
        .flat_map(|row| &row.cells)
        .flat_map(|cell| cell.reasons.iter().map(|reason| (cell.harness, reason)))
        .collect();
    html! {
        .card.scrolls tabindex="0" {
            table {
                thead { tr { th scope="col" { "Harness" } @for row in rows { th scope="col" { (row.kind) " " span.muted { (row.count) } } } } }
                tbody {
                    @for (index, heading) in first.cells.iter().enumerate() {
                        tr {
                            th scope="row" { (heading.harness) }
                            @for reach in rows.iter().map(|row| row.cells[index].reach) {
                                @let tone = match reach { Reach::InSync => Tone::Good, Reach::Conflict => Tone::Bad, Reach::Behind => Tone::Waiting, Reach::Partial => Tone::Plain };
                                td { (badge(tone, reach.as_str())) }
                            }
                        }
                    }
                }
            }
        }
        @if !reasons.is_empty() {
            details #left-out {
                summary { "What is left out, and why (" (reasons.len()) ")" }
                ul { @for (harness, reason) in reasons.iter().take(200) { li { strong { (harness) } " " (parts::words(reason)) } } }
            }
        }
    }
}
