//! Everything declared, with its state and the reason for it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::{Pass, Workspace, history};
use crate::policy::approval::{SubjectKind, Verdict};
use crate::policy::{View, petitions};
use crate::report::{Kind, Resource, State};
use crate::schedule::Task;
use crate::source::desired::File;
use crate::source::{RelPath, Scope, Want, git, layout};
use crate::spec::artifact::ArtifactKind;
use crate::spec::{FileKind, Spec};

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectStatus {
    pub path: PathBuf,
    pub revision: Option<String>,
    /// Only a followed ref can have a commit rejected; a working tree is taken file by file.
    pub rejected_revision: Option<String>,
    pub branch: Option<String>,
    #[serde(rename = "ref")]
    pub followed: Option<String>,
    pub pinned: bool,
    /// Why the rejected revision was.
    pub diagnostics: Vec<crate::diagnostic::Diagnostic>,
    pub trusted: bool,
    /// Whether a running daemon watches it.
    pub watched: bool,
}

impl ProjectStatus {
    pub fn of(view: &View, watched: bool) -> Self {
        let rejection = view.rejection();
        Self {
            path: view.scope().root().into(),
            revision: view.revision().map(Into::into),
            rejected_revision: rejection.map(|rejection| rejection.commit.clone()),
            diagnostics: rejection.map(|rejection| rejection.errors.clone()).unwrap_or_default(),
            followed: view.followed.as_ref().map(|followed| followed.name.clone()),
            pinned: view.followed.as_ref().is_some_and(|followed| followed.is_pinned),
            branch: view.branch().map(Into::into),
            trusted: view.trusted,
            watched,
        }
    }
}

pub struct ScopeStatus {
    pub scope: Scope,
    /// Absent for the home folder.
    pub project: Option<ProjectStatus>,
    pub resources: Vec<Resource>,
    pub warnings: usize,
}

pub fn of(
    workspace: &Workspace<'_>,
    is_watched: impl Fn(&Scope) -> bool,
) -> Result<Vec<ScopeStatus>> {
    let extensions = crate::extensions::all(workspace.ctx, &workspace.store, &workspace.scopes)?;
    let status = |view: Result<View>| {
        let view = view?;

        let (scope, watched) = (view.scope().clone(), is_watched(view.scope()));
        // With a daemon, the revision is the one that it has applied; without, the one just read.
        let applied =
            if watched { history::applied_revision(&workspace.store, &scope)? } else { None };
        let project = scope.is_project().then(|| ProjectStatus::of(&view, watched));
        let project = project
            .map(|found| ProjectStatus { revision: applied.unwrap_or(found.revision), ..found });
        let warnings = view.desired.diagnostics().iter().filter(|found| !found.is_error()).count();
        let own = extensions
            .iter()
            .filter(|one| one.project.as_deref() == scope.is_project().then(|| scope.root()));
        let resources = resources(workspace, &view)?
            .into_iter()
            .chain(own.filter_map(|one| one.resource()))
            .collect();
        Ok(ScopeStatus { resources, scope, project, warnings })
    };
    workspace.views(Want::everything).map(status).collect()
}

fn resources(workspace: &Workspace<'_>, view: &View) -> Result<Vec<Resource>> {
    let scope = view.scope();
    let pass =
        Pass::plan_unless(workspace.ctx, &workspace.store, view, RelPath::EVERYTHING, false)?;
    let mut resources = of_scope(view);
    let petitions = if scope.is_project() {
        Vec::new()
    } else {
        petitions::all(workspace.ctx, &workspace.store)?
    };
    for (request, verdict) in
        petitions.into_iter().filter(|(request, _)| request.kind == SubjectKind::Guard)
    {
        let meanwhile = if verdict == Some(Verdict::Approved) {
            "you chose to go on without it at Full autonomy"
        } else {
            "see `dorkos inbox`"
        };
        resources.push(Resource::new(
            Kind::Guard,
            "shell check",
            request.subject,
            State::Invalid,
            Some(format!("it cannot start; {meanwhile}")),
        ));
    }
    let tasks: HashSet<_> = pass
        .schedule
        .tasks()
        .filter(|task| task.state != State::Paused || task.spec.is_some())
        .map(|task| &task.file)
        .collect();
    // Of a followed project, the commit gives what runs, and the working tree what is only projected or tracked.
    let is_from_commit =
        |file: &File| view.followed.is_some() && crate::schedule::wants(file.kind) == Want::Content;
    let files = view
        .desired
        .files()
        .filter(|(_, file)| !is_from_commit(file))
        .chain(view.declared().files().filter(|(_, file)| is_from_commit(file)));
    for (path, file) in files.filter(|(path, _)| !tasks.contains(path)) {
        let Some((kind, name)) = identify(path, file) else { continue };
        let (state, reason) = match file.spec() {
            _ if matches!(kind, Kind::Connection | Kind::Extension) => continue,
            None => (State::Invalid, file.loaded.fault()),
            Some(Spec::FlowItem(item)) if !item.state.is_open() => {
                (State::Disabled, Some(item.state.to_string()))
            }
            Some(Spec::FlowItem(_)) => (State::Active, pass.flow.standing_of(&name)),
            Some(Spec::Room(_)) => continue,
            Some(_) => (State::Active, None),
        };
        resources.push(Resource::new(kind, name, scope.path(path), state, reason));
    }
    if !scope.is_project() {
        resources.extend(crate::rooms::resources(workspace.ctx));
        if crate::policy::Actor::of(workspace.ctx.env()).sees_accounts() {
            resources
                .extend(crate::connections::listing::resources(workspace.ctx, &workspace.store)?);
        }
    }
    resources.extend(pass.schedule.tasks().map(Task::resource));
    if !scope.is_project() {
        let Workspace { ctx, store, scopes, .. } = workspace;
        let setup = crate::relay::Setup::of(ctx, &view.desired);
        resources
            .extend(crate::relay::listing::of(ctx, store, &setup, scopes.clone())?.resources(ctx));
    }
    resources.extend(pass.harness.map_or_else(
        |held| vec![held],
        |plan| plan.iter().flat_map(crate::harness::Plan::resources).collect(),
    ));
    Ok(resources)
}

