//! The Unix socket in the home folder: one JSON line in, one JSON line out.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use super::{Event, Handle};
use crate::context::Home;
use crate::extensions::tools::Use;
use crate::reconcile::Report;
use crate::source::Scope;

const SOCKET: &str = "daemon.sock";

/// No request carries authority: each only asks the daemon to look again, or to let an idle agent go.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Request {
    Info,
    /// Make a full pass now.
    Apply,
    /// The person approved or denied something.
    Decided,
    /// A run was queued.
    Queued,
    /// A terminal wants this chat.
    HandOver(i64),
}

/// What is sent over the socket. Any process of the person's could start an extension's program itself.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Request(Request),
    Extension(Use),
}

const LONGEST_LINE: u64 = 32 << 20;

pub type Reply = Result<Report, String>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub pid: u32,
    pub projects: Vec<PathBuf>,
    pub scheduler_enabled: bool,
    /// Whether some folders could not be watched.
    pub polling: bool,
    /// Why the daemon finds no agent CLI.
    pub no_agent: Option<String>,
    #[serde(default)]
    pub console: Addresses,
}

/// Where the console is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Addresses {
    pub url: Option<String>,
    /// The address that it listens on beyond this machine.
    pub network: Option<String>,
    pub tunnel: Option<String>,
    /// Why it is not where the settings want it.
    pub fault: Option<String>,
}

impl Info {
    pub fn watches(&self, scope: &Scope) -> bool {
        !scope.is_project() || self.projects.iter().any(|root| root == scope.root())
    }
}

/// What the running daemon says of itself; `None` if there is none.
pub fn info(home: &Home) -> Option<Info> {
    call(home, Request::Info, Duration::from_secs(5)).ok()
}

pub fn ask(home: &Home, request: Request) -> Result<Report> {
    call::<Reply>(home, request, Duration::from_secs(120))
        .context("the daemon did not answer")?
        .map_err(|error| anyhow!(error))
}

/// Asks the daemon, which runs the extensions.
pub fn use_extension<T: DeserializeOwned>(home: &Home, asked: Use) -> Result<T> {
    let answer = call::<Result<T, String>>(home, asked, Duration::from_mins(6));
    answer
        .context("an extension's tools need the daemon, which did not answer")?
        .map_err(|error| anyhow!(error))
}

/// For a process that has recorded something, and whose caller `is_waiting` for what comes of it.
pub struct Outside<'a> {
    pub home: &'a Home,
    pub is_waiting: &'a dyn Fn() -> bool,
}

impl crate::connections::Door for Outside<'_> {
    fn announce(&self) -> bool {
        call::<Reply>(self.home, Request::Queued, Duration::from_secs(10)).is_ok()
    }

    fn wait(&self) -> bool {
        std::thread::sleep(Duration::from_millis(50));
        (self.is_waiting)()
    }
}

fn call<T: DeserializeOwned>(
    home: &Home,
    request: impl Serialize,
    patience: Duration,
) -> Result<T> {
    let mut stream = at_socket(home, |path| UnixStream::connect(path))?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(format!("{}\n", json!(request)).as_bytes())?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// A socket's path may have only about a hundred bytes, so a deep home folder is reached through
/// an open handle.
fn at_socket<T>(home: &Home, open: impl FnOnce(&Path) -> std::io::Result<T>) -> std::io::Result<T> {
    let path = home.root().join(SOCKET);
    if path.as_os_str().len() < 100 || !cfg!(target_os = "linux") {
        return open(&path);
    }
    let folder = File::open(home.root())?;
    open(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).as_ref())
}

/// Removes the socket when dropped.
pub(super) struct Socket(PathBuf);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Starts answering requests. The caller must hold the home folder's lock.
pub(super) fn serve(daemon: Handle) -> Result<Socket> {
    let home = &daemon.ctx().home;
    let socket = Socket(home.root().join(SOCKET));
    let _ = fs::remove_file(&socket.0);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let listener = at_socket(home, |path| tokio::net::UnixListener::bind(path))
        .with_context(|| format!("cannot listen on {}", socket.0.display()))?;
    fs::set_permissions(&socket.0, fs::Permissions::from_mode(0o600))?;
    drop(entered);
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(answer(stream, daemon.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        })
    });
    Ok(socket)
}

async fn answer(mut stream: tokio::net::UnixStream, daemon: Handle) -> Option<()> {
    let mut line = String::new();
    tokio::io::BufReader::new((&mut stream).take(LONGEST_LINE)).read_line(&mut line).await.ok()?;
    let reply = match serde_json::from_str(&line).ok()? {
        // Answered here, so that `status` works during a long pass.
        Line::Request(Request::Info) => json!(daemon.info()),
        Line::Extension(asked) => {
            let answered =
                tokio::task::spawn_blocking(move || daemon.use_extension(asked)).await.ok()?;
            json!(answered.map_err(|error| format!("{error:#}")))
        }
        Line::Request(request) => {
            let (sender, reply) = tokio::sync::oneshot::channel();
            daemon.events.send(Event::Asked(request, sender)).ok()?;
            json!(reply.await.ok()?)
        }
    };
    stream.write_all(format!("{reply}\n").as_bytes()).await.ok()
}
