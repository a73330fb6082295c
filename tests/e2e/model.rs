//! The scripted model server, and the agent CLIs that are pointed at it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use dorkos::spec::agent::RuntimeId;
use serde_json::{Value, json};

use crate::support::{World, wait_for};

pub fn setting(name: &str) -> PathBuf {
    std::env::var_os(name)
        .unwrap_or_else(|| panic!("{name} is not set; run this suite through .ci/run"))
        .into()
}

pub fn installed(path: &str) -> PathBuf {
    setting("AGENT_CLIS").join("node_modules").join(path)
}

pub fn claude() -> PathBuf {
    installed("@anthropic-ai/claude-code-linux-x64/claude")
}

pub fn codex() -> PathBuf {
    installed(".bin/codex")
}

pub fn opencode() -> PathBuf {
    installed("opencode-linux-x64/bin/opencode")
}

/// Starts `tests/tools/NAME.mjs`, and returns it with its address.
pub fn stand_in(world: &World, name: &str, arguments: &[PathBuf]) -> (Child, String) {
    let mut node = world.command(setting("NODE"));
    node.arg(format!("{}/tests/tools/{name}.mjs", crate::support::REPOSITORY)).args(arguments);
    let mut child =
        node.env("NODE_PACKAGES", setting("NODE_PACKAGES")).stdout(Stdio::piped()).spawn().unwrap();
    let mut port = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut port).unwrap();
    let port: u16 = port.trim().parse().expect("the stand-in did not start");
    (child, format!("http://127.0.0.1:{port}"))
}

pub struct Model {
    child: Child,
    log: PathBuf,
}

impl Model {
    /// Starts a model that gives these replies, and points the world's agent CLIs at it.
    pub fn serve(world: &mut World, replies: Value) -> Self {
        let (script, log) = (world.root.join("script.json"), world.root.join("requests.jsonl"));
        world.write(&script, replies.to_string());
        let mut command = Command::new(setting("MOCK_MODEL"));
        let mut child = command
            .arg("--script")
            .arg(script)
            .arg("--log")
            .arg(&log)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut port = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut port).unwrap();

        let url = format!("http://127.0.0.1:{}", port.trim());
        std::os::unix::fs::symlink(setting("NODE"), world.root.join("bin/node")).unwrap();
        world.set_env("PATH", format!("{}/bin:/usr/bin:/bin", world.root.display()));
        // The switches that offline.sh sets, so that no CLI waits for the network.
        for (name, value) in std::env::vars()
            .filter(|(name, _)| name.contains("DISABLE_") || name == "npm_config_offline")
        {
            world.set_env(&name, value);
        }
        for key in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"] {
            world.set_env(key, "dummy");
        }
        world.set_env("ANTHROPIC_BASE_URL", &url);
        world.set_env("CLAUDE_CODE_MAX_RETRIES", "0");
        world.set_env("GOOGLE_GEMINI_BASE_URL", &url);
        world.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");

        // The world is in the temporary folder, which Codex's sandbox would otherwise leave open.
        let codex_config = format!(
            "model_provider = 'mock'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n\
            features = {{ plugins = false, apps = false }}\n\
            sandbox_workspace_write = {{ exclude_slash_tmp = true, exclude_tmpdir_env_var = true }}\n[model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'\n\
            env_key = 'OPENAI_API_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
        );
        world.write("../home/.codex/config.toml", codex_config);
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"}, "models": {"m": {}}});
        world.write("../home/.config/opencode/opencode.json", json!({"model": "mock/m", "enabled_providers": ["mock"], "provider": {"mock": provider}}).to_string());
        let gemini = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}});
        world.write("../home/.gemini/settings.json", gemini.to_string());
        let runtimes = json!({"claudeCode": {"binaryPath": claude()}, "codex": {"binaryPath": codex()}, "opencode": {"binaryPath": opencode()}});
        world.write(world.home("config.json"), json!({"runtimes": runtimes}).to_string());
        Self { child, log }
    }

    /// The bodies of the requests so far that hold `text`.
    pub fn requests_with(&self, text: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let matching = log.lines().filter(|line| line.contains(text));
        matching
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .map(|request| request["body"].clone())
            .collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The newest run of a task that has ended, waiting long enough for a minute to turn.
#[track_caller]
pub fn ended_run(world: &World, task: &str) -> Value {
    let ended = |run: &&Value| run["finishedAt"].is_string() && run["startedAt"].is_string();
    wait_for("a run ends", 120, || {
        world.json(&["task", "runs", task]).as_array()?.iter().find(ended).cloned()
    })
}

/// Whether any process has `text` on its command line.
pub fn is_running(text: &str) -> bool {
    let command_lines = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
    command_lines
        .into_iter()
        .any(|line| String::from_utf8_lossy(&line).replace('\0', " ").contains(text))
}

/// The command lines of the processes that a run or chat of this world has started.
pub fn agent_processes(world: &World) -> Vec<String> {
    let home = format!("HOME={}/home\0", world.root.display());
    let of_agent = |entry: std::io::Result<std::fs::DirEntry>| {
        let folder = entry.ok()?.path();
        let read = |name| std::fs::read_to_string(folder.join(name)).ok();
        let env = read("environ")?;
        (env.contains(&home) && env.contains("DORKOS_RUN_TOKEN="))
            .then(|| read("cmdline"))?
            .map(|line| line.replace('\0', " "))
    };
    std::fs::read_dir("/proc").unwrap().filter_map(of_agent).collect()
}

/// Makes a test for each runtime of every function that takes one.
macro_rules! on_every_runtime {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use dorkos::spec::agent::RuntimeId;

            #[test]
            fn claude() {
                super::$test(RuntimeId::ClaudeCode);
            }

            #[test]
            fn codex() {
                super::$test(RuntimeId::Codex);
            }

            #[test]
            fn opencode() {
                super::$test(RuntimeId::OpenCode);
            }
        }
    )*};
}
pub(crate) use on_every_runtime;

