//! A connection's server: the approval that it needs, and a live line to it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::actions::{self, Action};
use super::{Connection, credentials};
use crate::context::Context;
use crate::diagnostic::{Refusal, refuse};
use crate::mcp_client::{Client, NeedsSignIn, OnNews, Target};
use crate::policy::approval::{self, Request, SubjectKind, Verdict};
use crate::secret::{self, Known};
use crate::source::files;
use crate::spec::MAX_FILE_BYTES;
use crate::spec::mcp::{self, Server};
use crate::store::Store;
use crate::text::Digest;

/// How long a list of actions is trusted, unless the server says that it has changed.
const FRESH: SignedDuration = SignedDuration::from_secs(60);
const MOST_ACTIONS: usize = 1000;
const CODE: &[&str] = &[
    "js", "mjs", "cjs", "ts", "mts", "py", "pyz", "rb", "sh", "php", "pl", "lua", "jar", "wasm",
    "dll",
];

/// An argument that names data, which the server may well change, is not covered.
fn version_of_code(path: &Path) -> Option<String> {
    let found = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let is_code = found.mode() & 0o111 != 0
        || path.extension().is_some_and(|ending| CODE.iter().any(|code| ending == *code));
    is_code.then(|| match files::read_bytes(path, MAX_FILE_BYTES) {
        Ok(Some(content)) => Digest::of(content).0,
        _ => format!("{} bytes, changed at {}", found.len(), found.mtime()),
    })
}

/// Stored approvals are digests of its content, so that form must never change.
pub fn request(ctx: &Context, connection: &Connection) -> Request {
    let (server, name) = (&connection.file.server, connection.name());
    let mut content = format!("server: {}\n", json!(Server { transport: None, ..server.clone() }));
    content.extend(connection.file.oauth.iter().map(|oauth| format!("oauth: {}\n", json!(oauth))));
    // A secret that is written out stays out of the database, and a change to it still shows.
    if let Some(masked) =
        Some(secret::mask_for_review(&content)).filter(|masked| *masked != content)
    {
        content = format!("{masked}hash of what is masked: {}\n", Digest::of(&content).0);
    }
    for word in server.command.iter().filter(|command| command.contains('/')).chain(&server.args) {
        let path = mcp::expand(word, |name| {
            ctx.env().get(name).filter(|_| name == "HOME").map(Into::into)
        })
        .unwrap_or_default();
        let version = version_of_code(&super::folder(ctx).join(ctx.env().expand(path.as_ref())));
        content.extend(version.map(|version| format!("file {}: {version}\n", json!(word))));
    }
    let summary = match server.url {
        Some(_) => {
            format!("an address that would be sent the credentials of {name}, and agents' calls")
        }
        None => format!("a program that would run on this machine, as you, to serve {name}"),
    };
    Request {
        kind: SubjectKind::Connection,
        name: connection.label.clone(),
        subject: connection.path.clone(),
        summary,
        content,
    }
}

pub fn verdict(store: &Store, request: &Request) -> Result<Option<Verdict>> {
    approval::verdict(store, false, &request.subject, &request.digest())
}

pub(super) fn require_approved(
    store: &Store,
    connection: &Connection,
    server: &Digest,
) -> Result<()> {
    if approval::verdict(store, false, &connection.path, server)? != Some(Verdict::Approved) {
        refuse!(
            "the person has not approved the server of {} as it is now; see `dorkos inbox`",
            connection.label
        );
    }
    Ok(())
}

/// The server with its secrets filled in, and the id of its sign-in.
#[derive(PartialEq)]
struct Terms {
    server: Server,
    sign_in: Option<String>,
}

impl Terms {
    fn of(ctx: &Context, connection: &Connection) -> Result<(Self, Known)> {
        let (values, mut server) =
            (credentials::Values::of(ctx, &connection.label)?, connection.file.server.clone());
        server
            .texts_mut()
            .try_for_each(|text| values.expand(text).map(|expanded| *text = expanded))?;
        let sign_in = credentials::sign_in(ctx, &connection.label).read()?;
        let sign_in = sign_in
            .filter(|sign_in| Some(&sign_in.url) == server.url.as_ref())
            .map(|sign_in| sign_in.id);
        let mut secrets = Known::default();
        secrets.extend(values.kept.into_values().chain(secret::split_off(&json!(server)).1));
        Ok((Self { server, sign_in }, secrets))
    }

