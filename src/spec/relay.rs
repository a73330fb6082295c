//! `relay/adapters.json` and `relay/bindings.json`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{At, Document, child};
use super::schema::{Schema, Stray};
use super::task::PermissionMode;
use crate::diagnostic::Severity;

pub static ADAPTERS_SCHEMA: Schema = Schema::of::<AdaptersFile>("relay-adapters");
pub static BINDINGS_SCHEMA: Schema = Schema::of::<BindingsFile>("relay-bindings");

pub const SHORTEST_WEBHOOK_SECRET: usize = 16;
/// Ways to point at a secret that load, and that nothing here can follow.
const FOREIGN_REFERENCES: [&str; 2] = ["file:", "keychain:"];
const PEOPLE_KEYS: [&str; 4] = ["respondMode", "dmPolicy", "dmAllowlist", "approverAllowlist"];

words! {
    /// The service that an adapter talks to. `claude-code` and `plugin` load, and do nothing.
    AdapterType { Telegram = "telegram", Slack = "slack", Webhook = "webhook", ClaudeCode = "claude-code", Plugin = "plugin" }
    RespondMode { Always = "always", MentionOnly = "mention-only", ThreadAware = "thread-aware" }
    DmPolicy { Open = "open", Allowlist = "allowlist" }
    SessionStrategy { PerChat = "per-chat", PerUser = "per-user", Stateless = "stateless" }
    Transport { Polling = "polling", Webhook = "webhook" }
}

impl AdapterType {
    /// The secrets that it cannot do without, by their keys in `config`.
    pub fn tokens(self) -> &'static [&'static str] {
        match self {
            Self::Telegram => &["token"],
            Self::Slack => &["botToken", "appToken"],
            _ => &[],
        }
    }

    pub fn is_chat_app(self) -> bool {
        matches!(self, Self::Telegram | Self::Slack)
    }

    fn acts_on(self, key: &str) -> bool {
        self.tokens().contains(&key)
            || (self.is_chat_app() && PEOPLE_KEYS.contains(&key))
            || matches!(
                (self, key),
                (Self::Telegram, "mode") | (Self::Webhook, "inbound" | "outbound")
            )
    }
}

/// The id of a person or a chat, as its service gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Id {
    Text(String),
    Number(i64),
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// A secret, or `env:VARIABLE` for one that is in the environment.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(crate::secret::MASK)
    }
}

impl Secret {
    pub fn variable(&self) -> Option<&str> {
        self.0.strip_prefix("env:")
    }

    pub fn foreign_reference(&self) -> Option<&'static str> {
        FOREIGN_REFERENCES.into_iter().find(|start| self.0.starts_with(start))
    }
}

fn yes() -> bool {
    true
}

