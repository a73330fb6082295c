//! Each dial that needs an agent, turned. The others are in the cli suite.

mod autonomy;
#[path = "../../support/dials.rs"]
mod by_name;
mod involvement;
mod nudges;

use self::by_name::*;
use super::*;

const IN_REVIEW: &str = "waits for your review";

/// A project after one tick, in which A-1 was ready for `stage` and its agent gave these replies.
fn ticked(dials: &Value, stage: &str, replies: Vec<Value>) -> (World, Model) {
    let (world, model) = project(nested(dials), at(stage, "A-1", replies));
    ready(&world, "A-1", stage, "size: xs");
    world.run(&["flow", "tick"]);
    (world, model)
}
