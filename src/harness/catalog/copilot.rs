//! GitHub Copilot, in VS Code and as a CLI.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::artifact::Applies;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[
            ".github/copilot-instructions.md",
            ".github/instructions",
            ".github/prompts",
            ".github/agents",
        ],
        own_skills: &[".github/skills"],
        rules: Some(".github/instructions/{}.instructions.md"),
        commands: Some(".github/prompts/{}.prompt.md"),
        subagents: Some(".github/agents/{}.agent.md"),
        hooks: Some(".github/hooks/copilot-hooks.json"),
        mcp: &[
            McpFile {
                paths: &[".vscode/mcp.json"],
                key: "servers",
                form: McpForm::Common { variables: Variables::EnvPrefix, http: Some("http") },
            },
            McpFile { paths: &[".mcp.json"], key: "mcpServers", form: McpForm::Claude },
        ],
        ..NOTHING
    },
    user: Places {
        traces: &[".copilot"],
        instructions: Instructions::Copy(".copilot/copilot-instructions.md"),
        rules: Some(".copilot/instructions/{}.instructions.md"),
        subagents: Some(".copilot/agents/{}.agent.md"),
        hooks: Some(".copilot/hooks/copilot-hooks.json"),
        mcp: &[McpFile {
            paths: &[".copilot/mcp-config.json"],
            key: "mcpServers",
            form: McpForm::Common { variables: Variables::Braces, http: Some("http") },
        }],
        ..NOTHING
    },
    rule,
    command: Form::described,
    hooks: HookForm::Flat { command: "bash", timeout: "timeoutSec" },
    events: &[
        ("SessionStart", "sessionStart"),
        ("SessionEnd", "sessionEnd"),
        ("UserPromptSubmit", "userPromptSubmitted"),
        ("PreToolUse", "preToolUse"),
        ("PostToolUse", "postToolUse"),
        ("PostToolUseFailure", "postToolUseFailure"),
        ("Stop", "agentStop"),
        ("SubagentStart", "subagentStart"),
        ("SubagentStop", "subagentStop"),
        ("PreCompact", "preCompact"),
        ("PermissionRequest", "permissionRequest"),
        ("Notification", "notification"),
    ],
    tools: &[
        ("Bash", "bash"),
        ("Read", "view"),
        ("Write", "create"),
        ("Edit", "edit"),
        ("MultiEdit", "edit"),
        ("Glob", "glob"),
        ("Grep", "grep"),
    ],
    ..PLAIN
};

fn rule(rule: &Named<'_>) -> Result<Form, &'static str> {
    let apply_to =
        rule.joined_globs().or((rule.spec.applies == Applies::Always).then(|| "**".into()));
    Ok(Form::Markdown(json!({ "description": rule.spec.description, "applyTo": apply_to })))
}
