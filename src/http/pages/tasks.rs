//! Tasks: the timeline, one task, and one run.

use anyhow::Result;
use jiff::SignedDuration;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, dollars, sentence, when};
use super::transcript;
use crate::http::api::tasks::{self, PAGE, TaskQuery, TaskRow, Timeline};
use crate::http::route::Call;
use crate::schedule::runs::Run;
use crate::text::{count, one_line};

pub(super) fn list(call: &Call) -> Result<Page> {
    let query: TaskQuery = call.query()?;
    let (found, timeline) = (tasks::list(call, query.clone())?, tasks::timeline(call)?);
    if found.count == 0 && query.q.is_empty() {
        let advice = html! { "Give a skill a " code { "cron:" } " line, or run " code { "dorkos task create" } ". It shows up here as you save." };
        return Ok(Page::new("/tasks", "Tasks", parts::empty("No tasks yet", advice)));
    }
    let page_at = |offset: usize| format!("/tasks?q={}&offset={offset}", parts::encoded(&query.q));
    let body = html! {
        .split {
            section {
                .heading {
                    h2 { (count(found.count, "task")) }
                    form role="search" action="/tasks" { input type="search" name="q" value=(query.q) placeholder="Filter by name" aria-label="Filter by name"; }
                }
                @if found.tasks.is_empty() { p.muted { "No task has that in its name." } }
                @else { ul.card.list { @for row in &found.tasks { (task_row(call, row)) } } }
                .actions {
                    @if query.offset > 0 { a.button href=(page_at(query.offset.saturating_sub(PAGE))) { "Previous" } }
                    @if query.offset.saturating_add(PAGE) < found.count { a.button href=(page_at(query.offset + PAGE)) { "Next" } }
                }
            }
            section { .heading { h2 { "Timeline" } } (self::timeline(call, &timeline)) }
        }
    };
    let cost = html! { span.muted { (dollars(timeline.cost_of_day)) " in 24 hours · " (dollars(timeline.cost_of_week)) " in 7 days" } };
    Ok(Page::new("/tasks", "Tasks", body).with_actions(cost))
}

fn stop_button(run: &Run) -> Markup {
    parts::action(&format!("POST /api/runs/{}/stop", run.id), "danger", "Stop")
}

pub(super) fn run_button(row: &TaskRow, label: &str) -> Markup {
    match row.latest_run.as_ref().filter(|run| run.finished_at.is_none()) {
        Some(open) => stop_button(open),
        None => html! {
            form method="post" data-api={"POST /api/tasks/" (row.id) "/run"} data-goto="/runs/{id}" { button disabled[!row.can_run] { (label) } }
        },
    }
}

pub(super) fn pause_button(task: i64, is_paused: bool) -> Markup {
    html! {
        form method="post" data-api={"PUT /api/tasks/" (task) "/paused"} {
            button name="on" value=(!is_paused) data-json { @if is_paused { "Resume" } @else { "Pause here" } }
        }
    }
}

fn on_off(row: &TaskRow) -> Markup {
    let (api, label) =
        (format!("PUT /api/tasks/{}/enabled", row.id), format!("{} is on", row.listed.name));
    html! { @if let Some(is_on) = row.enabled { (parts::switch(&api, &label, is_on, row.version.as_ref())) } }
}

fn task_row(call: &Call, row: &TaskRow) -> Markup {
    let task = &row.listed;
    html! {
        li.row id={"task-" (row.id)} {
            .grow {
                p { a href={"/tasks/" (row.id)} { strong { (task.name) } } " " (parts::state(task.state)) }
                p.muted {
                    (row.project)
                    @if !task.schedule.is_empty() { " · " (task.schedule) }
                    @if let Some(next) = task.next_run { " · next " (when(call, next)) }
                    @if let Some(reason) = task.reason.as_ref().filter(|_| row.enabled.is_none()) { " · " (parts::words(&one_line(reason, 90))) }
                }
            }
            .actions { (run_button(row, "Run now")) (on_off(row)) }
        }
    }
}

fn took(run: &Run) -> Option<String> {
    Some(format!(
        "{:#}",
        SignedDuration::from_secs(
            run.finished_at?.duration_since(run.started_at?).as_secs().max(1)
        )
    ))
}

