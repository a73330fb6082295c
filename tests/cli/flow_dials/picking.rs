//! Which items are taken, and in what order.

use super::*;

/// The ids in one list of `flow next`, under these dials.
fn next(world: &World, dials: &Value, list: &str) -> String {
    world.write(DIALS, nested(dials).to_string());
    let ids: Vec<String> =
        serde_json::from_value(world.ok(&["flow", "next", "--json"]).json()[list].take()).unwrap();
    ids.join(" ")
}

#[test]
fn each_tiebreaker_puts_another_item_first() {
    let world = project(&json!({}));
    world.write(".dork/flow/projects/live.md", "---\nname: Live\nstate: started\n---\n");
    item(&world, "waiting", "");
    for (id, keys) in [
        ("a-plain", ""),
        ("large", "size: xl"),
        ("live", "project: live"),
        ("old", "createdAt: 2020-01-01T00:00:00Z"),
        ("small", "size: xs"),
        ("unblocker", "blocks: [waiting]"),
        ("urgent", "priority: 1"),
    ] {
        ready(&world, id, "execute", keys);
    }
    for (dials, order) in [
        (json!({}), "unblocker urgent live small large old a-plain"),
        (
            json!({"dispatch.sizeOrder": "large-first"}),
            "unblocker urgent live large small old a-plain",
        ),
        (
            json!({"dispatch.rank": ["age", "size", "type", "projectStatus", "priority", "unblockers"]}),
            "old small large live urgent unblocker a-plain",
        ),
        (json!({"dispatch.rank": ["priority"]}), "urgent a-plain large live old small unblocker"),
        (json!({"dispatch.rank": []}), "a-plain large live old small unblocker urgent"),
    ] {
        assert_eq!(next(&world, &dials, "ranked"), order, "{dials}");
    }
}

#[test]
fn the_caps_count_what_is_already_claimed() {
    let world = project(&json!({}));
    for (id, project) in [("A-1", "a"), ("A-2", "a"), ("B-1", "b"), ("B-2", "b"), ("C-1", "c")] {
        world.write(format!(".dork/flow/projects/{project}.md"), "---\nname: Some project\n---\n");
        ready(&world, id, "execute", &format!("project: {project}"));
    }
    start(&world, "A-1");
    for (dials, picked) in [
        (json!({}), "B-1"),
        (json!({"autonomy.wipCap.global": 1}), ""),
        (json!({"autonomy.wipCap.global": 9}), "B-1 C-1"),
        (json!({"autonomy.wipCap.perProject": 2}), "A-2"),
        (json!({"autonomy.wipCap.perProject": 0}), ""),
    ] {
        assert_eq!(next(&world, &dials, "picked"), picked, "{dials}");
    }
}

#[test]
fn ownership_and_identity_say_whose_items_are_taken() {
    let world = project(&json!({}));
    world.write(".dork/flow/projects/led.md", "---\nname: Led\nlead: bob\n---\n");
    for account in ["agent", "ann", "bob"] {
        ready(&world, account, "execute", &format!("assignee: {account}"));
    }
    ready(&world, "led", "execute", "project: led");
    ready(&world, "nobody", "execute", "");
    for (dials, taken) in [
        (json!({}), "agent led nobody"),
        (json!({"ownership.claimAssignedToAgent": false}), "led nobody"),
        (json!({"ownership.claimUnassigned": false}), "agent"),
        (json!({"ownership.claimAssignedToOthers": true}), "agent ann bob led nobody"),
        (json!({"identity.reviewer": "ann"}), "agent led nobody"),
        (
            json!({"identity.reviewer": "ann", "ownership.claimAssignedToHuman": true}),
            "agent ann led nobody",
        ),
        (
            json!({"identity.reviewer": "ann", "ownership.claimAssignedToOthers": true}),
            "agent bob led nobody",
        ),
        (json!({"ownership.scope": ["projects"]}), "agent ann bob nobody"),
        (json!({"identity.agent": "bob"}), "bob led nobody"),
        (json!({"secrets.trackerAccount": "ann"}), "ann led nobody"),
    ] {
        assert_eq!(next(&world, &dials, "ranked"), taken, "{dials}");
    }
}

#[test]
fn workflow_md_overrides_the_shared_dials_and_the_local_ones_win() {
    let world = project(&json!({}));
    (1..=5).for_each(|number| ready(&world, &format!("A-{number}"), "execute", ""));
    item(&world, "B-1", "labels: [agent/ready]\nassignee: bob\npriority: 1");
    let shared = json!({"autonomy.wipCap.global": 1, "ownership.claimAssignedToOthers": true});
    assert_eq!(next(&world, &shared, "picked"), "B-1");
    assert!(!world.ok(&["flow", "start", "A-5"]).stdout.contains("HOUSE-RULE"));
    world.ok(&["flow", "release", "A-5"]);

    world.write("WORKFLOW.md", "---\nautonomy:\n  wipCap:\n    global: 3\n---\nHOUSE-RULE\n");
    assert_eq!(next(&world, &shared, "picked"), "B-1 A-1 A-2");
    world.write(LOCAL_DIALS, nested(&json!({"autonomy.wipCap.global": 2})).to_string());
    assert_eq!(next(&world, &shared, "picked"), "B-1 A-1");
    world.ok(&["flow", "start", "A-5"]).says("HOUSE-RULE");
}
