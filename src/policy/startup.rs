//! A project's own hooks and MCP servers. A headless agent CLI starts them unasked, so unattended
//! runs there wait until they are approved.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::View;
use super::approval::{self, Request, SubjectKind, Verdict};
use crate::report::State;
use crate::source::layout::{self, Found};
use crate::source::toml_edit::TomlFile;
use crate::source::{RelPath, Tree, desired};
use crate::spec::agent::RuntimeId;
use crate::spec::startup::Startup;
use crate::spec::{FileKind, Spec};
use crate::store::Store;

/// The files from which a runtime starts things.
fn patterns(runtime: RuntimeId) -> &'static [&'static str] {
    match runtime {
        RuntimeId::ClaudeCode => &[layout::HOOKS, ".claude/settings.local.json", ".mcp.json"],
        RuntimeId::Codex => &[".codex/config.toml", ".codex/hooks.json"],
        RuntimeId::OpenCode => &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
            ".opencode/plugins/*",
            ".opencode/plugin/*",
            ".opencode/tools/*",
            ".opencode/tool/*",
        ],
    }
}

pub fn is_touched_by(path: &RelPath) -> bool {
    RuntimeId::ALL
        .iter()
        .flat_map(|runtime| patterns(*runtime))
        .any(|file| layout::leads_to(file, path))
}

/// The files in `folder` from which any runtime starts things.
pub fn files_in(tree: &Tree, folder: &Path) -> Vec<RelPath> {
    let mut files = Vec::new();
    for pattern in RuntimeId::ALL.iter().flat_map(|runtime| patterns(*runtime)) {
        layout::walk_in(tree, folder, pattern, &RelPath::default(), &mut |entry| {
            if let Found::Leaf(file) = entry {
                files.push(file);
            }
        });
    }
    files
}

/// What one file starts, in the form that is approved.
fn definitions(tree: &Tree, path: &Path) -> Result<Option<String>, String> {
    if path.extension().is_some_and(|extension| extension == "json" || extension == "jsonc") {
        let Some(file) = desired::load_from(tree, FileKind::Startup, path) else { return Ok(None) };
        return if let Some(Spec::Startup(startup)) = file.spec() {
            Ok(startup.approved_text())
        } else {
            Err(file
                .loaded
                .diagnostics
                .first()
                .map(crate::diagnostic::Diagnostic::summary)
                .unwrap_or_default())
        };
    }
    let Some(text) = tree.text(path).map_err(|error| error.to_string())? else {
        return Ok(None);
    };
    if !path.ends_with("config.toml") {
        return Ok(Some(text));
    }
    let config =
        TomlFile::parse(&text).map_err(|error| error.to_string())?.get(&[]).unwrap_or_default();
    Ok(Startup { definitions: config.as_object().cloned().unwrap_or_default() }.approved_text())
}

/// Reads the definitions that an agent working in `folder` would start: its own, and those of the
/// folders above it up to the top of the checkout. `folder` is the project, or its copy in a worktree.
fn read(view: &View, folder: &Path, runtime: RuntimeId) -> Vec<Result<Request, String>> {
    let root = view.scope().root();
    let levels = view
        .checkout
        .as_ref()
        .and_then(|checkout| root.strip_prefix(&checkout.top).ok())
        .map_or(0, |below| below.iter().count());
    let (tree, mut found) =
        (if folder == root { &view.declared().tree } else { &Tree::Disk }, Vec::new());
    for (level, (actual, original)) in
        folder.ancestors().zip(root.ancestors()).take(levels + 1).enumerate()
    {
        let mut visit = |entry| {
            let Found::Leaf(file) = entry else { return };
            let name = "../".repeat(level) + file.as_str();
            match definitions(tree, &actual.join(&file)) {
                Ok(content) => found.extend(
                    content.map(|content| Ok(request(name, original.join(&file), content))),
                ),
                Err(_) if tree.is_folder(&actual.join(&file)) => {}
                Err(fault) => {
                    found.push(Err(format!("what {name} starts cannot be checked: {fault}")))
                }
            }
        };
        patterns(runtime).iter().for_each(|pattern| {
            layout::walk_in(tree, actual, pattern, &RelPath::default(), &mut visit)
        });
    }
    found
}

fn request(name: String, subject: PathBuf, content: String) -> Request {
    let summary = "hooks, MCP servers or helpers that the agent CLI starts unasked; this project's tasks wait for them".into();
    Request { kind: SubjectKind::Startup, name, subject, summary, content }
}

/// What the project's files ask to start.
pub fn requests(view: &View, runtime: RuntimeId) -> Vec<Request> {
    if view.scope().is_project() {
        read(view, view.scope().root(), runtime).into_iter().flatten().collect()
    } else {
        Vec::new()
    }
}

/// Why no unattended run may start in `folder`, if anything stands in the way.
pub fn hold(
    store: &Store,
    view: &View,
    folder: &Path,
    runtime: RuntimeId,
) -> Result<Option<(State, String)>> {
    if !view.scope().is_project() {
        return Ok(None);
    }
    for found in read(view, folder, runtime) {
        let request = match found {
            Ok(request) => request,
            Err(fault) => return Ok(Some((State::Invalid, fault))),
        };
        let name = &request.name;
        let reason = match approval::verdict(
            store,
            view.trusts(&request.digest()),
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
