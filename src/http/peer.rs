//! The other end of a connection.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::TcpListener;

#[derive(Clone)]
pub(super) struct Peer {
    pub address: SocketAddr,
    our_port: u16,
    is_own_user: Arc<OnceLock<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Otherwise each small event would wait for the last one's acknowledgement.
        let _ = stream.io().set_nodelay(true);
        let our_port = stream.io().local_addr().map_or(0, |address| address.port());
        Self { address: *stream.remote_addr(), our_port, is_own_user: Arc::default() }
    }
}

impl Peer {
    pub(super) fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    /// Whether a loopback peer runs as we do, or as root. Only Linux tells; elsewhere any user passes.
    pub(super) fn is_own_user(&self) -> bool {
        *self.is_own_user.get_or_init(|| {
            let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"];
            tables.rotate_left(usize::from(self.address.is_ipv6()));
            let owner = || {
                tables.iter().find_map(|table| {
                    owner_in(
                        &std::fs::read_to_string(table).ok()?,
                        self.address.port(),
                        self.our_port,
                    )
                })
            };
            !cfg!(target_os = "linux")
                || owner()
                    .is_some_and(|user| user == 0 || user == rustix::process::getuid().as_raw())
        })
    }
}

/// The user of the established socket from one port to another, by proc_net_tcp(5). A closed one
/// would be listed as root's.
fn owner_in(table: &str, from: u16, to: u16) -> Option<u32> {
    const ESTABLISHED: &str = "01";
    let (from, to) = (format!(":{from:04X}"), format!(":{to:04X}"));
    let owners =
        table.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, remote, ESTABLISHED, _, _, _, user, ..]
                if local.ends_with(&from) && remote.ends_with(&to) =>
            {
                user.parse().ok()
            }
            _ => None,
        });
    // Two loopback addresses can use the same port at once, and then it is nobody's for certain.
    owners.reduce(|first, other| if first == other { first } else { u32::MAX })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_its_users_only_while_it_is_open_and_unambiguous() {
        let line = |from: &str, state: &str, user: u32| {
            format!(
                "  1: {from} 0100007F:1092 {state} 00000000:00000000 00:00000000 00000000 {user} 0 1 1\n"
            )
        };
        let open = line("0100007F:9C40", "01", 1001);
        assert_eq!(owner_in(&open, 40_000, 4242), Some(1001));
        assert_eq!(owner_in(&open, 40_001, 4242), None);
        assert_eq!(owner_in(&line("0100007F:9C40", "06", 0), 40_000, 4242), None);
        assert_eq!(
            owner_in(&(line("0200007F:9C40", "01", 0) + &open), 40_000, 4242),
            Some(u32::MAX)
        );
    }
}
