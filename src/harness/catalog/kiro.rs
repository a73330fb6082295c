//! Kiro.

use serde_json::json;

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::artifact::Applies;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: FOLDERS,
    user: Places { instructions: Instructions::Copy(".kiro/steering/AGENTS.md"), ..FOLDERS },
    rule,
    hooks: HookForm::Kiro,
    events: &[
        ("SessionStart", "SessionStart"),
        ("UserPromptSubmit", "UserPromptSubmit"),
        ("PreToolUse", "PreToolUse"),
        ("PostToolUse", "PostToolUse"),
        ("Stop", "Stop"),
    ],
    tools: &[
        ("Bash", "execute_bash"),
        ("Read", "fs_read"),
        ("Write", "fs_write"),
        ("Edit", "fs_write"),
        ("MultiEdit", "fs_write"),
    ],
    ..PLAIN
};

const FOLDERS: Places = Places {
    traces: &[".kiro"],
    skills: ".kiro/skills",
    rules: Some(".kiro/steering/{}.md"),
    commands: Some(".kiro/prompts/{}.md"),
    subagents: Some(".kiro/agents/{}.md"),
    hooks: Some(".kiro/hooks/dorkos.json"),
    mcp: &[McpFile {
        paths: &[".kiro/settings/mcp.json"],
        key: "mcpServers",
        form: McpForm::Common { variables: Variables::Braces, http: None },
    }],
    ..NOTHING
};

fn rule(rule: &Named<'_>) -> Result<Form, &'static str> {
    let inclusion = match rule.spec.applies {
        Applies::Always => "always",
        Applies::To(_) => "fileMatch",
        Applies::OnRequest => "manual",
    };
    Ok(Form::Markdown(json!({ "inclusion": inclusion, "fileMatchPattern": rule.globs() })))
}
