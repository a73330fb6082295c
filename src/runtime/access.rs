//! What an agent may do without asking, and what each runtime makes of that.

use std::path::Path;

use super::event::Action;
use crate::settings::Environment;
use crate::source::files;
use crate::spec::agent::RuntimeId;
use crate::spec::config::TrustStop;
use crate::spec::task::{self, PermissionMode, TaskSpec};

#[derive(Debug, Clone)]
pub struct Access {
    pub mode: PermissionMode,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub network: bool,
    /// What the file asked for and did not get.
    withheld: Vec<&'static str>,
}

impl Access {
    /// No file gives itself the never-ask level; the person may have granted it.
    pub fn for_task(spec: &TaskSpec, is_granted: bool) -> Self {
        let (shell, allowed_tools): (Vec<_>, Vec<_>) = spec
            .allowed_tools
            .iter()
            .cloned()
            .partition(|tool| !is_granted && task::is_unrestricted_shell(tool));
        let bypasses = !is_granted && spec.permissions == PermissionMode::BypassPermissions;
        let withheld = [
            bypasses.then_some("runs at acceptEdits: a file cannot give itself bypassPermissions, which `dorkos approve --full` grants"),
            (!shell.is_empty()).then_some("an unrestricted shell in allowed-tools is not granted; name the commands, as in `Bash(npm test:*)`"),
        ];
        Self {
            mode: if bypasses { PermissionMode::AcceptEdits } else { spec.permissions },
            allowed_tools,
            disallowed_tools: spec.disallowed_tools.clone(),
            network: spec.network,
            withheld: withheld.into_iter().flatten().collect(),
        }
    }

    pub fn for_chat(stop: TrustStop) -> Self {
        Self {
            mode: stop.into(),
            allowed_tools: Vec::new(),
            disallowed_tools: Vec::new(),
            network: false,
            withheld: Vec::new(),
        }
    }

    /// Also these folders, wherever they lie.
    pub fn reading(mut self, folders: &[std::path::PathBuf]) -> Self {
        self.allowed_tools
            .extend(folders.iter().map(|folder| format!("Read(/{}/**)", folder.display())));
        self
    }

    pub fn reading_only(self) -> Self {
        Self { disallowed_tools: self.disallowed_tools, ..Self::for_chat(TrustStop::Ask) }
    }

    pub(super) fn edits_freely(&self) -> bool {
        self.mode >= PermissionMode::AcceptEdits
    }

    pub(super) fn never_asks(&self) -> bool {
        self.mode == PermissionMode::BypassPermissions
    }

    pub(super) fn level(&self) -> TrustStop {
        match (self.never_asks(), self.edits_freely()) {
            (true, _) => TrustStop::Autonomy,
            (_, true) => TrustStop::Act,
            _ => TrustStop::Ask,
        }
    }

    /// Whether `allowed-tools` names this file, in Claude Code's way: `//` starts at the root.
    pub(super) fn allows_reading(&self, file: &Path, folder: &Path, env: &Environment) -> bool {
        let rules = self.allowed_tools.iter().filter_map(|tool| {
            tool.strip_prefix("Read(").or(tool.strip_prefix("Edit("))?.strip_suffix(')')
        });
        rules
            .map(|rule| {
                files::resolve(
                    &folder.join(env.expand(rule.strip_prefix('/').unwrap_or(rule).as_ref())),
                )
            })
            .any(|rule| {
                let is_match = |pattern: glob::Pattern| {
                    pattern.matches_path(file) || pattern.matches_path(&file.join("_"))
                };
                glob::Pattern::new(&rule.to_string_lossy()).is_ok_and(is_match)
            })
    }

    /// How the run departs from what its file says, if it does.
    pub fn caveat(&self, runtime: RuntimeId) -> Option<String> {
        let unenforced = runtime == RuntimeId::Codex && !self.disallowed_tools.is_empty();
        let unenforced = unenforced
            .then_some("Codex cannot keep disallowed-tools from running inside its sandbox");
        Some(self.withheld.iter().copied().chain(unenforced).collect::<Vec<_>>().join("; "))
            .filter(|caveat| !caveat.is_empty())
    }

