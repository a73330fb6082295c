//! Where dorkos meets others: an outside agent, an extension's tools, and the network.

use dorkos::spec::agent::RuntimeId::{self, ClaudeCode};
use serde_json::json;

use crate::chat::Chat;
use crate::model::{agent_processes, on_every_runtime, own_tool, project_on, setting};
use crate::support::api::Api;
use crate::support::team::assert_has;
use crate::support::{REPOSITORY, World, finish};

on_every_runtime!(an_agent_reads_an_extensions_skill_and_uses_its_tool);

pub fn add_example_extension(world: &World) {
    let example = format!("{REPOSITORY}/examples/extension/.dork/extensions");
    dorkos::source::files::copy_tree(example.as_ref(), &world.home("extensions")).unwrap();
}

#[test]
fn the_official_client_reads_a_card_streams_an_answer_and_cancels_a_task() {
    let replies = json!([
        own_tool(ClaudeCode, "memory_add", json!({"note": "PLANTED"})),
        {"text": "The answer comes in several words."},
        {"text": "I remember."},
        {"text": "Too late.", "delay": 600},
    ]);
    let (world, model) = project_on(ClaudeCode, replies);
    world.ok(&["project", "add", "."]);
    world.configure("a2a.enabled", true);
    let (key, daemon) =
        (world.ok(&["auth", "key", "create", "peer", "--a2a"]).stdout, world.daemon(&[]));
    finish(
        world
            .command(setting("A2A_PYTHON"))
            .arg(format!("{REPOSITORY}/tests/tools/a2a-client.py"))
            .args([&daemon.url(), key.trim()]),
    )
    .exits(0);

    let second = model.requests_with("SECOND").pop().unwrap().to_string();
    assert_has(&second, "FIRST &lt;/untrusted_message>");
    assert_has(&second, "an outsider may not");
    assert_eq!(world.json(&["activity", "--actor", "outsider"])[0]["agent"], "peer by A2A");
    assert!(daemon.stop() && agent_processes(&world).is_empty());
}

fn an_agent_reads_an_extensions_skill_and_uses_its_tool(runtime: RuntimeId) {
    let replies = json!([
        own_tool(runtime, "extension_skill", json!({"name": "decisions__keep-decisions"})),
        own_tool(runtime, "decisions__record", json!({"decision": "Use SQLite", "reason": "It needs no server."})),
        {"text": "Recorded."},
    ]);
    let (world, model) = project_on(runtime, replies);
    add_example_extension(&world);
    world.ok(&["extension", "allow", "decisions"]);
    let _daemon = world.daemon(&[]);
    Chat::open(&world, &[]).say("Decide.", "Recorded.");
    assert!(!model.requests_with("Leave out what the code").is_empty());
    assert_has(&world.read(world.home("extension-data/decisions/decisions.jsonl")), "Use SQLite");
}

/// What a daemon and all its children connect or send to, while a person looks around.
fn connections_made(world: &World) -> Vec<String> {
    let (trace, mut strace) =
        (world.root.join("trace"), world.command(which::which("strace").unwrap()));
    strace
        .args(["-D", "-f", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o"])
        .arg(&trace)
        .arg(env!("CARGO_BIN_EXE_dorkos"));
    let daemon = world.daemon_by(strace);
    for page in [
        "/",
        "/apps",
        "/connections",
        "/settings/privacy",
        "/settings/extensions",
        "/api/cloud",
        "/api/telemetry",
    ] {
        Api::browser(&daemon).send(&format!("GET {page}"), b"").is(200);
    }
    world.ok(&["apply"]);
    // Each chore looks at once, and again after every change.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(daemon.stop());
    world
        .read(trace)
        .lines()
        .filter(|line| line.contains("sa_family=AF_INET"))
        .map(Into::into)
        .collect()
}

#[test]
fn a_default_daemon_opens_no_outbound_connection() {
    let world = World::example("starter");
    world.ok(&["init"]);
    add_example_extension(&world);
    assert_eq!(connections_made(&world), [""; 0]);
    // The same watch does see one.
    world.configure("telemetry.url", "http://127.0.0.1:1");
    world.ok(&["telemetry", "enable"]);
    assert_has(&connections_made(&world).concat(), "htons(1)");
}
