//! `connection add` and `connect`: from a server to a signed-in account with reviewed actions.

use std::io::IsTerminal;
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;

use crate::cli::output::Output;
use crate::cli::servers::ServerArgs;
use crate::cli::{Exit, Session};
use crate::connections::edit::{self, Change, NewConnection};
use crate::connections::link::{self, Link};
use crate::connections::{Connection, actions, listing};
use crate::daemon::control::Request;
use crate::mcp_client::NeedsSignIn;
use crate::policy::approval::{self, Verdict};
use crate::reconcile::inbox;
use crate::spec::connection::OAuth;
use crate::store::Store;

const SIGN_IN_PATIENCE: Duration = Duration::from_mins(10);

#[derive(Args)]
pub(in crate::cli) struct ConnectArgs {
    /// What tells this account from your others, such as `work-mail`
    label: String,
    /// Approve its server and its actions as they are listed, without being asked
    #[arg(long, short)]
    yes: bool,
    /// Sign in even if the server does not ask for it
    #[arg(long)]
    sign_in: bool,
}

#[derive(Args)]
pub(in crate::cli) struct AddArgs {
    #[command(flatten)]
    connect: ConnectArgs,
    /// The app that it is an account of; with no server given, one from `dorkos connection apps` [default: the label]
    #[arg(long)]
    app: Option<String>,
    /// The OAuth client that you registered, if the service registers none by itself
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Read that client's secret from stdin
    #[arg(long, requires = "client_id")]
    client_secret: bool,
    /// The port of that client's redirect, http://127.0.0.1:PORT/callback
    #[arg(long, value_name = "PORT")]
    redirect_port: Option<u16>,
    /// A scope to ask for [default: those that the server names]
    #[arg(long)]
    scope: Vec<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn add(
    session: &Session,
    out: &mut Output,
    store: &Store,
    args: AddArgs,
) -> Result<Exit> {
    let (ctx, label) = (session.ctx()?, args.connect.label.clone());
    let mut new = match args.server.server()? {
        Some(server) => NewConnection { label, app: args.app, server, ..NewConnection::default() },
        None => NewConnection::of_offer(
            label.clone(),
            edit::offer(ctx, args.app.as_ref().unwrap_or(&label))?,
        ),
    };
    // It is started in another folder than this one.
    let is_path = |word: &str| [".", ".."].contains(&word) || word.contains(['/', '.']);
    for word in new.server.command.iter_mut().chain(&mut new.server.args) {
        if is_path(word)
            && std::path::Path::new(word).is_relative()
            && let Ok(whole) = std::fs::canonicalize(&*word)
        {
            let in_place = std::path::absolute(&*word).ok().filter(|path| path.is_file());
            *word = in_place.unwrap_or(whole).to_string_lossy().into();
        }
    }
    let client_secret = args
        .client_secret
        .then(|| crate::cli::relay::read_secret("the client's secret"))
        .transpose()?;
    let oauth = OAuth {
        client_id: args.client_id,
        client_secret,
        scopes: args.scope,
        redirect_port: args.redirect_port,
    };
    new.oauth = Some(oauth).filter(|oauth| *oauth != OAuth::default());
    let added = edit::add(ctx, store, session.actor, new)?;
    if !out.is_json() {
        let kept = Some(added.secret_names().join(", ")).filter(|names| !names.is_empty());
        out.line(format_args!(
            "Wrote {}. Kept out of it, as secrets: {}.",
            added.path.display(),
            kept.as_deref().unwrap_or("nothing")
        ));
    }
    connect(session, out, store, &args.connect).inspect_err(|_| {
        out.warning(format_args!("`dorkos connection connect {}` tries again", added.label))
    })
}

/// Shows it, and returns whether it was approved.
fn put_to_person(
    session: &Session,
    out: &mut Output,
    store: &Store,
    request: &approval::Request,
    is_yes: bool,
) -> Result<bool> {
    if !out.is_json() {
        crate::cli::inbox::show(out, &inbox::entry(store, request)?);
    }
    let is_approved = is_yes || (session.can_ask(out) && out.confirm("Approve that?")?);
    is_approved
        .then(|| approval::decide(session.ctx()?, store, session.actor, request, Verdict::Approved))
        .transpose()
        .map(|_| is_approved)
}

pub(super) fn connect(
    session: &Session,
    out: &mut Output,
    store: &Store,
    args: &ConnectArgs,
) -> Result<Exit> {
    let (ctx, actor, label) = (session.ctx()?, session.actor, &args.label);
    if Connection::open(ctx, label)?.file.disconnected {
        edit::change(ctx, store, actor, label, None, Change::Reconnect)?;
    }
    let connection = Connection::open(ctx, label)?;
    let server = link::request(ctx, &connection);
    if link::verdict(store, &server)? != Some(Verdict::Approved) {
        put_to_person(session, out, store, &server, args.yes)?;
    }
    let look = || Link::open(ctx, store, &connection, None).map(drop);
    match look() {
        Err(error) if !error.is::<NeedsSignIn>() && !args.sign_in => return Err(error),
        Ok(()) if !args.sign_in => {}
        _ => sign_in(session, out, store, &connection).and_then(|()| look())?,
    }
    let review = actions::review(store, &connection, &link::request(ctx, &connection).digest())?;
    let is_new =
        listing::detail(ctx, store, label)?.actions.iter().any(|action| !action.is_reviewed);
    let mut waiting = None;
    if let Some((request, _)) = review.filter(|_| is_new) {
        waiting = (!put_to_person(session, out, store, &request, args.yes)?).then(|| request.id());
    }
    session.tell_daemon(Request::Queued)?;
    let row = listing::detail(ctx, store, label)?.row;
    out.answer(&row, |out| {
        match waiting {
            Some(id) => out.line(format_args!("{label} answers, and no agent can use those actions until you run `dorkos approve {id}`.")),
            None => out.line(format_args!("{label} is connected.")),
        }
        if row.agents.is_empty() {
            out.line(format_args!(
                "No agent has access. Give some with `dorkos connection grant {label} AGENT read`."
            ));
        }
    });
    Ok(Exit::Fine)
}

fn sign_in(
    session: &Session,
    out: &mut Output,
    store: &Store,
    connection: &Connection,
) -> Result<()> {
    let (ctx, port) = (
        session.ctx()?,
        connection.file.oauth.as_ref().and_then(|oauth| oauth.redirect_port).unwrap_or(0),
    );
    let listener = TcpListener::bind(("127.0.0.1", port))
        .with_context(|| format!("cannot listen on port {port}"))?;
    let origin = format!("http://{}", listener.local_addr()?);
    let pending =
        connection.begin_sign_in(ctx, store, session.actor, &format!("{origin}/callback"))?;
    out.aside(format_args!("Sign in at this page:\n\n  {}\n", pending.page()));
    let (sender, mut addresses) = tokio::sync::mpsc::unbounded_channel();
    if std::io::stdin().is_terminal() {
        crate::notice::open_browser(ctx, pending.page());
    }
    let app = axum::Router::new().route(
        "/callback",
        axum::routing::get(async move |uri: axum::http::Uri| {
            let _ = sender.send(format!("{origin}{uri}"));
            "You can close this page, and go back to the terminal."
        }),
    );
    listener.set_nonblocking(true)?;
    let address =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::spawn(
                axum::serve(tokio::net::TcpListener::from_std(listener)?, app).into_future(),
            );
            let answered = async {
                let address = loop {
                    match addresses.recv().await {
                        Some(address) if !pending.is_answered_by(&address) => {}
                        other => break other,
                    }
                };
                // For the page to be sent.
                tokio::time::sleep(Duration::from_millis(50)).await;
                address
            };
            tokio::time::timeout(SIGN_IN_PATIENCE, answered)
                .await
                .ok()
                .flatten()
                .context("nobody signed in within ten minutes")
        })?;
    connection.finish_sign_in(ctx, store, session.actor, pending, &address)
}
