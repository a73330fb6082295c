//! Codex, over its app server. Unlike `codex exec`, that shows what was asked for and what the
//! sandbox stopped.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::process::Command;

use serde_json::{Value, json};

use super::checkpoint::{Checkpoint, HOOK_TIMEOUT_SECONDS};
use super::event::{Action, Event, Failure, Usage, list, number, string};
use super::session::{Exchange, OWN_SERVER, OWN_TOOL_SECONDS, Protocol, Setup, UNGUARDED};
use super::{Access, access, prompt};
use crate::policy::RUN_TOKEN;
use crate::source::git::Checkout;
use crate::spec::agent::Effort;
use crate::spec::mcp_form::McpForm;
use crate::text::Digest;

const INITIALIZE: u64 = 1;
const HOOKS: u64 = 2;
const THREAD: u64 = 3;
const TURN: u64 = 4;

const FILE_DENIALS: &[&str] =
    &["Read-only file system", "read-only file system", "Operation not permitted"];
const NETWORK_DENIALS: &[&str] = &[
    "Could not resolve host",
    "Could not resolve proxy",
    "Could not connect to server",
    "Couldn't connect to server",
    "connect EPERM",
    "Network is unreachable",
    "EAI_AGAIN",
    "ENOTFOUND",
    "Temporary failure in name resolution",
];

pub(super) struct Codex {
    access: Access,
    attended: bool,
    hook: String,
    thread_request: Value,
    thread: Option<String>,
    turn: Value,
    waiting_prompt: String,
    /// A resumed thread keeps its first instructions, so newer ones go with the next message.
    changed_instructions: Option<String>,
    /// The call that the next output, or question, is about.
    last_call: Action,
    /// What the sandbox stopped in this turn, less what was then allowed outside it.
    stopped: Vec<Action>,
    is_resumed: bool,
    /// A resumed thread sends no raw items, so they are read from Codex's own record of it.
    rollout: Option<File>,
    used: Usage,
}

pub(super) fn start(command: &mut Command, setup: &Setup, guard: &Checkpoint) -> Codex {
    let (engine, access) = (&setup.engine, &setup.access);
    // Without `--enable`, a trusted project could switch hooks off.
    let hook = format!(
        "{{type=\"command\",command={},timeout={HOOK_TIMEOUT_SECONDS}}}",
        toml_edit::Value::from(&guard.hook)
    );
    command.args([
        "--enable",
        "hooks",
        "-c",
        &format!("hooks.PreToolUse=[{{matcher=\"*\",hooks=[{hook}]}}]"),
    ]);
    // Otherwise it waits for the network for ever.
    command.args(["--disable", "unbounded_connection_retries", "app-server"]);
    let mut servers = setup.servers_as(McpForm::Codex);
    for (name, server) in &mut servers {
        if name == OWN_SERVER || access.allowed_tools.contains(&format!("mcp__{name}")) {
            server["default_tools_approval_mode"] = "approve".into();
        }
    }
    servers
        .get_mut(OWN_SERVER)
        .into_iter()
        .for_each(|own| own["tool_timeout_sec"] = OWN_TOOL_SECONDS.into());
    // Whatever else the person keeps from its commands, they must know whose they are.
    let mut config = json!({ "mcp_servers": servers, format!("shell_environment_policy.set.{RUN_TOKEN}"): setup.token });
    if !setup.attended {
        config["sandbox_workspace_write"] =
            json!({ "network_access": access.network, "writable_roots": git_folders(setup) });
    }
    if let Some(effort) = engine.effort {
        config["model_reasoning_effort"] = effort.clamp(Effort::Low, Effort::Xhigh).as_str().into();
    }
    let (sandbox, approvals) = match (access.never_asks(), access.edits_freely()) {
        (true, _) => ("danger-full-access", "never"),
        (_, true) => ("workspace-write", "on-request"),
        _ => ("read-only", "on-request"),
    };
    // No `cwd` is sent: with one, Codex marks the project as trusted in the person's own config.
    let mut params = json!({
        "model": engine.model, "sandbox": sandbox, "approvalPolicy": approvals, "config": config,
        "developerInstructions": setup.system_prompt, "experimentalRawEvents": true,
    });
    if let Some(thread) = setup.resumed_session() {
        params["threadId"] = thread.into();
        params["cwd"] = setup.folder.to_string_lossy().into();
    }
    let method = if setup.resumed_session().is_some() { "thread/resume" } else { "thread/start" };
    let is_stale = setup
        .resume
        .as_ref()
        .is_some_and(|earlier| earlier.prompt_digest != Some(Digest::of(&setup.system_prompt)));
    Codex {
        access: access.clone(),
        attended: setup.attended,
        hook: guard.hook.clone(),
        thread_request: json!({ "id": THREAD, "method": method, "params": params }),
        thread: None,
        turn: Value::Null,
        waiting_prompt: String::new(),
        changed_instructions: is_stale.then(|| prompt::replacement(&setup.system_prompt)),
        last_call: Action::default(),
        stopped: Vec::new(),
        is_resumed: setup.resumed_session().is_some(),
        rollout: None,
        used: Usage::default(),
    }
}

