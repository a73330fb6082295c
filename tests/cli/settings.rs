use serde_json::json;

use crate::support::{World, find};

fn port(world: &World, flags: &[&str]) -> String {
    let entry = find(&world.json(&[flags, &["config"]].concat()), "key", "server.port").unwrap();
    format!("{} {}", entry["value"], entry["source"].as_str().unwrap())
}

#[test]
fn a_flag_beats_the_environment_beats_dotenv_beats_the_file_beats_the_default() {
    let mut world = World::new();
    assert_eq!(port(&world, &[]), "4242 default");
    world.ok(&["config", "set", "harness.autoAdopt", "true"]).says("no effect");
    world.ok(&["config", "set", "server.port", "5001"]);
    assert_eq!(port(&world, &[]), "5001 config");
    world.write(world.home(".env"), "DORKOS_PORT=5002");
    assert_eq!(port(&world, &[]), "5002 dotenv");
    world.write(".env", "\u{feff}export DORKOS_PORT=\"5003\" # mine\r\n");
    assert_eq!(port(&world, &[]), "5003 dotenv");
    world.set_env("DORKOS_PORT", "5004");
    assert_eq!(port(&world, &[]), "5004 environment");
    assert_eq!(port(&world, &["--port", "5005"]), "5005 flag");
    world.set_env("DORKOS_PORT", "many");
    world.run(&["config"]).exits(2).says("DORKOS_PORT must be a port");
}

#[test]
fn a_projects_dotenv_gives_no_keys_and_no_operator_settings() {
    let world = World::new();
    world.write(
        ".env",
        "TUNNEL_ENABLED=true\nANTHROPIC_API_KEY=sk-secret\nODD LINE\nMSG=it's\nLOG_LEVEL=debug\n",
    );
    let ran = world.ok(&["config", "list"]).says("skipped ANTHROPIC_API_KEY, TUNNEL_ENABLED");
    assert_eq!(
        (&ran.json()["tunnel"]["enabled"], &ran.json()["logging"]["level"]),
        (&json!(false), &json!("debug"))
    );
    assert!(!ran.stderr.contains("sk-secret"));
}

#[test]
fn set_and_reset_touch_only_their_key() {
    let world = World::new();
    let original = "{\r\n\t// why\r\n\t\"mine\": [1,2],\r\n\t\"scheduler\": {\r\n\t\t\"retentionCount\": 5 // few\r\n\t}\r\n}";
    world.write(world.home("config.json"), original);

    world.ok(&["config", "set", "scheduler.retentionCount", "7"]);
    assert_eq!(world.read(world.home("config.json")), original.replace('5', "7"));
    world.ok(&["config", "set", "runtimes.claudeCode.defaultModel", "007"]);
    assert_eq!(world.json(&["config", "get", "runtimes.claudeCode.defaultModel"]), "007");
    world.ok(&["config", "reset", "scheduler.retentionCount"]);
    assert_eq!(world.ok(&["config", "get", "scheduler.retentionCount"]).stdout, "100\n");
    assert_eq!(world.json(&["config", "get", "mine"]), json!([1, 2]));

    let before = world.read(world.home("config.json"));
    world.run(&["config", "set", "scheduler.maxConcurrentRuns", "11"]).exits(1).says("at most 10");
    world
        .run(&["config", "set", "scheduler.enabeld", "false"])
        .exits(1)
        .says("did you mean `scheduler.enabled`?");
    world.run(&["config", "set", "profile.roles.0", "x"]).exits(1).says("is a list");
    world.run(&["config", "get", "nothing"]).exits(1);
    assert_eq!(world.read(world.home("config.json")), before);
}

#[test]
fn a_broken_file_is_never_rewritten_and_starts_no_daemon() {
    let world = World::new();
    world.write(world.home("config.json"), "{\"scheduler\": ");
    world.run(&["config", "set", "scheduler.enabled", "false"]).exits(1).says("not valid JSON");
    world.run(&["config", "validate"]).exits(1);
    world.run(&[]).exits(2).says("will not start");
    assert_eq!(
        find(&world.json(&["status"])["resources"], "kind", "config").unwrap()["state"],
        "invalid"
    );
    assert_eq!(world.read(world.home("config.json")), "{\"scheduler\": ");

    let backup = world.json(&["config", "reset"])["backup"].clone();
    assert_eq!(world.read(backup.as_str().unwrap()), "{\"scheduler\": ");
    world.ok(&["config", "validate"]);
}

