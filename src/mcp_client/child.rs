//! A server that is a program of this machine.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{ChildStdin, ChildStdout};

use crate::runtime::process::lifeline;
use crate::settings::Environment;

const GRACE: Duration = Duration::from_millis(500);
const KEPT_BYTES: usize = 1000;

pub(super) struct Child {
    process: Mutex<std::process::Child>,
    /// It is in the group and is reaped last, so the group's id cannot become someone else's.
    lifeline: std::process::Child,
    /// The end of its stderr.
    said: Arc<Mutex<Vec<u8>>>,
}

impl Child {
    pub(super) fn spawn(
        program: &str,
        args: &[String],
        env: &Environment,
        folder: &Path,
    ) -> Result<Self> {
        let path = if program.contains('/') {
            Some(folder.join(env.expand(program.as_ref())))
        } else {
            env.find_program(program)
        };
        let mut command =
            Command::new(path.with_context(|| format!("there is no program `{program}` on PATH"))?);
        command.args(args).env_clear().envs(env.iter()).current_dir(folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let lifeline = lifeline(&process).inspect_err(|_| drop(process.kill()))?;
        let (mut stderr, said) =
            (process.stderr.take().context("it has no stderr")?, Arc::<Mutex<Vec<u8>>>::default());
        let (kept, mut piece) = (Arc::clone(&said), [0; KEPT_BYTES]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = stderr.read(&mut piece) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&piece[..length]);
                let older = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..older);
            }
        });
        Ok(Self { process: process.into(), lifeline, said })
    }

    pub(super) fn pipes(&mut self) -> Result<(ChildStdout, ChildStdin)> {
        let process = self.process.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (stdout, stdin) =
            process.stdout.take().zip(process.stdin.take()).context("it has no pipes")?;
        Ok((ChildStdout::from_std(stdout)?, ChildStdin::from_std(stdin)?))
    }

    /// Ends it. To follow a sentence.
    pub(super) fn last_words(&self) -> String {
        self.end();
        // The thread that reads them lets go when it has them all.
        wait_briefly(|| Arc::strong_count(&self.said) == 1);
        let said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        match crate::text::one_line(&String::from_utf8_lossy(&said), KEPT_BYTES) {
            said if said.is_empty() => said,
            said => format!(", and said: {said}"),
        }
    }

    pub(super) fn end(&self) {
        let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = kill_process_group(Pid::from_child(&process), Signal::TERM);
        wait_briefly(|| !matches!(process.try_wait(), Ok(None)));
        let _ = kill_process_group(Pid::from_child(&process), Signal::KILL);
        let _ = process.wait();
    }
}

fn wait_briefly(mut is_done: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_done() && since.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
        let _ = self.lifeline.wait();
    }
}
