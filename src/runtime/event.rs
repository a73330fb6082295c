//! What an agent does during a turn, in the same words for every CLI.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    Started {
        session: String,
        model: Option<String>,
    },
    /// The person's message, in a chat.
    Said {
        text: String,
    },
    /// A piece of the `Text` that follows. Only chats get these.
    Delta {
        text: String,
    },
    Text {
        text: String,
    },
    ToolCall(Action),
    ToolResult {
        output: String,
        failed: bool,
    },
    /// An action needed a yes, and did not get one.
    Refused(Action),
    /// The guard stopped an action.
    Guarded {
        action: Action,
        reason: String,
    },
    /// What the turn has used so far.
    Used(Usage),
    Finished {
        failure: Option<Failure>,
    },
}

impl Event {
    /// Before it is saved or shown.
    pub(super) fn hide(&mut self, secrets: &crate::secret::Known) {
        match self {
            Self::Text { text }
            | Self::Said { text }
            | Self::Delta { text }
            | Self::Finished { failure: Some(Failure { message: text, .. }) } => {
                *text = secrets.hide_values(text)
            }
            Self::ToolResult { output, .. } => *output = secrets.hide_all(output),
            Self::ToolCall(action) | Self::Refused(action) | Self::Guarded { action, .. } => {
                action.target = secrets.hide_all(&action.target);
                action.change.clear();
            }
            Self::Started { .. } | Self::Used(_) | Self::Finished { failure: None } => {}
        }
    }
}

/// A use of a tool, under Claude Code's name for the tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Action {
    pub tool: String,
    /// The command, file or address.
    pub target: String,
    /// What else a yes to it covers, such as an edit's diff. Only a question has it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub change: String,
}

impl Action {
    pub fn in_full(&self) -> String {
        format!("{}({})", self.tool, self.target)
    }

    pub fn new(tool: &str, input: &Value) -> Self {
        let known = ["Bash", "Edit", "Write", "Read", "WebFetch", "WebSearch"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(tool));
        let target =
            ["command", "file_path", "filePath", "filepath", "url", "pattern", "query", "path"]
                .iter()
                .find_map(|key| input[key].as_str());
        let whole = || {
            Some(input.to_string())
                .filter(|_| input.as_object().is_some_and(|keys| !keys.is_empty()))
        };
        let (tool, is_whole) = (known.unwrap_or(tool), target.is_none());
        let change = if is_whole { String::new() } else { super::change::of(tool, input) };
        Self {
            change,
            ..Self::on(tool, target.map(str::to_owned).or_else(whole).unwrap_or_default())
        }
    }

    pub fn on(tool: impl Into<String>, target: impl Into<String>) -> Self {
        Self { tool: tool.into(), target: target.into(), change: String::new() }
    }

    /// In full, since a yes covers all of it.
    pub fn as_asked(&self) -> String {
        format!("{}: {}\n{}", self.tool, self.target, self.change).trim_end().into()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = text::one_line(&crate::secret::mask_assignments(&self.target), 160);
        if target.is_empty() {
            f.write_str(&self.tool)
        } else {
            write!(f, "{}({target})", self.tool)
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    /// The part of the input that was read back from the cache.
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    /// Each request reads the whole conversation again, so only these measure how much work was done.
    pub fn fresh_tokens(&self) -> u64 {
        self.tokens().saturating_sub(self.cached_tokens)
    }

    pub fn add(&mut self, other: &Self) {
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.cost_usd =
            self.cost_usd.into_iter().chain(other.cost_usd).reduce(|sum, cost| sum + cost);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

/// Whether trying again could help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Login,
    Quota,
    /// A service other than the model cannot be reached.
    Outage,
    Other,
}

impl Failure {
    pub(super) fn new(status: Option<u64>, message: &str) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let cause = match status {
            Some(402 | 429) => Cause::Quota,
            _ if says(&["usage limit", "quota", "credit balance", "hit your limit"]) => {
                Cause::Quota
            }
            Some(401) => Cause::Login,
            _ if says(&[
                "not logged in",
                "/login",
                "unauthorized",
                "invalid api key",
                "log in again",
                "missing environment variable",
            ]) =>
            {
                Cause::Login
            }
            _ => Cause::Other,
        };
        Self { cause, message: text::one_line(&crate::secret::mask_assignments(message), 400) }
    }
}

pub(crate) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
