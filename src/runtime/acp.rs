//! OpenCode with a person there, over the Agent Client Protocol, which can stream and ask.

use std::collections::HashSet;
use std::process::Command;

use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::event::{Action, Event, Failure, Usage, list, number, string};
use super::opencode;
use super::session::{Exchange, Protocol, Setup};
use crate::settings::Environment;

const INITIALIZE: u64 = 1;
const SESSION: u64 = 2;
const PROMPT: u64 = 3;

pub(super) struct Acp {
    folder: Value,
    session: Option<String>,
    is_open: bool,
    waiting_prompt: String,
    /// The pieces of the message under way.
    text: String,
    /// A call is shown as it starts, since the update that ends it may not say what it was.
    shown_calls: HashSet<String>,
}

pub(super) fn start(
    command: &mut Command,
    setup: &Setup,
    guard: &Checkpoint,
    env: &Environment,
) -> Acp {
    opencode::configure(command, setup, guard, env);
    command.arg("acp");
    let (folder, session) = (json!(setup.folder), setup.resumed_session().map(Into::into));
    Acp {
        folder,
        session,
        is_open: false,
        waiting_prompt: String::new(),
        text: String::new(),
        shown_calls: HashSet::new(),
    }
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn action(call: &Value) -> Action {
    let tool = match call["kind"].as_str() {
        Some("execute") => "Bash",
        Some("fetch") => "WebFetch",
        Some(kind @ ("edit" | "read")) => kind,
        _ => call["title"].as_str().unwrap_or_default(),
    };
    Action::new(tool, &call["rawInput"])
}

impl Acp {
    fn prompt_request(&mut self) -> Value {
        let prompt = json!([{ "type": "text", "text": std::mem::take(&mut self.waiting_prompt) }]);
        request(PROMPT, "session/prompt", json!({ "sessionId": self.session, "prompt": prompt }))
    }

    fn end_of_text(&mut self) -> Option<Event> {
        Some(std::mem::take(&mut self.text))
            .filter(|text| !text.is_empty())
            .map(|text| Event::Text { text })
    }
}

impl Protocol for Acp {
    fn prompt(&mut self, prompt: &str, exchange: &mut Exchange) {
        self.waiting_prompt = prompt.into();
        let hello = request(
            INITIALIZE,
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": {} }),
        );
        exchange.lines.push(if self.is_open { self.prompt_request() } else { hello });
    }

    fn receive(&mut self, line: &Value, exchange: &mut Exchange) {
        let (events, params, update) =
            (&mut exchange.events, &line["params"], &line["params"]["update"]);
        match (line["method"].as_str(), line["id"].as_u64()) {
            (Some("session/request_permission"), _) => {
                let answer = |kind: &str| {
                    let option = list(&params["options"])
                        .iter()
                        .find(|option| option["kind"] == kind)
                        .map(|option| &option["optionId"]);
                    json!({ "jsonrpc": "2.0", "id": line["id"], "result": { "outcome": { "outcome": "selected", "optionId": option } } })
                };
                exchange.question = Some((
                    action(&params["toolCall"]),
                    answer("allow_once"),
                    answer("reject_once"),
                ));
            }
            // Before the session is open, updates replay what was said earlier.
            (Some("session/update"), _) if self.is_open => {
                match (update["sessionUpdate"].as_str(), update["status"].as_str()) {
                    (Some("agent_message_chunk"), _) => {
                        self.text += &string(&update["content"]["text"]);
                        events.push(Event::Delta { text: string(&update["content"]["text"]) });
                    }
                    (Some("tool_call"), _) => events.extend(self.end_of_text()),
                    (Some("tool_call_update"), Some("in_progress")) => {
                        let is_new = self.shown_calls.insert(string(&update["toolCallId"]));
                        events.extend(is_new.then(|| Event::ToolCall(action(update))));
                    }
                    (Some("tool_call_update"), Some(status @ ("completed" | "failed"))) => {
                        let output = list(&update["content"])
                            .iter()
                            .map(|part| string(&part["content"]["text"]))
                            .collect();
                        if !self.shown_calls.remove(&string(&update["toolCallId"])) {
                            events.push(Event::ToolCall(action(update)));
                        }
                        events.push(Event::ToolResult { output, failed: status == "failed" });
                    }
                    _ => {}
                }
            }
            (Some(_), _) if !line["id"].is_null() => {
                exchange.lines.push(json!({ "jsonrpc": "2.0", "id": line["id"], "error": { "code": -32601, "message": "not offered" } }));
            }
            (None, _) if line["error"].is_object() => events.push(Event::Finished {
                failure: Some(Failure::new(None, &string(&line["error"]["message"]))),
            }),
            (None, Some(INITIALIZE)) => {
                let method = if self.session.is_some() { "session/load" } else { "session/new" };
                exchange.lines.push(request(
                    SESSION,
                    method,
                    json!({ "sessionId": self.session, "cwd": self.folder, "mcpServers": [] }),
                ));
            }
            (None, Some(SESSION)) => {
                let session = self
                    .session
                    .get_or_insert_with(|| string(&line["result"]["sessionId"]))
                    .clone();
                (self.is_open, exchange.is_loaded) = (true, true);
                events.push(Event::Started { session, model: None });
                exchange.lines.push(self.prompt_request());
            }
            (None, Some(PROMPT)) => {
                let usage = &line["result"]["usage"];
                events.extend(self.end_of_text());
                events.push(Event::Used(Usage {
                    input_tokens: number(&usage["inputTokens"]),
                    output_tokens: number(&usage["outputTokens"]),
                    ..Usage::default()
                }));
                events.push(Event::Finished { failure: None });
            }
            _ => {}
        }
    }
}
