//! MCP's OAuth: signing in, keeping the tokens fresh in an owner-only file, and ending them.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use base64::Engine;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationRequest,
    AuthorizationSession, CredentialRefreshGuard, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use super::{NeedsSignIn, within};
use crate::diagnostic::refuse;
use crate::source::files::{self, Mode};
use crate::spec::connection::OAuth;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignIn {
    /// The tokens are sent to no other server.
    pub url: String,
    /// Tells this sign-in from the next, through every refresh.
    pub id: String,
    client_secret: Option<String>,
    revocation_endpoint: Option<String>,
    credentials: StoredCredentials,
}

/// The file that a sign-in is kept in, which several processes share.
#[derive(Clone)]
pub struct Kept(pub PathBuf);

impl Kept {
    pub fn read(&self) -> Result<Option<SignIn>> {
        files::read_json(&self.0)
    }

    pub fn write(&self, sign_in: &SignIn) -> Result<()> {
        files::write(&self.0, Mode::Private, &serde_json::to_string(sign_in)?).map(drop)
    }

    /// A refresh token may work only once, so one process at a time uses or moves it.
    pub fn lock(&self) -> std::io::Result<File> {
        let lock = File::create(self.0.with_extension("lock"))?;
        lock.lock().map(|()| lock)
    }

    pub(super) async fn manager(&self, url: &str) -> Result<AuthorizationManager> {
        let mut manager = AuthorizationManager::new_allowing_private_addresses(url).await?;
        manager.set_credential_store(self.clone());
        let (true, Some(sign_in)) = (manager.initialize_from_store().await?, self.read()?) else {
            return Err(NeedsSignIn.into());
        };
        if let Some(secret) = sign_in.client_secret {
            manager.configure_client(
                OAuthClientConfig::new(sign_in.credentials.client_id, url)
                    .with_client_secret(secret),
            )?;
        }
        Ok(manager)
    }
}

fn of_store(error: impl Into<anyhow::Error>) -> AuthError {
    AuthError::CredentialStoreError(format!("{:#}", error.into()))
}

#[async_trait::async_trait]
impl CredentialStore for Kept {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(of_store)?.map(|sign_in| sign_in.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let sign_in = self.read().map_err(of_store)?.ok_or(AuthError::AuthorizationRequired)?;
        self.write(&SignIn { credentials, ..sign_in }).map_err(of_store)
    }

    /// The tokens stay, so that they can still be revoked.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let kept = self.clone();
        let lock = tokio::task::spawn_blocking(move || kept.lock()).await.map_err(of_store)?;
        Ok(Some(CredentialRefreshGuard::new(lock.map_err(of_store)?)))
    }
}

/// A sign-in that waits for the person's browser to come back.
pub struct Pending {
    url: String,
    session: AuthorizationSession,
    tokens: InMemoryCredentialStore,
    client_secret: Option<String>,
    revocation_endpoint: Option<String>,
}

impl Pending {
    pub fn begin(url: &str, client: &OAuth, redirect: &str) -> Result<Self> {
        within(PATIENCE, async {
            let (mut manager, tokens) = (
                AuthorizationManager::new_allowing_private_addresses(url).await?,
                InMemoryCredentialStore::new(),
            );
            manager.set_credential_store(tokens.clone());
            let metadata = manager.resolve_metadata().await?.metadata;
            let revocation_endpoint = metadata
                .additional_fields
                .get("revocation_endpoint")
                .and_then(|url| Some(url.as_str()?.to_owned()));
            manager.set_metadata(metadata);
            let scopes = if client.scopes.is_empty() {
                manager.select_scopes(None, &[])
            } else {
                client.scopes.clone()
            };
            let (id, client_secret) = match &client.client_id {
                Some(id) => (id.clone(), client.client_secret.clone()),
                None => {
                    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                    let registered = manager.register_client("dorkos", redirect, &scopes).await;
                    let registered = registered.context("it registers no client by itself; if it takes a key, send that in a header, and otherwise give `oauth.clientId`")?;
                    (registered.client_id, registered.client_secret)
                }
            };
            let mut request = AuthorizationRequest::new(redirect)
                .with_preregistered_client(id)
                .with_scopes(scopes);
            request.client_secret = client_secret.clone();
            let session =
                AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
            anyhow::ensure!(
                ["https://", "http://"].iter().any(|start| session.auth_url.starts_with(start)),
                "its sign-in page is no web page"
            );
            Ok(Self { url: url.into(), session, tokens, client_secret, revocation_endpoint })
        })?
    }

