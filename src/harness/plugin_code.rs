//! A plugin's hooks and MCP servers, which wait for a yes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::render::hooks::{Trigger, quoted};
use crate::policy::approval::{Request, SubjectKind};
use crate::source::{Desired, desired, files, layout};
use crate::spec::mcp::Server;
use crate::spec::plugin::{HooksFile, PluginManifest};
use crate::spec::{self, FileKind, Spec};
use crate::text::{self, Digest};

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;

/// What is not run, and so can change without a new yes, unless a command names it.
const NOT_CODE: &[&str] = &[
    "skills",
    "commands",
    "agents",
    "docs",
    "config",
    ".dork",
    ".claude-plugin",
    ".git",
    ".github",
    ".gitignore",
    ".mcp.json",
    "hooks/hooks.json",
    "LICENSE",
];

pub(super) struct PluginCode {
    pub package: String,
    folder: PathBuf,
    hooks: Vec<Trigger>,
    servers: BTreeMap<String, Server>,
}

/// One entry for each plugin; an error for one whose hooks or servers do not load.
pub(super) fn of_plugins(desired: &Desired) -> BTreeMap<String, Result<PluginCode>> {
    let mut plugins = BTreeMap::new();
    for (path, file) in desired.under(desired.scope.plugins()) {
        let Some(package) = layout::package_of(path) else { continue };
        let folder = desired.scope.path(desired.scope.plugins()).join(package);
        let entry = plugins.entry(package.to_owned()).or_insert_with(|| {
            Ok(PluginCode {
                package: package.into(),
                folder,
                hooks: Vec::new(),
                servers: BTreeMap::new(),
            })
        });
        if let (Ok(code), FileKind::PluginHooks | FileKind::McpServers | FileKind::PluginManifest) =
            (entry.as_mut(), file.kind)
            && let Err(error) = file
                .loaded
                .clone()
                .into_result()
                .map_err(anyhow::Error::from)
                .and_then(|spec| code.add(spec))
        {
            *entry = Err(error);
        }
    }
    plugins
}

/// What the plugins of a scope ask to run.
pub fn requests(desired: &Desired) -> Vec<Request> {
    of_plugins(desired).into_values().flatten().filter_map(|code| code.request().ok()?).collect()
}

pub(super) fn triggers(file: &HooksFile) -> Vec<Trigger> {
    let groups = file
        .hooks
        .iter()
        .flat_map(|(event, groups)| groups.iter().map(move |group| (event, group)));
    groups
        .flat_map(|(event, group)| {
            group.hooks.iter().map(|hook| Trigger {
                event: event.clone(),
                matcher: group.matcher.clone(),
                hook: hook.clone(),
            })
        })
        .collect()
}

