//! Where each item stands. This has the last word over the tracker, whose files a checkout or a stash can turn back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Stage;
use super::decide::dispatch::{BLOCKED, CLAIMED, NEEDS_INPUT, PAUSED, READY};
use super::signals::Subtask;
use super::tracker::Marks;
use crate::runtime::Details;
use crate::source::Scope;
use crate::spec::item::{Size, WorkState};
use crate::store::{self, Store};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Its stage is to be done, and nobody has begun.
    Queued,
    Working,
    Asking,
    PlanGate,
    Review,
    Blocked,
    NeedsRebase,
    /// Its question was answered or its gate cleared, and it waits for a place under the WIP caps.
    InLine,
    Done,

    // In the rest, flow has let go of it.
    /// Offered again, at its stage.
    Ready,
    /// Paused by the person, or given to someone else.
    Dropped,
    /// Given up on.
    Shelved,
    Rejected,
    /// Closed by someone else, or never taken.
    #[default]
    Closed,
}

impl Phase {
    pub fn is_parked(self) -> bool {
        matches!(self, Self::Asking | Self::PlanGate | Self::Blocked | Self::NeedsRebase)
    }

    /// Whether it counts against the WIP caps.
    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::Queued | Self::Working | Self::Review)
    }

    pub fn is_held(self) -> bool {
        self.is_parked() || self.is_in_flight() || self == Self::InLine
    }

    /// The `agent/*` label that shows it, once an item is past triage.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::Queued | Self::Working | Self::Review | Self::InLine => Some(CLAIMED),
            Self::Asking | Self::PlanGate => Some(NEEDS_INPUT),
            Self::Blocked => Some(BLOCKED),
            Self::NeedsRebase => Some("agent/needs-rebase"),
            Self::Done => Some("agent/completed"),
            Self::Ready => Some(READY),
            Self::Shelved => Some(PAUSED),
            Self::Dropped | Self::Rejected | Self::Closed => None,
        }
    }
}

/// A comment that is still to be posted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// Whether what is said after it answers it.
    pub opens_gate: bool,
    /// Whether it may be there already, from a try that was cut off.
    pub was_tried: bool,
}

/// A run of `ci.command`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checked {
    pub commit: String,
    pub command: String,
    pub failure: Option<String>,
}

/// What is counted against a limit. An answer from the person starts it afresh.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spent {
    pub tokens: u64,
    pub worked_ms: u64,
    /// Of the present stage.
    pub recoveries: u32,
    pub rework_rounds: u32,
    pub merge_attempts: u32,
    /// Of the present commit.
    pub check_reruns: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip)]
    pub item: String,
    #[serde(skip)]
    version: i64,
    pub title: String,
    pub stage: Stage,
    pub phase: Phase,
    pub since: Timestamp,
    /// The question, or what else it waits for.
    pub why: Option<String>,
    /// Whether a person's own session does its stages, rather than an unattended agent.
    pub by_hand: bool,
    /// Whom it was assigned to when it was claimed.
    pub assignee: Option<String>,
    /// Whether we have assigned it to the reviewer, for a question.
    pub is_with_reviewer: bool,

    pub branch: String,
    pub base: String,
    /// The commit that its branch began at.
    pub start: Option<String>,
    pub worktree: Option<PathBuf>,
    /// The run that is at work on it, and its agent's token and conversation.
    pub run: Option<i64>,
    pub token: Option<String>,
    pub session: Option<Details>,

    /// What earlier stages came to, and what was asked and answered.
    pub notes: Vec<String>,
    /// What the next turn of its agent is to deal with.
    pub feedback: Option<String>,
    /// Whether the base is to be merged into its branch before that turn.
    pub needs_base: bool,
    pub assumptions: Vec<String>,
    /// Those that are still to become items.
    pub subtasks: Vec<Subtask>,
    pub has_children: bool,
    pub guessed_priority: Option<u8>,
    pub guessed_size: Option<u8>,
    pub spent: Spent,
    /// All that it has ever used.
    pub total_tokens: u64,

    /// The commit that was last put up for review, where that is, and the one that was approved.
    pub offered: Option<String>,
    pub review_at: Option<String>,
    pub approved: Option<String>,
    pub pull: Option<u64>,
    pub head_seen: Option<(String, Timestamp)>,
    pub checked: Option<Checked>,

    /// Whether the tracker's labels are still to follow.
    pub is_unmarked: bool,
    pub outbox: Vec<Note>,
    pub gate_comment: Option<String>,
    pub was_called_stuck: bool,
    /// The comments and signals that this state takes in. They are struck off as it is saved.
    #[serde(skip)]
    pub heard: Vec<String>,
    #[serde(skip)]
    pub consumed: Vec<i64>,
}

