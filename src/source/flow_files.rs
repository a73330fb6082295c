//! What flow's files say when taken together, and the faults that show only between them.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::desired::File;
use super::{Desired, RelPath, layout};
use crate::diagnostic::{Diagnostic, Invalid, Severity};
use crate::spec::Spec;
use crate::spec::flow::FlowConfig;
use crate::spec::item::Item;

impl Desired {
    /// The tracker's items, by their id in lower case, since people type ids in any case.
    pub fn item_ids(&self) -> HashMap<String, &str> {
        self.under(layout::FLOW_ITEMS)
            .map(|(path, _)| (path.stem().to_lowercase(), path.stem()))
            .collect()
    }

    /// Flow's dials: the defaults, then `config.json`, then WORKFLOW.md, then the `config.local.json` of `local`.
    pub fn flow_config(&self, local: &Self) -> Result<FlowConfig, Invalid> {
        if let Some(clash) = self.flow_config_clash() {
            return Err(Invalid(vec![clash]));
        }
        let layers = self.dial_files(local).map(|file| match file.spec() {
            Some(Spec::FlowConfig(layer)) => Ok(layer),
            _ => Err(Invalid(file.loaded.diagnostics.clone())),
        });
        Ok(FlowConfig::from_layers(layers.collect::<Result<Vec<_>, _>>()?))
    }

    /// Weakest first.
    fn dial_files<'a>(&'a self, local: &'a Self) -> impl Iterator<Item = &'a File> {
        let named = |from: &'a Self, name: &str| {
            layout::FLOW_CONFIG_FOLDERS.map(|folder| from.get(&format!("{folder}/{name}")))
        };
        let shared = named(self, "config.json").into_iter().chain([self.get(layout::WORKFLOW)]);
        shared.chain(named(local, "config.local.json")).flatten()
    }

    pub(super) fn flow_config_clash(&self) -> Option<Diagnostic> {
        let [first, second] = layout::FLOW_CONFIG_FOLDERS
            .map(|folder| self.under(folder).next().map(|(file, _)| file));
        let message = format!("flow's dials are also in {}", first?);
        let path = self.scope.path(second?);
        let mut clash = Diagnostic::new(Severity::Error, &path, "conflicting-files", message);
        clash.help("keep only one of the two");
        Some(clash)
    }

    pub(super) fn flow_faults(&self) -> impl Iterator<Item = Diagnostic> {
        self.flow_config_clash().into_iter().chain(self.idle_dials()).chain(self.bad_relations())
    }

    /// Whether a dial does anything can depend on one that another file sets.
    fn idle_dials(&self) -> Vec<Diagnostic> {
        let idle = self.flow_config(self).map(|config| config.idle_dials()).unwrap_or_default();
        let mut found = Vec::new();
        for file in self.dial_files(self) {
            let Some(Spec::FlowConfig(layer)) = file.spec() else { continue };
            for (dial, why) in &idle {
                layer
                    .no_effect(dial)
                    .into_iter()
                    .for_each(|warning| _ = found.push_mut(warning).help(*why));
            }
        }
        found
    }

    fn open_items(&self) -> impl Iterator<Item = (&RelPath, &Item)> {
        self.under(layout::FLOW_ITEMS).filter_map(|(path, file)| match file.spec() {
            Some(Spec::FlowItem(item)) if item.state.is_open() => Some((path, &**item)),
            _ => None,
        })
    }

    /// Relations to items that do not exist, and items that wait for each other.
    fn bad_relations(&self) -> Vec<Diagnostic> {
        let (ids, mut found, mut waits) = (self.item_ids(), Vec::new(), DiGraphMap::<_, _>::new());
        let open: HashMap<_, _> = self.open_items().map(|(path, _)| (path.stem(), path)).collect();
        let mut warn = |path: &RelPath, written: &str, code, message: String, help: &str| {
            let path = self.scope.path(path);
            let text = self.tree.text(&path).ok().flatten().unwrap_or_default();
            let span = text.find(written).map_or(0..0, |at| at..at + written.len());
            let warning = Diagnostic::new(Severity::Warning, &path, code, message);
            found.push_mut(warning.at(&text, span)).help(help);
        };
        for (path, item) in self.open_items() {
            let blockers = item.blocked_by.iter().map(|written| (written, true));
            for (written, is_blocker) in blockers.chain(item.blocks.iter().map(|id| (id, false))) {
                match ids.get(&written.to_lowercase()) {
                    None => warn(
                        path,
                        written,
                        "unknown-item",
                        format!("there is no item `{written}`"),
                        "correct the id or remove it; an item that is blocked by it waits until then",
                    ),
                    Some(other) if !open.contains_key(other) => {}
                    Some(other) if is_blocker => {
                        _ = waits.add_edge(path.stem(), *other, (path, written))
                    }
                    Some(other) => _ = waits.add_edge(*other, path.stem(), (path, written)),
                }
            }
        }
        for mut circle in kosaraju_scc(&waits) {
            circle.sort_unstable();
            let inside = waits.edges(circle[0]).find(|(_, to, _)| circle.binary_search(to).is_ok());
            let Some((_, _, (path, written))) = inside else { continue };
            let message = match circle.as_slice() {
                [only] => format!("{only} is blocked by itself"),
                _ => format!(
                    "{} wait for each other",
                    crate::text::one_line(&circle.join(", "), 200)
                ),
            };
            warn(
                path,
                written,
                "blocker-cycle",
                message,
                "remove a relation; until then, none can start",
            );
        }
        found
    }
}
