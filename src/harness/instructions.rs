//! AGENTS.md reaches the harnesses that do not read it themselves through a one-line file that
//! imports it.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use super::step::Findings;
use crate::source::{RelPath, Scope, files, layout};
use crate::spec::manifest::HarnessId;

/// The files that a harness reads, in the order in which we would use them.
fn places(harness: HarnessId) -> &'static [&'static str] {
    match harness {
        HarnessId::ClaudeCode => &[".claude/CLAUDE.md", "CLAUDE.md"],
        HarnessId::Gemini => &["GEMINI.md"],
        _ => &[],
    }
}

fn import_line(place: &str) -> String {
    let up = "../".repeat(place.matches('/').count());
    format!("@{}{}", if up.is_empty() { "./" } else { &up }, layout::INSTRUCTIONS)
}

pub(super) fn plan(
    project: &Scope,
    harness: HarnessId,
    ledger: &Ledger,
    wanted: &mut BTreeMap<RelPath, Vec<u8>>,
    findings: &mut Findings,
) {
    let source = files::resolve(&project.path(layout::INSTRUCTIONS));
    let (mut usable, mut taken) = (Vec::new(), None);
    for place in places(harness) {
        let (file, path) = (RelPath::new(*place), project.path(place));
        let text = files::read_text(&path);
        let folder = project.path(file.parent());
        let imports = |text: &str| {
            let imported = text
                .trim_start_matches('\u{feff}')
                .split_whitespace()
                .filter_map(|word| word.strip_prefix('@'));
            imported.into_iter().any(|name| {
                files::resolve(&folder.join(name.trim_end_matches(['.', ',']))) == source
            })
        };
        match &text {
            Ok(None) if files::resolve(&path).starts_with(project.root()) => usable.push(file),
            Ok(Some(text)) if ledger.wrote(&file, text.as_bytes()) => usable.insert(0, file),
            // A file of the person's own, or ours with notes added, that does the job.
            Ok(Some(text)) if files::resolve(&path) == source || imports(text) => {
                return findings.in_sync.push(file);
            }
            _ => taken = taken.or(Some(file)),
        }
    }
    match (usable.into_iter().next(), taken) {
        (Some(file), _) => {
            drop(wanted.insert(file.clone(), format!("{}\n", import_line(file.as_str())).into()))
        }
        (None, Some(file)) => {
            let reason = format!(
                "this file is yours, so {harness} does not see AGENTS.md; add the line `{}` to it",
                import_line(file.as_str())
            );
            findings.conflicts.push((file, reason));
        }
        (None, None) => {}
    }
}
