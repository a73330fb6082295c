//! Claude Code, over `stream-json`.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::checkpoint::{Checkpoint, HOOK_TIMEOUT_SECONDS};
use super::event::{Action, Event, Failure, Usage, list, number, string};
use super::session::{Exchange, OWN_SERVER, Protocol, Setup};
use crate::spec::agent::Effort;
use crate::spec::mcp_form::McpForm;

#[derive(Default)]
pub(super) struct Claude {
    attended: bool,
    /// What the conversation had cost before this turn.
    cost_before: f64,
    used: Usage,
    /// Each block of a message repeats the message's usage.
    last_message: String,
}

pub(super) fn start(command: &mut Command, setup: &Setup, guard: &Checkpoint) -> Result<Claude> {
    let (engine, access) = (&setup.engine, &setup.access);
    let mut servers = setup.servers_as(McpForm::Claude);
    servers.get_mut(OWN_SERVER).into_iter().for_each(|own| own["alwaysLoad"] = true.into());
    // As a file, since arguments can be read by every user of the machine.
    std::fs::write(setup.records.join("mcp.json"), json!({ "mcpServers": servers }).to_string())?;

    command.args([
        "-p",
        "--output-format",
        "stream-json",
        "--verbose",
        "--permission-mode",
        access.mode.as_str(),
    ]);
    command.arg("--append-system-prompt-file").arg(setup.records.join("system-prompt.md"));
    // Otherwise a resumed conversation keeps the persona that it began with.
    command
        .args(["--system-prompt-snapshot", "off", "--mcp-config"])
        .arg(setup.records.join("mcp.json"));
    // One key of the wrong type would void all of these. They win over the project's and the person's.
    let hook = |command: &str| json!([{ "matcher": "*", "hooks": [{ "type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS }] }]);
    let settings = json!({
        "disableAllHooks": false,
        // The first two do what `--bare` does, and the third wraps every hook.
        "env": { "CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0", "CLAUDE_CODE_SHELL_PREFIX": "" },
        "hooks": { "SessionStart": hook(&guard.sign_of_life()?), "PreToolUse": hook(&guard.hook) },
    });
    command.args(["--include-partial-messages", "--settings", &settings.to_string()]);
    // Joined by `=`, a value from a file can never be taken for a flag.
    let web = ["WebFetch", "WebSearch"].into_iter().filter(|_| access.network).map(str::to_owned);
    let allowed =
        access.allowed_tools.iter().cloned().chain(web).chain([format!("mcp__{OWN_SERVER}")]);
    command.args(allowed.map(|tool| format!("--allowedTools={tool}")));
    command.args(access.disallowed_tools.iter().map(|tool| format!("--disallowedTools={tool}")));
    command.args(engine.model.iter().map(|model| format!("--model={model}")));
    command.args(engine.effort.map(|effort| format!("--effort={}", effort.max(Effort::Low))));
    command.args(setup.resumed_session().map(|session| format!("--resume={session}")));
    if setup.attended {
        command.args(["--input-format", "stream-json", "--permission-prompt-tool", "stdio"]);
    }
    let cost_before =
        setup.resume.as_ref().and_then(|earlier| earlier.session_cost_usd).unwrap_or_default();
    Ok(Claude { attended: setup.attended, cost_before, ..Claude::default() })
}

fn usage_in(usage: &Value) -> Usage {
    let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
        .iter()
        .map(|key| number(&usage[key]))
        .sum();
    Usage {
        input_tokens: input,
        cached_tokens: number(&usage["cache_read_input_tokens"]),
        output_tokens: number(&usage["output_tokens"]),
        cost_usd: None,
    }
}

impl Protocol for Claude {
    fn prompt(&mut self, prompt: &str, exchange: &mut Exchange) {
        self.used = Usage::default();
        if self.attended {
            exchange
                .lines
                .push(json!({ "type": "user", "message": { "role": "user", "content": prompt } }));
        } else {
            exchange.whole_input = Some(prompt.into());
        }
    }

    fn receive(&mut self, line: &Value, exchange: &mut Exchange) {
        let events = &mut exchange.events;
        match (
            line["type"].as_str().unwrap_or_default(),
            line["subtype"].as_str().unwrap_or_default(),
        ) {
            ("system", "init") => events.push(Event::Started {
                session: string(&line["session_id"]),
                model: line["model"].as_str().map(Into::into),
            }),
            // It would go on trying a rejected key for minutes.
            ("system", "api_retry")
                if line["error_status"] == 401 && number(&line["attempt"]) >= 3 =>
            {
                events.push(Event::Finished {
                    failure: Some(Failure::new(Some(401), "the API key or login was rejected")),
                });
            }
            ("system", "status") if line["status"] == "requesting" => exchange.is_loaded = true,
            ("stream_event", _) if self.attended && line["parent_tool_use_id"].is_null() => {
                events.extend(
                    line["event"]["delta"]["text"]
                        .as_str()
                        .map(|text| Event::Delta { text: text.into() }),
                );
            }
            ("assistant" | "user", _) => self.message(line, events),
            ("control_request", _) if line["request"]["subtype"] == "can_use_tool" => {
                let answer = |response| json!({ "type": "control_response", "response": { "subtype": "success", "request_id": line["request_id"], "response": response } });
                let action =
                    Action::new(&string(&line["request"]["tool_name"]), &line["request"]["input"]);
                exchange.question = Some((
                    action,
                    answer(json!({ "behavior": "allow" })),
                    answer(json!({ "behavior": "deny", "message": "The person said no." })),
                ));
            }
            ("result", subtype) => {
                let denials = list(&line["permission_denials"]).iter().filter(|_| !self.attended);
                events.extend(denials.map(|denial| {
                    Event::Refused(Action::new(
                        &string(&denial["tool_name"]),
                        &denial["tool_input"],
                    ))
                }));
                // The cost is the whole conversation's, also after a resume.
                let cost = line["total_cost_usd"].as_f64().map(|total| {
                    (total - std::mem::replace(&mut self.cost_before, total)).max(0.0)
                });
                events.push(Event::Used(Usage { cost_usd: cost, ..usage_in(&line["usage"]) }));
                // A failed request still has the subtype `success`; only `is_error` tells.
                let failure = (line["is_error"] == true || subtype != "success").then(|| {
                    let said = list(&line["errors"])
                        .iter()
                        .chain([&line["result"]])
                        .find_map(Value::as_str);
                    Failure::new(line["api_error_status"].as_u64(), said.unwrap_or(subtype))
                });
                events.push(Event::Finished { failure });
            }
            _ => {}
        }
    }
}

impl Claude {
    fn message(&mut self, line: &Value, events: &mut Vec<Event>) {
        let message = &line["message"];
        events.extend(list(&message["content"]).iter().filter_map(|block| {
            match block["type"].as_str()? {
                "text" if line["type"] == "assistant" && line["parent_tool_use_id"].is_null() => {
                    Some(Event::Text { text: string(&block["text"]) })
                }
                "tool_use" => {
                    Some(Event::ToolCall(Action::new(&string(&block["name"]), &block["input"])))
                }
                "tool_result" => Some(Event::ToolResult {
                    output: string(&block["content"])
                        + &list(&block["content"])
                            .iter()
                            .map(|part| string(&part["text"]))
                            .collect::<String>(),
                    failed: block["is_error"] == true,
                }),
                _ => None,
            }
        }));
        if message["usage"].is_object()
            && std::mem::replace(&mut self.last_message, string(&message["id"]))
                != self.last_message
        {
            self.used.add(&usage_in(&message["usage"]));
            events.push(Event::Used(self.used));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::event::Cause;

    fn events(recording: &str, cost_before: f64) -> Vec<Event> {
        let (mut claude, mut exchange) =
            (Claude { cost_before, ..Claude::default() }, Exchange::default());
        recording
            .lines()
            .for_each(|line| claude.receive(&serde_json::from_str(line).unwrap(), &mut exchange));
        exchange.events
    }

    #[test]
    fn a_resumed_turn_reports_its_own_cost() {
        let events = events(include_str!("../../tests/data/runtimes/claude-success.jsonl"), 0.0008);
        let usage = Usage {
            input_tokens: 200,
            output_tokens: 40,
            cached_tokens: 0,
            cost_usd: Some(0.0008),
        };
        assert_eq!(
            events[events.len() - 2..],
            [Event::Used(usage), Event::Finished { failure: None }]
        );
    }

    #[test]
    fn failures_that_are_called_success_have_their_cause() {
        for (recording, cause) in [
            (include_str!("../../tests/data/runtimes/claude-http-401.jsonl"), Cause::Login),
            (include_str!("../../tests/data/runtimes/claude-http-500.jsonl"), Cause::Other),
        ] {
            assert!(
                matches!(events(recording, 0.0).last(), Some(Event::Finished { failure: Some(failure) }) if failure.cause == cause)
            );
        }
    }

    #[test]
    fn a_denied_call_is_a_refusal() {
        let events = events(include_str!("../../tests/data/runtimes/claude-hook-deny.jsonl"), 0.0);
        assert!(
            events
                .iter()
                .any(|event| matches!(event, Event::Refused(action) if action.tool == "Bash"))
        );
    }
}