impl PluginCode {
    fn add(&mut self, spec: Spec) -> Result<()> {
        match spec {
            Spec::PluginHooks(file) => self.hooks.extend(triggers(&file)),
            Spec::McpServers(file) => self.servers.extend(file.mcp_servers),
            Spec::PluginManifest(manifest) => {
                let PluginManifest { hooks, mcp_servers, .. } = *manifest;
                self.add_from_manifest(hooks, FileKind::PluginHooks, "hooks/hooks.json")?;
                self.add_from_manifest(mcp_servers, FileKind::McpServers, ".mcp.json")?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds definitions that a manifest holds, or whose files it names.
    fn add_from_manifest(
        &mut self,
        given: Option<Value>,
        kind: FileKind,
        usual: &str,
    ) -> Result<()> {
        let loaded = match given {
            None => return Ok(()),
            Some(Value::Array(list)) => {
                return list
                    .into_iter()
                    .try_for_each(|one| self.add_from_manifest(Some(one), kind, usual));
            }
            Some(Value::String(file)) if file.trim_start_matches("./") == usual => return Ok(()),
            Some(Value::String(file)) => {
                let path = files::resolve(&self.folder.join(&file));
                ensure!(
                    path.starts_with(files::resolve(&self.folder)),
                    "its manifest names {file}, which lies outside the plugin"
                );
                desired::load_file(kind, &path)
                    .with_context(|| format!("its manifest names {file}, which is not there"))?
                    .loaded
            }
            Some(inline) => spec::load(kind, &self.folder.join(usual), &inline.to_string()),
        };
        self.add(loaded.into_result()?)
    }

    /// Each command with when it runs, and a hash of each file that it might run; `None` if there are no commands.
    ///
    /// Stored approvals are digests of this text, so its form must never change.
    pub(super) fn request(&self) -> Result<Option<Request>> {
        let mut content = String::new();
        for Trigger { event, matcher, hook } in &self.hooks {
            let of = matcher
                .as_ref()
                .map(|matcher| format!(" of {}", json!(matcher)))
                .unwrap_or_default();
            writeln!(content, "on {}{of}: {}", json!(event), json!(hook))?;
        }
        for (name, server) in &self.servers {
            writeln!(content, "on session start, MCP server {}: {}", json!(name), json!(server))?;
        }
        if content.is_empty() {
            return Ok(None);
        }
        content += &self.file_hashes(&content)?;
        let counts = [(self.hooks.len(), "hook"), (self.servers.len(), "MCP server")]
            .into_iter()
            .filter(|(number, _)| *number > 0);
        let counts: Vec<_> = counts.map(|(number, noun)| text::count(number, noun)).collect();
        let summary =
            format!("{} that your coding agents would run by themselves", counts.join(" and "));
        Ok(Some(Request {
            kind: SubjectKind::Plugin,
            name: self.package.clone(),
            subject: self.folder.clone(),
            summary,
            content,
        }))
    }

    /// A script can load any other, so everything that could be code is covered, not only what is named.
    fn file_hashes(&self, commands: &str) -> Result<String> {
        let (mut hashes, mut bytes) = (String::new(), 0);
        let entries = walkdir::WalkDir::new(&self.folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        for (count, entry) in entries.enumerate() {
            let entry = entry?;
            let file = entry.path().strip_prefix(&self.folder)?;
            let is_prose = file.extension().is_some_and(|extension| extension == "md");
            // Beside a script that is named, as in `skills/x/scripts`, lie those that it loads.
            let is_near_named = !is_prose
                && file.parent().is_some_and(|folder| {
                    folder.iter().count() > 1
                        && commands.contains(&format!("}}/{}/", folder.display()))
                });
            let is_named = commands.contains(&*file.to_string_lossy()) || is_near_named;
            if !entry.path().is_file()
                || file.starts_with(".dork/data")
                || (!is_named && (is_prose || NOT_CODE.iter().any(|part| file.starts_with(part))))
            {
                continue;
            }
            let content = files::read_bytes(entry.path(), MAX_BYTES)
                .map_err(|error| anyhow!("cannot read {}: {error}", file.display()))?
                .unwrap_or_default();
            bytes += content.len() as u64;
            if count > MAX_FILES || bytes > MAX_BYTES {
                bail!("it has more than 20,000 files or 256 MiB, too much to check");
            }
            writeln!(hashes, "file {}: {}", json!(file.to_string_lossy()), Digest::of(content).0)?;
        }
        Ok(hashes)
    }

    /// The hooks, made to work outside Claude Code's plugin system.
    pub(super) fn hooks(&self) -> Vec<Trigger> {
        let exports: Vec<_> = variables(&self.folder)
            .iter()
            .map(|(name, value)| format!("{name}={}", quoted(value)))
            .collect();
        let mut hooks = self.hooks.clone();
        for command in hooks.iter_mut().filter_map(|trigger| trigger.hook.command.as_mut()) {
            *command = format!(
                "export {}; {}",
                exports.join(" "),
                substitute_in_shell(command, &self.folder)
            );
        }
        hooks
    }

    /// The servers, under names that only this plugin can have.
    pub(super) fn servers(&self) -> impl Iterator<Item = (String, Server)> {
        self.servers.clone().into_iter().map(|(name, mut server)| {
            server.texts_mut().for_each(|text| *text = substitute(text, &self.folder));
            (format!("{}__{name}", self.package), server)
        })
    }
}

fn variables(plugin: &Path) -> [(&'static str, String); 2] {
    [
        ("CLAUDE_PLUGIN_ROOT", plugin.display().to_string()),
        ("CLAUDE_PLUGIN_DATA", plugin.join(".dork/data").display().to_string()),
    ]
}

/// Spells out `${CLAUDE_PLUGIN_ROOT}` and `${CLAUDE_PLUGIN_DATA}`.
pub(super) fn substitute(text: &str, plugin: &Path) -> String {
    variables(plugin)
        .iter()
        .fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
}

/// The same in a command, where a path must stay one word whatever quotes are open around it.
fn substitute_in_shell(command: &str, plugin: &Path) -> String {
    let tokens = variables(plugin).map(|(name, value)| (format!("${{{name}}}"), value));
    let (mut done, mut rest, mut open) = (String::new(), command, None);
    while let Some(next) = rest.chars().next() {
        if let Some((token, value)) = tokens.iter().find(|(token, _)| rest.starts_with(token)) {
            let is_plain = value.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
            let quote = open.map(String::from).unwrap_or_default();
            done +=
                &if is_plain { value.clone() } else { format!("{quote}{}{quote}", quoted(value)) };
            rest = &rest[token.len()..];
            continue;
        }
        let escaped =
            rest[next.len_utf8()..].chars().next().filter(|_| next == '\\' && open != Some('\''));
        if matches!(next, '\'' | '"') && open.is_none_or(|quote| quote == next) {
            open = open.xor(Some(next));
        }
        let (taken, left) = rest.split_at(next.len_utf8() + escaped.map_or(0, char::len_utf8));
        done += taken;
        rest = left;
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugins_path_stays_one_word_in_any_quotes() {
        let folder = Path::new("/a b/it's $x");
        let command = r#"echo ${CLAUDE_PLUGIN_ROOT}/1 "${CLAUDE_PLUGIN_ROOT}/2" '${CLAUDE_PLUGIN_ROOT}/3' \""#;
        let words = shlex::split(&substitute_in_shell(command, folder)).unwrap();
        assert_eq!(words, ["echo", "/a b/it's $x/1", "/a b/it's $x/2", "/a b/it's $x/3", "\""]);
    }
}
