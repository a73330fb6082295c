//! Talks to someone else's MCP server, a program or an address, in plain blocking calls.

mod child;
pub mod oauth;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use rmcp::model::{
    CallToolRequestParams, ClientConfig, Implementation, JsonObject, ProtocolVersion,
    ResourceUpdatedNotificationParam, ServerNotification, SubscribeRequestParams,
    SubscriptionFilter,
};
pub use rmcp::model::{CallToolResult, ContentBlock, Tool};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport as Http;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::{ClientHandler, RoleClient, ServiceError};

use crate::settings::Environment;

/// `npx` may have a package to fetch first.
const START_PATIENCE: Duration = Duration::from_secs(60);

/// Made on first use, so that no other command pays for it.
static RUNTIME: LazyLock<std::io::Result<tokio::runtime::Handle>> = LazyLock::new(|| {
    crate::web::choose_ciphers();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
});

fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T> {
    let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a thread: {error}"))?;
    let done = runtime.block_on(async { tokio::time::timeout(patience, work).await });
    done.map_err(|_| anyhow!("it gave no answer within {} seconds", patience.as_secs()))
}

pub enum Target {
    Program { program: String, args: Vec<String>, env: Environment, folder: PathBuf },
    Remote { url: String, headers: BTreeMap<String, String>, sign_in: Option<oauth::Kept> },
}

/// The server wants a sign-in, or a new one.
#[derive(Debug)]
pub struct NeedsSignIn;

impl fmt::Display for NeedsSignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it needs the person to sign in")
    }
}

impl std::error::Error for NeedsSignIn {}

pub enum CallError {
    /// The server turned it down.
    Refused(anyhow::Error),
    /// No answer came, so it may have run.
    Unconfirmed(anyhow::Error),
}

/// A resource has changed; with no URI, the list of them has.
pub type OnNews = Arc<dyn Fn(Option<String>) + Send + Sync>;

#[derive(Clone, Default)]
struct Ears {
    have_tools_changed: Arc<AtomicBool>,
    on_news: Option<OnNews>,
}

impl Ears {
    fn pass_on(&self, uri: Option<String>) {
        self.on_news.iter().for_each(|on_news| on_news(uri.clone()));
    }
}

impl ClientHandler for Ears {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            Default::default(),
            Implementation::new("dorkos", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.have_tools_changed.store(true, Ordering::SeqCst);
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.pass_on(None);
    }

    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.pass_on(Some(updated.uri));
    }
}

/// Dropping it hangs up, and ends a program with all that it started.
pub struct Client {
    service: RunningService<RoleClient, Ears>,
    has_stopped_listening: Arc<AtomicBool>,
    child: Option<child::Child>,
}

