use serde_json::json;

use crate::model::Model;
use crate::support::{World, find};

#[test]
fn a_tick_claims_the_top_item_and_its_agent_commits_in_a_worktree() {
    let mut world = World::example("starter");
    let commands = ["touch shout", "git add shout", "git commit -m Shout"]
        .map(|command| json!({"tool": "Bash", "input": {"command": command}}));
    let _model = Model::serve(
        &mut world,
        json!({"replies": commands, "default": {"text": "Added the flag."}}),
    );
    let item = ".dork/flow/items/APP-2.md";
    world.edit(item, "labels: [agent/ready]", "labels:\n  - agent/ready # go\n  - agent/ready-ish");
    let before = world.read(item);
    world.ok(&["approve", "flow-drain"]);

    world.ok(&["flow", "tick"]).says("claimed APP-2 on branch dork/APP-2");
    assert_eq!(world.git(&["log", "--format=%s", "main..dork/APP-2"]), "Shout");
    assert_eq!(world.git(&["status", "--porcelain"]), format!("M {item}"));
    let claimed =
        before.replace("unstarted", "started").replace("agent/ready #", "agent/claimed #");
    assert!(
        world.read(item).starts_with(&claimed) && world.read(item).ends_with("> Added the flag.\n"),
        "{}",
        world.read(item)
    );

    // The database has the last word, whatever git does to the file.
    world.git(&["restore", item]);
    assert_eq!(world.json(&["flow", "next"])["ranked"], json!(["APP-1"]));
    assert!(
        find(&world.json(&["status"])["resources"], "name", "APP-2").unwrap()["reason"]
            .as_str()
            .unwrap()
            .contains("review")
    );
    world.ok(&["flow", "release", "APP-2"]);
    world.ok(&["flow", "tick"]).says("claimed APP-2");

    world.edit(item, "state: started", "state: completed");
    world.ok(&["apply"]).says("its claim ends");
    assert_eq!(world.json(&["flow", "next"])["ranked"], json!(["APP-3", "APP-1"]));
}
