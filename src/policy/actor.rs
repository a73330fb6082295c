use anyhow::Result;

use crate::diagnostic::refuse;
use crate::settings::Environment;

/// The variable that every process of a run carries.
pub const RUN_TOKEN: &str = "DORKOS_RUN_TOKEN";

/// Variables that coding agents set for the commands they run.
const AGENT_MARKERS: &[&str] =
    &["CLAUDECODE", "CODEX_THREAD_ID", "CODEX_SANDBOX", "OPENCODE", "GEMINI_CLI", "CURSOR_AGENT"];

/// Who is asking. This stops a slip; a program that clears its environment passes for the person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Person,
    /// An agent, and the variable that gave it away.
    Agent(&'static str),
}

impl Actor {
    pub fn of(env: &Environment) -> Self {
        let marker = [RUN_TOKEN].iter().chain(AGENT_MARKERS).find(|name| env.get(name).is_some());
        marker.map_or(Self::Person, |name| Self::Agent(name))
    }

    pub fn require_person(self, to_do: &str) -> Result<()> {
        match self {
            Self::Person => Ok(()),
            Self::Agent(marker) => refuse!(
                "only a person may {to_do}, and {marker} shows that an agent is asking; run this in your own terminal"
            ),
        }
    }
}
