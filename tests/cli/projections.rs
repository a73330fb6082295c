//! What each harness gets.

use serde_json::{Value, json};

use crate::harness::{CHECK, SYNC};
use crate::support::World;

fn json_in(world: &World, file: &str) -> Value {
    serde_json::from_str(&world.read(file)).unwrap()
}

fn dropped_for(outcome: &Value, harness: &str) -> String {
    outcome["dropped"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|dropped| dropped["harness"] == harness)
        .map(Value::to_string)
        .collect()
}

#[test]
fn rules_commands_and_subagents_take_each_harnesss_form() {
    let world = World::with_all_sources();
    let outcome = world.json(SYNC);
    for (file, part) in [
        (".claude/rules/web.md", r#"paths: ["src/**/*.{ts,tsx}"]"#),
        (".cursor/rules/web.mdc", "globs: src/**/*.ts,src/**/*.tsx\nalwaysApply: false"),
        (".cursor/rules/always.mdc", "alwaysApply: true"),
        (".github/instructions/always.instructions.md", r#"applyTo: "**""#),
        (".devin/rules/web.md", r#"trigger: "glob""#),
        (".clinerules/web.md", "paths: "),
        (".kiro/steering/web.md", r#"inclusion: "fileMatch""#),
        ("opencode.json", ".agents/rules/always.md"),
        ("GEMINI.md", "@./AGENTS.md\n@./.agents/rules/always.md\n"),
        (".gemini/commands/review.toml", "COMMAND-MARK {{args}}"),
        (".github/prompts/review.prompt.md", "COMMAND-MARK"),
        (".codex/agents/scout.toml", r#"developer_instructions = "Look around.""#),
        (".opencode/agents/scout.md", r#"mode: "subagent""#),
        (".kiro/skills/deploy/SKILL.md", "Do deploy."),
    ] {
        assert!(world.read(file).contains(part), "{file}: {}", world.read(file));
    }
    assert!(
        dropped_for(&outcome, "gemini").contains("cannot limit a rule")
            && dropped_for(&outcome, "zed").contains("no hooks")
    );
    assert!(
        !world.path(".cursor/skills").exists()
            && !world.path(".github/copilot-instructions.md").exists()
    );
}

#[test]
fn variables_are_respelt_and_never_expanded() {
    let mut world = World::with_all_sources();
    world.set_env("TRACKER_TOKEN", "hunter2");
    let docs = json!({"url": "https://docs.example/mcp", "headers": {"Authorization": "Bearer ${TRACKER_TOKEN}", "X-Team": "${TEAM}"}});
    let renamed = json!({"command": "x", "env": {"A": "${B:-c}"}});
    world.edit(
        ".agents/mcp.json",
        "{\"tracker\"",
        &format!("{{\"docs\": {docs}, \"renamed\": {renamed}, \"tracker\""),
    );
    let outcome = world.json(SYNC);

    assert!(world.tree().values().all(|content| !content.contains("hunter2")));
    assert_eq!(
        json_in(&world, ".cursor/mcp.json")["mcpServers"]["tracker"]["env"]["TRACKER_TOKEN"],
        "${env:TRACKER_TOKEN}"
    );
    assert_eq!(
        json_in(&world, "opencode.json")["mcp"]["docs"]["headers"]["Authorization"],
        "Bearer {env:TRACKER_TOKEN}"
    );
    assert_eq!(json_in(&world, ".vscode/mcp.json")["servers"]["docs"]["type"], "http");
    assert!(json_in(&world, ".amp/settings.json")["amp.mcpServers"]["docs"].is_object());
    for part in [
        r#"env_vars = ["TRACKER_TOKEN"]"#,
        r#"bearer_token_env_var = "TRACKER_TOKEN""#,
        r#"env_http_headers = { X-Team = "TEAM" }"#,
    ] {
        assert!(
            world.read(".codex/config.toml").contains(part),
            "{}",
            world.read(".codex/config.toml")
        );
    }
    assert!(
        dropped_for(&outcome, "codex").contains("renamed")
            && dropped_for(&outcome, "zed").contains("cannot refer to a variable")
    );
}

#[test]
fn hooks_get_each_harnesss_events_tools_and_units() {
    let world = World::with_all_sources();
    world.edit(
        ".agents/harness.manifest.json",
        "{",
        r#"{"hookPolicies": [{"tool": "kiro", "projection": "none"}],"#,
    );
    world.edit(".claude/settings.json", "\"PreToolUse\"", r#""Stop": [{"hooks": [{"type": "command", "command": "echo it's; exit 2"}]}], "PreToolUse""#);
    world.ok(SYNC);
    let gemini = json!([{"matcher": "^(run_shell_command)$", "hooks": [{"type": "command", "command": "check", "timeout": 5000}]}]);
    assert_eq!(json_in(&world, ".gemini/settings.json")["hooks"]["BeforeTool"], gemini);
    assert_eq!(
        json_in(&world, ".cursor/hooks.json")["hooks"]["preToolUse"][0]["matcher"],
        "^(Shell)$"
    );
    assert_eq!(
        json_in(&world, ".github/hooks/copilot-hooks.json")["hooks"]["preToolUse"][0]["timeoutSec"],
        5
    );
    assert!(json_in(&world, ".devin/hooks.v1.json")["PreToolUse"].is_array());
    assert!(
        !world.path(".kiro/hooks").exists() && !world.path(".claude/settings.local.json").exists()
    );

    ["bash", "cat"].into_iter().for_each(|program| world.provide(program));
    let cline =
        crate::support::finish(&mut world.command(world.path(".clinerules/hooks/TaskComplete")));
    assert_eq!(cline.json()["cancel"], true);
}

#[test]
fn instructions_past_what_a_harness_reads_are_pointed_out() {
    let world = World::with_all_sources();
    world.write("AGENTS.md", "x".repeat(40_000));
    assert!(dropped_for(&world.json(SYNC), "codex").contains("40000 bytes"));
}

#[test]
fn links_checked_out_as_text_become_copies_that_follow_their_source() {
    let world = World::with_all_sources();
    world.git(&["init"]);
    world.ok(SYNC);
    world.commit();
    world.git(&["-c", "core.symlinks=false", "clone", ".", "../clone"]);
    let sync = ["harness", "sync", "--dir", "../clone"];
    world.ok(&sync);
    world.write("../clone/.agents/skills/deploy/notes/more.md", "More.");
    world.edit("../clone/.agents/mcp.json", "tracker-mcp", "newer-mcp");
    world.ok(&sync);

    assert!(!world.path("../clone/.claude/skills/deploy").is_symlink());
    assert_eq!(world.read("../clone/.claude/skills/deploy/notes/more.md"), "More.");
    assert!(
        world.read("../clone/.cursor/mcp.json").contains("newer-mcp"),
        "committed projections are taken up in a clone"
    );
}

#[test]
fn what_the_typescript_dorkos_generated_is_taken_over() {
    let world = World::with_all_sources();
    let hooks = r#"{"description": "x", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "old"}]}]}}"#;
    world.write(".codex/hooks.json", hooks);
    world.write(".codex/hooks.json.dorkos-generated", dorkos::text::Digest::of(hooks).0);
    world.write(
        ".claude/settings.local.json",
        r#"{"mine": 1, "hooks": {"Stop": [{"_dorkosHarness": "gone", "hooks": []}]}}"#,
    );
    world.write(".claude/commands/gone/x.md", "---\n---\n<!-- dorkos:generated-command from .dork/plugins/gone (regenerated by dorkos harness sync; do not edit) -->\n");
    world.write(".claude/commands/gone/mine.md", "Mine.");
    world.ok(SYNC);

    assert!(
        !world.read(".codex/hooks.json").contains("old")
            && !world.path(".codex/hooks.json.dorkos-generated").exists()
    );
    assert_eq!(world.read(".claude/settings.local.json"), r#"{"mine": 1, "hooks": {"Stop": []}}"#);
    assert!(
        !world.path(".claude/commands/gone/x.md").exists()
            && world.path(".claude/commands/gone/mine.md").exists()
    );
    world.ok(CHECK);
}

#[test]
fn global_projects_the_home_sources_and_shared_servers_without_their_secrets() {
    let world = World::new();
    world.write("../home/.agents/AGENTS.md", "Everywhere.\n");
    world.write("../home/.claude.json", "{\n  \"numStartups\": 3\n}");
    world.write(world.home("skills/mine/SKILL.md"), "Mine.");
    world.ok(&["config", "set", "harness.global.harnesses", "claude-code,codex"]);
    world.ok(&["mcp", "add", "docs", "--url", "https://docs.example/mcp"]);
    let added = world
        .ok(&["mcp", "add", "leaky", "--", "server", "--token", "hunter2"])
        .says("looks as if it holds a secret");
    let shown = [
        added,
        world.ok(&["mcp", "list"]),
        world.ok(&["validate", "--json"]),
        world.ok(&["harness", "sync", "--global"]).says("holds a secret"),
    ];

    assert!(shown.iter().all(|ran| !ran.stdout.contains("hunter2")));
    assert_eq!(
        json_in(&world, "../home/.claude.json"),
        json!({"numStartups": 3, "mcpServers": {"docs": {"type": "http", "url": "https://docs.example/mcp"}}})
    );
    assert_eq!(world.read("../home/.codex/AGENTS.md"), "Everywhere.\n");
    for shelf in [".claude", ".agents"] {
        assert_eq!(world.read(format!("../home/{shelf}/skills/mine/SKILL.md")), "Mine.");
    }
    world.ok(&["harness", "sync", "--global", "--check"]);
    world.ok(&["harness", "clean", "--global"]);
    assert_eq!(world.read("../home/.claude.json"), "{\n  \"numStartups\": 3\n}");
    assert!(
        !world.path("../home/.claude").exists() && !world.path("../home/.agents/skills").exists()
    );
}

#[test]
fn shared_servers_keep_to_their_limits() {
    let world = World::new();
    world
        .run(&["mcp", "add", "a", "--url", "file:///etc/passwd"])
        .exits(1)
        .says("https:// or http://");
    let long = "x".repeat(4096);
    for args in [
        vec!["x"; 101],
        vec![&format!("{long}x")],
        vec![&long; 5].into_iter().map(String::as_str).collect(),
    ] {
        world.run(&[&["mcp", "add", "a", "--", "server"], &args[..]].concat()).exits(1);
    }
    assert_eq!(world.json(&["mcp", "list"]), json!([]));
}

#[test]
fn the_daemon_projects_every_kind_of_source() {
    let world = World::with_all_sources();
    let _daemon = world.daemon(&[]);
    world.edit(".agents/mcp.json", "tracker-mcp", "newer-mcp");
    world.write(".agents/rules/team/new.md", "New.");
    std::fs::remove_file(world.path(".kiro/prompts/review.md")).unwrap();
    crate::support::eventually("nothing is out of date", || world.run(CHECK).code == 0);
    assert!(
        world.path(".claude/rules/team/new.md").exists()
            && world.path(".cursor/rules/team-new.mdc").exists()
    );
}

fn for_three_harnesses() -> World {
    let world = World::new();
    world.write(
        ".agents/harness.manifest.json",
        r#"{"version": 1, "harnesses": ["claude-code", "codex", "cursor"]}"#,
    );
    world
}

#[test]
fn projections_that_came_through_git_are_ours() {
    let world = for_three_harnesses();
    world.git(&["init"]);
    let edit = |version: &str| {
        let hook = serde_json::json!({ "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": version }] }] } });
        let servers = serde_json::json!({ "mcpServers": { "same": { "command": version }, version: { "command": "x" } } });
        world.write(".claude/settings.json", hook.to_string());
        world.write(".agents/mcp.json", servers.to_string());
        _ = std::fs::remove_dir_all(world.path(".agents/rules"));
        world.write(".agents/rules/same.md", version);
        world.write(format!(".agents/rules/{version}.md"), version);
        world.ok(&["harness", "sync"]);
        world.commit();
        let found = world.git(&["grep", "-ho", "edition-."]);
        assert!(found.lines().all(|line| line == version), "{found}");
    };
    edit("edition-1");
    world.git(&["checkout", "-b", "other"]);
    edit("edition-2");
    world.git(&["checkout", "-"]);
    edit("edition-3");
    // A clone has no state.
    std::fs::remove_dir_all(world.path(".dork/.state")).unwrap();
    edit("edition-4");
}

#[test]
fn a_server_that_holds_a_secret_or_is_off_is_copied_nowhere() {
    let world = for_three_harnesses();
    world.write(".agents/mcp.json", r#"{"mcpServers": {"a": {"command": "x", "env": {"DB_PASS": "hunter2"}}, "b": {"command": "x", "disabled": true}}}"#);
    world.write(".agents/rules/c.mdc", "Lost.");
    world.write(
        ".dork/plugins/kit/.mcp.json",
        r#"{"d": {"command": "x", "env": {"API_KEY": "hunter2"}}}"#,
    );
    world.ok(&["harness", "sync", "--allow-hooks"]).says("`kit__d` holds a secret");
    world.ok(&["harness", "sync"]).says("`a` holds a secret").says("switched off").says("c.mdc");
    assert!(!world.path(".mcp.json").exists() && !world.path(".cursor/mcp.json").exists());
}

#[test]
fn one_file_is_not_written_in_two_forms() {
    let world = for_three_harnesses();
    world.write(".agents/mcp.json", r#"{"mcpServers": {"a": {"command": "${A}"}}}"#);
    world.write(".mcp.json", "{}");
    world.write(".cursor/keep", "");
    std::os::unix::fs::symlink("../.mcp.json", world.path(".cursor/mcp.json")).unwrap();
    world.run(&["harness", "sync"]).exits(1).says("it is a link to .mcp.json");
    assert!(world.read(".mcp.json").contains("${A}"));
}

#[test]
fn a_header_is_taken_as_http_writes_it_and_never_echoed() {
    let world = World::new();
    let add =
        |header| world.run(&["mcp", "add", "a", "--url", "https://a.example", "--header", header]);
    add("Bearer hunter2").exits(1).says("write each --header as");
    add("Authorization: Basic aHVudGVyMg==").exits(0).says("holds a secret");
    assert_eq!(
        world.json(&["mcp", "list"])[0]["connection"]["headers"],
        serde_json::json!({ "Authorization": "********" })
    );
    add("A=b").exits(1).says("already a shared server");
}

#[test]
fn a_thousand_hooks_come_change_and_go_beside_the_persons_own() {
    let world = World::new();
    let (file, mine) = (
        ".cursor/hooks.json",
        "{\n\t\"hooks\": {\n\t\t\"stop\": [\n\t\t\t{\"command\": \"mine\"}\n\t\t]\n\t}\n}\n",
    );
    world.write(file, mine);
    world.write(".agents/harness.manifest.json", r#"{"harnesses": ["cursor"]}"#);
    for numbers in [0..1000, 500..1500] {
        let commands: Vec<_> = numbers.map(|n| format!("run {n}")).collect();
        let hooks: Vec<_> =
            commands.iter().map(|run| json!({"type": "command", "command": run})).collect();
        world.write(
            ".claude/settings.json",
            json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string(),
        );
        world.ok(SYNC);
        world.ok(CHECK);
        let written = json_in(&world, file);
        let found: Vec<_> = written["hooks"]["stop"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hook| hook["command"].as_str().unwrap())
            .collect();
        assert_eq!(found[0], "mine");
        assert_eq!(found[1..], commands);
    }
    world.write(
        ".claude/settings.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command"}]}]}}"#,
    );
    world.ok(SYNC).says("a Stop hook has no `command`");
    assert_eq!(world.read(file), mine);
}
