//! A connection's secrets and its sign-in, each in an owner-only file that is never declared.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::{Connection, actions, revocations};
use crate::context::Context;
use crate::diagnostic::{Refusal, refuse};
use crate::mcp_client::oauth::{Kept, Pending};
use crate::policy::{Actor, Operation, audit};
use crate::source::files::{self, Mode};
use crate::spec::mcp;
use crate::store::Store;

const FOLDER: &str = "secrets/connections";

fn values_file(ctx: &Context, label: &str) -> PathBuf {
    ctx.home.root().join(format!("{FOLDER}/{label}.json"))
}

pub(super) fn sign_in(ctx: &Context, label: &str) -> Kept {
    Kept(ctx.home.root().join(format!("{FOLDER}/{label}.oauth.json")))
}

/// What `${NAME}` stands for in one connection's file.
pub(super) struct Values<'a> {
    ctx: &'a Context,
    label: &'a str,
    pub kept: BTreeMap<String, String>,
}

impl<'a> Values<'a> {
    pub(super) fn of(ctx: &'a Context, label: &'a str) -> Result<Self> {
        Ok(Self {
            ctx,
            label,
            kept: files::read_json(&values_file(ctx, label))?.unwrap_or_default(),
        })
    }

    pub(super) fn expand(&self, text: &str) -> Result<String> {
        let value_of =
            |name: &str| self.kept.get(name).cloned().or(self.ctx.env().get(name).map(Into::into));
        let missing = |name| {
            Refusal(format!(
                "{name} has no value; the person gives it one with `dorkos connection secret {} {name}`",
                self.label
            ))
        };
        Ok(mcp::expand(text, value_of).map_err(missing)?)
    }
}

pub(super) fn keep(ctx: &Context, label: &str, values: BTreeMap<String, String>) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    ctx.home.private_folder(FOLDER)?;
    let add = |before: Option<&str>| {
        let mut all: BTreeMap<_, _> =
            before.map(serde_json::from_str).transpose()?.unwrap_or_default();
        all.extend(values);
        Ok(serde_json::to_string(&all)?)
    };
    files::update_text(&values_file(ctx, label), Mode::Private, add).map(drop)
}

impl Connection {
    /// The names that its file refers to.
    pub fn secret_names(&self) -> Vec<String> {
        let mut server = self.file.server.clone();
        server.args.extend(self.file.oauth.as_ref().and_then(|oauth| oauth.client_secret.clone()));
        let names: std::collections::BTreeSet<_> = server.variables().into_iter().collect();
        names.into_iter().collect()
    }

    pub fn set_secret(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        name: &str,
        value: &str,
    ) -> Result<()> {
        actor.require(Operation::ChangeConnections)?;
        if !self.secret_names().iter().any(|known| known == name) {
            refuse!("nothing in {} refers to ${{{name}}}", self.path.display());
        }
        if value.trim().is_empty() || self.file.disconnected {
            refuse!("a secret is not empty, and a disconnected account keeps none");
        }
        keep(ctx, &self.label, [(name.into(), value.trim().into())].into())?;
        actions::forget(store, &self.label)?;
        super::edit::note(ctx, store, actor, &self.label, &format!("set the secret {name}"))
    }

    /// `redirect` is where the browser is to come back to.
    pub fn begin_sign_in(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        redirect: &str,
    ) -> Result<Pending> {
        actor.require(Operation::ChangeConnections)?;
        super::link::require_approved(store, self, &super::link::request(ctx, self).digest())?;
        let Some(url) = &self.file.server.url else {
            refuse!("a program of this machine is not signed in to")
        };
        let (values, mut client) =
            (Values::of(ctx, &self.label)?, self.file.oauth.clone().unwrap_or_default());
        client.client_secret =
            client.client_secret.map(|secret| values.expand(&secret)).transpose()?;
        Pending::begin(&values.expand(url)?, &client, redirect).map_err(|error| {
            Refusal(format!("cannot sign in to {}: {error:#}", self.name())).into()
        })
    }

    /// `address` is the one that the browser came back to.
    pub fn finish_sign_in(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        pending: Pending,
        address: &str,
    ) -> Result<()> {
        actor.require(Operation::ChangeConnections)?;
        let (new, kept) = (pending.finish(address)?, sign_in(ctx, &self.label));
        ctx.home.private_folder(FOLDER)?;
        let _turn = kept.lock()?;
        // Another client's tokens would be left alive. The same client's may share a grant with the new ones.
        if let Some(old) = kept.read()?.filter(|old| !old.is_of_same_client(&new)) {
            revocations::queue(ctx, &self.label, old)?;
        }
        kept.write(&new)?;
        actions::forget(store, &self.label)?;
        audit::append_for(
            ctx,
            store,
            actor,
            audit::Kind::Setting,
            &format!("connection {}", self.label),
            "signed in",
        )
    }
}

/// The labels that have credentials and no file, as after one was renamed or deleted by hand.
pub(super) fn stranded(ctx: &Context) -> std::collections::BTreeSet<String> {
    let (entries, labels) = (
        std::fs::read_dir(ctx.home.root().join(FOLDER)).into_iter().flatten().flatten(),
        super::labels(ctx),
    );
    let label = |entry: std::fs::DirEntry| {
        Some(
            entry
                .file_name()
                .to_str()?
                .strip_suffix(".json")?
                .trim_end_matches(".oauth")
                .to_owned(),
        )
    };
    entries.filter_map(label).filter(|label| !labels.contains(label)).collect()
}

/// Forgets the secrets, and queues the sign-in to be ended at the service. Returns whether there were secrets.
pub fn retire(ctx: &Context, label: &str) -> Result<bool> {
    let (kept, values) = (sign_in(ctx, label), values_file(ctx, label));
    if kept.0.exists() {
        let _turn = kept.lock()?;
        kept.read()?.map(|sign_in| revocations::queue(ctx, label, sign_in)).transpose()?;
        [kept.0.clone(), kept.0.with_extension("lock")]
            .iter()
            .try_for_each(|file| files::remove_tree(file))?;
    }
    let had_values = values.exists();
    Ok(files::remove_tree(&values).map(|()| had_values)?)
}
