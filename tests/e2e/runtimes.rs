//! What a task does alike on Claude Code, Codex and OpenCode.

use dorkos::spec::agent::RuntimeId;
use serde_json::{Value, json};

use crate::model::{
    Model, agent_processes, ended_run, installed, mcp_tool, on_every_runtime, own_tool, project_on,
    shell, shell_outside_sandbox, system_text,
};
use crate::support::{World, wait_for};

on_every_runtime!(
    a_slot_runs_a_tool_with_the_persona,
    a_rejected_key_fails_and_pauses,
    a_hang_ends_at_max_runtime,
    a_refused_action_needs_attention,
    our_tools_know_the_run,
    a_sticky_task_goes_on_and_counts_each_run_once,
    a_budget_ends_the_run,
    cancel_ends_the_whole_tree,
    the_line_that_a_refused_edit_names_allows_it,
    a_resumed_run_in_a_new_worktree_works_there_and_notices_refusals,
    a_spent_quota_pauses,
    disallowed_tools_win_over_allowed_ones,
    a_run_gets_its_model_and_the_shared_servers,
);

fn approved(runtime: RuntimeId, keys: &str, replies: Value) -> (World, Model) {
    let (world, model) = project_on(runtime, replies);
    world.skill("job", &format!("schedule: {{ {keys} }}"));
    world.ok(&["approve", "--all"]);
    (world, model)
}

fn allow(world: &World, tools: &str) {
    let line = format!("allowed-tools: {tools}\nschedule:");
    world.edit(".agents/skills/job/SKILL.md", "schedule:", &line);
    world.ok(&["approve", "--all"]);
}

#[track_caller]
fn assert_ended(world: &World, run: &Value, status: &str, reason: &str) {
    assert!(
        run["status"] == status && run["reason"].as_str().unwrap_or_default().contains(reason),
        "{run}\n{}",
        world.run(&["task", "logs", "job", "--json"]).stdout
    );
    assert_eq!(agent_processes(world), [""; 0]);
}

#[track_caller]
fn run_ends(world: &World, status: &str, reason: &str) -> Value {
    let run = world.json(&["task", "run", "job"]);
    assert_ended(world, &run, status, reason);
    run
}

fn a_slot_runs_a_tool_with_the_persona(runtime: RuntimeId) {
    let replies = json!([shell(runtime, "git config --file made a.b c")]);
    let (world, model) = approved(runtime, "cron: '* * * * *'", replies);
    allow(&world, "Bash(git config:*)");
    let codex_config = world.read("../home/.codex/config.toml");
    let daemon = world.daemon(&[]);
    let run = ended_run(&world, "job");
    assert!(daemon.stop());

    assert_ended(&world, &run, "completed", "");
    assert!(world.path("made").exists());
    let expected = json!({
        "trigger": "schedule", "runtime": runtime, "summary": "Done.", "inputTokens": 200, "outputTokens": 40,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&run[key], value, "{run}");
    }
    assert!(system_text(&model.requests_with("Do job.")[0]).contains("PERSONA-MARK"));
    assert_eq!(world.read("../home/.codex/config.toml"), codex_config, "no trust is recorded");
}

fn a_rejected_key_fails_and_pauses(runtime: RuntimeId) {
    let replies = vec![json!({"status": 401, "text": "bad key"}); 20];
    let (world, _model) = approved(runtime, "cron: '0 3 * * *'", replies.into());
    run_ends(&world, "failed", "key");
    let task = world.task("job");
    assert!(task["reason"].as_str().unwrap().contains("its login was rejected"), "{task}");
}

fn a_hang_ends_at_max_runtime(runtime: RuntimeId) {
    let replies = json!([{"delay": 600, "text": "Too late."}]);
    // OpenCode takes some seconds to start.
    let limit = if runtime == RuntimeId::OpenCode { 25 } else { 8 };
    let (world, model) = approved(runtime, &format!("max-runtime: {limit}s"), replies);
    run_ends(&world, "failed", "max-runtime");
    assert!(!model.requests_with("Do job.").is_empty(), "it was waiting for the model");
}

fn a_refused_action_needs_attention(runtime: RuntimeId) {
    let replies = json!([shell(runtime, "git config --global made.by agent")]);
    let (world, _model) = approved(runtime, "permissions: acceptEdits", replies);
    run_ends(&world, "needs_attention", "`allowed-tools: Bash(git config:*)`");
    assert!(!world.read("../home/.gitconfig").contains("agent"));
}

