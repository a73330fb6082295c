//! An agent in a chat, in this process and on a clock that moves only while it waits.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use dorkos::connections::gateway::Gateway;
use dorkos::connections::{Asker, Door};
use dorkos::context::{Clock, Context, Home};
use dorkos::policy::{Actor, RUN_TOKEN};
use dorkos::settings::{Environment, Inputs, Settings};
use dorkos::store::Store;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::World;

pub const AGENT: Actor = Actor::Agent(RUN_TOKEN);

pub struct Chat<'a> {
    pub ctx: Context,
    pub store: Store,
    pub asker: Asker,
    pub token: String,
    time: Arc<Mutex<Timestamp>>,
    gateway: Gateway,
    pub has_daemon: Cell<bool>,
    pub is_stopped: Cell<bool>,
    /// The seconds that the last call has waited.
    pub waited: Cell<u32>,
    /// Why each card was shown. Each gets a yes if `allows`.
    pub cards: RefCell<Vec<String>>,
    pub allows: Cell<bool>,
    world: &'a World,
}

/// What happens while a call waits: `each_second`, and `on_announce` with how often it has been.
#[derive(Default)]
pub struct Meanwhile<'a> {
    pub each_second: Option<&'a dyn Fn(u32)>,
    pub on_announce: Option<&'a dyn Fn(u32)>,
}

pub struct Waiting<'a>(&'a Chat<'a>, Meanwhile<'a>, Cell<u32>);

impl Door for Waiting<'_> {
    fn announce(&self) -> bool {
        self.2.update(|count| count + 1);
        self.1.on_announce.iter().for_each(|hook| hook(self.2.get()));
        self.0.has_daemon.get()
    }

    fn wait(&self) -> bool {
        let Self(chat, meanwhile, _) = self;
        let files = std::fs::read_dir(chat.records().join("guard"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        for question in
            files.filter(|file| file.extension().is_some_and(|ending| ending == "question"))
        {
            chat.cards.borrow_mut().push(chat.world.read(&question));
            chat.world.write(
                question.with_extension("answer"),
                if chat.allows.get() { "allow" } else { "deny" },
            );
        }
        chat.pass(1);
        chat.waited.update(|seconds| seconds + 1);
        meanwhile.each_second.iter().for_each(|hook| hook(chat.waited.get()));
        !chat.is_stopped.get()
    }
}

impl<'a> Chat<'a> {
    /// The person's own, unless it has a purpose.
    pub fn open(world: &'a World, agent: &str, stop: &str, purpose: Option<&str>) -> Self {
        let (token, folder) = (ulid::Ulid::generate().to_string(), world.agent_folder(agent));
        let env: Environment =
            world.env.iter().cloned().chain([(RUN_TOKEN.into(), token.clone())]).collect();
        let (home, time) = (Home::locate(&env).unwrap(), Arc::new(Mutex::new(Timestamp::now())));
        let (settings, read) = (
            Settings::load(&home, Inputs { env, ..Inputs::default() }).unwrap().into(),
            Arc::clone(&time),
        );
        let ctx = Context {
            home,
            settings,
            clock: Clock(Arc::new(move || *read.lock().unwrap())),
            program: PathBuf::new().into(),
            is_daemon: false,
        };
        let (store, record) = (
            Store::open(&ctx).unwrap(),
            json!({"engine": {"runtime": "claude-code", "withheld": []}, "stop": stop, "title": "A chat"}),
        );
        let sql =
            "INSERT INTO chats (folder, used_at, record, token, purpose) VALUES (?, 0, ?, ?, ?)";
        store
            .change(sql, rusqlite::params![folder.to_str(), record.to_string(), token, purpose])
            .unwrap();
        dorkos::policy::Identity { agent: agent.into(), place: "a chat".into(), folder }
            .register(&store, &token)
            .unwrap();
        let asker = Asker::of(&ctx, &store, AGENT, None, None).unwrap();
        let (is_stopped, waited, cards, allows, gateway) = Default::default();
        let chat = Self {
            ctx,
            store,
            asker,
            token,
            time,
            gateway,
            has_daemon: true.into(),
            is_stopped,
            waited,
            cards,
            allows,
            world,
        };
        world.write(chat.records().join("hosted"), "");
        chat
    }

    pub fn records(&self) -> PathBuf {
        dorkos::agent::chat::records(&self.ctx, self.asker.chat().unwrap())
    }

    pub fn pass(&self, seconds: i64) {
        *self.time.lock().unwrap() += SignedDuration::from_secs(seconds);
    }

    pub fn door<'b>(&'b self, meanwhile: Meanwhile<'b>) -> Waiting<'b> {
        self.waited.set(0);
        Waiting(self, meanwhile, 0.into())
    }

    /// What the agent is told.
    pub fn call_while(&self, action: &str, input: Value, meanwhile: Meanwhile<'_>) -> String {
        let input = input.as_object().unwrap().clone();
        told(
            self.gateway
                .call(
                    &self.ctx,
                    &self.store,
                    &self.asker,
                    &self.door(meanwhile),
                    ["work", action],
                    input,
                )
                .map(|result| json!(result).to_string()),
        )
    }

    pub fn call(&self, action: &str, input: Value) -> String {
        self.call_while(action, input, Meanwhile::default())
    }
}

pub fn told(result: anyhow::Result<String>) -> String {
    result.unwrap_or_else(|error| format!("{error:#}"))
}
