//! What an agent does during a turn, in the same words for every CLI.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    Started {
        session: String,
        model: Option<String>,
    },
    Text {
        text: String,
    },
    ToolCall {
        tool: String,
        input: Value,
    },
    ToolResult {
        output: String,
        failed: bool,
    },
    /// An action needed a yes, and nobody was there to give it.
    Refused {
        action: String,
    },
    /// What the turn has used so far.
    Used(Usage),
    Finished {
        error: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}