fn our_tools_know_the_run(runtime: RuntimeId) {
    let proposal =
        json!({"name": "tidy", "description": "Tidies.", "prompt": "Tidy.", "cron": "0 4 * * *"});
    let replies = json!([
        own_tool(runtime, "memory_add", json!({"note": "NOTE-MARK"})),
        own_tool(runtime, "task_propose", proposal),
        own_tool(runtime, "task_list", json!({})),
    ]);
    let (world, model) = approved(runtime, "permissions: default", replies);
    run_ends(&world, "completed", "");
    assert!(world.read(".dork/MEMORY.md").contains("NOTE-MARK (noted in run 1 of task job"));
    assert_eq!(world.task("tidy")["state"], "pending_approval");
    assert!(!model.requests_with("pending_approval").is_empty(), "the list reached the model");

    run_ends(&world, "completed", "");
    assert!(system_text(model.requests_with("Do job.").last().unwrap()).contains("NOTE-MARK"));
}

fn a_sticky_task_goes_on_and_counts_each_run_once(runtime: RuntimeId) {
    let (world, model) = approved(runtime, "sticky: true", json!([{"text": "FIRST-ANSWER"}]));
    let codex_config = world.read("../home/.codex/config.toml");
    let first = run_ends(&world, "completed", "");
    world.write(".dork/SOUL.md", "NEWER-MARK\n");
    let second = run_ends(&world, "completed", "");

    assert!(first["session"].is_string() && first["inputTokens"] == 100, "{first}");
    for key in ["session", "inputTokens", "outputTokens"] {
        assert_eq!(first[key], second[key], "{key}");
    }
    let cost = |run: &Value| run["costUsd"].as_f64().unwrap_or_default();
    assert!((cost(&first) - cost(&second)).abs() < 1e-9, "{first} {second}");
    assert!(model.requests_with("FIRST-ANSWER")[0].to_string().contains("NEWER-MARK"));
    assert_eq!(world.read("../home/.codex/config.toml"), codex_config, "no trust is recorded");
}

fn a_budget_ends_the_run(runtime: RuntimeId) {
    let mut replies = vec![shell(runtime, "git status"); 2];
    replies.push(json!({"delay": 600, "text": "Too late."}));
    let (world, _model) = approved(runtime, "budget: 150, max-runtime: 1m", replies.into());
    allow(&world, "Bash(git status)");
    run_ends(&world, "failed", "budget of 150 tokens");
}

fn cancel_ends_the_whole_tree(runtime: RuntimeId) {
    let replies = json!([shell(runtime, "tail -f .dork/SOUL.md"), {"delay": 600, "text": "Late."}]);
    let (world, _model) = approved(runtime, "max-runtime: 2m", replies);
    allow(&world, "Bash(tail:*)");
    let _daemon = world.daemon(&[]);
    world.ok(&["task", "trigger", "job"]);
    wait_for("the command runs", 60, || {
        agent_processes(&world).into_iter().find(|line| line.starts_with("tail -f"))
    });
    assert_ended(&world, &world.json(&["task", "cancel", "job"]), "cancelled", "cancelled");
}

fn write_file(runtime: RuntimeId, file: &str) -> Value {
    match runtime {
        RuntimeId::ClaudeCode => {
            json!({"tool": "Write", "input": {"file_path": file, "content": "Made.\n"}})
        }
        RuntimeId::Codex => {
            let patch = format!("*** Begin Patch\n*** Add File: {file}\n+Made.\n*** End Patch");
            json!({"tool": "exec", "input": format!("text(await tools.apply_patch({patch:?}))")})
        }
        RuntimeId::OpenCode => {
            json!({"tool": "write", "input": {"filePath": file, "content": "Made.\n"}})
        }
    }
}

fn the_line_that_a_refused_edit_names_allows_it(runtime: RuntimeId) {
    let write = write_file(runtime, "made");
    let replies = json!([write, {"text": "I could not."}, write]);
    let (world, _model) = approved(runtime, "permissions: default", replies);
    run_ends(&world, "needs_attention", "`permissions: acceptEdits`");
    assert!(!world.path("made").exists());
    world.edit(".agents/skills/job/SKILL.md", "default", "acceptEdits");
    world.ok(&["approve", "--all"]);
    run_ends(&world, "completed", "");
    assert_eq!(world.read("made"), "Made.\n");
}

fn a_resumed_run_in_a_new_worktree_works_there_and_notices_refusals(runtime: RuntimeId) {
    let replies = json!([
        {"text": "FIRST-ANSWER"},
        write_file(runtime, "made"),
        shell(runtime, "git config --global made.by agent"),
    ]);
    let (world, model) =
        approved(runtime, "sticky: true, workspace: worktree, max-runtime: 1m", replies);
    let codex_config = world.read("../home/.codex/config.toml");
    run_ends(&world, "completed", "");
    assert_eq!(world.git(&["branch", "--list", "dork/*"]), "", "no work, no branch");

    let run = run_ends(&world, "needs_attention", "Bash(git config --global");
    let is_resumed = !model.requests_with("FIRST-ANSWER").is_empty();
    assert_eq!(is_resumed, runtime != RuntimeId::OpenCode);
    let (_, kept) = run["reason"].as_str().unwrap().split_once("its work is in ").unwrap();
    assert_eq!(
        world.read(format!("{}/made", kept.split(", on branch").next().unwrap())),
        "Made.\n"
    );
    assert!(!world.path("made").exists());
    assert_eq!(world.read("../home/.codex/config.toml"), codex_config, "no trust is recorded");
}

