//! `extension.json`.

use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{At, Document};
use super::mcp::{self, Server};
use super::schema::Schema;

pub static SCHEMA: Schema = Schema::of::<Manifest>("extension");

/// Keys that only code written for the TypeScript DorkOS gives a meaning.
const OF_TYPESCRIPT: [&str; 5] =
    ["contributions", "serverCapabilities", "tools", "dataProxy", "capabilities"];

/// What an extension says of itself.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "extension.json")]
pub struct Manifest {
    /// An id of lower-case letters, digits and hyphens.
    #[schemars(pattern("^[a-z0-9][a-z0-9-]*$"))]
    pub id: String,
    /// The name to show.
    pub name: String,
    /// A version such as `1.0.0`.
    #[schemars(pattern("^[0-9]+[.][0-9]+[.][0-9]+"))]
    pub version: String,
    /// What it does.
    pub description: Option<String>,
    /// What it does, in one line. The description's first sentence unless given.
    #[schemars(length(max = 80))]
    pub summary: Option<String>,
    pub author: Option<String>,
    /// The command that serves its tools over MCP. It starts in the extension's folder.
    pub server: Option<Server>,
    /// Its page: an HTML file, whose folder is served with it.
    pub page: Option<String>,
    /// The names of its skills, each a folder in `skills/`.
    #[serde(default)]
    pub skills: Vec<String>,
    /// Counts only for a built-in extension. Any other ships off.
    #[serde(default)]
    pub default_enabled: bool,
    /// Why it cannot run here.
    #[serde(skip)]
    pub unfit: Option<&'static str>,
}

impl Manifest {
    pub fn summary(&self) -> String {
        let description = self.description.as_deref().unwrap_or_default();
        let first = description.find(". ").map_or(description, |end| &description[..=end]);
        crate::text::one_line(self.summary.as_deref().unwrap_or(first), 120)
    }
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub fn read(doc: &mut Document<'_>) -> Option<Manifest> {
    let mut manifest: Manifest = doc.read_json(&SCHEMA, &[])?;
    if let Some(server) = &manifest.server {
        mcp::check_ours(doc, "/server", server);
        if server.url.is_some() {
            doc.error(
                At::Key("/server/url"),
                "invalid-value",
                "an extension's server is a `command`",
            )
            .help("a remote server is a connection");
        }
    }
    let skills =
        manifest.skills.iter().enumerate().map(|(index, name)| (format!("/skills/{index}"), name));
    for (pointer, _) in skills
        .chain(manifest.page.iter().map(|page| ("/page".into(), page)))
        .filter(|(_, path)| path.is_empty() || !stays_inside(path.as_ref()))
    {
        doc.error(At::Value(&pointer), "invalid-value", "this must lie in the extension's folder")
            .help("write its path from there, without `..`");
    }
    if manifest.server.is_none() && manifest.page.is_none() && !doc.has_errors() {
        manifest.unfit = match OF_TYPESCRIPT.iter().any(|key| doc.value.get(key).is_some()) {
            true => Some(
                "it is written for the TypeScript DorkOS, whose React slots and Node API are not here",
            ),
            false => manifest.skills.is_empty().then_some(
                "it has no `server`, `page` or `skills`; `dorkos validate` names a misspelt key",
            ),
        };
    }
    if let Some(why) = manifest.unfit {
        doc.warning(At::File, "no-effect", "this extension cannot run here").help(why);
    }
    Some(manifest)
}