/// The chat apps and webhooks that Relay connects to.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(title = "relay/adapters.json")]
pub struct AdaptersFile {
    /// One for each bot or webhook.
    pub adapters: Vec<Adapter>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub struct Adapter {
    /// What bindings call it: letters, digits, `-` and `_`.
    #[schemars(pattern("^[A-Za-z0-9_-]+$"))]
    pub id: String,
    #[serde(rename = "type")]
    pub kind: AdapterType,
    /// Whether it connects.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// A name to show.
    pub label: Option<String>,
    /// Its secrets, and who may use it.
    #[serde(default)]
    pub config: AdapterConfig,
}

section! {
    AdapterConfig {
        /// Telegram: the bot's token, from @BotFather.
        token: Secret,
        /// Telegram: how updates arrive. Only `polling` is done.
        mode: Transport = Transport::Polling,
        /// Slack: the bot token, `xoxb-…`.
        bot_token: Secret,
        /// Slack: the app-level token for Socket Mode, `xapp-…`.
        app_token: Secret,
        /// Which messages in a group are for the agent: all, those that mention the bot, or also replies to it.
        respond_mode: RespondMode = RespondMode::ThreadAware,
        /// `open` lets anyone at all send the bot a direct message.
        dm_policy: DmPolicy = DmPolicy::Allowlist,
        /// The user ids of those who may reach an agent, directly or in a group.
        dm_allowlist: Vec<Id>,
        /// The user ids of those who may answer for you.
        approver_allowlist: Vec<Id>,
        /// Webhook: how deliveries to dorkos are signed.
        inbound: Option<Inbound>,
        /// Webhook: where dorkos delivers.
        outbound: Option<Outbound>,
    }

    Inbound {
        /// What the agent is told that deliveries are about.
        subject: Option<String>,
        /// At least 16 characters.
        secret: Secret,
        /// Also accepted, while senders move to a new secret.
        previous_secret: Option<Secret>,
    }

    Outbound {
        /// An http or https address.
        url: Secret,
        /// At least 16 characters.
        secret: Secret,
        /// Further headers to send.
        headers: BTreeMap<String, Secret>,
    }
}

impl AdapterConfig {
    /// Each that is given, with its pointer below `config`.
    pub fn secrets_mut(&mut self) -> Vec<(String, &mut Secret)> {
        let mut all = vec![
            ("/token".into(), &mut self.token),
            ("/botToken".into(), &mut self.bot_token),
            ("/appToken".into(), &mut self.app_token),
        ];
        if let Some(Inbound { secret, previous_secret, .. }) = &mut self.inbound {
            all.push(("/inbound/secret".into(), secret));
            all.extend(
                previous_secret.as_mut().map(|secret| ("/inbound/previousSecret".into(), secret)),
            );
        }
        if let Some(Outbound { url, secret, headers }) = &mut self.outbound {
            all.extend([("/outbound/url".into(), url), ("/outbound/secret".into(), secret)]);
            all.extend(
                headers.iter_mut().map(|(name, value)| (child("/outbound/headers", name), value)),
            );
        }
        all.retain(|(_, secret): &(String, _)| !secret.0.is_empty());
        all
    }
}

/// What is wrong with a secret at this pointer, without repeating it.
pub fn fault_of(pointer: &str, value: &str) -> Option<String> {
    let key = &pointer[1..].replace('/', ".");
    match pointer {
        "/token" | "/botToken" | "/appToken" => value
            .contains(|c: char| !c.is_ascii_alphanumeric() && !":-_.".contains(c))
            .then(|| format!("`{key}` has characters that no token has")),
        "/inbound/secret" | "/inbound/previousSecret" | "/outbound/secret" => (value.len()
            < SHORTEST_WEBHOOK_SECRET)
            .then(|| format!("`{key}` is shorter than {SHORTEST_WEBHOOK_SECRET} characters")),
        "/outbound/url" => (!value.starts_with("https://") && !value.starts_with("http://"))
            .then(|| format!("`{key}` is not an http or https address")),
        _ => None,
    }
}

/// Which agent is behind which chat.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(title = "relay/bindings.json")]
pub struct BindingsFile {
    /// A message goes to the one for its chat, or else to its adapter's one without a `chatId`.
    pub bindings: Vec<Binding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    /// What commands call it.
    #[schemars(length(min = 1))]
    pub id: String,
    /// The `id` of an adapter.
    pub adapter_id: String,
    /// The id or the name of an agent.
    pub agent_id: String,
    /// The one chat that it is for. Without one, it is for all others.
    pub chat_id: Option<Id>,
    /// A name to show.
    pub label: Option<String>,
    /// Whether the agent keeps a conversation for each chat, for each person in a chat, or none.
    #[serde(default = "per_chat")]
    pub session_strategy: SessionStrategy,
    /// How much its turns may do without asking. `acceptEdits` is the most.
    #[serde(default = "asking")]
    pub permission_mode: PermissionMode,
    /// Whether it is in use.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// Whether messages go out unasked: the agent's own, its tasks' results, and all that waits for you.
    #[serde(default)]
    pub can_initiate: bool,
    /// Whether the agent's answers are sent.
    #[serde(default = "yes")]
    pub can_reply: bool,
    /// Whether messages reach the agent.
    #[serde(default = "yes")]
    pub can_receive: bool,
    /// Whether the results of the agent's tasks are sent. It needs `canInitiate`.
    #[serde(default = "yes")]
    pub notify_on_task_complete: bool,
    /// When it was made.
    pub created_at: Option<String>,
    /// When it was last changed.
    pub updated_at: Option<String>,
}

fn per_chat() -> SessionStrategy {
    SessionStrategy::PerChat
}

fn asking() -> PermissionMode {
    PermissionMode::Default
}

fn idle(doc: &mut Document<'_>, pointer: &str, what: &str) {
    doc.warning(At::Key(pointer), "no-effect", format!("{what} has no effect in this version"))
        .help("it is kept, but nothing acts on it");
}

fn report_strays(doc: &mut Document<'_>, strays: &[Stray]) {
    // A misspelt `enabled` or `chatId` would let in more than was meant.
    doc.report_near_misses(Severity::Error, strays);
    for stray in strays.iter().filter(|stray| stray.nearest.is_none() && stray.key != "$schema") {
        idle(doc, &stray.pointer, &format!("`{}`", stray.key));
    }
}

fn report_repeats<'a>(doc: &mut Document<'_>, list: &str, ids: impl Iterator<Item = &'a String>) {
    let mut seen = BTreeSet::new();
    for (index, id) in ids.enumerate().filter(|(_, id)| !seen.insert(*id)) {
        doc.error(
            At::Value(&format!("/{list}/{index}/id")),
            "duplicate-id",
            format!("the id `{id}` is given twice"),
        )
        .help("give each its own");
    }
}

/// Every text that could be a secret, wherever it has been put. A message may quote only its start.
fn collect_secrets(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            let starts = (SHORTEST_WEBHOOK_SECRET..=text.len().min(100))
                .rev()
                .filter_map(|end| text.get(..end));
            found.extend(starts.map(Into::into));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_secrets(item, found)),
        Value::Object(members) => members
            .iter()
            .filter(|(key, _)| *key != "id")
            .for_each(|(_, member)| collect_secrets(member, found)),
        _ => {}
    }
}

pub fn read_adapters(doc: &mut Document<'_>) -> Option<AdaptersFile> {
    let file = check_adapters(doc);
    // Any line may hold a token, under whatever key.
    doc.withhold_excerpts::<()>();
    file
}