/// The sandbox keeps git's folder read-only. In a worktree, a task that may run git gets what a commit
/// writes. Elsewhere that would take in the repository's hooks and config, which are a way out.
fn git_folders(setup: &Setup) -> Vec<std::path::PathBuf> {
    let writes_with_git = access::commands_in(&setup.access.allowed_tools).any(|(command, _)| {
        ["git", "git add", "git commit"].contains(&command) || command.starts_with("git commit ")
    });
    let Some(checkout) = Checkout::of(&setup.folder)
        .ok()
        .flatten()
        .filter(|checkout| writes_with_git && checkout.git_dir != checkout.common_dir)
    else {
        return Vec::new();
    };
    let shared = ["objects", "refs", "logs"].map(|name| checkout.common_dir.join(name));
    [checkout.git_dir].into_iter().chain(shared).filter(|folder| folder.exists()).collect()
}

/// Codex knows nothing of `allowed-tools`, and its agent would not ask for what it thinks is refused.
fn way_out(access: &Access) -> Option<String> {
    let commands: Vec<_> = access::commands_in(&access.allowed_tools)
        .map(|(start, is_prefix)| format!("`{start}{}`", if is_prefix { " …" } else { "" }))
        .collect();
    (!commands.is_empty()).then(|| {
        format!(
            "\n\nIf the sandbox stops one of these commands, ask to run it, by itself, outside the sandbox. That is approved for: {}.",
            commands.join(", ")
        )
    })
}

/// The command inside `/bin/bash -lc '…'`.
fn unwrapped(command: &Value) -> String {
    match shlex::split(&string(command)).as_deref() {
        Some([_, flag, inner]) if flag == "-lc" || flag == "-c" => inner.clone(),
        _ => string(command),
    }
}

impl Protocol for Codex {
    fn prompt(&mut self, prompt: &str, exchange: &mut Exchange) {
        self.used = Usage::default();
        self.waiting_prompt = self.changed_instructions.take().unwrap_or_default() + prompt;
        self.waiting_prompt.extend(way_out(&self.access));
        let hello = json!({ "clientInfo": { "name": "dorkos", "version": env!("CARGO_PKG_VERSION") }, "capabilities": { "experimentalApi": true } });
        exchange.lines.push(if self.thread.is_some() {
            self.turn_request()
        } else {
            json!({ "id": INITIALIZE, "method": "initialize", "params": hello })
        });
    }

