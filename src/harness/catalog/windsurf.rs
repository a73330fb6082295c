//! Windsurf, now Devin Desktop, in the folders of its current agent.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::artifact::Applies;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".devin", ".windsurf"],
        own_skills: &[".windsurf/skills"],
        rules: Some(".devin/rules/{}.md"),
        commands: Some(".devin/skills/{}/SKILL.md"),
        subagents: Some(".devin/agents/{}/AGENT.md"),
        hooks: Some(".devin/hooks.v1.json"),
        mcp: &[McpFile { paths: &[".devin/mcp_config.json"], key: "mcpServers", form: MCP }],
        ..NOTHING
    },
    user: Places {
        traces: &[".config/devin", ".codeium/windsurf"],
        instructions: Instructions::Copy(".config/devin/AGENTS.md"),
        rules: Some(".devin/rules/{}.md"),
        commands: Some(".config/devin/skills/{}/SKILL.md"),
        subagents: Some(".config/devin/agents/{}/AGENT.md"),
        hooks: Some(".config/devin/config.json"),
        mcp: &[McpFile { paths: &[".config/devin/mcp_config.json"], key: "mcpServers", form: MCP }],
        ..NOTHING
    },
    rule,
    command: Form::named,
    hooks: HookForm::GroupedBareInProject,
    events: &[
        ("SessionStart", "SessionStart"),
        ("SessionEnd", "SessionEnd"),
        ("UserPromptSubmit", "UserPromptSubmit"),
        ("PreToolUse", "PreToolUse"),
        ("PostToolUse", "PostToolUse"),
        ("Stop", "Stop"),
        ("PermissionRequest", "PermissionRequest"),
        ("PostCompact", "PostCompaction"),
    ],
    tools: &[
        ("Bash", "exec"),
        ("Read", "read"),
        ("Write", "write"),
        ("Edit", "edit"),
        ("MultiEdit", "edit"),
    ],
    ..PLAIN
};

const MCP: McpForm = McpForm::Common { variables: Variables::EnvPrefix, http: None };

fn rule(rule: &Named<'_>) -> Result<Form, &'static str> {
    let trigger = match rule.spec.applies {
        Applies::Always => "always_on",
        Applies::To(_) => "glob",
        Applies::OnRequest => "model_decision",
    };
    Ok(Form::Markdown(
        json!({ "trigger": trigger, "description": rule.spec.description, "globs": rule.joined_globs() }),
    ))
}
