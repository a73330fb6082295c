//! How runs end, and what they may do on the way.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::model::{Model, ended_run, is_running};
use crate::support::{Daemon, World, eventually};

/// Starts the daemon and triggers one approved task.
fn trigger(keys: &str, replies: Value) -> (World, Model, Daemon) {
    let mut world = World::new();
    let model = Model::serve(&mut world, replies);
    world.set_env("OTHER_SERVICE_TOKEN", "hunter2");
    world.skill("job", &format!("cron: ''\n{keys}"));
    world.ok(&["approve", "--all"]);
    let daemon = world.daemon(&[]);
    world.ok(&["task", "trigger", "job"]);
    (world, model, daemon)
}

fn bash(command: &str) -> Value {
    json!({"tool": "Bash", "input": {"command": command}})
}

#[track_caller]
fn assert_ends(world: &World, status: &str, reason: &str) {
    let run = ended_run(world, "job");
    assert!(
        run["status"] == status && run["reason"].as_str().unwrap_or_default().contains(reason),
        "{run}"
    );
}

#[test]
fn an_allowed_command_runs_in_the_project_with_a_chosen_environment() {
    let (world, model, _daemon) = trigger(
        "allowed-tools: Bash(git config:*), Bash(printenv:*)\nmodel: haiku",
        json!([bash("git config --file made a.b c"), bash("printenv")]),
    );
    assert_ends(&world, "completed", "");
    assert!(world.path("made").exists());
    assert!(
        !model.requests_with("DORKOS_RUN_TOKEN=").is_empty()
            && model.requests_with("hunter2").is_empty()
    );
    assert!(model.requests_with("Do job.")[0]["model"].as_str().unwrap().contains("haiku"));
}

#[test]
fn a_file_cannot_give_itself_the_never_ask_level() {
    let (world, _model, _daemon) = trigger(
        "permissions: bypassPermissions\nallowed-tools: Bash",
        json!([bash("git config --file made a.b c")]),
    );
    assert_ends(&world, "needs_attention", "Bash(git config");
    assert!(!world.path("made").exists());
}

#[test]
fn a_rejected_key_fails_the_run() {
    let (world, _model, _daemon) = trigger("", json!([{"status": 401, "text": "bad key"}]));
    assert_ends(&world, "failed", "key");
}

#[test]
fn max_runtime_ends_the_whole_tree() {
    let (world, _model, _daemon) = trigger(
        "max-runtime: 8s\nallowed-tools: Bash(tail:*)",
        json!([bash("tail -n 7001 -f .agents/skills/job/SKILL.md")]),
    );
    eventually("the command runs", || is_running("tail -n 7001"));
    assert_ends(&world, "failed", "max-runtime");
    assert!(!is_running("tail -n 7001"));
}

#[test]
fn ctrl_c_ends_a_run_and_records_it() {
    let (world, _model, daemon) = trigger(
        "allowed-tools: Bash(tail:*)",
        json!([bash("tail -n 7002 -f .agents/skills/job/SKILL.md")]),
    );
    eventually("the command runs", || is_running("tail -n 7002"));
    assert!(daemon.stop());
    assert_ends(&world, "cancelled", "stopped");
    assert!(!is_running("tail -n 7002"));
}

#[test]
fn what_a_crash_left_running_is_ended_and_marked() {
    let (world, _model, daemon) = trigger(
        "allowed-tools: Bash(tail:*)",
        json!([bash("tail -n 7003 -f .agents/skills/job/SKILL.md")]),
    );
    eventually("the command runs", || is_running("tail -n 7003"));
    daemon.signal(Signal::KILL);
    drop(daemon);
    let _daemon = world.daemon(&[]);
    assert_ends(&world, "failed", "killed");
    assert!(!is_running("tail -n 7003"));
}