/// A reply that runs a shell command.
pub fn shell(runtime: RuntimeId, command: &str) -> Value {
    match runtime {
        RuntimeId::ClaudeCode => json!({"tool": "Bash", "input": {"command": command}}),
        RuntimeId::Codex => json!({"tool": "exec_command", "input": {"cmd": command}}),
        RuntimeId::OpenCode => {
            json!({"tool": "bash", "input": {"command": command, "description": "A command"}})
        }
    }
}

/// The same, but on Codex it asks to leave the sandbox, as only then does Codex ask at all.
pub fn shell_outside_sandbox(runtime: RuntimeId, command: &str) -> Value {
    let mut reply = shell(runtime, command);
    if runtime == RuntimeId::Codex {
        reply["input"]["sandbox_permissions"] = "require_escalated".into();
        reply["input"]["justification"] = "It writes a file.".into();
    }
    reply
}

/// A reply that calls a tool of `dorkos mcp`.
pub fn own_tool(runtime: RuntimeId, tool: &str, input: Value) -> Value {
    mcp_tool(runtime, "dorkos", tool, input)
}

pub fn mcp_tool(runtime: RuntimeId, server: &str, tool: &str, input: Value) -> Value {
    match runtime {
        RuntimeId::ClaudeCode => json!({"tool": format!("mcp__{server}__{tool}"), "input": input}),
        RuntimeId::Codex => {
            json!({"tool": tool, "namespace": format!("mcp__{server}"), "input": input})
        }
        RuntimeId::OpenCode => json!({"tool": format!("{server}_{tool}"), "input": input}),
    }
}

/// What a request says with more authority than a user's message.
pub fn system_text(request: &Value) -> String {
    let messages = ["messages", "input"].into_iter().filter_map(|key| request[key].as_array());
    let of_system = messages
        .flatten()
        .filter(|message| message["role"] == "system" || message["role"] == "developer");
    of_system.chain([&request["system"]]).map(Value::to_string).collect()
}

/// A committed project whose agent has a persona and runs on `runtime`.
pub fn project_on(runtime: RuntimeId, replies: Value) -> (World, Model) {
    let mut world = World::new();
    let model = Model::serve(&mut world, json!({"replies": replies, "default": {"text": "Done."}}));
    let agent = json!({
        "id": "01MBB775D3CGRMB5QW15C1QQSV", "name": "tester", "runtime": runtime,
        "registeredAt": "2027-01-02T12:50:28Z", "registeredBy": "dorkos",
    });
    world.write(".dork/agent.json", agent.to_string());
    world.write(".dork/SOUL.md", "PERSONA-MARK\n");
    world.git(&["init"]);
    world.commit();
    (world, model)
}

/// Claude Code refuses Full autonomy to root, unless it is told that it is in a sandbox.
pub fn allow_autonomy_to_root(world: &mut World) {
    world.set_env("IS_SANDBOX", "1");
    world.ok(&["config", "set", "runtimes.environment.inherit.claudeCode", r#"["IS_SANDBOX"]"#]);
}
