//! Says in words how two commits differ in what they declare.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use serde::Serialize;
use serde_json::Value;

use super::{launches, status};
use crate::diagnostic::Diagnostic;
use crate::policy::{View, follow, startup};
use crate::report::{Action, Change, Kind};
use crate::source::desired::File;
use crate::source::git::{self, Checkout};
use crate::source::json_edit::JsonFile;
use crate::source::toml_edit::TomlFile;
use crate::source::{Desired, RelPath, Scope, Snapshot, Tree, Want};
use crate::spec::document::{child, dotted};
use crate::spec::task::{self, PermissionMode, TaskSpec};
use crate::spec::{FileKind, Loaded, Spec, cadence};
use crate::{secret, text};

const MOST_KEYS: usize = 12;

/// What going from one commit to another would do.
#[derive(Debug, Serialize)]
pub struct Review {
    pub from: String,
    pub to: String,
    pub changes: Vec<Change>,
    /// With any, the commit would be rejected.
    pub diagnostics: Vec<Diagnostic>,
}

/// Unless given, `from` is where `to` left the live revision, so that what it merely lacks is not taken for a removal.
pub fn review(view: &View, from: Option<&str>, to: &str) -> Result<Review> {
    let checkout = view
        .checkout
        .as_ref()
        .with_context(|| format!("{} is not under git", view.scope().root().display()))?;
    let to = checkout.require(to)?;
    let from = match from {
        Some(given) => checkout.require(given)?,
        None => {
            let live = view
                .revision()
                .context("no commit is live to compare with; name one with --from")?;
            checkout.merge_base(live, &to).with_context(|| {
                format!(
                    "{} and {} have no commit in common here; say what to compare with by --from{}",
                    git::short(live),
                    git::short(&to),
                    checkout.shallow_hint()
                )
            })?
        }
    };
    let whole = Desired::load_from(
        Tree::Git(Snapshot::of_commit(checkout, &to)?.into()),
        view.scope(),
        Want::everything,
        RelPath::EVERYTHING,
    );
    let diagnostics = whole.diagnostics().into_iter().filter(Diagnostic::is_error).collect();
    Ok(Review { changes: commits(view.scope(), checkout, &from, &to)?, from, to, diagnostics })
}

pub fn commits(scope: &Scope, checkout: &Checkout, from: &str, to: &str) -> Result<Vec<Change>> {
    let (before, after) =
        (Snapshot::of_commit(checkout, from)?, Snapshot::of_commit(checkout, to)?);
    let mut places = after.changes_since(&before, scope.root(), &follow::matters)?;
    places = RelPath::outermost(
        places.into_iter().chain(after.links_in(scope.root(), &follow::matters)?),
    );
    let [before, after] = [before, after].map(|snapshot| {
        Desired::load_from(Tree::Git(snapshot.into()), scope, Want::everything, &places)
    });
    // Codex's and OpenCode's own files are not among the declared ones, yet they start commands too.
    let starters =
        [&before, &after].map(|side| startup::files_in(&side.tree, scope.root())).concat();
    let unread = File {
        kind: FileKind::Startup,
        loaded: Loaded { spec: Some(Spec::Unread), diagnostics: Vec::new() },
        is_task: false,
    };
    let files: BTreeSet<_> =
        before.files().chain(after.files()).map(|(file, _)| file).chain(&starters).collect();
    let change = |file: &RelPath| {
        let path = scope.path(file);
        let [old, new] = [&before, &after].map(|side| {
            let loaded = side.get(file.as_str()).or(starters.contains(file).then_some(&unread));
            loaded.zip(side.tree.text(&path).ok().flatten())
        });
        let (action, detail) = match (&old, &new) {
            (Some((_, old)), Some((_, new))) if old == new => return None,
            (Some(old), Some(new)) => (Action::Update, edit_in_words(&path, old, new)?),
            (None, Some((added, text))) => {
                let launched =
                    as_json(&path, text).map(|json| launches::in_words(added.kind, &json));
                let parts = ["new".into()]
                    .into_iter()
                    .chain(task_of(added).map(task_in_words))
                    .chain(launched.into_iter().flatten());
                (Action::Create, parts.collect::<Vec<_>>().join("; "))
            }
            _ => (Action::Remove, "removed".into()),
        };
        let (loaded, _) = new.as_ref().or(old.as_ref())?;
        let is_task = old.iter().chain(&new).any(|(file, _)| file.is_task);
        let (kind, name) = status::identify(file, loaded).unwrap_or((
            if loaded.kind.schema().is_none() && file.is_under(".dork") {
                Kind::Agent
            } else {
                Kind::Harness
            },
            file.to_string(),
        ));
        let [old, new] = [old, new]
            .map(|side| side.map(|(_, text)| secret::mask_for_review(&text)).unwrap_or_default());
        Some(Change {
            action,
            kind: if is_task { Kind::Task } else { kind },
            name,
            path,
            detail,
            diff: Some(text::diff(&old, &new)),
        })
    };
    Ok(files.into_iter().filter_map(change).collect())
}

