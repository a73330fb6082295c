use std::path::Path;

use serde_json::{Value, json};

use crate::support::{REPOSITORY, World, find};

/// The severity, line, column and code of each diagnostic.
fn faults(world: &World) -> Vec<String> {
    let findings = world.json(&["validate"]);
    let describe = |found: &Value| {
        assert!(found["help"].is_string(), "{found}");
        format!("{} {}:{} {}", found["severity"], found["line"], found["column"], found["code"])
            .replace('"', "")
    };
    findings["diagnostics"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn every_skill_case_gets_its_verdict_and_line() {
    let (world, cases) = (World::new(), Path::new(REPOSITORY).join("tests/data/skills"));
    let expected: serde_json::Map<_, _> =
        serde_json::from_str(&world.read(cases.join("expected.json"))).unwrap();
    for name in expected.keys() {
        world.write(
            format!(".agents/skills/{name}/SKILL.md"),
            std::fs::read(cases.join(name).join("SKILL.md")).unwrap(),
        );
    }
    let (findings, skills) =
        (world.run(&["validate", "--json"]).exits(1).json(), world.json(&["skill", "list"]));

    assert_eq!(findings["files"], expected.len());
    for (name, case) in &expected {
        let is_its_error = |found: &&Value| {
            found["severity"] == "error"
                && found["path"].as_str().unwrap().contains(&format!("/{name}/"))
        };
        let error = findings["diagnostics"].as_array().unwrap().iter().find(is_its_error);
        assert_eq!(error.map(|error| &error["line"]), case.get("error_line"), "{name}");
        let skill = find(&skills, "name", name);
        assert_eq!(skill.is_some(), case["verdict"] == "loads", "{name}");
        let skill = skill.unwrap_or_default();
        assert_eq!(skill["description"], case["description"], "{name}");
        for key in ["cron", "enabled"] {
            assert_eq!(skill["schedule"][key], case["schedule"][key], "{name}");
        }
    }
}

#[test]
fn every_fault_of_a_file_is_reported_in_one_go() {
    let world = World::new();
    world.skill("a", "schedule:\n  cron: \"0 0 30 2 *\"\n  enabeld: no\n  permissions: acceptedits\n  timezone: Mars/Base\n  max-runtime: 90");
    assert_eq!(
        faults(&world),
        [
            "error 5:9 invalid-cron",
            "error 6:3 unknown-key",
            "error 7:16 invalid-value",
            "error 8:13 unknown-timezone",
            "error 9:16 invalid-duration"
        ]
    );
    world
        .run(&["validate"])
        .exits(1)
        .says("SKILL.md:6:3")
        .says("6 |   enabeld: no")
        .says("did you mean `enabled`?")
        .says("did you mean `acceptEdits`?");
}

#[test]
fn whatever_could_start_a_job_by_mistake_is_an_error() {
    let cron = "cron: \"0 9 * * *\"";
    for keys in [
        format!("{cron}\nenabled:"),
        format!("{cron}\nenabled: maybe"),
        format!("{cron}\nEnabled: false"),
        format!("{cron}\ndisabled: true"),
        format!("{cron}\nenabled:false"),
        format!("{cron}\n  enabled: false"),
        format!("{cron}\nlicense: MIT: see file enabled: false"),
        format!("{cron}\nlicense: MIT\n  enabeld: false"),
        format!("{cron}\ndisallowed-tools: {{a: b}}"),
        format!("enabled: false\nschedule:\n  {cron}\n  enabled: true"),
        "schedule: daily".into(),
        "cron:".into(),
    ] {
        let world = World::new();
        world.skill("a", &keys);
        assert!(faults(&world).iter().any(|fault| fault.starts_with("error")), "{keys}");
        assert_eq!(world.task("a")["state"], "invalid", "{keys}");
    }
}

#[test]
fn what_is_clear_loads() {
    let world = World::new();
    world.skill("mixed", "enabled: OFF\nschedule:\n  cron: */5 * * * * # often");
    world.skill("foreign", "permissions: [read]\nenabled: perhaps\nuser-invocable: {a: b}");
    world.write(
        ".agents/skills/wrapped/SKILL.md",
        "\n---\nname: wrapped\ndescription: Lints. Use when: asked,\n  or when told.\n---\n",
    );
    world.write(".agents/skills/1/SKILL.md", "---\nname: 1\ndescription: 1.10\n---\n");

    let skills = world.json(&["skill", "list"]);
    assert_eq!(
        find(&skills, "name", "mixed").unwrap()["schedule"],
        json!({"cron": "*/5 * * * *", "timezone": "UTC", "enabled": false})
    );
    assert_eq!(find(&skills, "name", "foreign").unwrap()["schedule"], Value::Null);
    assert_eq!(
        find(&skills, "name", "wrapped").unwrap()["description"],
        "Lints. Use when: asked, or when told."
    );
    assert_eq!(find(&skills, "name", "1").unwrap()["description"], "1.10");
    world.ok(&["validate"]);
}

#[test]
fn json_faults_have_positions_and_secrets_stay_hidden() {
    let world = World::new();
    world.write(world.home("config.json"), "\u{feff}{ // mine\r\n  \"tunnel\": {\"authtoken\": \"hunter2\"}, \"server\": {\"port\": 80},\r\n  \"scheduler\": {\"enabeld\": false,},\r\n}");
    world.write(
        ".dork/agent.json",
        r#"{"id": "1", "name": "é", "name": "b", "runtime": "claude", "registeredAt": "x"}"#,
    );
    assert_eq!(
        faults(&world),
        [
            "error 2:58 invalid-value",
            "warning 3:17 unknown-key",
            "error 1:1 missing-key",
            "error 1:26 duplicate-key",
            "error 1:50 invalid-value"
        ]
    );
    for args in [&["validate"][..], &["validate", "--json"]] {
        assert!(!world.run(args).stdout.contains("hunter2"));
    }
}

#[test]
fn files_that_cannot_be_read_are_named_and_stop_no_other() {
    let world = World::new();
    world.skill("good", "");
    world.write(".agents/skills/latin/SKILL.md", b"---\ndescription: caf\xe9\n---\n");
    world.write(".agents/skills/huge/SKILL.md", vec![b'a'; 5 << 20]);
    world.write(".agents/skills/lower/skill.md", "text");
    world.write(".agents/skills/folder/SKILL.md/x", "");
    world.skill(
        "bomb",
        &(1..12).fold("a0: &a0 [x, x, x, x]".to_owned(), |keys, n| {
            format!("{keys}\na{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(8))
        }),
    );

    world
        .run(&["validate"])
        .exits(1)
        .says("not UTF-8")
        .says("larger than 4 MiB")
        .says("not an ordinary file")
        .says("5 errors");
    assert!(find(&world.json(&["skill", "list"]), "name", "good").is_some());
}

#[test]
fn files_that_we_create_point_at_schemas_on_disk() {
    let world = World::new();
    world.write(".dork/NOPE.md", "mine");
    world.ok(&["init", "--yes"]);
    world.ok(&["flow", "init"]);

    let created = [
        ".dork/agent.json",
        ".agents/harness.manifest.json",
        ".dork/plugins/flow/config/config.json",
        "../home/.dork/config.json",
    ];
    for file in created {
        let content: Value = serde_json::from_str(&world.read(file)).unwrap();
        assert!(
            world.path(file).parent().unwrap().join(content["$schema"].as_str().unwrap()).is_file(),
            "{file}"
        );
    }
    assert_eq!(faults(&world), [""; 0]);
    assert_eq!(world.read(".dork/NOPE.md"), "mine");
    assert_eq!(world.json(&["init"])["created"], json!([]));
    assert_eq!(world.json(&["project", "list"]).as_array().unwrap().len(), 1);
    assert_eq!(world.ok(&["schema", "agent"]).json()["title"], "agent.json");
}

#[test]
fn a_command_that_cannot_do_its_job_exits_2() {
    let world = World::new();
    world.run(&["validate", "nowhere"]).exits(2).says("nowhere");
    world.run(&["harness", "sync", "--dir", "../home"]).exits(2).says("dorkos init");
    world.run(&["init", "--dir", "../home"]).exits(2).says("never a project");
    assert!(world.run(&["task", "next", "none", "--json"]).exits(2).json()["error"].is_string());
}

#[test]
fn misplaced_and_misnamed_files_are_pointed_out() {
    for file in [
        ".agents/skills/a.md",
        ".agents/skills/group/a/SKILL.md",
        ".dork/skills/a/SKILL.md",
        ".dork/nope.md",
    ] {
        let world = World::new();
        world.write(file, "---\ncron: '@daily'\n---\n");
        world.run(&["validate"]).says(file);
    }
}

#[test]
fn json_past_a_limit_is_refused_with_the_limit() {
    let servers = |count: usize| {
        let servers: serde_json::Map<_, _> =
            (0..count).map(|n| (format!("s{n}"), serde_json::json!({"command": "x"}))).collect();
        serde_json::json!({"mcpServers": servers}).to_string()
    };
    let world = World::new();
    world.write(".agents/mcp.json", servers(200));
    world.ok(&["validate"]);
    for (text, said) in [
        (servers(201), "more than 200 entries"),
        (servers(50_000), "more than 20000 parts"),
        (json!({"a": vec![1; 20_000]}).to_string(), "more than 20000 parts"),
        (json!({"k".repeat(100_000): vec![1; 19_000]}).to_string(), "more than 16 MiB"),
        ("[".repeat(200_000), "nesting depth"),
    ] {
        world.write(".agents/mcp.json", text);
        world.run(&["validate"]).exits(1).says(said);
        world.run(&["harness", "sync"]);
        assert!(!world.path(".mcp.json").exists());
    }
}

#[test]
fn many_faults_are_counted_and_a_huge_line_is_not_repeated_for_each() {
    let world = World::new();
    let servers: serde_json::Map<_, _> = (0..150).map(|n| (format!("s{n}"), json!({}))).collect();
    world.write(
        ".agents/mcp.json",
        json!({"pad": "x ".repeat(100_000), "mcpServers": servers}).to_string(),
    );
    let findings = world.run(&["validate", "--json"]).exits(1).says("50 more faults").json();
    let listed = findings["diagnostics"].as_array().unwrap();
    assert_eq!(listed.len(), 101);
    assert!(listed.iter().all(|found| found["excerpt"].is_null()));
}

#[test]
fn slips_that_are_hard_to_see_are_read_as_meant_or_pointed_out() {
    let world = World::new();
    world.write(world.home("config.json"), r#"{"version": 1.0, "server": {"port": 5000.0}}"#);
    assert_eq!(world.ok(&["config", "get", "server.port"]).stdout.trim(), "5000");

    let shared = r#"{"servers": [{"name": "a", "enabled": true, "connection": {"transport": "SSE", "url": "https://a.example"}}]}"#;
    for (file, text, said) in [
        ("config.json", r#"{"version": "1"}"#, r#"cannot be `"1"`"#),
        ("config.json", r#"{"logging": {"level": "debug "}}"#, r#"cannot be `"debug "`"#),
        ("mcp/global-servers.json", shared, "did you mean `sse`?"),
        (
            "skills/a/SKILL.md",
            "---\nname: a\ndescription:\u{a0}A.\ncron: '@daily'\n---\n",
            "no-break space",
        ),
    ] {
        world.write(world.home(file), text);
        world.run(&["validate"]).exits(1).says(said);
    }
}
