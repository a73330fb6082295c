use serde_json::json;

use crate::support::{Ran, World};

#[test]
fn next_follows_the_dials_and_both_sides_of_a_relation() {
    let world = World::example("starter");
    assert_eq!(
        world.json(&["flow", "next"])["ranked"],
        json!(["APP-2", "APP-1"]),
        "APP-2 unblocks APP-3"
    );

    world.write(
        ".dork/plugins/flow/config/config.local.json",
        r#"{"dispatch": {"rank": ["priority"]}, "autonomy": {"wipCap": {"global": 1}}}"#,
    );
    let next = world.json(&["flow", "next"]);
    assert_eq!((&next["ranked"], &next["picked"]), (&json!(["APP-1", "APP-2"]), &json!(["APP-1"])));
}

#[test]
fn a_broken_item_still_blocks_and_broken_dials_hold_the_tick() {
    let world = World::example("starter");
    world.edit(".dork/flow/items/APP-2.md", "priority: 3", "priority: 9");
    assert_eq!(
        world.ok(&["flow", "next", "--json"]).says("APP-2.md:4").json()["ranked"],
        json!(["APP-1"])
    );

    world.ok(&["approve", "flow-drain"]);
    world.write(".agents/flow/config.json", "{}");
    world.run(&["flow", "next"]).exits(1).says("dials are also in");
    world.run(&["flow", "tick"]).exits(1).says("dials do not load");
}

#[test]
fn init_leaves_the_tick_off_and_flipping_it_on_asks_nothing() {
    let world = World::new();
    world.ok(&["flow", "init"]);
    assert_eq!(world.task("flow-drain")["state"], "disabled");
    world.edit(".dork/plugins/flow/skills/flow-drain/SKILL.md", "enabled: false", "enabled: true");
    assert_eq!(world.task("flow-drain")["state"], "active");

    world.write(".dork/flow/items/A-1.md", "---\ntitle: Some day\n---\n");
    world.write(
        ".dork/plugins/flow/config/config.local.json",
        r#"{"loops": {"triage": {"enabled": false}}}"#,
    );
    world.ok(&["flow", "tick"]).says("0 ready, 1 shapeable");
    assert_eq!(world.json(&["flow", "next"])["starved"], true);
}

#[test]
fn a_tick_that_cannot_start_an_agent_claims_nothing() {
    let world = World::example("starter");
    world.run(&["flow", "tick"]).exits(1).says("waits for approval");
    world.ok(&["approve", "flow-drain"]);
    world.run(&["flow", "tick"]).exits(1).says("not installed");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.json(&["flow", "next"])["ranked"][0], "APP-2");
}

#[test]
fn a_mistyped_blocker_key_or_label_lets_nothing_through() {
    for (from, to, said) in [
        ("[APP-2]", "[app-2]", "blocked by APP-2"),
        ("[APP-2]", "[APP-99]", "unknown blocker"),
        ("blockedBy", "dependsOn", "did you mean `blockedBy`?"),
        ("blockedBy: [APP-2]", "status: completed", "did you mean `state`?"),
        (
            "[agent/ready]\nblockedBy: [APP-2]",
            "[agent/ready, agent/pause]",
            "did you mean `agent/paused`?",
        ),
    ] {
        let world = World::example("starter");
        world.edit(".dork/flow/items/APP-3.md", from, to);
        world.ok(&["flow", "next"]).says(said);
        assert!(!world.json(&["flow", "next"])["ranked"].to_string().contains("APP-3"), "{to}");
    }
}

#[test]
fn claims_stored_in_the_first_format_stay_claimed_and_can_be_merged() {
    let world = World::example("starter");
    world.git(&["switch", "-c", "dork/APP-2"]);
    world.write("shout", "");
    let work = world.commit();
    world.git(&["switch", "main"]);
    std::fs::create_dir_all(world.home("")).unwrap();
    let database = rusqlite::Connection::open(world.home("state.db")).unwrap();
    database.execute_batch(include_str!("../../src/store/migrations/001_initial.sql")).unwrap();
    database.pragma_update(None, "user_version", 1).unwrap();
    let finished = Some("its agent finished, and the work waits for your review");
    for (item, outcome) in
        [("APP-1", Some("its agent failed")), ("APP-2", finished), ("APP-3", None)]
    {
        let row = (world.project.to_str(), item, format!("dork/{item}"), outcome);
        database
            .execute("INSERT INTO claims VALUES (?, ?, 1, ?, '/gone', 1798761600000, ?)", row)
            .unwrap();
    }

    let status = world.json(&["flow", "status"]);
    for (list, id) in [("parked", "APP-1"), ("waitingForReview", "APP-2"), ("inFlight", "APP-3")] {
        assert_eq!(
            (&status[list][0]["id"], &status[list][0]["since"]),
            (&json!(id), &json!("2027-01-01T00:00:00Z")),
            "{status:#}"
        );
    }
    assert_eq!(world.json(&["flow", "next"])["ranked"], json!([]));
    world.ok(&["approve", "flow-drain"]);
    world.ok(&["flow", "approve", "APP-2"]);
    assert_eq!(world.git(&["rev-parse", "main"]), work);
}

