//! The daemon's picture of each scope, and the passes that keep it applied.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{debug, error, info, warn};

use super::Event;
use super::queue::{Queue, Work};
use super::retry::Retry;
use super::watcher::{self, Watcher};
use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::flow::clock::Seat;
use crate::policy::View;
use crate::reconcile::{Pass, Report};
use crate::report::Kind;
use crate::schedule::{Task, TaskId, Timetable, commits};
use crate::source::{Desired, RelPath, Scope, Want, state_folder};
use crate::store::Store;
use crate::text;

/// A pass logs this many changes or warnings one by one, and counts the rest.
const LOGGED_ONE_BY_ONE: usize = 25;

struct Watched {
    view: View,
    was_present: bool,
    tasks: BTreeMap<TaskId, Task>,
    /// The conflicts that were logged, so that each is told once.
    told: HashSet<PathBuf>,
    /// The branches as they last stood, so that a full pass is not taken for a commit.
    tips: Option<commits::Tips>,
    /// Set while flow's loops are on and keep their own time.
    seat: Option<Seat>,
    /// Set from a failed write until a whole pass has none.
    retry: Option<Retry>,
}

pub(super) struct Scopes {
    watched: BTreeMap<Scope, Watched>,
    watcher: Watcher,
    events: Sender<Event>,
    changed: Queue,
    /// A brief absence is part of a save or a checkout, not a deletion, so these wait longer.
    vanished: Queue,
    /// Where refs have moved. A burst of commits starts one run, once it is over.
    landed: Queue,
    pub timetable: Timetable,
}

impl Scopes {
    pub(super) fn new(events: Sender<Event>) -> Self {
        Self {
            watched: BTreeMap::new(),
            watcher: Watcher::new(events.clone()),
            events,
            changed: Queue::new(Duration::from_millis(4), Duration::from_millis(100)),
            vanished: Queue::new(Duration::from_millis(200), Duration::from_secs(5)),
            landed: Queue::new(Duration::from_secs(3), Duration::from_secs(60)),
            timetable: Timetable::default(),
        }
    }

    pub(super) fn contains(&self, scope: &Scope) -> bool {
        self.watched.contains_key(scope)
    }

    pub(super) fn projects(&self) -> impl Iterator<Item = &Scope> {
        self.watched.keys().filter(|scope| scope.is_project())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&View, &BTreeMap<TaskId, Task>)> {
        self.watched.values().map(|watched| (&watched.view, &watched.tasks))
    }

    pub(super) fn is_polling(&self) -> bool {
        self.watcher.is_blind
    }

    /// Changes which scopes are watched. A full pass must follow.
    pub(super) fn set(&mut self, ctx: &Context, scopes: BTreeSet<Scope>) {
        let dropped: Vec<_> =
            self.watched.extract_if(.., |scope, _| !scopes.contains(scope)).collect();
        for (scope, watched) in &dropped {
            info!("no longer watching {}", scope.root().display());
            watched.tasks.keys().for_each(|task| self.timetable.remove(*task));
        }
        if !dropped.is_empty() {
            self.watcher = Watcher::new(self.events.clone());
        }
        for scope in scopes {
            self.watched.entry(scope).or_insert_with_key(|scope| {
                let view = View::of_working_tree(ctx, Desired::empty(scope, Want::everything));
                if scope.is_project() {
                    info!("watching {}", scope.root().display());
                }
                Watched {
                    view,
                    was_present: false,
                    tasks: BTreeMap::new(),
                    told: HashSet::new(),
                    tips: None,
                    seat: None,
                    retry: None,
                }
            });
        }
    }

    pub(super) fn note_change(&mut self, real: &Path) {
        let now = Instant::now();
        for path in self.watcher.names_of(real) {
            for (scope, watched) in &self.watched {
                if let Some(place) = watcher::place_in(scope, &path) {
                    self.changed.entry(scope, now).paths.insert(place);
                } else if watched
                    .view
                    .checkout
                    .as_ref()
                    .is_some_and(|checkout| watcher::moves_head(checkout, &path))
                {
                    self.changed.entry(scope, now).head = true;
                }
            }
        }
    }

    pub(super) fn look_again(&mut self, scope: &Scope, file: RelPath) {
        self.changed.entry(scope, Instant::now()).paths.insert(file);
        // Commits may have landed during the run.
        self.landed.entry(scope, Instant::now());
    }

    pub(super) fn look_at_refs(&mut self, scope: &Scope) {
        self.changed.entry(scope, Instant::now()).head = true;
    }

    pub(super) fn queue_due_loops(&mut self, ctx: &Context, store: &Store) {
        for (scope, seat) in self
            .watched
            .iter_mut()
            .filter_map(|(scope, watched)| Some((scope, watched.seat.as_mut()?)))
        {
            if let Err(error) = seat.queue_if_due(store, scope, ctx.now()) {
                error!("cannot start flow's loops in {}: {error:#}", scope.root().display());
            }
        }
    }

