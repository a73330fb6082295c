//! Flow's dials, turned. Stages are done by hand here; those that need an agent are in the e2e suite.

#[path = "../support/dials.rs"]
mod dials;
mod gates;
mod loading;
mod loops;
mod picking;

use std::path::PathBuf;

use serde_json::{Value, json};

use self::dials::*;
use crate::support::{Ran, World};

const DIALS: &str = ".dork/plugins/flow/config/config.json";
const LOCAL_DIALS: &str = ".dork/plugins/flow/config/config.local.json";
const IN_REVIEW: &str = "waits for your review";

/// A committed project with flow set up and approved.
fn project(dials: &Value) -> World {
    let world = World::new();
    world.git(&["init"]);
    world.ok(&["flow", "init"]);
    turn(&world, dials);
    world.commit();
    world
}

fn turn(world: &World, dials: &Value) {
    world.write(DIALS, nested(dials).to_string());
    world.ok(&["approve", "flow-drain"]);
}

/// Claims an item by hand, or goes on with it. Returns its worktree.
fn start(world: &World, id: &str) -> PathBuf {
    world.ok(&["flow", "start", id, "--json"]).json()["folder"].as_str().unwrap().into()
}

fn report(world: &World, id: &str, outcome: &str) -> Ran {
    world.run(&["flow", "report", id, outcome, "--summary", "So it went."])
}

/// Does execute, by writing `file`, and verify. Returns the worktree.
fn work(world: &World, id: &str, file: &str) -> PathBuf {
    let worktree = start(world, id);
    world.write(worktree.join(file), "From the branch.\n");
    report(world, id, "done").exits(0);
    report(world, id, "done");
    worktree
}

/// A project whose item A-1 has been worked on, and that item's worktree.
fn worked_on(dials: &Value, file: &str) -> (World, PathBuf) {
    let world = project(dials);
    ready(&world, "A-1", "execute", "");
    let worktree = work(&world, "A-1", file);
    (world, worktree)
}

/// A project of the tracker's, `launch`, whose only item is done.
fn finished_project(world: &World) -> &'static str {
    let file = ".dork/flow/projects/launch.md";
    world.write(file, "---\nname: Launch\nstate: started\n---\n");
    item(world, "Z-1", "state: completed\nproject: launch");
    file
}
