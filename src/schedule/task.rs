//! A declared task, and where it stands.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::context::Context;
use crate::diagnostic::Invalid;
use crate::policy::approval::{self, Request, SubjectKind, Verdict};
use crate::policy::{View, startup};
use crate::report::{Kind, Resource, State};
use crate::runtime::Access;
use crate::runtime::persona::{self, Persona};
use crate::source::desired::{self, File};
use crate::source::{RelPath, Scope, Tree, Want, files, layout};
use crate::spec::agent::RuntimeId;
use crate::spec::cadence::{self, Cadence};
use crate::spec::document::Document;
use crate::spec::flow::{FlowConfig, Seat};
use crate::spec::skill::{self, FullSkill, Place};
use crate::spec::task::{TaskSpec, Workspace};
use crate::spec::{FileKind, Spec};
use crate::store::Store;

/// A task's row in the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub i64);

/// The files that decide where tasks stand.
pub fn wants(kind: FileKind) -> Want {
    if matches!(kind, FileKind::Skill | FileKind::Task | FileKind::FlowConfig | FileKind::Workflow)
    {
        Want::Content
    } else {
        persona::wants(kind)
    }
}

#[derive(Debug, Clone)]
pub struct Task {
    pub scope: Scope,
    pub file: RelPath,
    /// Where that file is read from.
    pub tree: Tree,
    /// Absent if the file is broken or gone.
    pub spec: Option<Arc<TaskSpec>>,
    pub state: State,
    pub reason: Option<String>,
    /// Why it cannot run even when asked for by name.
    pub obstacle: Option<String>,
    /// Whether this version has had neither a yes nor a no.
    pub undecided: bool,
    /// Whether its `runs-on` is not among this machine's labels.
    pub is_elsewhere: bool,
    /// Whether it was paused for failing.
    pub is_failing: bool,
    /// What it would run on, if that is known.
    pub runtime: Option<RuntimeId>,
    /// Whether the person has granted this version the never-ask level that it asks for.
    pub is_full: bool,
    /// For flow's task, its dials.
    pub dials: Option<Arc<FlowConfig>>,
}

impl Task {
    pub fn name(&self) -> &str {
        layout::skill_name(&self.file)
    }

    pub fn path(&self) -> PathBuf {
        self.scope.path(&self.file)
    }

