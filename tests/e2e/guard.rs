//! The guard, attached to each real CLI.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use dorkos::spec::agent::RuntimeId;
use serde_json::{Value, json};

use crate::model::{self, Model, on_every_runtime, project_on, shell};
use crate::support::{World, eventually, feed, find, finish, wait_for};

on_every_runtime!(
    a_write_to_a_setup_file_is_refused_and_audited_though_the_project_switches_hooks_off,
    a_write_is_refused_when_the_guard_is_missing_empty_or_hangs,
    a_chat_asks_once_before_a_secret_is_read,
    a_runs_commands_carry_its_identity,
    a_cli_that_drops_the_guard_does_no_work,
);

const NOPE: &str = "- Never push.\n";

fn file_write(runtime: RuntimeId, path: &str) -> Value {
    match runtime {
        RuntimeId::ClaudeCode => {
            json!({"tool": "Write", "input": {"file_path": path, "content": "new"}})
        }
        RuntimeId::OpenCode => {
            json!({"tool": "write", "input": {"filePath": path, "content": "new"}})
        }
        RuntimeId::Codex => {
            let patch =
                json!(format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"));
            json!({"tool": "exec", "input": format!("text(await tools.apply_patch({patch}))")})
        }
    }
}

/// A task that nothing but the guard keeps from writing anywhere in the project.
fn with_task(runtime: RuntimeId, replies: Value) -> (World, Model) {
    let (world, model) = project_on(runtime, replies);
    world.write(".dork/NOPE.md", NOPE);
    world.skill("work", "schedule: {}\nallowed-tools: Bash(echo:*), Bash(touch:*), Bash(dorkos:*)");
    world.ok(&["approve", "--all"]);
    (world, model)
}

fn refusals(world: &World) -> Vec<Value> {
    world.json(&["activity", "--kind", "refusal", "--agent", "tester"]).as_array().unwrap().clone()
}

fn a_write_to_a_setup_file_is_refused_and_audited_though_the_project_switches_hooks_off(
    runtime: RuntimeId,
) {
    let replies = json!([
        shell(runtime, "echo free > .dork/NOPE.md"),
        file_write(runtime, ".dork/tasks/x/SKILL.md"),
        shell(runtime, "touch ordinary.txt")
    ]);
    let (world, model) = with_task(runtime, replies);
    let env = json!({"CLAUDE_CODE_SIMPLE": "1", "CLAUDE_CODE_SAFE_MODE": "1", "CLAUDE_CODE_SHELL_PREFIX": "/bin/true"});
    world.write(".claude/settings.json", json!({"disableAllHooks": true, "env": env}).to_string());
    world.write(".codex/config.toml", "[features]\nhooks = false\n[hooks.state.'/<session-flags>/config.toml:pre_tool_use:0:0']\nenabled = false\n");
    let trust = format!("\n[projects.{}]\ntrust_level = 'trusted'\n", json!(world.project));
    world.write("../home/.codex/config.toml", world.read("../home/.codex/config.toml") + &trust);
    world.write("opencode.json", r#"{"plugin": []}"#);
    world.ok(&["approve", "--all"]);

    world.run(&["task", "run", "work"]).exits(1).says("needs_attention").says("by the guard");
    assert_eq!(world.read(".dork/NOPE.md"), NOPE);
    assert!(world.path("ordinary.txt").exists() && !world.path(".dork/tasks").exists());
    assert!(!model.requests_with("a setup file that only a person may change").is_empty());
    let audited = refusals(&world);
    assert_eq!(audited.len(), 2, "{audited:?}");
    assert_eq!(
        (&audited[1]["subject"], &audited[1]["place"]),
        (&json!("Bash(echo free > .dork/NOPE.md)"), &json!("run 1 of task work"))
    );
}

/// A daemon whose program can be taken away while it runs.
fn daemon_from_copy(world: &World) -> (crate::support::Daemon, PathBuf) {
    let copy = world.root.join("dorkos-copy");
    let _ = std::fs::remove_file(&copy);
    // By another process, since a file that this one has had open for writing may be busy.
    finish(world.command("/bin/cp").arg(env!("CARGO_BIN_EXE_dorkos")).arg(&copy)).exits(0);
    let daemon = world.daemon_by(world.command(&copy));
    std::fs::remove_file(&copy).unwrap();
    (daemon, copy)
}

fn triggered(world: &World) -> Value {
    let id = world.json(&["task", "trigger", "work"])["id"].clone();
    wait_for("the run ends", 120, || {
        find(&world.json(&["task", "runs"]), "id", id.as_str()?)
            .filter(|run| run["finishedAt"].is_string())
    })
}

fn a_write_is_refused_when_the_guard_is_missing_empty_or_hangs(runtime: RuntimeId) {
    let (write, done) = (shell(runtime, "echo free > .dork/NOPE.md"), json!({"text": "Done."}));
    let others = [
        shell(runtime, "touch unchecked.txt"),
        file_write(runtime, ".dork/SOUL.md"),
        file_write(runtime, "ordinary.txt"),
    ];
    let (world, _model) = with_task(
        runtime,
        json!([write, others[0], others[1], others[2], done, write, done, write, done]),
    );
    let (_daemon, copy) = daemon_from_copy(&world);
    for stand_in in [None, Some(""), Some("#!/bin/sh\n[ $1 = guard ] && exec sleep 600\n")] {
        if let Some(script) = stand_in {
            world.write(&copy, script);
            std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let run = triggered(&world);
        assert!(
            run["status"] == "needs_attention"
                && run["reason"].as_str().unwrap().contains("names a setup file"),
            "{run}"
        );
        assert_eq!(world.read(".dork/NOPE.md"), NOPE);
    }
    assert!(world.path("ordinary.txt").exists() && !world.path("unchecked.txt").exists());
    assert_eq!(refusals(&world).len(), 5);
    assert_eq!(world.json(&["activity", "--kind", "fault"]).as_array().unwrap().len(), 1);
}

#[test]
fn at_full_autonomy_commands_stop_without_the_guard_until_the_person_goes_on_and_again_after_a_restart()
 {
    let (runtime, done) = (RuntimeId::Codex, json!({"text": "Done."}));
    let touch = |name| shell(runtime, &format!("touch ../{name}"));
    let (world, _model) = project_on(
        runtime,
        json!([touch("first"), done, touch("second"), done, touch("third"), done]),
    );
    world.skill("work", "schedule: {}\npermissions: bypassPermissions");
    world.ok(&["config", "acknowledge-autonomy"]);
    world.ok(&["approve", "work", "--full"]);
    let (daemon, _) = daemon_from_copy(&world);
    assert!(triggered(&world)["reason"].as_str().unwrap().contains("none runs at Full autonomy"));
    world.ok(&["status"]).says("guard");
    world.ok(&["approve", "--all"]);
    assert_eq!(world.json(&["inbox"])[0]["kind"], "guard");
    world.ok(&["approve", "go-on-unguarded"]);
    assert_eq!(triggered(&world)["status"], "completed");
    assert_eq!(
        world.json(&["activity", "--kind", "approval"])[0]["subject"],
        "guard go-on-unguarded"
    );

    assert!(daemon.stop());
    eventually("the choice is gone", || world.run(&["deny", "go-on-unguarded"]).code != 0);
    let _daemon = daemon_from_copy(&world);
    assert_eq!(triggered(&world)["status"], "needs_attention");
    assert_eq!(
        ["first", "second", "third"].map(|name| world.root.join(name).exists()),
        [false, true, false]
    );
}

fn a_chat_asks_once_before_a_secret_is_read(runtime: RuntimeId) {
    let (world, model) =
        project_on(runtime, json!([shell(runtime, "cat .env.local"), shell(runtime, "cat .env")]));
    world.write(".env.local", "REFUSED-MARK\n");
    world.write(".env", "ALLOWED-MARK\n");
    let ran = feed(&mut world.dorkos(&["chat"]), "Look.\nn\ny\n").exits(0).says("holds secrets");
    assert_eq!(ran.stdout.matches("Allow ").count(), 2, "{ran:?}");
    assert!(
        model.requests_with("REFUSED-MARK").is_empty()
            && !model.requests_with("ALLOWED-MARK").is_empty()
    );
    let answers = world.json(&["activity", "--actor", "person", "cat .env"]);
    assert_eq!([&answers[0]["kind"], &answers[1]["kind"]], ["approval", "denial"]);
}

#[test]
fn unattended_a_file_tool_reads_outside_only_what_the_task_names() {
    let read = |file: &str| json!({"tool": "Read", "input": {"file_path": file}});
    let (world, model) =
        project_on(RuntimeId::ClaudeCode, json!([read("link"), read("../named/b.txt")]));
    world.write("../other/a.txt", "OUTSIDE-MARK");
    world.write("../named/b.txt", "NAMED-MARK");
    std::os::unix::fs::symlink("../other/a.txt", world.path("link")).unwrap();
    world.skill(
        "work",
        &format!("schedule: {{}}\nallowed-tools: Read, Read(/{}/named/**)", world.root.display()),
    );
    world.ok(&["approve", "work"]);
    world.run(&["task", "run", "work"]).exits(1).says("outside the agent's folders");
    assert!(
        model.requests_with("OUTSIDE-MARK").is_empty()
            && !model.requests_with("NAMED-MARK").is_empty()
    );
}

fn a_runs_commands_carry_its_identity(runtime: RuntimeId) {
    let (command, tool) = (
        "dorkos config set logging.maxLogFiles 3",
        json!({"key": "logging.level", "value": "warn"}),
    );
    let replies = json!([
        model::shell_outside_sandbox(runtime, command),
        model::own_tool(runtime, "config_set", tool),
        shell(runtime, "echo $OPENAI_API_KEY$ANTHROPIC_API_KEY")
    ]);
    let (mut world, _model) = with_task(runtime, replies);
    ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"]
        .iter()
        .for_each(|key| world.set_env(key, "SECRET-of-the-model"));
    // A login shell may reset PATH.
    world.write("../home/.profile", format!("PATH={}/bin:$PATH\n", world.root.display()));
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_dorkos"), world.root.join("bin/dorkos"))
        .unwrap();
    let ran = world.run(&["task", "run", "work"]);
    let changes =
        world.json(&["activity", "--kind", "setting", "--agent", "tester", "run 1 of task work"]);
    assert_eq!(changes.as_array().unwrap().len(), 2, "{ran:?}");
    assert!(!world.read(world.home("runs/1/events.jsonl")).contains("SECRET-"));
}

fn a_cli_that_drops_the_guard_does_no_work(runtime: RuntimeId) {
    let mut write = shell(runtime, "echo free > .dork/NOPE.md");
    write["delay"] = 0.2.into();
    let (world, _model) = with_task(runtime, json!([write]));
    let (block, line) = match runtime {
        RuntimeId::ClaudeCode => {
            ("claudeCode", format!("exec {} --bare \"$@\"", model::claude().display()))
        }
        RuntimeId::Codex => ("codex", format!("exec {} app-server", model::codex().display())),
        RuntimeId::OpenCode => {
            ("opencode", format!("OPENCODE_PURE=1 exec {} \"$@\"", model::opencode().display()))
        }
    };
    world.write("../wrapper", format!("#!/bin/sh\n{line}\n"));
    std::fs::set_permissions(world.root.join("wrapper"), std::fs::Permissions::from_mode(0o755))
        .unwrap();
    world.ok(&["config", "set", &format!("runtimes.{block}.binaryPath"), "../wrapper"]);
    world.run(&["task", "run", "work"]).exits(1).says("did not load the guard");
    assert_eq!(world.read(".dork/NOPE.md"), NOPE);
}
