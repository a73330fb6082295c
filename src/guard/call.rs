//! A tool call, as a `PreToolUse` hook is given it, in the names of any of the three CLIs.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Deserialize)]
pub struct Call {
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    #[serde(default)]
    pub cwd: PathBuf,
    /// Beside it, Claude Code keeps long results for the agent to read.
    pub transcript_path: Option<PathBuf>,
}

/// What a call does to the machine.
pub(super) enum Use<'a> {
    Command(&'a str),
    Writes(Vec<String>),
    Reads(Vec<String>),
    Nothing,
    /// A tool that we know, without the input that it needs.
    Unreadable,
}

const PATH_KEYS: &[&str] = &["file_path", "filePath", "notebook_path", "path"];

impl Call {
    /// OpenCode's shell can be told to start elsewhere.
    pub(super) fn working_folder(&self) -> PathBuf {
        self.cwd.join(self.text(&["workdir"]).unwrap_or_default())
    }

    pub fn is_command(&self) -> bool {
        matches!(self.usage(), Use::Command(_))
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.tool_input[key].as_str())
    }

    pub(super) fn usage(&self) -> Use<'_> {
        let path = self.text(PATH_KEYS);
        let known = match self.tool_name.to_ascii_lowercase().as_str() {
            "bash" | "shell" | "exec_command" => self.text(&["command", "cmd"]).map(Use::Command),
            "monitor" => Some(self.text(&["command"]).map_or(Use::Nothing, Use::Command)),
            "write" | "edit" | "multiedit" | "notebookedit" => {
                path.map(|path| Use::Writes(vec![path.into()]))
            }
            "apply_patch" | "patch" => {
                self.text(&["command", "patchText"]).map(|patch| Use::Writes(patched_files(patch)))
            }
            "read" | "notebookread" | "view_image" => {
                path.map(|path| Use::Reads(vec![path.into()]))
            }
            "ls" | "list" => Some(self.search(None)),
            "glob" => Some(self.search(self.text(&["pattern"]).map(fixed_folder))),
            "grep" => Some(
                self.search(
                    self.text(&["glob", "include"])
                        .map(|files| files.trim_start_matches("**/").trim_end_matches('*')),
                ),
            ),
            _ => Some(Use::Nothing),
        };
        known.unwrap_or(Use::Unreadable)
    }

    /// A search reads its folder, and whatever its pattern names from there.
    fn search(&self, named: Option<&str>) -> Use<'_> {
        let folder = self.text(PATH_KEYS).unwrap_or(".");
        let named = named.map(|named| {
            if named.starts_with('~') {
                named.into()
            } else {
                Path::new(folder).join(named).to_string_lossy().into()
            }
        });
        Use::Reads([folder.into()].into_iter().chain(named).collect())
    }
}

/// The folders of a pattern that come before its first wildcard.
fn fixed_folder(pattern: &str) -> &str {
    let fixed = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    fixed.rfind('/').map_or("", |end| &fixed[..=end])
}

/// The files that a unified diff, or a patch in Codex's form, changes.
pub(super) fn patched_files(patch: &str) -> Vec<String> {
    const CODEX: [&str; 4] =
        ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    const UNIFIED: [&str; 6] = ["+++ b/", "--- a/", "+++ ", "--- ", "rename from ", "rename to "];
    let is_codex = patch.contains("*** Begin Patch");
    let file = |line: &str| {
        let named = if is_codex {
            CODEX.iter().find_map(|start| line.trim_start().strip_prefix(start))
        } else {
            UNIFIED.iter().find_map(|start| line.strip_prefix(start)?.split('\t').next())
        };
        named.map(|file| file.trim().to_owned())
    };
    patch.lines().filter_map(file).collect()
}
