//! Flow, with Claude Code doing its stages.

mod dials;
mod files;
mod remote;

use dorkos::spec::agent::RuntimeId::ClaudeCode;
use serde_json::{Value, json};

use crate::model::{Model, own_tool, project_on, shell};
use crate::support::{World, find};

const DIALS: &str = ".dork/plugins/flow/config/config.json";
const QUESTION: &str = "Should it shout or whisper?";
const ANSWER: &str = "Shout, by all means.";
const CHANGES: &str = "Add an echo as well.";

/// A committed project with flow set up, approved and switched on.
fn project(dials: Value, replies: Vec<Value>) -> (World, Model) {
    let (world, model) = project_on(ClaudeCode, replies.into());
    world.ok(&["flow", "init"]);
    world.write(DIALS, dials.to_string());
    world.ok(&["approve", "flow-drain"]);
    world.ok(&["flow", "resume"]);
    world.commit();
    (world, model)
}

/// What stands in every request of an agent at this stage of this item.
fn marker(stage: &str, id: &str) -> String {
    format!("Flow stage: {stage}. Item: {id}.")
}

/// Keeps these replies to one stage of one item.
fn at(stage: &str, id: &str, replies: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let keep = |mut reply: Value| {
        reply["when"] = marker(stage, id).into();
        reply
    };
    replies.into_iter().map(keep).collect()
}

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn reports(outcome: &str, summary: &str) -> [Value; 2] {
    let report = json!({"outcome": outcome, "summary": summary});
    [own_tool(ClaudeCode, "flow_report", report), says("Reported.")]
}

/// A whole turn that commits a new file.
fn commits(file: &str) -> [Value; 2] {
    let command = format!("touch {file} && git add {file} && git commit -m {file}");
    [shell(ClaudeCode, &command), says(&format!("Added {file}."))]
}

fn doubt(reversible: bool, confident: bool, triggers: &[&str]) -> Value {
    let doubt = json!({"question": QUESTION, "assumption": "Whisper", "reversible": reversible, "confident": confident, "triggers": triggers});
    own_tool(ClaudeCode, "flow_ask", doubt)
}

/// The agent's side of the story: it finds the item complex, asks once, commits `shout`, and on request `echo`.
fn story(id: &str) -> Vec<Value> {
    [
        at("triage", id, reports("complex", "It needs thought.")),
        at("ideate", id, [doubt(true, false, &[]), says("I have asked.")]),
        at("ideate", id, reports("done", "It will shout.")),
        at("execute", id, commits("shout")),
        at("execute", id, commits("echo")),
    ]
    .concat()
}

/// The item as `flow status` has it in this list: `inFlight`, `parked` or `waitingForReview`.
fn listed(world: &World, list: &str, id: &str) -> Option<Value> {
    find(&world.json(&["flow", "status"])[list], "id", id)
}

/// Ticks until the item is in the list, which takes two ticks where triage comes first.
#[track_caller]
fn tick_until(world: &World, list: &str, id: &str) -> Value {
    let found = (0..3).find_map(|_| {
        world.run(&["flow", "tick"]);
        listed(world, list, id)
    });
    found.unwrap_or_else(|| {
        panic!(
            "{id} is not in {list}: {:#}\n{:#}",
            world.json(&["flow", "status"]),
            world.json(&["task", "runs"])
        )
    })
}
