//! `mcp list`, `add` and `remove`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{Output, plain};
use super::{Exit, Session};
use crate::diagnostic::refuse;
use crate::spec::mcp::{Server, Transport};
use crate::{secret, servers};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the MCP servers that every agent gets, with secrets hidden
    List,
    /// Give every agent an MCP server: `add NAME -- COMMAND ARG…` or `add NAME --url URL`
    Add(AddArgs),
    /// Take a shared MCP server away
    Remove { name: String },
}

#[derive(Args)]
pub(super) struct AddArgs {
    name: String,
    #[command(flatten)]
    server: ServerArgs,
    /// The remote server uses the older SSE transport
    #[arg(long, requires = "url")]
    sse: bool,
}

#[derive(Args)]
pub(super) struct ServerArgs {
    /// The address of a remote server
    #[arg(long, conflicts_with_all = ["command", "env"])]
    url: Option<String>,
    /// A header to send; write '${VARIABLE}' for a secret
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// A variable for a local server; write '${VARIABLE}' for a secret
    #[arg(long, value_name = "NAME=VALUE", requires = "command")]
    env: Vec<String>,
    /// The program of a local server, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

impl ServerArgs {
    /// `None` if neither an address nor a program is given.
    pub(super) fn server(self) -> Result<Option<Server>> {
        let mut words = self.command.into_iter();
        let server = Server {
            command: words.next(),
            args: words.collect(),
            env: pairs("--env", &self.env, &['='])?,
            url: self.url,
            headers: pairs("--header", &self.header, &[':', '='])?,
            ..Server::default()
        };
        Ok(Some(server).filter(|server| server.url.is_some() || server.command.is_some()))
    }
}

/// Not left to clap, which would repeat a value that may be a secret.
fn pairs(flag: &str, texts: &[String], separators: &[char]) -> Result<BTreeMap<String, String>> {
    let pair = |text: &String| match text.split_once(separators) {
        Some((name, value)) if !name.is_empty() && !name.contains(' ') => {
            Ok((name.into(), value.trim_start().into()))
        }
        _ => refuse!("write each {flag} as NAME{}VALUE", separators[0]),
    };
    texts.iter().map(pair).collect()
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let ctx = session.ctx()?;
    match command {
        Command::List => {
            let listed = crate::runtime::persona::shared_servers(ctx)?.into_iter().map(|shared| {
                let problem = shared.server().err();
                json!({ "name": shared.name, "enabled": shared.enabled, "connection": secret::masked(&json!(shared.connection)), "excludedAgents": shared.excluded_agents, "problem": problem })
            });
            let listed: Vec<_> = listed.collect();
            out.answer(&listed, |out| {
                let row = |server: &serde_json::Value| {
                    let connection = &server["connection"];
                    let words = [&connection["url"], &connection["command"]]
                        .into_iter()
                        .chain(connection["args"].as_array().into_iter().flatten());
                    let state = server["problem"]
                        .as_str()
                        .unwrap_or(if server["enabled"] == true { "on" } else { "off" });
                    vec![
                        plain(server["name"].as_str().unwrap_or_default()),
                        plain(words.filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")),
                        plain(state),
                    ]
                };
                if listed.is_empty() {
                    out.line("No MCP server is shared. `dorkos mcp add` adds one.")
                } else {
                    out.table(&["NAME", "SERVER", "STATE"], listed.iter().map(row))
                }
            });
        }
        Command::Add(args) => {
            let Some(mut server) = args.server.server()? else {
                anyhow::bail!("give --url, or a command after `--`")
            };
            let remote = if args.sse { Transport::Sse } else { Transport::Http };
            server.transport = Some(if server.url.is_some() { remote } else { Transport::Stdio });
            let warnings = servers::add(ctx, session.actor, &args.name, &server)?;
            out.answer(&json!({ "added": args.name, "diagnostics": warnings }), |out| {
                out.diagnostics(&warnings);
                out.line(format_args!("Added {}. Every run gets it; `dorkos harness sync --global` gives it to your coding agents too.", args.name));
            });
        }
        Command::Remove { name } => {
            servers::remove(ctx, session.actor, &name)?;
            out.answer(&json!({ "removed": name }), |out| {
                out.line(format_args!("Removed {name}."))
            });
        }
    }
    Ok(Exit::Fine)
}
