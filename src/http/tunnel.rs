//! Runs the person's `ngrok` for as long as the tunnel is wanted.

use std::process::{Command, Stdio};
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

use crate::context::Context;
use crate::daemon::Handle;
use crate::policy::RUN_TOKEN;
use crate::runtime::process::{self, Process, Read};
use crate::spec::config;
use crate::text::{Digest, one_line};

const RETRY: Duration = Duration::from_secs(30);

/// Ends ngrok when dropped.
pub(super) struct Tunnel {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Tunnel {
    /// What becomes of it is told to the log, and to whoever asks the daemon.
    pub(super) fn open(
        ctx: &Context,
        settings: &config::Tunnel,
        port: Result<u16>,
        daemon: Handle,
    ) -> Option<Self> {
        let (ctx, settings, (stop, stopped)) = (ctx.clone(), settings.clone(), mpsc::channel());
        let port = port.inspect_err(|error| report(&ctx, &daemon, error)).ok()?;
        let keep_open = move || {
            while let Err(error) = run(&ctx, &settings, port, &daemon, &stopped) {
                report(&ctx, &daemon, &error);
                if stopped.recv_timeout(RETRY) != Err(mpsc::RecvTimeoutError::Timeout) {
                    break;
                }
            }
        };
        Some(Self { stop: Some(stop), thread: Some(std::thread::spawn(keep_open)) })
    }
}

fn report(ctx: &Context, daemon: &Handle, error: &anyhow::Error) {
    let fault =
        one_line(&ctx.settings.secrets().hide_all(&format!("the tunnel is down: {error:#}")), 400);
    if daemon.info().console.fault.as_ref() != Some(&fault) {
        tracing::warn!("{fault}");
    }
    daemon.set_console(|console| (console.tunnel, console.fault) = (None, Some(fault)));
}

/// Returns `Ok` only when it is told to stop.
fn run(
    ctx: &Context,
    settings: &config::Tunnel,
    port: u16,
    daemon: &Handle,
    stopped: &mpsc::Receiver<()>,
) -> Result<()> {
    let program = ctx
        .env()
        .find_program("ngrok")
        .context("ngrok is not on PATH; install it from ngrok.com")?;
    // The same for each start, so that one which a killed daemon left behind is ended.
    let mark =
        format!("tunnel-{}", Digest::of(ctx.home.root().as_os_str().as_encoded_bytes()).short());
    process::end_marked(&mark);
    let mut command = Command::new(program);
    // Its inspector would show every cookie and password to anyone on this machine.
    command.args([
        "http",
        &format!("127.0.0.1:{port}"),
        "--log=stdout",
        "--log-format=json",
        "--inspect=false",
    ]);
    command.args(
        settings
            .domain
            .iter()
            .map(|domain| format!("--url=https://{}", domain.trim_start_matches("https://"))),
    );
    let is_needed = |name: &str| {
        ["HOME", "PATH", "XDG_CONFIG_HOME"].contains(&name)
            || name.to_ascii_lowercase().ends_with("_proxy")
    };
    command
        .env_clear()
        .envs(ctx.env().iter().filter(|(name, _)| is_needed(name)))
        .env(RUN_TOKEN, &mark);
    command
        .envs(settings.authtoken.iter().map(|token| ("NGROK_AUTHTOKEN", token)))
        .stderr(Stdio::null());

    let (mut ngrok, mut last_error) = (Process::spawn(command, &mark)?, String::new());
    while stopped.try_recv() == Err(TryRecvError::Empty) {
        let line: Value = match ngrok.read() {
            Read::Line(line) => serde_json::from_slice(&line).unwrap_or_default(),
            Read::Quiet => continue,
            Read::Ended => bail!("ngrok ended ({}) {last_error}", ngrok.end()),
        };
        if let Some(url) = line["url"].as_str().filter(|_| line["msg"] == "started tunnel") {
            tracing::info!("the console is at {url}");
            daemon.set_console(|console| {
                console.tunnel = Some(url.into());
                console.fault.take_if(|fault| fault.starts_with("the tunnel"));
            });
        } else if let Some(error) =
            line["err"].as_str().filter(|_| line["lvl"] == "eror" || line["lvl"] == "crit")
        {
            last_error = error.into();
        }
    }
    Ok(())
}
