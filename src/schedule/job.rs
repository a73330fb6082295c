//! One run, from the queue to its recorded result.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow};

use super::runs::{self, Run, RunId, Status, Trigger};
use super::task::{Judge, Task};
use crate::context::Context;
use crate::policy::{View, startup};
use crate::report::State;
use crate::runtime::agent::{self, Persona};
use crate::runtime::{self, Access, Details, Ending, Turn, process, prompt};
use crate::source::{Desired, RelPath, layout};
use crate::spec::task::TaskSpec;
use crate::store::Store;

/// How a run ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<String>,
    pub details: Details,
}

impl Outcome {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: Some(reason.into()), details: Details::default() }
    }
}

/// A run that this process has taken. Its lock shows others that the owner lives.
pub struct Started {
    pub run: Run,
    token: String,
    records: PathBuf,
    _lock: File,
}

impl Started {
    /// `None` if the run is no longer queued.
    pub fn take(ctx: &Context, store: &Store, run: Run) -> Result<Option<Self>> {
        let token = ulid::Ulid::generate().to_string();
        store.atomically(|| {
            if !runs::start(store, run.id, &token, ctx.now())? {
                return Ok(None);
            }
            let records = ctx.home.private_folder(run.id.folder())?;
            let lock = File::open(&records)?;
            lock.lock()?;
            Ok(Some(Self { run, token, records, _lock: lock }))
        })
    }

    /// Queues a run and takes it in one step, so that no daemon takes it first.
    pub fn now(ctx: &Context, store: &Store, task: &Task) -> Result<Self> {
        store.atomically(|| {
            let run = runs::get(store, super::request_run(store, task)?)?;
            run.map(|run| Self::take(ctx, store, run))
                .transpose()?
                .flatten()
                .context("the run was not saved")
        })
    }

    /// Checks the task once more against its files as they are now, hands it to `work`, and
    /// records the result, whatever it is.
    pub fn perform(
        self,
        ctx: &Context,
        store: &Store,
        stop: &AtomicBool,
        work: impl FnOnce(&Job<'_>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let outcome = match Job::prepare(ctx, store, &self, stop) {
            Ok(Ok(job)) => work(&job),
            Ok(Err(obstacle)) => Ok(Outcome::new(Status::Skipped, obstacle)),
            Err(error) => Err(error),
        };
        let outcome =
            outcome.unwrap_or_else(|error| Outcome::new(Status::Failed, format!("{error:#}")));
        runs::finish(store, self.run.id, &outcome, ctx.now())?;
        Ok(outcome)
    }
}

/// A started run whose task is approved exactly as it was just read.
pub struct Job<'a> {
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub view: View,
    pub task: Task,
    pub prompt: String,
    spec: std::sync::Arc<TaskSpec>,
    persona: Persona,
    started: &'a Started,
    since: Instant,
    stop: &'a AtomicBool,
}

impl<'a> Job<'a> {
    fn prepare(
        ctx: &'a Context,
        store: &'a Store,
        started: &'a Started,
        stop: &'a AtomicBool,
    ) -> Result<Result<Self, String>> {
        let run = &started.run;
        let mut desired = Desired::empty(&run.scope(ctx), super::wants);
        let others = agent::FILES.into_iter().chain(layout::FLOW_CONFIG_FOLDERS).map(RelPath::new);
        desired.refresh(&others.chain([run.file.clone()]).collect::<Vec<_>>());
        let view = View::of(ctx, desired);
        let Some(file) = view.desired.get(run.file.as_str()).filter(|file| file.is_task) else {
            return Ok(Err("it is no longer a task".into()));
        };
        let task = Judge::new(ctx, store, &view)?.task(&run.file, file)?;
        let switched_off = task
            .reason
            .clone()
            .filter(|_| run.trigger == Trigger::Schedule && task.state != State::Active);
        if let Some(obstacle) = task.obstacle.clone().or(switched_off) {
            return Ok(Err(obstacle));
        }
        let (spec, full) =
            (task.spec.clone().context("a task with no obstacle has a spec")?, task.read()?);
        if full.skill.task.is_none_or(|reread| reread.digest != spec.digest) {
            return Ok(Err("its file changed as the run was starting".into()));
        }
        let persona = Persona::of(&view.desired).map_err(|fault| anyhow!(fault))?;
        Ok(Ok(Self {
            ctx,
            store,
            view,
            task,
            prompt: full.prompt,
            spec,
            persona,
            started,
            since: Instant::now(),
            stop,
        }))
    }

    pub fn id(&self) -> RunId {
        self.started.run.id
    }

    /// Fails if no agent could be started in `folder`.
    pub fn check_agent(&self, folder: &Path) -> Result<()> {
        runtime::locate(self.ctx, self.persona.engine(self.ctx, &self.spec)?.runtime)?;
        startup::hold(self.store, &self.view, folder)?
            .map_or(Ok(()), |(_, reason)| Err(anyhow!(reason)))
    }

    /// Sends the task's own prompt to its agent.
    pub fn run_prompt(&self) -> Result<Outcome> {
        if self.prompt.is_empty() {
            return Ok(Outcome::new(Status::Skipped, "the task has no prompt"));
        }
        // A task of the home folder gets a folder of its own, away from the settings.
        let scope = self.view.scope();
        let folder = if scope.is_project() {
            scope.root().to_owned()
        } else {
            self.ctx.home.private_folder("agents/dorkbot")?
        };
        self.run_agent(&folder, self.prompt.clone())
    }

    /// Runs the task's agent in `folder`, with the task's access and within its time limit.
    pub fn run_agent(&self, folder: &Path, prompt: String) -> Result<Outcome> {
        self.check_agent(folder)?;
        let turn = Turn {
            engine: self.persona.engine(self.ctx, &self.spec)?,
            access: Access::for_task(&self.spec),
            folder: folder.to_owned(),
            system_prompt: prompt::system_prompt(&self.persona),
            prompt,
            token: self.started.token.clone(),
            records: self.started.records.clone(),
        };
        let limit = self.spec.max_runtime;
        let should_stop = || {
            if self.stop.load(Ordering::Relaxed) {
                Some(Outcome::new(Status::Cancelled, "dorkos was stopped"))
            } else {
                (self.since.elapsed() > limit.unsigned_abs()).then(|| {
                    Outcome::new(Status::Failed, format!("it passed its max-runtime of {limit:#}"))
                })
            }
        };
        let (ending, details) = runtime::run(self.ctx, &turn, &should_stop)?;
        let outcome = match ending {
            Ending::Answered => {
                Outcome { status: Status::Completed, reason: None, details: Details::default() }
            }
            Ending::Refused(actions) => Outcome::new(
                Status::NeedsAttention,
                format!(
                    "refused, with nobody to ask: {}; allow it under `allowed-tools`",
                    actions.join(", ")
                ),
            ),
            Ending::Failed(error) => Outcome::new(Status::Failed, error),
            Ending::Stopped(outcome) => outcome,
        };
        Ok(Outcome { details, ..outcome })
    }
}

/// Finds the runs whose owner died, ends what they left running, and marks them.
pub fn end_orphaned_runs(ctx: &Context, store: &Store) -> Result<()> {
    for (id, token) in runs::running(store)? {
        if !runs::has_owner(ctx, id) {
            process::end_marked(&token);
            runs::finish(
                store,
                id,
                &Outcome::new(Status::Failed, "dorkos was killed during this run"),
                ctx.now(),
            )?;
        }
    }
    Ok(())
}
