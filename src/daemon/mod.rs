//! The long-running process: watches every scope, reconciles what changed, and fires what is due.
//!
//! One thread owns all state and does every pass. The watcher, the control socket and the runs
//! each have threads of their own, and only send it events.

mod answers;
mod chores;
pub mod control;
mod errands;
mod fetcher;
mod handle;
mod log;
mod queue;
mod relay;
mod retry;
mod scopes;
mod watcher;
mod workers;

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use control::{Info, Reply, Request};
use scopes::Scopes;
use tokio::sync::watch;
use tracing::{error, info, warn};
use workers::Workers;

use crate::agent::hosted::Chats;
use crate::context::Context;
use crate::policy::standing;
use crate::policy::{audit, petitions};
use crate::reconcile::needs::Need;
use crate::schedule::{self, runs};
use crate::settings::{Settings, edit};
use crate::source::Scope;
use crate::store::{self, Store};
use crate::{runtime, text};

pub use self::answers::Answerer;
pub use self::handle::{Handle, Live};

/// Timers stand still while the machine sleeps, so the wall clock is read at least this often.
const HEARTBEAT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_secs(2);

enum Event {
    Changed(Vec<PathBuf>),
    EventsLost,
    Asked(Request, tokio::sync::oneshot::Sender<Reply>),
    RunEnded(runs::RunId),
    Fetched(Scope, Result<()>),
    Visit(Box<dyn FnOnce(&mut Daemon) + Send>),
    /// Something has changed that is in no file and not in the database.
    Moved,
    Stop,
}

struct Daemon {
    ctx: Context,
    store: Store,
    log: log::Log,
    /// The project that it was started in, which is watched without being registered.
    started_in: Option<Scope>,
    scopes: Scopes,
    workers: Workers,
    errands: errands::Errands,

    fetcher: fetcher::Fetcher,
    events: mpsc::Sender<Event>,
    info: Arc<Mutex<Info>>,
    next_full_pass: Instant,
    is_ready: bool,
    chats: Arc<Chats>,
    changes: watch::Sender<Context>,
    /// Counts what changes outside the database.
    moves: u64,
    /// That count and the database's own, as they were last announced.
    announced: (u64, store::Progress),
    needs: Option<Arc<[Need]>>,
    relay: relay::Relay,
}

/// Runs until a signal stops it. No other thread may have been started. What `open_doors` returns
/// is dropped at the end.
pub fn run<Doors>(
    ctx: Context,
    started_in: Option<Scope>,
    colour: bool,
    open_doors: impl FnOnce(Handle) -> Result<Doors>,
) -> Result<()> {
    let (events, inbox) = mpsc::channel();
    let stop = events.clone();
    crate::signals::on_stop(move || drop(stop.send(Event::Stop)))?;
    let ctx = Context { is_daemon: true, ..ctx };
    ctx.settings.require_valid()?;
    let _lock = lock_home(&ctx)?;
    edit::set_up_home(&ctx.home)?;
    crate::agent::ensure_dorkbot(&ctx)?;
    let log = log::Log::start(&ctx, colour)?;
    let store = Store::open(&ctx)?;
    petitions::forget_earlier_process(&store)?;
    crate::connections::holds::end_orphans(&ctx, &store, true)?;
    audit::catch_up_on_settings(&ctx, &store)?;
    standing::end_if_unwatched(&ctx, &store)?;
    let info = Arc::new(Mutex::new(Info { pid: std::process::id(), ..Info::default() }));
    let (scopes, workers) = (Scopes::new(events.clone()), Workers::new(events.clone()));
    let moved = events.clone();
    let chats = Chats::new(move || drop(moved.send(Event::Moved)));
    let (changes, watching) = watch::channel(ctx.clone());
    let handle = Handle {
        events: events.clone(),
        changes: watching,
        info: Arc::clone(&info),
        chats: Arc::clone(&chats),
        extensions: Arc::default(),
    };
    let mut daemon = Daemon {
        ctx,
        store,
        log,
        started_in,
        scopes,
        workers,
        errands: Default::default(),
        fetcher: Default::default(),
        events,
        info,
        next_full_pass: Instant::now(),
        is_ready: false,
        chats,
        changes,
        moves: 0,
        announced: Default::default(),
        needs: None,
        relay: relay::Relay::new(handle.clone()),
    };

    daemon.say_hello();
    if crate::telemetry::is_first_run(&daemon.ctx, &daemon.store)? {
        info!("{}", crate::telemetry::NOTICE);
    }
    daemon.follow_settings();
    let socket = control::serve(handle.clone())?;
    let doors = open_doors(handle.clone())?;
    daemon.full_pass();
    chores::start(&handle)?;

    daemon.is_ready = true;
    let count = daemon.scopes.projects().count();
    info!(
        "ready: watching {} and {}, with {}; Ctrl-C stops",
        daemon.ctx.home.root().display(),
        text::count(count, "project"),
        text::count(daemon.scopes.timetable.len(), "live schedule")
    );
    daemon.serve(&inbox);

    drop((socket, inbox, doors));
    std::thread::scope(|threads| {
        threads.spawn(|| daemon.chats.close());
        threads.spawn(|| handle.extensions.stop_all());
        daemon.workers.stop();
        daemon.errands.stop();
    });
    // Other threads never close their connections, and a stopped daemon's state.db should be whole by itself.
    if let Err(error) = daemon.store.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())) {
        warn!("state.db-wal still holds the latest changes: {error}");
    }
    info!("stopped");
    Ok(())
}

