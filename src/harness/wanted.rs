//! What each harness should have: whole files, and entries in files that it shares with the person.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::Site;
use super::catalog::{self, McpFile};
use super::ledger::{Slot, hash_of};
use super::render::hooks::{self, HookForm};
use super::render::markdown::{Form, Named};
use super::site::Choices;
use super::sources::{NamedArtifact, Sourced, Sources};
use crate::source::files::Mode;
use crate::source::{RelPath, layout};
use crate::spec::artifact::ArtifactKind;
use crate::spec::manifest::HarnessId;
use crate::spec::mcp_form::McpForm;
use crate::text::Digest;

pub(super) struct WantedFile {
    pub content: Vec<u8>,
    pub mode: Mode,
    /// Whether something at or above its path goes first, so that it will be new.
    pub replaces_link: bool,
}

/// Something that a harness does not get, or gets only in part.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Dropped {
    /// Absent if no harness gets it.
    pub harness: Option<HarnessId>,
    pub source: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Wanted {
    pub files: BTreeMap<RelPath, Sourced<WantedFile>>,
    pub entries: BTreeMap<RelPath, Vec<Sourced<(Slot, Value)>>>,
    /// For each harness, the rules that it imports beside AGENTS.md.
    pub imports: BTreeMap<HarnessId, Vec<String>>,
    pub dropped: Vec<Dropped>,
    told: HashSet<Dropped>,
    /// Where each entry is in `entries`: by its key, or in a list by its content.
    places: HashMap<(RelPath, Slot, Option<Digest>), usize>,
}

impl<T> Sourced<T> {
    fn with<U>(&self, item: U) -> Sourced<U> {
        Sourced { item, source: self.source.clone(), is_local: self.is_local }
    }
}

impl WantedFile {
    pub(super) fn text(text: String) -> Self {
        Self { content: text.into(), mode: Mode::Shared, replaces_link: false }
    }
}

impl Wanted {
    pub(super) fn drop(
        &mut self,
        harness: impl Into<Option<HarnessId>>,
        source: &str,
        reason: impl Into<String>,
    ) {
        let dropped =
            Dropped { harness: harness.into(), source: source.into(), reason: reason.into() };
        if self.told.insert(dropped.clone()) {
            self.dropped.push(dropped);
        }
    }

    fn add_entry(&mut self, harness: HarnessId, file: RelPath, entry: Sourced<(Slot, Value)>) {
        let (slot, value) = &entry.item;
        let identity =
            (file.clone(), slot.clone(), matches!(slot, Slot::Item(_)).then(|| hash_of(value)));
        let entries = self.entries.entry(file).or_default();
        match entries.get(*self.places.entry(identity).or_insert(entries.len())) {
            None => entries.push(entry),
            Some(same) if same.item == entry.item => {}
            Some(other) => {
                let reason =
                    format!("{} has a `{}` too", other.source, entry.item.0.keys().join("."));
                self.drop(harness, &entry.source, reason);
            }
        }
    }

    pub(super) fn add_all(&mut self, site: &Site<'_>, choices: &Choices, sources: &Sources) {
        for id in choices.harnesses.iter().copied() {
            self.add_artifacts(site, id, sources);
            self.add_servers(site, id, sources);
            if !choices.without_hooks.contains(&id) {
                self.add_hooks(site, id, sources);
            }
        }
    }

    /// Each shared file that gets an entry for this machine alone, with the entry's source.
    pub(super) fn files_with_local_entries(&self) -> BTreeSet<(RelPath, String)> {
        let local = self.entries.iter().flat_map(|(file, entries)| {
            let local = entries.iter().filter(|entry| entry.is_local);
            local.map(|entry| (file.clone(), entry.source.clone()))
        });
        local.collect()
    }

    fn add_artifacts(&mut self, site: &Site<'_>, id: HarnessId, sources: &Sources) {
        for artifact in sources.artifacts.iter().filter(|artifact| {
            artifact.item.spec.harnesses.as_ref().is_none_or(|only| only.contains(&id))
        }) {
            if let Err(reason) = self.add_artifact(site, id, artifact) {
                self.drop(id, &artifact.source, reason);
            }
        }
    }

