//! `examples/nightly-audit`, with a registry on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use dorkos::spec::agent::RuntimeId;
use serde_json::{Value, json};

use crate::model::{Model, agent_processes, ended_run, setting, shell};
use crate::support::World;

/// Starts a registry that knows of no vulnerability, and returns its address.
fn registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&stream);
            let head = reader.by_ref().lines().map_while(Result::ok);
            let length = head.take_while(|line| !line.is_empty()).filter_map(|line| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
            });
            let mut body = vec![0; length.sum()];
            reader.read_exact(&mut body).unwrap();
            let answer = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}";
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    address
}

fn commits_its_report_away_from_the_checkout(runtime: RuntimeId, write_report: Value) {
    let mut world = World::example("nightly-audit");
    let replies = json!([
        shell(runtime, "npm audit --cache node_modules/.cache/npm"),
        write_report,
        shell(runtime, "git add AUDIT.md"),
        shell(runtime, "git commit -m \"Report on dependencies\""),
    ]);
    let model = Model::serve(&mut world, replies);
    let npm = setting("NODE").with_file_name("npm");
    std::os::unix::fs::symlink(npm, world.root.join("bin/npm")).unwrap();
    world.set_env("npm_config_offline", "false");
    world.write("../home/.npmrc", format!("registry={}\nupdate-notifier=false\n", registry()));
    world.ok(&["agent", "update", "--runtime", runtime.as_str()]);
    world.ok(&["approve", "dependency-audit"]);
    let _daemon = world.daemon(&[]);
    world.git(&["switch", "--create", "feature"]);
    world.edit("package.json", "1.0.0", "1.1.0");
    world.write("staged.txt", "Half done.\n");
    world.git(&["add", "staged.txt"]);
    let checkout = || world.git(&["status", "--porcelain=v2", "--branch"]);
    let before = checkout();

    world.ok(&["task", "trigger", "dependency-audit"]);
    let run = ended_run(&world, "dependency-audit");
    let logs = world.ok(&["task", "logs", "dependency-audit", "--json"]).stdout;
    assert!(run["status"] == "completed" && run["runtime"] == runtime.as_str(), "{logs}");
    assert!(!model.requests_with("found 0 vulnerabilities").is_empty(), "{logs}");
    let commits = format!("feature..{}", run["branch"].as_str().expect(&logs));
    assert_eq!(
        world.git(&["log", "--format=%s", "--name-only", &commits]),
        "Report on dependencies\n\nAUDIT.md",
        "{logs}"
    );
    assert_eq!(checkout(), before);
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1, "{run}");
    assert_eq!(agent_processes(&world), [""; 0]);
}

#[test]
fn the_nightly_audit_runs_on_claude() {
    let input = json!({"file_path": "AUDIT.md", "content": "Nothing found.\n"});
    let write = json!({"tool": "Write", "input": input});
    commits_its_report_away_from_the_checkout(RuntimeId::ClaudeCode, write);
}

#[test]
fn the_nightly_audit_runs_on_codex() {
    let write = shell(RuntimeId::Codex, "echo 'Nothing found.' > AUDIT.md");
    commits_its_report_away_from_the_checkout(RuntimeId::Codex, write);
}
