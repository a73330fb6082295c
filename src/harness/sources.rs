//! Gathers what there is to project, apart from skills, under the names that it will have.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::ledger::{Ledger, Slot, hash_of};
use super::render::hooks::Trigger;
use super::{Site, plugin_code};
use crate::policy::approval::{Request, Verdict};
use crate::secret;
use crate::source::{Desired, RelPath, layout};
use crate::spec::artifact::{Artifact, ArtifactKind};
use crate::spec::mcp::Server;
use crate::spec::plugin::PackageType;
use crate::spec::{FileKind, Spec};

/// Files that look like sources, and are not.
const OUT_OF_PLACE: [&str; 4] = [
    ".agents/rules/*.mdc",
    ".agents/rules/*/*/*.md",
    ".agents/commands/*/*/*.md",
    ".agents/agents/*/*/*.md",
];

/// Something to project, and where it comes from.
pub(super) struct Sourced<T> {
    pub item: T,
    /// Its file, or its plugin's folder, from the site's root.
    pub source: String,
    /// Whether it names a path on this machine.
    pub is_local: bool,
}

pub(super) struct NamedArtifact {
    pub kind: ArtifactKind,
    /// With `/` between a plugin or folder and the name proper.
    pub name: String,
    pub spec: Artifact,
}

#[derive(Default)]
pub(super) struct Sources {
    pub artifacts: Vec<Sourced<NamedArtifact>>,
    pub servers: Vec<Sourced<(String, Server)>>,
    pub hooks: Vec<Sourced<Trigger>>,
    /// Sources that do not load, with the fault. What was projected from them stays.
    pub broken: Vec<(String, String)>,
    /// Sources that no harness gets, with the reason.
    pub unused: Vec<(String, String)>,
    /// Plugins whose hooks and servers have no yes.
    pub withheld: Vec<(Request, Option<Verdict>)>,
}

/// The packages that are of a type which is not projected.
pub(super) fn inert_packages(desired: &Desired) -> BTreeSet<&str> {
    let is_inert = |spec: Option<&Spec>| matches!(spec, Some(Spec::PluginManifest(manifest)) if manifest.package_type.is_some_and(|kind| !matches!(kind, PackageType::Plugin | PackageType::SkillPack)));
    desired
        .under(desired.scope.plugins())
        .filter(|(_, file)| is_inert(file.spec()))
        .filter_map(|(path, _)| layout::package_of(path))
        .collect()
}

impl Sources {
    pub(super) fn gather(site: &Site<'_>, ledger: &Ledger) -> Result<Self> {
        let mut sources = Self::default();
        for (way, desired) in site.scopes() {
            for pattern in OUT_OF_PLACE {
                layout::walk(desired.scope.root(), pattern, &RelPath::default(), &mut |found| {
                    if let layout::Found::Leaf(path) = found {
                        sources.unused.push((
                            format!("{way}{path}"),
                            "only `.md` files, at most one folder deep, are projected".into(),
                        ));
                    }
                });
            }
            let inert = inert_packages(desired);
            let files = desired.files().filter(|(path, file)| {
                !file.is_skill()
                    && layout::package_of(path).is_none_or(|package| !inert.contains(package))
            });
            // The project's own come first, so that they win a clash of names.
            let (own, of_plugins): (Vec<_>, Vec<_>) =
                files.partition(|(path, _)| layout::package_of(path).is_none());
            for (path, file) in own.into_iter().chain(of_plugins) {
                let (source, package) = (format!("{way}{path}"), layout::package_of(path));
                match (file.kind, file.spec(), package) {
                    (FileKind::Artifact(kind), Some(Spec::Artifact(spec)), _) => {
                        sources.add_artifact(desired, path, kind, spec, source)
                    }
                    (_, Some(Spec::McpServers(file)), None) => {
                        for (name, server) in &file.mcp_servers {
                            sources.add_server(name, Ok(server.clone()), &source, false);
                        }
                    }
                    (_, Some(Spec::SharedServers(file)), _) => {
                        file.servers.iter().filter(|shared| shared.enabled).for_each(|shared| {
                            sources.add_server(&shared.name, shared.server(), &source, false)
                        });
                    }
                    (_, Some(Spec::Startup(startup)), _) if source == layout::HOOKS => {
                        sources.add_own_hooks(startup.definitions.get("hooks"), ledger)
                    }
                    (FileKind::Artifact(_), None, _)
                    | (FileKind::McpServers | FileKind::SharedServers, None, None) => {
                        sources.broken.push((source, file.loaded.fault().unwrap_or_default()));
                    }
                    (_, None, _) if source == layout::HOOKS => {
                        sources.broken.push((source, file.loaded.fault().unwrap_or_default()))
                    }
                    _ => {}
                }
            }
            for (package, code) in plugin_code::of_plugins(desired) {
                let source = format!("{way}{}/{package}", desired.scope.plugins());
                if inert.contains(package.as_str()) {
                    sources.unused.push((
                        source,
                        "only packages of type `plugin` or `skill-pack` are projected".into(),
                    ));
                } else {
                    sources.add_plugin_code(site, code, source)?;
                }
            }
        }
        Ok(sources)
    }

