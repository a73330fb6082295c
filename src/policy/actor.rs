use std::fmt;

use super::{Operation, Rule};
use crate::settings::Environment;
use crate::store::Store;

/// The variable that every process of a run carries.
pub const RUN_TOKEN: &str = "DORKOS_RUN_TOKEN";
/// Names someone from outside on whose word a process acts.
pub const OUTSIDER: &str = "DORKOS_OUTSIDER";
/// Variables that coding agents set for the commands they run.
const AGENT_MARKERS: &[&str] =
    &["CLAUDECODE", "CODEX_THREAD_ID", "CODEX_SANDBOX", "OPENCODE", "GEMINI_CLI", "CURSOR_AGENT"];

/// Who is asking. This stops a slip; a program that clears its environment passes for the person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Person,
    /// An agent, and the variable that gave it away.
    Agent(&'static str),
    Outsider,
    /// A program that calls the API.
    Caller(Credential),
}

/// What a caller of the API showed, each by its row in the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    None,
    RunToken(i64),
    ApiKey(i64),
    /// Someone in a chat app whom the person has listed to answer for them.
    Approver(i64),
}

impl Credential {
    /// `None` if it is neither a key nor the token of a run or chat that is going on.
    pub fn of(store: &Store, token: &str) -> anyhow::Result<Option<Self>> {
        let key = super::keys::id_of(store, token)?.map(Self::ApiKey);
        Ok(key.or(super::Identity::row_of(store, token)?.map(Self::RunToken)))
    }
}

/// An operation that this actor may not do.
#[derive(Debug)]
pub struct Forbidden(pub String);

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Forbidden {}

impl Actor {
    pub fn of(env: &Environment) -> Self {
        let marker = [RUN_TOKEN].iter().chain(AGENT_MARKERS).find(|name| env.get(name).is_some());
        match marker {
            _ if env.get(OUTSIDER).is_some() => Self::Outsider,
            Some(name) => Self::Agent(name),
            None => Self::Person,
        }
    }

    /// An agent learns only of the accounts that it was given.
    pub fn sees_accounts(self) -> bool {
        self.require(Operation::SeeAccounts).is_ok()
    }

    pub fn require(self, operation: Operation) -> Result<(), Forbidden> {
        let to_do = operation.to_do();
        match (self, operation.rule()) {
            (Self::Person, _)
            | (_, Rule::Anyone)
            | (Self::Agent(_) | Self::Caller(_), Rule::Agents | Rule::AgentsAsk) => Ok(()),
            (Self::Caller(Credential::ApiKey(_)), _) if operation.is_open_to_keys() => Ok(()),
            (Self::Caller(Credential::Approver(_)), _)
                if matches!(operation, Operation::Decide | Operation::ClearGate) =>
            {
                Ok(())
            }
            (Self::Caller(credential), _) => {
                let why = match credential {
                    Credential::RunToken(_) => "this is an agent's token",
                    Credential::None if operation.is_open_to_keys() => {
                        "a script needs a key for that, from `dorkos auth key create`"
                    }
                    _ => {
                        "no script or API key counts as one for that; use the console or your terminal"
                    }
                };
                Err(Forbidden(format!("only a person may {to_do}, and {why}")))
            }
            (Self::Agent(marker), Rule::Person) => Err(Forbidden(format!(
                "only a person may {to_do}, and {marker} shows that an agent is asking; run this in your own terminal"
            ))),
            (Self::Outsider, _) => Err(Forbidden(format!(
                "an outsider may not {to_do}, and {OUTSIDER} shows that one is asking"
            ))),
        }
    }
}