fn run_line(call: &Call, run: &Run, with_task: bool) -> Markup {
    let note = run.reason.as_ref().or(run.details.summary.as_ref());
    html! {
        li class=(Tone::of_run(run.status).class()) id={"run-" (run.id)} {
            p {
                a href={"/runs/" (run.id)} { @if with_task { (run.task) } @else { "Run " (run.id) } }
                " " (badge(Tone::of_run(run.status), run.status.as_str()))
            }
            p.muted {
                @if let Some(at) = run.started_at.or(run.scheduled_for).or(run.finished_at) { (when(call, at)) } @else { "waits its turn" }
                @if let Some(took) = took(run) { " · " (took) }
                @if let Some(cost) = run.details.usage.cost_usd { " · " (dollars(cost)) }
            }
            @if let Some(note) = note.filter(|_| !with_task) { p { (one_line(note, 200)) } }
        }
    }
}

fn timeline(call: &Call, Timeline { coming, open, past, .. }: &Timeline) -> Markup {
    html! {
        ol.timeline {
            @for slot in coming.iter().rev() {
                li.coming { p { a href={"/tasks/" (slot.task)} { (slot.name) } } p.muted { (when(call, slot.at)) " · " (parts::clock(slot.at)) } }
            }
            li.now { "Now" @if coming.is_empty() { span.muted { " · nothing is scheduled" } } }
            @for run in open.iter().chain(past) { (run_line(call, run, true)) }
        }
    }
}

pub(super) fn task(call: &Call) -> Result<Page> {
    let detail = tasks::detail(call)?;
    let (row, task) = (&detail.row, &detail.row.listed);
    let cost = detail
        .runs
        .iter()
        .filter_map(|run| run.details.usage.cost_usd)
        .reduce(|sum, cost| sum + cost);
    let body = html! {
        p { (parts::state(task.state)) @if let Some(reason) = &task.reason { " " (sentence(reason)) } }
        .split {
            section {
                dl.card.facts {
                    @if let Some(summary) = &detail.summary { dt { "Runs" } dd { (sentence(summary)) } }
                    @if !detail.coming.is_empty() { dt { "Next" } dd { @for slot in &detail.coming { div { (parts::clock(*slot)) } } } }
                    @if let Some(runtime) = task.runtime { dt { "On" } dd { (runtime) } }
                    dt { "File" } dd { (parts::path(call, &task.path)) }
                }
                @if let Some(prompt) = &detail.prompt { h2 { "Prompt" } (parts::verbatim(prompt.trim())) }
            }
            section {
                .heading { h2 { "Runs" } @if let Some(cost) = cost { span.muted { (dollars(cost)) " in all" } } }
                @if detail.runs.is_empty() { p.muted { "It has not run yet. " @if row.can_run { "Try it with Run now." } } }
                ol.timeline { @for run in &detail.runs { (run_line(call, run, false)) } }
            }
        }
    };
    let actions = html! { (run_button(row, "Run now")) (pause_button(row.id, detail.is_paused)) (on_off(row)) };
    Ok(Page::new("/tasks", &task.name, body).with_actions(actions))
}

pub(super) fn run(call: &Call) -> Result<Page> {
    let tasks::RunDetail { run, transcript } = tasks::run(call)?;
    let (details, is_open) = (&run.details, run.finished_at.is_none());
    let facts = [
        run.started_at.map(parts::clock),
        Some(format!("{} trigger", run.trigger)),
        took(&run),
        details.runtime.map(|runtime| runtime.to_string()),
        details.model.clone(),
        details.account.clone(),
        (details.usage.tokens() > 0).then(|| format!("{} tokens", details.usage.tokens())),
        details.usage.cost_usd.map(dollars),
        details.branch.as_ref().map(|branch| format!("branch {branch}")),
    ];
    let body = html! {
        div #standing {
            p { (badge(Tone::of_run(run.status), run.status.as_str())) @if let Some(reason) = &run.reason { " " (sentence(reason)) } }
            p.muted { (facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")) }
        }
        (transcript::followed(&format!("run={}", run.id), &transcript))
        @if is_open { p.working role="status" { @if run.started_at.is_some() { "At work" } @else { "Waiting its turn" } } }
        @else if transcript.events.is_empty() { p.muted { "No agent was started, so there is no transcript." } }
    };
    let actions = html! { a.button href={"/tasks/" (run.task_id.0)} { "Open the task" } @if is_open { (stop_button(&run)) } };
    Ok(Page::new("/tasks", format!("Run {} of {}", run.id, run.task), body).with_actions(actions))
}
