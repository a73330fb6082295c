//! A chat's turn on the real Claude Code against the mock model, with its process kept or not.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::measure::{Table, median, time};
use crate::model::Model;
use crate::support::World;

const TURNS: usize = 8;

pub fn turns(table: &Table) {
    for (work, is_kept) in [("Chat turn, warm", "true"), ("Chat turn, cold", "false")] {
        let mut world = World::new();
        let _model = Model::serve(&mut world, json!(vec![json!({ "text": "Answered.\n" }); TURNS]));
        world.ok(&["config", "set", "runtimes.claudeCode.persistentSession", is_kept]);
        let mut command = world.dorkos(&["chat"]);
        let mut chat = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(chat.stdout.take().unwrap()).lines();
        let turn = |_| {
            // Time to read the answer, in which the turn before winds up.
            std::thread::sleep(std::time::Duration::from_secs(1));
            time(|| {
                writeln!(chat.stdin.as_ref().unwrap(), "Hello").unwrap();
                assert!(lines.any(|line| line.unwrap().contains("Answered.")));
            })
        };
        let samples: Vec<_> = (0..TURNS).map(turn).collect();
        chat.wait().unwrap();
        table.row(work, 1, "ms", median(samples.into_iter().skip(1)).unwrap(), None);
    }
}
