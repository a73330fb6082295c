//! Compares the declared tasks with those last applied.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::runs::{self, RunId};
use super::task::{Judge, Task, TaskId};
use super::timetable::{Armed, Arming};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, View, audit, startup};
use crate::report::{Action, Change, Kind, State};
use crate::runtime::persona;
use crate::source::{RelPath, Scope, layout};
use crate::spec::cadence::CronLine;
use crate::store::{self, Millis, Store};

/// How long a task and its runs are remembered after its file went.
const KEEP_GONE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What is compared, and stored.
#[derive(Debug, Clone, PartialEq)]
struct Applied {
    state: State,
    reason: Option<String>,
    cron: Option<String>,
    timezone: Option<String>,
    digest: Option<String>,
    armed_at: Option<Timestamp>,
    gone_at: Option<Timestamp>,
}

struct Row {
    id: TaskId,
    applied: Applied,
    last_slot: Option<Timestamp>,
}

struct Entry {
    task: Task,
    row: Option<Row>,
    /// Absent once the task is to be forgotten.
    wanted: Option<Applied>,
}

pub struct Plan {
    entries: Vec<Entry>,
}

impl Plan {
    /// Plans for the tasks that an edit at any of `paths` can affect.
    pub fn new(ctx: &Context, store: &Store, view: &View, paths: &[RelPath]) -> Result<Self> {
        let agent_files = persona::files(ctx, view.scope());
        let affects_all = |path: &RelPath| {
            startup::is_touched_by(path)
                || agent_files
                    .iter()
                    .map(RelPath::as_str)
                    .chain(layout::FLOW_DIALS)
                    .any(|file| path.overlaps(file))
        };
        let paths = if paths.iter().any(affects_all) { RelPath::EVERYTHING } else { paths };
        let now = ctx.now();
        let (mut entries, mut judge) = (Vec::new(), None);
        for path in paths {
            let mut rows = load_rows(store, view.scope(), path)?;
            for (path, file) in view.declared().under(path.as_str()) {
                // A file too broken to show its schedule is still the task that it was.
                if file.is_task || (file.spec().is_none() && rows.contains_key(path)) {
                    let judge = match &judge {
                        Some(judge) => judge,
                        None => judge.insert(Judge::new(ctx, store, view)?),
                    };
                    entries.push(Entry::declared(judge.task(path, file)?, rows.remove(path), now));
                }
            }
            entries.extend(rows.into_iter().map(|(file, row)| Entry::gone(view, file, row, now)));
        }
        Ok(Self { entries })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.entries.iter().filter(|entry| entry.wanted.is_some()).map(|entry| &entry.task)
    }

    /// The tasks that are about to be held although their files want them to run.
    pub fn newly_held(&self) -> impl Iterator<Item = &Task> {
        let is_news = |entry: &&Entry| {
            entry.row.as_ref().is_none_or(|row| row.applied.state != entry.task.state)
        };
        self.entries
            .iter()
            .filter(is_news)
            .map(|entry| &entry.task)
            .filter(|task| matches!(task.state, State::Invalid | State::PendingApproval))
    }

    /// Flow's task, if this plan covers it.
    pub fn flow_task(&self) -> Option<&Task> {
        self.entries.iter().map(|entry| &entry.task).find(|task| task.is_flow())
    }

    pub fn changes(&self) -> Vec<Change> {
        self.entries.iter().filter_map(Entry::change).collect()
    }

    /// Records the tasks, and says which of them the timetable should now hold.
    pub fn apply(self, store: &Store, view: &View) -> Result<Vec<Arming>> {
        let apply = |entry: &Entry| {
            let arming = entry.apply(store)?;
            if !entry.is_applied() {
                super::commits::arm(store, view, arming.id, &entry.task)?;
            }
            Ok(arming)
        };
        let apply_all = || self.entries.iter().map(apply).collect();
        if self.entries.iter().all(Entry::is_applied) {
            apply_all()
        } else {
            store.atomically(apply_all)
        }
    }
}

