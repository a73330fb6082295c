//! The built-in tracker: Markdown files in the working tree, which we edit and the person commits.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use super::dispatch::{UNKNOWN_BLOCKER, WorkItem, WorkProject};
use crate::source::files::{self, Mode};
use crate::source::{Desired, Scope, layout};
use crate::spec::item::WorkState;
use crate::spec::{self, FileKind, Spec, frontmatter};

const COMMENTS: &str = "## Comments";

pub(super) fn path(project: &Scope, id: &str) -> PathBuf {
    project.path(layout::FLOW_ITEMS).join(format!("{id}.md"))
}

/// Every item, with each relation on both of its sides.
///
/// Broken is not absent: an item that does not load stays open and held, so it still blocks
/// others, and so are the items of a project that does not load.
pub(super) fn items(desired: &Desired) -> Vec<WorkItem> {
    let projects: HashMap<_, _> = desired
        .under(layout::FLOW_PROJECTS)
        .map(|(path, file)| (path.stem(), file.spec()))
        .collect();
    let mut items: Vec<_> = desired
        .under(layout::FLOW_ITEMS)
        .map(|(path, file)| read_item(path.stem(), file.spec(), &projects))
        .collect();

    let index: HashMap<_, _> =
        items.iter().enumerate().map(|(index, item)| (item.id.to_lowercase(), index)).collect();
    let mut edges = Vec::new();
    for (own, item) in items.iter_mut().enumerate() {
        // A blocker that is not there is more likely mistyped than done.
        if item.blocked_by.iter().any(|other| !index.contains_key(&other.to_lowercase())) {
            item.labels.push(UNKNOWN_BLOCKER.into());
        }
        edges.extend(
            item.blocks
                .drain(..)
                .filter_map(|other| Some((own, *index.get(&other.to_lowercase())?))),
        );
        edges.extend(
            item.blocked_by
                .drain(..)
                .filter_map(|other| Some((*index.get(&other.to_lowercase())?, own))),
        );
    }
    edges.sort_unstable();
    edges.dedup();
    for (blocker, blocked) in edges {
        let (blocker_id, blocked_id) = (items[blocker].id.clone(), items[blocked].id.clone());
        items[blocker].blocks.push(blocked_id);
        items[blocked].blocked_by.push(blocker_id);
    }
    items
}

fn read_item(id: &str, spec: Option<&Spec>, projects: &HashMap<&str, Option<&Spec>>) -> WorkItem {
    let held = || vec!["agent/blocked".to_owned()];
    let Some(Spec::FlowItem(item)) = spec else {
        return WorkItem {
            id: id.into(),
            title: String::new(),
            state: WorkState::Backlog,
            priority: None,
            size: None,
            project: None,
            labels: held(),
            blocks: Vec::new(),
            blocked_by: Vec::new(),
            assignee: None,
            created_at: None,
        };
    };
    let project_file = item.project.as_deref().and_then(|id| projects.get(id));
    let (state, lead) = match project_file {
        Some(Some(Spec::FlowProject(project))) => (project.state, project.lead.clone()),
        _ => (None, None),
    };
    WorkItem {
        id: id.into(),
        title: item.title.clone(),
        state: item.state,
        priority: item.priority,
        size: item.size,
        project: item.project.clone().map(|id| WorkProject { id, state, lead }),
        labels: if matches!(project_file, Some(None)) {
            [item.labels.clone(), held()].concat()
        } else {
            item.labels.clone()
        },
        blocks: item.blocks.clone(),
        blocked_by: item.blocked_by.clone(),
        assignee: item.assignee.clone(),
        created_at: item.created_at,
    }
}

/// An item's description and comments.
pub(super) fn body(project: &Scope, id: &str) -> Result<String> {
    let text = files::read_text(&path(project, id))?.with_context(|| format!("{id} is gone"))?;
    Ok(frontmatter::split(&text).map_or(text.as_str(), |parts| parts.body).trim().to_owned())
}

/// Moves an item to `state`, and swaps one of its labels for another where it stands.
pub(super) fn transition(
    project: &Scope,
    id: &str,
    state: WorkState,
    (from, to): (&str, &str),
) -> Result<()> {
    edit(project, id, |text| {
        let mut text = frontmatter::set(text, "state", state.as_str())?;
        let block = frontmatter::split(&text).ok()?.block?;
        let Some(labels) = frontmatter::entry(&text, block, "labels") else { return Some(text) };
        let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || ",[]\"'".contains(c));
        let written = &text[labels.value.clone()];
        let whole = written.match_indices(from).filter(|(at, _)| {
            is_edge(written[..*at].chars().last())
                && is_edge(written[at + from.len()..].chars().next())
        });
        for at in whole.map(|(at, _)| labels.value.start + at).collect::<Vec<_>>().into_iter().rev()
        {
            text.replace_range(at..at + from.len(), to);
        }
        Some(text)
    })
}

/// Adds a comment, quoted so that nothing in it can pass for another one.
pub(super) fn comment(
    project: &Scope,
    id: &str,
    comment: &str,
    marker: &str,
    now: Timestamp,
) -> Result<()> {
    edit(project, id, |text| {
        let heading = if text.lines().any(|line| line.trim_end() == COMMENTS) {
            String::new()
        } else {
            format!("\n{COMMENTS}\n")
        };
        let quoted: String =
            comment.lines().map(|line| format!("> {line}").trim_end().to_owned() + "\n").collect();
        let added = format!(
            "{}{heading}\n### {now:.0} {marker}\n\n{quoted}",
            if text.ends_with('\n') { "" } else { "\n" }
        );
        Some(
            text.to_owned()
                + &if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added },
        )
    })
}

fn edit(project: &Scope, id: &str, change: impl FnOnce(&str) -> Option<String>) -> Result<()> {
    let path = path(project, id);
    files::update_text(&path, Mode::Shared, |before| {
        let after = before
            .and_then(change)
            .with_context(|| format!("{} is gone, or has no frontmatter", path.display()))?;
        ensure!(
            spec::load(FileKind::FlowItem, &path, &after).spec.is_some(),
            "{} would not load after the edit; write one key a line",
            path.display()
        );
        Ok(after)
    })
    .map(drop)
}
