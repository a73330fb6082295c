//! Which agents may send messages to which: `relay/access-rules.json` in the home folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{At, Document};
use super::schema::Schema;
use crate::diagnostic::Severity;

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

/// The four parts of `relay.agent.NAMESPACE.ID` that a pattern asks for, with `*` for any. `None` if no agent's can match.
pub fn agent_parts(pattern: &str) -> Option<[&str; 4]> {
    let mut parts: Vec<_> = pattern.split('.').collect();
    if pattern == "*" || (parts.len() <= 4 && parts.pop_if(|last| *last == ">").is_some()) {
        parts.resize(4, "*");
    }
    let parts: [&str; 4] = parts.try_into().ok()?;
    matches!(parts, ["relay" | "*", "agent" | "*", _, _]).then_some(parts)
}

pub fn read(doc: &mut Document<'_>) -> Option<AccessRules> {
    let rules: AccessRules = doc.read_json(&SCHEMA, &[])?;
    if doc.has_errors() {
        return None;
    }
    for (index, rule) in rules.0.iter().enumerate() {
        for (key, pattern) in [("from", &rule.from), ("to", &rule.to)] {
            if agent_parts(pattern).is_none() {
                // Files of the TypeScript DorkOS also have rules for people and inboxes.
                let is_foreign =
                    pattern.starts_with("relay.") && !pattern.starts_with("relay.agent");
                let (severity, code) = if is_foreign {
                    (Severity::Warning, "no-effect")
                } else {
                    (Severity::Error, "invalid-value")
                };
                doc.report(severity, At::Value(&format!("/{index}/{key}")), code, format!("`{pattern}` matches no agent"))
                    .help("write `relay.agent.NAMESPACE.ID`, or have `dorkos agent allow` or `deny` write the rule");
            }
        }
    }
    Some(rules)
}
