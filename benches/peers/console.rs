//! The console's pages, with 2,000 tasks and 100,000 runs.

use std::time::Duration;

use crate::measure::{Table, median, time, time_command};
use crate::workspace::{Tool, Workspace};

const TASKS: usize = 2000;

/// All within the last week and each with a cost, so that the sums have to take in every one.
const HISTORY: &str = "
    WITH RECURSIVE slots (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM slots WHERE n < 50),
    times AS (SELECT id, (unixepoch() - (51 - n) * 10800) * 1000 + id AS at FROM slots, tasks)
    INSERT INTO runs (task, status, trigger, scheduled_for, started_at, finished_at, details)
    SELECT id, 'completed', 'schedule', at, at, at + 900, json_object('costUsd', 0.02, 'summary', hex(randomblob(150))) FROM times ORDER BY at;
    INSERT INTO audit (at, kind, actor, subject, detail) SELECT started_at, 'run', 'person', 'task a', 'completed' FROM runs";

pub fn pages(table: &Table) {
    let workspace = Workspace::new(Tool::Dorkos, TASKS, TASKS);
    for args in [&["init", "--yes"][..], &["flow", "init"], &["apply"]] {
        time_command(workspace.command(args));
    }
    rusqlite::Connection::open(workspace.home().join(".dork/state.db"))
        .unwrap()
        .execute_batch(HISTORY)
        .unwrap();
    let daemon = workspace.daemon();
    let browser: ureq::Agent = dorkos::web::client().build().into();
    let load = |browser: &ureq::Agent, path: &str| {
        let mut page = browser.get(format!("http://127.0.0.1:4242{path}")).call().unwrap();
        assert_eq!(page.status(), 200, "{path}");
        page.body_mut().read_to_string().unwrap();
    };
    // Each load follows a change, so that nothing which the last one worked out is of any use.
    let measure = |name: &str, load: &dyn Fn()| {
        let once = |number| {
            workspace.write(".dork/MEMORY.md", &format!("- A note, {name} {number}\n"));
            daemon.wait_until_idle(Duration::from_millis(40));
            time(load)
        };
        table.row(
            &format!("Console: {name}"),
            TASKS,
            "ms",
            median((0..11).map(once)).unwrap(),
            None,
        );
    };
    measure("`/`, with every task waiting", &|| load(&browser, "/"));
    time_command(workspace.command(&["approve", "--all"]));
    let paths = [
        "/",
        "/status",
        "/tasks",
        "/tasks?q=7",
        "/tasks/9",
        "/runs/9",
        "/flow",
        "/agents",
        "/agents/dorkbot",
        "/chat",
        "/rooms",
        "/mesh",
        "/connections",
        "/relay",
        "/activity",
        "/settings",
        "/api/search?q=a",
    ];
    for path in paths {
        measure(&format!("`{path}`"), &|| load(&browser, path));
    }
    measure("`/`, on a new connection", &|| load(&dorkos::web::client().build().into(), "/"));
}