#[test]
fn edit_opens_the_editor_and_checks_the_result() {
    let mut world = World::new();
    world.set_env("EDITOR", "echo '{\"version\": 2}' >");
    world.run(&["config", "edit"]).exits(1).says("`version` cannot be `2`");
    assert_eq!(
        world.ok(&["config", "path"]).stdout.trim(),
        world.home("config.json").to_str().unwrap()
    );
}

#[test]
fn secrets_are_masked_and_kept_private() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    world.ok(&["config", "set", "tunnel.authtoken", "hunter2"]);
    for args in [&["config"][..], &["config", "list"], &["config", "get", "tunnel"], &["status"]] {
        assert!(!world.ok(args).stdout.contains("hunter2"));
    }
    for file in ["", "config.json", "state.db"] {
        assert_eq!(world.home(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}

#[test]
fn full_autonomy_needs_the_acknowledgement_and_goes_with_it() {
    let world = World::new();
    let choose = ["config", "set", "runtimes.defaultTrustStop", "autonomy"];
    world.run(&choose).exits(1).says("acknowledge-autonomy");
    world.ok(&["config", "acknowledge-autonomy", "--yes"]);
    world.ok(&choose);
    world.ok(&["config", "reset", "ui.autonomyAcknowledgedAt"]);
    assert_eq!(world.json(&["config", "get", "runtimes.defaultTrustStop"]), json!(null));
}

#[test]
fn a_dotenv_may_be_long_or_end_its_lines_in_carriage_returns_but_not_grow_without_bound() {
    let world = World::new();
    let many: String = (0..20_000).map(|n| format!("K{n}={n}\n")).collect();
    let doubling = format!("DORKOS_PORT=5002\nA=x\n{}", "A=${A}${A}\n".repeat(60));
    for (text, expected) in [
        ("# Mine\rDORKOS_PORT=5001\r".into(), 5001),
        (many + "DORKOS_PORT=${K5000}\n", 5000),
        (doubling, 5002),
    ] {
        world.write(world.home(".env"), text);
        assert_eq!(world.ok(&["config", "get", "server.port"]).stdout.trim(), expected.to_string());
    }
    world.run(&["config"]).says("more than 4 MiB");
}

#[test]
fn what_the_typescript_version_left_and_does_not_count_is_named() {
    let world = World::new();
    let config = r#"{"permissions": {"preset": "trusted", "defaults": {"areas": {"mail": "deny"}}},
        "runtimes": {"default": "doe", "defaultTrustStop": "autonomy", "maxAgentChats": 8}}"#;
    world.write(world.home("config.json"), config);
    world.write(
        ".dork/agent.json",
        r#"{"id": "1", "name": "a", "runtime": "codex", "registeredAt": "2026-04-11T23:59:04Z", "registeredBy": "me",
        "traits": {"caution": 5, "tone": 3}, "enabledToolGroups": {"tasks": false}}"#,
    );
    world.write(
        ".dork/plugins/flow/hooks/hooks.json",
        r#"{"Stop": [{"hooks": [{"type": "command", "command": "node ${CLAUDE_PLUGIN_ROOT}/hooks/flow-loop.mjs"}]}]}"#,
    );
    let said = world.ok(&["validate"]);
    for words in [
        "`permissions.defaults.areas`",
        "`doe`",
        "`traits.caution`",
        "`enabledToolGroups`",
        "flow loop",
    ] {
        assert!(said.stdout.contains(words), "{words}: {}", said.stdout);
    }
    assert!(
        !said.stdout.contains("`traits.tone`") && !said.stdout.contains("`runtimes.maxAgentChats`")
    );

    world.ok(&["config"]).says("counts after `dorkos config acknowledge-autonomy`");
    world
        .ok(&["config", "acknowledge-autonomy", "--yes"])
        .says("`runtimes.defaultTrustStop`, which is `autonomy`; `permissions.preset`, which is `trusted`");
    assert!(!world.ok(&["config"]).stdout.contains("counts after"));
}
