//! The built-in tracker's files: one Markdown file for each item and each project.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{At, Document};
use super::schema::Schema;
use super::skill::TextList;
use super::suggest;
use crate::diagnostic::Severity;

pub static ITEM_SCHEMA: Schema = Schema::of::<ItemFile>("flow-item");
pub static PROJECT_SCHEMA: Schema = Schema::of::<Project>("flow-project");

/// The heading that ends an item's description.
pub const COMMENTS: &str = "## Comments";

/// Losing one of these could get the wrong item claimed.
const DISPATCH_KEYS: &[&str] = &["state", "labels", "blockedBy", "assignee", "project"];

/// Words that people reach for in place of one of ours.
const SYNONYMS: &[(&str, &str)] = &[
    ("status", "state"),
    ("dependsOn", "blockedBy"),
    ("blockers", "blockedBy"),
    ("owner", "assignee"),
];

/// The labels that flow goes by. The first offers an item to agents, and the rest hold it back.
pub const AGENT_LABELS: &[&str] = &[
    "agent/ready",
    "agent/claimed",
    "agent/needs-input",
    "agent/paused",
    "agent/blocked",
    "agent/needs-rebase",
    "agent/completed",
];

words! {
    /// Where an item or project stands. The first three are open.
    WorkState { Backlog = "backlog", Unstarted = "unstarted", Started = "started", Completed = "completed", Canceled = "canceled" }

    ItemType { Idea = "idea", Research = "research", Hypothesis = "hypothesis", Task = "task", Monitor = "monitor", Signal = "signal", Meta = "meta" }
}

#[expect(clippy::derivable_impls, reason = "the enum comes from a macro")]
impl Default for WorkState {
    fn default() -> Self {
        Self::Backlog
    }
}

impl WorkState {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Completed | Self::Canceled)
    }
}

/// One of six size buckets, from 0 (`xs`) to 5 (`xxl`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u8);

impl Size {
    pub fn word(self) -> &'static str {
        ["xs", "sm", "md", "lg", "xl", "xxl"][usize::from(self.0)]
    }

    /// Reads a word or a number of points.
    pub fn read(written: &Value) -> Option<Self> {
        const WORDS: [&[&str]; 6] =
            [&["xs"], &["sm", "small"], &["md", "medium"], &["lg", "large"], &["xl"], &["xxl"]];
        const POINTS_FROM: [f64; 6] = [0.0, 2.0, 3.0, 5.0, 8.0, 13.0];
        let word = written.as_str().map(|word| word.trim().to_lowercase()).unwrap_or_default();
        let bucket = match written.as_f64().or(word.parse().ok()) {
            Some(points) => {
                POINTS_FROM.iter().rposition(|from| points.is_finite() && points >= *from)
            }
            None => WORDS.iter().position(|words| words.contains(&word.as_str())),
        };
        bucket.map(|bucket| Self(bucket as u8))
    }
}

/// The frontmatter of a tracker item. Its description follows, then comments under `## Comments`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "Flow item frontmatter")]
struct ItemFile {
    /// What is to be done, in one line.
    #[schemars(length(min = 1))]
    title: String,
    /// What sort of work this is. `task` unless given.
    #[serde(rename = "type")]
    item_type: Option<ItemType>,
    /// Where the item stands. `backlog` unless given.
    state: Option<WorkState>,
    /// From 1, urgent, to 4, low; 0 is none.
    #[schemars(range(min = 0, max = 4))]
    priority: Option<u8>,
    /// `xs`, `sm`, `md`, `lg`, `xl`, `xxl`, or a number of points.
    #[schemars(extend("type" = ["string", "number"]))]
    size: Option<Value>,
    /// The id of the item's project.
    project: Option<String>,
    /// Its labels. `agent/ready` offers it to agents.
    labels: Option<TextList>,
    /// Items that must be closed first.
    blocked_by: Option<TextList>,
    /// Items that wait for this one.
    blocks: Option<TextList>,
    /// The item that this one is a part of.
    parent: Option<String>,
    /// Who owns the item.
    assignee: Option<String>,
    /// When it was made, as a date or an RFC 3339 time.
    created_at: Option<String>,
}

