//! Files that the person attaches to a message. They lie in the agent's folder, out of git's sight.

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

/// Returns the id to attach it by.
pub fn save(
    ctx: &Context,
    actor: Actor,
    folder: &Path,
    (name, media_type): (&str, &str),
    content: &[u8],
) -> Result<String> {
    actor.require(Operation::Chat)?;
    let most = ctx.config().uploads.max_file_size;
    if content.len() as u64 > most {
        refuse!("the file is larger than {most} bytes (uploads.maxFileSize)");
    }
    if !is_allowed(&ctx.config().uploads.allowed_types, media_type) {
        refuse!("files of type {media_type} are not among uploads.allowedTypes");
    }
    // The id in front keeps it from being a name that some tool acts on, such as CLAUDE.md.
    let plain = |c: char| if c.is_alphanumeric() || ".-_".contains(c) { c } else { '_' };
    let name: String = name.chars().map(plain).collect();
    let id = format!(
        "{}-{}",
        ulid::Ulid::generate(),
        &name[name.ceil_char_boundary(name.len().saturating_sub(120))..]
    );
    let path = shelf(folder)?.join(&id);
    files::create(&folder.join(TEMP).join(".gitignore"), Mode::Shared, "*\n")?;
    files::update(&path, Mode::Private, |_| Ok(Some(content.into()))).map(|_| id)
}

/// The message, with where its attachments are.
pub fn attach(ctx: &Context, folder: &Path, text: &str, ids: &[String]) -> Result<String> {
    let (most, mut message) = (ctx.config().uploads.max_files, text.trim().to_owned());
    if ids.len() > most as usize {
        refuse!(
            "a message takes at most {} (uploads.maxFiles)",
            crate::text::count(most as usize, "file")
        );
    }
    for (index, id) in ids.iter().enumerate() {
        if id.contains('/') || !shelf(folder)?.join(id).is_file() {
            refuse!("there is no upload `{id}`");
        }
        message += &format!("{}\n{UPLOADS}/{id}", if index == 0 { "\n\nAttached:" } else { "" });
    }
    if message.is_empty() {
        refuse!("the message is empty");
    }
    Ok(message.trim_start().into())
}
