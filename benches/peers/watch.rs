//! The daemon: from a save or a commit to its effect, and what it costs when idle.

use std::time::Duration;

use crate::SIZES;
use crate::measure::{Running, Table, median, time, time_command, wait_until};
use crate::workspace::{Tool, Workspace};

/// An edit to a linked skill shows at once, so this times the slowest case: a new skill.
fn save_to_projection(
    workspace: &Workspace,
    watcher: &Running,
    saves: usize,
    quiet: Duration,
) -> Option<f64> {
    let sources = if workspace.tool == Tool::Dorkos { ".agents" } else { ".rulesync" };
    median((0..saves).map(|number| {
        watcher.wait_until_idle(quiet);
        time(|| {
            let file = format!("skills/new-{number}/SKILL.md");
            workspace.write(
                &format!("{sources}/{file}"),
                &format!("---\nname: new-{number}\ndescription: New.\n---\nText.\n"),
            );
            wait_until(|| workspace.root.join(".claude").join(&file).exists());
        })
    }))
}

/// From `git commit` ending to the revision being in the database.
fn commit_to_applied(workspace: &Workspace, daemon: &Running) -> f64 {
    let git = |args: &[&str]| {
        let mut git = workspace.program("git");
        git.args([
            "-c",
            "user.name=Bench",
            "-c",
            "user.email=bench@example.com",
            "-c",
            "gc.auto=0",
        ])
        .args(args);
        time_command(git);
    };
    let database = rusqlite::Connection::open(workspace.home().join(".dork/state.db")).unwrap();
    let samples = (0..11).map(|minute| {
        daemon.wait_until_idle(Duration::from_millis(50));
        workspace.write(
            ".agents/skills/timed/SKILL.md",
            &format!("---\nname: timed\ndescription: Timed.\ncron: {minute} 3 * * *\n---\nText.\n"),
        );
        git(&["add", "--all"]);
        git(&["commit", "--message", "Move the schedule"]);
        time(|| {
            let head =
                std::fs::read_to_string(workspace.root.join(".git/refs/heads/main")).unwrap();
            wait_until(|| {
                database
                    .query_row("SELECT 1 FROM scopes WHERE revision = ?", [head.trim()], |_| Ok(()))
                    .is_ok()
            });
        })
    });
    median(samples).unwrap()
}

pub fn watch(table: &Table) {
    for skills in SIZES {
        let runs = table.rulesync_runs(skills);
        let theirs = (runs > 0).then(|| {
            let workspace = Workspace::new(Tool::Rulesync, skills, 0);
            let watcher = workspace.start(workspace.command(&["generate", "--watch"]), "Watching");
            watcher.wait_until_idle(Duration::from_secs(1));
            (
                watcher.resident_mib(),
                save_to_projection(&workspace, &watcher, runs, Duration::from_secs(1)).unwrap(),
            )
        });
        let workspace = Workspace::new(Tool::Dorkos, skills, 0);
        let daemon = workspace.daemon();
        if skills == 200 {
            // Long enough to take in the slow full passes.
            let (before, idle) = (daemon.cpu_ms(), Duration::from_secs(65));
            std::thread::sleep(idle);
            table.row(
                "Idle daemon, CPU",
                skills,
                "%",
                (daemon.cpu_ms() - before) / idle.as_secs_f64() / 10.0,
                None,
            );
            table.row(
                "Idle daemon, memory",
                skills,
                "MiB",
                daemon.resident_mib(),
                theirs.map(|(memory, _)| ("rulesync", memory)),
            );
        }
        let ours = save_to_projection(&workspace, &daemon, 21, Duration::from_millis(50)).unwrap();
        table.row(
            "Save to projection",
            skills,
            "ms",
            ours,
            theirs.map(|(_, latency)| ("rulesync", latency)),
        );
        table.row("Commit to applied", skills, "ms", commit_to_applied(&workspace, &daemon), None);
        time_command(workspace.command(&["project", "add", "--ref", "main", "--trust"]));
        table.row(
            "Commit to applied, following a ref",
            skills,
            "ms",
            commit_to_applied(&workspace, &daemon),
            None,
        );
    }
}
