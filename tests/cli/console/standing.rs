//! Standing permissions, for an agent's command that asks each time.

use super::*;
use crate::support::{Daemon, finish};

fn is_allowed(world: &World, args: &[&str]) -> bool {
    finish(world.dorkos(args).env("DORKOS_RUN_TOKEN", RUN_TOKEN)).code == 0
}

const FORCE: &[&str] = &["harness", "sync", "--force"];

fn granted() -> (World, Daemon, Api) {
    let world = project();
    register_run(&world);
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon).signed("up");
    person.call("PUT /api/settings/approvals.standingGrants", json!({"value": true})).is(200);
    assert!(!is_allowed(&world, FORCE));
    let line = format!(
        "POST /api/inbox/{}",
        person.get("/api/needs")["needs"][0]["entry"]["id"].as_str().unwrap()
    );
    let key =
        bearer(&Api::script(&daemon), world.ok(&["auth", "key", "create", "k"]).stdout.trim());
    key.call(&line, json!({"answer": "standing"})).is(403);
    person.call(&line, json!({"answer": "standing"})).is(200);
    assert!(is_allowed(&world, FORCE) && is_allowed(&world, FORCE));
    (world, daemon, person)
}

fn edit_settings(world: &World, from: &str, to: &str) {
    world.edit("../home/.dork/config.json", from, to);
}

#[test]
fn one_covers_one_action_of_one_agent_for_a_set_time() {
    let (world, daemon, person) = granted();
    assert!(!is_allowed(&world, &[FORCE, &["--harness", "claude-code"]].concat()));
    finish(world.dorkos(FORCE).env("CLAUDECODE", "1")).exits(1);
    let ends: jiff::Timestamp =
        person.get("/api/permissions")[0]["endsAt"].as_str().unwrap().parse().unwrap();
    assert!((470..=480).contains(&ends.duration_since(jiff::Timestamp::now()).as_mins()));

    // Edits that are seen to leave both switches on, and a restart, do not end it.
    edit_settings(&world, "\"version\": 1", "\"version\": 1, \"logging\": {\"maxLogFiles\": 3}");
    daemon.logs("settings changed: logging.maxLogFiles");
    assert!(daemon.stop());
    world.ok(&["config", "set", "logging.maxLogFiles", "4"]);
    let _daemon = world.daemon(&[]);
    assert!(is_allowed(&world, FORCE));

    let store = rusqlite::Connection::open(world.home("state.db")).unwrap();
    store.execute("UPDATE standing_permissions SET ends_at = granted_at + 1", []).unwrap();
    assert!(!is_allowed(&world, FORCE));
}

#[test]
fn either_switch_ends_it_for_good_however_it_is_flipped() {
    let by_command = |world: &World, key| {
        ["false", "true"].iter().for_each(|value| drop(world.ok(&["config", "set", key, value])))
    };
    for key in ["auth.enabled", "approvals.standingGrants"] {
        let [on, off] =
            [true, false].map(|value| format!("\"{}\": {value}", key.split_once('.').unwrap().1));
        for way in ["command", "command, stopped", "hand", "hand, stopped"] {
            let (world, daemon, _) = granted();
            let daemon = Some(daemon).filter(|_| !way.ends_with("stopped"));
            if way.starts_with("command") {
                by_command(&world, key);
            } else {
                edit_settings(&world, &on, &off);
                daemon.iter().for_each(|daemon| {
                    eventually("it is seen", || {
                        daemon.log().matches(&format!("changed: {key}")).count() == 2
                    })
                });
                edit_settings(&world, &off, &on);
            }
            assert!(!is_allowed(&world, FORCE), "{key} by {way}");
            let _daemon = daemon.unwrap_or_else(|| world.daemon(&[]));
            world.ok(&["config", "set", "logging.maxLogFiles", "4"]);
            assert!(!is_allowed(&world, FORCE), "{key} by {way}, later");
        }
    }
}
