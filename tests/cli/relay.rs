//! Relay's files and commands. What needs a service or an agent is in the e2e suite.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{World, feed, find, finish};

const TOKEN: &str = "123456:AAplainwordsthatlooklikenokeyatall_butareone";

fn declare(world: &World, list: &str, entries: Value) {
    world.write(world.home(&format!("relay/{list}.json")), json!({list: entries}).to_string());
}

#[test]
fn upstreams_files_load_and_all_that_is_idle_in_them_is_named() {
    let world = World::new();
    let telegram = json!({"token": "env:BOT", "mode": "webhook", "webhookPort": 8443, "streaming": true, "dmAllowlist": [7, "@ada"]});
    let slack = json!({"botToken": "file:slack", "appToken": "xapp-1", "signingSecret": "s", "channelOverrides": {}, "dmPolicy": "open"});
    declare(
        &world,
        "adapters",
        json!([
            {"id": "tg", "type": "telegram", "config": telegram},
            {"id": "sl", "type": "slack", "config": slack},
            {"id": "cc", "type": "claude-code", "builtin": true, "config": {"maxConcurrent": 3}},
        ]),
    );
    declare(
        &world,
        "bindings",
        json!([{"id": "b", "adapterId": "tg", "agentId": "nobody", "permissionMode": "bypassPermissions", "channelType": "dm"}]),
    );
    let named = [
        "`mode: webhook`",
        "`webhookPort`",
        "`streaming`",
        "not a telegram user id",
        "`file:` reference",
        "`signingSecret`",
        "`channelOverrides`",
        "anyone who finds",
        "`claude-code`",
        "runs at `acceptEdits`",
        "`channelType`",
    ];
    named.into_iter().fold(world.ok(&["validate"]), |ran, words| ran.says(words));
    let resources = world.json(&["status"])["resources"].take();
    for (name, state, reason) in [
        ("tg", "invalid", "BOT is not set"),
        ("sl", "disabled", "`file:`"),
        ("cc", "disabled", "type"),
        ("b", "invalid", "no agent"),
    ] {
        let row = find(&resources, "name", name).unwrap();
        assert!(row["state"] == state && row["reason"].as_str().unwrap().contains(reason), "{row}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_daemon_has_threads_for_relay_only_while_an_adapter_is_in_use() {
    let world = World::new();
    let daemon = world.daemon(&[]);
    let threads = format!("/proc/{}/task", world.json(&["status"])["daemon"]["pid"]);
    let has_threads = || {
        let mut all = std::fs::read_dir(&threads).unwrap().flatten();
        all.any(|thread| {
            std::fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"relay\n")
        })
    };
    assert!(!has_threads());
    declare(
        &world,
        "adapters",
        json!([{"id": "in", "type": "webhook", "config": {"inbound": {"secret": TOKEN}}}]),
    );
    crate::support::eventually("they start", has_threads);
    world.ok(&["config", "set", "relay.enabled", "false"]);
    crate::support::eventually("they end", || !has_threads());
    assert!(daemon.stop());
}

#[test]
fn no_finding_shows_a_secret() {
    let world = World::new();
    let adapters = [
        json!({"id": "a", "type": "telegram", "config": TOKEN}),
        json!({"id": "a", "type": "telegram", "config": {"token": [TOKEN]}}),
        json!({"id": "a", "type": "telegram", "config": {"tokn": TOKEN}}),
        json!({"id": "a", "type": "telegram", "config": {"token": format!("{TOKEN} "), "mode": TOKEN}}),
        json!(TOKEN),
    ];
    let texts = adapters.iter().map(|adapter| json!({"adapters": [adapter]}).to_string());
    for text in texts.chain([format!("{{\"adapters\": [\"{TOKEN}\" oops")]) {
        world.write(world.home("relay/adapters.json"), &text);
        for command in [&["validate"][..], &["validate", "--json"], &["status"], &["relay", "list"]]
        {
            let ran = world.run(command).says("adapters.json");
            assert!(!format!("{ran:?}").contains("AAplain"), "{text}: {ran:?}");
        }
    }
}

#[test]
fn commands_edit_the_files_and_what_is_sent_waits_for_the_daemon() {
    let world = World::new();
    world.ok(&["agent", "create", "scout"]);
    let add = |args: &[&str], secrets: &str| {
        feed(&mut world.dorkos(&[&["relay", "add"], args].concat()), secrets)
    };
    add(&["webhook"], "short\n").exits(1).says("shorter than 16");
    add(&["telegram", "--approver", "7"], TOKEN).exits(0);
    add(&["telegram"], TOKEN).exits(1).says("there already");
    assert_eq!(
        world.home("relay/adapters.json").metadata().unwrap().permissions().mode() & 0o077,
        0
    );
    world.run(&["relay", "bind", "slack", "scout"]).exits(1).says("no adapter `slack`");
    world.ok(&["relay", "bind", "telegram", "scout", "--chat", "-100"]);
    assert_eq!(world.json(&["validate"])["diagnostics"], json!([]));
    assert_eq!(world.json(&["relay", "list"])["bindings"][0]["state"], "active");

    let send = ["relay", "send", "Hello.", "--to", "telegram-scout"];
    world.run(&send[..3]).exits(1).says("no chat to send to");
    finish(world.dorkos(&send).env("CLAUDECODE", "1")).exits(1).says("canInitiate");
    world.ok(&send).says("until the daemon runs");
    assert_eq!(world.json(&["relay", "outbox"])[0]["chat"], "-100");
    world.ok(&["relay", "discard", "1"]);
    world.run(&["relay", "retry", "1"]).exits(1);
    world.ok(&["config", "set", "relay.enabled", "false"]);
    world.run(&send).exits(1).says("relay.enabled");

    world.run(&["relay", "remove", "telegram"]).exits(1).says("relay unbind telegram-scout");
    world.ok(&["relay", "unbind", "telegram-scout"]);
    world.ok(&["relay", "remove", "telegram"]);
    assert_eq!(world.json(&["relay", "list"])["adapters"], json!([]));
}

#[test]
fn someone_is_let_in_later_and_a_misspelt_switch_is_an_error() {
    let world = World::new();
    feed(&mut world.dorkos(&["relay", "add", "telegram"]), TOKEN).exits(0);
    world.ok(&["relay", "allow", "telegram", "7", "--approver"]);
    let file: Value = serde_json::from_str(&world.read(world.home("relay/adapters.json"))).unwrap();
    let config = &file["adapters"][0]["config"];
    assert_eq!([&config["dmAllowlist"], &config["approverAllowlist"]], [&json!(["7"]); 2]);

    declare(
        &world,
        "bindings",
        json!([{"id": "b", "adapterId": "telegram", "agentId": "dorkbot", "Enabled": false}]),
    );
    world.run(&["relay", "list"]).exits(1).says("unknown key `Enabled`");
}
