//! What stands in each slot of a shared file, and whose it is. Worked out once for a slot, since a
//! list may have thousands of our entries.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::ledger::{Record, Slot, hash_of};
use crate::text::Digest;

pub(super) struct Occupancy {
    /// The value under a key, or the items of a list, by hash.
    pub found: HashMap<Digest, Value>,
    /// Those that we neither wrote nor want, in order, each with whether the ledger lists it as the person's.
    pub theirs: Vec<(Digest, bool)>,
    /// The first of them that it does not list.
    pub stranger: Option<Digest>,
    pub lacks_one_of_ours: bool,
}

/// Covers each slot that is `wanted` or in the `record`.
pub(super) fn survey<'a>(
    file: &Value,
    record: &'a Record,
    wanted: &HashSet<(&'a Slot, &'a Digest)>,
) -> HashMap<&'a Slot, Occupancy> {
    let (written, others) = (record.index(), HashSet::<_>::from_iter(&record.others));
    let mut slots = HashMap::new();
    for (slot, _) in wanted.iter().chain(&written) {
        slots.entry(*slot).or_insert_with(|| {
            let (mut found, mut theirs) = (HashMap::new(), Vec::new());
            for value in slot.occupants(file) {
                let hash = hash_of(&value);
                if !written.contains(&(*slot, &hash)) && !wanted.contains(&(*slot, &hash)) {
                    theirs.push((hash.clone(), others.contains(&hash)));
                }
                found.entry(hash).or_insert(value);
            }
            let stranger =
                theirs.iter().find(|(_, is_listed)| !is_listed).map(|(hash, _)| hash.clone());
            Occupancy { found, theirs, stranger, lacks_one_of_ours: false }
        });
    }
    for (slot, hash) in written {
        slots
            .entry(slot)
            .and_modify(|there| there.lacks_one_of_ours |= !there.found.contains_key(hash));
    }
    slots
}
