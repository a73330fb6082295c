//! Runs the programs of the extensions that are on, starts one again when it ends, and ends those that no longer are.

use std::collections::BTreeMap;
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
/// How long a call waits for a program that is just starting.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn attempt(id: &str) -> String {
    format!("extension {id}")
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
    running: Mutex<BTreeMap<String, Running>>,
    is_closed: AtomicBool,
}

fn target(ctx: &Context, extension: &Extension, mut server: Server) -> Result<Target> {
    for text in server.texts_mut() {
        *text = mcp::expand(text, |name| ctx.env().get(name).map(Into::into))
            .map_err(|name| anyhow!("it needs {name}; set that in the home folder's .env"))?;
    }
    let mut env = crate::runtime::environment::for_outsider(ctx, &attempt(&extension.id));
    env.set(
        "DORKOS_EXTENSION_DATA",
        ctx.home.private_folder(format!("extension-data/{}", extension.id))?.to_string_lossy(),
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
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Running>> {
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
            .filter_map(|one| {
                Some((one, one.manifest.server.clone()?, one.request.as_ref()?.digest()))
            })
            .collect();
        for (id, _) in running.extract_if(.., |id, one| {
            !wanted.iter().any(|(wanted, _, files)| wanted.id == *id && *files == one.files)
        }) {
            store.forget_attempt(&attempt(&id))?;
        }
        for (extension, server, files) in wanted {
            let name = attempt(&extension.id);
            let failures = match running.get_mut(&extension.id) {
                None => 0,
                Some(one) => match one.is_due_again(ctx, store, &name)? {
                    true => one.failures,
                    false => continue,
                },
            };
            let (start, target, wake) =
                (Arc::<Start>::default(), target(ctx, extension, server), wake.clone());
            running.insert(
                extension.id.clone(),
                Running {
                    files,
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
        running
            .get(&extension.id)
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
        let (files, since) = (
            extension.require_on()?.request.as_ref().context("it has no program")?.digest(),
            Instant::now(),
        );
        anyhow::ensure!(extension.manifest.server.is_some(), "{} has no tools", extension.name);
        loop {
            match self
                .lock()
                .get(&extension.id)
                .filter(|one| one.files == files)
                .and_then(|one| one.start.result.get())
            {
                Some(Ok(client)) if !client.is_closed() => return Ok(Arc::clone(client)),
                None if since.elapsed() < PATIENCE => {}
                _ => refuse!("{} is not working just now", extension.name),
            }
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
            None => return Ok(false),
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
