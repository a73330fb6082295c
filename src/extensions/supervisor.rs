//! Runs the programs of the extensions that are on, starts one again when it ends, and ends those that no longer are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use jiff::{SignedDuration, Timestamp};

use super::Extension;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::mcp_client::{Client, Target};
use crate::spec::mcp::{self, Server};
use crate::store::Store;
use crate::text::Digest;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// A program that has lasted this long was a sound one.
const STEADY: SignedDuration = SignedDuration::from_mins(1);
/// How long after its first start a program is waited for. Later it counts as not working.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn attempt(folder: &Path) -> String {
    format!("extension {}", folder.display())
}

#[derive(Default)]
struct Start {
    result: OnceLock<Result<Arc<Client>, String>>,
    is_called_off: AtomicBool,
    /// The names of its tools when it started.
    tools: OnceLock<Vec<String>>,
}

struct Running {
    files: Digest,
    start: Arc<Start>,
    since: Timestamp,
    waited_for_until: Instant,
    failures: u32,
    /// When it is started again, once its failure is on record.
    again_at: Option<Timestamp>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.start.is_called_off.store(true, Ordering::SeqCst);
        self.start.result.get().into_iter().flatten().for_each(|client| client.close());
    }
}

#[derive(Default)]
pub struct Supervisor {
    running: Mutex<BTreeMap<PathBuf, Running>>,
    is_closed: AtomicBool,
}

fn target(ctx: &Context, extension: &Extension, mut server: Server) -> Result<Target> {
    for text in server.texts_mut() {
        *text = mcp::expand(text, |name| ctx.env().get(name).map(Into::into))
            .map_err(|name| anyhow!("it needs {name}; set that in the home folder's .env"))?;
    }
    let mut env =
        crate::runtime::environment::for_outsider(ctx, &format!("extension {}", extension.key));
    env.set(
        "DORKOS_EXTENSION_DATA",
        ctx.home.private_folder(extension.data_folder())?.to_string_lossy(),
    );
    // Python would otherwise change the folder, and so pause its own extension.
    env.set("PYTHONDONTWRITEBYTECODE", "1");
    server.env.into_iter().for_each(|(name, value)| env.set(&name, value));
    Ok(Target::Program {
        program: server.command.unwrap_or_default(),
        args: server.args,
        env,
        folder: extension.path.clone().unwrap_or_default(),
    })
}

impl Supervisor {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `wake` is to have this called again soon.
    pub fn follow(
        &self,
        ctx: &Context,
        store: &Store,
        all: &[Extension],
        wake: impl Fn() + Clone + Send + 'static,
    ) -> Result<()> {
        let mut running = self.lock();
        let on =
            all.iter().filter(|one| one.standing.is_on() && !self.is_closed.load(Ordering::SeqCst));
        let wanted: Vec<_> = on
            .filter_map(|one| Some((one, one.manifest.server.clone()?, one.request.as_ref()?)))
            .collect();
        for (folder, _) in running.extract_if(.., |folder, one| {
            !wanted
                .iter()
                .any(|(.., request)| request.subject == *folder && request.digest() == one.files)
        }) {
            store.forget_attempt(&attempt(&folder))?;
        }
        for (extension, server, request) in wanted {
            let name = attempt(&request.subject);
            // One that keeps failing holds up no call, unless the person has asked for a new try.
            let (failures, patience) = match running.get_mut(&request.subject) {
                None => (0, PATIENCE),
                Some(one) => match one.is_due_again(ctx, store, &name)? {
                    false => continue,
                    true if store.last_attempt(&name)?.is_none() => (one.failures, PATIENCE),
                    true => (one.failures, Duration::ZERO),
                },
            };
            let (start, target, wake) =
                (Arc::<Start>::default(), target(ctx, extension, server), wake.clone());
            running.insert(
                request.subject.clone(),
                Running {
                    files: request.digest(),
                    waited_for_until: Instant::now() + patience,
                    start: Arc::clone(&start),
                    since: ctx.now(),
                    failures,
                    again_at: None,
                },
            );
            std::thread::Builder::new().spawn(move || {
                let client =
                    target.and_then(|target| Client::connect(&target, None, &start.is_called_off));
                let client = client.and_then(|client| {
                    let tools = client.tools()?;
                    start
                        .tools
                        .get_or_init(|| tools.into_iter().map(|tool| tool.name.into()).collect());
                    Ok(client)
                });
                start
                    .result
                    .get_or_init(|| client.map(Arc::new).map_err(|error| format!("{error:#}")));
                wake();
            })?;
        }
        Ok(())
    }

    /// Without waiting for its program.
    pub fn known_tools(&self, extension: &Extension) -> Vec<String> {
        let running = self.lock();
        extension
            .path
            .as_ref()
            .and_then(|folder| running.get(folder))
            .filter(|_| extension.standing.is_on())
            .and_then(|one| one.start.tools.get().cloned())
            .unwrap_or_default()
    }

    /// For the daemon's end.
    pub fn stop_all(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.lock().clear();
    }

    pub(super) fn client(&self, extension: &Extension) -> Result<Arc<Client>> {
        let request = extension.require_on()?.request.as_ref().context("it has no program")?;
        let (files, asked_until) = (request.digest(), Instant::now() + PATIENCE);
        anyhow::ensure!(extension.manifest.server.is_some(), "{} has no tools", extension.name);
        loop {
            let running = self.lock();
            let one = running.get(&request.subject).filter(|one| one.files == files);
            match one.and_then(|one| one.start.result.get()) {
                Some(Ok(client)) if !client.is_closed() => return Ok(Arc::clone(client)),
                None if Instant::now() < one.map_or(asked_until, |one| one.waited_for_until) => {}
                _ => refuse!("{} is not working just now", extension.name),
            }
            drop(running);
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Running {
    /// Also records how it is doing.
    fn is_due_again(&mut self, ctx: &Context, store: &Store, name: &str) -> Result<bool> {
        if let Some(again_at) = self.again_at {
            return Ok(again_at <= ctx.now() || store.last_attempt(name)?.is_none());
        }
        let fault = match self.start.result.get() {
            None => {
                if Instant::now() >= self.waited_for_until && store.last_attempt(name)?.is_none() {
                    store.note_attempt(
                        name,
                        ctx.now(),
                        Some("its program has not answered yet"),
                    )?;
                }
                return Ok(false);
            }
            Some(Ok(client)) if !client.is_closed() => {
                return store.forget_attempt(name).map(|()| false);
            }
            Some(Ok(client)) => format!("its program has ended{}", client.last_words()),
            Some(Err(fault)) => fault.clone(),
        };
        let fault = ctx.settings.secrets().hide_all(&fault);
        tracing::warn!("{name} is not working: {fault}");
        self.failures =
            if ctx.now().duration_since(self.since) > STEADY { 0 } else { self.failures + 1 };
        self.again_at = Some(
            ctx.now() + SignedDuration::from_secs(1 << self.failures.min(20)).min(LONGEST_PAUSE),
        );
        store.note_attempt(name, ctx.now(), Some(&fault)).map(|()| false)
    }
}