impl Client {
    /// It gives up as soon as `is_called_off`.
    pub fn connect(
        target: &Target,
        on_news: Option<OnNews>,
        is_called_off: &AtomicBool,
    ) -> Result<Self> {
        let ears = Ears { on_news, ..Ears::default() };
        let called_off = async || {
            while !is_called_off.load(Ordering::SeqCst) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let start = |mode| {
            within(START_PATIENCE, async {
                tokio::select! {
                    started = Self::start(target, ears.clone(), mode) => started,
                    () = called_off() => Err(anyhow!("it was stopped")),
                }
            })
        };
        // Most servers know only the handshake, and some of those fall silent on being asked anything before it.
        start(ClientLifecycleMode::Initialize)?.or_else(|error| {
            match (error.downcast_ref(), target) {
                (Some(ClientInitializeError::JsonRpcError(_)), _)
                | (Some(_), Target::Remote { .. }) => {
                    let preferred_versions = vec![ProtocolVersion::LATEST];
                    start(ClientLifecycleMode::Discover { preferred_versions })?
                        .map_err(|_| plainly(error))
                }
                _ => Err(error),
            }
        })
    }

    async fn start(target: &Target, ears: Ears, mode: ClientLifecycleMode) -> Result<Self> {
        let mut child = None;
        let started = match target {
            Target::Program { program, args, env, folder } => {
                let pipes =
                    child.insert(child::Child::spawn(program, args, env, folder)?).pipes()?;
                ears.serve_with_lifecycle(pipes, mode).await
            }
            Target::Remote { url, headers, sign_in } => {
                let headers: HashMap<_, _> = headers
                    .iter()
                    .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
                    .collect::<Result<_>>()
                    .context("a header cannot be sent")?;
                let config =
                    StreamableHttpClientTransportConfig::with_uri(&**url).custom_headers(headers);
                // A redirect would carry the headers to wherever it leads.
                let web = reqwest::Client::builder()
                    .redirect(reqwest::redirect::Policy::none())
                    .build()?;
                match sign_in {
                    Some(kept) => {
                        let web = AuthClient::new(web, kept.manager(url).await?);
                        ears.serve_with_lifecycle(Http::with_client(web, config), mode).await
                    }
                    None => ears.serve_with_lifecycle(Http::with_client(web, config), mode).await,
                }
            }
        };
        match (started, child) {
            (Ok(service), child) => {
                Ok(Self { service, has_stopped_listening: Arc::default(), child })
            }
            (Err(error), _) if error.is_authorization_required() => Err(NeedsSignIn.into()),
            (Err(error @ ClientInitializeError::JsonRpcError(_)), _) | (Err(error), None) => {
                Err(error.into())
            }
            (Err(_), Some(child)) => {
                Err(anyhow!("it did not start as an MCP server{}", child.last_words()))
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_transport_closed() || self.has_stopped_listening.load(Ordering::SeqCst)
    }

    /// Ends a program now, also under a call that is waiting for it.
    pub fn close(&self) {
        self.service.cancellation_token().cancel();
        self.child.iter().for_each(child::Child::end);
    }

    /// Why a program has gone, as far as it said.
    pub fn last_words(&self) -> String {
        self.child.as_ref().map(child::Child::last_words).unwrap_or_default()
    }

    /// Whether the server has said so since this was last asked.
    pub fn have_tools_changed(&self) -> bool {
        self.service.service().have_tools_changed.swap(false, Ordering::SeqCst)
    }

    pub fn tools(&self) -> Result<Vec<Tool>> {
        if self.service.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        within(START_PATIENCE, self.service.list_all_tools())?.map_err(failure)
    }

    /// Sends it once, and never again whatever comes of that.
    pub fn call(
        &self,
        tool: &str,
        input: JsonObject,
        patience: Duration,
    ) -> Result<CallToolResult, CallError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(input);
        match within(patience, self.service.peer().call_tool(request))
            .map_err(CallError::Unconfirmed)?
        {
            Ok(result) => Ok(result),
            Err(ServiceError::McpError(error)) => Err(CallError::Refused(anyhow!(error.message))),
            Err(error) => Err(match failure(error) {
                error if error.is::<NeedsSignIn>() => CallError::Refused(error),
                error => CallError::Unconfirmed(error),
            }),
        }
    }

    /// Asks for news of these resources, and of their list. Fails if the server sends no such news.
    pub fn subscribe(&self, uris: Vec<String>, of_list: bool) -> Result<()> {
        let server = self.service.peer_info().context("it has not said what it can do")?;
        let offered = server.capabilities.resources.clone().unwrap_or_default();
        anyhow::ensure!(
            uris.is_empty() || offered.subscribe == Some(true),
            "it sends no news of single resources"
        );
        anyhow::ensure!(
            !of_list || offered.list_changed == Some(true),
            "it sends no news of its list of resources"
        );
        if server.protocol_version < ProtocolVersion::NO_INITIALIZE {
            #[expect(deprecated, reason = "servers of earlier protocol versions know no other way")]
            let subscribe = |uri| {
                within(START_PATIENCE, self.service.subscribe(SubscribeRequestParams::new(uri)))?
                    .map_err(failure)
            };
            return uris.into_iter().try_for_each(subscribe);
        }
        let mut filter = SubscriptionFilter::new();
        (filter.resource_subscriptions, filter.resources_list_changed) =
            (Some(uris), Some(of_list));
        let (ears, has_stopped) =
            (self.service.service().clone(), Arc::clone(&self.has_stopped_listening));
        within(START_PATIENCE, async {
            let mut subscription = self.service.listen(filter).await.map_err(failure)?;
            tokio::spawn(async move {
                while let Ok(Some(news)) = subscription.next().await {
                    match news {
                        ServerNotification::ResourceUpdatedNotification(updated) => {
                            ears.pass_on(Some(updated.params.uri))
                        }
                        _ => ears.pass_on(None),
                    }
                }
                has_stopped.store(true, Ordering::SeqCst);
            });
            Ok(())
        })?
    }
}

fn failure(error: ServiceError) -> anyhow::Error {
    match error {
        ServiceError::TransportSend(error) => of_transport(&*error.error),
        other => other.into(),
    }
}

fn plainly(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => of_transport(&*error.error),
        _ => error,
    }
}

/// The innermost cause, since the outer ones name Rust types and an address that may hold a key.
fn of_transport(error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
    let innermost = |error: &(dyn std::error::Error + 'static)| {
        anyhow!("{}", anyhow::Chain::new(error).last().unwrap_or(error))
    };
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(error) if error.auth_challenge().is_some() => NeedsSignIn.into(),
        Some(StreamableHttpError::Client(error)) => innermost(error),
        _ => innermost(error),
    }
}