    fn add_artifact(
        &mut self,
        site: &Site<'_>,
        id: HarnessId,
        artifact: &Sourced<NamedArtifact>,
    ) -> Result<(), String> {
        let NamedArtifact { kind, name, spec } = &artifact.item;
        let pattern = site.places(id).pattern(*kind).ok_or_else(|| {
            format!(
                "it has no place for {kind}s{}",
                if site.is_global() { " in your home" } else { " in a project" }
            )
        })?;
        let named = Named { kind: *kind, name: name.replace('/', "-"), spec };
        let form = catalog::describe(id).renderer(*kind)(&named)?;
        if let Some(text) = form.text(&spec.body, &artifact.source) {
            let path = RelPath::new(pattern.replace("{/}", name).replace("{}", &named.name));
            if let Some(other) = self.files.get(&path) {
                return Err(format!("{} goes by the same name", other.source));
            }
            self.files.insert(path, artifact.with(WantedFile::text(text)));
        } else if let Form::Listed(key) = form {
            let file = site
                .places(id)
                .mcp
                .first()
                .map_or(RelPath::new(pattern), |file| existing(site, file));
            let source = if site.is_global() {
                format!("~/{}", artifact.source)
            } else {
                artifact.source.clone()
            };
            self.add_entry(id, file, artifact.with((Slot::Item(vec![key.into()]), source.into())));
        } else {
            self.imports.entry(id).or_default().push(artifact.source.clone());
        }
        let claudes_own = ["$1", "!`"].into_iter().find(|syntax| spec.body.contains(syntax));
        if let Some(syntax) = claudes_own.filter(|_| {
            *kind == ArtifactKind::Command
                && !matches!(id, HarnessId::ClaudeCode | HarnessId::OpenCode)
        }) {
            return Err(format!("projected, but its {syntax} is not translated"));
        }
        let limits = ["tools", "disallowedTools", "permissionMode"]
            .into_iter()
            .find(|key| spec.other_keys.contains_key(*key));
        match limits.filter(|_| *kind == ArtifactKind::Subagent && id != HarnessId::ClaudeCode) {
            Some(key) => Err(format!(
                "projected without its `{key}`, so the subagent may do whatever the main agent may"
            )),
            None => Ok(()),
        }
    }

    fn add_servers(&mut self, site: &Site<'_>, id: HarnessId, sources: &Sources) {
        for entry in sources
            .servers
            .iter()
            .filter(|entry| entry.item.1.harnesses.as_ref().is_none_or(|only| only.contains(&id)))
        {
            let (name, server) = &entry.item;
            if site.places(id).mcp.is_empty() {
                self.drop(id, &entry.source, "it has MCP servers only for the user; put them in ~/.agents/mcp.json and sync with --global");
            }
            let is_off = [("disabled", true), ("enabled", false)]
                .into_iter()
                .any(|(key, off)| server.other_keys.get(key) == Some(&off.into()));
            if is_off {
                self.drop(None, &entry.source, format!("server `{name}` is switched off"));
                continue;
            }
            for file in site.places(id).mcp {
                match file.form.render(server) {
                    Ok(value) => self.add_entry(
                        id,
                        existing(site, file),
                        entry.with((Slot::Key(vec![file.key.into(), name.clone()]), value)),
                    ),
                    Err(reason) => {
                        self.drop(id, &entry.source, format!("server `{name}`: {reason}"))
                    }
                }
                for key in server.other_keys.keys().filter(|_| file.form != McpForm::Claude) {
                    self.drop(
                        id,
                        &entry.source,
                        format!("server `{name}` is projected without its `{key}`"),
                    );
                }
            }
        }
    }

    fn add_hooks(&mut self, site: &Site<'_>, id: HarnessId, sources: &Sources) {
        let (harness, mut for_scripts, mut is_local) = (catalog::describe(id), Vec::new(), false);
        // Claude Code reads the project's own hooks where they are.
        for trigger in sources
            .hooks
            .iter()
            .filter(|trigger| harness.hooks != HookForm::Claude || trigger.source != layout::HOOKS)
        {
            let place = site.places(id).hooks.ok_or("it has no hooks".to_owned());
            match place.and_then(|place| {
                Ok((place, hooks::translate(harness, &trigger.item, site.is_global())?))
            }) {
                Err(reason) => self.drop(id, &trigger.source, reason),
                Ok((place, hook)) => {
                    hook.caveat.iter().for_each(|caveat| self.drop(id, &trigger.source, caveat));
                    if let Some((keys, item)) = hook.entry(harness.hooks, site.is_global()) {
                        self.add_entry(
                            id,
                            RelPath::new(place),
                            trigger.with((Slot::Item(keys), item)),
                        );
                    } else {
                        is_local |= trigger.is_local;
                        for_scripts.push(hook);
                    }
                }
            }
        }
        // Written without the project's own hooks, a script would lose them.
        for (name, script) in hooks::scripts(harness, &for_scripts)
            .into_iter()
            .filter(|_| !sources.is_broken(layout::HOOKS))
        {
            let mode = if harness.hooks == HookForm::ScriptPerEvent {
                Mode::Executable
            } else {
                Mode::Shared
            };
            let path = RelPath::new(site.places(id).hooks.unwrap_or_default().replace("{}", &name));
            self.files.insert(
                path,
                Sourced {
                    item: WantedFile { mode, ..WantedFile::text(script) },
                    source: layout::HOOKS.into(),
                    is_local,
                },
            );
        }
    }
}

/// Whichever of its names the file has.
pub(super) fn existing(site: &Site<'_>, file: &McpFile) -> RelPath {
    RelPath::new(
        *file
            .paths
            .iter()
            .find(|path| file.paths.len() > 1 && site.path(path).exists())
            .unwrap_or(&file.paths[0]),
    )
}