fn lock_home(ctx: &Context) -> Result<File> {
    let lock = File::create(ctx.home.private_folder("")?.join("daemon.lock"))?;
    // A child that a killed daemon was just starting holds its locks for a moment longer.
    let since = Instant::now();
    while lock.try_lock().is_err() && since.elapsed() < HEARTBEAT {
        std::thread::sleep(Duration::from_millis(10));
    }
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            let pid = control::info(&ctx.home)
                .map(|info| format!(" (pid {})", info.pid))
                .unwrap_or_default();
            bail!(
                "a daemon is already running on {}{pid}; `dorkos project add` gives it another project",
                ctx.home.root().display()
            )
        }
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

impl Daemon {
    fn say_hello(&self) {
        info!("dorkos {} starting", env!("CARGO_PKG_VERSION"));
        self.ctx.settings.notes.iter().for_each(|note| warn!("{note}"));
        self.ctx
            .settings
            .unused_overrides()
            .for_each(|origin| warn!("a setting from {origin} has no effect in this version"));
        match runtime::locate(&self.ctx, runtime::default_runtime(&self.ctx)) {
            Ok(program) => info!("agents run with {}", program.display()),
            Err(error) => warn!(
                "no agent CLI, so runs on the default runtime will fail, though all else works: {error}"
            ),
        }
        if self.started_in.is_none() && self.ctx.config().projects.is_empty() {
            warn!("there is no project here and none is registered; run `dorkos init` in one");
        }
    }

    fn serve(&mut self, inbox: &Receiver<Event>) {
        let mut next_heartbeat = Instant::now();
        loop {
            self.fire();
            self.announce_changes();
            if let Err(error) = self.relay.staff() {
                error!("cannot start Relay: {error:#}");
            }

            let until_slot = self
                .scopes
                .timetable
                .next_due()
                .into_iter()
                .chain(self.errands.next_due)
                .min()
                .and_then(|slot| slot.duration_since(self.ctx.now()).try_into().ok());
            let wake = [
                self.scopes.next_settled(),
                until_slot.map(|wait: Duration| Instant::now() + wait),
            ];
            let wake = wake.into_iter().flatten().fold(next_heartbeat, Instant::min);
            let first = inbox.recv_timeout(wake.saturating_duration_since(Instant::now())).ok();
            for event in first.into_iter().chain(inbox.try_iter().take(10_000)) {
                match event {
                    Event::Changed(paths) => {
                        paths.iter().for_each(|path| self.scopes.note_change(path))
                    }
                    Event::EventsLost => self.next_full_pass = Instant::now(),
                    // An agent takes a moment to end, and no pass waits for that.
                    Event::Asked(Request::HandOver(id), reply) => {
                        let chats = Arc::clone(&self.chats);
                        std::thread::spawn(move || {
                            chats.hand_over(id);
                            reply.send(Ok(Default::default()))
                        });
                    }
                    Event::Asked(request, reply) => drop(reply.send(self.answer(request))),
                    // How it ended may have paused its task, or ended a pause.
                    Event::RunEnded(run) => self
                        .workers
                        .reap(&self.ctx, &self.store, run)
                        .into_iter()
                        .for_each(|run| self.scopes.look_again(&run.scope(&self.ctx), run.file)),
                    Event::Fetched(scope, fetched) => {
                        self.fetcher.note(&scope, &fetched);
                        self.scopes.look_at_refs(&scope);
                    }
                    Event::Visit(visit) => visit(self),
                    Event::Moved => self.moves += 1,
                    Event::Stop => return,
                }
            }
            if next_heartbeat <= Instant::now() {
                self.scopes.look_for_returns();
                self.scopes.queue_due_loops(&self.ctx, &self.store);
                self.fetcher.start_due(&self.ctx, &self.events);
                next_heartbeat = Instant::now() + HEARTBEAT;
            }
            self.reconcile_settled();
        }
    }

    /// Tells the doors if anything has changed since they were last told.
    fn announce_changes(&mut self) {
        let now = (self.moves, self.store.progress());
        if std::mem::replace(&mut self.announced, now) != now {
            self.needs = None;
            self.changes.send_replace(self.ctx.clone());
            if let Some((home, _)) = self.scopes.all().find(|(view, _)| !view.scope().is_project())
            {
                self.relay.follow(crate::relay::Setup::of(&self.ctx, &home.desired));
            }
        }
    }

