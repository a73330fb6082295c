//! Several agents, the rooms that they meet in, and the tools that they call.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{World, feed};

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
    /// The folder of the agent `NAME` or `NAMESPACE/NAME`.
    pub fn agent_folder(&self, agent: &str) -> PathBuf {
        self.root.join("home").join(if agent.contains('/') { "" } else { "work" }).join(agent)
    }

    /// Registers a project for each.
    pub fn add_agents(&self, agents: &[&str]) {
        for agent in agents {
            self.write(self.agent_folder(agent).join("CLAUDE.md"), "");
        }
        self.ok(&["agent", "discover", "--register", "all"]);
    }

    pub fn configure(&self, key: &str, value: impl ToString) {
        self.ok(&["config", "set", key, &value.to_string()]);
    }

    pub fn declare_room(&self, name: &str, file: Value) {
        self.write(self.home(&format!("rooms/{name}/room.json")), file.to_string());
    }

    /// Each post as `AUTHOR: TEXT`.
    pub fn posts(&self, room: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |post: &Value| format!("{}: {}", text(&post["author"]), text(&post["text"]));
        self.ok(&["room", "export", room, "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    /// What the tool says to that agent, whether it did the job or refused.
    pub fn tool_of(&self, agent: &str, tool: &str, input: Value) -> String {
        let line =
            call_tool(self.dorkos(&["mcp"]).current_dir(self.agent_folder(agent)), tool, input);
        let answer: Value = serde_json::from_str(&line).unwrap();
        answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{line}")).into()
    }

    /// Commits whatever lies in the room's repository, as the person would.
    pub fn commit_in_room(&self, room: &str) {
        let repo = self.home(&format!("rooms/{room}/repo"));
        self.git(&["-C", repo.to_str().unwrap(), "add", "--all"]);
        self.git(&["-C", repo.to_str().unwrap(), "commit", "--message", "A change"]);
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