impl Entry {
    fn declared(task: Task, row: Option<Row>, now: Timestamp) -> Self {
        let (cron, timezone) = (task.cron().map(str::to_owned), task.timezone().map(str::to_owned));
        let before = row
            .as_ref()
            .map(|row| &row.applied)
            .filter(|before| before.cron == cron && before.timezone == timezone);
        // `min`, so that a clock which was once far ahead does not keep the task waiting.
        let since = before.and_then(|before| before.armed_at).map_or(now, |since| since.min(now));
        let wanted = Applied {
            state: task.state,
            reason: task.reason.clone(),
            armed_at: (task.state == State::Active && cron.is_some()).then_some(since),
            cron,
            timezone,
            digest: task.spec.as_ref().map(|spec| spec.digest.0.clone()),
            gone_at: None,
        };
        Self { task, row, wanted: Some(wanted) }
    }

    fn gone(view: &View, file: RelPath, row: Row, now: Timestamp) -> Self {
        let unreadable =
            view.declared().unreadable().find(|(folder, _)| file.is_under(folder.as_str()));
        let (reason, gone_at) = match unreadable {
            Some((folder, fault)) if folder.as_str().is_empty() => (fault.message.clone(), None),
            Some((_, fault)) => (fault.summary(), None),
            None if !view.declared().is_present() => {
                ("the project's folder is not there".into(), None)
            }
            None if view.declared().get(file.as_str()).is_some() => {
                ("its file no longer has a schedule".into(), row.applied.gone_at.or(Some(now)))
            }
            None => (
                "its file is gone; its runs are kept for a week".into(),
                row.applied.gone_at.or(Some(now)),
            ),
        };
        let reason = Some(reason);
        let wanted = Applied {
            state: State::Paused,
            reason: reason.clone(),
            armed_at: None,
            gone_at,
            ..row.applied.clone()
        };
        let scope = view.scope().clone();
        let task = Task {
            scope,
            file,
            tree: Default::default(),
            spec: None,
            state: State::Paused,
            obstacle: reason.clone(),
            reason,
            undecided: false,
            is_elsewhere: false,
            is_failing: false,
            runtime: None,
            is_full: false,
            dials: None,
        };
        Self {
            task,
            row: Some(row),
            wanted: gone_at
                .is_none_or(|since| now.duration_since(since) < KEEP_GONE)
                .then_some(wanted),
        }
    }

    fn is_applied(&self) -> bool {
        self.row.as_ref().map(|row| &row.applied) == self.wanted.as_ref()
    }

    fn change(&self) -> Option<Change> {
        if self.is_applied() {
            return None;
        }
        let standing = match (&self.task.reason, self.task.state) {
            (Some(reason), state) => format!("{state}: {reason}"),
            (None, state) => format!("{state}: {}", self.task.schedule_in_words()),
        };
        let (action, detail) = match (&self.row, &self.wanted) {
            (None, _) => (Action::Create, standing),
            (_, None) => (Action::Remove, "forgotten, a week after its file went".into()),
            (Some(row), Some(wanted)) if row.applied.state != wanted.state => {
                (Action::Update, format!("was {}, now {standing}", row.applied.state))
            }
            (Some(row), _) => match (
                row.applied.cron.as_deref().and_then(|cron| CronLine::parse(cron).ok()),
                self.task.spec.as_ref().and_then(|spec| spec.cron.as_ref()),
            ) {
                (Some(before), Some(after)) if before.as_str() != after.as_str() => {
                    (Action::Update, format!("{}; {standing}", before.change_in_words(after)))
                }
                _ => (Action::Update, standing),
            },
        };
        Some(Change {
            action,
            kind: Kind::Task,
            name: self.task.name().into(),
            path: self.task.path(),
            detail,
            diff: None,
        })
    }

    fn apply(&self, store: &Store) -> Result<Arming> {
        let id = match (&self.row, &self.wanted) {
            (Some(row), _) if self.is_applied() => row.id,
            (Some(row), None) => {
                store.change("DELETE FROM tasks WHERE id = ?", [row.id.0]).map(|_| row.id)?
            }
            (_, wanted) => {
                save(store, &self.task, wanted.as_ref().context("a new task is always wanted")?)?
            }
        };
        let since = self.wanted.as_ref().and_then(|wanted| wanted.armed_at);
        let armed = since.zip(self.task.spec.as_ref()).and_then(|(since, spec)| {
            let after = self
                .row
                .as_ref()
                .and_then(|row| row.last_slot)
                .map_or(since, |slot| slot.max(since));
            Some((Armed { cadence: spec.cadence()?, catch_up: spec.catch_up }, after))
        });
        Ok(Arming { id, armed, task: self.wanted.as_ref().map(|_| self.task.clone()) })
    }
}

