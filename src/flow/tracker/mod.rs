//! Where the items are. A tracker that cannot be reached is an error, never an empty queue, and
//! making the same write twice does no harm.

mod files;
mod github;
pub(super) mod http;
mod linear;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::Stage;
use super::decide::comments::Said;
use super::decide::dispatch::{PAUSED, WorkItem};
use super::decide::gates::Progress;
use crate::context::Context;
use crate::policy::View;
use crate::spec::flow::{FlowConfig, TOKEN_VARIABLE, TrackerKind};
use crate::spec::item::{AGENT_LABELS, ItemType, Size, WorkState};
use crate::store::Store;
pub(super) use files::path as file_of;
pub(super) use github::Api as GithubApi;

#[derive(Debug, Clone)]
pub struct Ticket {
    pub item: WorkItem,
    pub description: String,
}

#[derive(Debug, Clone, Default)]
pub struct Comment {
    pub id: String,
    pub author: String,
    /// Whether its author has a say in the project.
    pub is_trusted: bool,
    pub mentions_agent: bool,
    pub body: String,
    pub at: Option<Timestamp>,
}

impl Comment {
    pub fn said(&self) -> Said<'_> {
        Said { author: &self.author, mentions_agent: self.mentions_agent, body: &self.body }
    }
}

/// What flow shows of an item's standing.
#[derive(Debug, Clone, Default)]
pub struct Marks {
    pub state: WorkState,
    /// Takes the place of any `agent/…` label.
    pub agent: Option<&'static str>,
    pub stage: Option<Stage>,
    /// Triage's guesses, for an item that has none.
    pub priority: Option<u8>,
    pub size: Option<Size>,
}

impl Marks {
    /// The labels to take off and to put on. A pause is the person's, and stays.
    fn relabel(&self, labels: &[String]) -> (Vec<String>, Vec<String>) {
        let wanted: Vec<_> = self
            .agent
            .map(Into::into)
            .into_iter()
            .chain(self.stage.map(|stage| format!("stage/{stage}")))
            .collect();
        let is_ours = |label: &str| {
            (AGENT_LABELS.contains(&label) && label != PAUSED)
                || label.strip_prefix("stage/").is_some_and(|stage| stage.parse::<Stage>().is_ok())
        };
        let gone = labels
            .iter()
            .filter(|label| is_ours(label) && !wanted.contains(label))
            .cloned()
            .collect();
        (gone, wanted.into_iter().filter(|label| !labels.contains(label)).collect())
    }
}

#[derive(Debug, Clone, Default)]
pub struct NewItem {
    pub title: String,
    pub description: String,
    pub item_type: Option<ItemType>,
    pub project: Option<String>,
    pub parent: Option<String>,
    pub marks: Marks,
}

pub trait Tracker {
    /// The account that the agent acts as.
    fn me(&self) -> Result<String>;
    /// At least the open ones, each relation on both of its sides.
    fn items(&self) -> Result<Vec<WorkItem>>;
    /// `None` if there is no such item. Its relations may be left out.
    fn ticket(&self, id: &str) -> Result<Option<Ticket>>;
    /// Oldest first.
    fn comments(&self, id: &str) -> Result<Vec<Comment>>;
    /// Never reopens an item that someone has closed meanwhile.
    fn mark(&self, id: &str, marks: &Marks) -> Result<()>;
    fn assign(&self, id: &str, account: Option<&str>) -> Result<()>;
    /// Posts with the marker, and returns the comment's id.
    fn comment(&self, id: &str, text: &str) -> Result<String>;
    /// Returns the new item's id.
    fn create(&self, item: &NewItem) -> Result<String>;
    fn block(&self, id: &str, blocker: &str) -> Result<()>;
    /// The open projects, if this tracker can tell how far each is.
    fn projects(&self) -> Result<Vec<Progress>> {
        Ok(Vec::new())
    }
    fn complete_project(&self, project: &str) -> Result<()> {
        anyhow::bail!("this tracker cannot close {project}")
    }
}

pub fn open<'a>(
    ctx: &'a Context,
    store: &'a Store,
    view: &'a View,
    config: &FlowConfig,
) -> Result<Box<dyn Tracker + 'a>> {
    Ok(match config.tracker {
        TrackerKind::Files => Box::new(files::Files {
            ctx,
            project: view.scope(),
            marker: config.identity.marker.clone(),
        }),
        TrackerKind::Github => {
            Box::new(github::Github::new(GithubApi::open(ctx, store, view, config)?))
        }
        TrackerKind::Linear => Box::new(linear::Linear::open(ctx, store, view, config)?),
    })
}

fn token(ctx: &Context, config: &FlowConfig) -> Result<String> {
    let given = config.token(|name| ctx.env().get(name));
    let token = given.with_context(|| {
        format!(
            "there is no token for {}; put {TOKEN_VARIABLE} in {}/.env",
            config.tracker,
            ctx.home.root().display()
        )
    })?;
    Ok(token.trim().into())
}

/// A comment for a tracker that renders Markdown. Whatever an agent wrote is quoted, so that it can
/// pass for no command, and its `@`s are broken, so that it calls nobody.
pub(super) fn signed(text: &str, marker: &str) -> String {
    format!(
        "{}\n{marker}",
        quoted(&text.replace('@', "@\u{200b}").replace("@\u{200b}flow", "@flow"))
    )
}

fn quoted(text: &str) -> String {
    text.trim()
        .split(['\n', '\r'])
        .map(|line| format!("> {line}").trim_end().to_owned() + "\n")
        .collect()
}

/// The text that [`signed`] or `quoted` was given, near enough to tell whether it was posted.
pub(super) fn unsigned(body: &str) -> String {
    body.lines()
        .filter_map(|line| line.strip_prefix('>'))
        .flat_map(str::chars)
        .filter(|c| c.is_alphanumeric())
        .collect()
}

/// Fills in `blocks` from `blocked_by`.
fn mirror_relations(items: &mut [WorkItem]) {
    let index: std::collections::HashMap<_, _> =
        items.iter().enumerate().map(|(at, item)| (item.id.clone(), at)).collect();
    let edges: Vec<_> = items
        .iter()
        .flat_map(|item| {
            item.blocked_by.iter().map(|blocker| (index.get(blocker).copied(), item.id.clone()))
        })
        .collect();
    for (blocker, blocked) in edges {
        blocker.into_iter().for_each(|at| items[at].blocks.push(blocked.clone()));
    }
}

fn mentions(body: &str, handle: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "@-_".contains(c);
    body.split(|c| !is_part(c))
        .any(|word| word.strip_prefix('@').is_some_and(|name| name.eq_ignore_ascii_case(handle)))
}
