//! Many schedules: loading them, holding them, and all falling due at once.

use std::time::Duration;

use jiff::Timestamp;

use crate::measure::{Running, Table, median, time, time_command, wait_until};
use crate::workspace::{Tool, Workspace, peer};

const ZONES: [&str; 5] =
    ["UTC", "America/New_York", "Europe/Berlin", "Asia/Tokyo", "Australia/Sydney"];

/// Approved task files for dorkos, and the same schedules as JSON for croner.
fn workspace_with(count: usize, cron: fn(usize) -> String) -> Workspace {
    let workspace = Workspace::new(Tool::Dorkos, 1, 0);
    let schedules: Vec<_> = (0..count).map(|index| (cron(index), ZONES[index % 5])).collect();
    for (index, (cron, zone)) in schedules.iter().enumerate() {
        let text = format!(
            "---\nname: t{index}\ndescription: Task {index}.\ncron: '{cron}'\ntimezone: {zone}\n---\nDo job {index}.\n"
        );
        workspace.write(&format!(".dork/tasks/t{index}/SKILL.md"), &text);
    }
    workspace.write("schedules.json", &serde_json::to_string(&schedules).unwrap());
    // The servers that a sync projects would hold every task until they were approved too.
    time_command(workspace.command(&["harness", "sync"]));
    time_command(workspace.command(&["approve", "--all"]));
    workspace
}

fn daemon(workspace: &Workspace, count: usize) -> Running {
    workspace.start(workspace.command(&[]), &format!("with {count} live schedules"))
}

fn croner(workspace: &Workspace) -> Running {
    let mut node = workspace.program("node");
    node.args([concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/croner.mjs"), "schedules.json"]);
    node.env("PEERS", peer(""));
    workspace.start(node, "ready")
}

/// The median time to start, and the median memory then.
fn load(start: impl Fn() -> Running) -> [f64; 2] {
    let sample = |_| {
        let mut running = None;
        [time(|| running = Some(start())), running.unwrap().resident_mib()]
    };
    let samples: Vec<_> = (0..5).map(sample).collect();
    [0, 1].map(|figure| median(samples.iter().map(|sample| sample[figure])).unwrap())
}

fn ms_into_the_minute() -> i64 {
    Timestamp::now().as_millisecond() % 60_000
}

fn burst(table: &Table, count: usize) {
    // Each starts clear of a minute's turn.
    wait_until(|| ms_into_the_minute() < 45_000);
    let workspace = workspace_with(count, |_| "* * * * *".into());
    let daemon = daemon(&workspace, count);
    let database = rusqlite::Connection::open(workspace.home().join(".dork/state.db")).unwrap();
    std::thread::sleep(Duration::from_millis(60_000 - ms_into_the_minute() as u64));
    let recorded =
        || database.query_row("SELECT max(id) FROM runs", [], |row| row.get::<_, i64>(0));
    wait_until(|| recorded().is_ok_and(|runs| runs >= count as i64));
    let ours = ms_into_the_minute() as f64;
    drop(daemon);

    let _croner = croner(&workspace);
    wait_until(|| workspace.log().contains("late "));
    let theirs = workspace.log().rsplit(' ').next().unwrap().trim().parse().unwrap();
    table.row("Slots due at once", count, "ms", ours, Some(("croner", theirs)));
}

pub fn schedules(table: &Table) {
    for count in [100, 10_000] {
        let monthly =
            |index| format!("{} {} {} * *", index % 60, index / 60 % 24, index / 1440 + 10);
        let workspace = workspace_with(count, monthly);
        let (ours, theirs) = (load(|| daemon(&workspace, count)), load(|| croner(&workspace)));
        table.row("Schedules, load", count, "ms", ours[0], Some(("croner", theirs[0])));
        table.row("Schedules, memory", count, "MiB", ours[1], Some(("croner", theirs[1])));
    }
    burst(table, 10_000);
}