/// A tracker item without its prose.
#[derive(Debug, Clone)]
pub struct Item {
    pub title: String,
    pub item_type: ItemType,
    pub state: WorkState,
    pub priority: Option<u8>,
    pub size: Option<Size>,
    pub project: Option<String>,
    pub labels: Vec<String>,
    pub blocked_by: Vec<String>,
    pub blocks: Vec<String>,
    pub parent: Option<String>,
    pub assignee: Option<String>,
    pub created_at: Option<Timestamp>,
    pub has_comments: bool,
    /// Differs whenever the file does.
    pub version: u64,
}

/// The frontmatter of a tracker project.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(title = "Flow project frontmatter")]
pub struct Project {
    /// The project's name.
    pub name: Option<String>,
    /// Where the project stands. Items of a started one rank higher; those of a closed one are skipped.
    pub state: Option<WorkState>,
    /// Who owns the project.
    pub lead: Option<String>,
}

pub fn read_item(doc: &mut Document<'_>) -> Option<Item> {
    let body = doc.parse_markdown(|_| DISPATCH_KEYS)?.body;
    doc.value.as_object_mut()?.retain(|_, value| !value.is_null());
    let (file, mut strays) = doc.conform::<ItemFile>(&ITEM_SCHEMA, &[])?;
    for stray in &mut strays {
        stray.nearest =
            stray.nearest.take().or(suggest::synonym(&stray.key, SYNONYMS).map(Into::into));
    }
    doc.warn_if_cut("title", &file.title);
    let (grave, mild): (Vec<_>, Vec<_>) = strays.into_iter().partition(|stray| {
        stray
            .nearest
            .as_deref()
            .is_some_and(|near| near == "blocks" || DISPATCH_KEYS.contains(&near))
    });
    doc.report_near_misses(Severity::Error, &grave);
    doc.report_near_misses(Severity::Warning, &mild);

    let size = file.size.as_ref().and_then(Size::read);
    if file.size.is_some() && size.is_none() {
        doc.error(At::Value("/size"), "invalid-value", "this is not a size")
            .help("use `xs`, `sm`, `md`, `lg`, `xl`, `xxl`, or a number of points");
    }
    let created_at = file.created_at.as_deref().and_then(parse_time);
    if file.created_at.is_some() && created_at.is_none() {
        doc.error(At::Value("/createdAt"), "invalid-value", "this is not a date or time")
            .help("write `2027-01-02` or `2027-01-02T09:00:00Z`");
    }
    let list = |list: Option<TextList>| list.map(TextList::into_items).unwrap_or_default();
    let labels = list(file.labels);
    for label in labels.iter().filter(|label| !AGENT_LABELS.contains(&label.as_str())) {
        if let Some(meant) = suggest::nearest(label, AGENT_LABELS.iter().copied()) {
            doc.error(At::Value("/labels"), "invalid-value", format!("unknown label `{label}`"))
                .help(suggest::did_you_mean(meant));
        }
    }
    Some(Item {
        title: file.title.trim().to_owned(),
        item_type: file.item_type.unwrap_or(ItemType::Task),
        state: file.state.unwrap_or(WorkState::Backlog),
        priority: file.priority,
        size,
        project: file.project,
        labels,
        blocked_by: list(file.blocked_by),
        blocks: list(file.blocks),
        parent: file.parent,
        assignee: file.assignee,
        created_at,
        has_comments: body.contains(COMMENTS),
        version: crate::text::fingerprint(doc.text()),
    })
}

pub fn read_project(doc: &mut Document<'_>) -> Option<Project> {
    doc.parse_markdown(|_| &["state"])?;
    let (project, strays) = doc.conform(&PROJECT_SCHEMA, &[])?;
    doc.report_near_misses(Severity::Error, &strays);
    Some(project)
}

/// An RFC 3339 time, or a date or time without an offset, which is taken as UTC.
pub fn parse_time(written: &str) -> Option<Timestamp> {
    let as_utc = || TimeZone::UTC.to_timestamp(written.trim().parse().ok()?).ok();
    written.trim().parse().ok().or_else(as_utc)
}
