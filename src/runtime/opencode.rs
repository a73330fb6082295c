//! OpenCode, unattended, over `opencode run`, which reports what each step uses.

use std::process::Command;

use serde_json::{Map, Value, json};

use super::access;
use super::checkpoint::Checkpoint;
use super::event::{Action, Event, Failure, Usage, number, string};
use super::session::{Exchange, OWN_SERVER, OWN_TOOL_SECONDS, Protocol, Setup};
use crate::settings::Environment;
use crate::spec::json;
use crate::spec::mcp_form::McpForm;

#[derive(Default)]
pub(super) struct OpenCode {
    has_started: bool,
    used: Usage,
}

pub(super) fn start(
    command: &mut Command,
    setup: &Setup,
    guard: &Checkpoint,
    env: &Environment,
) -> OpenCode {
    configure(command, setup, guard, env);
    // With a title it saves one request to the model.
    command
        .args(["run", "--format", "json", "--title", "dorkos"])
        .args(setup.resumed_session().map(|session| format!("--session={session}")));
    OpenCode::default()
}

/// Hands over the persona, the permissions and the servers. By default it would run any command.
pub(super) fn configure(
    command: &mut Command,
    setup: &Setup,
    guard: &Checkpoint,
    env: &Environment,
) {
    let access = &setup.access;
    let names = |tools: &[String], name: &str| tools.iter().any(|tool| tool == name);
    let rule = |is_allowed: bool, tools: &[&str]| match tools {
        _ if tools.iter().any(|tool| names(&access.disallowed_tools, tool)) => "deny",
        _ if is_allowed
            || access.never_asks()
            || tools.iter().any(|tool| names(&access.allowed_tools, tool)) =>
        {
            "allow"
        }
        _ => "ask",
    };
    // The last pattern that matches wins.
    let mut bash = Map::from_iter([("*".to_owned(), json!(rule(false, &["Bash"])))]);
    for (tools, verdict) in [(&access.allowed_tools, "allow"), (&access.disallowed_tools, "deny")] {
        for (start, is_prefix) in access::commands_in(tools) {
            bash.extend(
                [start.to_owned()]
                    .into_iter()
                    .chain(is_prefix.then(|| format!("{start} *")))
                    .map(|pattern| (pattern, json!(verdict))),
            );
        }
    }
    let mut permission = json!({
        "bash": bash,
        "edit": rule(access.edits_freely(), &["Edit", "Write"]),
        "webfetch": rule(access.network, &["WebFetch"]),
        "websearch": rule(access.network, &["WebSearch"]),
        "external_directory": rule(false, &[]),
    });
    for name in setup.servers.keys().filter(|name| *name != OWN_SERVER) {
        permission[format!("{name}_*")] = rule(false, &[&format!("mcp__{name}")]).into();
    }
    let mut config = env
        .get("OPENCODE_CONFIG_CONTENT")
        .and_then(|own| serde_json::from_str(own).ok())
        .filter(Value::is_object)
        .unwrap_or(json!({}));
    let mut instructions = config["instructions"].as_array().cloned().unwrap_or_default();
    instructions.push(json!(setup.records.join("system-prompt.md")));
    let mut plugins = config["plugin"].as_array().cloned().unwrap_or_default();
    plugins.push(json!(guard.plugin()));
    config["plugin"] = plugins.into();
    config["permission"] = permission;
    let ours = json!({ "instructions": instructions, "mcp": setup.servers_as(McpForm::OpenCode), "experimental": { "continue_loop_on_deny": true } });
    json::merge(&mut config, &ours);
    config["mcp"][OWN_SERVER]["timeout"] = (OWN_TOOL_SECONDS * 1000).into();
    setup.engine.model.iter().for_each(|model| config["model"] = json!(model));
    command.env("OPENCODE_CONFIG_CONTENT", config.to_string());
}

impl Protocol for OpenCode {
    fn prompt(&mut self, prompt: &str, exchange: &mut Exchange) {
        exchange.whole_input = Some(prompt.into());
    }

    fn receive(&mut self, line: &Value, exchange: &mut Exchange) {
        let (events, part) = (&mut exchange.events, &line["part"]);
        if !std::mem::replace(&mut self.has_started, true) {
            exchange.is_loaded = line["type"] != "error";
            events.push(Event::Started { session: string(&line["sessionID"]), model: None });
        }
        match line["type"].as_str().unwrap_or_default() {
            "text" => events.push(Event::Text { text: string(&part["text"]) }),
            "tool_use" => {
                let (state, action) =
                    (&part["state"], Action::new(&string(&part["tool"]), &part["state"]["input"]));
                let error = string(&state["error"]);
                events.push(Event::ToolCall(action.clone()));
                events.push(Event::ToolResult {
                    output: string(&state["output"]) + &error,
                    failed: state["status"] == "error",
                });
                events.extend(
                    (error.contains("rejected permission")
                        || error.contains("rule which prevents"))
                    .then_some(Event::Refused(action)),
                );
            }
            "step_finish" => {
                let tokens = &part["tokens"];
                self.used.input_tokens += number(&tokens["input"])
                    + number(&tokens["cache"]["read"])
                    + number(&tokens["cache"]["write"]);
                self.used.cached_tokens += number(&tokens["cache"]["read"]);
                self.used.output_tokens += number(&tokens["output"]) + number(&tokens["reasoning"]);
                self.used.cost_usd = Some(
                    self.used.cost_usd.unwrap_or_default()
                        + part["cost"].as_f64().unwrap_or_default(),
                );
                events.push(Event::Used(self.used));
                events.extend(
                    (part["reason"] == "stop").then_some(Event::Finished { failure: None }),
                );
            }
            "error" => {
                let (error, data) = (&line["error"], &line["error"]["data"]);
                let status = data["statusCode"]
                    .as_u64()
                    .or((error["name"] == "ProviderAuthError").then_some(401));
                events.push(Event::Finished {
                    failure: Some(Failure::new(
                        status,
                        data["message"].as_str().or(error["name"].as_str()).unwrap_or_default(),
                    )),
                });
            }
            _ => {}
        }
    }
}
