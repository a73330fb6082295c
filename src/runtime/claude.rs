//! Claude Code, run headless.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use super::Turn;
use super::event::{Event, Usage};
use crate::settings::Environment;
use crate::spec::agent::Effort;
use crate::text;

pub(super) fn configure(command: &mut Command, turn: &Turn) -> Result<()> {
    let persona = turn.records.join("system-prompt.md");
    std::fs::write(&persona, &turn.system_prompt)?;
    command.args([
        "-p",
        "--output-format",
        "stream-json",
        "--verbose",
        "--permission-mode",
        turn.access.mode.as_str(),
    ]);
    command.arg("--append-system-prompt-file").arg(persona);
    // Joined by `=`, a value from a file can never be taken for a flag.
    command.args(turn.engine.model.iter().map(|model| format!("--model={model}")));
    command.args(turn.engine.effort.map(|effort| format!("--effort={}", effort.max(Effort::Low))));
    for (flag, tools) in [
        ("--allowedTools", &turn.access.allowed_tools),
        ("--disallowedTools", &turn.access.disallowed_tools),
    ] {
        command.args(tools.iter().map(|tool| format!("{flag}={tool}")));
    }
    Ok(())
}

/// Which login pays for a run in this environment.
pub(super) fn account_in_use(env: &Environment) -> String {
    let keys = [
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ];
    let key = keys.into_iter().find(|name| env.get(name).is_some());
    key.or(env.get("CLAUDE_CONFIG_DIR")).unwrap_or("~/.claude").to_owned()
}

pub(super) fn decode(line: &Value) -> Vec<Event> {
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default().into_iter();
    match line["type"].as_str() {
        Some("system") if line["subtype"] == "init" => {
            vec![Event::Started {
                session: string(&line["session_id"]),
                model: line["model"].as_str().map(Into::into),
            }]
        }
        Some("assistant" | "user") => list(&line["message"]["content"])
            .filter_map(|block| match block["type"].as_str()? {
                "text" if line["type"] == "assistant" => {
                    Some(Event::Text { text: string(&block["text"]) })
                }
                "tool_use" => Some(Event::ToolCall {
                    tool: string(&block["name"]),
                    input: block["input"].clone(),
                }),
                "tool_result" => Some(Event::ToolResult {
                    output: string(&block["content"])
                        + &list(&block["content"])
                            .map(|part| string(&part["text"]))
                            .collect::<String>(),
                    failed: block["is_error"] == true,
                }),
                _ => None,
            })
            .collect(),
        Some("result") => {
            let tokens = |name: &str| line["usage"][name].as_u64().unwrap_or_default();
            let usage = Usage {
                input_tokens: tokens("input_tokens")
                    + tokens("cache_creation_input_tokens")
                    + tokens("cache_read_input_tokens"),
                output_tokens: tokens("output_tokens"),
                cost_usd: line["total_cost_usd"].as_f64(),
            };
            // A failed request still has the subtype `success`; only `is_error` tells.
            let error = (line["is_error"] == true || line["subtype"] != "success").then(|| {
                let said = list(&line["errors"])
                    .map(|error| string(&error))
                    .chain([string(&line["result"]), string(&line["subtype"])]);
                text::one_line(
                    &said.into_iter().find(|text| !text.is_empty()).unwrap_or_default(),
                    400,
                )
            });
            let refusals = list(&line["permission_denials"]).map(|denial| {
                let target = ["command", "file_path", "url"]
                    .iter()
                    .find_map(|key| denial["tool_input"][key].as_str());
                let target = target
                    .map(|target| format!("({})", text::one_line(target, 120)))
                    .unwrap_or_default();
                Event::Refused { action: string(&denial["tool_name"]) + &target }
            });
            refusals.chain([Event::Used(usage), Event::Finished { error }]).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(recording: &str) -> Vec<Event> {
        recording.lines().flat_map(|line| decode(&serde_json::from_str(line).unwrap())).collect()
    }

    #[test]
    fn a_good_run_reports_its_usage() {
        let events = events(include_str!("../../tests/data/runtimes/claude-success.jsonl"));
        let usage = Usage { input_tokens: 200, output_tokens: 40, cost_usd: Some(0.0016) };
        assert_eq!(
            events[events.len() - 2..],
            [Event::Used(usage), Event::Finished { error: None }]
        );
    }

    #[test]
    fn a_rejected_key_is_a_failure_though_called_success() {
        let events = events(include_str!("../../tests/data/runtimes/claude-http-401.jsonl"));
        assert!(matches!(events.last(), Some(Event::Finished { error: Some(_) })), "{events:?}");
    }

    #[test]
    fn a_denied_call_is_a_refusal() {
        let events = events(include_str!("../../tests/data/runtimes/claude-hook-deny.jsonl"));
        assert!(events.iter().any(
            |event| matches!(event, Event::Refused { action } if action.starts_with("Bash("))
        ));
    }
}
