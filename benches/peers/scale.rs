//! Each command at one size and at ten times that size.

use std::fs::File;

use lsp_server::{Message, Notification, Request};
use serde_json::json;

use crate::measure::{Table, median, time_command};
use crate::workspace::{Tool, Workspace};

fn time_each(table: &Table, workspace: &Workspace, of: &str, size: usize, commands: &[&str]) {
    for command in commands {
        let (words, input) =
            command.split_once(" < ").map_or((*command, None), |(words, file)| (words, Some(file)));
        let once = |_| {
            let mut command = workspace.command(&words.split(' ').collect::<Vec<_>>());
            input
                .iter()
                .for_each(|file| _ = command.stdin(File::open(workspace.root.join(file)).unwrap()));
            time_command(command)
        };
        table.row(
            &format!("`{words}`, by {of}"),
            size,
            "ms",
            median((0..5).map(once)).unwrap(),
            None,
        );
    }
}

/// Whole sessions: an editor that opens a skill and completes a key, and an agent that lists the tasks.
fn write_sessions(workspace: &Workspace) {
    let uri = format!("file://{}/.agents/skills/new/SKILL.md", workspace.root.display());
    let text = json!({"textDocument": {"uri": uri, "text": "---\ndescription: New.\ncr\n---\n"}, "position": {"line": 2, "character": 2}});
    let request =
        |method: &str, params| Message::from(Request::new(1.into(), method.into(), params));
    let notice = |method: &str, params| Message::from(Notification::new(method.into(), params));
    let mut editor = File::create(workspace.root.join("editor")).unwrap();
    for message in [
        request("initialize", json!({"capabilities": {}})),
        notice("initialized", json!({})),
        notice("textDocument/didOpen", text.clone()),
        request("textDocument/completion", text),
        request("shutdown", json!(null)),
        notice("exit", json!(null)),
    ] {
        message.write(&mut editor).unwrap();
    }
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    let agent = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "task_list", "arguments": {}}}),
    ];
    workspace.write("agent", &agent.map(|line| format!("{line}\n")).concat());
}

fn by_skills(table: &Table, skills: usize) {
    let workspace = Workspace::new(Tool::Dorkos, skills, skills / 20);
    write_sessions(&workspace);
    time_command(workspace.command(&["apply"]));
    let commands = [
        "validate",
        "harness sync",
        "status",
        "plan",
        "apply",
        "history",
        "inbox",
        "skill list",
        "task list",
        "agent prompt",
        "config list",
        "flow status",
        "lsp < editor",
        "mcp < agent",
    ];
    time_each(table, &workspace, "skills", skills, &commands);
}

fn by_projects(table: &Table, count: usize) {
    let projects: Vec<_> = (0..count).map(|_| Workspace::new(Tool::Dorkos, 40, 4)).collect();
    for project in &projects {
        time_command(projects[0].command(&["project", "add", project.root.to_str().unwrap()]));
    }
    time_command(projects[0].command(&["apply"]));
    time_each(
        table,
        &projects[0],
        "projects",
        count,
        &["status", "apply", "inbox", "task list", "project list", "agent list", "harness sync"],
    );
}

/// Every task keeps a hundred runs, so there are ten times the tasks too.
fn by_runs(table: &Table, runs: usize) {
    let workspace = Workspace::new(Tool::Dorkos, runs / 100, runs / 100);
    time_command(workspace.command(&["apply"]));
    let database = rusqlite::Connection::open(workspace.home().join(".dork/state.db")).unwrap();
    let history = "
        WITH RECURSIVE slots (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM slots WHERE n < 100)
        INSERT INTO runs (task, status, trigger, scheduled_for, started_at, finished_at)
        SELECT id, 'completed', 'schedule', n * 60000, n * 60000, n * 60000 + 900 FROM slots, tasks;
        INSERT INTO audit (at, kind, actor, subject, detail) SELECT started_at, 'run', 'person', 'task a', 'completed' FROM runs";
    database.execute_batch(history).unwrap();
    time_each(
        table,
        &workspace,
        "past runs",
        runs,
        &["task runs", "task list", "status", "apply", "activity"],
    );
}

pub fn scale(table: &Table) {
    for (measure, size) in
        [(by_skills as fn(&Table, usize), 2000), (by_projects, 5), (by_runs, 10_000)]
    {
        [size, size * 10].into_iter().for_each(|size| measure(table, size));
    }
}