    /// Starts the `on: commit` tasks of the scopes whose refs have come to rest.
    pub(super) fn answer_commits(&mut self, store: &Store) {
        for scope in self.landed.take_if_settled(Instant::now()).into_keys() {
            let Some(Watched { view, .. }) = self.watched.get(&scope) else { continue };
            if view.followed.is_none() && view.unfinished().is_some() {
                self.landed.entry(&scope, Instant::now());
            } else if let Err(error) = commits::fire(store, view) {
                error!("cannot look for new commits in {}: {error:#}", scope.root().display());
            }
        }
    }

    /// No event tells of a folder that comes back or takes writes again, or of a repository made around one.
    pub(super) fn look_for_returns(&mut self) {
        for (scope, watched) in &mut self.watched {
            let is_retry_due =
                watched.retry.as_mut().is_some_and(|retry| retry.take_if_due(Instant::now()));
            let has_repository =
                || scope.root().ancestors().any(|folder| folder.join(".git").exists());
            if is_retry_due || scope.is_present() != watched.was_present {
                *self.changed.entry(scope, Instant::now()) = Work::everything();
            } else if scope.is_project() && watched.view.checkout.is_none() && has_repository() {
                self.changed.entry(scope, Instant::now()).head = true;
            }
        }
    }

    pub(super) fn next_settled(&self) -> Option<Instant> {
        [&self.changed, &self.vanished, &self.landed]
            .into_iter()
            .filter_map(Queue::settles_at)
            .min()
    }

    pub(super) fn take_settled(&mut self) -> BTreeMap<Scope, Work> {
        let now = Instant::now();
        let mut settled = self.vanished.take_if_settled(now);
        for (scope, work) in self.changed.take_if_settled(now) {
            let (present, absent): (Vec<_>, Vec<_>) = work
                .paths
                .into_iter()
                .partition(|path| scope.path(path).symlink_metadata().is_ok());
            if !absent.is_empty() {
                self.vanished.entry(&scope, now).paths.extend(absent);
            }
            let ready = settled.entry(scope).or_default();
            ready.paths.extend(present);
            ready.head |= work.head;
        }
        settled
    }

    pub(super) fn reconcile_all(&mut self, ctx: &Context, store: &Store) -> Result<Report> {
        self.reconcile(
            ctx,
            store,
            self.watched.keys().map(|scope| (scope.clone(), Work::everything())).collect(),
        )
    }

    /// Reads again what `work` names, and applies it. One scope's failure stops no other.
    pub(super) fn reconcile(
        &mut self,
        ctx: &Context,
        store: &Store,
        work: BTreeMap<Scope, Work>,
    ) -> Result<Report> {
        let (mut report, mut failure) = (Report::default(), None);
        for (scope, work) in work {
            let Some(watched) = self.watched.get_mut(&scope) else { continue };
            let (looks_at_refs, was_unfinished) = (work.head, watched.view.unfinished().is_some());
            let is_followed =
                ctx.settings.project(&scope).is_some_and(|entry| entry.followed().is_some());
            if was_unfinished && !is_followed {
                let later = self.vanished.entry(&scope, Instant::now());
                later.paths.extend(work.paths);
                later.head = true;
                report.problems.extend(crate::reconcile::status::of_git(&watched.view));
                continue;
            }
            let applied = watched.read(ctx, store, &mut self.watcher, work).and_then(|affected| {
                // What was read while git was at work is read again, and acted on only once that is over.
                let is_unfinished = was_unfinished || watched.view.unfinished().is_some();
                if is_unfinished {
                    let later = self.vanished.entry(&scope, Instant::now());
                    later.paths.extend(affected.iter().cloned());
                    later.head = true;
                }
                watched.apply(ctx, store, &affected, is_unfinished, &mut self.timetable)
            });
            if looks_at_refs && watched.have_tips_moved(store) {
                self.landed.entry(&scope, Instant::now());
            }
            match applied {
                Ok(applied) => report.extend(applied),
                Err(error) => {
                    let error = crate::store::explain(error, &ctx.home);
                    error!("cannot reconcile {}: {error:#}", scope.root().display());
                    failure = Some(error);
                }
            }
        }
        failure.map_or(Ok(report), Err)
    }

    /// Applies what is already read, after the person has decided something.
    pub(super) fn judge_again(&mut self, ctx: &Context, store: &Store) -> Result<Report> {
        let mut report = Report::default();
        for watched in self.watched.values_mut() {
            report.extend(watched.apply(
                ctx,
                store,
                RelPath::EVERYTHING,
                watched.view.unfinished().is_some(),
                &mut self.timetable,
            )?);
        }
        Ok(report)
    }
}

impl Watched {
    fn have_tips_moved(&mut self, store: &Store) -> bool {
        let now = commits::tips_if_awaited(store, &self.view).ok().flatten();
        std::mem::replace(&mut self.tips, now) != self.tips
    }

