//! MCP servers: a project's `.agents/mcp.json`, and the shared ones in `mcp/global-servers.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::{At, Document, child};
use super::manifest::HarnessId;
use super::schema::Schema;
use crate::diagnostic::Severity;
use crate::secret;

pub static SCHEMA: Schema = Schema::of::<ServersFile>("mcp");
pub static SHARED_SCHEMA: Schema = Schema::of::<SharedFile>("global-servers");

const MAX_ARGS_CHARS: usize = 16_384;

words! {
    Transport { Stdio = "stdio", Http = "http", StreamableHttp = "streamable-http", Sse = "sse" }
}

/// MCP servers in Claude Code's form. Write `${NAME}` for a variable; it is never expanded into a file.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "mcp.json")]
pub struct ServersFile {
    /// The servers, by name.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 200))]
    pub mcp_servers: BTreeMap<String, Server>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    /// `stdio` for a `command`; `http` or `sse` for a `url`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    /// The program of a local server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub command: Option<String>,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 4096)))]
    pub args: Vec<String>,
    /// Its environment variables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The address of a remote server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The headers to send it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The harnesses that get it. All of them unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harnesses: Option<Vec<HarnessId>>,
    /// Keys that reach Claude Code alone.
    #[serde(flatten)]
    pub other_keys: Map<String, Value>,
}

impl Server {
    /// Each text in which a variable may be referred to.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists =
            self.args.iter_mut().chain(self.env.values_mut()).chain(self.headers.values_mut());
        self.command.iter_mut().chain(&mut self.url).chain(lists)
    }

    /// The names of the variables that it refers to.
    pub fn variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for text in self.clone().texts_mut() {
            let _ = expand(text, |name| Some(names.push_mut(name.to_owned()).clone()));
        }
        names
    }
}

/// Spells out each `${NAME}`, `${env:NAME}` and `${NAME:-default}`, or gives the first name that has no value.
pub fn expand(
    text: &str,
    mut value_of: impl FnMut(&str) -> Option<String>,
) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((reference, rest)) = piece.split_once('}') else {
            expanded.extend(["${", piece]);
            continue;
        };
        let reference = reference.trim_start_matches("env:");
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default.into())));
        expanded += &value_of(name).or(default).ok_or(name)?;
        expanded += rest;
    }
    Ok(expanded)
}

