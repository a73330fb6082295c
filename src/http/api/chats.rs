//! Chats, which the daemon holds.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::{self, AgentRow};
use super::tasks::Transcript;
use crate::agent::chat::{self, Listed};
use crate::agent::hosted::{Answer, Moment};
use crate::agent::{Found, uploads};
use crate::diagnostic::Refusal;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::Operation::{Chat, Decide, Read};
use crate::policy::trust::Pick;
use crate::spec::config::TrustStop;
use crate::spec::task::EngineChoice;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json("GET /api/chats", Read, "The newest chats", |call, Nothing {}| list(call)),
        Route::json("POST /api/chats", Chat, "Start a chat with its first message", start),
        Route::json(
            "GET /api/chats/{chat}",
            Read,
            "One chat, with its transcript",
            |call, Nothing {}| detail(call),
        ),
        Route::json(
            "POST /api/chats/{chat}/messages",
            Chat,
            "Start a turn; `/api/events` streams it",
            send,
        ),
        Route::json("POST /api/chats/{chat}/answer", Decide, "Answer the agent's question", answer),
        Route::json(
            "POST /api/chats/{chat}/stop",
            Chat,
            "End the turn, or set its error aside",
            stop,
        ),
        Route::json(
            "PUT /api/chats/{chat}/trust",
            Chat,
            "Set how much the agent may do before it asks",
            set_trust,
        ),
    ]
}

pub(in crate::http) fn list(call: &Call) -> Result<Vec<Listed>> {
    chat::list(&call.store, None, 50)
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct ChatDetail {
    pub chat: Listed,
    pub agent: AgentRow,
    /// The sign-in or key that this chat is billed to.
    pub account: String,
    pub now: Moment,
    pub transcript: Transcript,
}

pub(in crate::http) fn detail(call: &Call) -> Result<ChatDetail> {
    let chat = chat::get(&call.store, call.number("chat")?)?;
    Ok(ChatDetail {
        agent: agents::row(call, &Found::on_disk(&call.ctx, &chat.folder)),
        account: crate::runtime::account_of(&call.ctx, &chat.record.engine),
        now: call.daemon.chats.moment(chat.id),
        transcript: Transcript::of(&chat::records(&call.ctx, chat.id))?,
        chat,
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Message {
    pub text: String,
    /// The ids of uploads.
    #[serde(default)]
    pub files: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Level {
    trust: Option<TrustStop>,
    /// Whether the person has just confirmed a level at which nobody is asked.
    #[serde(default)]
    confirmed: bool,
}

impl Level {
    fn pick(&self) -> Option<Pick> {
        self.trust.map(|stop| Pick { stop, is_confirmed: self.confirmed })
    }
}

#[derive(Deserialize, JsonSchema)]
struct NewChat {
    /// An agent's id or name.
    agent: String,
    /// The id of a Claude account.
    account: Option<String>,
    #[serde(flatten)]
    level: Level,
    #[serde(flatten)]
    message: Message,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    id: i64,
}

fn start(call: &Call, NewChat { agent, account, level, message }: NewChat) -> Result<Started> {
    let found = Found::at(&call.ctx, &agents::folder_of(call, &agent)?);
    let text = uploads::attach(&call.ctx, &found.folder, &message.text, &message.files)?;
    let choice =
        EngineChoice { account: account.filter(|id| !id.is_empty()), ..EngineChoice::default() };
    let id = chat::create(&call.ctx, &call.store, call.actor, &found, &choice, level.pick())?.id;
    call.daemon.chats.send(&call.ctx, call.actor, id, text).map(|()| Started { id })
}

fn send(call: &Call, Message { text, files }: Message) -> Result<Nothing> {
    let chat = chat::get(&call.store, call.number("chat")?)?;
    chat.require_persons()?;
    let text = uploads::attach(&call.ctx, &chat.folder, &text, &files)?;
    call.daemon.chats.send(&call.ctx, call.actor, chat.id, text).map(|()| Nothing {})
}

#[derive(Deserialize, JsonSchema)]
struct Answered {
    /// The question's id.
    question: String,
    answer: Answer,
}

fn answer(call: &Call, Answered { question, answer }: Answered) -> Result<Nothing> {
    let id = chat::get(&call.store, call.number("chat")?)?.id;
    call.daemon
        .chats
        .answer(&call.ctx, &call.store, call.actor, (id, &question), answer)
        .map(|()| Nothing {})
}

fn stop(call: &Call, _: Nothing) -> Result<Nothing> {
    call.daemon
        .chats
        .stop(call.actor, chat::get(&call.store, call.number("chat")?)?.id)
        .map(|()| Nothing {})
}

fn set_trust(call: &Call, level: Level) -> Result<Nothing> {
    let pick = level.pick().ok_or(Refusal("give `trust`".into()))?;
    call.daemon
        .chats
        .set_trust(&call.ctx, &call.store, call.actor, call.number("chat")?, pick)
        .map(|()| Nothing {})
}
