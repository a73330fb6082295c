//! Cursor.

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::{Form, Named};
use crate::spec::artifact::Applies;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places { rules: Some(".cursor/rules/{}.mdc"), ..FOLDERS },
    user: Places { instructions: Instructions::Nowhere, ..FOLDERS },
    rule,
    hooks: HookForm::Flat { command: "command", timeout: "timeout" },
    events: &[
        ("SessionStart", "sessionStart"),
        ("SessionEnd", "sessionEnd"),
        ("UserPromptSubmit", "beforeSubmitPrompt"),
        ("PreToolUse", "preToolUse"),
        ("PostToolUse", "postToolUse"),
        ("PostToolUseFailure", "postToolUseFailure"),
        ("Stop", "stop"),
        ("SubagentStart", "subagentStart"),
        ("SubagentStop", "subagentStop"),
        ("PreCompact", "preCompact"),
    ],
    tools: &[
        ("Bash", "Shell"),
        ("Read", "Read"),
        ("Write", "Write"),
        ("Edit", "Write"),
        ("MultiEdit", "Write"),
        ("Grep", "Grep"),
        ("Task", "Task"),
    ],
    ..PLAIN
};

const FOLDERS: Places = Places {
    traces: &[".cursor"],
    own_skills: &[".cursor/skills"],
    commands: Some(".cursor/commands/{}.md"),
    subagents: Some(".cursor/agents/{}.md"),
    hooks: Some(".cursor/hooks.json"),
    mcp: &[McpFile {
        paths: &[".cursor/mcp.json"],
        key: "mcpServers",
        form: McpForm::Common { variables: Variables::EnvPrefix, http: None },
    }],
    ..NOTHING
};

/// Cursor reads this frontmatter line by line, not as YAML, so quotes would end up in the globs.
fn rule(rule: &Named<'_>) -> Result<Form, &'static str> {
    let description =
        crate::text::one_line(rule.spec.description.as_deref().unwrap_or_default(), usize::MAX);
    let always = rule.spec.applies == Applies::Always;
    let lines = format!(
        "description: {description}\nglobs: {}\nalwaysApply: {always}",
        rule.joined_globs().unwrap_or_default()
    );
    Ok(Form::Lines(lines.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")))
}