/// The MCP servers that every agent gets.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(title = "global-servers.json")]
pub struct SharedFile {
    /// The format of this file.
    #[schemars(extend("enum" = [1]))]
    pub version: Option<u8>,
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub servers: Vec<SharedServer>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SharedServer {
    /// What agents call it: up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// Whether agents get it.
    pub enabled: bool,
    /// How to reach it, with `transport` in place of `type`.
    pub connection: Server,
    /// Ids or names of agents that do not get it.
    #[serde(default)]
    pub excluded_agents: Vec<String>,
}

impl SharedServer {
    /// The server with its `env:NAME` references as `${NAME}`, or why it cannot be used.
    pub fn server(&self) -> Result<Server, String> {
        let mut server = self.connection.clone();
        let transport = server
            .other_keys
            .get("transport")
            .and_then(Value::as_str)
            .and_then(|word| word.parse().ok());
        server =
            Server { transport: transport.or(server.transport), other_keys: Map::new(), ..server };
        for (key, value) in server.env.iter_mut().chain(&mut server.headers) {
            if let Some(name) = value.strip_prefix("env:") {
                *value = format!("${{{name}}}");
            } else if (value.starts_with("file:") && !value.starts_with("file:/"))
                || value.starts_with("keychain:")
            {
                return Err(format!(
                    "`{key}` is kept in a store that dorkos does not read; write `${{{key}}}` and set that variable"
                ));
            }
        }
        Ok(server)
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<ServersFile> {
    doc.parse_json().or_else(|| doc.withhold_excerpts())?;
    doc.conceal(secret::split_off(&doc.value).1);
    // In a plugin, the servers may stand at the top level.
    if doc.path().ends_with(".mcp.json") && doc.value.get("mcpServers").is_none() {
        doc.value = serde_json::json!({ "mcpServers": doc.value.take() });
    }
    let (file, strays) = doc.conform::<ServersFile>(&SCHEMA, &[])?;
    // A misspelt key would read as "no servers", or "no command", and remove what was projected.
    doc.report_near_misses(Severity::Error, &strays);
    for stray in
        strays.iter().filter(|stray| ["/servers", "/mcp"].contains(&stray.pointer.as_str()))
    {
        doc.error(At::Key(&stray.pointer), "unknown-key", format!("unknown key `{}`", stray.key))
            .help("did you mean `mcpServers`?");
    }
    for (name, server) in &file.mcp_servers {
        check(doc, &child("/mcpServers", name), server);
    }
    Some(file)
}

pub fn read_shared(doc: &mut Document<'_>) -> Option<SharedFile> {
    doc.parse_json().or_else(|| doc.withhold_excerpts())?;
    doc.conceal(secret::split_off(&doc.value).1);
    let (file, strays) = doc.conform::<SharedFile>(&SHARED_SCHEMA, &[])?;
    doc.report_near_misses(Severity::Error, &strays);
    for (index, shared) in file.servers.iter().enumerate() {
        let at = format!("/servers/{index}");
        if !is_name(&shared.name)
            || file.servers[..index].iter().any(|earlier| earlier.name == shared.name)
        {
            doc.error(
                At::Value(&format!("{at}/name")),
                "invalid-value",
                "each server needs a name of its own",
            )
            .help("use up to 64 letters, digits, `_` and `-`");
        }
        // Left unread, `SSE` would quietly become `http`.
        if let Some(given) =
            shared.connection.other_keys.get("transport").filter(|given| !given.is_null())
            && Transport::deserialize(given).is_err()
        {
            let known: Vec<_> = Transport::ALL.iter().map(|known| known.as_str()).collect();
            doc.error(
                At::Value(&format!("{at}/connection/transport")),
                "invalid-value",
                format!("`transport` cannot be `{given}`"),
            )
            .help(super::suggest::advice(given.as_str().unwrap_or_default(), &known));
        }
        match shared.server() {
            Ok(server) => check(doc, &format!("{at}/connection"), &server),
            Err(why) => {
                _ = doc
                    .warning(
                        At::Key(&format!("{at}/connection")),
                        "no-effect",
                        "agents do not get this server",
                    )
                    .help(why)
            }
        }
    }
    Some(file)
}

pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// For a server that dorkos itself talks to, and no harness.
pub(super) fn check_ours(doc: &mut Document<'_>, pointer: &str, server: &Server) {
    check_with(
        doc,
        pointer,
        server,
        "write `${NAME}` in its place, and set NAME in the home folder's .env, or with `dorkos connection secret`",
    );
    let for_harnesses = server.harnesses.as_ref().map(|_| "harnesses");
    for key in server.other_keys.keys().map(String::as_str).chain(for_harnesses) {
        doc.error(At::Key(&child(pointer, key)), "unknown-key", format!("unknown key `{key}`"))
            .help(super::suggest::advice(
                key,
                &["type", "command", "args", "env", "url", "headers"],
            ));
    }
}

fn check(doc: &mut Document<'_>, pointer: &str, server: &Server) {
    check_with(
        doc,
        pointer,
        server,
        "write `${NAME}` in its place, and set NAME in the environment",
    );
}

fn check_with(doc: &mut Document<'_>, pointer: &str, server: &Server, advice_on_secrets: &str) {
    let is_local =
        server.transport.map_or(server.url.is_none(), |transport| transport == Transport::Stdio);
    if server.command.is_some() != is_local || server.url.is_some() == is_local {
        doc.error(At::Key(pointer), "invalid-value", "a server has either a `command` or a `url`")
            .help("give a `command` for a local (stdio) server, or a `url` for a remote (http or sse) one");
    }
    if server.url.as_ref().is_some_and(|url| {
        !["http://", "https://", "${"]
            .iter()
            .any(|start| url.to_ascii_lowercase().starts_with(start))
    }) {
        doc.error(
            At::Value(&child(pointer, "url")),
            "invalid-value",
            "a server's address must start with https:// or http://",
        )
        .help("write it in full");
    }
    if server.args.iter().map(|arg| arg.chars().count()).sum::<usize>() > MAX_ARGS_CHARS {
        doc.error(
            At::Key(&child(pointer, "args")),
            "too-large",
            "the arguments have more than 16,384 characters in all",
        )
        .help("pass long input in a file");
    }
    let written = serde_json::json!(server);
    for key in ["args", "url", "env", "headers"]
        .into_iter()
        .filter(|key| !secret::split_off(&written[key]).1.is_empty())
    {
        doc.warning(
            At::Key(&child(pointer, key)),
            "literal-secret",
            format!("`{key}` looks as if it holds a secret"),
        )
        .help(advice_on_secrets);
    }
}