/// What is wrong with a scope as a whole, or holds it back.
pub fn of_scope(view: &View) -> Vec<Resource> {
    let scope = view.scope();
    let gone = (!scope.is_present() && view.followed.is_none())
        .then(|| "the folder is not there, or no longer has .dork or .agents".to_owned());
    let faults = gone
        .into_iter()
        .chain(view.git_fault.clone())
        .chain(view.desired.unreadable().map(|(_, fault)| fault.summary()));
    let faults = faults.map(|reason| {
        Resource::new(
            Kind::Project,
            scope.name(),
            scope.root().into(),
            State::Invalid,
            Some(reason),
        )
    });
    faults.chain(of_git(view)).collect()
}

/// What keeps a project from being at the tip of its ref, or from following its working tree.
pub fn of_git(view: &View) -> Vec<Resource> {
    let (followed, live) = (
        view.followed.as_ref(),
        view.revision().map_or("nothing is".into(), |live| format!("{} stays", git::short(live))),
    );
    let found = [
        view.rejection().map(|rejection| {
            (
                State::Invalid,
                format!(
                    "commit {} is rejected, and {live} live: {}",
                    git::short(&rejection.commit),
                    rejection.reason()
                ),
            )
        }),
        followed.and_then(|followed| {
            let state = if followed.is_unreachable { State::Unreachable } else { State::Invalid };
            Some((state, format!("{}; {live} live", followed.fault.as_ref()?)))
        }),
        followed.filter(|followed| followed.is_pinned).map(|_| {
            (State::Paused, format!("it is pinned, so {live} live until `dorkos project unpin`"))
        }),
        view.unfinished().map(|work| {
            (
                State::Paused,
                format!("{work} is under way, so its working tree is left alone until that ends"),
            )
        }),
    ];
    found
        .into_iter()
        .flatten()
        .map(|(state, reason)| {
            Resource::new(
                Kind::Project,
                view.scope().name(),
                view.scope().root().into(),
                state,
                Some(reason),
            )
        })
        .collect()
}

/// What a file is listed as. One that only adds to another is listed only when it is broken.
pub(super) fn identify(path: &RelPath, file: &File) -> Option<(Kind, String)> {
    let if_broken = |kind| file.spec().is_none().then_some((kind, path.name()));
    let (kind, name) = match file.kind {
        FileKind::Config => (Kind::Config, path.name()),
        FileKind::Skill | FileKind::Task => (Kind::Skill, layout::skill_name(path)),
        FileKind::Agent => (
            Kind::Agent,
            if let Some(Spec::Agent(agent)) = file.spec() { &agent.name } else { path.name() },
        ),
        FileKind::Soul | FileKind::Nope | FileKind::Memory => if_broken(Kind::Agent)?,
        FileKind::Artifact(ArtifactKind::Rule) => (Kind::Rule, layout::artifact_name(path)),
        FileKind::Artifact(ArtifactKind::Command) => (Kind::Command, layout::artifact_name(path)),
        FileKind::Artifact(ArtifactKind::Subagent) => (Kind::Subagent, layout::artifact_name(path)),
        FileKind::McpServers | FileKind::SharedServers => (Kind::Mcp, path.name()),
        FileKind::RelayAdapters | FileKind::RelayBindings => if_broken(Kind::Relay)?,
        FileKind::Manifest => (Kind::Harness, path.name()),
        FileKind::Instructions | FileKind::Startup => if_broken(Kind::Harness)?,
        FileKind::PluginManifest => (Kind::Plugin, layout::package_of(path)?),
        FileKind::PluginHooks => if_broken(Kind::Plugin)?,
        FileKind::Extension => (Kind::Extension, layout::skill_name(path)),
        FileKind::FlowConfig | FileKind::Workflow => (Kind::Flow, path.name()),
        FileKind::FlowProject => if_broken(Kind::Flow)?,
        FileKind::Room => (Kind::Room, layout::skill_name(path)),
        FileKind::RoomConventions => if_broken(Kind::Room)?,
        FileKind::AccessRules => (Kind::Mesh, path.name()),
        FileKind::Connection => (Kind::Connection, path.stem()),
        FileKind::Misplaced => return None,
        FileKind::FlowItem => (Kind::Item, path.stem()),
    };
    Some((kind, name.to_owned()))
}
