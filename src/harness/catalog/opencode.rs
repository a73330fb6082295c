//! OpenCode.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::mcp_form::McpForm;

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".opencode", "opencode.json", "opencode.jsonc"],
        own_skills: &[".opencode/skills"],
        rules: Some("opencode.json"),
        commands: Some(".opencode/commands/{}.md"),
        subagents: Some(".opencode/agents/{}.md"),
        hooks: Some(".opencode/plugins/dorkos-hooks.js"),
        mcp: &[McpFile {
            paths: &["opencode.json", "opencode.jsonc"],
            key: "mcp",
            form: McpForm::OpenCode,
        }],
        ..NOTHING
    },
    user: Places {
        traces: &[".config/opencode"],
        instructions: Instructions::Copy(".config/opencode/AGENTS.md"),
        rules: Some(".config/opencode/opencode.json"),
        commands: Some(".config/opencode/commands/{}.md"),
        subagents: Some(".config/opencode/agents/{}.md"),
        hooks: Some(".config/opencode/plugins/dorkos-hooks.js"),
        mcp: &[McpFile {
            paths: &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"],
            key: "mcp",
            form: McpForm::OpenCode,
        }],
        ..NOTHING
    },
    rule: |rule| rule.if_always(Form::Listed("instructions")),
    command: Form::described,
    subagent,
    hooks: HookForm::Script(include_str!("../render/scripts/opencode.js")),
    events: &[
        ("SessionStart", "session.created"),
        ("UserPromptSubmit", "chat.message"),
        ("PreToolUse", "tool.execute.before"),
        ("PostToolUse", "tool.execute.after"),
        ("Stop", "session.idle"),
        ("PreCompact", "experimental.session.compacting"),
        ("PostCompact", "session.compacted"),
    ],
    tools: &[
        ("Bash", "bash"),
        ("Read", "read"),
        ("Write", "write"),
        ("Edit", "edit"),
        ("Edit", "apply_patch"),
        ("Glob", "glob"),
        ("Grep", "grep"),
        ("WebFetch", "webfetch"),
        ("Task", "task"),
        ("Skill", "skill"),
    ],
    ..PLAIN
};

fn subagent(subagent: &Named<'_>) -> Result<Form, &'static str> {
    Ok(Form::Markdown(json!({ "description": subagent.description(), "mode": "subagent" })))
}
