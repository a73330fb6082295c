//! Projections also arrive through git, in a clone or from another branch, unknown to the ledger.
//! Whatever is exactly what the committed sources give is ours all the same.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Site;
use super::ledger::{Ledger, Owned, Record, Slot, hash_of};
use super::shared::Document;
use super::sources::Sources;
use super::wanted::Wanted;
use crate::source::git::Checkout;
use crate::source::{Desired, RelPath, Scope, Snapshot, Tree, Want, files, layout};
use crate::text::Digest;

const SOURCES: [&str; 6] = [
    layout::MANIFEST,
    layout::MCP,
    layout::HOOKS,
    ".agents/rules",
    ".agents/commands",
    ".agents/agents",
];

fn text_of(path: &Path) -> Option<String> {
    files::read_text(path).ok().flatten()
}

/// The sources at HEAD, if they differ from those on disk.
pub(super) fn differing_sources(project: &Scope) -> Option<Desired> {
    let checkout = Checkout::of(project.root()).ok()??;
    let head = Snapshot::of_commit(&checkout, checkout.commit.as_ref()?).ok()?;
    let committed = Desired::load_from(
        Tree::Git(head.into()),
        project,
        Want::everything,
        &SOURCES.map(RelPath::new),
    );
    let differs = |path: PathBuf| committed.tree.text(&path).ok().flatten() != text_of(&path);
    let any_differs = committed.files().any(|(path, _)| differs(project.path(path)));
    any_differs.then_some(committed)
}

/// Adds to `ledger` what came from the `committed` sources, is still there, and is no longer `wanted`.
pub(super) fn recall(
    site: &Site<'_>,
    committed: &Desired,
    wanted: &Wanted,
    ledger: &mut Ledger,
) -> Result<()> {
    let on_disk = |path: &RelPath| text_of(&site.path(path));
    let then = site.with_sources(committed);
    let Ok(choices) = then.choices() else { return Ok(()) };
    let mut earlier = Wanted::default();
    earlier.add_all(&then, &choices, &Sources::gather(&then, ledger)?);

    let mut claims: HashMap<RelPath, Record> = HashMap::new();
    let mut claim = |path: &RelPath, slot: Slot, hash: Digest, source: String| {
        claims.entry(path.clone()).or_default().owned.push(Owned {
            slot,
            hash,
            source,
            adopted: true,
        })
    };
    for (path, file) in earlier.files {
        let content = file.item.content;
        if wanted.files.get(&path).is_none_or(|now| now.item.content != content)
            && on_disk(&path).is_some_and(|text| text.as_bytes() == content)
        {
            claim(&path, Slot::File, Digest::of(content), file.source);
        }
    }
    for (path, entries) in earlier.entries {
        let Some(Ok(document)) = on_disk(&path).map(|text| Document::parse(&path, &text)) else {
            continue;
        };
        let file = document.value();
        let now: HashSet<_> =
            wanted.entries.get(&path).into_iter().flatten().map(|now| &now.item).collect();
        let mut found: HashMap<Slot, HashSet<_>> = HashMap::new();
        for entry in entries.into_iter().filter(|entry| !now.contains(&entry.item)) {
            let (slot, hash) = (entry.item.0, hash_of(&entry.item.1));
            let there = found
                .entry(slot.clone())
                .or_insert_with(|| slot.occupants(&file).iter().map(hash_of).collect());
            if there.contains(&hash) {
                claim(&path, slot, hash, entry.source);
            }
        }
    }
    for (path, claimed) in claims {
        ledger.files.entry(path).or_default().claim(&claimed);
    }
    Ok(())
}
