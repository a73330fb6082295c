//! Gathers each harness's MCP servers into `.agents/mcp.json`.

use anyhow::Result;
use serde_json::{Value, json};

use super::Adoption;
use crate::harness::ledger::Slot;
use crate::harness::shared::Document;
use crate::source::json_edit::JsonFile;
use crate::source::{RelPath, layout, state_folder};
use crate::spec::manifest::HarnessId;
use crate::spec::mcp::{self, Server};
use crate::spec::mcp_form::{McpForm, Variables};
use crate::spec::{self, FileKind};

const COMMON: McpForm = McpForm::Common { variables: Variables::Braces, http: None };

/// Files of other sync tools, which are read and left as they are.
const OTHER_FILES: &[(&str, &str)] = &[
    (".rulesync/mcp.json", "mcpServers"),
    (".rulesync/mcp.jsonc", "mcpServers"),
    (".ruler/mcp.json", "mcpServers"),
    (".ruler/ruler.toml", "mcp_servers"),
];

impl Adoption<'_> {
    pub(super) fn servers(&mut self) -> Result<()> {
        let site = self.site;
        let mut files: Vec<_> =
            OTHER_FILES.iter().map(|(path, key)| (*path, *key, COMMON)).collect();
        for file in HarnessId::ALL.iter().flat_map(|id| site.places(*id).mcp) {
            let unseen: Vec<_> = file
                .paths
                .iter()
                .filter(|path| files.iter().all(|(seen, ..)| seen != *path))
                .collect();
            files.extend(unseen.into_iter().map(|path| (*path, file.key, file.form)));
        }
        for (path, key, form) in
            files.into_iter().map(|(path, key, form)| (RelPath::new(path), key, form))
        {
            if site.barrier(&path, false).is_some() {
                continue;
            }
            match self.text(&path).and_then(|text| {
                text.filter(|text| !text.trim().is_empty())
                    .map(|text| Document::parse(&path, &text))
                    .transpose()
            }) {
                Ok(Some(document)) => self.servers_in(&path, document, key, form)?,
                Ok(None) => {}
                Err(error) => self.leave(&path, format!("it does not parse: {error}")),
            }
        }
        Ok(())
    }

    fn servers_in(
        &mut self,
        path: &RelPath,
        mut document: Document,
        key: &str,
        form: McpForm,
    ) -> Result<()> {
        let source = RelPath::new(layout::MCP);
        for (name, entry) in document.value()[key].as_object().cloned().unwrap_or_default() {
            let slot = Slot::Key(vec![key.into(), name.clone()]);
            if self
                .ledger
                .files
                .get(path)
                .is_some_and(|record| record.owned.iter().any(|owned| owned.slot == slot))
            {
                continue;
            }
            let is_valid = |server: &Server| {
                spec::load(
                    FileKind::McpServers,
                    source.as_ref(),
                    &json!({ "mcpServers": { &name: server } }).to_string(),
                )
                .spec
                .is_some()
            };
            let Some(server) = form.read(&entry).filter(is_valid) else {
                self.leave(
                    path,
                    format!("server `{name}` has settings that only its own harness understands"),
                );
                continue;
            };
            // The file it is in may be git-ignored for that very reason, and the sources are not.
            if !crate::secret::split_off(&entry).1.is_empty()
                && !crate::secret::split_off(&json!(server)).1.is_empty()
            {
                self.leave(path, format!("server `{name}` holds a secret; write `${{NAME}}` in its place, and adopt again"));
                continue;
            }
            let empty = format!(
                "{:#}\n",
                json!({ "$schema": state_folder::schema_reference(layout::MCP, &mcp::SCHEMA), "mcpServers": {} })
            );
            let mut gathered = JsonFile::parse(&self.text(&source)?.unwrap_or(empty))?;
            let as_common = |server: &Server| {
                McpForm::Claude.render(&Server {
                    transport: server.transport.filter(|_| server.url.is_some()),
                    ..server.clone()
                })
            };
            match gathered.get(&["mcpServers", &name]).map(serde_json::from_value::<Server>) {
                None if self.stays_for_git(path, &source, true) => continue,
                None => {
                    gathered.set(&["mcpServers", &name], &json!(server))?;
                    self.write(source.clone(), gathered.text(), format!("from {path}"))?;
                }
                Some(Ok(known)) if as_common(&known) == as_common(&server) => {}
                Some(_) => {
                    self.leave(path, format!("server `{name}` differs from the one in {source}; merge the two by hand"));
                    continue;
                }
            }
            // The sync that follows writes it back as ours.
            if form != COMMON || !OTHER_FILES.iter().any(|(other, _)| *other == path.as_str()) {
                document.take(&slot, &Value::Null)?;
                self.write(
                    path.clone(),
                    document.text(),
                    format!("its servers now come from {source}"),
                )?;
            }
        }
        Ok(())
    }
}
