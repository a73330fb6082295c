//! Flow: the board by stage, and one item at its gate.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded, sentence};
use super::transcript::markdown;
use crate::flow::status::Item;
use crate::flow::{Phase, Stage};
use crate::http::api::flow;
use crate::http::route::Call;
use crate::report::State;
use crate::source::git::short;
use crate::spec::flow::TrackerKind;

fn phase_badge(phase: Phase) -> Markup {
    let (tone, word) = match phase {
        Phase::Queued => (Tone::Busy, "claimed"),
        Phase::Working => (Tone::Busy, "at work"),
        Phase::InLine => (Tone::Plain, "waits for a place"),
        Phase::Asking => (Tone::Waiting, "has a question"),
        Phase::PlanGate => (Tone::Waiting, "plan to approve"),
        Phase::Review => (Tone::Waiting, "in review"),
        Phase::Blocked => (Tone::Bad, "blocked"),
        Phase::NeedsRebase => (Tone::Bad, "needs a rebase"),
        Phase::Done => (Tone::Good, "merged"),
        Phase::Ready => (Tone::Plain, "ready"),
        Phase::Dropped | Phase::Shelved | Phase::Rejected | Phase::Closed => {
            (Tone::Plain, "let go")
        }
    };
    badge(tone, word)
}

pub(super) fn board(call: &Call) -> Result<Page> {
    let projects = flow::projects(call)?;
    let Some(id) = Some(call.param("project"))
        .filter(|id| !id.is_empty())
        .or(projects.first().map(|first| first.id.as_str()))
    else {
        let advice = html! { "Flow has agents carry a backlog’s items to a reviewed merge. Run " code { "dorkos flow init" } " in a project to start." };
        return Ok(Page::new("/flow", "Flow", parts::empty("Flow is not set up", advice)));
    };
    let board = flow::board(call, id)?;
    let (task, is_on) = (&board.task, board.task.listed.state == State::Active);
    let body = html! {
        @if projects.len() > 1 {
            (parts::tabs("Projects", projects.iter().map(|project| (project.name.as_str(), format!("/flow/{}", project.id), project.id == id))))
        }
        @if let Some(reason) = task.listed.reason.as_ref().filter(|_| !task.can_run) { p.banner.waiting { "Flow cannot run. " (sentence(reason)) } }
        p.muted {
            (task.project) " · " @if is_on { (task.listed.schedule) } @else { "the loops are off" } " · " (board.tokens_spent) " tokens spent"
            @if board.tracker != TrackerKind::Files { " · of the items on " (board.tracker) ", those that flow has taken up" }
        }
        form #capture.inline method="post" data-api={"POST /api/flow/" (id) "/items"} data-clears {
            input.grow type="text" name="title" required maxlength="250" placeholder="What should be done?" aria-label="A new item’s title";
            label.check { input type="checkbox" name="ready"; " Skip triage" }
            button { "Add" }
        }
        #board.board tabindex="0" aria-label="Items by stage" {
            @for column in &board.columns {
                section.column.bare[column.count == 0] id={"stage-" (column.stage)} {
                    h2 { (column.stage) " " span.muted { (column.count) } }
                    @for card in &column.cards {
                        a.card href={"/flow/" (id) "/" (encoded(&card.id))} {
                            p { (card.title) }
                            p { span.muted { (card.id) } @if let Some(phase) = card.phase { " " (phase_badge(phase)) } }
                        }
                    }
                    @if column.count > column.cards.len() { p.muted { "and " (column.count - column.cards.len()) " more" } }
                }
            }
        }
    };
    let switch = parts::switch(
        &format!("PUT /api/flow/{id}/enabled"),
        "The loops are on",
        is_on,
        task.version.as_ref(),
    );
    Ok(Page::new("/flow", "Flow", body)
        .with_actions(html! { (super::tasks::run_button(task, "Tick now")) (switch) }))
}

/// What is asked of the person. Work is approved only on the page that shows it.
pub(super) fn gate(project: &str, item: &Item, is_shown: bool) -> Markup {
    let (page, api) = (
        format!("/flow/{project}/{}", encoded(&item.id)),
        format!("POST /api/flow/{project}/items/{}", encoded(&item.id)),
    );
    let can_approve = item.phase == Phase::PlanGate || item.stage == Stage::Review;
    let is_review = matches!(item.phase, Phase::PlanGate | Phase::Review);
    html! {
        @match item.why.as_ref().filter(|_| !is_review) {
            Some(why) => (markdown(why)),
            None => p { (sentence(&item.standing)) },
        }
        @if is_shown || !is_review {
            form method="post" id={"reply-" (item.gate)} data-api={(api) "/reply"} data-clears {
                @let label = if is_review { "What should change?" } else { "Your answer" };
                textarea name="text" rows="2" required placeholder=(label) aria-label=(label) {}
            }
        }
        .actions {
            @if can_approve && is_shown {
                form method="post" id={"approve-" (item.gate)} data-api={(api) "/approve"} data-guarded {
                    input type="hidden" name="gate" value=(item.gate);
                    button.primary { @if item.phase == Phase::PlanGate { "Approve the plan" } @else { "Approve and merge" } }
                }
            }
            @if is_shown || !is_review {
                button.primary[!is_review] form={"reply-" (item.gate)} { @if is_review { "Ask for changes" } @else { "Answer" } }
            }
            @if !is_shown { a.button.primary[is_review] href=(page) { @if is_review { "Review it" } @else { "Open the item" } } }
        }
    }
}

pub(super) fn item(call: &Call) -> Result<Page> {
    let (detail, project) = (flow::item(call)?, call.param("project"));
    let (item, account) = (detail.item.as_ref(), &detail.account);
    let at_gate = item.filter(|item| item.phase.is_parked() || item.phase == Phase::Review);
    let body = html! {
        @if let Some(item) = item {
            p.muted {
                (phase_badge(item.phase)) " · stage: " (item.stage) " · since " (parts::when(call, item.since)) " · " (item.tokens) " tokens · " code { (item.branch) }
                @if let Some(commit) = &item.commit { " at " code { (short(commit)) } }
                @if let Some(url) = item.review.as_ref().filter(|place| place.starts_with("https://")) { " · " a href=(url) rel="noreferrer" { "pull request" } }
            }
        }
        @if let Some(item) = at_gate { section #gate.card { (gate(project, item, true)) } }
        @if let Some(diff) = &account.diff { section { h2 { "The change" } (parts::diff(diff, true)) } }
        @if !account.assumptions.is_empty() { section { h2 { "Assumed" } ul { @for assumed in &account.assumptions { li { (assumed) } } } } }
        @if !account.notes.is_empty() { section { h2 { "So far" } ul.card.list { @for note in &account.notes { li { (markdown(note)) } } } } }
        @if let Some(text) = detail.text.as_ref().filter(|text| !text.trim().is_empty()) { section { h2 { "The item" } .card { (markdown(text)) } } }
        @else if item.is_none() { p.muted { "It has no description, and flow has not taken it up yet." } }
    };
    let actions = html! {
        a.button href={"/flow/" (project)} { "The board" }
        @if item.is_some_and(|item| item.phase.is_held()) {
            form method="post" data-api={"POST /api/flow/" (project) "/items/" (encoded(&detail.id)) "/release"} data-confirm="Give it back to the queue? Its branch and its work stay." {
                button { "Release" }
            }
        }
    };
    Ok(Page::new("/flow", format!("{}: {}", detail.id, detail.title), body).with_actions(actions))
}
