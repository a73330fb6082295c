use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Pass, Report};
use crate::context::Context;
use crate::policy::View;
use crate::schedule::{self, Task};
use crate::source::{RelPath, Scope, Want, state_folder};
use crate::spec::{FileKind, suggest};
use crate::store::Store;

/// The scopes that a command looks at: the home folder, the registered projects, and any others
/// that it was told of.
pub struct Workspace<'a> {
    pub ctx: &'a Context,
    pub store: Store,
    pub scopes: BTreeSet<Scope>,
    /// The project that the command was run in, which wins when a name is ambiguous.
    pub current: Option<Scope>,
}

impl<'a> Workspace<'a> {
    pub fn open(
        ctx: &'a Context,
        current: Option<Scope>,
        others: impl IntoIterator<Item = Scope>,
    ) -> Result<Self> {
        let scopes = crate::project::scopes(ctx, current.iter().cloned().chain(others));
        let store = Store::open(ctx)?;
        // Otherwise a run whose owner was killed would show as running until a daemon starts.
        schedule::end_orphaned_runs(ctx, &store)?;
        Ok(Self { ctx, store, scopes, current })
    }

    /// The project whose worktree `found` is, if it is one of ours, and otherwise `found` itself.
    pub fn project_of(&self, found: &Scope) -> Scope {
        let holds = |project: &&Scope| {
            found.root().starts_with(schedule::Worktree::shelf(self.ctx, project))
        };
        let in_git = || {
            let checkout = crate::source::git::Checkout::of(found.root()).ok()??;
            Some(Scope::project(
                &checkout
                    .common_dir
                    .parent()?
                    .iter()
                    .chain(found.root().strip_prefix(&checkout.top).ok()?)
                    .collect::<std::path::PathBuf>(),
            ))
        };
        let is_ours = found.root().starts_with(self.ctx.home.root().join("workspaces"));
        self.scopes
            .iter()
            .cloned()
            .chain(is_ours.then(in_git).flatten())
            .find(|project| holds(&project))
            .unwrap_or(found.clone())
    }

    pub fn views(&self, want: fn(FileKind) -> Want) -> impl Iterator<Item = Result<View>> {
        self.scopes.iter().map(move |scope| View::load(self.ctx, &self.store, scope, want))
    }

    pub fn tasks_in(&self, view: &View) -> Result<Vec<Task>> {
        Ok(schedule::Plan::new(self.ctx, &self.store, view, RelPath::EVERYTHING)?
            .tasks()
            .cloned()
            .collect())
    }

    pub fn tasks(&self) -> Result<Vec<Task>> {
        Ok(self
            .views(schedule::wants)
            .map(|view| self.tasks_in(&view?))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// The one task that `selector` names.
    pub fn task(&self, selector: &str) -> Result<Task> {
        let (mut matching, others): (Vec<_>, Vec<_>) =
            self.tasks()?.into_iter().partition(|task| task.answers_to(selector));
        self.prefer_current(&mut matching, |task| &task.scope);
        match matching.len() {
            1 => Ok(matching.remove(0)),
            0 => {
                let near = suggest::nearest(selector, others.iter().map(Task::name));
                bail!(
                    "there is no task `{selector}`; {}",
                    near.map_or("`dorkos task list` shows them all".into(), suggest::did_you_mean)
                )
            }
            _ => {
                let names: BTreeSet<_> = matching.iter().map(Task::full_name).collect();
                let names = if names.len() == matching.len() {
                    names
                } else {
                    matching.iter().map(|task| task.path().display().to_string()).collect()
                };
                bail!(
                    "`{selector}` could be any of {}; use one of those",
                    Vec::from_iter(names).join(", ")
                )
            }
        }
    }

    /// The task with `digests` counted as approved, for a machine that has no approvals of its own.
    pub fn vouched(
        &self,
        actor: crate::policy::Actor,
        task: &Task,
        digests: &[String],
    ) -> Result<Task> {
        actor.require(crate::policy::Operation::Vouch)?;
        if let Some(spec) = task.spec.as_ref().filter(|spec| !digests.contains(&spec.digest.0)) {
            crate::diagnostic::refuse!(
                "that is not the digest of `{}` as it stands, which is {}",
                task.name(),
                spec.digest.0
            );
        }
        let view =
            View::load(self.ctx, &self.store, &task.scope, schedule::wants)?.vouching_for(digests);
        Ok(self
            .tasks_in(&view)?
            .into_iter()
            .find(|found| found.file == task.file)
            .unwrap_or(task.clone()))
    }

    /// Keeps only the current project's candidates, if it has any.
    pub fn prefer_current<T>(&self, candidates: &mut Vec<T>, scope: impl Fn(&T) -> &Scope) {
        let is_current = |candidate: &T| Some(scope(candidate)) == self.current.as_ref();
        if candidates.iter().any(is_current) {
            candidates.retain(is_current);
        }
    }

    pub fn plan(&self) -> Result<Report> {
        let mut report = Report::default();
        for view in self.views(Want::everything) {
            report.extend(Pass::plan(self.ctx, &self.store, &view?, RelPath::EVERYTHING)?.report());
        }
        Ok(report)
    }

    /// Fetches every project that is given by URL. The next pass reports any failure.
    pub fn fetch(&self) {
        self.ctx
            .config()
            .projects
            .iter()
            .for_each(|entry| drop(crate::project::remote::fetch(self.ctx, &self.store, entry)));
    }

    /// One pass now, over the scopes that `is_left_to_daemon` does not pick.
    pub fn apply(&self, is_left_to_daemon: impl Fn(&Scope) -> bool) -> Result<Report> {
        let mut report = Report::default();
        for scope in self.scopes.iter().filter(|scope| !is_left_to_daemon(scope)) {
            let mut view = View::load(self.ctx, &self.store, scope, Want::everything)?;
            if crate::project::remote::check_out(self.ctx, &view) {
                view = View::load(self.ctx, &self.store, scope, Want::everything)?;
            }
            report.extend(
                Pass::plan(self.ctx, &self.store, &view, RelPath::EVERYTHING)?
                    .apply(self.ctx, &self.store)?
                    .report,
            );
            if scope.is_present() {
                state_folder::refresh_schemas(scope)?;
            }
        }
        Ok(report)
    }
}