    fn receive(&mut self, line: &Value, exchange: &mut Exchange) {
        match (line["method"].as_str(), line["id"].as_u64()) {
            (Some(method), _) if !line["id"].is_null() => self.request(method, line, exchange),
            (Some(method), _) => self.notification(method, &line["params"], &mut exchange.events),
            (None, _) if line["error"].is_object() => {
                exchange.events.push(Event::Finished {
                    failure: Some(Failure::new(None, &string(&line["error"]["message"]))),
                });
            }
            (None, Some(INITIALIZE)) => exchange.lines.extend([
                json!({ "method": "initialized" }),
                json!({ "id": HOOKS, "method": "hooks/list", "params": {} }),
            ]),
            // A hook that is not trusted is skipped without a word. This trusts ours and no other.
            (None, Some(HOOKS)) => {
                let mut listed =
                    list(&line["result"]["data"]).iter().flat_map(|folder| list(&folder["hooks"]));
                let Some(ours) = listed.find(|hook| hook["command"] == self.hook) else {
                    return exchange
                        .events
                        .push(Event::Finished { failure: Some(Failure::new(None, UNGUARDED)) });
                };
                self.thread_request["params"]["config"]["hooks.state"] = json!({ string(&ours["key"]): { "enabled": true, "trusted_hash": ours["currentHash"] } });
                exchange.lines.push(self.thread_request.take());
            }
            (None, Some(THREAD)) => {
                let session = string(&line["result"]["thread"]["id"]);
                self.thread = Some(session.clone());
                let path = line["result"]["thread"]["path"].as_str().filter(|_| self.is_resumed);
                self.rollout = path.and_then(|path| {
                    let mut file = File::open(path).ok()?;
                    file.seek(SeekFrom::End(0)).ok().map(|_| file)
                });
                exchange.events.push(Event::Started {
                    session,
                    model: line["result"]["model"].as_str().map(Into::into),
                });
                exchange.lines.push(self.turn_request());
            }
            _ => {}
        }
    }
}

impl Codex {
    fn turn_request(&mut self) -> Value {
        let input = json!([{ "type": "text", "text": std::mem::take(&mut self.waiting_prompt) }]);
        json!({ "id": TURN, "method": "turn/start", "params": { "threadId": self.thread, "input": input } })
    }

    fn request(&mut self, method: &str, line: &Value, exchange: &mut Exchange) {
        let (params, reply) =
            (&line["params"], |result| json!({ "id": line["id"], "result": result }));
        let [accept, decline] =
            ["accept", "decline"].map(|decision| reply(json!({ "decision": decision })));
        match method {
            "item/commandExecution/requestApproval" => {
                let target = unwrapped(&params["command"]);
                if self.access.allows_command(&target) {
                    self.read_rollout();
                    self.stopped.retain(|action| action.target != target);
                    exchange.lines.push(accept);
                } else {
                    exchange.question = Some((Action::on("Bash", target), accept, decline));
                }
            }
            "item/fileChange/requestApproval" => {
                exchange.question = Some((self.last_call.clone(), accept, decline));
            }
            "mcpServer/elicitation/request" => {
                let [accept, decline] = ["accept", "decline"]
                    .map(|action| reply(json!({ "action": action, "content": {} })));
                if self.access.allowed_tools.contains(&self.last_call.tool) {
                    exchange.lines.push(accept);
                } else {
                    exchange.question = Some((self.last_call.clone(), accept, decline));
                }
            }
            _ => {
                let error = json!({ "code": -32601, "message": "nobody can answer this here" });
                exchange.lines.push(json!({ "id": line["id"], "error": error }));
            }
        }
    }

