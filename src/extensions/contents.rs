//! Exactly what is allowed when an extension is: every file of its folder, as text that a diff can show.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context as _, Result, ensure};

use crate::context::Context;
use crate::source::files;
use crate::text::{self, Digest};

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
/// Of larger files, and of those past the total, only the hash is shown.
const SHOWN_EACH: usize = 16 << 10;
const SHOWN_IN_ALL: usize = 128 << 10;
/// A file changed more recently than this could change again without its times showing it.
const SETTLED_SECONDS: i64 = 3;

/// By folder, with a fingerprint of every file's size and change time, which no program can set.
static KNOWN: Mutex<BTreeMap<PathBuf, (u64, String)>> = Mutex::new(BTreeMap::new());

/// What git and Finder keep, and what vim and Emacs leave beside a file that is merely open.
fn is_passed_over(name: &str) -> bool {
    let is_swap =
        name.starts_with('.') && [".swp", ".swo", ".swx"].iter().any(|end| name.ends_with(end));
    is_swap || name.starts_with(".#") || name == ".git" || name == ".DS_Store"
}

/// Stored approvals are digests of this text, so its form must never change.
pub(super) fn of(ctx: &Context, folder: &Path) -> Result<String> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let (mut found, mut bytes) = (Vec::new(), 0);
    for entry in walk.filter_entry(|entry| !is_passed_over(&entry.file_name().to_string_lossy())) {
        // Emacs's lock is a link to nothing, which fails before it can be filtered.
        let name = entry.as_ref().err().and_then(|error| error.path()?.file_name());
        if name.is_some_and(|name| is_passed_over(&name.to_string_lossy())) {
            continue;
        }
        let entry = entry?;
        let metadata = entry.path().metadata()?;
        if metadata.is_file() {
            bytes += metadata.len();
            ensure!(
                found.len() < MAX_FILES && bytes <= MAX_BYTES,
                "it has more than 20,000 files or 256 MiB, too much to check"
            );
            found.push((
                entry.into_path(),
                metadata.ino(),
                metadata.len(),
                metadata.ctime(),
                metadata.ctime_nsec(),
            ));
        }
    }
    // The same files in a new folder are a reinstall.
    let own = folder.metadata()?;
    let installed = own
        .created()
        .ok()
        .and_then(|at| jiff::Timestamp::try_from(at).ok())
        .map_or(format!("inode {}", own.ino()), |at| at.to_string());
    let (fingerprint, known) = (text::fingerprint((&found, &installed)), || {
        KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
    });
    if let Some((_, content)) = known().get(folder).filter(|(seen, _)| *seen == fingerprint) {
        return Ok(content.clone());
    }
    let is_settled =
        found.iter().all(|(_, _, _, changed, _)| changed + SETTLED_SECONDS < ctx.now().as_second());
    let (mut content, mut shown) = (format!("installed: {installed}\n"), 0);
    for (path, ..) in &found {
        let name = path.strip_prefix(folder)?;
        let bytes = files::read_bytes(path, MAX_BYTES)
            .with_context(|| format!("cannot read {}", name.display()))?
            .unwrap_or_default();
        writeln!(
            content,
            "file {}: {}",
            serde_json::json!(name.to_string_lossy()),
            Digest::of(&bytes).0
        )?;
        let is_own = !name
            .iter()
            .any(|part| ["node_modules", ".venv", "vendor"].iter().any(|folder| part == *folder));
        if let Ok(text) = str::from_utf8(&bytes)
            && is_own
            && text.len() <= SHOWN_EACH
            && shown < SHOWN_IN_ALL
        {
            shown += text.len();
            crate::secret::mask_for_review(text)
                .lines()
                .try_for_each(|line| writeln!(content, "    {line}"))?;
        }
    }
    if is_settled {
        known().insert(folder.into(), (fingerprint, content.clone()));
    }
    Ok(content)
}

/// The first thing that differs, in words.
pub(super) fn change(allowed: &str, now: &str) -> String {
    let files = |content| -> BTreeMap<_, _> {
        str::lines(content)
            .filter_map(|line| line.strip_prefix("file ")?.rsplit_once(": "))
            .collect()
    };
    let (allowed, now) = (files(allowed), files(now));
    match now.keys().chain(allowed.keys()).find(|name| now.get(*name) != allowed.get(*name)) {
        None => "it was installed anew".into(),
        Some(name) if !now.contains_key(name) => format!("{name} is gone"),
        Some(name) if allowed.contains_key(name) => format!("{name} has changed"),
        Some(name) => {
            format!("{name} is new (its program may write only to $DORKOS_EXTENSION_DATA)")
        }
    }
}

/// A file as it was allowed, or `None` if it is not.
pub(super) fn read(request: &crate::policy::approval::Request, name: &Path) -> Option<Vec<u8>> {
    let name: PathBuf =
        name.components().filter(|part| *part != std::path::Component::CurDir).collect();
    let bytes = crate::spec::extension::stays_inside(&name)
        .then(|| files::read_bytes(&request.subject.join(&name), MAX_BYTES).ok()?)??;
    request
        .content
        .contains(&format!(
            "\nfile {}: {}\n",
            serde_json::json!(name.to_string_lossy()),
            Digest::of(&bytes).0
        ))
        .then_some(bytes)
}
