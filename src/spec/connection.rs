//! One account of an outside app, and who may use it: `connections/LABEL.json` in the home folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{At, Document, child};
use super::mcp::{self, Server, Transport};
use super::schema::Schema;
use crate::secret;

pub static SCHEMA: Schema = Schema::of::<ConnectionFile>("connection");

pub const LABEL_RULE: &str = "up to 64 letters, digits, `_` and `-`";

words! {
    /// `read` is the actions that only look, and `write` all of them.
    Level { Read = "read", Write = "write" }

    /// One resource has changed, or the list of them has.
    Activity { ResourceUpdated = "resource-updated", ResourcesChanged = "resources-changed" }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "connection")]
pub struct ConnectionFile {
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The app that this is an account of, as agents ask for it. The label unless given.
    #[schemars(length(min = 1, max = 80))]
    pub app: Option<String>,
    /// The name to show.
    #[schemars(length(min = 1, max = 80))]
    pub name: Option<String>,
    /// Its MCP server. Write `${NAME}` for a secret.
    pub server: Server,
    /// For a service at which a client has to be registered by hand.
    pub oauth: Option<OAuth>,
    /// What each agent may do.
    #[serde(default)]
    #[schemars(length(max = 1000))]
    pub grants: Vec<Grant>,
    /// What every agent may do, also those that come later.
    pub every_agent: Option<Shared>,
    /// Names or ids of the agents that `everyAgent` does not reach.
    #[serde(default)]
    #[schemars(length(max = 1000))]
    pub excluded: Vec<String>,
    /// Which agent is told of what. No action grant gives this.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub notifications: Vec<Notification>,
    /// Stops all use, and keeps the grants.
    #[serde(default)]
    pub paused: bool,
    /// Stops all use, and ends the sign-in.
    #[serde(default)]
    pub disconnected: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// Write `${NAME}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    /// Those that the server names, unless given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The port on 127.0.0.1 that a sign-in from a terminal returns to. Any free one unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_port: Option<u16>,
}

/// A level, exact actions, or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "AppAccess")]
pub struct Access {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    /// The names of tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Shared {
    Level(Level),
    Access(Access),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The agent's name or id.
    #[schemars(length(min = 1))]
    pub agent: String,
    /// The agent's id, which decides if it is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    /// The names of tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NotificationGrant")]
pub struct Notification {
    pub activity: Activity,
    /// For `resource-updated`, the resource's URI.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2000))]
    pub filter: Option<String>,
    /// The name or id of the agent that takes a turn for it.
    #[schemars(length(min = 1))]
    pub agent: String,
    /// The agent's id, which decides if it is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Where its answer goes: `chat`, `room:NAME` or `relay:BINDING`.
    #[schemars(regex(pattern = "^(chat|(room|relay):.+)$"))]
    pub destination: String,
}

pub enum Destination<'a> {
    Chat,
    Room(&'a str),
    Relay(&'a str),
}

impl Notification {
    pub fn destination(&self) -> Destination<'_> {
        match self.destination.split_once(':') {
            Some(("room", name)) => Destination::Room(name),
            Some(("relay", binding)) => Destination::Relay(binding),
            _ => Destination::Chat,
        }
    }
}

impl Grant {
    pub fn access(&self) -> Access {
        Access { level: self.level, actions: self.actions.clone() }
    }
}

impl ConnectionFile {
    pub fn shared(&self) -> Access {
        match &self.every_agent {
            Some(Shared::Level(level)) => (*level).into(),
            Some(Shared::Access(access)) => access.clone(),
            None => Access::default(),
        }
    }
}

impl From<Level> for Access {
    fn from(level: Level) -> Self {
        Self { level: Some(level), actions: Vec::new() }
    }
}

impl Access {
    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.actions.is_empty()
    }

    pub fn with(mut self, other: Self) -> Self {
        self.actions.extend(other.actions);
        self.actions.sort();
        self.actions.dedup();
        Self { level: self.level.max(other.level), ..self }
    }

    pub fn covers(&self, action: &str, only_reads: bool) -> bool {
        self.level == Some(Level::Write)
            || (self.level.is_some() && only_reads)
            || self.actions.iter().any(|name| name == action)
    }
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.level, self.actions.join(", ").as_str()) {
            (Some(Level::Write), _) => f.write_str("Read and write"),
            (Some(Level::Read), "") => f.write_str("Read"),
            (Some(Level::Read), actions) => write!(f, "Read, and {actions}"),
            (None, "") => f.write_str("No access"),
            (None, actions) => write!(f, "Only {actions}"),
        }
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<ConnectionFile> {
    doc.parse_json().or_else(|| doc.withhold_excerpts())?;
    doc.conceal(secret::split_off(&doc.value).1);
    let (file, _) = doc.conform::<ConnectionFile>(&SCHEMA, &[])?;
    mcp::check_ours(doc, "/server", &file.server);
    if file.server.transport == Some(Transport::Sse) {
        doc.error(
            At::Value("/server/type"),
            "invalid-value",
            "the old SSE transport is not spoken here",
        )
        .help("use the server's streamable HTTP address, which often ends in /mcp");
    }
    if let Some(oauth) = &file.oauth {
        if file.server.url.is_none() {
            doc.error(
                At::Key("/oauth"),
                "invalid-value",
                "only a server with a `url` is signed in to",
            )
            .help("remove `oauth`");
        }
        if oauth.client_secret.as_ref().is_some_and(|secret| !secret.starts_with("${")) {
            doc.error(
                At::Key("/oauth/clientSecret"),
                "literal-secret",
                "a secret is not kept in this file",
            )
            .help("write `${NAME}`, and give it to `dorkos connection secret LABEL NAME`");
        }
    }
    for (index, _) in file.grants.iter().enumerate().filter(|(_, grant)| grant.access().is_empty())
    {
        doc.warning(At::Value(&format!("/grants/{index}")), "no-effect", "this grants nothing")
            .help("give it a `level` or `actions`");
    }
    for (index, notification) in file.notifications.iter().enumerate() {
        if notification.filter.is_some() != (notification.activity == Activity::ResourceUpdated) {
            let at = child(&format!("/notifications/{index}"), "activity");
            doc.error(
                At::Value(&at),
                "invalid-value",
                "`resource-updated` needs a `filter`, and no other activity takes one",
            )
            .help("the filter is the URI of the resource");
        }
    }
    let label = doc.path().file_stem().unwrap_or_default().to_string_lossy();
    if !mcp::is_name(&label) {
        doc.error(At::File, "invalid-value", format!("`{label}` cannot be a connection's label"))
            .help(format!("give the file a name of {LABEL_RULE}"));
    }
    Some(file)
}
