//! Ranking a backlog.

use crate::measure::{Table, median, time_command};
use crate::workspace::{Tool, Workspace};

pub fn next(table: &Table) {
    for items in [100, 10_000] {
        let workspace = Workspace::new(Tool::Dorkos, 0, 0);
        for n in 0..items {
            let (priority, size, project, day) =
                (n % 5, ["xs", "sm", "md", "5"][n % 4], n % 23, n % 28 + 1);
            let blockers =
                if n % 3 == 0 { format!("APP-{}", (n * 7 + 1) % items) } else { String::new() };
            let keys = format!(
                "type: task\nstate: unstarted\npriority: {priority}\nsize: {size}\nproject: p{project}\nblockedBy: [{blockers}]"
            );
            let text = format!(
                "---\ntitle: Item {n}\n{keys}\nlabels: [agent/ready, stage/execute]\ncreatedAt: 2026-12-{day:02}T09:00:00Z\n---\n\nWhat to do.\n"
            );
            workspace.write(&format!(".dork/flow/items/APP-{n}.md"), &text);
        }
        let ours =
            median((0..11).map(|_| time_command(workspace.command(&["flow", "next", "--json"]))))
                .unwrap();
        table.row("`flow next`", items, "ms", ours, None);
    }
}
