//! The files tracker.

use super::*;

#[test]
fn an_item_goes_from_captured_to_merged() {
    let (world, model) = project(json!({"ci": {"command": "test -f shout"}}), story("MYP-1"));
    world.ok(&["flow", "add", "Make it louder"]).says("MYP-1");
    let parked = tick_until(&world, "parked", "MYP-1");
    assert!(parked["why"].as_str().unwrap().contains(QUESTION), "{parked}");
    world.ok(&["flow", "reply", "MYP-1", ANSWER]);
    tick_until(&world, "waitingForReview", "MYP-1");
    assert!(!model.requests_with(ANSWER).is_empty());
    world.ok(&["flow", "reply", "MYP-1", CHANGES]);
    let review = tick_until(&world, "waitingForReview", "MYP-1");
    world.ok(&["flow", "approve", "MYP-1"]);
    world.ok(&["flow", "tick"]);
    panic!(
        "{review}\n{}\n{}\n{}",
        world.git(&["log", "--graph", "--oneline", "--all"]),
        world.read(".dork/flow/items/MYP-1.md"),
        world.json(&["task", "runs"])
    );
}
