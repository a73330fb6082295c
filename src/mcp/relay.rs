//! An agent's message to the person, wherever they are.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tools::Caller;
use crate::relay::send;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ToPerson {
    /// Plain text, with no Markdown.
    text: String,
}

pub(super) fn message_person(
    Caller { ctx, store, actor, folder, .. }: &Caller<'_>,
    input: ToPerson,
) -> Result<String> {
    send::from_agent(ctx, store, *actor, folder, None, &input.text)
        .map(|_| "It is on its way. No answer comes back to this turn.".into())
}
