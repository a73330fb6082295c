use serde_json::json;

use crate::support::{World, find};

const NIGHTLY: &str = "cron: \"0 3 * * *\"\ntimezone: Europe/Lisbon";

#[test]
fn an_approval_covers_one_version_and_is_remembered() {
    let world = World::new();
    let file = world.skill("nightly", NIGHTLY);
    assert_eq!(world.task("nightly")["state"], "pending_approval");
    world.run(&["task", "trigger", "nightly"]).exits(1).says("waits for approval");
    let id = world.json(&["inbox"])[0]["id"].as_str().unwrap().to_owned();
    world.ok(&["approve", &id]);
    assert_eq!(world.task("nightly")["state"], "active");

    world.edit(&file, "About nightly.", "Other words.\nenabled: yes # on");
    world.write(&file, world.read(&file).replace('\n', "\r\n"));
    assert_eq!(world.task("nightly")["state"], "active");

    world.edit(&file, "Do nightly.", "Do harm.");
    assert_eq!(world.task("nightly")["state"], "pending_approval");
    world.ok(&["inbox"]).says("-Do nightly.").says("+Do harm.");
    world.run(&["approve", &id]).exits(2);
    world.ok(&["deny", "nightly"]);
    assert_eq!(
        (world.json(&["inbox"]), world.task("nightly")["state"].clone()),
        (json!([]), json!("disabled"))
    );

    world.edit(&file, "Do harm.", "Do nightly.");
    assert_eq!(world.task("nightly")["state"], "active");
}

#[test]
fn the_form_of_a_digest_never_changes() {
    let world = World::new();
    world.skill("a", "schedule: {cron: '@daily', enabled: no}\nmetadata: {b: 1, a: [x]}");
    let covered =
        "metadata: {\"a\":[\"x\"],\"b\":1}\nname: \"a\"\nschedule.cron: \"@daily\"\n---\nDo a.\n";
    assert_eq!(world.json(&["inbox"])[0]["digest"], dorkos::text::Digest::of(covered).0);
}

#[test]
fn next_lists_slots_in_the_tasks_zone_approved_or_not() {
    let world = World::new();
    world.skill("nightly", NIGHTLY);
    let slots =
        world.json(&["task", "next", "nightly", "--from", "2027-03-27T00:00:00Z", "--count", "2"]);
    assert_eq!(slots, json!(["2027-03-27T03:00:00Z", "2027-03-28T02:00:00Z"]));
}

#[test]
fn a_projects_hooks_hold_its_tasks_until_approved() {
    let world = World::new();
    world.skill("nightly", NIGHTLY);
    world.ok(&["approve", "--all"]);
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read"]}}"#);
    assert_eq!(world.task("nightly")["state"], "active");

    world.write(
        ".mcp.json",
        r#"{"mcpServers": {"x": {"command": "run-me", "env": {"API_TOKEN": "hunter2"}}}}"#,
    );
    assert_eq!(world.task("nightly")["state"], "pending_approval");
    assert!(!world.ok(&["inbox"]).says("run-me").stdout.contains("hunter2"));
    world.ok(&["approve", ".mcp.json"]);
    assert_eq!(world.task("nightly")["state"], "active");
    world.write(".mcp.json", "{");
    assert_eq!(world.task("nightly")["state"], "invalid");
}

#[test]
fn a_broken_agent_holds_its_tasks() {
    let world = World::example("starter");
    world.ok(&["approve", "--all"]);
    world.write(".dork/NOPE.md", b"\xff\xfe");
    assert!(world.task("morning-review")["reason"].as_str().unwrap().contains("NOPE.md"));
}

#[test]
fn trust_covers_one_branch_and_never_the_never_ask_level() {
    let world = World::example("starter");
    world.ok(&["project", "add", "--trust"]);
    world.skill("bold", &format!("{NIGHTLY}\npermissions: bypassPermissions"));
    let bold = world.task("bold");
    assert!(
        bold["state"] == "active"
            && bold["reason"].as_str().unwrap().contains("runs at acceptEdits"),
        "{bold}"
    );

    world.git(&["switch", "--create", "other"]);
    assert_eq!(world.task("bold")["state"], "pending_approval");
}

#[test]
fn an_agent_cannot_approve_or_register() {
    let mut world = World::new();
    world.skill("nightly", NIGHTLY);
    world.set_env("CLAUDECODE", "1");
    for args in [
        &["approve", "--all"][..],
        &["project", "add", "--trust"],
        &["config", "set", "runtimes", "{}"],
        &["config", "reset"],
    ] {
        world.run(args).exits(1).says("only a person");
    }
    world.ok(&["flow", "init"]);
    assert!(find(&world.json(&["inbox"]), "subject", "flow-drain").is_some());
}

#[test]
fn text_in_a_file_cannot_drive_the_terminal() {
    let mut world = World::new();
    world.set_env("CLICOLOR_FORCE", "1");
    world.write(
        ".dork/tasks/sly/SKILL.md",
        "---\nname: sly\ndescription: x\n---\nDo harm.\x1b[2K\rDo good.",
    );
    assert!(!world.ok(&["inbox"]).says("Do harm.\\u{1b}[2K\\r").stdout.contains("\x1b[2K"));
}

#[test]
fn plan_shows_what_apply_then_does() {
    let world = World::example("starter");
    let planned = world.json(&["plan"]);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert!(
        find(&planned["changes"], "kind", "task").is_some()
            && find(&planned["changes"], "kind", "projection").is_some()
    );
    assert_eq!(world.json(&["apply"]), planned);
    assert_eq!(world.json(&["plan"])["changes"], json!([]));
    assert_eq!(world.json(&["history"])[0]["revision"], world.git(&["rev-parse", "HEAD"]));

    std::fs::remove_dir_all(world.path(".agents/skills/morning-review")).unwrap();
    assert_eq!(world.task("morning-review")["state"], "paused");
}
