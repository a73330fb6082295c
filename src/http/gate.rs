//! Says who is behind a request, or turns it away. `docs/remote.md` has the rules.

use std::net::IpAddr;

use anyhow::Result;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use base64::Engine;
use cookie::{Cookie, SameSite};
use subtle::ConstantTimeEq;

use super::peer::Peer;
use super::route::Rejection;
use crate::context::Context;
use crate::daemon::Handle;
use crate::policy::{Actor, Credential, login};
use crate::store::Store;
use crate::text::Digest;

/// The address at which the person's own proxy shows the console.
const PUBLIC_URL: &str = "DORKOS_PUBLIC_URL";
/// Any of these shows that a request from loopback was only passed on.
const OF_PROXIES: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

/// All of a request that the gate goes by.
#[derive(Clone)]
pub(super) struct Knock {
    pub method: Method,
    pub headers: HeaderMap,
    pub peer: Peer,
    pub is_tunnelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Local,
    Network,
    Proxy,
    Tunnel,
}

fn turn_away<T>(status: StatusCode, why: impl Into<String>) -> Result<T> {
    Err(Rejection(status, why.into()).into())
}

fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback_name(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || address_of(host).is_some_and(|address| address.is_loopback())
}

fn authority_of(url: &str) -> Option<Authority> {
    url.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some())?.into_parts().authority
}

/// Cookies are not kept apart by port, so each home folder has a name of its own.
fn cookie_name(ctx: &Context) -> String {
    format!("dorkos_{}", Digest::of(ctx.home.root().as_os_str().as_encoded_bytes()).short())
}

impl Knock {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn host(&self) -> Option<Authority> {
        self.header("host")?.parse().ok()
    }

    fn way(&self) -> Way {
        let is_passed_on = OF_PROXIES.iter().any(|name| self.headers.contains_key(*name));
        match () {
            () if self.is_tunnelled => Way::Tunnel,
            () if !self.peer.is_loopback() => Way::Network,
            () if is_passed_on
                || !self.host().is_some_and(|host| is_loopback_name(host.host())) =>
            {
                Way::Proxy
            }
            () => Way::Local,
        }
    }

    /// The address by which this request has reached us.
    pub(super) fn base_url(&self, ctx: &Context) -> String {
        let is_https = self.is_tunnelled || self.header("x-forwarded-proto") == Some("https");
        match ctx.env().get(PUBLIC_URL).filter(|_| self.way() == Way::Proxy) {
            Some(url) => url.trim_end_matches('/').into(),
            None => format!(
                "http{}://{}",
                if is_https { "s" } else { "" },
                self.host().map_or("localhost".into(), |host| host.to_string())
            ),
        }
    }

    /// What sign-ins are throttled by. What a proxy says of its client could be made up.
    pub(super) fn source(&self) -> String {
        match self.way() {
            Way::Local => "this machine".into(),
            Way::Network => self.peer.address.ip().to_canonical().to_string(),
            Way::Proxy => "a proxy".into(),
            Way::Tunnel => "the tunnel".into(),
        }
    }

    pub(super) fn session(&self, ctx: &Context) -> Option<String> {
        let (name, lines) = (
            cookie_name(ctx),
            self.headers.get_all("cookie").into_iter().flat_map(|line| line.to_str()),
        );
        lines
            .flat_map(Cookie::split_parse)
            .flatten()
            .find(|cookie| cookie.name() == name)
            .map(|cookie| cookie.value().into())
    }