impl Record {
    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            item: row.get("item")?,
            version: row.get("version")?,
            ..store::json(row, "record")?
        })
    }

    pub fn all(store: &Store, project: &Scope) -> Result<BTreeMap<String, Self>> {
        Ok(store
            .rows("SELECT * FROM flow_items WHERE scope = ?", [project.key()], Self::read)?
            .into_iter()
            .map(|record| (record.item.clone(), record))
            .collect())
    }

    /// Those that are parked or up for review.
    pub fn at_gates(store: &Store, project: &Scope) -> Result<Vec<Self>> {
        let sql = "SELECT * FROM flow_items WHERE scope = ? AND record ->> 'phase' IN ('asking', 'plan-gate', 'blocked', 'needs-rebase', 'review')";
        store.rows(sql, [project.key()], Self::read)
    }

    /// A blank one if the item was never taken.
    pub fn get(store: &Store, project: &Scope, item: &str) -> Result<Self> {
        let found = store.row(
            "SELECT * FROM flow_items WHERE scope = ? AND item = ?",
            params![project.key(), item],
            Self::read,
        )?;
        Ok(found.unwrap_or(Self { item: item.into(), ..Self::default() }))
    }

    pub fn by_token(store: &Store, project: &Scope, token: &str) -> Result<Option<Self>> {
        let sql = "SELECT * FROM flow_items WHERE scope = ? AND record ->> 'token' = ? AND record ->> 'phase' = 'working'";
        store.row(sql, params![project.key(), token], Self::read)
    }

    /// Fails if anyone else has saved it since it was read, so that nothing is claimed twice.
    pub fn save(&mut self, store: &Store, project: &Scope) -> Result<()> {
        store.atomically(|| {
            let sql = "INSERT INTO flow_items (scope, item, record) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3, version = version + 1 WHERE version = ?4";
            let saved = store.change(sql, params![project.key(), self.item, serde_json::to_string(self)?, self.version])?;
            ensure!(saved == 1, "{} was changed by another process meanwhile", self.item);
            self.heard.iter().try_for_each(|id| super::signals::hear(store, project, &self.item, id))?;
            self.consumed.iter().try_for_each(|id| store.change("DELETE FROM flow_signals WHERE id = ?", [id]).map(drop))
        })?;
        self.version += 1;
        (self.heard, self.consumed) = Default::default();
        Ok(())
    }

    /// A record for a new claim. What was learnt and spent stays only if the item was merely set down.
    pub fn renewed(self) -> Self {
        match self.phase {
            Phase::Ready | Phase::Dropped => {
                Self { offered: None, approved: None, session: None, ..self }
            }
            _ => Self {
                item: self.item,
                version: self.version,
                total_tokens: self.total_tokens,
                ..Self::default()
            },
        }
    }

    pub fn enter(&mut self, phase: Phase, why: Option<String>, now: Timestamp) {
        (self.phase, self.why, self.since, self.is_unmarked, self.was_called_stuck) =
            (phase, why, now, true, false);
    }

    /// Makes its stage the next thing to do. Having been parked, it gave up its place under the WIP
    /// caps, which hold back neither triage nor a person's own session.
    pub fn queue(&mut self, now: Timestamp) {
        let needs_place = self.phase.is_parked() && !self.by_hand && self.stage != Stage::Triage;
        self.enter(if needs_place { Phase::InLine } else { Phase::Queued }, None, now);
    }

    pub fn tell(&mut self, text: impl Into<String>) {
        self.outbox.push(Note { text: text.into(), ..Note::default() });
    }

    /// Differs for each time that it is left for the person.
    pub fn gate(&self) -> String {
        crate::text::Digest::of(format!(
            "{} {}",
            self.since,
            self.offered.as_deref().unwrap_or_default()
        ))
        .short()
        .into()
    }

    /// Whether a tick can get on with it.
    pub fn is_runnable(&self) -> bool {
        self.phase == Phase::Queued && (!self.by_hand || self.stage == Stage::Review)
    }

    /// `None` leaves the tracker as it is.
    pub fn marks(&self) -> Option<Marks> {
        let is_triage = self.stage == Stage::Triage;
        let state = match self.phase {
            Phase::Closed => return None,
            Phase::Done => WorkState::Completed,
            Phase::Rejected => WorkState::Canceled,
            Phase::Shelved => WorkState::Backlog,
            Phase::Dropped => WorkState::Unstarted,
            _ if is_triage => WorkState::Backlog,
            Phase::Ready => WorkState::Unstarted,
            _ => WorkState::Started,
        };
        let agent =
            self.phase.label().filter(|label| !(is_triage && [CLAIMED, READY].contains(label)));
        Some(Marks {
            state,
            agent,
            stage: Some(self.stage),
            priority: self.guessed_priority,
            size: self.guessed_size.map(Size),
        })
    }

    pub fn standing(&self) -> String {
        let (stage, id) = (self.stage, &self.item);
        let standing = match self.phase {
            Phase::Queued if !self.is_runnable() => {
                let sent_back = self
                    .feedback
                    .as_ref()
                    .and_then(|feedback| feedback.lines().next())
                    .filter(|_| self.spent.rework_rounds > 0);
                format!(
                    "claimed by hand, at {stage}{}",
                    sent_back
                        .map(|why| format!(". {why} See `dorkos flow start {id}`"))
                        .unwrap_or_default()
                )
            }
            Phase::Queued => format!("claimed, and next in line for {stage}"),
            Phase::Working => format!("claimed, and in {stage}"),
            Phase::InLine => "it goes on once autonomy.wipCap leaves it a place".into(),
            Phase::Ready if self.stage == Stage::Triage => "it awaits triage again".into(),
            Phase::Ready => format!("it is ready for {stage}"),
            Phase::Asking => "it waits for an answer".into(),
            Phase::PlanGate => "its plan waits for your approval".into(),
            Phase::Review if self.approved.is_some() => "it is approved".into(),
            Phase::Review => format!("branch {} waits for your review", self.branch),
            Phase::Blocked | Phase::NeedsRebase => "it is blocked".into(),
            Phase::Done => format!("it was merged; `dorkos flow release {id}` offers it again"),
            Phase::Rejected => "triage rejected it".into(),
            _ => "it is not claimed".into(),
        };
        self.why.as_ref().map_or(standing.clone(), |why| {
            format!("{standing}: {}", crate::text::one_line(why, 300))
        })
    }
}