    fn target(&self, ctx: &Context, label: &str) -> Target {
        let Server { command, args, env: given, url, headers, .. } = self.server.clone();
        if let Some(url) = url {
            return Target::Remote {
                url,
                headers,
                sign_in: self.sign_in.as_ref().map(|_| credentials::sign_in(ctx, label)),
            };
        }
        let mut env = crate::runtime::environment::for_outsider(ctx, "a connected app");
        given.into_iter().for_each(|(name, value)| env.set(&name, value));
        Target::Program {
            program: command.unwrap_or_default(),
            args,
            env,
            folder: super::folder(ctx),
        }
    }
}

pub struct Link {
    pub(super) client: Client,
    pub(super) secrets: Known,
    /// What the person approved.
    pub(super) server: Digest,
    label: String,
    terms: Terms,
    listed: Mutex<Option<(Timestamp, Arc<[Action]>)>>,
}

/// Records why a server did not answer, in words that hold no secret.
fn fault(
    store: &Store,
    label: &str,
    server: &Digest,
    secrets: &Known,
    error: anyhow::Error,
) -> anyhow::Error {
    let error = if error.is::<NeedsSignIn>() {
        error
    } else {
        anyhow::anyhow!(crate::text::one_line(&secrets.hide_values(&format!("{error:#}")), 400))
    };
    match actions::record(store, label, server, Err(&error)) {
        Ok(()) => error.context(Refusal(format!("{label} cannot be used"))),
        Err(error) => error,
    }
}

impl Link {
    /// Also notes what the server offers, or why it does not answer.
    pub fn open(
        ctx: &Context,
        store: &Store,
        connection: &Connection,
        on_news: Option<OnNews>,
    ) -> Result<Self> {
        let (label, server) = (&connection.label, request(ctx, connection).digest());
        if let Some(why) = connection.why_off() {
            refuse!("{label} is {why}");
        }
        require_approved(store, connection, &server)?;
        let (terms, secrets) = Terms::of(ctx, connection)
            .map_err(|error| fault(store, label, &server, &Known::default(), error))?;
        let has_key =
            terms.server.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let client = Client::connect(&terms.target(ctx, label), on_news, &false.into()).map_err(
            |error| {
                let error = if has_key && error.is::<NeedsSignIn>() {
                    anyhow::anyhow!("it refuses the key in the Authorization header")
                } else {
                    error
                };
                fault(store, label, &server, &secrets, error)
            },
        )?;
        let link =
            Self { client, secrets, server, label: label.clone(), terms, listed: Mutex::default() };
        link.actions(ctx, store).map(|_| link)
    }

    /// Whether it is still the line that the files call for.
    pub(super) fn is_current(&self, ctx: &Context, store: &Store, connection: &Connection) -> bool {
        !self.client.is_closed()
            && require_approved(store, connection, &self.server).is_ok()
            && Terms::of(ctx, connection).is_ok_and(|(terms, _)| terms == self.terms)
    }

    pub(super) fn is_same_account(&self, other: &Self) -> bool {
        self.server == other.server && self.terms == other.terms
    }

    pub(super) fn actions(&self, ctx: &Context, store: &Store) -> Result<Arc<[Action]>> {
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        let has_changed = self.client.have_tools_changed();
        listed.take_if(|(at, _)| has_changed || ctx.now().duration_since(*at).abs() >= FRESH);
        if let Some((_, actions)) = &*listed {
            return Ok(Arc::clone(actions));
        }
        let tools = self.client.tools().and_then(|tools| {
            anyhow::ensure!(tools.len() <= MOST_ACTIONS, "it has more than {MOST_ACTIONS} actions");
            Ok(tools)
        });
        let mut actions: Vec<_> =
            tools.map_err(|error| self.fault(store, error))?.into_iter().map(Action::of).collect();
        actions.sort_by(|a, b| a.name.cmp(&b.name));
        // With two of one name, the reviewed one might stand in for the other.
        if let Some([twice, _]) = actions.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(
                self.fault(store, anyhow::anyhow!("it has two actions called {}", twice.name))
            );
        }
        actions::record(store, &self.label, &self.server, Ok(&actions))?;
        Ok(Arc::clone(&listed.insert((ctx.now(), actions.into())).1))
    }

    pub(super) fn fault(&self, store: &Store, error: anyhow::Error) -> anyhow::Error {
        fault(store, &self.label, &self.server, &self.secrets, error)
    }
}

/// Asks each approved server that has not been asked yet what it offers. A fault shows in its state.
pub fn look_at_new(ctx: &Context, store: &Store) -> Result<()> {
    for connection in super::all(ctx) {
        if actions::seen(store, &connection.label, &request(ctx, &connection).digest())?.is_none() {
            let _ = Link::open(ctx, store, &connection, None);
        }
    }
    Ok(())
}
