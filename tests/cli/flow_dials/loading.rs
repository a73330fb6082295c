//! What does not load, what loads to no effect, and that no dial is left out of these tests.

use super::*;
use crate::support::REPOSITORY;

/// These say how to reach GitHub or Linear, and are left to the tests of those trackers.
const OF_OUTSIDE_TRACKERS: [&str; 5] = [
    "tracker",
    "connection.repository",
    "connection.team.key",
    "connection.team.id",
    "secrets.trackerToken",
];

/// Each dial of the JSON Schema, by its dotted name.
fn all_dials() -> Vec<(String, Value)> {
    fn under(name: &str, schema: &Value) -> Vec<(String, Value)> {
        let Some(keys) = schema["properties"].as_object() else {
            return vec![(name[1..].into(), schema.clone())];
        };
        keys.iter().flat_map(|(key, schema)| under(&format!("{name}.{key}"), schema)).collect()
    }
    let schema = include_str!("../../../schemas/flow-config.schema.json");
    under("", &serde_json::from_str(schema).unwrap())
}

fn validate(world: &World, dials: &Value) -> Ran {
    world.write(DIALS, nested(dials).to_string());
    world.run(&["validate"])
}

#[test]
fn a_value_off_the_list_fails_to_load() {
    let (world, mut refused) = (project(&json!({})), 0);
    for (dial, schema) in all_dials() {
        let value = match (schema.get("enum"), schema["items"].get("enum")) {
            (Some(_), _) => json!("sideways"),
            (_, Some(_)) => json!(["sideways"]),
            _ => continue,
        };
        validate(&world, &json!({dial: value})).exits(1).says("sideways");
        world.run(&["flow", "next"]).exits(1);
        refused += 1;
    }
    assert!(refused >= 20, "only {refused} dials have a list");
}

#[test]
fn a_value_loads_at_its_floor_and_not_under_it() {
    let world = project(&json!({}));
    for (dial, floor, under) in [
        ("autonomy.wipCap.global", json!(0), json!(-1)),
        ("autonomy.wipCap.perProject", json!(0), json!(-1)),
        ("loops.inbox.intervalMs", json!(1), json!(0)),
        ("ingestion.pollIntervalMs", json!(1), json!(0)),
        ("gates.review.ciRetries", json!(0), json!(-1)),
        ("gates.review.maxMergeAttempts", json!(1), json!(0)),
        ("gates.review.maxReworkRounds", json!(0), json!(-1)),
        ("gates.circuitBreaker.estimateMultiplier", json!(0.01), json!(0)),
        ("gates.circuitBreaker.tokenBudget", json!(1), json!(0)),
        ("recovery.maxRetries", json!(0), json!(-1)),
        ("involvement.calibration.alwaysAsk", json!(["scope-change"]), json!([])),
        ("identity.marker", json!("!"), json!("")),
        ("ci.command", json!(":"), json!("")),
    ] {
        validate(&world, &json!({dial: floor})).exits(0);
        validate(&world, &json!({dial: under})).exits(1).says(dial.rsplit('.').next().unwrap());
        world.run(&["flow", "next"]).exits(1);
    }
}

#[test]
fn a_bad_dial_in_any_layer_holds_the_tick() {
    for (file, text) in [
        ("WORKFLOW.md", "---\nautonomy:\n  concurrency: sideways\n---\n"),
        (LOCAL_DIALS, r#"{"autonomy": {"concurrency": "sideways"}}"#),
    ] {
        let world = project(&json!({}));
        world.write(file, text);
        world.run(&["validate"]).exits(1).says(file);
        world.run(&["flow", "tick"]).exits(1).says("dials do not load");
    }
}

#[test]
fn a_dial_that_the_others_leave_idle_is_named() {
    let world = project(&json!({}));
    for (dials, said) in [
        (json!({"loops.inbox.intervalMs": 5}), "`loops.inbox.intervalMs` has no effect"),
        (json!({"ingestion.pollIntervalMs": 5}), "`ingestion.pollIntervalMs` has no effect"),
        (json!({"recovery.onExhausted": "escalate"}), "does just what `block` does"),
        (json!({"gates.review.onConflict": "never-resolve"}), "does just what `always-bounce`"),
        (json!({"tracker": "github", "ci.command": "make"}), "`ci.command` has no effect"),
    ] {
        validate(&world, &dials).exits(0).says(said);
    }
    // What gives a dial its effect may be in another file.
    world.write(LOCAL_DIALS, r#"{"autonomy": {"seat": "daemon"}}"#);
    world.write(DIALS, nested(&json!({"loops.inbox.intervalMs": 5})).to_string());
    assert_eq!(world.json(&["validate"])["diagnostics"], json!([]));
}

#[test]
fn items_that_wait_for_each_other_are_named() {
    let world = project(&json!({}));
    item(&world, "A-1", "blockedBy: [a-2]\nblocks: [A-3]");
    item(&world, "A-2", "blockedBy: [A-3]");
    item(&world, "A-3", "");
    item(&world, "A-4", "blockedBy: [A-1, A-4]");
    let said = |world: &World| -> Vec<Value> {
        let found = world.json(&["validate"])["diagnostics"].take();
        found.as_array().unwrap().iter().map(|found| found["message"].clone()).collect()
    };
    assert_eq!(said(&world), ["A-1, A-2, A-3 wait for each other", "A-4 is blocked by itself"]);
    item(&world, "A-3", "state: canceled");
    assert_eq!(said(&world), ["A-4 is blocked by itself"]);
}

/// A value that the dial takes, other than its default.
fn turned(schema: &Value) -> Value {
    match (schema["enum"].as_array(), &schema["default"]) {
        (Some(words), default) => words.iter().find(|word| *word != default).unwrap().clone(),
        (_, Value::Bool(default)) => json!(!default),
        (_, Value::Number(_)) => json!(7),
        (_, Value::Array(default)) => json!(default[..1]),
        (_, Value::Object(_)) => json!({"some": "thing"}),
        _ => json!("some/thing"),
    }
}

/// The source of the tests that turn dials. Those in this file only load them.
fn turning_tests() -> String {
    ["tests/cli/flow_dials", "tests/e2e/flow/dials"]
        .iter()
        .flat_map(|folder| std::fs::read_dir(format!("{REPOSITORY}/{folder}")).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with(file!()))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
fn every_dial_is_turned_or_said_to_be_idle() {
    let (world, tests) = (project(&json!({})), turning_tests());
    let mut dials = all_dials();
    dials.retain(|(dial, _)| {
        !tests.contains(&format!("\"{dial}\"")) && !OF_OUTSIDE_TRACKERS.contains(&dial.as_str())
    });
    for (dial, schema) in &dials {
        validate(&world, &json!({dial: turned(schema)}))
            .exits(0)
            .says(&format!("`{dial}` has no effect"));
        world.ok(&["flow", "next"]);
    }
    for idle in ["recovery.staleAfter", "connection.transport"] {
        assert!(dials.iter().any(|(dial, _)| dial == idle), "{idle} was not looked at");
    }
}
