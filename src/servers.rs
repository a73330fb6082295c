//! The MCP servers that every agent gets, in `mcp/global-servers.json`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::context::Context;
use crate::diagnostic::{Diagnostic, refuse};
use crate::policy::{Actor, Operation, audit};
use crate::source::json_edit::JsonFile;
use crate::source::{declared, layout};
use crate::spec::mcp::Server;
use crate::spec::{self, FileKind};
use crate::store::Store;

/// Returns the server's warnings, which never stop it from being added.
pub fn add(ctx: &Context, actor: Actor, name: &str, server: &Server) -> Result<Vec<Diagnostic>> {
    let mut connection = json!({ "transport": server.transport });
    spec::json::merge(&mut connection, &json!(Server { transport: None, ..server.clone() }));
    let entry = json!({ "name": name, "enabled": true, "connection": connection, "addedAt": format!("{:.0}", ctx.now()) });
    change(ctx, actor, name, "added", |file| {
        if has(file, name) {
            refuse!(
                "there is already a shared server `{name}`; `dorkos mcp remove {name}` takes it away"
            );
        }
        file.push(&["servers"], &entry)
    })
}

fn has(file: &JsonFile, name: &str) -> bool {
    let servers = file.get(&["servers"]).unwrap_or_default();
    servers.as_array().into_iter().flatten().any(|entry| entry["name"] == name)
}

pub fn remove(ctx: &Context, actor: Actor, name: &str) -> Result<()> {
    let is_named = |entry: &Value| entry["name"] == name;
    let remove = |file: &mut JsonFile| {
        if !has(file, name) {
            refuse!("there is no shared server `{name}`; see `dorkos mcp list`");
        }
        file.remove_items(&["servers"], is_named);
        Ok(())
    };
    change(ctx, actor, name, "removed", remove).map(drop)
}

fn change(
    ctx: &Context,
    actor: Actor,
    name: &str,
    done: &str,
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<Vec<Diagnostic>> {
    const EMPTY: &str = "{\n  \"$schema\": \"../schemas/global-servers.schema.json\",\n  \"version\": 1,\n  \"servers\": []\n}\n";
    actor.require(Operation::ChangeSharedServers)?;
    let store = Store::open(ctx)?;
    ctx.home.private_folder("mcp")?;
    let warnings = declared::edit_json(
        &ctx.home.scope(),
        layout::SHARED_SERVERS,
        FileKind::SharedServers,
        EMPTY,
        change,
    )?;
    audit::append_for(
        ctx,
        &store,
        actor,
        audit::Kind::Setting,
        &format!("shared MCP server {name}"),
        done,
    )?;
    Ok(warnings)
}
