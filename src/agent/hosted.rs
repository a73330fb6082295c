//! Chats that the daemon holds for a person who is elsewhere, each on a thread of its own for as
//! long as its agent is at work or warm.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::chat::{self, Chat, Surroundings};
use super::errands::Brief;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::standing::{self, Deed};
use crate::policy::trust::Pick;
use crate::policy::{Actor, Operation, audit};
use crate::runtime::event::{Action, Event};
use crate::runtime::{Details, Ending, Engine, Host, Question, transcript};
use crate::spec::words;
use crate::store::Store;

words! {
    /// `standing` also allows it from now on, for as long as a standing permission lasts.
    Answer { Allow = "allow", Standing = "standing", Deny = "deny" }
}

/// An action that waits for the person's yes.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Asked {
    /// Names this question alone, so that a late answer is not taken for the next one's.
    pub id: String,
    pub action: Action,
    /// The guard's reason, if it is the guard that asks.
    pub why: Option<String>,
    #[serde(skip)]
    pub deed: Option<Deed>,
}

/// Where a chat stands just now.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub is_busy: bool,
    /// What the agent has written so far of its next text.
    pub partial: String,
    pub question: Option<Asked>,
    /// Why its last turn failed.
    pub fault: Option<String>,
}

/// On whose terms a chat is held. A warm agent takes the next message only on the same ones.
#[derive(Clone, PartialEq)]
enum Terms {
    Persons(Actor),
    Errand(Surroundings, Engine),
}

struct Message {
    ctx: Context,
    terms: Terms,
    text: String,
}

#[derive(Default)]
struct Held {
    moment: Moment,
    next: Option<Message>,
    /// Where an errand waits for the answer.
    errand: Option<mpsc::Sender<Result<String, String>>>,
    is_allowed: Option<bool>,
    has_thread: bool,
    must_stop: bool,
    must_let_go: bool,
}

#[derive(Default)]
struct State {
    chats: BTreeMap<i64, Held>,
    turns_ended: u64,
    is_closed: bool,
}

pub struct Chats {
    state: Mutex<State>,
    moved: Condvar,
    /// Called when a turn begins, asks or ends.
    on_change: Box<dyn Fn() + Send + Sync>,
}

