//! Gemini CLI.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".gemini", "GEMINI.md"],
        instructions: Instructions::Import(&["GEMINI.md"]),
        rules: Some("GEMINI.md"),
        ..FOLDERS
    },
    // It imports nothing from outside the importing file's folder.
    user: Places {
        traces: &[".gemini"],
        instructions: Instructions::Copy(".gemini/GEMINI.md"),
        ..FOLDERS
    },
    rule: |rule| rule.if_always(Form::Imported),
    command,
    hooks: HookForm::Grouped { wrapper: &["hooks"], millis: true },
    events: &[
        ("SessionStart", "SessionStart"),
        ("SessionEnd", "SessionEnd"),
        ("UserPromptSubmit", "BeforeAgent"),
        ("PreToolUse", "BeforeTool"),
        ("PostToolUse", "AfterTool"),
        ("Stop", "AfterAgent"),
        ("PreCompact", "PreCompress"),
        ("Notification", "Notification"),
    ],
    tools: &[
        ("Bash", "run_shell_command"),
        ("Read", "read_file"),
        ("Write", "write_file"),
        ("Edit", "replace"),
        ("MultiEdit", "replace"),
        ("Glob", "glob"),
        ("Grep", "grep_search"),
        ("WebFetch", "web_fetch"),
        ("WebSearch", "google_web_search"),
        ("mcp", "mcp_{}_{}"),
    ],
    ..PLAIN
};

const FOLDERS: Places = Places {
    own_skills: &[".gemini/skills"],
    commands: Some(".gemini/commands/{/}.toml"),
    subagents: Some(".gemini/agents/{}.md"),
    hooks: Some(".gemini/settings.json"),
    mcp: &[McpFile {
        paths: &[".gemini/settings.json"],
        key: "mcpServers",
        form: McpForm::Common { variables: Variables::WithDefaults, http: Some("http") },
    }],
    ..NOTHING
};

fn command(command: &Named<'_>) -> Result<Form, &'static str> {
    if command.spec.body.contains("!{") || command.spec.body.contains("@{") {
        return Err("it would run or include what stands in `!{…}` or `@{…}`");
    }
    Ok(Form::Toml(
        json!({ "description": command.description(), "prompt": command.spec.body.replace("$ARGUMENTS", "{{args}}") }),
    ))
}
