//! An agent: `agent.json`, `SOUL.md` and `NOPE.md`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::TrustStop;
use super::document::{At, Document};
use super::schema::Schema;

pub static SCHEMA: Schema = Schema::of::<Agent>("agent");
pub static SOUL_SCHEMA: Schema = Schema::of::<Soul>("soul");
pub static NOPE_SCHEMA: Schema = Schema::of::<Nope>("nope");

pub const MAX_SOUL_CHARS: usize = 4000;
pub const MAX_NOPE_CHARS: usize = 2000;
pub const MAX_MEMORY_CHARS: usize = 8000;

words! {
    /// An agent CLI that dorkos can run.
    RuntimeId { ClaudeCode = "claude-code", Codex = "codex", OpenCode = "opencode" }

    /// How hard a model should think.
    Effort { None = "none", Minimal = "minimal", Low = "low", Medium = "medium", High = "high", Xhigh = "xhigh", Max = "max" }

    /// The tool that an agent works in. dorkos runs the first three; for the rest it uses `runtimes.default`.
    AgentRuntime {
        ClaudeCode = "claude-code", Codex = "codex", OpenCode = "opencode", Cursor = "cursor", Windsurf = "windsurf",
        Gemini = "gemini", Cline = "cline", RooCode = "roo-code", Copilot = "copilot", AmazonQ = "amazon-q",
        Continue = "continue", Augment = "augment", JetbrainsAi = "jetbrains-ai", KiloCode = "kilo-code",
        Trae = "trae", Doe = "doe", Other = "other",
    }
}

/// The agent that works in a project.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "agent.json")]
pub struct Agent {
    /// An id that never changes, usually a ULID.
    #[schemars(length(min = 1))]
    pub id: String,
    /// The name that the agent goes by.
    #[schemars(length(min = 1))]
    pub name: String,
    /// A name to show to people.
    #[schemars(length(max = 100))]
    pub display_name: Option<String>,
    /// What the agent is for.
    #[serde(default)]
    pub description: String,
    /// The agent CLI that it runs on, such as `claude-code`.
    pub runtime: AgentRuntime,
    /// What the agent is good at.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// When the agent was made, as an RFC 3339 time.
    pub registered_at: String,
    /// Who or what made the agent.
    pub registered_by: String,
    /// The model for its runs.
    #[schemars(length(min = 1))]
    pub model: Option<String>,
    /// How hard its model should think.
    pub effort: Option<Effort>,
    /// The id of the Claude account that its runs use.
    #[schemars(length(min = 1))]
    pub account: Option<String>,
    /// Instructions that are used only when there is no SOUL.md.
    #[schemars(length(max = 4000))]
    pub persona: Option<String>,
    /// Whether `persona` is used.
    #[serde(default = "on")]
    pub persona_enabled: bool,
    /// Its personality, as six sliders from 1 to 5.
    pub traits: Option<Traits>,
    /// Which of its files reach its prompt.
    #[serde(default)]
    pub conventions: Conventions,
    /// What it may do in a chat.
    #[serde(default)]
    pub permissions: Permissions,
    /// Agents of one namespace may send each other messages. The first folder under the scan root unless given.
    pub namespace: Option<String>,
    #[serde(default)]
    pub behavior: Behavior,
}

fn on() -> bool {
    true
}

section! {
    Traits {
        /// From 1, a word or two, to 5, narrating everything.
        #[schemars(range(min = 1, max = 5))]
        verbosity: u8 = 3,
        /// From 1, asking before every step, to 5, shipping without asking.
        #[schemars(range(min = 1, max = 5))]
        autonomy: u8 = 3,
        /// From 1, checking everything twice, to 5, acting first.
        #[schemars(range(min = 1, max = 5))]
        chaos: u8 = 3,
        /// From 1, the obvious path, to 5, experiments.
        #[schemars(range(min = 1, max = 5))]
        creativity: u8 = 3,
        /// From 1, no jokes, to 5, nothing but.
        #[schemars(range(min = 1, max = 5))]
        humor: u8 = 3,
        /// From 1, formal, to 5, salty.
        #[schemars(range(min = 1, max = 5))]
        spice: u8 = 3,
    }

    Behavior {
        /// Which posts it answers in a direct conversation. `always` unless given.
        response_mode: Option<super::room::Mode>,
    }

    Conventions {
        /// Whether the traits and SOUL.md reach the prompt.
        soul: bool = true,
        /// Whether NOPE.md reaches the prompt.
        nope: bool = true,
        /// Whether the agent is told that it runs under dorkos.
        dorkos_knowledge: bool = true,
        /// Whether MEMORY.md reaches the prompt.
        memory: bool = true,
    }

    Permissions {
        /// Its trust stop. `autonomy` counts only where that is your own default.
        files_and_commands: Option<TrustStop>,
    }
}

/// An agent's custom instructions, as Markdown. A longer file is reported, and sent whole.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "SOUL.md")]
pub struct Soul(#[schemars(length(max = MAX_SOUL_CHARS))] pub String);

/// What an agent must never do, as Markdown. A longer file is reported, and sent whole.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "NOPE.md")]
pub struct Nope(#[schemars(length(max = MAX_NOPE_CHARS))] pub String);

pub fn read(doc: &mut Document<'_>) -> Option<Agent> {
    let agent = doc.read_json(&SCHEMA, &["/model", "/effort", "/behavior", "/namespace"])?;
    let unused = serde_json::json!({
        "mcpServers": [], "enabledToolGroups": {}, "budget": {"maxHopsPerMessage": 5, "maxCallsPerHour": 100},
        "traits": {"tone": 3, "caution": 3, "communication": 3}, "permissions": {"areas": {}, "actions": {}},
    });
    doc.report_unused(&[""], &unused);
    Some(agent)
}

pub fn read_soul(doc: &mut Document<'_>) -> String {
    read_prose(doc, &SOUL_SCHEMA, MAX_SOUL_CHARS)
}

pub fn read_nope(doc: &mut Document<'_>) -> String {
    read_prose(doc, &NOPE_SCHEMA, MAX_NOPE_CHARS)
}

pub fn read_memory(doc: &mut Document<'_>) -> String {
    let notes = super::approved::normalised(doc.text());
    if notes.chars().count() > MAX_MEMORY_CHARS {
        doc.warning(
            At::File,
            "too-long",
            "the agent is shown only the first 8,000 characters of this file",
        )
        .help("remove the notes that no longer hold");
    }
    notes
}

/// Cutting would drop the very rule that was written last, so a long file only warns.
fn read_prose(doc: &mut Document<'_>, schema: &Schema, limit: usize) -> String {
    let prose = super::approved::normalised(doc.text());
    if !schema.validator().is_valid(&prose.as_str().into()) {
        let excess = doc.text().char_indices().nth(limit).map_or(0, |(at, _)| at)..doc.text().len();
        doc.warning(
            At::Bytes(excess),
            "too-long",
            format!(
                "this file has {} characters, over the limit of {limit}",
                prose.chars().count()
            ),
        )
        .help("shorten it: all of it is sent, and it costs tokens on every turn");
    }
    prose
}
