//! What we keep beside a scope's declarations: a project's git-ignored `.dork/.state`, and the
//! copies of the schemas that let editors complete keys offline.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{self, Mode};
use super::{RelPath, Scope};
use crate::spec::SCHEMAS;
use crate::spec::schema::Schema;

pub const STATE: &str = ".dork/.state";

/// Makes the folder, which tells git to ignore it.
pub fn ensure(project: &Scope) -> Result<PathBuf> {
    let folder = project.path(STATE);
    files::create(&folder.join(".gitignore"), Mode::Shared, "*\n")?;
    Ok(folder)
}

/// Brings the scope's copies of the schemas up to date.
pub fn refresh_schemas(scope: &Scope) -> Result<()> {
    let folder = if scope.is_project() { ensure(scope)? } else { scope.root().to_owned() };
    write_schemas(&folder.join("schemas")).map(drop)
}

pub fn write_schemas(folder: &Path) -> Result<Vec<PathBuf>> {
    let write = |schema: &&Schema| {
        let path = folder.join(schema.file_name());
        files::write(&path, Mode::Shared, &schema.text()).map(|_| path)
    };
    SCHEMAS.iter().map(write).collect()
}

/// The `$schema` value for a file at `file` in a project.
pub fn schema_reference(file: &str, schema: &Schema) -> String {
    let file = RelPath::new(file);
    let (up, folder) = if file.is_under(".dork") { (2, ".state") } else { (1, STATE) };
    let up = "../".repeat(file.parts().count() - up);
    format!("{}{folder}/schemas/{}", if up.is_empty() { "./" } else { &up }, schema.file_name())
}
