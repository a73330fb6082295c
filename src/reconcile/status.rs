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
use crate::source::{RelPath, Scope, Want, layout};
use crate::spec::artifact::ArtifactKind;
use crate::spec::{FileKind, Spec};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectStatus {
    pub path: PathBuf,
    pub revision: Option<String>,
    /// Only a followed ref can have a commit rejected; a working tree is taken file by file.
    pub rejected_revision: Option<String>,
    pub branch: Option<String>,
    pub trusted: bool,
    /// Whether a running daemon watches it.
    pub watched: bool,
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
    let status = |view: View| {
        let (scope, watched) = (view.scope().clone(), is_watched(view.scope()));
        // With a daemon, the revision is the one that it has applied; without, the one just read.
        let applied =
            if watched { history::applied_revision(&workspace.store, &scope)? } else { None };
        let project = scope.is_project().then(|| ProjectStatus {
            path: scope.root().into(),
            revision: applied.unwrap_or(view.revision().map(Into::into)),
            rejected_revision: None,
            branch: view.branch().map(Into::into),
            trusted: view.trusted,
            watched,
        });
        let warnings = view.desired.diagnostics().iter().filter(|found| !found.is_error()).count();
        Ok(ScopeStatus { resources: resources(workspace, &view)?, scope, project, warnings })
    };
    workspace.views(Want::everything).map(status).collect()
}

fn resources(workspace: &Workspace<'_>, view: &View) -> Result<Vec<Resource>> {
    let scope = view.scope();
    let pass = Pass::plan(workspace.ctx, &workspace.store, view, RelPath::EVERYTHING)?;
    let gone = (!scope.is_present())
        .then(|| "the folder is not there, or no longer has .dork or .agents".to_owned());
    let faults = gone
        .into_iter()
        .chain(view.git_fault.clone())
        .chain(view.desired.unreadable().map(|(_, fault)| fault.summary()));
    let mut resources: Vec<_> = faults
        .map(|reason| {
            Resource::new(
                Kind::Project,
                scope.name(),
                scope.root().into(),
                State::Invalid,
                Some(reason),
            )
        })
        .collect();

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
    for (path, file) in view.desired.files().filter(|(path, _)| !tasks.contains(path)) {
        let Some((kind, name)) = identify(path, file) else { continue };
        let (state, reason) = match file.spec() {
            None => (State::Invalid, file.loaded.fault()),
            Some(Spec::Extension(_)) => {
                (State::Disabled, Some("this version does not run extensions".into()))
            }
            Some(Spec::FlowItem(item)) if !item.state.is_open() => {
                (State::Disabled, Some(item.state.to_string()))
            }
            Some(Spec::FlowItem(_)) => (State::Active, pass.flow.standing_of(&name)),
            Some(_) => (State::Active, None),
        };
        resources.push(Resource::new(kind, name, scope.path(path), state, reason));
    }
    resources.extend(pass.schedule.tasks().map(Task::resource));
    resources.extend(pass.harness.map_or_else(
        |held| vec![held],
        |plan| plan.iter().flat_map(crate::harness::Plan::resources).collect(),
    ));
    Ok(resources)
}

/// What a file is listed as. One that only adds to another is listed only when it is broken.
fn identify(path: &RelPath, file: &File) -> Option<(Kind, String)> {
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
        FileKind::Manifest => (Kind::Harness, path.name()),
        FileKind::Instructions | FileKind::Startup => if_broken(Kind::Harness)?,
        FileKind::PluginManifest => (Kind::Plugin, layout::package_of(path)?),
        FileKind::PluginHooks => if_broken(Kind::Plugin)?,
        FileKind::Extension => (Kind::Extension, layout::skill_name(path)),
        FileKind::FlowConfig => (Kind::Flow, path.name()),
        FileKind::FlowProject => if_broken(Kind::Flow)?,
        FileKind::Misplaced => return None,
        FileKind::FlowItem => (Kind::Item, path.stem()),
    };
    Some((kind, name.to_owned()))
}
