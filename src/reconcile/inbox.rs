//! What waits for the person's yes or no.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Workspace;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::approval::{self, Request, SubjectKind, Verdict};
use crate::policy::{Actor, View, petitions, startup};
use crate::schedule::{self, Task};
use crate::source::{Scope, Want};
use crate::spec::FileKind;
use crate::store::Store;
use crate::{harness, secret, text};

/// One entry, as it is shown.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Entry {
    pub id: String,
    pub kind: SubjectKind,
    pub subject: String,
    pub summary: String,
    pub path: PathBuf,
    pub digest: text::Digest,
    /// Against what was last approved, or all of it if nothing was.
    pub diff: String,
}

/// Something that can be approved, decided or not.
#[derive(Clone)]
pub struct Subject {
    scope: Scope,
    task: Option<Task>,
    pub request: Request,
    pub(super) undecided: bool,
    /// It is an extension that a yes would also switch on.
    pub(super) is_off: bool,
}

impl Subject {
    /// Fails if its file is broken, or broke just now.
    pub fn of_task(task: Task) -> Result<Self> {
        Ok(Self {
            scope: task.scope.clone(),
            undecided: task.undecided,
            request: task.request()?,
            task: Some(task),
            is_off: false,
        })
    }

    /// Whether it is a task whose file asks for the never-ask level.
    pub fn asks_for_full(&self) -> bool {
        self.task
            .as_ref()
            .and_then(|task| task.spec.as_ref())
            .is_some_and(|spec| spec.asks_for_full())
    }

    fn answers_to(&self, selector: &str) -> bool {
        let by_name = match &self.task {
            Some(task) => task.answers_to(selector),
            None => {
                selector == self.request.name
                    || selector == format!("{}/{}", self.scope.name(), self.request.name)
            }
        };
        by_name || selector == self.request.id()
    }

    /// Going on without the guard, or switching an extension on, is never part of a yes to everything.
    pub fn must_be_named(&self) -> bool {
        self.request.kind == SubjectKind::Guard || self.is_off
    }

    /// Nobody can say yes to it for the person.
    pub fn is_persons_alone(&self) -> bool {
        matches!(self.request.kind, SubjectKind::Guard | SubjectKind::Extension)
    }

    pub fn entry(&self, store: &Store) -> Result<Entry> {
        entry(store, &self.request)
    }
}

pub fn entry(store: &Store, request: &Request) -> Result<Entry> {
    let approved = approval::last_approved(store, &request.subject)?
        .filter(|_| !request.kind.is_petition())
        .unwrap_or_default();
    let [old, new] = [&approved, &request.content].map(|text| {
        if request.kind == SubjectKind::Task { text.clone() } else { secret::mask_for_review(text) }
    });
    Ok(Entry {
        id: request.id(),
        kind: request.kind,
        subject: request.name.clone(),
        summary: request.summary.clone(),
        path: request.subject.clone(),
        digest: request.digest(),
        diff: text::diff(&old, &new),
    })
}

/// Records one answer for all of `subjects`, and returns what was answered.
pub fn decide(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    subjects: &[Subject],
    verdict: Verdict,
) -> Result<Vec<Entry>> {
    let decide = |subject: &Subject| {
        let entry = subject.entry(store)?;
        approval::decide(ctx, store, actor, &subject.request, verdict).map(|()| entry)
    };
    let extensions =
        || subjects.iter().filter(|subject| subject.request.kind == SubjectKind::Extension);
    extensions().try_for_each(|_| actor.require(crate::policy::Operation::ChangeExtensions))?;
    let entries = store.atomically(|| subjects.iter().map(decide).collect())?;
    extensions().try_for_each(|subject| {
        crate::extensions::choices::follow_verdict(
            ctx,
            store,
            actor,
            &subject.request.name,
            verdict,
        )
    })?;
    Ok(entries)
}

/// Approves tasks with the never-ask level that their files ask for.
pub fn grant_full(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    subjects: &[Subject],
) -> Result<Vec<Entry>> {
    let grant = |subject: &Subject| {
        let Some(task) = subject.task.as_ref().filter(|_| subject.asks_for_full()) else {
            refuse!(
                "`{}` does not ask for the never-ask level; give a task `permissions: bypassPermissions`, or leave --full out",
                subject.request.name
            )
        };
        let request = Request {
            summary: Task { is_full: true, ..task.clone() }.request()?.summary,
            ..subject.request.clone()
        };
        let entry = entry(store, &request)?;
        approval::grant_full(ctx, store, actor, &request).map(|()| entry)
    };
    store.atomically(|| subjects.iter().map(grant).collect())
}

fn wants(kind: FileKind) -> Want {
    if schedule::wants(kind) == Want::Content { Want::Content } else { harness::wants(kind) }
}