fn check_adapters(doc: &mut Document<'_>) -> Option<AdaptersFile> {
    doc.parse_json()?;
    let mut secrets = Vec::new();
    collect_secrets(&doc.value, &mut secrets);
    doc.conceal(secrets);
    let (file, mut strays): (AdaptersFile, _) = doc.conform(&ADAPTERS_SCHEMA, &[])?;
    report_repeats(doc, "adapters", file.adapters.iter().map(|adapter| &adapter.id));
    for (index, adapter) in file.adapters.iter().enumerate() {
        let at = format!("/adapters/{index}");
        if adapter.kind.is_chat_app() || adapter.kind == AdapterType::Webhook {
            check_config(doc, &format!("{at}/config"), adapter, &strays);
        } else {
            idle(doc, &format!("{at}/type"), &format!("an adapter of type `{}`", adapter.kind));
            strays.retain(|stray| !stray.pointer.starts_with(&format!("{at}/")));
        }
    }
    report_strays(doc, &strays);
    Some(file)
}

fn check_config(
    doc: &mut Document<'_>,
    at: &str,
    Adapter { kind, config, .. }: &Adapter,
    strays: &[Stray],
) {
    let written = doc.value.pointer(at).cloned().unwrap_or_default();
    for key in written.as_object().into_iter().flat_map(|config| config.keys()) {
        let pointer = child(at, key);
        if !kind.acts_on(key) && !strays.iter().any(|stray| stray.pointer == pointer) {
            idle(doc, &pointer, &format!("`{key}` of a {kind} adapter"));
        }
    }
    let mut needed = kind.tokens().to_vec();
    if *kind == AdapterType::Webhook {
        needed.extend(
            (config.inbound.is_some() || config.outbound.is_none()).then_some("inbound/secret"),
        );
        needed.extend(config.outbound.iter().flat_map(|_| ["outbound/url", "outbound/secret"]));
    }
    let mut copy = config.clone();
    let given = copy.secrets_mut();
    for key in needed.iter().filter(|key| !given.iter().any(|(pointer, _)| pointer[1..] == ***key))
    {
        doc.error(
            At::Key(at),
            "missing-key",
            format!("a {kind} adapter needs `{}`", key.replace('/', ".")),
        )
        .help("give it in `config`, as it is or as `env:VARIABLE`");
    }
    for (pointer, secret) in given.iter().filter(|(_, secret)| secret.variable().is_none()) {
        let place = format!("{at}{pointer}");
        if let Some(start) = secret.foreign_reference() {
            doc.warning(
                At::Value(&place),
                "no-effect",
                format!("a `{start}` reference is not followed, so this adapter stays off"),
            )
            .help("write `env:VARIABLE`, or the secret itself");
        } else if let Some(fault) = fault_of(pointer, &secret.0) {
            doc.error(At::Value(&place), "invalid-value", fault)
                .help("correct it, or write `env:VARIABLE`");
        }
    }
    if !kind.is_chat_app() {
        return;
    }
    if config.mode == Transport::Webhook {
        doc.warning(
            At::Value(&format!("{at}/mode")),
            "no-effect",
            "`mode: webhook` has no effect in this version",
        )
        .help("updates are polled for, which Telegram refuses while the bot has a webhook");
    }
    if config.dm_policy == DmPolicy::Open {
        doc.warning(
            At::Value(&format!("{at}/dmPolicy")),
            "open-to-anyone",
            "anyone who finds this bot can have your agent read its files to them",
        )
        .help("write `allowlist`, and name people in `dmAllowlist`");
    }
    for (list, ids) in
        [("dmAllowlist", &config.dm_allowlist), ("approverAllowlist", &config.approver_allowlist)]
    {
        let is_id = |id: &Id| {
            id.to_string().chars().all(|c| {
                c.is_ascii_digit() || (*kind == AdapterType::Slack && c.is_ascii_uppercase())
            })
        };
        for (index, _) in ids.iter().enumerate().filter(|(_, id)| !is_id(id)) {
            doc.warning(
                At::Value(&format!("{at}/{list}/{index}")),
                "not-an-id",
                format!("this is not a {kind} user id, so it lets nobody in"),
            )
            .help("have them write to the bot; `dorkos relay list` then shows their id");
        }
    }
}

pub fn read_bindings(doc: &mut Document<'_>) -> Option<BindingsFile> {
    doc.parse_json()?;
    let (file, strays): (BindingsFile, _) = doc.conform(&BINDINGS_SCHEMA, &[])?;
    report_strays(doc, &strays);
    report_repeats(doc, "bindings", file.bindings.iter().map(|binding| &binding.id));
    for (index, binding) in file.bindings.iter().enumerate() {
        let mode = binding.permission_mode;
        if matches!(mode, PermissionMode::Auto | PermissionMode::BypassPermissions) {
            doc.warning(
                At::Value(&format!("/bindings/{index}/permissionMode")),
                "no-effect",
                format!("no message from outside runs at `{mode}`, so this runs at `acceptEdits`"),
            )
            .help("write `acceptEdits` or `default`");
        }
    }
    Some(file)
}
