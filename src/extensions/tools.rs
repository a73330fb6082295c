//! An extension's tools, as the daemon serves them to agents and to its own page.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Extension, Supervisor};
use crate::connections::actions::Action;
use crate::diagnostic::refuse;
use crate::mcp_client::CallError;

const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Serialize, Deserialize)]
pub enum Use {
    /// Gives a list of [`Offered`] for the agent of this folder. With `tool`, no other extension is waited for.
    List { agent: PathBuf, tool: Option<String> },
    /// Gives whether the program of this one runs, once it has had time to start.
    Await(String),
    /// Gives the tool's result, as MCP has it.
    Call { extension: String, tool: String, input: Map<String, Value> },
}

#[derive(Serialize, Deserialize)]
pub struct Offered {
    pub extension: String,
    pub key: String,
    pub action: Action,
}

impl Offered {
    /// What agents call it. Models take few signs in a name, and no long one.
    pub fn name(&self) -> String {
        let name = format!("{}__{}", self.extension, self.action.name);
        let plain: String = name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
            .collect();
        if plain == name && name.len() <= 48 {
            name
        } else {
            format!("{plain:.38}__{}", crate::text::Digest::of(&name).short())
        }
    }
}

impl Supervisor {
    /// None of one that is not running.
    pub fn tools(&self, extension: &Extension) -> Vec<Action> {
        let listed = self.client(extension).and_then(|client| client.tools());
        listed.unwrap_or_default().into_iter().map(Action::of).collect()
    }
}

impl Use {
    pub fn answer(self, supervisor: &Supervisor, all: &[Extension]) -> Result<Value> {
        match self {
            Self::List { agent, tool } => {
                let offered = |one: &Extension| {
                    let (id, key) = (one.id.clone(), one.key.clone());
                    supervisor.tools(one).into_iter().map(move |action| {
                        json!(Offered { extension: id.clone(), key: key.clone(), action })
                    })
                };
                let may_have_it = |one: &&Extension| {
                    tool.as_ref().is_none_or(|tool| {
                        tool.starts_with(&format!("{:.38}", format!("{}__", one.id)))
                    })
                };
                Ok(super::rivals::serving(all, &agent)
                    .filter(may_have_it)
                    .flat_map(offered)
                    .collect())
            }
            Self::Await(key) => Ok(supervisor.client(super::find(all, &key)?).is_ok().into()),
            Self::Call { extension, tool, input } => match supervisor
                .client(super::find(all, &extension)?)?
                .call(&tool, input, PATIENCE)
            {
                Ok(result) => Ok(json!(result)),
                Err(CallError::Refused(error)) => refuse!("{extension} did not do that: {error:#}"),
                Err(CallError::Unconfirmed(error)) => {
                    refuse!("{extension} gave no answer, and may have done it: {error:#}")
                }
            },
        }
    }
}
