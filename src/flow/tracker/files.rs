//! The built-in tracker: Markdown files in the working tree, which we edit and the person commits.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Comment, Marks, NewItem, Ticket, Tracker, mirror_relations, quoted};
use crate::context::Context;
use crate::diagnostic::{Invalid, refuse};
use crate::flow::decide::dispatch::{WorkItem, WorkProject};
use crate::flow::decide::gates::Progress;
use crate::source::desired::{self, File};
use crate::source::files::{self, Mode};
use crate::source::{Desired, RelPath, Scope, Tree, Want, layout};
use crate::spec::item::{COMMENTS, Item, WorkState, parse_time};
use crate::spec::{self, FileKind, Spec, frontmatter};
use crate::text::{self, Digest};

pub(super) struct Files<'a> {
    pub ctx: &'a Context,
    pub project: &'a Scope,
    pub marker: String,
}

pub(in crate::flow) fn path(project: &Scope, id: &str) -> PathBuf {
    project.path(layout::FLOW_ITEMS).join(format!("{id}.md"))
}

/// Broken is not absent: an item that does not load stays open and held, so it still blocks
/// others, and so are the items of a project that does not load.
fn work_item(id: &str, file: &File, projects: &Desired) -> WorkItem {
    let Some(Spec::FlowItem(item)) = file.spec() else {
        return WorkItem {
            id: id.into(),
            held: file.loaded.fault().map(|fault| format!("it does not load: {fault}")),
            ..WorkItem::default()
        };
    };
    let project_file = item
        .project
        .as_ref()
        .and_then(|id| projects.get(&format!("{}/{id}.md", layout::FLOW_PROJECTS)));
    let (state, lead) = match project_file.and_then(File::spec) {
        Some(Spec::FlowProject(project)) => (project.state, project.lead.clone()),
        _ => (None, None),
    };
    WorkItem {
        id: id.into(),
        title: item.title.clone(),
        state: item.state,
        priority: item.priority,
        size: item.size,
        project: item.project.clone().map(|id| WorkProject { id, state, lead }),
        labels: item.labels.clone(),
        blocks: item.blocks.clone(),
        blocked_by: item.blocked_by.clone(),
        assignee: item.assignee.clone(),
        created_at: item.created_at,
        parent: item.parent.clone(),
        held: project_file
            .and_then(|file| file.loaded.fault())
            .map(|fault| format!("its project does not load: {fault}")),
        is_from_outside: false,
        commented_by: item.has_comments.then_some(Timestamp::MAX),
        version: item.version,
    }
}

/// An item's description, and what follows the heading of its comments.
fn halves(text: &str) -> (&str, &str) {
    let body =
        frontmatter::split(text.trim_start_matches('\u{feff}')).map_or(text, |parts| parts.body);
    let is_heading = |at: &usize| {
        (*at == 0 || body[..*at].ends_with('\n'))
            && body[*at..].lines().next().is_some_and(|line| line.trim_end() == COMMENTS)
    };
    body.rmatch_indices(COMMENTS)
        .map(|(at, _)| at)
        .find(is_heading)
        .map_or((body, ""), |at| (&body[..at], &body[at + COMMENTS.len()..]))
}

/// A comment opens with `### TIME AUTHOR`. Ours are all quoted, so plain text below one is an answer to it.
fn comments_in(section: &str, marker: &str) -> Vec<Comment> {
    let by_person = |author: &str, at| Comment {
        author: author.into(),
        is_trusted: true,
        at,
        ..Comment::default()
    };
    let (mut comments, mut is_in_ours) = (vec![by_person("person", None)], false);
    for line in section.lines() {
        if let Some(heading) = line.strip_prefix("### ").map(str::trim) {
            let (time, rest) = heading.split_once(' ').unwrap_or((heading, ""));
            is_in_ours = heading.contains(marker);
            let author = if parse_time(time).is_some() { rest } else { heading };
            comments.push(Comment {
                body: if is_in_ours { format!("{marker}\n") } else { String::new() },
                ..by_person(author, parse_time(time))
            });
            continue;
        }
        if is_in_ours && !line.trim().is_empty() && !line.starts_with('>') {
            is_in_ours = false;
            comments.push(by_person("person", None));
        }
        comments.last_mut().into_iter().for_each(|comment| comment.body += &format!("{line}\n"));
    }
    comments.retain(|comment| !comment.body.trim().is_empty());
    // The same words may be said twice, in answer to different questions.
    let mut before = None;
    for comment in &mut comments {
        comment.body = comment.body.trim().into();
        before = comment.at.or(before);
        comment.id =
            Digest::of(format!("{before:?}{}{}", comment.author, comment.body)).short().into();
    }
    comments
}

