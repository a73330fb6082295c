//! Several agents, and the rooms that they meet in.

use std::path::PathBuf;

use serde_json::Value;

use super::World;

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
