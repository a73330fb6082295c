//! Codex.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::markdown::{Form, Named};
use crate::spec::mcp_form::McpForm;

pub(super) static HARNESS: Harness = Harness {
    project: Places { instructions: Instructions::Native, ..FOLDERS },
    user: Places {
        instructions: Instructions::Copy(".codex/AGENTS.md"),
        commands: Some(".codex/prompts/{}.md"),
        ..FOLDERS
    },
    command: Form::described,
    subagent,
    events: &[
        ("SessionStart", "SessionStart"),
        ("SessionEnd", "SessionEnd"),
        ("UserPromptSubmit", "UserPromptSubmit"),
        ("PreToolUse", "PreToolUse"),
        ("PostToolUse", "PostToolUse"),
        ("Stop", "Stop"),
        ("PreCompact", "PreCompact"),
        ("PostCompact", "PostCompact"),
        ("PermissionRequest", "PermissionRequest"),
        ("SubagentStart", "SubagentStart"),
        ("SubagentStop", "SubagentStop"),
    ],
    tools: &[
        ("Bash", "Bash"),
        ("Edit", "apply_patch"),
        ("MultiEdit", "apply_patch"),
        ("Write", "apply_patch"),
        ("mcp", "mcp__{}__{}"),
    ],
    instruction_limit: Some(32 << 10),
    hiding_instructions: &["AGENTS.override.md"],
    ..PLAIN
};

const FOLDERS: Places = Places {
    traces: &[".codex"],
    own_skills: &[".codex/skills"],
    subagents: Some(".codex/agents/{}.toml"),
    hooks: Some(".codex/hooks.json"),
    mcp: &[McpFile { paths: &[".codex/config.toml"], key: "mcp_servers", form: McpForm::Codex }],
    ..NOTHING
};

fn subagent(subagent: &Named<'_>) -> Result<Form, &'static str> {
    Ok(Form::Toml(
        json!({ "name": subagent.name, "description": subagent.description(), "developer_instructions": subagent.spec.body }),
    ))
}
