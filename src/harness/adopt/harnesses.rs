//! A harness whose files were adopted, or that another sync tool served, must be in the manifest.

use anyhow::Result;
use serde_json::json;

use super::Adoption;
use crate::harness::shared::Document;
use crate::harness::site;
use crate::source::json_edit::JsonFile;
use crate::source::{RelPath, layout};
use crate::spec::manifest::HarnessId;

/// Where other sync tools list their harnesses.
const LISTS: [(&str, &str); 2] =
    [("rulesync.jsonc", "targets"), (".ruler/ruler.toml", "default_agents")];

/// A harness by the name that rulesync or ruler has for it.
pub(super) fn named(name: &str) -> Option<HarnessId> {
    let name = match name {
        "claudecode" | "claude" => "claude-code",
        "codexcli" => "codex",
        "geminicli" | "gemini-cli" => "gemini",
        "devin" => "windsurf",
        other => other,
    };
    name.parse().ok()
}

impl Adoption<'_> {
    fn served_by_other_tools(&self) -> Vec<HarnessId> {
        let listed = |(file, key): (&str, &str)| {
            let path = RelPath::new(file);
            let document = Document::parse(&path, &self.text(&path).ok()??).ok()?;
            document.value()[key].as_array().cloned()
        };
        let names = LISTS.into_iter().filter_map(listed).flatten();
        names.filter_map(|name| named(name.as_str()?)).collect()
    }

    pub(super) fn manifest(&mut self) -> Result<()> {
        if self.writes.is_empty() && self.moves.is_empty() && self.retired.is_empty() {
            return Ok(());
        }
        let retired = self.retired.iter().map(|(from, _)| from);
        let touched: Vec<_> =
            retired.chain(self.moves.values()).chain(self.writes.keys()).collect();
        let lost_files = |id: HarnessId| {
            let places = self.site.places(id);
            let servers = places.mcp.iter().take(1).flat_map(|file| file.paths);
            let mut own = places.traces.iter().chain(servers);
            own.any(|place| touched.iter().any(|path| path.is_under(place)))
        };
        let (mut all, served) = (self.site.choices()?.harnesses, self.served_by_other_tools());
        let listed = all.len();
        for id in HarnessId::ALL.iter().copied() {
            if !all.contains(&id) && (lost_files(id) || served.contains(&id)) {
                all.push(id);
            }
        }
        let path = RelPath::new(layout::MANIFEST);
        match self.text(&path)? {
            None => self.write(path, site::manifest_text(&all), "the harnesses in use".into()),
            Some(_) if all.len() == listed => Ok(()),
            Some(text) => {
                let mut file = JsonFile::parse(&text)?;
                file.set(&["harnesses"], &json!(all))?;
                self.write(path, file.text(), "the harnesses whose files were adopted".into())
            }
        }
    }
}
