//! Owns a child and everything that it starts.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use crate::policy::RUN_TOKEN;

const POLL: Duration = Duration::from_millis(50);
/// How long processes get to end by themselves before they are killed.
const TERM_GRACE: Duration = Duration::from_secs(3);

pub enum Read {
    Line(Vec<u8>),
    /// Nothing came for a moment.
    Quiet,
    Ended,
}

/// Dropping it ends the whole tree.
pub struct Process {
    child: Child,
    lifeline: Child,
    token: String,
    lines: Receiver<Vec<u8>>,
    input: Option<Sender<String>>,
    ended: bool,
}

/// A shell in the child's group that ends the group once its input closes, which is when we die.
/// So an agent does not go on unwatched after a `kill -9`.
pub fn lifeline(child: &Child) -> Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "read _; kill 0"]).env_clear().current_dir("/");
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(child.id().try_into()?).spawn().context("cannot start /bin/sh")
}

impl Process {
    /// Starts `command`, which must carry `token` in its environment.
    pub fn spawn(mut command: Command, token: &str) -> Result<Self> {
        // In a group of its own, a Ctrl-C meant for us does not reach it before we have said why.
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("the child has no pipes")?;
        // On a thread, so that a child that does not read cannot block us.
        let (input, texts) = mpsc::channel::<String>();
        thread::spawn(move || texts.iter().try_for_each(|text| stdin.write_all(text.as_bytes())));
        let (sender, lines) = mpsc::sync_channel(64);
        thread::spawn(move || {
            BufReader::new(stdout)
                .split(b'\n')
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let lifeline = lifeline(&child).inspect_err(|_| drop(child.kill()))?;
        Ok(Self {
            child,
            lifeline,
            token: token.to_owned(),
            lines,
            input: Some(input),
            ended: false,
        })
    }

    pub fn send(&self, text: String) {
        // A child that has gone shows in `read`.
        let _ = self.input.as_ref().map(|input| input.send(text));
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.try_wait().ok()??.code()
    }

    /// Gives the child a moment to end by itself.
    pub fn wait_briefly(&mut self) {
        let since = Instant::now();
        while !self.has_exited() && since.elapsed() < TERM_GRACE {
            self.read();
        }
    }

    pub fn read(&mut self) -> Read {
        // Asked first, so that a quiet moment after the exit proves that nothing more is coming,
        // even if a grandchild still holds the pipe.
        let had_exited = self.has_exited();
        match self.lines.recv_timeout(POLL) {
            Ok(line) => Read::Line(line),
            Err(_) if had_exited => Read::Ended,
            Err(RecvTimeoutError::Timeout) => Read::Quiet,
            Err(RecvTimeoutError::Disconnected) => {
                thread::sleep(POLL / 10);
                Read::Quiet
            }
        }
    }

    /// With no grace.
    pub fn kill(&mut self) {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::KILL,
        );
        self.end();
    }

    /// Ends whatever is left of the tree, and says how the child itself ended.
    pub fn end(&mut self) -> String {
        if !std::mem::replace(&mut self.ended, true) {
            end_marked(&self.token);
            let _ = self.child.kill();
            let _ = self.lifeline.kill().and_then(|()| self.lifeline.wait());
        }
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Ends every process that carries a run's token, and their descendants.
///
/// A process group would not do: agents run commands in sessions of their own, and after a crash
/// a remembered group id may be someone else's.
pub fn end_marked(token: &str) {
    let marker = format!("{RUN_TOKEN}={token}");
    // A run's helpers carry its token with `.N` after it.
    let is_marker = |variable: &OsString| {
        variable
            .as_encoded_bytes()
            .strip_prefix(marker.as_bytes())
            .is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
    };
    let Ok(mut system) =
        System::new().inspect_err(|error| tracing::error!("cannot list processes: {error}"))
    else {
        return;
    };
    let mut tree = std::collections::HashSet::new();
    let started = Instant::now();
    while started.elapsed() < 2 * TERM_GRACE {
        let details =
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let alive = || {
            system.processes().values().filter(|process| {
                process.status() != ProcessStatus::Zombie
                    && process.pid().as_u32() != std::process::id()
            })
        };
        tree.retain(|pid| alive().any(|process| process.pid() == *pid));
        let mut newcomers = Vec::new();
        while let Some(process) = alive().find(|process| {
            !tree.contains(&process.pid())
                && (process.environ().iter().any(is_marker)
                    || process.parent().is_some_and(|parent| tree.contains(&parent)))
        }) {
            tree.insert(process.pid());
            newcomers.push(process);
        }
        if tree.is_empty() {
            return;
        }
        if started.elapsed() < TERM_GRACE {
            newcomers.iter().for_each(|process| _ = process.kill_with(Signal::Term));
        } else {
            alive()
                .filter(|process| tree.contains(&process.pid()))
                .for_each(|process| _ = process.kill());
        }
        thread::sleep(POLL);
    }
}
