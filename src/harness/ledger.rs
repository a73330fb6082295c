//! Hashes of what we last wrote, which tell "the source changed" from "someone edited this" from
//! "this was never ours".

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Site;
use crate::source::files::{self, Mode};
use crate::source::{RelPath, state_folder};
use crate::text::Digest;

const FILE: &str = "projections.json";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Ledger {
    pub files: BTreeMap<RelPath, Record>,
    /// The folders that we made, and remove once they are empty.
    pub folders: BTreeSet<RelPath>,
    /// Whether links have turned out not to work here.
    pub no_links: bool,
    /// Whether a sync is under way, or was cut short, so that empty folders may be left.
    pub unfinished: bool,
    /// What we have told git to ignore.
    pub ignored: BTreeSet<RelPath>,
}

/// What is ours in one file. While a write is under way it lists the old and the new, so that the
/// file is ours whenever a kill comes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub owned: Vec<Owned>,
    /// The person's items in the lists that we have items in. Another one, where one of ours is
    /// missing, is ours after an edit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Digest>,
    /// How to leave each object or list that we filled, once it is empty again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filled: Vec<Filled>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Owned {
    pub slot: Slot,
    pub hash: Digest,
    pub source: String,
    /// It was already there, just as we would have written it, so `clean` leaves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Slot {
    File,
    Key(Vec<String>),
    /// An item of the list at these keys.
    Item(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Filled {
    pub keys: Vec<String>,
    /// How it was written when empty; absent if we made it.
    pub was: Option<String>,
}

/// The hash of a value, whatever the order of its keys.
pub(super) fn hash_of(value: &Value) -> Digest {
    let mut value = value.clone();
    value.sort_all_objects();
    Digest::of(value.to_string())
}

impl Slot {
    pub(super) fn keys(&self) -> &[String] {
        match self {
            Self::File => &[],
            Self::Key(keys) | Self::Item(keys) => keys,
        }
    }

    /// The keys of the list or object that it lies in, and its key there.
    pub(super) fn container(&self) -> (&[String], Option<&str>) {
        match (self, self.keys().split_last()) {
            (Self::Key(_), Some((key, parents))) => (parents, Some(key)),
            _ => (self.keys(), None),
        }
    }

    /// The value under a key, or the items of a list.
    pub(super) fn occupants(&self, file: &Value) -> Vec<Value> {
        match (self, self.keys().iter().try_fold(file, |value, key| value.get(key))) {
            (Self::Item(_), list) => list.and_then(Value::as_array).cloned().unwrap_or_default(),
            (_, value) => value.cloned().into_iter().collect(),
        }
    }
}

impl Record {
    pub(super) fn find(&self, slot: &Slot, hash: &Digest) -> Option<&Owned> {
        self.owned.iter().find(|owned| owned.slot == *slot && owned.hash == *hash)
    }

    /// For asking [`Record::find`]'s question many times.
    pub(super) fn index(&self) -> HashSet<(&Slot, &Digest)> {
        self.owned.iter().map(|owned| (&owned.slot, &owned.hash)).collect()
    }

    pub(super) fn is_whole_file(&self) -> bool {
        self.owned.iter().any(|owned| owned.slot == Slot::File)
    }

    /// Adds what `other` owns.
    pub(super) fn claim(&mut self, other: &Self) {
        let known = self.index();
        let new = other.owned.iter().filter(|owned| !known.contains(&(&owned.slot, &owned.hash)));
        self.owned.extend(new.cloned().collect::<Vec<_>>());
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.claim(other);
        self.filled.extend(
            other
                .filled
                .iter()
                .filter(|filled| !self.filled.contains(filled))
                .cloned()
                .collect::<Vec<_>>(),
        );
        self.others.clone_from(&other.others);
    }
}

impl Ledger {
    pub(super) fn load(site: &Site<'_>) -> Result<Self> {
        let path = site.state_folder().join(FILE);
        let read = || Self::parse(files::read_bytes(&path, 256 << 20)?.as_deref());
        read().with_context(|| {
            format!(
                "cannot read {}; delete it, and what we wrote is recognised by its content",
                path.display()
            )
        })
    }

    fn parse(bytes: Option<&[u8]>) -> Result<Self> {
        Ok(bytes.map(serde_json::from_slice).transpose()?.unwrap_or_default())
    }

    /// Changes the ledger as it is on disk now, since another sync may have run meanwhile.
    pub(super) fn update(site: &Site<'_>, change: impl FnOnce(&mut Self)) -> Result<()> {
        let folder = site.state_folder();
        if !site.is_global() {
            state_folder::ensure(&site.own.scope)?;
        }
        files::update(&folder.join(FILE), Mode::Shared, |before| {
            let mut ledger = Self::parse(before)?;
            change(&mut ledger);
            ledger.files.retain(|_, record| !record.owned.is_empty());
            Ok(Some(serde_json::to_vec_pretty(&ledger)?))
        })
        .map(drop)
    }

    /// Removes the ledger, and its folders if nothing else is in them.
    pub(super) fn remove(site: &Site<'_>) -> Result<()> {
        let folder = site.state_folder();
        files::remove_tree(&folder.join(FILE))?;
        if folder.read_dir().is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".gitignore"))
        }) {
            files::remove_tree(&folder)?;
            folder
                .parent()
                .filter(|_| !site.is_global() && site.path(".agents").is_dir())
                .map(std::fs::remove_dir);
        }
        Ok(())
    }

    pub(super) fn wrote(&self, file: &RelPath, content: &[u8]) -> bool {
        self.files
            .get(file)
            .is_some_and(|record| record.find(&Slot::File, &Digest::of(content)).is_some())
    }

    /// Whether any file that we wrote lies in `folder`.
    pub(super) fn has_files_in(&self, folder: &RelPath) -> bool {
        self.files
            .range(RelPath::new(format!("{folder}/"))..)
            .next()
            .is_some_and(|(file, _)| file.is_under(folder.as_str()))
    }
}