/// A committed project with flow set up and one item claimed by hand, and that item's worktree.
fn claimed_by_hand(dials: &str) -> (World, String) {
    let world = World::new();
    world.provide("grep");
    world.git(&["init"]);
    world.ok(&["flow", "init"]);
    world.write(".dork/plugins/flow/config/config.json", dials);
    world.ok(&["approve", "flow-drain"]);
    world.ok(&["flow", "add", "Make it louder", "--ready"]);
    world.write("voice", "plain\n");
    world.commit();
    let folder = world.json(&["flow", "start", "MYP-1"])["folder"].as_str().unwrap().to_owned();
    (world, folder)
}

fn report(world: &World, outcome: &str) -> Ran {
    world.run(&["flow", "report", "MYP-1", outcome, "--summary", "So it is."])
}

#[test]
fn by_hand_an_item_gets_through_a_block_failed_checks_and_a_conflict_with_no_agent() {
    let (world, folder) = claimed_by_hand(r#"{"ci": {"command": "grep loud voice"}}"#);
    let voice = format!("{folder}/voice");
    report(&world, "done").exits(1).says("has no change yet");
    report(&world, "blocked").exits(0);
    world.run(&["flow", "start", "MYP-1"]).exits(1).says("it is blocked");
    world.ok(&["inbox"]).says("Flow has 1 item for you");
    assert_eq!(
        world.json(&["flow", "reply", "MYP-1", "Go", "on."])["standing"],
        "claimed by hand, at execute"
    );

    world.write(&voice, "quiet\n");
    report(&world, "done").exits(0);
    report(&world, "done").says("Its checks failed.");
    world.write(&voice, "loud\n");
    report(&world, "done").exits(0);
    report(&world, "done").says("waits for your review");

    world.write("voice", "hoarse\n");
    world.commit();
    world.run(&["flow", "approve", "MYP-1"]).says("It conflicts with main");
    world.ok(&["flow", "reply", "MYP-1", "Merge it in."]);
    report(&world, "done").exits(1).says("`dorkos flow start MYP-1` begins that");
    world.ok(&["flow", "start", "MYP-1"]);
    report(&world, "done").exits(1).says("conflict marker, at voice:1");
    world.write(&voice, "loud and hoarse\n");
    report(&world, "done").exits(0);
    report(&world, "done").says("waits for your review");

    world.write(format!("{folder}/notes"), "mine");
    world.ok(&["flow", "approve", "MYP-1"]).says("its worktree stays");
    assert_eq!(
        (world.read("voice"), world.read(format!("{folder}/notes"))),
        ("loud and hoarse\n".into(), "mine".into())
    );
    world.run(&["flow", "release", "MYP-1"]).exits(1).says("was merged");
    world.ok(&["flow", "status"]).says("0 ready, 0 shapeable, 1 merged");
}

#[test]
fn by_hand_a_closed_item_or_one_that_does_not_load_is_not_worked_on() {
    let (world, _) = claimed_by_hand("{}");
    world.edit(".dork/flow/items/MYP-1.md", "state: started", "state: canceled");
    report(&world, "done").exits(1).says("it was closed");
    world.write(".dork/flow/items/plain.md", "# Only a heading\n");
    world.run(&["flow", "start", "plain"]).exits(1).says("does not load");
    assert_eq!(world.json(&["flow", "status"])["inFlight"], json!([]));
}

#[test]
fn init_allows_the_toolchains_commands_only_when_told_to() {
    for (args, allowed) in [(&["flow", "init"][..], false), (&["flow", "init", "--yes"], true)] {
        let world = World::new();
        world.write("Cargo.toml", "");
        world.ok(args).says("cargo test");
        assert_eq!(
            world
                .read(".dork/plugins/flow/skills/flow-drain/SKILL.md")
                .contains("Bash(cargo test:*)"),
            allowed
        );
    }
}

#[test]
fn the_example_has_the_stages_that_init_writes() {
    let (example, fresh) = (World::example("flow"), World::new());
    fresh.ok(&["flow", "init"]);
    let stages = |world: &World| {
        let mut files = world.tree();
        files.retain(|path, _| {
            (path.starts_with(".dork/plugins/flow/skills")
                || path.starts_with(".dork/plugins/flow/commands"))
                && !path.contains("flow-drain")
        });
        files
    };
    assert!(stages(&fresh).len() > 20);
    assert_eq!(crate::support::differences(&stages(&example), &stages(&fresh)), "");
}

#[test]
fn workflow_md_is_guarded_once_flow_is_set_up() {
    let world = World::new();
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "echo >> WORKFLOW.md"}, "cwd": world.project}).to_string();
    let is_refused = || {
        let ran = crate::support::feed(&mut world.dorkos(&["guard"]), &call);
        format!("{}{}", ran.stdout, ran.stderr).contains("setup")
    };
    assert!(!is_refused());
    world.ok(&["flow", "init"]);
    assert!(is_refused());
}

#[test]
fn a_null_in_a_loops_dials_stands_for_its_default() {
    let loops =
        |dials| serde_json::from_value::<dorkos::spec::flow::Loops>(dials).unwrap().in_order();
    assert_eq!(loops(json!({"hygiene": {"priority": null, "intervalMs": null}})), loops(json!({})));
}
