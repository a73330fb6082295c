//! Edits a declared JSON file that may hold secrets, so that it still loads afterwards.

use anyhow::Result;

use super::files::{self, Mode};
use super::json_edit::JsonFile;
use super::{Scope, state_folder};
use crate::diagnostic::{Diagnostic, Invalid};
use crate::spec::{self, FileKind};

/// Starts from `empty` if there is no file. Returns the warnings that the change has brought.
pub fn edit_json(
    scope: &Scope,
    file: &str,
    kind: FileKind,
    empty: &str,
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<Vec<Diagnostic>> {
    state_folder::refresh_schemas(scope)?;
    let (path, mut warnings) = (scope.path(file), Vec::new());
    files::update_text(&path, Mode::Private, |before| {
        let before = before.unwrap_or(empty);
        let check = |text: &str| spec::load(kind, &path, text);
        let mut file = JsonFile::parse(before).map_err(|_| Invalid(check(before).diagnostics))?;
        change(&mut file)?;
        let loaded = check(&file.text());
        let known = check(before).diagnostics;
        warnings.extend(loaded.diagnostics.iter().filter(|found| !known.contains(found)).cloned());
        Ok(loaded.into_result().map(|_| file.text())?)
    })?;
    Ok(warnings)
}
