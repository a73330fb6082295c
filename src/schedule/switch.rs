//! Switches a task on or off in its own file.

use anyhow::{Context as _, Result};

use super::Task;
use crate::context::Context;
use crate::diagnostic::{Stale, refuse};
use crate::policy::{Actor, Operation, audit};
use crate::source::files::{self, Mode};
use crate::spec::frontmatter;
use crate::store::Store;
use crate::text::Digest;

/// Sets `enabled`. With `seen`, only in the file that has that digest.
pub fn switch(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    task: &Task,
    is_on: bool,
    seen: Option<&Digest>,
) -> Result<()> {
    actor.require(if is_on { Operation::ResumeTask } else { Operation::StopTask })?;
    if task.tree.snapshot().is_some() {
        refuse!(
            "the project {} follows a ref, so commit `enabled: {is_on}` in {}; a pause holds the task on this machine meanwhile",
            task.scope.name(),
            task.file
        );
    }
    let path = task.path();
    let changed = files::update_text(&path, Mode::Shared, |text| {
        let text = text.with_context(|| format!("{} is gone", path.display()))?;
        Stale::check(&path, text, seen)?;
        let edited = with_enabled(text, is_on).filter(|edited| {
            let spec = crate::spec::task::read_text(&path, edited).and_then(|full| full.skill.task);
            spec.is_some_and(|spec| spec.enabled == is_on)
        });
        edited.with_context(|| format!("cannot set `enabled` in {}; do it by hand", path.display()))
    })?;
    if changed {
        let (subject, detail) =
            (format!("task {}", task.name()), if is_on { "switched on" } else { "switched off" });
        audit::append_for(ctx, store, actor, audit::Kind::Setting, &subject, detail)?;
    }
    Ok(())
}

/// The key may stand at the top level, under `schedule:`, or in both places.
fn with_enabled(text: &str, is_on: bool) -> Option<String> {
    let mut entries = frontmatter::inline_entries(text, frontmatter::split(text).ok()?.block?);
    entries.retain(|entry| entry.key == "enabled");
    if entries.is_empty() {
        return frontmatter::set(text, "enabled", &is_on.to_string());
    }
    let mut edited = text.to_owned();
    for value in entries.iter().rev().map(|entry| &entry.value) {
        let word = text[value.clone()].split_whitespace().next().unwrap_or_default();
        edited.replace_range(value.start..value.start + word.len(), &is_on.to_string());
    }
    Some(edited)
}
