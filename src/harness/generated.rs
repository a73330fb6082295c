//! Whole files that we generate: compares what is wanted, what is there and what we last wrote.

use std::collections::{BTreeMap, BTreeSet};

use super::Site;
use super::ledger::{Ledger, Owned, Record, Slot};
use super::plan::Stance;
use super::sources::Sourced;
use super::step::{FileOp, Findings, Op};
use super::wanted::WantedFile;
use crate::source::RelPath;
use crate::source::files::{self, Mode};
use crate::source::layout::{self, Found};
use crate::text::{self, Digest};

/// What the TypeScript DorkOS marks its generated commands with, and where it puts them.
const UPSTREAM_MARKER: &str = "<!-- dorkos:generated-command ";
const UPSTREAM_PLACES: [&str; 2] = [".claude/commands/*/*.md", ".opencode/commands/*.md"];

pub(super) fn is_upstreams(content: &[u8]) -> bool {
    String::from_utf8_lossy(content).lines().any(|line| line.starts_with(UPSTREAM_MARKER))
}

pub(super) fn plan(
    site: &Site<'_>,
    mut wanted: BTreeMap<RelPath, Sourced<WantedFile>>,
    ledger: &Ledger,
    stance: &Stance<'_>,
    findings: &mut Findings,
) {
    let mut paths: BTreeSet<_> = wanted.keys().cloned().collect();
    if stance.may_remove {
        // Those already dealt with are the person's now.
        let recorded = ledger.files.iter().filter(|(path, record)| {
            record.is_whole_file() && !findings.records.iter().any(|(done, _)| done == *path)
        });
        paths.extend(recorded.map(|(path, _)| path.clone()));
        for pattern in UPSTREAM_PLACES.into_iter().filter(|_| !stance.is_cleaning) {
            layout::walk(site.root(), pattern, &RelPath::default(), &mut |found| {
                if let Found::Leaf(path) = found {
                    paths.insert(path);
                }
            });
        }
    }
    for path in paths {
        let wanted = wanted.remove(&path);
        plan_file(site, ledger.files.get(&path), path, wanted, stance, findings);
    }
}

fn plan_file(
    site: &Site<'_>,
    record: Option<&Record>,
    path: RelPath,
    wanted: Option<Sourced<WantedFile>>,
    stance: &Stance<'_>,
    findings: &mut Findings,
) {
    let found = match &wanted {
        Some(wanted) if wanted.item.replaces_link => Ok(None),
        Some(wanted)
            if files::resolve(&site.path(&path)) == files::resolve(&site.path(&wanted.source)) =>
        {
            return findings.in_sync.push(path);
        }
        _ => site.barrier(&path, false).map_or_else(
            || {
                files::read_bytes(&site.path(&path), 64 << 20)
                    .map_err(|error| format!("cannot read it: {error}"))
            },
            Err,
        ),
    };
    let before = match found {
        Ok(before) => before,
        Err(reason) if wanted.is_some() => return findings.conflict(path, reason, None),
        Err(_) => return findings.records.extend(record.map(|_| (path, Record::default()))),
    };
    let ours = before
        .as_ref()
        .zip(record)
        .and_then(|(before, record)| record.find(&Slot::File, &Digest::of(before)));
    let is_upstreams = before.as_deref().is_some_and(is_upstreams);
    let is_unchanged = before.as_ref() == wanted.as_ref().map(|wanted| &wanted.item.content);
    let owned = wanted.iter().map(|wanted| Owned {
        slot: Slot::File,
        hash: Digest::of(&wanted.item.content),
        source: wanted.source.clone(),
        adopted: before.is_some()
            && record.map_or(is_unchanged, |record| record.owned.iter().all(|owned| owned.adopted)),
    });
    let next = Record { owned: owned.collect(), ..Record::default() };
    findings.local.extend(wanted.as_ref().filter(|wanted| wanted.is_local).map(|_| path.clone()));

    if wanted.is_none()
        && record.map_or(!is_upstreams, |record| {
            record.owned.iter().any(|owned| stance.is_held(&owned.source, findings))
        })
    {
        return;
    }
    if is_unchanged
        || (wanted.is_none()
            && record.is_some_and(|record| record.owned.iter().all(|owned| stance.leaves(owned))))
    {
        findings.in_sync.extend(wanted.map(|_| path.clone()));
        return findings.records.extend((record != Some(&next)).then_some((path, next)));
    }
    let (after, mode, source) = wanted.map_or((None, Mode::Shared, None), |wanted| {
        (Some(wanted.item.content), wanted.item.mode, Some(wanted.source))
    });
    let [old, new] = [&before, &after]
        .map(|bytes| str::from_utf8(bytes.as_deref().unwrap_or_default()).unwrap_or("(binary)\n"));
    let diff = crate::secret::mask_for_review(&text::diff(old, new));
    let is_theirs = before.is_some() && ours.is_none();
    if is_theirs && !is_upstreams && !stance.force {
        let reason = match (&source, record) {
            (Some(source), Some(_)) => format!("it was edited after we wrote it; move the change to {source}, or take ours with --force"),
            (Some(source), None) => format!("this file is yours, so {source} is not projected here; rename one of the two, or take ours with --force"),
            (None, _) => "it was edited after we wrote it, and is no longer wanted; delete it, or remove it with --force".into(),
        };
        return findings.conflict(path, reason, Some(diff));
    }
    let detail = source.map_or("generated file that is no longer needed".into(), |source| {
        format!("from {source}")
    });
    findings.step(
        path,
        Op::File(FileOp { before, after, mode, record: next, detail, diff }.into()),
        is_theirs,
    );
}