fn task_of(file: &File) -> Option<&TaskSpec> {
    if let Some(Spec::Skill(skill)) = file.spec() { skill.task.as_deref() } else { None }
}

fn task_in_words(spec: &TaskSpec) -> String {
    let details = [
        Some(spec.in_words()),
        Some(format!("permissions {}", spec.permissions)),
        (!spec.allowed_tools.is_empty())
            .then(|| format!("may use {}", spec.allowed_tools.join(", "))),
        spec.network.then(|| "may use the network".into()),
        (spec.workspace == task::Workspace::Worktree)
            .then(|| "works on a branch of its own".into()),
        spec.when.as_ref().map(|check| format!("first runs `{check}`")),
        spec.runs_on.as_ref().map(|label| format!("runs on {label}")),
        (!spec.enabled).then(|| "switched off".into()),
    ];
    details.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn as_json(path: &std::path::Path, text: &str) -> Option<Value> {
    match path.extension()?.to_str()? {
        "json" | "jsonc" => JsonFile::parse(text).ok()?.get(&[]),
        "toml" => TomlFile::parse(text).ok()?.get(&[]),
        _ => None,
    }
}

/// `None` if the edit changes nothing but layout.
fn edit_in_words(
    path: &std::path::Path,
    (old, old_text): &(&File, String),
    (new, new_text): &(&File, String),
) -> Option<String> {
    let parts = match (task_of(old), task_of(new)) {
        _ if new.spec().is_none() => vec![format!("does not load: {}", new.loaded.fault()?)],
        (Some(before), Some(after)) => {
            let [old, new] = [old_text, new_text].map(|text| {
                task::read_text(path, text)
                    .map(|full| (full.prompt, full.skill.description))
                    .unwrap_or_default()
            });
            let mut parts = task_differences(before, after);
            parts.extend(
                (old.0 != new.0)
                    .then(|| format!("the prompt changes ({})", lines_in_words(&old.0, &new.0))),
            );
            let is_explained = before.digest == after.digest
                || parts.iter().any(|part| !part.starts_with("switched"));
            parts.extend((!is_explained).then(|| "other keys change".into()));
            parts.extend((old.1 != new.1).then(|| "the description changes".into()));
            parts
        }
        (None, Some(after)) => vec![format!("becomes a task; {}", task_in_words(after))],
        (Some(_), None) => vec!["is no longer a task".into()],
        _ if let Some((before, after)) = as_json(path, old_text).zip(as_json(path, new_text)) => {
            let mut parts = Vec::new();
            key_differences(
                "",
                [&before, &after],
                [&secret::masked(&before), &secret::masked(&after)],
                &mut parts,
            );
            let more = parts.split_off(MOST_KEYS.min(parts.len()));
            parts.extend((!more.is_empty()).then(|| format!("and {} more", more.len())));
            // Keys and values are cut short above, which must not hide a command.
            let known = launches::in_words(old.kind, &before);
            let added = launches::in_words(new.kind, &after)
                .into_iter()
                .filter(|launch| !known.contains(launch));
            parts.extend(added.map(|launch| format!("now {launch}")));
            parts
        }
        _ if new.kind == FileKind::Nope => {
            vec![format!("its boundaries change ({})", lines_in_words(old_text, new_text))]
        }
        _ => vec![lines_in_words(old_text, new_text)],
    };
    Some(parts.join("; ")).filter(|words| !words.is_empty())
}

fn lines_in_words(before: &str, after: &str) -> String {
    let diff = text::diff(&format!("{}\n", before.trim_end()), &format!("{}\n", after.trim_end()));
    let [added, removed] =
        ['+', '-'].map(|sign| diff.lines().filter(|line| line.starts_with(sign)).count());
    format!("{} added, {removed} removed", text::count(added, "line"))
}

fn task_differences(before: &TaskSpec, after: &TaskSpec) -> Vec<String> {
    type Read = fn(&TaskSpec) -> Option<String>;
    let plain: [(&str, Read); 13] = [
        ("time zone", |spec| Some(cadence::zone_name(&spec.zone).into())),
        ("commit trigger", |spec| spec.on_commit.as_ref().map(|filter| format!("\"{filter}\""))),
        ("runs-on", |spec| spec.runs_on.clone()),
        ("`when` check", |spec| spec.when.as_ref().map(|check| format!("`{check}`"))),
        ("max-runtime", |spec| Some(format!("{:#}", spec.max_runtime))),
        ("catch-up", |spec| spec.catch_up.map(|window| format!("{window:#}"))),
        ("budget", |spec| spec.budget.map(|tokens| tokens.to_string())),
        ("workspace", |spec| Some(spec.workspace.to_string())),
        ("sticky", |spec| Some(spec.sticky.to_string())),
        ("runtime", |spec| spec.choice.runtime.map(|runtime| runtime.to_string())),
        ("model", |spec| spec.choice.model.clone().or(spec.choice.claude_model.clone())),
        ("effort", |spec| spec.choice.effort.map(|effort| effort.to_string())),
        ("account", |spec| spec.choice.account.clone()),
    ];
    let timing = match (&before.cron, &after.cron) {
        (Some(old), Some(new)) => {
            (old.in_words() != new.in_words()).then(|| old.change_in_words(new))
        }
        (None, None) => None,
        (old, new) => Some(
            [old, new]
                .map(|cron| {
                    cron.as_ref()
                        .map_or("no cron".into(), |cron| format!("\"{}\"", cron.in_words()))
                })
                .join(" to "),
        ),
    };
    // Modes that allow the same stand side by side in the order.
    let reach = |spec: &TaskSpec| match spec.permissions {
        PermissionMode::DontAsk => PermissionMode::Default,
        PermissionMode::Auto => PermissionMode::AcceptEdits,
        mode => mode,
    };
    let direction =
        ["narrow", "change", "widen"][(reach(after).cmp(&reach(before)) as i8 + 1) as usize];
    let only_in = |these: &[String], those: &[String], words: &str| {
        let tools: Vec<_> = these.iter().filter(|tool| !those.contains(tool)).cloned().collect();
        (!tools.is_empty()).then(|| format!("{words} {}", tools.join(", ")))
    };
    let access = [
        timing,
        (before.enabled != after.enabled)
            .then(|| if after.enabled { "switched on" } else { "switched off" }.into()),
        (before.permissions != after.permissions).then(|| {
            format!("permissions {direction} from {} to {}", before.permissions, after.permissions)
        }),
        only_in(&after.allowed_tools, &before.allowed_tools, "may now use"),
        only_in(&before.allowed_tools, &after.allowed_tools, "may no longer use"),
        only_in(&before.disallowed_tools, &after.disallowed_tools, "is no longer kept from"),
        only_in(&after.disallowed_tools, &before.disallowed_tools, "is now kept from"),
        (before.network != after.network).then(|| {
            if after.network { "may now use the network" } else { "may no longer use the network" }
                .into()
        }),
    ];
    let others = plain
        .into_iter()
        .filter(|(_, read)| read(before) != read(after))
        .map(|(name, read)| value_change(name, read(before), read(after)));
    access.into_iter().flatten().chain(others).collect()
}

fn value_change(name: &str, before: Option<String>, after: Option<String>) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("{name} {before} to {after}"),
        (None, Some(after)) => format!("{name} set to {after}"),
        (_, None) => format!("{name} removed"),
    }
}

/// Values are compared as they are, and shown masked.
fn key_differences(
    pointer: &str,
    [before, after]: [&Value; 2],
    shown: [&Value; 2],
    parts: &mut Vec<String>,
) {
    let show = |value: &Value| {
        text::one_line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 100)
    };
    let is_group = |value: &Value| value.is_object() || value.is_null();
    match (before, after) {
        _ if before == after || pointer == "/$schema" => {}
        _ if is_group(before) && is_group(after) => {
            for key in [before, after]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|keys| keys.keys())
                .collect::<BTreeSet<_>>()
            {
                key_differences(
                    &child(pointer, key),
                    [&before[key], &after[key]],
                    shown.map(|side| &side[key]),
                    parts,
                );
            }
        }
        _ => {
            let side = |value: &Value, shown| (!value.is_null()).then(|| show(shown));
            parts.push(value_change(
                &dotted(pointer),
                side(before, shown[0]),
                side(after, shown[1]),
            ));
        }
    }
}
