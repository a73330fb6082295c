//! Amp.

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::harness::render::hooks::HookForm;
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".amp"],
        hooks: Some(".amp/plugins/dorkos-hooks.ts"),
        mcp: &[McpFile {
            paths: &[".amp/settings.json", ".amp/settings.jsonc"],
            key: "amp.mcpServers",
            form: MCP,
        }],
        ..NOTHING
    },
    user: Places {
        traces: &[".config/amp"],
        instructions: Instructions::Copy(".config/amp/AGENTS.md"),
        hooks: Some(".config/amp/plugins/dorkos-hooks.ts"),
        mcp: &[McpFile {
            paths: &[".config/amp/settings.json", ".config/amp/settings.jsonc"],
            key: "amp.mcpServers",
            form: MCP,
        }],
        ..NOTHING
    },
    hooks: HookForm::Script(include_str!("../render/scripts/amp.js")),
    events: &[
        ("SessionStart", "session.start"),
        ("UserPromptSubmit", "agent.start"),
        ("PreToolUse", "tool.call"),
        ("PostToolUse", "tool.result"),
        ("Stop", "agent.end"),
    ],
    tools: &[
        ("Bash", "Bash"),
        ("Read", "Read"),
        ("Write", "create_file"),
        ("Edit", "edit_file"),
        ("Grep", "Grep"),
        ("Glob", "glob"),
    ],
    ..PLAIN
};

const MCP: McpForm = McpForm::Common { variables: Variables::Braces, http: None };
