//! The daemon's picture of each scope, and the passes that keep it applied.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{debug, error, info, warn};

use super::Event;
use super::queue::{Queue, Work};
use super::watcher::{self, Watcher};
use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::policy::View;
use crate::reconcile::{Pass, Report};
use crate::report::Kind;
use crate::schedule::{TaskId, Timetable};
use crate::source::{Desired, RelPath, Scope, Want, state_folder};
use crate::store::Store;
use crate::text;

/// A pass logs this many changes or warnings one by one, and counts the rest.
const LOGGED_ONE_BY_ONE: usize = 25;

struct Watched {
    view: View,
    was_present: bool,
    tasks: HashSet<TaskId>,
    /// The conflicts that were logged, so that each is told once.
    told: HashSet<PathBuf>,
}

pub(super) struct Scopes {
    watched: BTreeMap<Scope, Watched>,
    watcher: Watcher,
    events: Sender<Event>,
    changed: Queue,
    /// A brief absence is part of a save or a checkout, not a deletion, so these wait longer.
    vanished: Queue,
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
            timetable: Timetable::default(),
        }
    }

    pub(super) fn contains(&self, scope: &Scope) -> bool {
        self.watched.contains_key(scope)
    }

    pub(super) fn projects(&self) -> impl Iterator<Item = &Scope> {
        self.watched.keys().filter(|scope| scope.is_project())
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
            watched.tasks.iter().for_each(|task| self.timetable.remove(*task));
        }
        if !dropped.is_empty() {
            self.watcher = Watcher::new(self.events.clone());
        }
        for scope in scopes {
            self.watched.entry(scope).or_insert_with_key(|scope| {
                let view = View::of(ctx, Desired::empty(scope, Want::everything));
                if scope.is_project() {
                    info!("watching {}", scope.root().display());
                }
                Watched { view, was_present: false, tasks: HashSet::new(), told: HashSet::new() }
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
    }

    /// No event tells of a folder that comes back, or of a repository made around one.
    pub(super) fn look_for_returns(&mut self) {
        for (scope, watched) in &self.watched {
            let has_repository =
                || scope.root().ancestors().any(|folder| folder.join(".git").exists());
            if scope.is_present() != watched.was_present {
                *self.changed.entry(scope, Instant::now()) = Work::everything();
            } else if scope.is_project() && watched.view.checkout.is_none() && has_repository() {
                self.changed.entry(scope, Instant::now()).head = true;
            }
        }
    }

    pub(super) fn next_settled(&self) -> Option<Instant> {
        self.changed.settles_at().into_iter().chain(self.vanished.settles_at()).min()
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
            let affected = watched.read(ctx, &mut self.watcher, work);
            match watched.apply(ctx, store, &affected, &mut self.timetable) {
                Ok(applied) => report.extend(applied),
                Err(error) => {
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
            report.extend(watched.apply(ctx, store, RelPath::EVERYTHING, &mut self.timetable)?);
        }
        Ok(report)
    }
}

impl Watched {
    /// Returns the places that need a new plan.
    fn read(&mut self, ctx: &Context, watcher: &mut Watcher, work: Work) -> Vec<RelPath> {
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
            return paths;
        }
        let (was_trusted, revision) = (self.view.trusted, self.view.revision().map(str::to_owned));
        self.view.refresh_checkout(ctx);
        if let Some(checkout) = self.view.checkout.clone() {
            watcher.watch_head(&checkout);
            self.view.refresh_checkout(ctx);
        }
        if let Some(now_at) =
            self.view.revision().filter(|now_at| Some(*now_at) != revision.as_deref())
        {
            info!(revision = now_at, "{} is at {}", scope.name(), &now_at[..8]);
        }
        if was_trusted == self.view.trusted { paths } else { RelPath::EVERYTHING.to_vec() }
    }

    fn apply(
        &mut self,
        ctx: &Context,
        store: &Store,
        paths: &[RelPath],
        timetable: &mut Timetable,
    ) -> Result<Report> {
        let pass = Pass::plan(ctx, store, &self.view, paths)?;
        let pass = if ctx.config().harness.auto_sync { pass } else { pass.without_projections() };
        let applied = pass.apply(ctx, store)?;
        for arming in applied.armings {
            self.tasks.insert(arming.id());
            timetable.set(arming);
        }
        let (name, report) = (self.view.scope().name(), applied.report);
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