    /// The page at which the person signs in.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Whether a browser that comes back to this address comes from this sign-in.
    pub fn is_answered_by(&self, address: &str) -> bool {
        parameter(address, "state")
            .is_some_and(|state| Some(state) == parameter(self.page(), "state"))
    }

    pub fn finish(self, address: &str) -> Result<SignIn> {
        if AuthorizationCallback::from_redirect_url(address).is_err() {
            let why = parameter(address, "error_description").or(parameter(address, "error"));
            refuse!(
                "the service did not sign you in: {}",
                why.as_deref().unwrap_or("it sent no code")
            );
        }
        let Self { url, session, tokens, client_secret, revocation_endpoint } = self;
        within(PATIENCE, async {
            session.handle_callback_url(address).await?;
            let credentials = tokens.load().await?.context("the service sent no token")?;
            Ok(SignIn {
                url,
                id: ulid::Ulid::generate().to_string(),
                client_secret,
                revocation_endpoint,
                credentials,
            })
        })?
    }
}

fn parameter(address: &str, name: &str) -> Option<String> {
    let address = reqwest::Url::parse(address).ok()?;
    address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

pub enum Revocation {
    Done,
    TryAgain(anyhow::Error),
    Impossible(String),
}

impl SignIn {
    /// As RFC 7009 has it: the refresh token first, which usually ends the other too.
    pub fn revoke(&self) -> Revocation {
        let Some(endpoint) = &self.revocation_endpoint else {
            return Revocation::Impossible("the service has no way to be asked".into());
        };
        let agent: ureq::Agent = crate::web::client()
            .max_redirects(0)
            .timeout_global(Some(Duration::from_secs(10)))
            .build()
            .into();
        let (tokens, client) =
            (serde_json::json!(self.credentials.token_response), &*self.credentials.client_id);
        for kind in ["refresh_token", "access_token"] {
            let Some(token) = tokens[kind].as_str() else { continue };
            let (mut request, form) = (
                agent.post(endpoint),
                [("token", token), ("token_type_hint", kind), ("client_id", client)],
            );
            let mut sent = request.send_form(
                form.into_iter()
                    .chain(self.client_secret.as_deref().map(|secret| ("client_secret", secret))),
            );
            // A service takes a client's secret in the form or in a header.
            if let Some(secret) = self
                .client_secret
                .as_ref()
                .filter(|_| sent.as_ref().is_ok_and(|answer| answer.status().is_client_error()))
            {
                let pair =
                    base64::engine::general_purpose::STANDARD.encode(format!("{client}:{secret}"));
                request = agent.post(endpoint).header("authorization", format!("Basic {pair}"));
                sent = request.send_form(form);
            }
            match sent.map(|answer| answer.status().as_u16()) {
                Ok(200..300) => {}
                // Not every service revokes access tokens, which soon end by themselves.
                Ok(400) if kind == "access_token" && tokens["refresh_token"].is_string() => {}
                Ok(status @ (408 | 429 | 500..)) => {
                    return Revocation::TryAgain(anyhow!("the service answered HTTP {status}"));
                }
                Ok(status) => {
                    return Revocation::Impossible(format!("the service answered HTTP {status}"));
                }
                Err(error) => return Revocation::TryAgain(error.into()),
            }
        }
        Revocation::Done
    }

    pub fn is_of_same_client(&self, other: &Self) -> bool {
        self.url == other.url && self.credentials.client_id == other.credentials.client_id
    }

    /// The service's own site.
    pub fn site(&self) -> String {
        let address = self.credentials.issuer.as_deref().unwrap_or(&self.url);
        reqwest::Url::parse(address)
            .map(|url| url.origin().ascii_serialization())
            .unwrap_or_default()
    }
}
