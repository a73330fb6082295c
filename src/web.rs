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
