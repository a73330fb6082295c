//! The tools for connected apps.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::team::settings;
use super::tools::{Answer, Caller, Nothing};
use crate::connections::narrowing::{self, Cut};
use crate::connections::requests::{self, Wish};
use crate::connections::{Asker, holds};

impl Caller<'_> {
    pub(super) fn asker(&self) -> Result<Asker> {
        Asker::of(self.ctx, self.store, self.actor, Some(&self.folder), None)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Listing {
    /// Give one to see what each of its actions does and takes.
    account: Option<String>,
}

pub(super) fn app_list(caller: &Caller<'_>, Listing { account }: Listing) -> Result<String> {
    let (&Caller { ctx, store, gateway, .. }, asker) = (caller, caller.asker()?);
    let listed = match account {
        Some(label) => {
            let actions = gateway.actions(ctx, store, &asker, &label)?.into_iter();
            actions.map(|action| json!({"action": action.name, "effect": action.effect, "description": action.description, "input": action.input_schema})).collect::<Value>().to_string()
        }
        None => match gateway.accounts(ctx, store, &asker)? {
            accounts if accounts.is_empty() => {
                "You have access to no app. `app_request` asks the person for one.".into()
            }
            accounts => json!(accounts).to_string(),
        },
    };
    Ok(requests::take_outcomes(ctx, store, &asker)?
        .into_iter()
        .chain([listed])
        .collect::<Vec<_>>()
        .join("\n"))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Use {
    /// From `app_list`.
    account: String,
    action: String,
    /// What the action takes.
    #[serde(default)]
    input: Map<String, Value>,
}

pub(super) fn app_call(caller: &Caller<'_>, Use { account, action, input }: Use) -> Result<Answer> {
    caller
        .gateway
        .call(caller.ctx, caller.store, &caller.asker()?, caller.door, [&account, &action], input)
        .map(Answer::untrusted)
}

pub(super) fn app_request(caller: &Caller<'_>, wish: Wish) -> Result<String> {
    requests::ask(&settings(caller)?, caller.store, &caller.asker()?, caller.door, &wish)
}

pub(super) fn app_give_up(caller: &Caller<'_>, cut: Cut) -> Result<String> {
    narrowing::give_up(&settings(caller)?, caller.store, &caller.asker()?, &cut)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Taking {
    /// The other agent's name.
    agent: String,
    /// Why, in one line, for the person.
    reason: String,
    #[serde(flatten)]
    cut: Cut,
}

pub(super) fn app_take_away(
    caller: &Caller<'_>,
    Taking { agent, reason, cut }: Taking,
) -> Result<String> {
    narrowing::take_away(&settings(caller)?, caller.store, &caller.asker()?, &agent, &cut, &reason)
        .inspect(|_| _ = caller.door.announce())
}

pub(super) fn app_held(caller: &Caller<'_>, _: Nothing) -> Result<String> {
    let waiting = holds::waiting(caller.store)?.into_iter();
    Ok(waiting
        .map(|call| json!({"id": call.id, "what": call.in_words(), "runsAt": call.runs_at}))
        .collect::<Value>()
        .to_string())
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Held {
    /// From `app_held`.
    id: i64,
}

pub(super) fn app_cancel(caller: &Caller<'_>, Held { id }: Held) -> Result<String> {
    holds::cancel(&settings(caller)?, caller.store, caller.actor, Some(&caller.asker()?), id)
        .map(|_| "Cancelled. It will not run.".into())
}
