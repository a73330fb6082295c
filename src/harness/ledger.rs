//! Hashes of what we last wrote, which tell "the source changed" from "someone edited this" from
//! "this was never ours".

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::source::files::{self, Mode};
use crate::source::{RelPath, Scope, state_folder};
use crate::text::Digest;

const FILE: &str = ".dork/.state/projections.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// A file has two hashes while it is being replaced, so that it is ours whenever a kill comes.
    #[serde(default)]
    pub files: BTreeMap<RelPath, Vec<Digest>>,
}

impl Ledger {
    pub(super) fn load(project: &Scope) -> Result<Self> {
        let path = project.path(FILE);
        let read = || Self::parse(files::read_bytes(&path, u64::MAX)?.as_deref());
        read().with_context(|| {
            format!(
                "cannot read {}; delete it, and files that we wrote count as yours",
                path.display()
            )
        })
    }

    fn parse(bytes: Option<&[u8]>) -> Result<Self> {
        Ok(bytes.map(serde_json::from_slice).transpose()?.unwrap_or_default())
    }

    pub(super) fn update(project: &Scope, change: impl FnOnce(&mut Self)) -> Result<()> {
        state_folder::ensure(project)?;
        files::update(&project.path(FILE), Mode::Shared, |before| {
            let mut ledger = Self::parse(before)?;
            change(&mut ledger);
            Ok(Some(serde_json::to_vec_pretty(&ledger)?))
        })
        .map(drop)
    }

    pub(super) fn wrote(&self, file: &RelPath, content: &[u8]) -> bool {
        self.files.get(file).is_some_and(|hashes| hashes.contains(&Digest::of(content)))
    }
}
