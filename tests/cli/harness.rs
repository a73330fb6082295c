use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{World, find};

pub const SYNC: &[&str] = &["harness", "sync"];
pub const CHECK: &[&str] = &["harness", "sync", "--check"];

fn target(world: &World, link: &str) -> String {
    fs::read_link(world.path(link)).unwrap().to_str().unwrap().to_owned()
}

#[test]
fn check_writes_nothing_and_a_sync_ends_the_drift() {
    let world = World::example("starter");
    world.run(CHECK).exits(1).says(".claude/skills/release-notes");
    assert_eq!(world.git(&["status", "--porcelain", "--ignored"]), "");

    world.ok(SYNC);
    assert_eq!(
        target(&world, ".claude/skills/release-notes"),
        "../../.agents/skills/release-notes"
    );
    assert_eq!(
        target(&world, ".agents/skills/flow__flow-drain"),
        "../../.dork/plugins/flow/skills/flow-drain"
    );
    assert_eq!(world.read(".claude/CLAUDE.md"), "@../AGENTS.md\n");
    assert_eq!(world.read("GEMINI.md"), "@./AGENTS.md\n");
    world.ok(CHECK);
    assert_eq!(world.json(SYNC)["changes"], serde_json::json!([]));
    assert_eq!(
        world.json(&["task", "list"]).as_array().unwrap().len(),
        2,
        "a plugin's link is no second task"
    );
}

#[test]
fn only_our_own_orphans_are_removed() {
    let world = World::example("starter");
    world.write(".claude/skills/mine/SKILL.md", "mine");
    symlink("../../.agents/skills/release-notes", world.path(".claude/skills/my-alias")).unwrap();
    world.ok(SYNC);
    fs::rename(world.path(".agents/skills/release-notes"), world.path(".agents/skills/notes"))
        .unwrap();
    fs::remove_file(world.path("AGENTS.md")).unwrap();
    world.write("GEMINI.md", "@./AGENTS.md\nMy notes.\n");
    world.run(SYNC).exits(1).says("is no longer wanted");

    let mut left: Vec<_> = fs::read_dir(world.path(".claude/skills"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    left.sort();
    assert_eq!(left, ["flow__flow-drain", "mine", "morning-review", "my-alias", "notes"]);
    assert!(!world.path(".claude/CLAUDE.md").exists());
    assert_eq!(world.read("GEMINI.md"), "@./AGENTS.md\nMy notes.\n");
}

#[test]
fn a_persons_file_in_the_way_is_a_conflict_and_stays() {
    let world = World::example("starter");
    world.write(".claude/skills/release-notes/SKILL.md", "mine");
    world.write("GEMINI.md", "mine");
    world.run(SYNC).exits(1).says("2 conflicts").says("add the line `@./AGENTS.md`");

    assert_eq!(
        (world.read(".claude/skills/release-notes/SKILL.md"), world.read("GEMINI.md")),
        ("mine".into(), "mine".into())
    );
    assert!(world.path(".claude/skills/morning-review").is_symlink());
    assert_eq!(
        find(&world.json(&["status"])["resources"], "name", "GEMINI.md").unwrap()["state"],
        "conflict"
    );
}

#[test]
fn broken_is_not_absent() {
    let world = World::example("starter");
    world.ok(SYNC);
    world.write(".agents/skills/release-notes/SKILL.md", "---\nhalf");
    world.ok(CHECK);
    for broken in ["{", r#"{"harneses": ["codex"]}"#, r#"{"harnesses": ["claude"]}"#] {
        world.write(".agents/harness.manifest.json", broken);
        world.run(SYNC).exits(1).says("harness.manifest.json:1");
        assert!(
            world.path(".claude/skills/release-notes").is_symlink()
                && world.path("GEMINI.md").exists()
        );
    }
}

#[test]
fn one_harness_can_be_synced_alone() {
    let world = World::example("starter");
    world.ok(&["harness", "sync", "--fix", "--harness", "gemini"]);
    assert!(world.path("GEMINI.md").exists() && !world.path(".claude").exists());
}

#[test]
fn a_skills_folder_that_is_already_a_link_is_left_as_it_is() {
    let world = World::new();
    world.skill("a", "");
    fs::create_dir(world.path(".claude")).unwrap();
    symlink("../.agents/skills", world.path(".claude/skills")).unwrap();
    assert_eq!(world.json(SYNC)["changes"], serde_json::json!([]));

    fs::remove_file(world.path(".claude/skills")).unwrap();
    symlink(world.root.join("home"), world.path(".claude/skills")).unwrap();
    world.run(SYNC).exits(1).says("leads out of the project");
    assert!(!world.root.join("home/a").is_symlink());
}

#[test]
fn a_write_that_fails_is_told_as_that_and_not_as_a_conflict() {
    let world = World::new();
    world.write(".agents/harness.manifest.json", r#"{"harnesses": ["claude-code"]}"#);
    world.write(".agents/mcp.json", r#"{"mcpServers": {"ours": {"command": "o"}}}"#);
    // A folder where the write is staged stops root too, which permissions would not.
    world.write(".dorkos-tmp/in-the-way", "");
    for command in [&["apply"][..], &["harness", "sync"]] {
        let said =
            world.run(command).exits(1).says("cannot write").says("could not be written").stdout;
        assert!(!said.contains("conflict") && !said.contains("Nothing"), "{said}");
    }
    assert_eq!(world.json(&["apply"])["problems"][0]["state"], "failed");
    assert_eq!(world.json(&["harness", "sync"])["failures"][0]["name"], ".mcp.json");
}
