//! Keeps the console listening where the settings want it, as far as the login allows.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context as _, Result};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::peer::Peer;
use super::route;
use super::tunnel::Tunnel;
use crate::context::Context;
use crate::daemon::Handle;
use crate::daemon::control::Addresses;
use crate::diagnostic::refuse;
use crate::policy::login;
use crate::settings::Origin;
use crate::spec::config;
use crate::store::Store;

/// Gives the address to listen on, in place of `server.lanAccess`.
const HOST_VARIABLE: &str = "DORKOS_HOST";

#[derive(Clone, PartialEq)]
struct Wanted {
    port: u16,
    /// The address beyond loopback.
    network: Option<IpAddr>,
    tunnel: Option<config::Tunnel>,
    /// Why those two are left out although the settings ask for one.
    refusal: Option<String>,
}

/// Why no other device may reach the console, if none may.
pub(super) fn why_closed(ctx: &Context, store: &Store) -> Result<Option<&'static str>> {
    Ok(if !ctx.config().remote_access.enabled {
        Some("remoteAccess.enabled is false")
    } else {
        (!login::is_on(ctx, store)?)
            .then_some("login is not on with an owner; run `dorkos auth enable`")
    })
}

fn network_address(ctx: &Context) -> Result<Option<IpAddr>> {
    let address =
        match ctx.env().get(HOST_VARIABLE) {
            None => ctx.config().server.lan_access.then_some(Ipv4Addr::UNSPECIFIED.into()),
            Some("localhost") => None,
            Some(host) => Some(host.parse().with_context(|| {
                format!("{HOST_VARIABLE} must be an IP address, but is `{host}`")
            })?),
        };
    Ok(address.filter(|address: &IpAddr| !address.is_loopback()))
}

impl Wanted {
    fn of(ctx: &Context) -> Self {
        let (config, network) = (ctx.config(), network_address(ctx));
        let closed = Self { port: config.server.port, network: None, tunnel: None, refusal: None };
        let tunnel = Some(config.tunnel.clone()).filter(|tunnel| tunnel.enabled);
        let open = network.and_then(|network| {
            if (network.is_some() || tunnel.is_some())
                && let Some(why) = why_closed(ctx, &Store::open(ctx)?)?
            {
                refuse!("it stays closed to other devices, since {why}");
            }
            Ok(Self { network, tunnel, ..closed.clone() })
        });
        open.unwrap_or_else(|error| Self { refusal: Some(format!("{error:#}")), ..closed })
    }
}

/// A flag that cannot be followed stops the start. A setting only keeps the console closed, since
/// the schedules must run all the same.
pub fn check_start(ctx: &Context) -> Result<()> {
    match (ctx.settings.origin("/tunnel/enabled"), Wanted::of(ctx).refusal) {
        (Origin::Flag(flag), Some(refusal)) => refuse!("{flag} cannot open the console: {refusal}"),
        _ => Ok(()),
    }
}

pub(super) struct Listeners {
    daemon: Handle,
    followed: Option<Wanted>,
    /// The port that was asked for, and the one that was free.
    port: Option<(u16, u16)>,
    serving: JoinSet<()>,
    tunnel: Option<Tunnel>,
}

impl Listeners {
    pub(super) fn new(daemon: Handle) -> Self {
        Self { daemon, followed: None, port: None, serving: JoinSet::new(), tunnel: None }
    }

    pub(super) async fn keep_following(&mut self) {
        let mut changes = self.daemon.changes();
        while changes.changed().await.is_ok() {
            self.follow(&self.daemon.ctx()).await;
        }
    }

    pub(super) async fn follow(&mut self, ctx: &Context) {
        let wanted = Wanted::of(ctx);
        if self.followed.replace(wanted.clone()).as_ref() == Some(&wanted) {
            return;
        }
        self.tunnel = None;
        self.serving.shutdown().await;
        let mut addresses = Addresses { fault: wanted.refusal.clone(), ..Addresses::default() };
        if let Err(error) = self.listen(&wanted, &mut addresses).await {
            addresses.fault = Some(format!("{error:#}"));
        }
        addresses
            .url
            .iter()
            .chain(&addresses.network)
            .for_each(|url| info!("the console is at {url}"));
        addresses.fault.iter().for_each(|fault| warn!("the console: {fault}"));
        self.daemon.set_console(|published| *published = addresses);
        if let Some(settings) = &wanted.tunnel {
            // A port of its own tells what came through the tunnel, whatever its headers say.
            let opened = self.serve((Ipv4Addr::LOCALHOST, 0).into(), true).await;
            self.tunnel = Tunnel::open(ctx, settings, opened, self.daemon.clone());
        }
    }

    async fn listen(&mut self, wanted: &Wanted, addresses: &mut Addresses) -> Result<()> {
        let first =
            wanted.network.filter(IpAddr::is_unspecified).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let earlier = self.port.filter(|(asked, _)| *asked == wanted.port).map(|(_, free)| free);
        let port = match self.serve((first, earlier.unwrap_or(wanted.port)).into(), false).await {
            Ok(port) => port,
            Err(_) => self.serve((first, 0).into(), false).await?,
        };
        self.port = Some((wanted.port, port));
        addresses.url = Some(format!("http://localhost:{port}"));
        addresses.fault = addresses.fault.take().or((port != wanted.port)
            .then(|| format!("port {} is taken or not allowed, so it is on {port}", wanted.port)));
        // `localhost` may be tried here first, and a machine without IPv6 has no such address.
        let _ = self.serve((Ipv6Addr::LOCALHOST, port).into(), false).await;
        if let Some(network) = wanted.network {
            if network != first {
                self.serve((network, port).into(), false).await?;
            }
            addresses.network = Some(format!("http://{}", SocketAddr::from((network, port))));
        }
        Ok(())
    }

    /// Returns the port.
    async fn serve(&mut self, address: SocketAddr, is_tunnel: bool) -> Result<u16> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let port = listener.local_addr()?.port();
        let service = route::router(self.daemon.clone(), is_tunnel)
            .into_make_service_with_connect_info::<Peer>();
        self.serving.spawn(async move { _ = axum::serve(listener, service).await });
        Ok(port)
    }
}