/// What belongs to no project: what no file asks for, and connections.
pub(super) fn of_home(ctx: &Context, store: &Store) -> Result<Vec<Subject>> {
    let petitions = petitions::all(ctx, store)?
        .into_iter()
        .map(|(request, verdict)| (request, verdict.is_none()));
    let subject = |(request, undecided)| Subject {
        scope: ctx.home.scope(),
        task: None,
        request,
        undecided,
        is_off: false,
    };
    Ok(petitions.chain(crate::connections::approvals(ctx, store)?).map(subject).collect())
}

pub(super) fn of_extensions<'a>(
    ctx: &Context,
    store: &Store,
    scopes: impl IntoIterator<Item = &'a Scope>,
) -> Result<Vec<Subject>> {
    let subject = |one: crate::extensions::Extension| {
        let (undecided, is_off) = (one.standing.waits(), !one.is_switched_on);
        Some(Subject {
            scope: ctx.home.scope(),
            task: None,
            request: one.request?,
            undecided,
            is_off,
        })
    };
    Ok(crate::extensions::all(ctx, store, scopes)?.into_iter().filter_map(subject).collect())
}

/// Adds the hooks and servers of a scope's plugins, and those of its own that its `tasks` would start.
pub(super) fn add_code<'a>(
    store: &Store,
    view: &View,
    tasks: impl Iterator<Item = &'a Task>,
    subjects: &mut Vec<Subject>,
) -> Result<()> {
    // Where nothing runs unattended, a project's hooks are between the person and their agent CLI.
    let runtimes: std::collections::BTreeSet<_> = tasks.filter_map(|task| task.runtime).collect();
    let startup = runtimes.into_iter().flat_map(|runtime| startup::requests(view, runtime));
    for request in startup.chain(harness::plugin_requests(&view.desired)) {
        let trusted = if request.kind == SubjectKind::Plugin {
            view.trusts_working_tree
        } else {
            view.trusted
        };
        let undecided =
            approval::verdict(store, trusted, &request.subject, &request.digest())?.is_none();
        // Projects in one repository share the files at its top.
        if !subjects.iter().any(|listed| listed.request.subject == request.subject) {
            subjects.push(Subject {
                scope: view.scope().clone(),
                task: None,
                request,
                undecided,
                is_off: false,
            });
        }
    }
    Ok(())
}

fn subjects(workspace: &Workspace<'_>, with_decided: bool) -> Result<Vec<Subject>> {
    let mut subjects = of_home(workspace.ctx, &workspace.store)?;
    subjects.extend(of_extensions(workspace.ctx, &workspace.store, &workspace.scopes)?);
    for view in workspace.views(wants) {
        let view = view?;
        let tasks = workspace.tasks_in(&view)?;
        add_code(&workspace.store, &view, tasks.iter(), &mut subjects)?;
        subjects.extend(
            tasks
                .into_iter()
                .filter(|task| task.undecided || with_decided)
                .flat_map(Subject::of_task),
        );
    }
    subjects.retain(|subject| subject.undecided || with_decided);
    // What is switched off can wait, so it comes last.
    subjects.sort_by_key(|subject| {
        subject.task.as_ref().and_then(|task| task.spec.as_ref()).is_some_and(|spec| !spec.enabled)
    });
    Ok(subjects)
}

/// What has had no answer.
pub struct Waiting {
    pub here: Vec<Subject>,
    /// The names of tasks for other machines. Nothing here waits for those.
    pub elsewhere: Vec<String>,
}

pub fn waiting(workspace: &Workspace<'_>) -> Result<Waiting> {
    let (elsewhere, here): (Vec<_>, _) = subjects(workspace, false)?
        .into_iter()
        .partition(|subject| subject.task.as_ref().is_some_and(|task| task.is_elsewhere));
    Ok(Waiting {
        here,
        elsewhere: elsewhere.into_iter().map(|subject| subject.request.name).collect(),
    })
}

/// The subjects with these ids or names. An earlier answer can be changed this way.
pub fn select(workspace: &Workspace<'_>, selectors: &[String]) -> Result<Vec<Subject>> {
    let all = subjects(workspace, true)?;
    let mut picked = Vec::new();
    for selector in selectors {
        let mut matching: Vec<_> =
            all.iter().enumerate().filter(|(_, subject)| subject.answers_to(selector)).collect();
        workspace.prefer_current(&mut matching, |(_, subject)| &subject.scope);
        match matching[..] {
            [(index, _)] => picked.push(index),
            [] => bail!(
                "nothing that loads has the id or name `{selector}`; an id changes with its file, so look at `dorkos inbox` again"
            ),
            _ => {
                let ids: Vec<_> = matching
                    .iter()
                    .map(|(_, subject)| {
                        format!("{} ({})", subject.request.id(), subject.request.subject.display())
                    })
                    .collect();
                bail!("`{selector}` could be any of {}; use the id", ids.join(", "))
            }
        }
    }
    Ok(all
        .into_iter()
        .enumerate()
        .filter(|(index, _)| picked.contains(index))
        .map(|(_, subject)| subject)
        .collect())
}
