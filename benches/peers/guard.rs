//! One call of the guard.

use serde_json::json;

use crate::measure::{Table, median, time_command};
use crate::workspace::{Tool, Workspace};

pub fn guard(table: &Table) {
    let workspace = Workspace::new(Tool::Dorkos, 200, 0);
    let command = |text: &str| json!({"tool_name": "Bash", "tool_input": {"command": text}});
    let calls = [
        ("a build", command("cargo test --all 2>&1 | tail -20")),
        (
            "writes and wildcards",
            command(
                "cd .agents && for f in skills/*/SKILL.md; do cp \"$f\" /tmp/copy; done && rm -rf build",
            ),
        ),
        (
            "a heredoc",
            command(&format!(
                "cat > notes.md <<'EOF'\n{}EOF",
                "A line of notes, with (some) $ymbols.\n".repeat(400)
            )),
        ),
        ("a file tool", json!({"tool_name": "Edit", "tool_input": {"file_path": "src/main.rs"}})),
        ("a refusal, audited", command("echo free > .dork/NOPE.md")),
    ];
    for (name, call) in calls {
        let text = call.to_string();
        workspace.write("call.json", &text);
        let once = |_| {
            let mut guard = workspace.command(&["guard", "--level", "act", "--unattended"]);
            guard.stdin(
                std::fs::File::open(guard.get_current_dir().unwrap().join("call.json")).unwrap(),
            );
            time_command(guard)
        };
        table.row(
            &format!("Guard call: {name} (size in bytes)"),
            text.len(),
            "ms",
            median((0..201).map(once)).unwrap(),
            None,
        );
    }
}
