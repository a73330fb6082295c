//! Flow's dials by their dotted names, which is how `every_dial_is_turned_or_said_to_be_idle` finds them.

use serde_json::{Value, json};

use crate::support::World;

/// `{"a.b": 1}` as `{"a": {"b": 1}}`.
pub fn nested(dotted: &Value) -> Value {
    let mut dials = json!({});
    for (name, value) in dotted.as_object().unwrap() {
        *name.split('.').fold(&mut dials, |block, key| &mut block[key]) = value.clone();
    }
    dials
}

pub fn item_file(id: &str) -> String {
    format!(".dork/flow/items/{id}.md")
}

/// Writes an item with some further frontmatter lines.
pub fn item(world: &World, id: &str, keys: &str) {
    world.write(item_file(id), format!("---\ntitle: About {id}\n{keys}\n---\n"));
}

pub fn ready(world: &World, id: &str, stage: &str, keys: &str) {
    item(world, id, &format!("state: unstarted\nlabels: [agent/ready, stage/{stage}]\n{keys}"));
}

/// Changes the tick's own file, and approves that.
pub fn edit_drain(world: &World, from: &str, to: &str) {
    world.edit(".dork/plugins/flow/skills/flow-drain/SKILL.md", from, to);
    world.ok(&["approve", "flow-drain"]);
}

/// Fails unless what `flow status` says of the item holds `expected`.
#[track_caller]
pub fn assert_stands(world: &World, id: &str, expected: &str, case: &impl std::fmt::Display) {
    let standing = standing(world, id);
    assert!(
        standing.contains(expected),
        "with {case}, no `{expected}` in `{standing}`:\n{}\n{:#}",
        world.read(item_file(id)),
        world.json(&["task", "runs"])
    );
}

pub fn standing(world: &World, id: &str) -> String {
    let status = world.json(&["flow", "status"]);
    ["inFlight", "parked", "waitingForReview"]
        .iter()
        .find_map(|list| crate::support::find(&status[list], "id", id))
        .map_or("not held".into(), |item| item["standing"].as_str().unwrap().into())
}