/// The file with some labels taken off and others put on. Where one takes another's place, the layout stays.
fn relabelled(text: &str, labels: &[String], gone: &[String], new: &[String]) -> Option<String> {
    let block = frontmatter::split(text).ok()?.block?;
    let mut kept = labels.to_vec();
    let Some(entry) = frontmatter::entry(text, block, "labels").filter(|entry| {
        text[entry.value.clone()].lines().any(|line| line.trim_start().starts_with("- "))
    }) else {
        gone.iter().zip(new).for_each(|(from, to)| {
            kept.iter_mut().filter(|label| *label == from).for_each(|label| label.clone_from(to))
        });
        let is_plain = |label: &str| {
            label.contains('/') && label.chars().all(|c| c.is_alphanumeric() || "/-_".contains(c))
        };
        let all =
            kept.iter().filter(|label| !gone.contains(label)).chain(new.iter().skip(gone.len()));
        let written: Vec<_> = all
            .map(|label| {
                if is_plain(label) || text::is_slug(label) {
                    label.clone()
                } else {
                    json!(label).to_string()
                }
            })
            .collect();
        return frontmatter::set(text, "labels", &format!("[{}]", written.join(", ")));
    };
    let (newline, mut new) = (if text.contains("\r\n") { "\r\n" } else { "\n" }, new.iter());
    let (mut lines, mut indent) = (Vec::new(), "");
    for line in text[entry.value.clone()].lines() {
        let listed = line.trim_start().strip_prefix("- ").map(|label| {
            label.split(" #").next().unwrap_or(label).trim().trim_matches(['"', '\''])
        });
        indent = listed.map_or(indent, |_| &line[..line.len() - line.trim_start().len()]);
        lines.extend(match listed.filter(|label| gone.iter().any(|gone| gone == label)) {
            Some(label) => new.next().map(|replacement| line.replacen(label, replacement, 1)),
            None => Some(line.to_owned()),
        });
    }
    lines.extend(new.map(|label| format!("{indent}- {label}")));
    Some(format!(
        "{}{}{}",
        &text[..entry.value.start],
        lines.join(newline),
        &text[entry.value.end..]
    ))
}

impl Files<'_> {
    fn load(&self, folders: &[&str]) -> Result<Desired> {
        let desired = Desired::load_from(
            Tree::Disk,
            self.project,
            Want::everything,
            &folders.iter().copied().map(RelPath::new).collect::<Vec<_>>(),
        );
        let fault = desired.unreadable().next().map(|(_, fault)| fault.clone());
        fault.map_or(Ok(desired), |fault| Err(Invalid(vec![fault]).into()))
    }

    fn text(&self, id: &str) -> Result<Option<String>> {
        if id.contains('/') { Ok(None) } else { Ok(files::read_text(&path(self.project, id))?) }
    }

    fn edit(&self, id: &str, change: impl FnOnce(&str, &Item) -> Option<String>) -> Result<()> {
        let path = path(self.project, id);
        files::update_text(&path, Mode::Shared, |before| {
            let before = before.with_context(|| format!("{} is gone", path.display()))?;
            let Spec::FlowItem(item) =
                spec::load(FileKind::FlowItem, &path, before).into_result()?
            else {
                refuse!("{id} is no item")
            };
            let after = change(before, &item)
                .filter(|after| spec::load(FileKind::FlowItem, &path, after).spec.is_some());
            after.with_context(|| {
                format!("{} would not load after the edit; write one key a line", path.display())
            })
        })
        .map(drop)
    }

    /// The next number under the prefix that most items have.
    fn next_id(&self) -> Result<String> {
        let names = Tree::Disk.names(&self.project.path(layout::FLOW_ITEMS))?;
        let mut series: HashMap<&str, (usize, u64)> = HashMap::new();
        for (prefix, number) in
            names.iter().filter_map(|name| name.to_str()?.strip_suffix(".md")?.rsplit_once('-'))
        {
            let Ok(number) = number.parse::<u32>() else { continue };
            let (count, highest) = series.entry(prefix).or_default();
            (*count, *highest) = (*count + 1, (*highest).max(number.into()));
        }
        let own: String = text::slug(self.project.name())
            .chars()
            .filter(char::is_ascii_alphabetic)
            .take(3)
            .collect();
        let own = if own.is_empty() { "APP".into() } else { own.to_ascii_uppercase() };
        let (prefix, (_, highest)) = series
            .into_iter()
            .max_by_key(|(prefix, (count, _))| (*count, *prefix))
            .unwrap_or((&own, (0, 0)));
        Ok(format!("{prefix}-{}", highest + 1))
    }
}

