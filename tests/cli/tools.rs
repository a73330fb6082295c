//! Calls to `dorkos mcp`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{World, feed};

/// Calls one tool of a `dorkos mcp`, and returns the line of its answer.
pub fn call_tool(server: &mut Command, tool: &str, input: Value) -> String {
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let lines = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": tool, "arguments": input}}),
    ];
    let ran = feed(server, &lines.map(|line| format!("{line}\n")).concat());
    ran.stdout.lines().nth(1).unwrap_or_else(|| panic!("{ran:?}")).to_owned()
}

impl World {
    /// What the tool says to that agent, whether it did the job or refused.
    pub fn tool_of(&self, agent: &str, tool: &str, input: Value) -> String {
        let line =
            call_tool(self.dorkos(&["mcp"]).current_dir(self.agent_folder(agent)), tool, input);
        let answer: Value = serde_json::from_str(&line).unwrap();
        answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{line}")).into()
    }
}
