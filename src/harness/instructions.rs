//! AGENTS.md reaches the harnesses that do not read it themselves through a short file that
//! imports it, or else a copy.

use super::Site;
use super::catalog::{self, Instructions};
use super::ledger::Ledger;
use super::sources::{Sourced, Sources};
use super::step::Findings;
use super::wanted::{Wanted, WantedFile};
use crate::source::{RelPath, files};
use crate::spec::manifest::HarnessId;

pub(super) fn plan(
    site: &Site<'_>,
    id: HarnessId,
    sources: &Sources,
    ledger: &Ledger,
    wanted: &mut Wanted,
    findings: &mut Findings,
) {
    let source = site.instructions();
    let exists = site.own.get(source).is_some();
    let file =
        |text| Sourced { item: WantedFile::text(text), source: source.into(), is_local: false };
    match site.places(id).instructions {
        Instructions::Import(places) => {
            let rules = wanted.imports.remove(&id).unwrap_or_default();
            let imports: Vec<_> =
                exists.then(|| source.to_owned()).into_iter().chain(rules).collect();
            if let Some((place, text)) =
                importer(site, id, places, &imports, sources, ledger, wanted, findings)
            {
                wanted.files.insert(place, file(text));
            }
        }
        _ if !exists => {}
        Instructions::Native => {}
        Instructions::Nowhere => {
            wanted.drop(id, source, "it has no file for personal instructions")
        }
        Instructions::Copy(place) => match files::read_text(&site.path(source)) {
            Ok(text) => {
                drop(wanted.files.insert(RelPath::new(place), file(text.unwrap_or_default())))
            }
            Err(error) => {
                findings.conflict(RelPath::new(source), format!("cannot read it: {error}"), None)
            }
        },
    }
    if !exists {
        return;
    }
    let harness = catalog::describe(id);
    if let Some(limit) = harness.instruction_limit
        && let Some(size) =
            site.path(source).metadata().ok().map(|found| found.len()).filter(|size| *size > limit)
    {
        wanted.drop(
            id,
            source,
            format!("it has {size} bytes, of which only the first {limit} are read"),
        );
    }
    if let Some(other) = harness
        .hiding_instructions
        .iter()
        .find(|other| !site.is_global() && site.path(other).is_file())
    {
        wanted.drop(id, source, format!("it reads {other} instead"));
    }
}

fn import_line(place: &RelPath, file: &str) -> String {
    let up = "../".repeat(place.parts().count() - 1);
    format!("@{}{file}", if up.is_empty() { "./" } else { &up })
}

/// The file to write so that the harness imports `imports`, unless one of the person's does.
#[expect(clippy::too_many_arguments, reason = "each is a distinct part of the plan under way")]
fn importer(
    site: &Site<'_>,
    id: HarnessId,
    places: &[&str],
    imports: &[String],
    sources: &Sources,
    ledger: &Ledger,
    wanted: &mut Wanted,
    findings: &mut Findings,
) -> Option<(RelPath, String)> {
    let first = imports.first()?;
    let (mut usable, mut taken, mut kept) = (Vec::new(), None, Vec::new());
    for place in places.iter().map(|place| RelPath::new(*place)) {
        let path = site.path(&place);
        let text = files::read_text(&path);
        let reaches = |text: &str, file: &str| {
            let named = text
                .trim_start_matches('\u{feff}')
                .split_whitespace()
                .filter_map(|word| word.strip_prefix('@'));
            let resolve = |name: &str| {
                name.strip_prefix("~/")
                    .filter(|_| site.is_global())
                    .map_or(site.path(place.parent()).join(name), |name| site.path(name))
            };
            named
                .map(|name| resolve(name.trim_end_matches(['.', ','])))
                .chain([path.clone()])
                .any(|found| files::resolve(&found) == files::resolve(&site.path(file)))
        };
        match &text {
            Ok(None) if site.barrier(&place, false).is_none() => usable.push(place),
            Ok(Some(text)) if ledger.wrote(&place, text.as_bytes()) => {
                kept.extend(
                    sources
                        .broken
                        .iter()
                        .map(|(rule, _)| rule.clone())
                        .filter(|rule| reaches(text, rule)),
                );
                usable.insert(0, place);
            }
            // A file of the person's own, or ours with notes added, that does the job.
            Ok(Some(text)) if reaches(text, first) => {
                for rule in imports.iter().filter(|rule| !reaches(text, rule)) {
                    wanted.drop(
                        id,
                        rule,
                        format!(
                            "{place} is yours; add the line `{}` to it",
                            import_line(&place, rule)
                        ),
                    );
                }
                findings.records.extend(
                    ledger.files.contains_key(&place).then(|| (place.clone(), Default::default())),
                );
                findings.in_sync.push(place);
                return None;
            }
            // Ours, edited so that it no longer does its job: a conflict like any other.
            Ok(Some(_)) if ledger.files.contains_key(&place) => usable.insert(0, place),
            _ => taken = taken.or(Some(place)),
        }
    }
    let Some(place) = usable.into_iter().next() else {
        let place = taken?;
        let reason = format!(
            "this file is yours, so {id} does not see {first}; add the line `{}` to it",
            import_line(&place, first)
        );
        findings.conflict(place, reason, None);
        return None;
    };
    let mut all = [imports, &kept].concat();
    all[1..].sort();
    let text = all.iter().map(|file| import_line(&place, file) + "\n").collect();
    Some((place, text))
}
