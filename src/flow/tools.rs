//! What a stage's unattended agent can say, through `dorkos mcp`. Its token tells which item it means.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Stage;
use super::decide::calibration::{self, Behavior, Choice};
use super::record::Record;
use super::signals::{self, Report, Signal, Subtask, Verdict};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::RUN_TOKEN;
use crate::source::Scope;
use crate::spec::flow::AskTrigger;
use crate::store::Store;

/// GitHub takes no longer comment than 65,536 characters.
const LONGEST_TEXT: usize = 30_000;
const MOST_SUBTASKS: usize = 30;

#[derive(Deserialize, JsonSchema)]
pub struct Doubt {
    /// The question as you would put it to the person, with the options.
    question: String,
    /// What you would do without an answer.
    assumption: String,
    /// Whether that could be undone easily, and without anyone outside noticing.
    reversible: bool,
    /// Whether a specification, a convention or an earlier answer settles it.
    confident: bool,
    /// Each of these that the choice involves.
    #[serde(default)]
    triggers: Vec<AskTrigger>,
}

fn holder(ctx: &Context, store: &Store, project: &Scope) -> Result<Record> {
    Record::by_token(store, project, ctx.env().get(RUN_TOKEN).unwrap_or_default())?
        .context("this is for the agent of a flow stage; by hand, use `dorkos flow report`")
}

pub fn is_in_stage(ctx: &Context, store: &Store, project: &Scope) -> bool {
    holder(ctx, store, project).is_ok()
}

fn check_length(text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > LONGEST_TEXT {
        refuse!("write between 1 and {LONGEST_TEXT} bytes of text");
    }
    Ok(())
}

pub(super) fn check_outcome(stage: Stage, outcome: Verdict) -> Result<()> {
    let fitting: &[_] = match stage {
        Stage::Triage => &[Verdict::Simple, Verdict::Complex, Verdict::Reject, Verdict::Blocked],
        Stage::Verify => &[Verdict::Done, Verdict::Failed, Verdict::Blocked],
        _ => &[Verdict::Done, Verdict::Blocked],
    };
    if !fitting.contains(&outcome) {
        refuse!(
            "{stage} ends in one of: {}",
            fitting.iter().map(|verdict| verdict.as_str()).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(())
}

pub fn report(
    ctx: &Context,
    store: &Store,
    project: &Scope,
    report: Report,
) -> Result<&'static str> {
    let record = holder(ctx, store, project)?;
    check_outcome(record.stage, report.outcome)?;
    check_length(&report.summary)?;
    signals::send(store, project, &record.item, &Signal::Report(report))
        .map(|()| "Recorded. End your turn now.")
}

pub fn ask(ctx: &Context, store: &Store, project: &Scope, doubt: Doubt) -> Result<&'static str> {
    let (record, config) =
        (holder(ctx, store, project)?, super::view(ctx, store, project)?.flow_config()?);
    check_length(&format!("{}{}", doubt.question, doubt.assumption))?;
    let choice = Choice {
        triggers: doubt.triggers,
        is_reversible: doubt.reversible,
        is_confident: doubt.confident,
        is_intake: record.stage <= Stage::Specify,
    };
    let (signal, answer) = match calibration::rule(&choice, &config.involvement.calibration)
        .behavior
    {
        Behavior::Silent => return Ok("Go on as you would."),
        Behavior::Trail => (
            Signal::Assumption(format!("{} ({})", doubt.assumption, doubt.question)),
            "Go on as you would. The assumption is noted for the reviewer.",
        ),
        Behavior::Ask => (
            Signal::Question(format!(
                "Its agent asks: {}\n\nLeft to itself, it would: {}",
                doubt.question, doubt.assumption
            )),
            "The person must decide this. End your turn now, without acting on it and without a report; you will be resumed with the answer.",
        ),
    };
    signals::send(store, project, &record.item, &signal).map(|()| answer)
}

pub fn subtask(
    ctx: &Context,
    store: &Store,
    project: &Scope,
    subtask: Subtask,
) -> Result<&'static str> {
    add_subtask(store, project, &holder(ctx, store, project)?, subtask).map(|()| "Noted.")
}

pub(super) fn add_subtask(
    store: &Store,
    project: &Scope,
    record: &Record,
    subtask: Subtask,
) -> Result<()> {
    if record.stage != Stage::Decompose {
        refuse!("subtasks are given in decompose; mention this in your report instead");
    }
    if signals::waiting(store, project, Some(&record.item))?.len() >= MOST_SUBTASKS {
        refuse!("an item has at most {MOST_SUBTASKS} subtasks; make them larger");
    }
    check_length(&subtask.title)?;
    let subtask = Subtask {
        title: crate::text::one_line(&subtask.title, 250),
        description: subtask.description.chars().take(LONGEST_TEXT / MOST_SUBTASKS).collect(),
        ..subtask
    };
    signals::send(store, project, &record.item, &Signal::Subtask(subtask))
}