    /// What this amounts to on a runtime, for the person who approves it.
    pub fn in_words(&self, runtime: RuntimeId) -> String {
        let base = match (runtime, self.edits_freely()) {
            _ if self.never_asks() => "edits any file and runs any command as you, without asking",
            (RuntimeId::Codex, true) => {
                "edits files and runs any command, in a sandbox that writes only to its folder"
            }
            (RuntimeId::Codex, false) => "runs any command, in a read-only sandbox",
            (_, true) => "edits files in its folder",
            (_, false) => "only reads",
        };
        let mut parts = vec![format!("permissions {} on {runtime}: {base}", self.mode)];
        parts.extend(
            (!self.allowed_tools.is_empty())
                .then(|| format!("may also use {}", self.allowed_tools.join(", "))),
        );
        parts.extend(self.network.then(|| "may use the network".into()));
        parts.extend(self.caveat(runtime));
        parts.join("; ")
    }

    /// Whether `allowed-tools` names this very command. One that does more than run a program never matches.
    pub(super) fn allows_command(&self, command: &str) -> bool {
        self.allowed_tools.iter().any(|tool| task::is_unrestricted_shell(tool))
            && !names_command(&self.disallowed_tools, command)
            || !command.contains([';', '&', '|', '<', '>', '`', '$', '(', '\n'])
                && names_command(&self.allowed_tools, command)
                && !names_command(&self.disallowed_tools, command)
    }

    /// The line that would let a task do this.
    pub fn remedy(&self, action: &Action, runtime: RuntimeId) -> String {
        let disallowed = &self.disallowed_tools;
        match action.tool.as_str() {
            _ if disallowed.contains(&action.tool) || names_command(disallowed, &action.target) => {
                "taking it out of `disallowed-tools`".into()
            }
            "Bash" if runtime == RuntimeId::Codex && self.allows_command(&action.target) => {
                "a prompt that says to run it outside the sandbox".into()
            }
            "Bash" => {
                let words = action.target.split_whitespace().take(2).take_while(|word| {
                    word.chars().all(|c| c.is_alphanumeric() || "_./-".contains(c))
                });
                let start: Vec<_> = words
                    .enumerate()
                    .take_while(|(index, word)| {
                        *index == 0 || word.chars().all(char::is_alphabetic)
                    })
                    .map(|(_, word)| word)
                    .collect();
                format!(
                    "`allowed-tools: Bash({}:*)`",
                    if start.is_empty() { "COMMAND".into() } else { start.join(" ") }
                )
            }
            "WebFetch" | "WebSearch" => "`network: true`".into(),
            "Edit" | "Write" if !self.edits_freely() => "`permissions: acceptEdits`".into(),
            "Edit" | "Write" | "Read" if action.target.starts_with('/') => format!(
                "`allowed-tools: {}(/{})`",
                action.tool.replace("Write", "Edit"),
                action.target
            ),
            tool => format!("`allowed-tools: {tool}`"),
        }
    }
}

fn names_command(tools: &[String], command: &str) -> bool {
    commands_in(tools).any(|(start, is_prefix)| {
        command == start || (is_prefix && command.starts_with(&format!("{start} ")))
    })
}

/// The commands in `Bash(…)` entries, and whether each is a prefix.
pub(super) fn commands_in(tools: &[String]) -> impl Iterator<Item = (&str, bool)> {
    let rules = tools.iter().filter_map(|tool| tool.strip_prefix("Bash(")?.strip_suffix(')'));
    rules.map(|rule| {
        rule.strip_suffix(":*")
            .or(rule.strip_suffix(" *"))
            .map_or((rule, false), |start| (start, true))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_command_itself_is_allowed() {
        let access = Access {
            allowed_tools: vec!["Bash(npm outdated:*)".into(), "Bash(make)".into()],
            ..Access::for_chat(TrustStop::Act)
        };
        for command in ["npm outdated", "npm outdated --json", "make"] {
            assert!(access.allows_command(command), "{command}");
        }
        for command in [
            "npm outdatedx",
            "make install",
            "npm outdated; id",
            "npm outdated $(id)",
            "npm outdated > ~/.bashrc",
        ] {
            assert!(!access.allows_command(command), "{command}");
        }
    }
}