impl Chats {
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            moved: Condvar::new(),
            on_change: Box::new(on_change),
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, id: i64, act: impl FnOnce(&mut Held) -> T) -> T {
        act(self.lock().chats.entry(id).or_default())
    }

    /// The same, for what others wait for or show.
    fn change<T>(&self, id: i64, act: impl FnOnce(&mut Held) -> T) -> T {
        let result = self.with(id, act);
        self.moved.notify_all();
        (self.on_change)();
        result
    }

    /// Whether it came to hold within `patience`.
    fn wait_until(&self, id: i64, patience: Duration, holds: impl Fn(&Held) -> bool) -> bool {
        let waited = self.moved.wait_timeout_while(self.lock(), patience, |state| {
            !holds(state.chats.entry(id).or_default())
        });
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub fn moment(&self, id: i64) -> Moment {
        self.lock().chats.get(&id).map(|held| held.moment.clone()).unwrap_or_default()
    }

    /// The chats that wait for an answer or have stopped on an error.
    pub fn stuck(&self) -> Vec<(i64, Moment)> {
        let state = self.lock();
        let stuck = state
            .chats
            .iter()
            .filter(|(_, held)| held.moment.question.is_some() || held.moment.fault.is_some());
        stuck.map(|(id, held)| (*id, held.moment.clone())).collect()
    }

    pub fn turns_ended(&self) -> u64 {
        self.lock().turns_ended
    }

    /// Starts a turn, and returns at once.
    pub fn send(
        self: &Arc<Self>,
        ctx: &Context,
        actor: Actor,
        id: i64,
        text: String,
    ) -> Result<()> {
        actor.require(Operation::Chat)?;
        self.begin(id, Message { ctx: ctx.clone(), terms: Terms::Persons(actor), text }, None)
    }

    /// Takes a whole turn, and returns the agent's last words.
    pub(super) fn take_turn(
        self: &Arc<Self>,
        ctx: &Context,
        id: i64,
        engine: Engine,
        brief: Brief,
    ) -> Result<String> {
        let (sender, answer) = mpsc::channel();
        self.begin(
            id,
            Message {
                ctx: ctx.clone(),
                terms: Terms::Errand(brief.surroundings, engine),
                text: brief.message,
            },
            Some(sender),
        )?;
        let answered = answer.recv_timeout(brief.patience).unwrap_or_else(|_| {
            self.interrupt(id);
            let minutes =
                crate::text::count(brief.patience.as_secs().div_ceil(60) as usize, "minute");
            answer
                .recv()
                .ok()
                .filter(Result::is_ok)
                .unwrap_or(Err(format!("it had not answered after {minutes}, and was stopped")))
        });
        answered.map_err(anyhow::Error::msg)
    }

    fn begin(
        self: &Arc<Self>,
        id: i64,
        message: Message,
        errand: Option<mpsc::Sender<Result<String, String>>>,
    ) -> Result<()> {
        let mut state = self.lock();
        if state.is_closed {
            refuse!("dorkos is stopping");
        }
        let held = state.chats.entry(id).or_default();
        if held.moment.is_busy {
            refuse!("the agent is still at work; wait for it, or stop it");
        }
        if !held.has_thread {
            // Said now, while the sender still has their text.
            chat::lock(&message.ctx, id)?.unlock()?;
            let chats = Arc::clone(self);
            std::thread::Builder::new().spawn(move || chats.serve(id))?;
        }
        let moment = Moment { is_busy: true, ..Moment::default() };
        *held = Held { moment, next: Some(message), errand, has_thread: true, ..Held::default() };
        drop(state);
        self.change(id, |_| Ok(()))
    }

    pub fn answer(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        (id, question): (i64, &str),
        answer: Answer,
    ) -> Result<()> {
        actor.require(Operation::Decide)?;
        self.change(id, |held| {
            let Some(asked) = held.moment.question.as_ref().filter(|asked| asked.id == question)
            else {
                refuse!("that question has been answered already");
            };
            match (answer, &asked.deed) {
                (Answer::Standing, Some(deed)) => standing::grant(ctx, store, actor, deed)?,
                (Answer::Standing, None) => {
                    refuse!("what the guard asks about is asked every time")
                }
                _ => {}
            }
            // The turn audits the answer as the person's.
            if actor != Actor::Person {
                audit::append_for(
                    ctx,
                    store,
                    actor,
                    audit::Kind::Run,
                    &format!("chat {id}"),
                    "answered for the person",
                )?;
            }
            (held.moment.question, held.is_allowed) = (None, Some(answer != Answer::Deny));
            Ok(())
        })
    }

    /// Ends the turn of an errand, for whoever queued it.
    pub fn interrupt(&self, id: i64) {
        self.change(id, |held| held.must_stop = true);
    }

    /// Ends the turn that is under way, and sets aside the error of the last one.
    pub fn stop(&self, actor: Actor, id: i64) -> Result<()> {
        actor.require(Operation::Chat)?;
        self.change(id, |held| (held.must_stop, held.moment.fault) = (true, None));
        Ok(())
    }

    /// An agent is started at its level, so a warm one is let go.
    pub fn set_trust(
        &self,
        ctx: &Context,
        store: &Store,
        actor: Actor,
        id: i64,
        stop: Pick,
    ) -> Result<()> {
        actor.require(Operation::Chat)?;
        let listed = chat::get(store, id)?;
        listed.require_persons()?;
        stop.checked(ctx, actor, listed.record.engine.runtime)?;
        if self.moment(id).is_busy {
            refuse!("the agent is at work at its present level; stop it first");
        }
        self.let_go(id);
        Chat::resume(ctx, store, actor, listed, Some(stop)).map(drop)
    }

    /// Lets a warm agent go so that a terminal can have its chat, unless it is at work.
    pub fn hand_over(&self, id: i64) {
        if !self.moment(id).is_busy {
            self.let_go(id);
        }
    }

    fn let_go(&self, id: i64) {
        self.change(id, |held| (held.must_stop, held.must_let_go) = (true, true));
        self.wait_until(id, Duration::from_secs(20), |held| !held.has_thread);
    }

    /// Ends every turn and every warm agent.
    pub fn close(&self) {
        self.lock().is_closed = true;
        let ids: Vec<_> = self.lock().chats.keys().copied().collect();
        std::thread::scope(|threads| {
            ids.into_iter().for_each(|id| drop(threads.spawn(move || self.let_go(id))))
        });
    }

    fn serve(&self, id: i64) {
        let take = |held: &mut Held| {
            held.has_thread = held.next.is_some();
            held.next.take()
        };
        while let Some(message) = self.change(id, take) {
            let conversed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                self.converse(id, message)
            }));
            if let Err(error) =
                conversed.unwrap_or_else(|_| Err(anyhow::anyhow!("dorkos hit a fault of its own")))
            {
                self.end_turn(id, Some(Err(format!("{error:#}"))));
            }
        }
    }

    /// `None` if it was stopped. An errand's fault is told where the errand came from.
    fn end_turn(&self, id: i64, answer: Option<Result<String, String>>) {
        let is_persons = self.with(id, |held| held.errand.is_none());
        self.lock().turns_ended += u64::from(is_persons);
        self.change(id, |held| {
            let fault = answer.clone().and_then(Result::err).filter(|_| is_persons);
            held.moment = Moment { fault, ..Moment::default() };
            if let Some(errand) = held.errand.take() {
                let _ = errand.send(answer.unwrap_or(Err("it was stopped".into())));
            }
        });
    }

    /// Takes turns until the agent goes cold, or a message comes on other terms or settings.
    fn converse(&self, id: i64, Message { ctx, terms, mut text }: Message) -> Result<()> {
        let store = Store::open(&ctx)?;
        let mut chat = match terms.clone() {
            Terms::Persons(actor) => {
                Chat::resume(&ctx, &store, actor, chat::get(&store, id)?, None)?
            }
            Terms::Errand(surroundings, _) => {
                Chat::resume_in(&ctx, &store, chat::get(&store, id)?, surroundings)?
            }
        };
        loop {
            let ending = chat.send(&text, &mut Turn { chats: self, ctx: &ctx, id })?;
            if let Ending::Stopped(()) = ending {
                let is_closed = self.lock().is_closed;
                let why = if is_closed {
                    "dorkos was stopped during this turn"
                } else {
                    "this turn was stopped"
                };
                transcript::close_turn(&chat::records(&ctx, id), why)?;
            }
            let last_words = || {
                chat.record
                    .last_turn
                    .as_ref()
                    .map(|turn| turn.last_words.clone())
                    .unwrap_or_default()
            };
            self.end_turn(
                id,
                match ending {
                    Ending::Answered | Ending::Refused(_) => Some(Ok(last_words())),
                    Ending::Failed(failure) => Some(Err(failure.message)),
                    Ending::Stopped(()) => None,
                },
            );
            let is_called = |held: &Held| held.next.is_some() || held.must_let_go;
            while chat.is_warm() && !self.wait_until(id, Duration::from_secs(5), is_called) {
                let _ = chat.rest();
            }
            let next = self.with(id, |held| {
                held.next.take_if(|next| next.terms == terms && next.ctx.config() == ctx.config())
            });
            let Some(next) = next else { return Ok(()) };
            text = next.text;
        }
    }
}

