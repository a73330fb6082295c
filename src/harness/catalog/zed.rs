//! Zed.

use super::{Harness, Instructions, McpFile, NOTHING, PLAIN, Places};
use crate::spec::mcp_form::{McpForm, Variables};

pub(super) static HARNESS: Harness = Harness {
    project: Places {
        traces: &[".zed"],
        mcp: &[McpFile { paths: &[".zed/settings.json"], key: "context_servers", form: MCP }],
        ..NOTHING
    },
    user: Places {
        traces: &[".config/zed"],
        instructions: Instructions::Copy(".config/zed/AGENTS.md"),
        mcp: &[McpFile {
            paths: &[".config/zed/settings.json"],
            key: "context_servers",
            form: MCP,
        }],
        ..NOTHING
    },
    hiding_instructions: &[
        ".rules",
        ".cursorrules",
        ".windsurfrules",
        ".clinerules",
        ".github/copilot-instructions.md",
    ],
    ..PLAIN
};

const MCP: McpForm = McpForm::Common { variables: Variables::None, http: None };