    fn notification(&mut self, method: &str, params: &Value, events: &mut Vec<Event>) {
        let (item, is_own_thread) =
            (&params["item"], params["threadId"].as_str() == self.thread.as_deref());
        let mut call = |tool: String, target: String| {
            let change =
                list(&item["changes"]).iter().map(|change| string(&change["diff"])).collect();
            self.last_call = Action { tool, target, change };
            Some(Event::ToolCall(self.last_call.clone()))
        };
        let event = match (method, item["type"].as_str().unwrap_or_default()) {
            ("item/agentMessage/delta", _) if self.attended && is_own_thread => {
                Some(Event::Delta { text: string(&params["delta"]) })
            }
            ("item/completed", "agentMessage") if is_own_thread => {
                Some(Event::Text { text: string(&item["text"]) })
            }
            ("item/started", "commandExecution") => {
                call("Bash".into(), unwrapped(&item["command"]))
            }
            ("item/started", "fileChange") => call(
                "Edit".into(),
                list(&item["changes"])
                    .iter()
                    .map(|change| string(&change["path"]))
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            ("item/started", "webSearch") => call("WebSearch".into(), string(&item["query"])),
            ("item/started", "mcpToolCall") => call(
                format!("mcp__{}__{}", string(&item["server"]), string(&item["tool"])),
                item["arguments"].to_string(),
            ),
            ("item/completed", "commandExecution" | "fileChange" | "mcpToolCall") => {
                Some(Event::ToolResult {
                    output: string(&item["aggregatedOutput"]),
                    failed: item["status"] != "completed",
                })
            }
            ("rawResponseItem/completed", _) => {
                self.note_raw(item);
                None
            }
            ("thread/tokenUsage/updated", _) if self.has_turn(params) => {
                // `total` is the thread's, also after a resume.
                self.used.input_tokens += number(&params["tokenUsage"]["last"]["inputTokens"]);
                self.used.cached_tokens +=
                    number(&params["tokenUsage"]["last"]["cachedInputTokens"]);
                self.used.output_tokens += number(&params["tokenUsage"]["last"]["outputTokens"]);
                Some(Event::Used(self.used))
            }
            ("turn/started", _) if is_own_thread => {
                self.turn = params["turn"]["id"].clone();
                None
            }
            ("turn/completed", _) if is_own_thread => {
                self.read_rollout();
                events.extend(self.stopped.drain(..).map(Event::Refused));
                let (turn, error) = (&params["turn"], &params["turn"]["error"]);
                let status = error["codexErrorInfo"].as_object().and_then(|info| {
                    info.values().find_map(|kind| kind["httpStatusCode"].as_u64())
                });
                let failure = (turn["status"] != "completed").then(|| {
                    Failure::new(
                        status,
                        error["message"].as_str().or(turn["status"].as_str()).unwrap_or_default(),
                    )
                });
                Some(Event::Finished { failure })
            }
            _ => None,
        };
        events.extend(event);
    }

    /// Whether a count is of this turn or of a subagent's, rather than replayed from an earlier turn.
    fn has_turn(&self, params: &Value) -> bool {
        params["turnId"] == self.turn || params["threadId"].as_str() != self.thread.as_deref()
    }

    fn read_rollout(&mut self) {
        let Some(file) = self.rollout.take() else { return };
        let lines = BufReader::new(&file).lines().map_while(Result::ok);
        for line in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
            if line["type"] == "response_item" {
                self.note_raw(&line["payload"]);
            }
        }
        self.rollout = Some(file);
    }

    /// A command that the sandbox stops leaves no item, only its output on the way to the model.
    fn note_raw(&mut self, item: &Value) {
        let kind = item["type"].as_str().unwrap_or_default();
        if kind == "function_call" || kind == "custom_tool_call" {
            let arguments: Value =
                serde_json::from_str(&string(&item["arguments"])).unwrap_or_default();
            let script = string(&item["input"]);
            let in_script = script.split_once("cmd").and_then(|(_, rest)| {
                rest.split(['"', '\'', '`']).find(|part| part.chars().any(char::is_alphanumeric))
            });
            self.last_call =
                Action::on("Bash", arguments["cmd"].as_str().or(in_script).unwrap_or(&script));
        }
        let output = item["output"].to_string().replace('\\', "");
        if self.attended
            || !kind.ends_with("_output")
            || output.contains("exited with code 0")
            || output.contains("\"exit_code\":0")
        {
            return;
        }
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let tool = match says(FILE_DENIALS) {
            _ if !self.access.network && says(NETWORK_DENIALS) => "WebFetch",
            true if self.access.edits_freely() => "Bash",
            true => "Write",
            false => return,
        };
        self.stopped.push(Action::on(tool, &self.last_call.target));
    }
}
