//! Whether a conversation has taken in words from outside the person's team. It is never
//! forgotten, since the words stay in the conversation.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::event::Action;

const MARK: &str = "outside-words";

/// The agent CLIs' tools that bring in nothing from elsewhere. Any other might.
const LOCAL: &[&str] = &[
    "read",
    "edit",
    "multiedit",
    "write",
    "notebookedit",
    "patch",
    "apply_patch",
    "glob",
    "grep",
    "ls",
    "list",
    "lsp",
    "skill",
    "task",
    "agent",
    "todowrite",
    "todoread",
    "taskcreate",
    "taskupdate",
    "tasklist",
    "taskget",
    "toolsearch",
    "enterplanmode",
    "exitplanmode",
    "askuserquestion",
];

static FETCHES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"https?://|\b(curl|wget|gh|glab|ssh|lynx|w3m|mutt|mail)(\s|$)|\bgit\s+(clone|fetch|pull)\b").expect("the pattern is valid")
});

/// Our own tools say for themselves when they hand such words over.
pub(super) fn may_bring_them(Action { tool, target, .. }: &Action) -> bool {
    match tool.to_ascii_lowercase().as_str() {
        "bash" => FETCHES.is_match(target),
        tool => {
            !LOCAL.contains(&tool)
                && !["mcp__dorkos__", "dorkos_"].iter().any(|ours| tool.starts_with(ours))
        }
    }
}

/// `records` is the conversation's folder.
pub fn note(records: &Path) -> std::io::Result<()> {
    if were_read(records) { Ok(()) } else { std::fs::write(records.join(MARK), "") }
}

pub fn were_read(records: &Path) -> bool {
    records.join(MARK).exists()
}
