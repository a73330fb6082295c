//! Agent cards. They give an agent's name, description and capabilities, and no path.

use serde_json::{Value, json};

use crate::mesh::{Member, Roster};

fn skill(id: &str, name: &str, description: &str, tags: &[String]) -> Value {
    let usual = ["coding".to_owned()];
    json!({"id": id, "name": name, "description": description, "tags": if tags.is_empty() { &usual } else { tags }})
}

fn about(member: &Member) -> &str {
    if member.description.is_empty() { "A coding agent." } else { &member.description }
}

fn card(name: &str, description: &str, url: String, skills: Vec<Value>) -> Value {
    json!({
        "name": name, "description": description, "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": super::VERSION}],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": ["text/plain", "application/json"], "defaultOutputModes": ["text/plain"],
        "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"key": {"list": []}}}],
        "skills": skills,
    })
}

/// `base` is the address at which the caller has reached us.
pub fn of_agent(base: &str, member: &Member) -> Value {
    let own = skill(&member.handle, &member.name, about(member), &member.capabilities);
    card(&member.name, about(member), format!("{base}/a2a/agents/{}", member.handle), vec![own])
}

pub fn of_all(base: &str, roster: &Roster) -> Value {
    let skills = roster
        .0
        .iter()
        .map(|member| skill(&member.handle, &member.name, about(member), &member.capabilities));
    card(
        "dorkos",
        "A team of coding agents. Each skill is one of them: give its id as `agentId` in a message's metadata.",
        format!("{base}/a2a"),
        skills.collect(),
    )
}