    /// The name that no other project's or plugin's task has.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.scope.name(), layout::qualified_skill_name(&self.file))
    }

    /// Whether `name`, `pkg__name`, either after `project/`, or the file's path picks this task.
    pub fn answers_to(&self, selector: &str) -> bool {
        let bare = selector
            .strip_prefix(self.scope.name())
            .and_then(|rest| rest.strip_prefix('/'))
            .unwrap_or(selector);
        bare == self.name()
            || bare == layout::qualified_skill_name(&self.file)
            || self.path().as_os_str() == selector
    }

    /// Whether the built-in flow engine runs it, rather than a model.
    pub fn is_flow(&self) -> bool {
        self.file.as_str() == layout::FLOW_TASK
    }

    /// Whether it is flow's, with loops that keep their own time instead of its cron's.
    pub fn has_own_clock(&self) -> bool {
        self.dials.as_ref().is_some_and(|dials| dials.autonomy.seat == Seat::Daemon)
    }

    pub fn cadence(&self) -> Option<Cadence> {
        self.spec.as_ref().filter(|_| !self.has_own_clock())?.cadence()
    }

    pub fn cron(&self) -> Option<&str> {
        Some(self.spec.as_ref().filter(|_| !self.has_own_clock())?.cron.as_ref()?.as_str())
    }

    pub fn timezone(&self) -> Option<&str> {
        self.spec.as_ref().map(|spec| cadence::zone_name(&spec.zone))
    }

    pub fn schedule_in_words(&self) -> String {
        self.spec
            .as_ref()
            .map(|spec| {
                if self.has_own_clock() {
                    "Each loop on its own interval".into()
                } else {
                    spec.in_words()
                }
            })
            .unwrap_or_default()
    }

    pub fn resource(&self) -> Resource {
        Resource::new(Kind::Task, self.name(), self.path(), self.state, self.reason.clone())
    }

    /// Reads the file again, with its prompt.
    pub fn read(&self) -> Result<FullSkill> {
        let path = self.path();
        let text = self
            .tree
            .text(&path)
            .map_err(|error| Invalid(vec![desired::unreadable(&path, &error)]))?;
        let text = text.ok_or_else(|| anyhow::anyhow!("{} is gone", path.display()))?;
        let place = if self.file.parent().parent().name() == "tasks" {
            Place::Tasks
        } else {
            Place::Skills
        };
        let mut full =
            Document::load(&path, &text, |doc| skill::read_full(doc, place)).into_result()?;
        full.approved_text.extend(self.dials.as_ref().and_then(|dials| dials.approved_text()));
        Ok(full)
    }

    /// What approving the task, as its file now stands, would allow.
    pub fn request(&self) -> Result<Request> {
        let full = self.read()?;
        let current = Self { spec: full.skill.task, ..self.clone() };
        let spec = current
            .spec
            .as_ref()
            .ok_or_else(|| anyhow::anyhow!("`{}` is no longer a task", self.name()))?;
        let access = Access::for_task(spec, self.is_full)
            .in_words(spec.choice.runtime.or(self.runtime).unwrap_or(RuntimeId::ClaudeCode));
        let mut summary = vec![current.schedule_in_words(), access];
        summary.extend(
            spec.when
                .iter()
                .map(|check| format!("first runs `{check}` as you, outside any sandbox")),
        );
        summary.extend(
            (spec.workspace == Workspace::Worktree).then(|| "works on a branch of its own".into()),
        );
        summary.extend(
            self.is_flow().then(|| "each tick starts agents on the tracker's items".into()),
        );
        let check = self.dials.as_ref().and_then(|dials| dials.ci.command.as_ref());
        summary.extend(
            check.map(|check| {
                format!("checks their work with `{check}`, as you, outside any sandbox")
            }),
        );
        summary.extend(
            (!spec.enabled)
                .then(|| "switched off for now, and switching it on will not ask again".into()),
        );
        let (name, subject) = (self.name().into(), self.path());
        Ok(Request {
            kind: SubjectKind::Task,
            name,
            subject,
            summary: summary.join("; "),
            content: full.approved_text,
        })
    }
}

