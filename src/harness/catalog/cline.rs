//! Cline.

use serde_json::json;

use super::{Harness, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::Form;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".clinerules", ".cline"],
        own_skills: &[".cline/skills"],
        rules: Some(".clinerules/{}.md"),
        commands: Some(".clinerules/workflows/{}.md"),
        subagents: Some(".cline/agents/{}.yaml"),
        hooks: Some(".clinerules/hooks/{}"),
        ..NOTHING
    },
    user: Places {
        traces: &[".cline", "Documents/Cline"],
        rules: Some("Documents/Cline/Rules/{}.md"),
        commands: Some("Documents/Cline/Workflows/{}.md"),
        subagents: Some(".cline/agents/{}.yaml"),
        hooks: Some("Documents/Cline/Hooks/{}"),
        mcp: &[McpFile {
            paths: &[".cline/data/settings/cline_mcp_settings.json"],
            key: "mcpServers",
            form: McpForm::Common { variables: Variables::EnvPrefix, http: Some("streamableHttp") },
        }],
        ..NOTHING
    },
    rule: |rule| rule.unless_on_request(Form::Markdown(json!({ "paths": rule.globs() }))),
    hooks: HookForm::ScriptPerEvent,
    events: &[
        ("SessionStart", "TaskStart"),
        ("SessionEnd", "SessionShutdown"),
        ("UserPromptSubmit", "UserPromptSubmit"),
        ("PreToolUse", "PreToolUse"),
        ("PostToolUse", "PostToolUse"),
        ("Stop", "TaskComplete"),
        ("PreCompact", "PreCompact"),
        ("Notification", "Notification"),
    ],
    ..PLAIN
};