fn save(store: &Store, task: &Task, applied: &Applied) -> Result<TaskId> {
    let sql = "INSERT INTO tasks (scope, file, state, reason, cron, timezone, digest, armed_at, gone_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
        ON CONFLICT DO UPDATE SET state = ?3, reason = ?4, cron = ?5, timezone = ?6, digest = ?7, armed_at = ?8, gone_at = ?9
        RETURNING id";
    let Applied { state, reason, cron, timezone, digest, armed_at, gone_at } = applied;
    let values = params![
        task.scope.key(),
        task.file.as_str(),
        state.as_str(),
        reason,
        cron,
        timezone,
        digest,
        armed_at.map(Millis),
        gone_at.map(Millis)
    ];
    store.row(sql, values, |row| row.get(0).map(TaskId))?.context("the task was not saved")
}

fn load_rows(store: &Store, scope: &Scope, under: &RelPath) -> Result<BTreeMap<RelPath, Row>> {
    let sql = "SELECT * FROM tasks WHERE scope = ?1 AND file >= ?2 AND file < ?2 || char(1114111)";
    let rows = store.rows(sql, params![scope.key(), under.as_str()], |row| {
        let applied = Applied {
            state: store::word(row, "state")?,
            reason: row.get("reason")?,
            cron: row.get("cron")?,
            timezone: row.get("timezone")?,
            digest: row.get("digest")?,
            armed_at: Millis::column(row, "armed_at")?,
            gone_at: Millis::column(row, "gone_at")?,
        };
        Ok((
            RelPath::new(row.get::<_, String>("file")?),
            Row {
                id: TaskId(row.get("id")?),
                applied,
                last_slot: Millis::column(row, "last_slot")?,
            },
        ))
    })?;
    Ok(rows.into_iter().filter(|(file, _)| file.is_under(under.as_str())).collect())
}

/// The files that decide where the task in `file` stands.
pub(super) fn files_behind(ctx: &Context, scope: &Scope, file: &RelPath) -> Vec<RelPath> {
    persona::files(ctx, scope)
        .into_iter()
        .chain(layout::FLOW_DIALS.map(RelPath::new))
        .chain([file.clone()])
        .collect()
}

/// Where one task stands, without reading any other.
pub fn one(ctx: &Context, store: &Store, scope: &Scope, file: &RelPath) -> Result<Option<Task>> {
    let view = View::of_paths(ctx, store, scope, super::wants, &files_behind(ctx, scope, file))?;
    Ok(Plan::new(ctx, store, &view, std::slice::from_ref(file))?.tasks().next().cloned())
}

/// Queues a run that was asked for. The task must be approved, but may be switched off.
pub fn request_run(ctx: &Context, store: &Store, actor: Actor, task: &Task) -> Result<RunId> {
    super::health::check_may_run(store, actor, task)?;
    if let Some(obstacle) = &task.obstacle {
        refuse!("`{}` cannot run: {obstacle}", task.name());
    }
    store.atomically(|| {
        match runs::queue(store, row_of(store, task)?, runs::Trigger::Manual, None)? {
            Some(run) => audit::append_for(
                ctx,
                store,
                actor,
                audit::Kind::Run,
                &format!("run {run} of task {}", task.name()),
                "asked for",
            )
            .map(|()| run),
            None => refuse!("`{}` already has a run that is queued or running", task.name()),
        }
    })
}

/// The task's row, made if no pass has seen the task yet.
pub(super) fn row_of(store: &Store, task: &Task) -> Result<TaskId> {
    let key = params![task.scope.key(), task.file.as_str()];
    store
        .change("INSERT OR IGNORE INTO tasks (scope, file, state) VALUES (?, ?, 'paused')", key)?;
    store
        .row("SELECT id FROM tasks WHERE scope = ? AND file = ?", key, |row| {
            row.get(0).map(TaskId)
        })?
        .context("the task was not saved")
}