impl Tracker for Files<'_> {
    fn me(&self) -> Result<String> {
        Ok("agent".into())
    }

    fn items(&self) -> Result<Vec<WorkItem>> {
        let desired = self.load(&[layout::FLOW_ITEMS, layout::FLOW_PROJECTS])?;
        let mut items: Vec<_> = desired
            .under(layout::FLOW_ITEMS)
            .map(|(path, file)| work_item(path.stem(), file, &desired))
            .collect();
        // People type ids in any case, and either side of a relation implies the other.
        let index: HashMap<_, _> =
            items.iter().enumerate().map(|(at, item)| (item.id.to_lowercase(), at)).collect();
        let (find, mut edges) = (|id: String| index.get(&id.to_lowercase()).copied(), Vec::new());
        for (own, item) in items.iter_mut().enumerate() {
            edges.extend(item.blocks.drain(..).filter_map(find).map(|other| (other, own)));
            for blocker in std::mem::take(&mut item.blocked_by) {
                match find(blocker.clone()) {
                    Some(other) => edges.push((own, other)),
                    // More likely mistyped than done.
                    None => item.held = Some(format!("it has an unknown blocker, {blocker}")),
                }
            }
        }
        edges.sort_unstable();
        edges.dedup();
        for (blocked, blocker) in edges {
            let id = items[blocker].id.clone();
            items[blocked].blocked_by.push(id);
        }
        mirror_relations(&mut items);
        Ok(items)
    }

    fn ticket(&self, id: &str) -> Result<Option<Ticket>> {
        let Some(text) = self.text(id)? else { return Ok(None) };
        let file = desired::load_file(FileKind::FlowItem, &path(self.project, id))
            .with_context(|| format!("{id} is gone"))?;
        Ok(Some(Ticket {
            item: work_item(id, &file, &self.load(&[layout::FLOW_PROJECTS])?),
            description: halves(&text).0.trim().replace("\r\n", "\n"),
        }))
    }

    fn comments(&self, id: &str) -> Result<Vec<Comment>> {
        Ok(self
            .text(id)?
            .map(|text| comments_in(halves(&text).1, &self.marker))
            .unwrap_or_default())
    }

    fn mark(&self, id: &str, marks: &Marks) -> Result<()> {
        self.edit(id, |text, item| {
            if !item.state.is_open() && marks.state.is_open() {
                return Some(text.into());
            }
            let (gone, new) = marks.relabel(&item.labels);
            let text = if gone.is_empty() && new.is_empty() {
                text.into()
            } else {
                relabelled(text, &item.labels, &gone, &new)?
            };
            let keys = [
                ("state", (item.state != marks.state).then(|| marks.state.to_string())),
                (
                    "priority",
                    marks
                        .priority
                        .filter(|_| item.priority.is_none())
                        .map(|priority| priority.to_string()),
                ),
                ("size", marks.size.filter(|_| item.size.is_none()).map(|size| size.word().into())),
            ];
            keys.into_iter().try_fold(text, |text, (key, value)| {
                value.map_or(Some(text.clone()), |value| frontmatter::set(&text, key, &value))
            })
        })
    }

    fn assign(&self, id: &str, account: Option<&str>) -> Result<()> {
        self.edit(id, |text, item| {
            if item.assignee.as_deref() == account {
                Some(text.into())
            } else {
                frontmatter::set(text, "assignee", &json!(account).to_string())
            }
        })
    }

    fn comment(&self, id: &str, comment: &str) -> Result<String> {
        let entry = format!("### {:.0} {}\n\n{}", self.ctx.now(), self.marker, quoted(comment));
        self.edit(id, |text, _| {
            let heading = if text.lines().any(|line| line.trim_end() == COMMENTS) {
                String::new()
            } else {
                format!("\n{COMMENTS}\n")
            };
            let added =
                format!("{}{heading}\n{entry}", if text.ends_with('\n') { "" } else { "\n" });
            Some(
                text.to_owned()
                    + &if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added },
            )
        })?;
        Ok(comments_in(&entry, &self.marker).remove(0).id)
    }

    fn create(
        &self,
        NewItem { title, description, item_type, project, parent, marks }: &NewItem,
    ) -> Result<String> {
        let keys = json!({
            "title": title, "type": item_type, "state": marks.state, "priority": marks.priority, "size": marks.size.map(|size| size.word()),
            "project": project, "parent": parent, "labels": marks.relabel(&[]).1, "createdAt": format!("{:.0}", self.ctx.now()),
        });
        // A description must not be able to open the comments, which are trusted.
        let description = description
            .trim()
            .lines()
            .map(|line| if line.trim_end() == COMMENTS { "#### Comments" } else { line })
            .collect::<Vec<_>>()
            .join("\n");
        let text = format!("---\n{}---\n\n{description}", frontmatter::lines_of(&keys))
            .trim_end()
            .to_owned()
            + "\n";
        if let Err(invalid) =
            spec::load(FileKind::FlowItem, "item.md".as_ref(), &text).into_result()
        {
            refuse!("nothing was added: {}", invalid.without_places());
        }
        std::fs::create_dir_all(self.project.path(layout::FLOW_ITEMS))?;
        // Another process may take the same number first.
        for _ in 0..100 {
            let id = self.next_id()?;
            if files::create(&path(self.project, &id), Mode::Shared, &text)? {
                return Ok(id);
            }
        }
        refuse!("no free id was found in {}", layout::FLOW_ITEMS)
    }

    fn block(&self, id: &str, blocker: &str) -> Result<()> {
        ensure!(self.text(blocker)?.is_some(), "there is no item {blocker}");
        self.edit(id, |text, item| {
            let all: Value = item
                .blocked_by
                .iter()
                .map(String::as_str)
                .filter(|known| *known != blocker)
                .chain([blocker])
                .collect();
            frontmatter::set(text, "blockedBy", &all.to_string())
        })
    }

    fn projects(&self) -> Result<Vec<Progress>> {
        let mut projects: std::collections::BTreeMap<String, Progress> = Default::default();
        for item in self.items()? {
            let Some(project) =
                item.project.filter(|project| project.state.is_some_and(WorkState::is_open))
            else {
                continue;
            };
            let progress = projects.entry(project.id.clone()).or_insert(Progress {
                project: project.id,
                can_be_closed: true,
                ..Progress::default()
            });
            progress.total += u64::from(item.state != WorkState::Canceled);
            progress.done += u64::from(item.state == WorkState::Completed);
            progress.open += u64::from(item.state.is_open());
        }
        Ok(projects.into_values().collect())
    }

    fn complete_project(&self, project: &str) -> Result<()> {
        let path = self.project.path(layout::FLOW_PROJECTS).join(format!("{project}.md"));
        let close = |text: Option<&str>| {
            text.and_then(|text| frontmatter::set(text, "state", "completed"))
                .with_context(|| format!("{} has no frontmatter", path.display()))
        };
        files::update_text(&path, Mode::Shared, close).map(drop)
    }
}
