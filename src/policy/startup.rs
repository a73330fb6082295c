//! A project's own hooks and MCP servers. A headless agent CLI starts them unasked, so unattended
//! runs there wait until they are approved.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::View;
use super::approval::{self, Request, SubjectKind, Verdict};
use crate::report::State;
use crate::source::{RelPath, desired, layout};
use crate::spec::{FileKind, Spec};
use crate::store::Store;

fn files() -> impl Iterator<Item = &'static str> {
    layout::PROJECT.iter().filter(|(_, kind)| *kind == FileKind::Startup).map(|(file, _)| *file)
}

pub fn is_touched_by(path: &RelPath) -> bool {
    files().any(|file| layout::leads_to(file, path))
}

/// Reads the definitions that an agent working in `folder` would start: its own, and those of the
/// folders above it up to the top of the checkout. `folder` is the project, or its copy in a worktree.
fn read(view: &View, folder: &Path) -> Vec<Result<Request, String>> {
    let root = view.scope().root();
    let levels = view
        .checkout
        .as_ref()
        .and_then(|checkout| root.strip_prefix(&checkout.top).ok())
        .map_or(0, |below| below.iter().count());
    let mut found = Vec::new();
    for (level, (actual, original)) in
        folder.ancestors().zip(root.ancestors()).take(levels + 1).enumerate()
    {
        for file in files() {
            let Some(loaded) =
                desired::load_file(FileKind::Startup, &actual.join(file)).map(|file| file.loaded)
            else {
                continue;
            };
            let name = "../".repeat(level) + file;
            match loaded.spec {
                Some(Spec::Startup(code)) => found.extend(
                    code.approved_text()
                        .map(|content| Ok(request(name, original.join(file), content))),
                ),
                _ => found.push(Err(format!(
                    "what {name} starts cannot be checked: {}",
                    loaded.fault().unwrap_or_default()
                ))),
            }
        }
    }
    found
}

fn request(name: String, subject: PathBuf, content: String) -> Request {
    let summary = "hooks, MCP servers or helpers that the agent CLI starts unasked; this project's tasks wait for them".into();
    Request { kind: SubjectKind::Startup, name, subject, summary, content }
}

/// What the project's files ask to start.
pub fn requests(view: &View) -> Vec<Request> {
    if view.scope().is_project() {
        read(view, view.scope().root()).into_iter().flatten().collect()
    } else {
        Vec::new()
    }
}

/// Why no unattended run may start in `folder`, if anything stands in the way.
pub fn hold(store: &Store, view: &View, folder: &Path) -> Result<Option<(State, String)>> {
    if !view.scope().is_project() {
        return Ok(None);
    }
    for found in read(view, folder) {
        let request = match found {
            Ok(request) => request,
            Err(fault) => return Ok(Some((State::Invalid, fault))),
        };
        let name = &request.name;
        let reason = match approval::verdict(
            store,
            view.trusted,
            &request.subject,
            &request.digest(),
        )? {
            Some(Verdict::Approved) => continue,
            Some(Verdict::Denied) => format!(
                "you denied the hooks and MCP servers in {name}; change them, or run `dorkos approve {name}`"
            ),
            None if folder == view.scope().root() => {
                format!("the hooks and MCP servers in {name} wait for approval; see `dorkos inbox`")
            }
            None => format!(
                "the committed {name} starts other hooks or MCP servers than you approved; commit your copy"
            ),
        };
        return Ok(Some((State::PendingApproval, reason)));
    }
    Ok(None)
}
