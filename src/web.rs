//! What all our requests to other services have in common.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub fn choose_ciphers() {
    // It fails only if it has been done before.
    #[expect(deprecated, reason = "its successor adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Trusts the system's certificates, gives up after a while, and leaves every status to the caller.
pub fn client() -> ConfigBuilder<AgentScope> {
    choose_ciphers();
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(30)))
        .user_agent(concat!("dorkos/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
}

/// Whether nobody on the way could read what is sent there.
pub fn is_private(url: &str) -> bool {
    url.parse::<ureq::http::Uri>().is_ok_and(|uri| match (uri.scheme_str(), uri.host()) {
        (Some("https"), Some(_)) => true,
        (Some("http"), Some(host)) => ["localhost", "127.0.0.1", "[::1]"].contains(&host),
        _ => false,
    })
}

/// Returns the status, and the answer or null. It follows no redirect, which would be sent the token.
pub fn post_json(
    url: &str,
    token: Option<&str>,
    body: &serde_json::Value,
) -> anyhow::Result<(u16, serde_json::Value)> {
    anyhow::ensure!(is_private(url), "{url} is no https:// address");
    let request = ureq::Agent::from(client().max_redirects(0).build())
        .post(url)
        .content_type("application/json");
    let request = token
        .into_iter()
        .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")));
    let mut answer = request.send(body.to_string())?;
    Ok((
        answer.status().as_u16(),
        serde_json::from_slice(&answer.body_mut().read_to_vec()?).unwrap_or_default(),
    ))
}
