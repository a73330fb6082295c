//! The words that every reconciler reports in: what is declared, and what would change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spec::words;

words! {
    /// Where a declared thing stands. Only a projection can be in conflict or have failed to be written, and only a project unreachable.
    State {
        Active = "active", Disabled = "disabled", PendingApproval = "pending_approval", Invalid = "invalid",
        Paused = "paused", Conflict = "conflict", Failed = "failed", Unreachable = "unreachable",
    }

    Kind {
        Config = "config", Project = "project", Agent = "agent", Skill = "skill", Task = "task", Harness = "harness",
        Rule = "rule", Command = "command", Subagent = "subagent", Mcp = "mcp", Plugin = "plugin", Extension = "extension", Flow = "flow", Item = "item", Projection = "projection", Guard = "guard",
        Relay = "relay",
        Room = "room", Mesh = "mesh", Connection = "connection",
    }

    Action { Create = "create", Update = "update", Remove = "remove" }
}

impl State {
    /// Whether something is wrong, as opposed to waiting or held on purpose.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Invalid | Self::Conflict | Self::Failed | Self::Unreachable)
    }
}

/// One row of `dorkos status`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Resource {
    pub kind: Kind,
    pub name: String,
    pub path: PathBuf,
    pub state: State,
    pub reason: Option<String>,
    /// For a conflict, what taking ours would change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Resource {
    pub fn new(
        kind: Kind,
        name: impl Into<String>,
        path: PathBuf,
        state: State,
        reason: Option<String>,
    ) -> Self {
        Self { kind, name: name.into(), path, state, reason, diff: None }
    }
}

/// One row of `dorkos plan`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    pub path: PathBuf,
    pub detail: String,
    /// For a file, how its content changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}
