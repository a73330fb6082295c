//! Each real CLI, started by hand in a synced project, sees what was projected.

use std::process::Command;

use serde_json::{Value, json};

use crate::model::{Model, claude, codex, installed, opencode};
use crate::support::{World, finish};

/// Runs a CLI whose model calls the MCP server's `get-env`, then the shell.
fn check(replies: Value, seen: &[&str], command: impl Fn(&World) -> Command) {
    let mut world = World::with_all_sources();
    world.git(&["init"]);
    let model = Model::serve(&mut world, replies);
    world.set_env("PASSED_ON", "VARIABLE-MARK");
    world.set_env("PWD", world.project.to_str().unwrap().to_owned());
    world.skill("only-once", "");
    let server = json!({"command": installed(".bin/mcp-server-everything"), "env": {"PASSED_ON": "${PASSED_ON}"}});
    world.write(".agents/mcp.json", json!({"mcpServers": {"every": server}}).to_string());
    let hook = json!({"type": "command", "command": "cat > \"$CLAUDE_PROJECT_DIR\"/hook-input.json; echo HOOK-REFUSED >&2; exit 2"});
    world.write(
        ".claude/settings.json",
        json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}).to_string(),
    );
    world.ok(&["harness", "sync"]);

    let ran = finish(&mut command(&world)).exits(0);

    let request = model
        .requests_with("INSTRUCTIONS-MARK")
        .pop()
        .unwrap_or_else(|| panic!("no instructions: {ran:?}"))
        .to_string();
    for once in ["INSTRUCTIONS-MARK", "About only-once."] {
        assert_eq!(request.matches(once).count(), 1, "{once}");
    }
    for part in ["VARIABLE-MARK", "HOOK-REFUSED"].iter().chain(seen) {
        assert!(request.contains(part), "no {part}: {ran:?}");
    }
    assert!(world.read("hook-input.json").contains("touch ran") && !world.path("ran").exists());
    world.ok(&["harness", "sync", "--check"]);
}

fn with_args(mut command: Command, args: &[&str]) -> Command {
    command.args(args);
    command
}

#[test]
fn claude_code() {
    let replies = json!([{"tool": "mcp__every__get-env"}, {"tool": "Bash", "input": {"command": "touch ran"}}]);
    check(replies, &["ALWAYS-MARK", "SUBAGENT-MARK", "COMMAND-MARK this"], |world| {
        with_args(
            world.command(claude()),
            &["-p", "/review this", "--allowedTools=mcp__every,Bash"],
        )
    });
}

#[test]
fn codex_cli() {
    let replies = json!([{"tool": "get_env", "namespace": "mcp__every"}, {"tool": "exec_command", "input": {"cmd": "touch ran"}}]);
    check(replies, &["SUBAGENT-MARK"], |world| {
        let trust = format!("[projects.{}]\ntrust_level = 'trusted'\n", json!(world.project));
        world
            .write("../home/.codex/config.toml", world.read("../home/.codex/config.toml") + &trust);
        let args = [
            "exec",
            "-s",
            "workspace-write",
            "--dangerously-bypass-hook-trust",
            "--disable",
            "omit_skill_descriptions",
        ];
        let server = [
            "-c",
            "mcp_servers.every.default_tools_approval_mode='approve'",
            "-c",
            "mcp_servers.every.required=true",
            "hello",
        ];
        with_args(with_args(world.command(codex()), &args), &server)
    });
}

#[test]
fn opencode_cli() {
    let replies = json!([{"tool": "every_get-env"}, {"tool": "bash", "input": {"command": "touch ran", "description": "x"}}]);
    check(replies, &["ALWAYS-MARK", "SUBAGENT-MARK", "COMMAND-MARK this"], |world| {
        with_args(
            world.command(opencode()),
            &["run", "--title", "t", "--command", "review", "this"],
        )
    });
}

#[test]
fn gemini_cli() {
    let replies = json!([{"tool": "mcp_every_get-env"}, {"tool": "run_shell_command", "input": {"command": "touch ran"}}]);
    check(replies, &["ALWAYS-MARK", "COMMAND-MARK this"], |world| {
        with_args(
            world.command(installed(".bin/gemini")),
            &["-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", "/review this"],
        )
    });
}
