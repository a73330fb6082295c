//! Claude Code, whose forms the sources are written in.

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::harness::render::markdown::Form;
use crate::spec::mcp_form::McpForm;

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".claude", "CLAUDE.md"],
        instructions: Instructions::Import(&[".claude/CLAUDE.md", "CLAUDE.md"]),
        hooks: Some(".claude/settings.local.json"),
        mcp: &[McpFile { paths: &[".mcp.json"], key: "mcpServers", form: McpForm::Claude }],
        ..FOLDERS
    },
    user: Places {
        traces: &[".claude"],
        instructions: Instructions::Import(&[".claude/CLAUDE.md"]),
        hooks: Some(".claude/settings.json"),
        mcp: &[McpFile { paths: &[".claude.json"], key: "mcpServers", form: McpForm::Claude }],
        ..FOLDERS
    },
    rule: Form::whole,
    command: Form::whole,
    subagent: Form::whole,
    hooks: HookForm::Claude,
    ..PLAIN
};

const FOLDERS: Places = Places {
    skills: ".claude/skills",
    rules: Some(".claude/rules/{/}.md"),
    commands: Some(".claude/commands/{/}.md"),
    subagents: Some(".claude/agents/{}.md"),
    ..NOTHING
};
