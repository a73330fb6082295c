//! MEMORY.md: the notes that an agent reads at the start of every conversation.

use std::path::Path;

use anyhow::Result;

use crate::context::Context;
use crate::diagnostic::{Stale, refuse};
use crate::source::files::{self, Mode};
use crate::source::layout;
use crate::spec::agent::MAX_MEMORY_CHARS;
use crate::text::{Digest, one_line, saved_like};

/// Adds one line, which says where and when it was noted.
pub fn add(ctx: &Context, folder: &Path, note: &str, place: &str) -> Result<()> {
    if note.trim().is_empty() {
        refuse!("the note is empty");
    }
    change(folder, |notes| {
        let gap = if notes.is_empty() || notes.ends_with('\n') { "" } else { "\n" };
        let after = format!(
            "{notes}{gap}- {} (noted in {place}, {})\n",
            one_line(note, usize::MAX),
            ctx.now().strftime("%Y-%m-%d")
        );
        if after.chars().count() > MAX_MEMORY_CHARS {
            refuse!(
                "the memory is full, at {MAX_MEMORY_CHARS} characters; remove a note that no longer holds first"
            );
        }
        Ok(after)
    })
}

/// Removes the one line that holds `part`.
pub fn remove(folder: &Path, part: &str) -> Result<()> {
    change(folder, |notes| match notes.lines().filter(|line| line.contains(part)).count() {
        1 => Ok(notes.split_inclusive('\n').filter(|line| !line.contains(part)).collect()),
        found => refuse!("{found} notes hold that text; give a part that exactly one holds"),
    })
}

/// With `seen`, only over the notes that have that digest.
pub fn replace(folder: &Path, notes: &str, seen: Option<&Digest>) -> Result<()> {
    if notes.chars().count() > MAX_MEMORY_CHARS {
        refuse!("the memory holds at most {MAX_MEMORY_CHARS} characters");
    }
    change(folder, |before| {
        Stale::check(&folder.join(layout::MEMORY), before, seen)?;
        Ok(notes.into())
    })
}

fn change(folder: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let path = folder.join(layout::MEMORY);
    // A repository can hold a link here, and an agent must not write through it to another file.
    if !files::resolve(&path).starts_with(folder.join(".dork")) {
        refuse!("{} leads out of the agent's .dork folder", path.display());
    }
    let changed = |notes: &str| Ok(saved_like(notes, &change(notes)?));
    files::update_text(&path, Mode::Shared, |notes| changed(notes.unwrap_or_default())).map(drop)
}
