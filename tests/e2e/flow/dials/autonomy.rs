//! How far and how widely agents go by themselves, and what stops them.

use super::*;
use crate::model::ended_run;
use crate::support::wait_for;

#[test]
fn manual_does_one_stage_a_tick() {
    let auto = json!({});
    assert_stands(&ticked(&auto, "execute", commits("work").into()).0, "A-1", IN_REVIEW, &auto);

    let manual = json!({"autonomy.default": "manual"});
    let (world, model) = ticked(&manual, "execute", commits("work").into());
    assert!(world.read(item_file("A-1")).contains("[agent/ready, stage/verify]"));
    assert!(model.requests_with(&marker("verify", "A-1")).is_empty());
    world.ok(&["flow", "tick"]);
    assert_stands(&world, "A-1", IN_REVIEW, &manual);
}

#[test]
fn manual_stops_after_a_stage_in_the_daemons_seat_too() {
    let dials = json!({
        "autonomy.default": "manual", "autonomy.seat": "daemon", "loops.hygiene.intervalMs": 100,
        "loops.dispatch.intervalMs": 86_400_000,
    });
    let (world, model) = project(nested(&dials), Vec::new());
    ready(&world, "A-1", "ideate", "");
    let _daemon = world.daemon(&[]);
    ended_run(&world, "flow-drain");
    let loops = || world.json(&["flow", "status"])["loops"].take();
    for _ in 0..2 {
        let before = loops();
        wait_for("another tick has begun", 60, || (loops() != before).then_some(()));
    }
    assert!(model.requests_with(&marker("specify", "A-1")).is_empty());
    assert!(world.read(item_file("A-1")).contains("[agent/ready, stage/specify]"));
}

#[test]
fn parallel_carries_as_many_at_once_as_the_caps_allow() {
    let items = [("A-1", "a"), ("A-2", "a"), ("A-3", "a"), ("B-1", "b"), ("C-1", "c")];
    for (mut dials, expected) in [
        (json!({}), &["A-1"][..]),
        (json!({"autonomy.concurrency": "parallel"}), &["A-1", "B-1"]),
        (
            json!({"autonomy.concurrency": "parallel", "autonomy.wipCap.global": 3, "autonomy.wipCap.perProject": 2}),
            &["A-1", "A-2", "B-1"],
        ),
    ] {
        // No item's check passes until all have begun, which they cannot do one after another.
        dials["ci.command"] = json!(format!(
            "echo >> ~/begun; timeout 120 sh -c 'until [ $(wc -l < ~/begun) -ge {} ]; do sleep 0.1; done'",
            expected.len()
        ));
        dials["gates.review.ciRetries"] = 0.into();
        dials["gates.review.maxReworkRounds"] = 0.into();
        let replies = items.iter().flat_map(|(id, _)| at("verify", id, commits(id)));
        let (world, _model) = project(nested(&dials), replies.collect());
        for (id, project) in items {
            world.write(format!(".dork/flow/projects/{project}.md"), "---\nname: Some\n---\n");
            ready(&world, id, "verify", &format!("project: {project}"));
        }
        world.ok(&["flow", "tick"]);
        for (id, _) in items {
            let stands = if expected.contains(&id) { IN_REVIEW } else { "not held" };
            assert_stands(&world, id, stands, &dials);
        }
    }
}

#[test]
fn an_answered_item_waits_for_a_place_and_takes_it_before_any_new_one() {
    for dials in [json!({"autonomy.wipCap.global": 1}), json!({"autonomy.wipCap.global": 9})] {
        let asks = at("verify", "A-1", [doubt(false, false, &[]), says("I have asked.")]);
        let work = ["A-1", "A-2"].iter().flat_map(|id| at("verify", id, commits(id)));
        let (world, _model) = project(nested(&dials), asks.into_iter().chain(work).collect());
        world.write(".dork/flow/projects/a.md", "---\nname: Some\n---\n");
        // Under the wide global cap, it is their project's that holds.
        let keys = if dials["autonomy.wipCap.global"] == 1 { "" } else { "project: a" };
        ["A-1", "A-2"].iter().for_each(|id| ready(&world, id, "verify", keys));
        tick_until(&world, "waitingForReview", "A-2");
        world.ok(&["flow", "reply", "A-1", ANSWER]);
        world.ok(&["flow", "tick"]);
        assert_stands(&world, "A-1", "once autonomy.wipCap leaves it a place", &dials);

        ready(&world, "A-0", "verify", &format!("priority: 1\n{keys}"));
        world.ok(&["flow", "approve", "A-2"]);
        world.ok(&["flow", "tick"]);
        assert_stands(&world, "A-1", IN_REVIEW, &dials);
        assert_stands(&world, "A-0", "not held", &dials);
    }
}

#[test]
fn the_circuit_breaker_stops_an_agent_in_the_middle_of_its_turn() {
    for (dials, pause, expected) in [
        (json!({}), 1, IN_REVIEW),
        (json!({"gates.circuitBreaker.tokenBudget": 50}), 120, "passed 50 tokens"),
        // A thousandth of a quarter of an hour is under a second.
        (json!({"gates.circuitBreaker.estimateMultiplier": 0.001}), 120, "estimateMultiplier"),
    ] {
        let [mut late, end] = commits("late");
        late["delay"] = pause.into();
        let (world, model) = ticked(&dials, "verify", vec![shell(ClaudeCode, "ls"), late, end]);
        assert_stands(&world, "A-1", expected, &dials);
        assert_eq!(model.requests_with("touch late").is_empty(), expected != IN_REVIEW, "{dials}");
    }
}

#[test]
fn the_token_budget_covers_all_stages_and_an_answer_renews_it() {
    // Every reply costs 120: execute has two, and verify one.
    let dials = json!({"gates.circuitBreaker.tokenBudget": 300});
    let (world, _model) = ticked(&dials, "execute", commits("work").into());
    assert_stands(&world, "A-1", "tripped in verify", &dials);
    world.ok(&["flow", "reply", "A-1", "Go on."]);
    world.ok(&["flow", "tick"]);
    assert_stands(&world, "A-1", IN_REVIEW, &dials);
}

#[test]
fn the_ticks_permissions_bound_its_agents() {
    for (mode, expected) in [("acceptEdits", IN_REVIEW), ("default", "it is blocked")] {
        let (world, _model) = project(json!({}), at("verify", "A-1", commits("work")));
        edit_drain(&world, "permissions: acceptEdits", &format!("permissions: {mode}"));
        ready(&world, "A-1", "verify", "");
        world.run(&["flow", "tick"]);
        assert_stands(&world, "A-1", expected, &mode);
    }
}

#[test]
fn the_earlier_loop_wins_an_item_that_two_want() {
    for (mut dials, winner) in
        [(json!({}), "inbox"), (json!({"loops.review.priority": 15}), "review")]
    {
        dials["comments.respondWhen"] = "always".into();
        let (world, model) = ticked(&dials, "verify", commits("work").into());
        let file = item_file("A-1");
        world.write(&file, world.read(&file) + "\nWHAT-OF-THIS\n");
        world.ok(&["flow", "approve", "A-1"]);
        let (is_answered, is_merged) =
            (!model.requests_with("WHAT-OF-THIS").is_empty(), world.path("work").exists());
        assert_eq!((is_answered, is_merged), (winner == "inbox", winner == "review"), "{dials}");
    }
}
