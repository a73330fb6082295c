//! `extension.json`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{At, Document};
use super::schema::Schema;

pub static SCHEMA: Schema = Schema::of::<Extension>("extension");

/// What an extension says of itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(title = "extension.json")]
pub struct Extension {
    /// An id of lower-case letters, digits and hyphens.
    #[schemars(pattern("^[a-z0-9][a-z0-9-]*$"))]
    pub id: String,
    /// The name to show.
    pub name: String,
    /// Its version, such as `1.0.0`.
    #[schemars(pattern("^[0-9]+[.][0-9]+[.][0-9]+"))]
    pub version: String,
    /// What it does.
    pub description: Option<String>,
    /// What it does, in one line.
    #[schemars(length(max = 80))]
    pub summary: Option<String>,
}

pub fn read(doc: &mut Document<'_>) -> Option<Extension> {
    let extension = doc.read_json(&SCHEMA, &[])?;
    doc.warning(At::File, "no-effect", "this version does not run extensions")
        .help("the file is checked and otherwise left alone");
    Some(extension)
}
