//! Which agents may send messages to which: `relay/access-rules.json` in the home folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::schema::Schema;

pub static SCHEMA: Schema = Schema::of::<AccessRules>("access-rules");

const SUBJECT: &str = r"^(([A-Za-z0-9_-]+|\*)\.)*([A-Za-z0-9_-]+|\*|>)$";

words! {
    Ruling { Allow = "allow", Deny = "deny" }
}

/// Of the rules that match a message, the one with the highest priority counts.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(title = "access-rules.json")]
pub struct AccessRules(#[schemars(length(max = 1000))] pub Vec<AccessRule>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccessRule {
    /// Senders, as `relay.agent.NAMESPACE.ID`. `*` stands for one part, and `>` for all the rest.
    #[schemars(regex(pattern = SUBJECT))]
    pub from: String,
    /// Receivers, in the same form.
    #[schemars(regex(pattern = SUBJECT))]
    pub to: String,
    pub action: Ruling,
    /// Built in are 200, which allows DorkBot; 100, which allows one namespace; and 10, which denies the rest.
    pub priority: i32,
}

pub fn read(doc: &mut Document<'_>) -> Option<AccessRules> {
    doc.read_json(&SCHEMA, &[])
}
