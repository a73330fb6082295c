//! A new user's first hour, on a copy of `examples/starter`.

use serde_json::{Value, json};

use crate::model::{Model, claude, ended_run};
use crate::support::{World, eventually, find, finish, wait_for};

#[test]
fn saves_and_commits_reach_projections_schedules_and_flow() {
    let mut world = World::example("starter");
    let model = Model::serve(&mut world, json!([]));
    let daemon = world.daemon(&[]);

    world.skill("fresh", "");
    eventually("the new skill is linked", || world.path(".claude/skills/fresh/SKILL.md").exists());
    let session = finish(world.command(claude()).args([
        "-p",
        "hello",
        "--output-format",
        "stream-json",
        "--verbose",
    ]))
    .exits(0);
    let events: Vec<Value> =
        session.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        find(&events.into(), "subtype", "init").unwrap()["skills"]
            .as_array()
            .unwrap()
            .contains(&json!("fresh"))
    );
    assert!(
        !model.requests_with("Keep it POSIX shell").is_empty(),
        "AGENTS.md reaches Claude Code"
    );

    let file = world.skill("minutely", "cron: '* * * * *'\ntimezone: Asia/Kathmandu");
    daemon.logs("create task minutely: pending_approval");
    let waiting = find(&world.json(&["inbox"]), "subject", "minutely").unwrap();
    world.ok(&["approve", waiting["id"].as_str().unwrap(), "morning-review", "flow-drain"]);
    world.edit(".dork/plugins/flow/skills/flow-drain/SKILL.md", "enabled: false", "enabled: true");

    let run = ended_run(&world, "minutely");
    assert_eq!(
        (&run["status"], &run["trigger"]),
        (&json!("completed"), &json!("schedule")),
        "{run}"
    );
    let [slot, started] = ["scheduledFor", "startedAt"]
        .map(|key| run[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second());
    assert!(slot % 60 == 0 && (slot..slot + 60).contains(&started), "{run}");
    let system = model.requests_with("Do minutely.").last().unwrap()["system"].to_string();
    for part in [
        "<agent_identity>\\nName: starter",
        "<agent_persona>",
        "Prefer the plainest change",
        "<agent_safety_boundaries>\\n- Never push",
    ] {
        assert!(system.contains(part), "no `{part}` in {system}");
    }

    wait_for("an agent has the top item", 90, || {
        model.requests_with("APP-2: Add a --shout flag").pop()
    });
    assert!(world.read(".dork/flow/items/APP-2.md").contains("agent/"));

    world.edit(&file, "timezone", "timezoen");
    daemon.logs("minutely: was active, now invalid");
    assert!(
        world.task("minutely")["reason"].as_str().unwrap().contains("did you mean `timezone`?")
    );
    world.ok(&["task", "trigger", "morning-review"]);
    assert_eq!(ended_run(&world, "morning-review")["status"], "completed");
    world.edit(&file, "timezoen", "timezone");
    daemon.logs("minutely: was invalid, now active");

    let revision = world.commit();
    eventually("the commit shows", || {
        world.json(&["status"])["projects"][0]["revision"] == *revision
    });
    assert!(daemon.stop());
}
