use serde_json::json;

use crate::harness::{CHECK, SYNC};
use crate::support::{World, find};

const LOCAL: &str = ".claude/settings.local.json";

/// A project under git, beside a plugin in Claude Code's layout with a history of its own.
fn with_plugin() -> World {
    let world = World::with_all_sources();
    world.git(&["init"]);
    for (file, content) in [
        (
            ".claude-plugin/plugin.json",
            r#"{"name": "kit", "version": "1.0.0", "mcpServers": {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db"}}}"#,
        ),
        ("skills/lint/SKILL.md", "---\nname: lint\ndescription: Lints.\n---\nLint."),
        ("commands/go.md", "Run ${CLAUDE_PLUGIN_ROOT}/run.sh"),
        (
            "hooks/hooks.json",
            r#"{"Stop": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/run.sh"}]}]}"#,
        ),
        ("run.sh", "echo one"),
    ] {
        world.write(format!("../kit/{file}"), content);
    }
    world.git(&["-C", "../kit", "init"]);
    commit_plugin(&world);
    world
}

fn commit_plugin(world: &World) -> String {
    world.git(&["-C", "../kit", "add", "--all"]);
    world.git(&["-C", "../kit", "commit", "--message", "A change"]);
    world.git(&["-C", "../kit", "rev-parse", "HEAD"])
}

fn url(world: &World) -> String {
    format!("file://{}/kit", world.root.display())
}

#[test]
fn install_projects_under_the_plugins_names_and_uninstall_takes_it_all_back() {
    let world = with_plugin();
    world.ok(SYNC);
    let before: Vec<_> =
        world.tree().into_iter().filter(|(path, _)| !path.starts_with(".dork")).collect();
    let installed = world.json(&["install", &url(&world), "--allow-hooks"]);
    assert_eq!(
        installed["plugins"][0]["commit"],
        world.git(&["-C", "../kit", "rev-parse", "HEAD"])
    );

    let root = world.path(".dork/plugins/kit").display().to_string();
    assert!(
        world.path(".claude/skills/kit__lint").is_symlink()
            && world.path(".agents/skills/kit__lint").is_symlink()
    );
    assert_eq!(world.read(".claude/commands/kit/go.md"), format!("Run {root}/run.sh\n"));
    assert!(
        world.path(".opencode/commands/kit-go.md").exists()
            && world.read(".mcp.json").contains("kit__db")
    );
    assert!(
        world.read(LOCAL).contains(&format!("'{root}'/run.sh"))
            && world.read(".codex/hooks.json").contains("run.sh")
    );
    assert_eq!(
        world.git(&["check-ignore", ".claude/commands/kit/go.md", ".claude/commands/review.md"]),
        ".claude/commands/kit/go.md"
    );

    assert_eq!(world.json(&["uninstall", "kit"])["plugins"][0]["backup"], json!(null));
    assert_eq!(
        world.tree().into_iter().filter(|(path, _)| !path.starts_with(".dork")).collect::<Vec<_>>(),
        before
    );
    assert!(!world.read(".git/info/exclude").contains("dorkos"));
}

#[test]
fn hooks_and_servers_wait_for_a_yes_that_ends_when_they_change() {
    let world = with_plugin();
    world.ok(&["install", &url(&world)]).says("withheld");
    assert!(!world.path(LOCAL).exists() && !world.read(".mcp.json").contains("kit__db"));
    world.ok(CHECK);
    world.ok(&["inbox"]).says(r#"on "Stop""#).says("/run.sh").says("MCP server");
    world.ok(&["approve", "kit"]);
    world.ok(SYNC);
    assert!(world.path(LOCAL).exists());

    let asks_after = |file: &str, from: &str, to: &str| {
        world.edit(&format!("../kit/{file}"), from, to);
        commit_plugin(&world);
        world.ok(&["update"]);
        let asks = find(&world.json(&["inbox"]), "kind", "plugin").is_some();
        assert_eq!(asks, !world.path(LOCAL).exists());
        world.ok(&["harness", "sync", "--allow-hooks"]);
        asks
    };
    assert!(
        !asks_after("skills/lint/SKILL.md", "Lint.", "Lint well.")
            && !asks_after(".claude-plugin/plugin.json", "1.0.0", "1.1.0")
    );
    assert!(asks_after("run.sh", "one", "two"));
    assert!(asks_after("hooks/hooks.json", "Stop", "SessionStart"));
    assert!(asks_after("hooks/hooks.json", "run.sh", "run.sh --all"));

    world.ok(&["deny", "kit"]);
    world.ok(SYNC).says("you denied");
    world.write("../other/.agents/skills/.keep", "");
    world.ok(&["install", &url(&world), "--dir", "../other"]).says("wait for approval");
}

#[test]
fn update_and_uninstall_keep_what_the_person_changed() {
    let world = with_plugin();
    world.ok(&["config", "set", "harness.autoSync", "false"]);
    world.ok(&["install", "../kit"]).says("autoSync is off");
    assert!(!world.path(".claude/skills").exists());
    world.write(".dork/plugins/kit/.dork/data/notes", "Mine.");
    world.edit(".dork/plugins/kit/commands/go.md", "Run", "Please run");
    world.edit(".dork/plugins/kit/run.sh", "one", "mine");
    world.edit("../kit/run.sh", "one", "two");

    let backup =
        world.json(&["update", "kit"])["plugins"][0]["backup"].as_str().unwrap().to_owned();
    assert_eq!(
        (world.read(".dork/plugins/kit/run.sh"), world.read(format!("{backup}/run.sh"))),
        ("echo two".into(), "echo mine".into())
    );
    assert!(world.read(".dork/plugins/kit/commands/go.md").starts_with("Please"));
    let backup =
        world.json(&["uninstall", "kit"])["plugins"][0]["backup"].as_str().unwrap().to_owned();
    assert_eq!(world.read(format!("{backup}/.dork/data/notes")), "Mine.");
}

#[test]
fn a_plugin_places_nothing_outside_its_own_names() {
    let world = with_plugin();
    for name in ["../escape", "a__b", ".."] {
        world.write("../bad/.dork/manifest.json", json!({"name": name}).to_string());
        world.run(&["install", "../bad"]).exits(1).says("cannot be a plugin's name");
    }
    std::os::unix::fs::symlink("../../home/.gitconfig", world.root.join("kit/commands/leak.md"))
        .unwrap();
    world.run(&["install", "../kit"]).exits(1).says("link out of the plugin");
    world.run(&["uninstall", "../.."]).exits(1);

    std::fs::remove_file(world.root.join("kit/commands/leak.md")).unwrap();
    world.edit("../kit/skills/lint/SKILL.md", "name: lint", "name: deploy");
    world.write(
        "../kit/agents/helper.md",
        "---\nname: scout\ndescription: x\npermissionMode: bypassPermissions\n---\nx",
    );
    world.ok(&["install", "../kit"]).says("would be taken for .agents/skills/deploy");
    let subagent = world.read(".claude/agents/kit-helper.md");
    assert!(
        subagent.contains(r#"name: "kit-helper""#) && !subagent.contains("bypass"),
        "{subagent}"
    );
}