    fn add_artifact(
        &mut self,
        desired: &Desired,
        path: &RelPath,
        kind: ArtifactKind,
        spec: &Artifact,
        source: String,
    ) {
        let (mut name, mut spec, mut is_local) =
            (layout::artifact_name(path).to_owned(), spec.clone(), false);
        if let Some(package) = layout::package_of(path) {
            let folder = desired.scope.path(desired.scope.plugins()).join(package);
            let written = (spec.body.clone(), spec.other_keys.clone());
            spec.body = plugin_code::substitute(&spec.body, &folder);
            // These would run commands, or lift the person's limits, with no yes. Claude Code ignores them in a plugin too.
            spec.other_keys.retain(|key, _| {
                !["hooks", "mcpServers", "permissionMode"].contains(&key.as_str())
            });
            if spec.other_keys.len() < written.1.len() {
                self.unused.push((source.clone(), "`hooks`, `mcpServers` and `permissionMode` are left out of a plugin's commands and subagents".into()));
            }
            let texts = spec.other_keys.values_mut().flat_map(|value| {
                if value.is_array() {
                    value.as_array_mut().into_iter().flatten().collect()
                } else {
                    vec![value]
                }
            });
            texts.for_each(|value| {
                *value = value
                    .as_str()
                    .map_or(value.clone(), |text| plugin_code::substitute(text, &folder).into())
            });
            is_local = format!("{}{}", written.0, json!(written.1)).contains("${CLAUDE_PLUGIN_");
            name = format!("{package}/{name}");
        } else if let Some(given) = spec
            .other_keys
            .get("name")
            .and_then(|name| name.as_str())
            .filter(|_| kind == ArtifactKind::Subagent)
        {
            // Claude Code knows a subagent by this key, not by its file.
            name = Some(crate::text::slug(given)).filter(|slug| !slug.is_empty()).unwrap_or(name);
        }
        self.artifacts.push(Sourced { item: NamedArtifact { kind, name, spec }, source, is_local });
    }

    fn add_server(
        &mut self,
        name: &str,
        server: Result<Server, String>,
        source: &str,
        is_local: bool,
    ) {
        match server {
            Ok(server) if secret::split_off(&json!(server)).1.is_empty() => self.servers.push(Sourced { item: (name.into(), server), source: source.into(), is_local }),
            Ok(_) => self.unused.push((source.into(), format!("`{name}` holds a secret, which is copied to no other file; write `${{NAME}}` in its place"))),
            Err(why) => self.unused.push((source.into(), format!("`{name}`: {why}"))),
        }
    }

    fn add_own_hooks(&mut self, hooks: Option<&serde_json::Value>, ledger: &Ledger) {
        let mut hooks = hooks.cloned().unwrap_or(json!({}));
        // In the person's home, this file also holds the plugins' hooks that we put there.
        let ours = ledger.files.get(layout::HOOKS).map(|record| record.index());
        for (event, groups) in hooks.as_object_mut().into_iter().flatten() {
            let slot = Slot::Item(vec!["hooks".into(), event.clone()]);
            groups.as_array_mut().into_iter().for_each(|groups| {
                groups.retain(|group| {
                    ours.as_ref().is_none_or(|ours| !ours.contains(&(&slot, &hash_of(group))))
                })
            });
        }
        match serde_json::from_value(json!({ "hooks": hooks })) {
            Ok(file) => {
                self.hooks.extend(plugin_code::triggers(&file).into_iter().map(|item| Sourced {
                    item,
                    source: layout::HOOKS.into(),
                    is_local: false,
                }))
            }
            Err(error) => self.broken.push((
                layout::HOOKS.into(),
                format!("its `hooks` are not in Claude Code's form: {error}"),
            )),
        }
    }

    fn add_plugin_code(
        &mut self,
        site: &Site<'_>,
        code: Result<plugin_code::PluginCode>,
        source: String,
    ) -> Result<()> {
        let (code, request) = match code.and_then(|code| Ok((code.request()?, code))) {
            Ok((Some(request), code)) => (code, request),
            Ok((None, _)) => return Ok(()),
            Err(error) => {
                self.broken.push((source, format!("{error:#}")));
                return Ok(());
            }
        };
        match (site.consent)(&request)? {
            Some(Verdict::Approved) => {
                self.hooks.extend(code.hooks().into_iter().map(|item| Sourced {
                    item,
                    source: source.clone(),
                    is_local: true,
                }));
                for (name, server) in code.servers() {
                    self.add_server(&name, Ok(server), &source, true);
                }
            }
            verdict => self.withheld.push((request, verdict)),
        }
        Ok(())
    }

    pub(super) fn is_broken(&self, source: &str) -> bool {
        self.broken.iter().any(|(broken, _)| broken == source)
    }
}
