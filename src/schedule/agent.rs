//! The agents and commands that a run starts.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::runs::{self, Outcome, Status};
use super::{Job, commits};
use crate::policy::startup;
use crate::runtime::event::{Event, Usage};
use crate::runtime::process::{Process, Read};
use crate::runtime::{self, Access, Details, Ending, Host, Question, Session, Setup, prompt};
use crate::store::Store;

/// How much of the end of a command's output is kept for whoever must mend it.
const OUTPUT_CHARS: usize = 6000;

/// One line of work within a run, with processes and records of its own. A tick has one for each item.
pub struct Hand<'a> {
    pub job: &'a Job<'a>,
    pub store: &'a Store,
    /// The run's token, or that with `.N` after it.
    pub token: String,
    pub(super) records: PathBuf,
    /// What `max-runtime` counts from.
    pub since: Instant,
}

/// One turn of an agent.
pub struct Assignment<'a> {
    pub folder: &'a Path,
    pub prompt: &'a str,
    pub resume: Option<Details>,
    /// Whether it may only look, whatever the task allows.
    pub reads_only: bool,
}

/// Shown how the work stands, many times a second. It can end it.
pub type Watch<'a> = &'a mut dyn FnMut(&Details) -> Option<Outcome>;

/// How a command ended.
pub struct Ran {
    pub code: Option<i32>,
    /// Its exit status, in words.
    pub ending: String,
    pub output: String,
}

impl Hand<'_> {
    fn setup(&self, folder: &Path) -> Result<Setup> {
        let Job { ctx, persona, engine, spec, task, .. } = self.job;
        Ok(Setup {
            engine: engine.clone(),
            access: Access::for_task(spec, task.is_full),
            folder: folder.to_owned(),
            system_prompt: prompt::system_prompt(ctx, persona, engine, folder, false),
            servers: persona.servers(ctx)?,
            attended: false,
            resume: None,
            token: self.token.clone(),
            records: self.records.clone(),
            transcript: ctx.home.root().join(self.job.id().folder()),
            outsider: None,
            committer: spec.on_commit.as_ref().map(|_| commits::committer(task.name())),
        })
    }

    /// Why the work must end now, if it must.
    pub fn interruption(&self, used: &Usage) -> Option<Outcome> {
        let (limit, budget) = (
            self.job.spec.max_runtime,
            self.job.spec.budget.filter(|budget| used.tokens() > *budget),
        );
        if self.job.owner.stop.load(Ordering::Relaxed) {
            Some(Outcome::new(Status::Cancelled, runs::STOPPED))
        } else if runs::is_cancel_requested(self.store, self.job.id()) {
            Some(Outcome::new(Status::Cancelled, runs::CANCELLED))
        } else if self.since.elapsed() > limit.unsigned_abs() {
            Some(Outcome::new(Status::Failed, format!("it passed its max-runtime of {limit:#}")))
        } else {
            budget.map(|budget| {
                Outcome::new(Status::Failed, format!("it passed its budget of {budget} tokens"))
            })
        }
    }

    /// Runs an approved shell command with the agent's environment, unless it is ended first.
    pub fn shell(
        &self,
        folder: &Path,
        script: &str,
        log: &str,
        watch: Watch<'_>,
    ) -> Result<Result<Ran, Outcome>> {
        let (log, mut command) = (self.records.join(log), Command::new("/bin/sh"));
        command
            .args(["-c", &format!("exec >&2\n{script}")])
            .current_dir(folder)
            .stderr(File::create(&log)?);
        command.env_clear().envs(self.setup(folder)?.environment(self.job.ctx).iter());
        let mut process = Process::spawn(command, &self.token)?;
        process.close_input();
        loop {
            let has_ended = matches!(process.read(), Read::Ended);
            if let Some(stopped) =
                self.interruption(&Usage::default()).or_else(|| watch(&Details::default()))
            {
                return Ok(Err(stopped));
            }
            if has_ended {
                break;
            }
        }
        let said = std::fs::read(log)?;
        let output = self.job.ctx.settings.secrets().hide_values(&String::from_utf8_lossy(
            &said[said.len().saturating_sub(OUTPUT_CHARS)..],
        ));
        Ok(Ok(Ran { code: process.exit_code(), ending: process.end(), output }))
    }

    /// Runs the `when` check, and says how the run ends if it goes no further.
    pub fn gate(&self, folder: &Path) -> Result<Option<Outcome>> {
        let Some(check) = &self.job.spec.when else {
            return Ok(self.interruption(&Usage::default()));
        };
        Ok(match self.shell(folder, check, "when.log", &mut |_| None)? {
            Err(stopped) => Some(stopped),
            Ok(Ran { code: Some(0), .. }) => None,
            Ok(Ran { code: Some(1), .. }) => {
                Some(Outcome::new(Status::Skipped, runs::NOTHING_TO_DO))
            }
            // A check that is broken must not pass for a quiet night.
            Ok(Ran { ending, output, .. }) => Some(Outcome::new(
                Status::Failed,
                crate::text::one_line(&format!("its `when` check failed ({ending}) {output}"), 400),
            )),
        })
    }

    /// Fails if no agent could be started in `folder`.
    pub fn check_agent(&self, folder: &Path) -> Result<()> {
        let Job { ctx, view, engine, .. } = self.job;
        runtime::locate(ctx, engine.runtime)?;
        startup::hold(self.store, view, folder, engine.runtime)?
            .map_or(Ok(()), |(_, reason)| Err(anyhow!(reason)))
    }

    /// Runs the task's agent, with the task's access and within its limits.
    pub fn run_agent(&self, assignment: Assignment<'_>, watch: Watch<'_>) -> Result<Outcome> {
        self.check_agent(assignment.folder)?;
        let mut setup = Setup { resume: assignment.resume, ..self.setup(assignment.folder)? };
        if assignment.reads_only {
            setup.access = setup.access.reading_only();
        }
        let access = setup.access.clone();
        let (ending, details) = Session::open(self.job.ctx, setup)?
            .turn(assignment.prompt, &mut Unattended(self, watch))?;
        let outcome = match ending {
            Ending::Answered => Outcome { reason: None, ..Outcome::new(Status::Completed, "") },
            Ending::Refused(actions) => {
                let listed =
                    actions.iter().take(3).map(|(action, guards_reason)| match guards_reason {
                        Some(reason) => format!("{action}, by the guard: {reason}"),
                        None => format!(
                            "{action}, which {} would allow",
                            access.remedy(action, self.job.engine.runtime)
                        ),
                    });
                Outcome::new(
                    Status::NeedsAttention,
                    format!(
                        "refused, with nobody to ask: {}",
                        listed.collect::<Vec<_>>().join("; ")
                    ),
                )
            }
            Ending::Failed(failure) => Outcome {
                cause: Some(failure.cause),
                ..Outcome::new(Status::Failed, failure.message)
            },
            Ending::Stopped(outcome) => outcome,
        };
        Ok(Outcome { details, ..outcome })
    }
}

struct Unattended<'a, 'w>(&'a Hand<'a>, Watch<'w>);

impl Host for Unattended<'_, '_> {
    type Stop = Outcome;

    fn observe(&mut self, event: &Event) {
        (self.0.job.owner.observe)(event);
    }

    fn allows(&mut self, _: &Question<'_>) -> bool {
        false
    }

    fn should_stop(&mut self, so_far: &Details) -> Option<Outcome> {
        (self.1)(so_far).or_else(|| self.0.interruption(&so_far.usage))
    }
}
