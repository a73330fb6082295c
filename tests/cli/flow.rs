use dorkos::flow::decide::dispatch::{self, WorkItem, WorkProject};
use dorkos::spec::flow::FlowConfig;
use dorkos::spec::item::Size;
use serde_json::{Value, json};

use crate::support::World;

fn work_item(item: &Value) -> WorkItem {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let list = |value: &Value| serde_json::from_value(value.clone()).unwrap_or_default();
    let state =
        |value: &Value| value["stateCategory"].as_str().and_then(|state| state.parse().ok());
    let project = &item["project"];
    WorkItem {
        id: text(&item["identifier"]).unwrap(),
        title: String::new(),
        state: state(item).unwrap(),
        priority: item["priority"]
            .as_u64()
            .filter(|priority| *priority <= 4)
            .map(|priority| priority as u8),
        size: Size::read(&item["size"]),
        project: text(&project["id"]).map(|id| WorkProject {
            id,
            state: state(project),
            lead: text(&project["lead"]),
        }),
        labels: list(&item["labels"]),
        blocks: list(&item["relations"]["blocks"]),
        blocked_by: list(&item["relations"]["blockedBy"]),
        assignee: text(&item["assignee"]),
        created_at: item["createdAt"].as_str().and_then(dorkos::spec::item::parse_time),
        ..WorkItem::default()
    }
}

#[test]
fn dispatch_agrees_with_the_vectors() {
    let cases: Vec<Value> = include_str!("../data/flow/dispatch.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 60);
    for case in cases {
        let (input, dials) = (&case["input"], &case["input"]["config"]);
        let config = json!({"dispatch": dials["dispatch"], "ownership": dials["ownership"], "autonomy": {"wipCap": dials["wipCap"]}, "identity": input["identity"]});
        let items: Vec<_> = input["items"].as_array().unwrap().iter().map(work_item).collect();
        let ranking =
            json!(dispatch::rank(&items, &serde_json::from_value::<FlowConfig>(config).unwrap()));
        let compared: &[&str] = match case["quirks"].as_array() {
            None => &["ranked", "picked", "starved", "shapeableCount"],
            Some(quirks) if quirks.contains(&json!("ready-despite-hold")) => {
                assert_ne!(
                    ranking["ranked"], case["expected"]["ranked"],
                    "held items are not dispatched: {}",
                    case["name"]
                );
                &[]
            }
            Some(_) => &["ranked", "picked"],
        };
        compared.iter().for_each(|key| {
            assert_eq!(ranking[key], case["expected"][key], "{key} of {}", case["name"])
        });
    }
}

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