struct Turn<'a> {
    chats: &'a Chats,
    ctx: &'a Context,
    id: i64,
}

impl Host for Turn<'_> {
    type Stop = ();

    fn observe(&mut self, event: &Event) {
        self.chats.with(self.id, |held| match event {
            Event::Delta { text } => held.moment.partial += text,
            Event::Text { .. } => held.moment.partial.clear(),
            _ => {}
        });
    }

    fn allows(&mut self, Question { action, why, deed }: &Question<'_>) -> bool {
        let [target, change] = [&action.target, &action.change]
            .map(|text| self.ctx.settings.secrets().hide_values(text));
        let asked = Asked {
            id: ulid::Ulid::generate().to_string(),
            action: Action { tool: action.tool.clone(), target, change },
            why: why.map(Into::into),
            deed: deed.clone(),
        };
        self.chats.change(self.id, |held| held.moment.question = Some(asked));
        while !self.chats.wait_until(self.id, Duration::from_hours(1), |held| {
            held.is_allowed.is_some() || held.must_stop
        }) {}
        self.chats.change(self.id, |held| {
            held.moment.question = None;
            held.is_allowed.take().unwrap_or(false)
        })
    }

    fn should_stop(&mut self, _: &Details) -> Option<()> {
        self.chats.with(self.id, |held| held.must_stop).then_some(())
    }
}
