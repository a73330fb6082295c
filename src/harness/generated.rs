//! Whole files that we generate: compares what is wanted, what is there and what we last wrote.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ledger;
use super::step::{Findings, Op, Step};
use crate::source::{RelPath, Scope, files};
use crate::spec::MAX_FILE_BYTES;

pub(super) fn plan(
    project: &Scope,
    mut wanted: BTreeMap<RelPath, Vec<u8>>,
    ledger: &Ledger,
    may_remove: bool,
    findings: &mut Findings,
) {
    let recorded = ledger.files.keys().filter(|_| may_remove);
    for path in wanted.keys().chain(recorded).cloned().collect::<BTreeSet<_>>() {
        let after = wanted.remove(&path);
        // The ledger is a file in the project like any other, so it is not trusted to stay inside.
        let is_inside = files::resolve(&project.path(&path)).starts_with(project.root())
            && !path.parts().any(|part| part == "..");
        let Some(before) =
            files::read_bytes(&project.path(&path), MAX_FILE_BYTES).ok().filter(|_| is_inside)
        else {
            continue;
        };
        if before == after {
            findings.in_sync.extend(after.map(|_| path));
        } else if before.as_ref().is_none_or(|before| ledger.wrote(&path, before)) {
            findings.steps.push(Step { path, op: Op::File { before, after } });
        }
    }
}
