//! Where a sync reads and writes: one project, or the person's home.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::catalog::{self, Places};
use crate::context::Home;
use crate::diagnostic::Invalid;
use crate::policy::approval::{Request, Verdict};
use crate::settings::Environment;
use crate::source::files::{self, Mode};
use crate::source::{Desired, RelPath, Scope, layout, state_folder};
use crate::spec::Spec;
use crate::spec::manifest::{self, HarnessId, HookProjection, Manifest};

/// What the person has said to a plugin's hooks and servers.
pub type Consent<'a> = Box<dyn Fn(&Request) -> Result<Option<Verdict>> + 'a>;

pub struct Site<'a> {
    /// The project, or the person's `$HOME`.
    pub(super) own: &'a Desired,
    /// For a global sync, our home folder, which is a second source.
    shared: Option<&'a Desired>,
    global_harnesses: &'a [HarnessId],
    home: &'a Home,
    env: &'a Environment,
    pub(super) consent: Consent<'a>,
}

/// What the manifest, or its absence, asks for.
#[derive(Default)]
pub(super) struct Choices {
    pub harnesses: Vec<HarnessId>,
    pub copies: bool,
    pub without_hooks: Vec<HarnessId>,
}

impl<'a> Site<'a> {
    pub fn project(
        home: &'a Home,
        env: &'a Environment,
        project: &'a Desired,
        consent: Consent<'a>,
    ) -> Self {
        Self { own: project, shared: None, global_harnesses: &[], home, env, consent }
    }

    /// With no `harnesses`, takes those that have a folder in `$HOME`.
    pub fn global(
        home: &'a Home,
        env: &'a Environment,
        [personal, shared]: &'a [Desired; 2],
        harnesses: &'a [HarnessId],
        consent: Consent<'a>,
    ) -> Self {
        Self {
            own: personal,
            shared: Some(shared),
            global_harnesses: harnesses,
            home,
            env,
            consent,
        }
    }

    /// The same project with other sources, and no plugin approved.
    pub(super) fn with_sources<'b>(&'b self, sources: &'b Desired) -> Site<'b> {
        Site::project(self.home, self.env, sources, Box::new(|_| Ok(None)))
    }

    pub(super) fn is_global(&self) -> bool {
        self.shared.is_some()
    }

    pub(super) fn root(&self) -> &Path {
        self.own.scope.root()
    }

    pub(super) fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.own.scope.path(file)
    }

    pub(super) fn state_folder(&self) -> PathBuf {
        if self.is_global() {
            self.home.root().join(".state")
        } else {
            self.path(state_folder::STATE)
        }
    }

    pub(super) fn places(&self, harness: HarnessId) -> &'static Places {
        let harness = catalog::describe(harness);
        if self.is_global() { &harness.user } else { &harness.project }
    }

    /// Each scope with sources, and the way to it from the root, which ends in `/` or is empty.
    pub(super) fn scopes(&self) -> Vec<(String, &'a Desired)> {
        let shared = self.shared.map(|shared| (way(self.root(), shared.scope.root()), shared));
        [(String::new(), self.own)].into_iter().chain(shared).collect()
    }

    pub(super) fn instructions(&self) -> &'static str {
        if self.is_global() { layout::PERSONAL_INSTRUCTIONS } else { layout::INSTRUCTIONS }
    }

    pub(super) fn manifest(&self) -> Result<Option<&'a Manifest>, Invalid> {
        let Some(file) = self.own.get(layout::MANIFEST) else { return Ok(None) };
        match file.spec() {
            Some(Spec::Manifest(manifest)) => Ok(Some(manifest)),
            _ => Err(Invalid(file.loaded.diagnostics.clone())),
        }
    }

    pub(super) fn choices(&self) -> Result<Choices, Invalid> {
        let Some(manifest) = self.manifest()? else {
            let harnesses = if self.global_harnesses.is_empty() {
                detect(&self.own.scope)
            } else {
                self.global_harnesses.to_vec()
            };
            return Ok(Choices { harnesses, ..Choices::default() });
        };
        let hands_off = manifest.hook_policies.iter().filter(|policy| {
            // For Claude Code, `native` only says that it reads the project's own hooks.
            policy.projection == HookProjection::None
                || (policy.projection == HookProjection::Native && policy.tool != "claude-code")
        });
        Ok(Choices {
            harnesses: HarnessId::ALL
                .iter()
                .copied()
                .filter(|id| manifest.harnesses.contains(id))
                .collect(),
            copies: manifest.links == Some(false),
            without_hooks: hands_off.filter_map(|policy| policy.tool.parse().ok()).collect(),
        })
    }

    /// Why we must not write `file`, going by where its links lead. A repository can hold links,
    /// and a ledger, so neither may steer a write onto the person's other files.
    pub(super) fn barrier(&self, file: &RelPath, is_shared: bool) -> Option<String> {
        let real = files::resolve(&self.path(file));
        let leads = |place: &str| Some(format!("it leads {place}, to {}", real.display()));
        match real.strip_prefix(self.root()) {
            _ if self.path(file.parent()).is_file() => Some(format!(
                "{} is a file where a folder must be; `dorkos harness adopt` moves instructions out of it",
                file.parent()
            )),
            _ if file.parts().any(|part| part == "..") || file.as_str().starts_with('/') => {
                leads("out of the project")
            }
            Ok(inside)
                if [".agents", ".dork", ".git"]
                    .iter()
                    .any(|own| inside.starts_with(own) && !file.is_under(layout::SKILLS)) =>
            {
                leads("among the sources")
            }
            Ok(_) => None,
            Err(_) if self.is_global() => None,
            // A settings file that is kept among the person's dotfiles.
            Err(_) if is_shared && real.is_file() && !self.is_user_config(&real) => None,
            Err(_) => leads("out of the project"),
        }
    }

    fn is_user_config(&self, real: &Path) -> bool {
        let user_home = self.env.user_home().unwrap_or_default();
        let mut outputs =
            HarnessId::ALL.iter().flat_map(|id| catalog::describe(*id).user.outputs());
        real.starts_with(self.home.root())
            || outputs.any(|file| files::resolve(&user_home.join(file)) == real)
    }
}

/// The way from one folder to another, which ends in `/` or is empty.
pub(super) fn way(from: &Path, to: &Path) -> String {
    let way = pathdiff::diff_paths(to, from).unwrap_or(to.to_owned());
    way.iter().map(|part| format!("{}/", part.to_string_lossy())).collect()
}

/// The harnesses that have left a trace; in a project, Claude Code and Codex in any case.
pub(super) fn detect(scope: &Scope) -> Vec<HarnessId> {
    let is_used = |id: &HarnessId| {
        let harness = catalog::describe(*id);
        let places = if scope.is_project() { &harness.project } else { &harness.user };
        (scope.is_project() && matches!(id, HarnessId::ClaudeCode | HarnessId::Codex))
            || places.traces.iter().any(|trace| scope.path(trace).exists())
    };
    HarnessId::ALL.iter().copied().filter(is_used).collect()
}

pub(super) fn manifest_text(harnesses: &[HarnessId]) -> String {
    let schema = state_folder::schema_reference(layout::MANIFEST, &manifest::SCHEMA);
    format!("{:#}\n", json!({ "$schema": schema, "version": 1, "harnesses": harnesses }))
}

/// Writes a manifest of the harnesses in use, if there is none. Returns whether it did.
pub fn create_manifest(project: &Scope) -> Result<bool> {
    files::create(&project.path(layout::MANIFEST), Mode::Shared, &manifest_text(&detect(project)))
}
