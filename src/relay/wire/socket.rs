//! A WebSocket that trusts the system's certificates, and notices when its peer has gone silent.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use rustls_platform_verifier::ConfigVerifierExt;
use tungstenite::{Error, Message, WebSocket};

const TIMEOUT: Duration = Duration::from_secs(15);

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub(super) struct Socket {
    socket: WebSocket<Box<dyn Stream>>,
    is_pinged: bool,
}

pub(super) enum Heard {
    Text(String),
    Nothing,
}

impl Socket {
    /// No error repeats the address, which has a ticket in it.
    pub(super) fn open(url: &str, may_be_plain: bool) -> Result<Self> {
        let uri: tungstenite::http::Uri =
            url.parse().ok().context("the socket's address is malformed")?;
        let (host, is_secure) = (uri.host().unwrap_or_default(), uri.scheme_str() == Some("wss"));
        if !is_secure && !may_be_plain {
            bail!("the socket's address is not a wss:// one");
        }
        let mut addresses = (host, uri.port_u16().unwrap_or(443)).to_socket_addrs()?;
        let tcp = addresses.find_map(|address| TcpStream::connect_timeout(&address, TIMEOUT).ok());
        let tcp = tcp.with_context(|| format!("{host} cannot be reached"))?;
        tcp.set_read_timeout(Some(TIMEOUT))?;
        tcp.set_write_timeout(Some(TIMEOUT))?;
        let stream: Box<dyn Stream> = if is_secure {
            let config = Arc::new(rustls::ClientConfig::with_platform_verifier()?);
            let connection = rustls::ClientConnection::new(config, host.to_owned().try_into()?)?;
            Box::new(rustls::StreamOwned::new(connection, tcp))
        } else {
            Box::new(tcp)
        };
        let (socket, _) = tungstenite::client(&uri, stream)
            .map_err(|error| anyhow!("the socket did not open: {error}"))?;
        Ok(Self { socket, is_pinged: false })
    }

    /// Returns within a timeout, whether or not anything came.
    pub(super) fn read(&mut self) -> Result<Heard> {
        let (read, was_pinged) = (self.socket.read(), std::mem::take(&mut self.is_pinged));
        match read {
            Ok(Message::Text(text)) => return Ok(Heard::Text(text.as_str().into())),
            Ok(_) => {}
            Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => {}
            Err(Error::Io(error))
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) =>
            {
                if was_pinged {
                    bail!("the socket has gone silent");
                }
                self.is_pinged = true;
                self.socket.send(Message::Ping(Default::default()))?;
            }
            Err(error) => bail!("the socket was lost: {error}"),
        }
        Ok(Heard::Nothing)
    }

    pub(super) fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.socket.send(Message::text(text))?)
    }
}
