//! A call to the reference filesystem server through `dorkos mcp`, beside the same call made directly.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::measure::{Running, Table, median, time};
use crate::model::{installed, setting};
use crate::support::World;

/// Returns what times one call of a tool.
fn client(mut command: Command, call: Value) -> impl FnMut() -> f64 {
    let mut server = Running(
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let mut ask = move |method: &str, params: &Value| {
        let line =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        server.0.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
        let _alive = &server;
        lines.next().unwrap().unwrap()
    };
    ask(
        "initialize",
        &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}),
    );
    move || time(|| assert!(ask("tools/call", &call).contains("THE-NOTE")))
}

pub fn gateway(table: &Table) {
    for agents in [1, 50] {
        let (world, names) =
            (World::new(), (0..agents).map(|number| format!("agent-{number}")).collect::<Vec<_>>());
        world.add_agents(&names.iter().map(String::as_str).collect::<Vec<_>>());
        world.write("note.txt", "THE-NOTE\n".repeat(200));
        let server = [
            setting("NODE"),
            installed("@modelcontextprotocol/server-filesystem/dist/index.js"),
            world.project.clone(),
        ];
        world.ok(&[
            &["connection", "add", "files", "--yes", "--"],
            &server.each_ref().map(|path| path.to_str().unwrap())[..],
        ]
        .concat());
        names
            .iter()
            .for_each(|name| drop(world.connection(&format!("grant files {name} read")).exits(0)));

        let (input, mut direct, mut ours) = (
            json!({"path": world.path("note.txt")}),
            world.command(&server[0]),
            world.dorkos(&["mcp"]),
        );
        direct.args(&server[1..]);
        ours.current_dir(world.agent_folder(&names[0]));
        let mut direct = client(direct, json!({"name": "read_text_file", "arguments": input}));
        let mut ours = client(
            ours,
            json!({"name": "app_call", "arguments": {"account": "files", "action": "read_text_file", "input": input}}),
        );
        let (directly, through): (Vec<_>, Vec<_>) = (0..1001).map(|_| (direct(), ours())).unzip();
        let [directly, through] = [directly, through].map(|times| median(times).unwrap());
        table.row("Gateway: a call", agents, "ms", through, Some(("directly", directly)));
        table.row("Gateway: what it adds", agents, "ms", through - directly, None);
    }
}
