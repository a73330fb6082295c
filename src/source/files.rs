//! Bounded reads and atomic writes.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use crate::spec::MAX_FILE_BYTES;
use crate::text::Digest;

/// The mode of a new file, before the umask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Shared = 0o666,
    Executable = 0o777,
    Private = 0o600,
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The bytes of an ordinary file of up to `limit` bytes; `None` if nothing is there.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    // Without NONBLOCK, opening a pipe would wait for a writer for ever.
    let file =
        match OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
        {
            Err(error) if is_absent(&error) && path.is_symlink() => {
                return Err(io::Error::other("it is a link to nothing"));
            }
            Err(error) if is_absent(&error) => return Ok(None),
            opened => opened?,
        };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    check_size(metadata.len(), limit)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

pub(super) fn check_size(size: u64, limit: u64) -> io::Result<()> {
    let too_large = || {
        io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20))
    };
    if size > limit { Err(too_large()) } else { Ok(()) }
}

pub(super) fn decode(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        io::Error::new(ErrorKind::InvalidData, format!("it is not UTF-8 ({error})"))
    })
}

pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    read_bytes(path, MAX_FILE_BYTES)?.map(decode).transpose()
}

/// A file that only dorkos writes.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || anyhow::Ok(read_text(path)?.as_deref().map(serde_json::from_str).transpose()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// `path` with its links resolved, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}

/// Holds off other dorkos processes that change files in `folder`, until dropped.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

/// Replaces a file with what `change` makes of it, or leaves it if that is `None` or the same.
/// Returns whether it wrote.
///
/// Readers see the old content or the new, never a part. The file keeps its mode, and a link to
/// it stays a link.
pub fn update(
    path: &Path,
    mode: Mode,
    change: impl FnOnce(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
) -> Result<bool> {
    let cannot = |verb: &'static str| move || format!("cannot {verb} {}", path.display());
    let real = resolve(path);
    let folder = real.parent().with_context(cannot("write"))?;
    fs::create_dir_all(folder).with_context(cannot("write"))?;
    let _lock = lock_folder(folder).with_context(cannot("lock"))?;
    let before = read_bytes(&real, 64 * MAX_FILE_BYTES).with_context(cannot("read"))?;
    match change(before.as_deref())? {
        Some(after) if before.as_ref() != Some(&after) => {
            replace(&real, &after, mode).with_context(cannot("write")).map(|()| true)
        }
        _ => Ok(false),
    }
}

/// [`update`] for text.
pub fn update_text(
    path: &Path,
    mode: Mode,
    change: impl FnOnce(Option<&str>) -> Result<String>,
) -> Result<bool> {
    update(path, mode, |before| {
        let before = before
            .map(str::from_utf8)
            .transpose()
            .with_context(|| format!("{} is not UTF-8", path.display()))?;
        Ok(Some(change(before)?.into_bytes()))
    })
}

pub fn write(path: &Path, mode: Mode, content: &str) -> Result<bool> {
    update(path, mode, |_| Ok(Some(content.into())))
}

/// Writes a file only if there is none.
pub fn create(path: &Path, mode: Mode, content: &str) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    update(path, mode, |before| Ok(before.is_none().then(|| content.into())))
}

/// Where a write in `folder` is staged. One fixed name is enough under the folder's lock, and
/// means that the next write clears what a kill left behind.
pub fn staging_file(folder: &Path) -> PathBuf {
    folder.join(".dorkos-tmp")
}

fn replace(path: &Path, content: &[u8], mode: Mode) -> io::Result<()> {
    let staged = staging_file(path.parent().unwrap_or(path));
    let kept = path.metadata().ok().map(|metadata| metadata.permissions());
    let _ = fs::remove_file(&staged);
    let written = (|| {
        let first_mode = kept.as_ref().map_or(mode as u32, PermissionsExt::mode);
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(first_mode).open(&staged)?;
        file.write_all(content)?;
        if let Some(permissions) = kept {
            file.set_permissions(permissions)?;
            // A power cut must not trade what was there for an empty file.
            file.sync_data()?;
        }
        fs::rename(&staged, path)
    })();
    written.inspect_err(|_| drop(fs::remove_file(&staged)))
}

/// Copies a file, a link or a whole folder, with modes and links as they are.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let copy: PathBuf = to.join(entry.path().strip_prefix(from)?).components().collect();
        fs::create_dir_all(if entry.file_type().is_dir() {
            &copy
        } else {
            copy.parent().unwrap_or(to)
        })?;
        if entry.file_type().is_symlink() {
            std::os::unix::fs::symlink(entry.path().read_link()?, &copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy)
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
    }
    Ok(())
}

/// The hash of each file in a folder, and of each link's target, by its path there.
pub fn hashes(folder: &Path) -> Result<BTreeMap<String, Digest>> {
    let mut hashes = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1) {
        let entry = entry?;
        let content = match entry.file_type() {
            kind if kind.is_symlink() => {
                entry.path().read_link()?.into_os_string().into_encoded_bytes()
            }
            kind if kind.is_file() => fs::read(entry.path())
                .with_context(|| format!("cannot read {}", entry.path().display()))?,
            _ => continue,
        };
        hashes.insert(
            entry.path().strip_prefix(folder)?.to_string_lossy().into_owned(),
            Digest::of(content),
        );
    }
    Ok(hashes)
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let removed = if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    removed.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_keeps_the_link_and_the_mode() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real", &link).unwrap();

        assert!(write(&link, Mode::Shared, "new").unwrap());
        assert!(!write(&link, Mode::Shared, "new").unwrap());

        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