    fn reconcile_settled(&mut self) {
        if self.next_full_pass <= Instant::now() {
            self.full_pass();
            return;
        }
        let work = self.scopes.take_settled();
        self.moves += work.len() as u64;
        if work.values().any(queue::Work::touches_settings) && self.reload_settings() {
            self.full_pass();
        } else if !work.is_empty()
            && (self.scopes.reconcile(&self.ctx, &self.store, work).is_err()
                || self.scopes.is_polling())
        {
            self.next_full_pass = self.next_full_pass.min(Instant::now() + POLL);
        }
    }

    /// Reads everything again, which covers whatever events were lost.
    /// A failure is logged where it happens, and tried again soon.
    fn full_pass(&mut self) {
        let _ = self.full_pass_with_report();
    }

    fn full_pass_with_report(&mut self) -> Reply {
        let started = Instant::now();
        self.reload_settings();
        let report = self.scopes.reconcile_all(&self.ctx, &self.store);
        if let Err(error) = schedule::end_orphaned_runs(&self.ctx, &self.store)
            .and_then(|()| crate::agent::chat::end_orphaned(&self.ctx, &self.store))
            .and_then(|()| runs::prune(&self.ctx, &self.store))
            .and_then(|()| crate::relay::prune(&self.ctx, &self.store))
            .and_then(|()| self.errands.tidy(&self.ctx, &self.store))
        {
            error!("cannot tidy the runs: {error:#}");
        }
        // Not at the start, which is to be quick and may follow a restore.
        if self.is_ready
            && let Err(error) = self.store.copy_daily(&self.ctx)
        {
            error!("cannot back the database up: {:#}", store::explain(error, &self.ctx.home));
        }
        // Spaced by their own cost, these passes take a twentieth of a percent of one core.
        let pause =
            (started.elapsed() * 2000).clamp(Duration::from_secs(30), Duration::from_secs(900));
        self.next_full_pass = Instant::now()
            + if report.is_err() || self.scopes.is_polling() {
                POLL.max(started.elapsed() * 10)
            } else {
                pause
            };
        self.publish();
        self.moves += 1;
        report.map_err(|error| format!("{error:#}"))
    }

    /// Returns whether any setting changed. A broken file changes none.
    fn reload_settings(&mut self) -> bool {
        if let Err(error) = standing::follow_settings(&self.ctx, &self.store) {
            error!("standing permissions do not count for now: {error:#}");
        }
        let settings = match Settings::load(&self.ctx.home, self.ctx.settings.inputs.clone()) {
            Ok(settings) if settings.require_valid().is_ok() => settings,
            // The pass over the home folder reports what is wrong with config.json.
            Ok(_) => return false,
            Err(error) => {
                error!("keeping the last good settings: {error:#}");
                return false;
            }
        };
        let changed = settings.keys_changed_from(&self.ctx.settings);
        self.ctx.settings = settings.into();
        if !changed.is_empty() {
            self.log.configure(&self.ctx);
            info!("settings changed: {}", changed.join(", "));
            if let Err(error) = audit::append_settings(
                &self.ctx,
                &self.store,
                &audit::Role::Unknown.into(),
                &changed.join(", "),
                "edited by hand",
            ) {
                error!("cannot audit that: {error:#}");
            }
            self.follow_settings();
        }
        !changed.is_empty()
    }

    fn follow_settings(&mut self) {
        self.scopes.set(&self.ctx, crate::project::scopes(&self.ctx, self.started_in.clone()));
        self.publish();
    }

    fn publish(&self) {
        let mut info = self.info.lock().expect("nothing panics while holding this");
        info.projects = self.scopes.projects().map(|scope| scope.root().to_owned()).collect();
        info.scheduler_enabled = self.ctx.config().scheduler.enabled;
        info.polling = self.scopes.is_polling();
        info.no_agent = runtime::locate(&self.ctx, runtime::default_runtime(&self.ctx))
            .err()
            .map(|error| error.to_string());
    }

    fn answer(&mut self, request: Request) -> Reply {
        let reply = match request {
            Request::Apply => self.full_pass_with_report(),
            Request::Decided => self
                .scopes
                .judge_again(&self.ctx, &self.store)
                .map_err(|error| format!("{error:#}")),
            Request::Queued | Request::Info | Request::HandOver(_) => Ok(Default::default()),
        };
        // Before the reply, so that the next request meets the new settings.
        self.moves += 1;
        self.announce_changes();
        reply
    }

    fn fire(&mut self) {
        self.scopes.answer_commits(&self.store);
        let recorded = self.scopes.timetable.record_due(&self.ctx, &self.store);
        let started = recorded.and_then(|due| {
            if due > 0 {
                tracing::debug!("recorded {}", text::count(due, "due task"));
            }
            self.workers.start_queued(&self.ctx, &self.store, |scope| self.scopes.contains(scope))
        });
        let started = started.and_then(|()| {
            self.errands.start_due(&self.ctx, &self.store, &self.chats, &self.events)
        });
        if let Err(error) = started {
            error!("cannot record or start runs: {:#}", store::explain(error, &self.ctx.home));
            std::thread::sleep(HEARTBEAT);
        }
    }
}