/// Works out where the tasks of one scope stand.
pub(super) struct Judge<'a> {
    ctx: &'a Context,
    store: &'a Store,
    view: &'a View,
    /// The scope's agent, or what holds every task here.
    persona: Result<Persona, (State, String)>,
    /// What holds the tasks of each runtime.
    startup: HashMap<RuntimeId, (State, String)>,
    pauses: HashMap<String, String>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(ctx: &'a Context, store: &'a Store, view: &'a View) -> Result<Self> {
        let root = view.scope().root();
        // A checkout that we keep lies in the home folder, wherever the boundary is.
        let boundary = ctx
            .config()
            .server
            .boundary
            .as_ref()
            .map(|path| files::resolve(&ctx.env().expand(path)));
        let persona = match boundary.filter(|boundary| {
            view.scope().is_project()
                && !root.starts_with(boundary)
                && !root.starts_with(ctx.home.root().join("checkouts"))
        }) {
            Some(boundary) => Err((
                State::Paused,
                format!("the project lies outside server.boundary, {}", boundary.display()),
            )),
            None => Persona::of(ctx, view.declared()).map_err(|fault| (State::Invalid, fault)),
        };
        let mut startup = HashMap::new();
        for runtime in RuntimeId::ALL.iter().copied() {
            startup.extend(startup::hold(store, view, root, runtime)?.map(|hold| (runtime, hold)));
        }
        Ok(Self {
            ctx,
            store,
            view,
            persona,
            startup,
            pauses: super::health::pauses(store, view.scope())?,
        })
    }

    pub(super) fn task(&self, path: &RelPath, file: &File) -> Result<Task> {
        let spec = match file.spec() {
            Some(Spec::Skill(skill)) => skill.task.clone(),
            _ => None,
        };
        let (scope, file_path) = (self.view.scope().clone(), path.clone());
        let mut task = Task {
            scope,
            file: file_path,
            tree: self.view.declared().tree.clone(),
            spec,
            state: State::Invalid,
            reason: None,
            obstacle: None,
            undecided: false,
            is_elsewhere: false,
            is_failing: false,
            runtime: None,
            is_full: false,
            dials: None,
        };
        task.dials = task.is_flow().then(|| self.view.flow_config().ok().map(Arc::new)).flatten();
        if let Some((spec, full)) =
            task.spec.as_deref().zip(task.dials.as_ref().and_then(|_| task.read().ok()))
        {
            task.spec = Some(
                TaskSpec { digest: crate::text::Digest::of(full.approved_text), ..spec.clone() }
                    .into(),
            );
        }
        let Some(spec) = task.spec.clone() else {
            task.reason = file.loaded.fault();
            task.obstacle = task.reason.clone();
            return Ok(task);
        };
        task.runtime = self
            .persona
            .as_ref()
            .ok()
            .and_then(|persona| persona.engine(self.ctx, &spec.choice).ok())
            .map(|engine| engine.runtime);
        let verdict = approval::verdict(
            self.store,
            self.view.trusts(&spec.digest),
            &task.path(),
            &spec.digest,
        )?;
        let hold = match verdict {
            None => Some((
                State::PendingApproval,
                format!("this version waits for approval; run `dorkos approve {}`", task.name()),
            )),
            Some(Verdict::Denied) => Some((
                State::Disabled,
                format!(
                    "you denied this version; edit it, or run `dorkos approve {}`",
                    task.name()
                ),
            )),
            Some(Verdict::Approved) => self.hold_on(&task, &spec),
        };
        let elsewhere = spec
            .runs_on
            .as_ref()
            .filter(|label| !self.ctx.config().scheduler.labels.contains(label));
        (task.undecided, task.is_elsewhere) = (verdict.is_none(), elsewhere.is_some());
        task.is_full = spec.asks_for_full()
            && approval::has_full_grant(self.ctx, self.store, &task.path(), &spec.digest)?;
        task.obstacle = hold.as_ref().map(|(_, reason)| reason.clone());
        task.is_failing =
            self.pauses.get(path.as_str()).is_some_and(|why| why != super::health::BY_PERSON);
        let pause = self
            .pauses
            .get(path.as_str())
            .map(|why| format!("{why}; run `dorkos task resume {}`", task.name()));
        (task.state, task.reason) = match hold {
            _ if pause.is_some() => (State::Paused, pause),
            _ if let Some(label) = elsewhere => (
                State::Disabled,
                Some(format!(
                    "it runs on `{label}`, which is not in this machine's scheduler.labels"
                )),
            ),
            Some((_, reason)) if !spec.enabled => {
                (State::Disabled, Some(format!("`enabled` is false; also, {reason}")))
            }
            None if !spec.enabled => (State::Disabled, Some("`enabled` is false".into())),
            Some((state, reason)) => (state, Some(reason)),
            None if !self.ctx.config().scheduler.enabled => {
                (State::Paused, Some("the scheduler is off (scheduler.enabled)".into()))
            }
            None => (
                State::Active,
                task.runtime
                    .and_then(|runtime| Access::for_task(&spec, task.is_full).caveat(runtime)),
            ),
        };
        Ok(task)
    }

    /// What, besides its own approval, keeps a task from running.
    fn hold_on(&self, task: &Task, spec: &TaskSpec) -> Option<(State, String)> {
        let persona = match &self.persona {
            Ok(persona) => persona,
            Err(hold) => return Some(hold.clone()),
        };
        let dials_fault = || {
            self.view
                .flow_config()
                .err()
                .map(|invalid| format!("flow's dials do not load: {invalid}"))
        };
        let fault = persona
            .engine(self.ctx, &spec.choice)
            .err()
            .map(|error| error.to_string())
            .or_else(|| task.is_flow().then(dials_fault)?)
            .or_else(|| {
                let needs_git = (spec.workspace == Workspace::Worktree)
                    .then_some("`workspace: worktree`")
                    .or(spec.on_commit.as_ref().map(|_| "`on: commit`"));
                needs_git
                    .filter(|_| self.view.checkout.is_none())
                    .map(|key| format!("{key} needs a project under git"))
            })
            .or_else(|| {
                let off =
                    task.runtime.filter(|runtime| !crate::runtime::is_enabled(self.ctx, *runtime));
                off.map(|runtime| format!("runtimes.{runtime}.enabled is false"))
            });
        fault
            .map(|fault| (State::Invalid, fault))
            .or_else(|| self.startup.get(&task.runtime?).cloned())
    }
}
