//! Connections: accounts of outside apps, which agents use with exactly the access that they were given.
//!
//! Each is a file. Every call passes the `gateway`, which judges it by the files as they are then.

mod access;
pub mod actions;
mod asker;
pub mod calls;
pub mod credentials;
pub mod edit;
pub mod gateway;
pub mod holds;
pub mod link;
pub mod listing;
pub mod narrowing;
pub mod notices;
pub mod notifications;
pub mod requests;
pub mod revocations;
pub mod switches;

use std::path::PathBuf;

use anyhow::Result;

pub use self::asker::{Asker, Door};
use crate::context::Context;
use crate::diagnostic::{Invalid, Missing};
use crate::policy::approval::Request;
use crate::source::{desired, files, layout};
use crate::spec::connection::{self, ConnectionFile};
use crate::spec::document::Document;
use crate::store::Store;
use crate::text::Digest;

#[derive(Debug, Clone)]
pub struct Connection {
    pub label: String,
    pub path: PathBuf,
    pub file: ConnectionFile,
    /// Of the file's text.
    pub version: Digest,
}

fn folder(ctx: &Context) -> PathBuf {
    ctx.home.root().join(layout::CONNECTIONS)
}

/// Until an app has been connected or asked for, there is nothing to look after.
pub fn are_in_use(ctx: &Context) -> bool {
    folder(ctx).exists()
}

pub fn labels(ctx: &Context) -> Vec<String> {
    let names = std::fs::read_dir(folder(ctx)).into_iter().flatten().flatten();
    let mut labels: Vec<_> = names
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
        .filter(|label| !label.starts_with('.'))
        .collect();
    labels.sort();
    labels
}

/// Those that load.
pub fn all(ctx: &Context) -> Vec<Connection> {
    labels(ctx).iter().filter_map(|label| Connection::open(ctx, label).ok()).collect()
}

/// The servers and the lists of actions that can be approved, each with whether it waits for that.
pub fn approvals(ctx: &Context, store: &Store) -> Result<Vec<(Request, bool)>> {
    let mut found = Vec::new();
    for connection in all(ctx).iter().filter(|connection| !connection.file.disconnected) {
        let server = link::request(ctx, connection);
        let verdict = link::verdict(store, &server)?;
        found.extend(actions::review(store, connection, &server.digest())?);
        found.push((server, verdict.is_none()));
    }
    Ok(found)
}

impl Connection {
    fn path_of(ctx: &Context, label: &str) -> Result<PathBuf> {
        if label.is_empty() || label.contains(['/', '\0']) || label.starts_with('.') {
            return Err(Missing(format!("connection `{label}`")).into());
        }
        Ok(folder(ctx).join(format!("{label}.json")))
    }

    pub fn open(ctx: &Context, label: &str) -> Result<Self> {
        let path = Self::path_of(ctx, label)?;
        let text = files::read_text(&path)
            .map_err(|error| Invalid(vec![desired::unreadable(&path, &error)]))?;
        let text = text.ok_or_else(|| {
            Missing(format!("connection `{label}`; see `dorkos connection list`"))
        })?;
        Self::parse(label, path, &text)
    }

    fn parse(label: &str, path: PathBuf, text: &str) -> Result<Self> {
        let file = Document::load(&path, text, connection::read).into_result()?;
        Ok(Self { label: label.into(), path, file, version: Digest::of(text) })
    }

    pub fn app(&self) -> &str {
        self.file.app.as_deref().unwrap_or(&self.label)
    }

    pub fn name(&self) -> &str {
        self.file.name.as_deref().unwrap_or(self.app())
    }

    /// Why nobody may use it now, if the file says so.
    fn why_off(&self) -> Option<&'static str> {
        match self.file {
            ConnectionFile { disconnected: true, .. } => Some("disconnected"),
            ConnectionFile { paused: true, .. } => Some("paused"),
            _ => None,
        }
    }
}
