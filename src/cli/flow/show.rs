//! What the `flow` commands print.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::json;

use crate::cli::output::{BOLD, DIM, GOOD, Output, WAITING, cell, plain};
use crate::flow::decide::dispatch::{self, Ranking};
use crate::flow::hand::Brief;
use crate::flow::status::{Item, Status};
use crate::flow::{Board, Desk};
use crate::report::State;
use crate::schedule::Task;
use crate::text::one_line;

/// More ranked items than this are counted rather than listed.
const ITEMS_LISTED: usize = 20;

pub(super) fn next(out: &mut Output, desk: &Desk<'_>, explain: bool) -> Result<()> {
    let board = Board::load(desk)?;
    let ranking = board.ranking(&desk.config);
    let reasons = explain.then(|| dispatch::explain(&board.items, &ranking, &desk.config));
    let mut answer = json!(ranking);
    reasons.iter().for_each(|reasons| {
        answer["explanations"] =
            reasons.iter().map(|(id, why)| json!({ "id": id, "reason": why })).collect()
    });
    out.answer(&answer, |out| {
        let titles: HashMap<_, _> =
            board.items.iter().map(|item| (&item.id, one_line(&item.title, 60))).collect();
        let (picked, ranked): (HashSet<_>, HashSet<_>) =
            (ranking.picked.iter().collect(), ranking.ranked.iter().collect());
        let row = |(id, why): (&String, &str)| {
            let standing = match ranking.picked.first() {
                Some(top) if top == id => cell(GOOD, "next"),
                _ if picked.contains(id) => plain("then"),
                _ if ranked.contains(id) => cell(DIM, "over the WIP caps"),
                _ => cell(DIM, "held"),
            };
            vec![plain(id), standing, plain(&titles[id]), cell(DIM, why)]
        };
        let held = ranking.held.iter().take(ITEMS_LISTED).map(|(id, why)| (id, why.as_str()));
        match &reasons {
            Some(reasons) => out.table(&[], reasons.iter().map(|(id, why)| row((id, why)))),
            None => out.table(
                &[],
                ranking.ranked.iter().take(ITEMS_LISTED).map(|id| (id, "")).chain(held).map(row),
            ),
        }
        if ranking.ranked.len() > ITEMS_LISTED && !explain {
            out.line(format_args!("… and {} more.", ranking.ranked.len() - ITEMS_LISTED));
        }
        if ranking.picked.is_empty() {
            out.line(format_args!("{}.", ranking.why_idle()));
        }
    });
    let broken =
        board.items.iter().filter_map(|item| item.held.as_ref()?.split_once("does not load: "));
    broken
        .map(|(_, fault)| fault)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .for_each(|fault| out.warning(format_args!("passed over {fault}")));
    Ok(())
}

pub(super) fn switch(out: &mut Output, task: Option<&Task>, is_watched: bool) {
    match task {
        None => out.styled(WAITING, "Flow is not set up here; run `dorkos flow init`."),
        Some(task) if task.state != State::Active => out.styled(
            WAITING,
            format_args!(
                "The loops are off: {}.{}",
                task.reason.as_deref().unwrap_or_default(),
                if task.state == State::Disabled {
                    " `dorkos flow resume` starts them."
                } else {
                    ""
                }
            ),
        ),
        Some(_) if !is_watched => out.styled(
            WAITING,
            "The loops are on, but no daemon is watching this project; start one with `dorkos`.",
        ),
        Some(task) => {
            out.styled(GOOD, format_args!("The loops are on: {}.", task.schedule_in_words()))
        }
    }
}

pub(super) fn status(
    out: &mut Output,
    status: &Status,
    backlog: Option<Ranking>,
    task: Option<&Task>,
    is_watched: bool,
) {
    let mut answer = json!(status);
    answer["state"] = json!(task.map(|task| task.state));
    out.answer(&answer, |out| {
        switch(out, task, is_watched);
        for (title, items) in [
            ("Waiting for your review", &status.waiting_for_review),
            ("Parked", &status.parked),
            ("In flight", &status.in_flight),
        ] {
            let rows = |item: &Item| {
                let first = vec![
                    plain(format_args!("  {}", item.id)),
                    plain(one_line(&item.title, 50)),
                    cell(DIM, format_args!("{} tokens", item.tokens)),
                    plain(&item.standing),
                ];
                [
                    Some(first),
                    item.review
                        .as_ref()
                        .map(|place| vec![plain(""), plain(""), plain(""), cell(DIM, place)]),
                ]
            };
            if !items.is_empty() {
                out.styled(BOLD, format_args!("\n{title}"));
                out.table(&[], items.iter().flat_map(rows).flatten());
            }
        }
        let backlog = backlog
            .map(|backlog| {
                format!("{} ready, {} shapeable, ", backlog.ranked.len(), backlog.shapeable_count)
            })
            .unwrap_or_default();
        out.line(format_args!(
            "\n{backlog}{} merged, and {} tokens spent in all.",
            status.merged, status.tokens_spent
        ));
        if !status.waiting_for_review.is_empty() || !status.parked.is_empty() {
            out.styled(DIM, "Answer with `dorkos flow approve ID` or `dorkos flow reply ID TEXT`.");
        }
    });
}

pub(super) fn brief(out: &mut Output, brief: &Brief) {
    out.answer(brief, |out| {
        out.styled(BOLD, format_args!("{}: {}", brief.id, brief.standing));
        if let Some((folder, prompt)) = brief.folder.as_ref().zip(brief.prompt.as_ref()) {
            out.line(format_args!("Work in {}\n\n{prompt}", folder.display()));
        }
    });
}