    /// Returns the places that need a new plan.
    fn read(
        &mut self,
        ctx: &Context,
        store: &Store,
        watcher: &mut Watcher,
        work: Work,
    ) -> Result<Vec<RelPath>> {
        let scope = self.view.scope().clone();
        let is_present = scope.is_present();
        let came_or_went = std::mem::replace(&mut self.was_present, is_present) != is_present;
        let paths = if came_or_went {
            RelPath::EVERYTHING.to_vec()
        } else {
            RelPath::outermost(work.paths)
        };
        watcher.watch(&scope, &paths);
        log_diagnostics(&self.view.desired.refresh(&paths));
        if came_or_went
            && is_present
            && let Err(error) = state_folder::refresh_schemas(&scope)
        {
            warn!("editors will not find the schemas: {error:#}");
        }
        if !work.head && !came_or_went {
            return Ok(paths);
        }
        let (was_trusted, revision) = (
            [self.view.trusted, self.view.trusts_working_tree],
            self.view.revision().map(str::to_owned),
        );
        self.view.refresh_checkout(ctx);
        if let Some(checkout) = self.view.checkout.clone() {
            watcher.watch_head(&checkout);
            self.view.refresh_checkout(ctx);
        }
        let mut differing = self.view.follow(ctx, store, Want::everything, RelPath::EVERYTHING)?;
        if crate::project::remote::check_out(ctx, &self.view) {
            differing.push(RelPath::default());
            watcher.watch(&scope, RelPath::EVERYTHING);
            self.view.desired.refresh(RelPath::EVERYTHING);
        }
        if let Some(now_at) =
            self.view.revision().filter(|now_at| Some(*now_at) != revision.as_deref())
        {
            info!(revision = now_at, "{} is at {}", scope.name(), &now_at[..8]);
        }
        differing.extend(
            (was_trusted != [self.view.trusted, self.view.trusts_working_tree])
                .then(RelPath::default),
        );
        Ok(RelPath::outermost(paths.into_iter().chain(differing)))
    }

    fn apply(
        &mut self,
        ctx: &Context,
        store: &Store,
        paths: &[RelPath],
        is_unfinished: bool,
        timetable: &mut Timetable,
    ) -> Result<Report> {
        let pass = Pass::plan_unless(ctx, store, &self.view, paths, is_unfinished)?;
        let pass = if ctx.config().harness.auto_sync { pass } else { pass.without_projections() };
        if let Some(task) = pass.schedule.flow_task() {
            let queued_at = self.seat.as_ref().and_then(|seat| seat.queued_at);
            self.seat = task
                .dials
                .clone()
                .filter(|_| task.has_own_clock() && task.state == crate::report::State::Active)
                .map(|config| Seat { config, queued_at });
        }
        let applied = pass.apply(ctx, store)?;
        for mut arming in applied.armings {
            match arming.task.take() {
                Some(task) => self.tasks.insert(arming.id(), task),
                None => self.tasks.remove(&arming.id()),
            };
            timetable.set(arming);
        }
        let (name, report) = (self.view.scope().name(), applied.report);
        if report.has_failed_writes() {
            self.retry.get_or_insert_with(|| Retry::after_failure_at(Instant::now()));
        } else if paths == RelPath::EVERYTHING {
            self.retry = None;
        }
        for change in report.changes.iter().take(LOGGED_ONE_BY_ONE) {
            info!("{name}: {} {} {}: {}", change.action, change.kind, change.name, change.detail);
        }
        if let Some(more) =
            report.changes.len().checked_sub(LOGGED_ONE_BY_ONE).filter(|more| *more > 0)
        {
            info!("{name}: and {}; see `dorkos history`", text::count(more, "more change"));
        }
        let conflicts = report.problems.iter().filter(|problem| problem.kind == Kind::Projection);
        for conflict in conflicts.clone().filter(|conflict| self.told.insert(conflict.path.clone()))
        {
            warn!("{name}: {}: {}", conflict.name, conflict.reason.as_deref().unwrap_or_default());
        }
        if paths == RelPath::EVERYTHING {
            self.told = conflicts.map(|conflict| conflict.path.clone()).collect();
        }
        Ok(report)
    }
}

fn log_diagnostics(diagnostics: &[Diagnostic]) {
    let line = |found: &Diagnostic| {
        format!("{}/{}", found.path.parent().unwrap_or(&found.path).display(), found.summary())
    };
    let (errors, warnings): (Vec<_>, Vec<_>) =
        diagnostics.iter().partition(|found| found.is_error());
    errors.iter().for_each(|found| error!(code = found.code, "{}", line(found)));
    if warnings.len() <= LOGGED_ONE_BY_ONE {
        warnings.iter().for_each(|found| warn!(code = found.code, "{}", line(found)));
    } else {
        warn!("{} in the files; see `dorkos validate`", text::count(warnings.len(), "warning"));
        warnings.iter().for_each(|found| debug!(code = found.code, "{}", line(found)));
    }
}
