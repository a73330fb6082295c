//! What a key is for and, on a cron, when the task runs.

use std::fmt::Write as _;

use serde_json::{Value, json};

use super::complete::{choices, describe, plain};
use super::{Open, cursor, position};
use crate::context::Context;
use crate::schedule::{self, Task};

use crate::source::layout;
use crate::spec::cadence::{Cadence, CronLine};
use crate::spec::document::{child, dotted};
use crate::spec::{self, Spec};
use crate::store::Store;

const RUNS_SHOWN: usize = 3;

pub(super) fn at(ctx: &Context, file: &Open, at: usize) -> Option<Value> {
    let (schema, is_yaml) = file.kind.schema()?;
    let cursor =
        cursor::locate(&file.text, at, is_yaml).filter(|cursor| !cursor.word.is_empty())?;
    let word = file.text[cursor.word.clone()].trim_matches(['"', '\'']);
    let pointer = if cursor.is_key { child(&cursor.pointer, word) } else { cursor.pointer };
    let described = describe(schema, &pointer)?;
    let mut page = format!(
        "**{}**\n\n{}",
        dotted(&pointer),
        described["description"].as_str().unwrap_or_default()
    );
    let words: Vec<_> = choices(described)
        .iter()
        .filter(|word| !word.is_boolean())
        .map(|word| format!("`{}`", plain(word)))
        .collect();
    page.extend((!words.is_empty()).then(|| format!("\n\nOne of {}.", words.join(", "))));
    page.extend(
        described
            .get("default")
            .filter(|default| !default.is_null() && !default.is_object())
            .map(|default| format!("\n\nDefault: `{default}`.")),
    );
    if pointer == "/cron" || pointer == "/schedule/cron" {
        page.extend(schedule(ctx, file, word).map(|schedule| format!("\n\n---\n\n{schedule}")));
    }
    Some(
        json!({ "contents": { "kind": "markdown", "value": page }, "range": position::range(&file.text, cursor.word) }),
    )
}

/// As the unsaved text has it. If a fault elsewhere keeps that from loading, the cron alone is put in words.
fn schedule(ctx: &Context, file: &Open, word: &str) -> Option<String> {
    let Some(Spec::Skill(skill)) = spec::load(file.kind, &file.path, &file.text).spec else {
        return CronLine::parse(word).ok().map(|cron| cron.in_words());
    };
    let spec = skill.task?;
    let (cadence, mut page): (Cadence, _) =
        (spec.cadence()?, format!("{}\n\nNext runs:\n", spec.in_words()));
    for slot in cadence.slots_after(ctx.now()).take(RUNS_SHOWN) {
        let _ = write!(
            page,
            "\n- {}",
            slot.to_zoned_datetime(cadence.zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z")
        );
    }
    let live = live_task(ctx, file);
    let state = live.as_ref().map_or("Not live.".into(), |task| {
        format!(
            "Live state: **{}**{}",
            task.state,
            task.reason.as_ref().map(|why| format!(" ({why})")).unwrap_or_default()
        )
    });
    let differs = live
        .and_then(|task| task.spec)
        .is_some_and(|live| (&live.digest, live.enabled) != (&spec.digest, spec.enabled));
    let daemon = crate::daemon::control::info(&ctx.home)
        .map_or("\n\nThe daemon is not running, so nothing fires.", |_| "");
    Some(format!(
        "{page}\n\n{state}{}{daemon}",
        if differs { "\n\nThat is of another version than this text." } else { "" }
    ))
}

fn live_task(ctx: &Context, file: &Open) -> Option<Task> {
    let (scope, place, _) = layout::locate(ctx.home.root(), &file.path)?;

    // An editor runs for days, and projects come and go.
    let ctx = ctx.reloaded().ok()?;
    schedule::one(&ctx, &Store::open(&ctx).ok()?, &scope, &place).ok()?
}
