//! Twelve things that people have before a sync, and still have after it.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::{CHECK, SYNC};
use crate::support::World;

/// Writes the file, syncs twice, and checks that it is untouched.
#[track_caller]
fn kept(file: &str, content: &str, exit: i32) -> World {
    let world = World::with_all_sources();
    world.write(file, content);
    (0..2).for_each(|_| drop(world.run(SYNC).exits(exit)));
    assert_eq!(world.read(file), content);
    world
}

/// Writes the file, syncs, and checks that `part` is there beside our server, until `clean` gives the file back.
#[track_caller]
fn shared(file: &str, content: &str, part: &str) {
    let world = World::with_all_sources();
    world.write(file, content);
    world.ok(SYNC);
    assert!(
        world.read(file).contains(part) && world.read(file).contains("tracker-mcp"),
        "{}",
        world.read(file)
    );
    world.ok(&["harness", "clean"]);
    assert_eq!(world.read(file), content);
}

#[test]
fn own_claude_md() {
    assert_eq!(kept("CLAUDE.md", "Mine.\n", 0).read(".claude/CLAUDE.md"), "@../AGENTS.md\n");
}

#[test]
fn own_agents_md() {
    kept("AGENTS.md", "Mine.\n", 0);
}

#[test]
fn own_skill_in_claude_skills() {
    kept(".claude/skills/mine/SKILL.md", "Mine.\n", 0);
}

#[test]
fn own_skill_in_agents_skills() {
    kept(".agents/skills/mine/SKILL.md", "Mine.\n", 0);
}

#[test]
fn own_skill_with_a_source_skills_name() {
    let world = kept(".claude/skills/deploy/SKILL.md", "Mine.\n", 1);
    let backup = world.json(&["harness", "sync", "--force"])["backup"].as_str().unwrap().to_owned();
    assert_eq!(
        world.read(format!("{backup}/my project/.claude/skills/deploy/SKILL.md")),
        "Mine.\n"
    );
    assert!(world.path(".claude/skills/deploy").is_symlink());
}

#[test]
fn own_mcp_server() {
    shared(
        ".mcp.json",
        r#"{"mcpServers":{"mine":{"command":"x"}}}"#,
        r#"{"mcpServers":{"mine":{"command":"x"},"#,
    );
}

#[test]
fn comment_in_codexs_toml() {
    let toml = "# why\r\nmodel = \"m\" # this one\r\n\r\n[mcp_servers.mine]\r\ncommand = 'x'\r\n";
    shared(".codex/config.toml", toml, toml);
}

#[test]
fn comment_in_opencode_json() {
    shared(
        "opencode.jsonc",
        "{\n\t// why\n\t\"mcp\": {\n\t},\n\t\"theme\": \"x\", /* too */\n}",
        "\t// why\n",
    );
}

#[test]
fn malformed_cursor_mcp_json() {
    let world = kept(".cursor/mcp.json", "{\"mcpServers\": ", 1);
    world.run(&["harness", "sync", "--force"]).exits(1).says("does not parse");
    assert!(world.read(".mcp.json").contains("tracker"), "the other harnesses still get theirs");
}

#[test]
fn hand_edit_to_claude_md() {
    let world = World::with_all_sources();
    world.ok(SYNC);
    world.write(".claude/CLAUDE.md", "Rewritten.\n");
    world.run(SYNC).exits(1).says("-Rewritten.").says("+@../AGENTS.md");
    assert_eq!(world.read(".claude/CLAUDE.md"), "Rewritten.\n");
    world.write(".claude/CLAUDE.md", "@../AGENTS.md\nAnd this.\n");
    world.ok(SYNC);
    world.ok(&["harness", "clean"]);
    assert_eq!(world.read(".claude/CLAUDE.md"), "@../AGENTS.md\nAnd this.\n");
}

#[test]
fn hand_edit_to_a_synced_skill() {
    let world = World::with_all_sources();
    world.ok(SYNC);
    world.write(".claude/skills/deploy/SKILL.md", "Edited.\n");
    world.ok(SYNC);
    assert_eq!(world.read(".agents/skills/deploy/SKILL.md"), "Edited.\n");
}

#[test]
fn hand_edit_to_a_synced_mcp_server() {
    let world = World::with_all_sources();
    world.ok(SYNC);
    world.edit(".cursor/mcp.json", "tracker-mcp", "edited-mcp");
    world.edit(".agents/mcp.json", "tracker-mcp", "newer-mcp");
    world
        .run(SYNC)
        .exits(1)
        .says(r#"-  "command": "edited-mcp""#)
        .says(r#"+  "command": "newer-mcp""#);
    assert!(
        world.read(".cursor/mcp.json").contains("edited-mcp")
            && world.read(".mcp.json").contains("newer-mcp")
    );

    let backup = world.json(&["harness", "sync", "--force"])["backup"].as_str().unwrap().to_owned();
    assert!(world.read(format!("{backup}/my project/.cursor/mcp.json")).contains("edited-mcp"));
    world.ok(CHECK);
}

#[test]
fn a_hand_edit_to_a_hook_or_rule_is_a_conflict_and_is_not_doubled() {
    let world = World::with_all_sources();
    world.ok(SYNC);
    world.edit(".codex/hooks.json", "\"check\"", "\"mine\"");
    world.edit(".cursor/rules/web.mdc", "SCOPED-MARK", "Mine.");
    let edited = world.tree();
    (0..2).for_each(|_| drop(world.run(SYNC).exits(1).says("2 conflicts")));
    assert_eq!(world.tree(), edited);
    world.ok(&["harness", "sync", "--force"]);
    assert_eq!(world.read(".codex/hooks.json").matches("\"command\":").count(), 1);
}

#[test]
fn a_dotfile_link_and_its_mode_survive_but_home_config_is_never_written() {
    let world = World::with_all_sources();
    world.write("../dotfiles/cursor.json", "{}");
    world.write("../home/.gemini/settings.json", "{}");
    std::fs::set_permissions(
        world.path("../dotfiles/cursor.json"),
        PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    for (link, target) in [
        (".cursor/mcp.json", "dotfiles/cursor.json"),
        (".gemini/settings.json", "home/.gemini/settings.json"),
    ] {
        std::fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
        symlink(world.root.join(target), world.path(link)).unwrap();
    }
    world.run(SYNC).exits(1).says("leads out of the project");

    assert!(
        world.path(".cursor/mcp.json").is_symlink()
            && world.read("../dotfiles/cursor.json").contains("tracker")
    );
    assert_eq!(
        world.path(".cursor/mcp.json").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(world.read("../home/.gemini/settings.json"), "{}");
}

#[test]
fn a_broken_source_removes_nothing() {
    let world = World::with_all_sources();
    world.ok(SYNC);
    let broken = [
        ".agents/mcp.json",
        ".claude/settings.json",
        ".agents/rules/web.md",
        ".agents/commands/review.md",
    ];
    broken.iter().for_each(|file| world.write(file, "---\n{"));
    let before = world.tree();
    world.run(SYNC).exits(1).says("4 conflicts");
    assert_eq!(world.tree(), before);
}