fn a_spent_quota_pauses(runtime: RuntimeId) {
    let replies = vec![json!({"status": 429, "text": "You exceeded your current quota."}); 20];
    // OpenCode tries again for over a minute.
    let (world, _model) = approved(runtime, "cron: '0 3 * * *', max-runtime: 4m", replies.into());
    run_ends(&world, "failed", "");
    let task = world.task("job");
    assert!(task["reason"].as_str().unwrap().contains("its quota is spent"), "{task}");
}

#[test]
fn what_codex_sandbox_stops_inside_a_script_is_a_refusal() {
    let script = "text(await tools.exec_command({cmd: \"git config --global made.by agent\"}))";
    let (world, _model) =
        approved(RuntimeId::Codex, "network: true", json!([{"tool": "exec", "input": script}]));
    run_ends(&world, "needs_attention", "Bash(git config --global made.by agent)");
}

#[test]
fn only_an_allowed_command_may_leave_codex_sandbox() {
    let inside = shell(RuntimeId::Codex, "git config --global made.by agent");
    let outside = shell_outside_sandbox(RuntimeId::Codex, "git config --global made.by agent");
    let replies = json!([inside, outside, {"text": "I could not."}, inside, outside]);
    let (world, _model) = approved(RuntimeId::Codex, "permissions: acceptEdits", replies);
    run_ends(&world, "needs_attention", "`allowed-tools: Bash(git config:*)`");
    assert!(!world.read("../home/.gitconfig").contains("agent"));
    allow(&world, "Bash(git config:*)");
    run_ends(&world, "completed", "");
    assert!(world.read("../home/.gitconfig").contains("agent"));
}

#[test]
fn codex_without_the_network_names_the_line_for_it() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let fetch = format!("git ls-remote http://{}/repository", listener.local_addr().unwrap());
    let replies = json!([shell(RuntimeId::Codex, &fetch)]);
    let (world, _model) = approved(RuntimeId::Codex, "max-runtime: 30s", replies);
    run_ends(&world, "needs_attention", "`network: true`");
}

fn disallowed_tools_win_over_allowed_ones(runtime: RuntimeId) {
    let replies = json!([shell_outside_sandbox(runtime, "git config --global made.by agent")]);
    let (world, _model) = approved(runtime, "permissions: acceptEdits", replies);
    allow(&world, "Bash(git:*)\ndisallowed-tools: Bash(git config:*)");
    run_ends(&world, "needs_attention", "which taking it out of `disallowed-tools` would allow");
    assert!(!world.read("../home/.gitconfig").contains("agent"));
}

#[test]
fn the_agents_model_and_effort_reach_the_request() {
    for (runtime, name, effort) in [
        (RuntimeId::ClaudeCode, "opus", "/output_config/effort"),
        (RuntimeId::Codex, "gpt-chosen", "/reasoning/effort"),
    ] {
        let (world, model) = approved(runtime, "max-runtime: 1m", json!([]));
        world.ok(&["agent", "update", "--model", name, "--effort", "low"]);
        world.ok(&["approve", "job"]);
        run_ends(&world, "completed", "");
        let request = &model.requests_with("Do job.")[0];
        assert!(request["model"].as_str().unwrap().contains(name), "{}", request["model"]);
        assert_eq!(request.pointer(effort), Some(&json!("low")), "{runtime}");
    }
}

fn a_run_gets_its_model_and_the_shared_servers(runtime: RuntimeId) {
    let name = if runtime == RuntimeId::OpenCode { "mock/m" } else { "chosen-model" };
    let call = mcp_tool(runtime, "shared", "echo", json!({ "message": "PING" }));
    let (world, model) = approved(runtime, &format!("model: {name}"), json!([call]));
    allow(&world, "mcp__shared");
    let server = installed(".bin/mcp-server-everything");
    world.ok(&["mcp", "add", "shared", "--", server.to_str().unwrap()]);
    run_ends(&world, "completed", "");
    let request = model.requests_with("Echo: PING").pop().expect("the server answers");
    assert_eq!(request["model"], name.trim_start_matches("mock/"));
}

#[test]
fn a_run_on_an_account_never_bills_the_key_in_its_place() {
    let (world, model) = approved(RuntimeId::ClaudeCode, "account: work", json!([]));
    let folder = world.root.join("home/.claude-work");
    std::fs::create_dir(&folder).unwrap();
    let accounts = json!([{ "id": "work", "path": folder }]).to_string();
    world.ok(&["config", "set", "runtimes.claudeCode.accounts", &accounts]);
    let run = run_ends(&world, "failed", "");
    assert!(run["account"].as_str().unwrap().contains(".claude-work"), "{run}");
    assert_eq!(model.requests_with("Do job."), [Value::Null; 0]);
    assert_eq!(world.task("job")["state"], "paused");
}
