//! Files that the person attaches to a message. A chat's lie in the agent's folder, out of git's sight.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation};
use crate::source::files::{self, Mode};

const TEMP: &str = ".dork/.temp";
const UPLOADS: &str = ".dork/.temp/uploads";

/// A repository can hold a link here, and nothing may be written through it.
fn shelf(folder: &Path) -> Result<PathBuf> {
    let shelf = folder.join(UPLOADS);
    if !files::resolve(&shelf).starts_with(files::resolve(&folder.join(".dork"))) {
        refuse!("{} leads out of the agent's .dork folder", shelf.display());
    }
    Ok(shelf)
}

fn is_allowed(patterns: &[String], media_type: &str) -> bool {
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let matches = |pattern: &String| {
        glob::Pattern::new(&pattern.to_ascii_lowercase())
            .is_ok_and(|pattern| pattern.matches(&media_type))
    };
    patterns.iter().any(matches)
}

pub fn check(ctx: &Context, media_type: &str, bytes: u64) -> Result<()> {
    let limits = &ctx.config().uploads;
    if bytes > limits.max_file_size {
        refuse!("the file is larger than {} bytes (uploads.maxFileSize)", limits.max_file_size);
    }
    if !is_allowed(&limits.allowed_types, media_type) {
        refuse!("files of type {media_type} are not among uploads.allowedTypes");
    }
    Ok(())
}

pub fn check_count(ctx: &Context, count: usize) -> Result<()> {
    let most = ctx.config().uploads.max_files as usize;
    if count > most {
        refuse!("a message takes at most {} (uploads.maxFiles)", crate::text::count(most, "file"));
    }
    Ok(())
}

/// That each id is that of a file on the shelf.
pub fn check_attached(ctx: &Context, shelf: &Path, ids: &[String]) -> Result<()> {
    check_count(ctx, ids.len())?;
    match ids.iter().find(|id| id.contains('/') || !shelf.join(id).is_file()) {
        Some(id) => refuse!("there is no upload `{id}`"),
        None => Ok(()),
    }
}

/// Puts a file on a shelf, and returns the id to attach it by.
pub fn keep(
    ctx: &Context,
    shelf: &Path,
    (name, media_type): (&str, &str),
    content: &[u8],
) -> Result<String> {
    check(ctx, media_type, content.len() as u64)?;
    // The id in front keeps it from being a name that some tool acts on, such as CLAUDE.md.
    let plain = |c: char| if c.is_alphanumeric() || ".-_".contains(c) { c } else { '_' };
    let name: String = name.chars().map(plain).collect();
    let id = format!(
        "{}-{}",
        ulid::Ulid::generate(),
        &name[name.ceil_char_boundary(name.len().saturating_sub(120))..]
    );
    files::update(&shelf.join(&id), Mode::Private, |_| Ok(Some(content.into()))).map(|_| id)
}

/// What a file on a shelf was called.
pub fn name_of(id: &str) -> &str {
    id.split_once('-').map_or(id, |(_, name)| name)
}

/// The same, for a chat with the agent in `folder`.
pub fn save(
    ctx: &Context,
    actor: Actor,
    folder: &Path,
    about: (&str, &str),
    content: &[u8],
) -> Result<String> {
    actor.require(Operation::Attach)?;
    let shelf = shelf(folder)?;
    files::create(&folder.join(TEMP).join(".gitignore"), Mode::Shared, "*\n")?;
    keep(ctx, &shelf, about, content)
}

/// A chat's message, with where its attachments are.
pub fn attach(ctx: &Context, folder: &Path, text: &str, ids: &[String]) -> Result<String> {
    let mut message = text.trim().to_owned();
    if !ids.is_empty() {
        check_attached(ctx, &shelf(folder)?, ids)?;
        message = ids
            .iter()
            .fold(message + "\n\nAttached:", |message, id| format!("{message}\n{UPLOADS}/{id}"));
    }
    if message.is_empty() {
        refuse!("the message is empty");
    }
    Ok(message.trim_start().into())
}