    /// With no token, one that ends the session. Its age is the database's to judge.
    pub(super) fn cookie(&self, ctx: &Context, token: Option<String>) -> String {
        let is_https = self.header("origin").is_some_and(|origin| origin.starts_with("https://"));
        let age = cookie::time::Duration::days(if token.is_some() { 400 } else { 0 });
        let cookie = Cookie::build((cookie_name(ctx), token.unwrap_or_default()));
        cookie
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_https)
            .max_age(age)
            .to_string()
    }

    /// `None` is someone who may knock, and has yet to sign in.
    pub(super) fn admit(
        &self,
        ctx: &Context,
        store: &Store,
        daemon: &Handle,
    ) -> Result<Option<Actor>> {
        let way = self.way();
        self.check_host(ctx, daemon)?;
        self.check_origin(ctx)?;
        if way != Way::Local
            && let Some(why) = super::listen::why_closed(ctx, store)?
        {
            return turn_away(
                StatusCode::FORBIDDEN,
                format!("the console is closed to other devices, since {why}"),
            );
        }
        if let Some(token) =
            self.header("authorization").and_then(|value| value.strip_prefix("Bearer "))
        {
            let counts = |credential: &Credential| {
                way == Way::Local || matches!(credential, Credential::ApiKey(_))
            };
            return match Credential::of(store, token.trim())?.filter(counts) {
                Some(credential) => Ok(Some(Actor::Caller(credential))),
                None => turn_away(StatusCode::UNAUTHORIZED, "that key is not known"),
            };
        }
        if let Some(expected) = ctx.config().tunnel.auth.as_ref().filter(|_| way == Way::Tunnel) {
            let expected =
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(expected));
            if !bool::from(
                expected
                    .as_bytes()
                    .ct_eq(self.header("authorization").unwrap_or_default().as_bytes()),
            ) {
                return Err(super::route::NeedsBasicAuth.into());
            }
        }
        if !ctx.config().auth.enabled {
            return self.at_this_machine().map(Some);
        }
        let is_signed_in =
            self.session(ctx).map_or(Ok(false), |token| login::is_signed_in(ctx, store, &token))?;
        Ok(is_signed_in.then(|| self.in_browser()))
    }

    /// Who it is where there is no login to go by.
    pub(super) fn at_this_machine(&self) -> Result<Actor> {
        if self.way() != Way::Local || !self.peer.is_own_user() {
            return turn_away(
                StatusCode::FORBIDDEN,
                "without login, the console is only for the user who runs the daemon, at this machine",
            );
        }
        Ok(self.in_browser())
    }

    /// A browser names the page behind each change that it asks for. A program that does not, as
    /// an agent's `curl` would not, is not taken for the person.
    fn in_browser(&self) -> Actor {
        if self.method.is_safe() || self.headers.contains_key("origin") {
            Actor::Person
        } else {
            Actor::Caller(Credential::None)
        }
    }

    /// Another site can point its own name at this machine, but it cannot take one of these.
    fn check_host(&self, ctx: &Context, daemon: &Handle) -> Result<()> {
        let named = [ctx.env().get(PUBLIC_URL).map(Into::into), daemon.info().console.tunnel];
        let is_ours = |host: &str| {
            let machine = || sysinfo::System::host_name().unwrap_or_default();
            is_loopback_name(host)
                || address_of(host).is_some()
                || named
                    .iter()
                    .flatten()
                    .filter_map(|url| authority_of(url))
                    .any(|known| known.host().eq_ignore_ascii_case(host))
                || host
                    .trim_end_matches(".local")
                    .eq_ignore_ascii_case(machine().trim_end_matches(".local"))
        };
        if self.host().is_some_and(|host| is_ours(host.host())) {
            return Ok(());
        }
        turn_away(
            StatusCode::FORBIDDEN,
            format!("the console does not go by that host name; behind a proxy, set {PUBLIC_URL}"),
        )
    }

    fn check_origin(&self, ctx: &Context) -> Result<()> {
        let ours = [self.host(), ctx.env().get(PUBLIC_URL).and_then(authority_of)];
        let is_foreign = self.headers.contains_key("origin")
            && !self
                .header("origin")
                .and_then(authority_of)
                .is_some_and(|origin| ours.contains(&Some(origin)));
        // A link to the console may be followed from anywhere. Another port of localhost is `same-site`.
        let is_link =
            self.method == Method::GET && self.header("sec-fetch-dest") == Some("document");
        let is_embedded = self
            .header("sec-fetch-site")
            .is_some_and(|site| site != "same-origin" && site != "none")
            && !is_link;
        if is_foreign || is_embedded {
            turn_away(StatusCode::FORBIDDEN, "another site may not use the console")
        } else {
            Ok(())
        }
    }
}
