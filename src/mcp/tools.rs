//! Each tool, with the operation that it is.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::apps::*;
use super::extensions::{SkillFile, extension_skill};
use super::relay::{ToPerson, message_person};
use super::team::*;
use crate::agent::memory;
use crate::connections::Door;
use crate::connections::gateway::Gateway;
use crate::connections::narrowing::Cut;
use crate::connections::requests::Wish;
use crate::context::Context;
use crate::flow::signals::{Report, Subtask};
use crate::flow::tools::{self as flow, Doubt};
use crate::policy::{self, Actor, Operation, View};
use crate::schedule::{self, Draft};
use crate::settings::edit::Key;
use crate::source::{RelPath, Scope};
use crate::store::Store;

/// Whose call it is.
pub(super) struct Caller<'a> {
    pub ctx: &'a Context,
    pub store: &'a Store,
    pub gateway: &'a Gateway,
    pub door: &'a dyn Door,
    pub actor: Actor,
    /// The agent's own folder.
    pub folder: PathBuf,
    pub scope: Scope,
    pub place: String,
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub operation: Operation,
    pub(super) schema: fn() -> schemars::Schema,
    pub(super) call: fn(&Caller<'_>, Value) -> Result<Answer>,
}

pub(super) struct Answer {
    pub text: String,
    /// Pictures and sounds.
    pub media: Vec<rmcp::model::ContentBlock>,
    pub is_error: bool,
}

impl Answer {
    /// What someone else's server has answered.
    pub(super) fn untrusted(result: crate::mcp_client::CallToolResult) -> Self {
        let (is_error, (text, media)) =
            (result.is_error == Some(true), crate::connections::gateway::split(result));
        let text = crate::runtime::prompt::block(
            "untrusted_app_result",
            Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("(no words)"),
        );
        Self { text: text.unwrap_or_default(), media, is_error }
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self { text, media: Vec::new(), is_error: false }
    }
}

/// Not every model follows a `$ref`.
fn inline_schema<T: JsonSchema>() -> schemars::Schema {
    schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
}

/// `name: Operation, Input, "description"`, where `name` is a function of the caller and the input.
macro_rules! tools {
    ($( $name:ident: $operation:ident, $input:ty, $description:literal; )*) => {
        pub const TOOLS: &[Tool] = &[$( Tool {
            name: stringify!($name),
            description: $description,
            operation: Operation::$operation,
            schema: inline_schema::<$input>,
            call: |caller, input| $name(caller, <$input>::deserialize(input)?).map(Into::into),
        } ),*];
    };
}

tools! {
    memory_add: Remember, Note, "Keep a note that you will be shown at the start of every later conversation.";
    memory_remove: Remember, OldNote, "Remove one of your notes that no longer holds.";
    task_list: Read, Nothing, "List this project's scheduled tasks, with their state.";
    task_propose: ProposeTask, Proposal, "Propose a scheduled task. It does not run until the person approves it.";
    flow_report: ReportStage, Report, "End your stage, and say what it came to.";
    flow_ask: ReportStage, Doubt, "Call this before a choice that nothing settles. It says whether to go on, or to stop for the person's answer.";
    flow_subtask: ReportStage, Subtask, "In the decompose stage, give one step of the plan.";
    message_person: MessagePerson, ToPerson, "Send the person a message in their chat app, if they have let you. Keep it for what they would want to know now.";
    agent_list: Read, Nothing, "List the other agents that you can send a message to.";
    agent_send: Post, Message, "Send another agent a message, and wait a little for its answer. It costs that agent a turn.";
    agent_answers: Read, Nothing, "Show your latest messages to other agents, with their answers.";
    room_list: Read, Nothing, "List the rooms that you are in.";
    room_read: Read, Reading, "Show the latest posts of a room.";
    room_post: Post, Posting, "Post in a room. In your turn there you need not: your last words are posted.";
    room_save: Post, Work, "Commit all that you have changed in your copy of a room's files.";
    room_update: Post, Named, "Bring what others have merged into your copy of a room's files.";
    room_merge: Post, Work, "Share what you have saved in your copy of a room's files.";
    app_list: UseApp, Listing, "List the accounts of the person's apps that you may use, with their actions.";
    app_call: UseApp, Use, "Run one action in an app. One that cannot be taken back waits for the person first.";
    app_request: UseApp, Wish, "Ask the person for access to an app. Asking grants nothing.";
    app_give_up: NarrowAccess, Cut, "Lower your own access to an app that you no longer need. Only the person can give it back.";
    app_take_away: NarrowAccess, Taking, "Lower another agent's access to an app. The person is told at once. Only in a chat with the person that has read nothing from outside, three times an hour.";
    app_held: NarrowAccess, Nothing, "List agents' high-risk actions that are waiting out their minute.";
    app_cancel: NarrowAccess, Held, "Cancel another agent's waiting action.";
    extension_skill: UseExtension, SkillFile, "Read one of these skills before you do what it is for:";
    config_get: Read, Nothing, "Read the settings of dorkos, with secrets masked.";
    config_set: ChangeOrdinarySetting, Setting, "Change an ordinary setting of dorkos. Those that bear on safety or spending are the person's alone.";
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// One fact, in a sentence or two.
    note: String,
}

fn memory_add(caller: &Caller<'_>, input: Note) -> Result<String> {
    memory::add(caller.ctx, &caller.folder, &input.note, &caller.place).map(|()| "Noted.".into())
}

#[derive(Deserialize, JsonSchema)]
struct OldNote {
    /// A part of the note's text that no other note has.
    text: String,
}

fn memory_remove(caller: &Caller<'_>, input: OldNote) -> Result<String> {
    memory::remove(&caller.folder, &input.text).map(|()| "Removed.".into())
}

fn task_list(Caller { ctx, store, scope, .. }: &Caller<'_>, _: Nothing) -> Result<String> {
    let plan = schedule::Plan::new(
        ctx,
        store,
        &View::load(ctx, store, scope, schedule::wants)?,
        RelPath::EVERYTHING,
    )?;
    let listed = plan.tasks().map(|task| json!({ "name": task.name(), "state": task.state, "reason": task.reason, "schedule": task.schedule_in_words() }));
    Ok(listed.collect::<Value>().to_string())
}

#[derive(Deserialize, JsonSchema)]
struct Proposal {
    /// Lower-case letters, digits and hyphens.
    name: String,
    /// What the task is for, in a sentence.
    description: String,
    /// What the agent is told on each run.
    prompt: String,
    /// Five-field cron. Without one, the task runs only on demand.
    cron: Option<String>,
    /// An IANA time zone. The person's own unless given.
    timezone: Option<String>,
}

fn task_propose(
    caller: &Caller<'_>,
    Proposal { name, description, prompt, cron, timezone }: Proposal,
) -> Result<String> {
    let schedule = json!({ "cron": cron, "timezone": timezone.unwrap_or_else(crate::spec::cadence::local_zone) });
    let draft = Draft { name, description, prompt, allowed_tools: Vec::new(), schedule };
    let task = schedule::create(caller.ctx, caller.store, caller.actor, &caller.scope, &draft)?;
    Ok(format!(
        "Proposed `{}`: {}. It waits for the person's approval, which you cannot give.",
        task.name(),
        task.schedule_in_words()
    ))
}

fn flow_report(Caller { ctx, store, scope, .. }: &Caller<'_>, input: Report) -> Result<String> {
    flow::report(ctx, store, scope, input).map(Into::into)
}

fn flow_ask(Caller { ctx, store, scope, .. }: &Caller<'_>, input: Doubt) -> Result<String> {
    flow::ask(ctx, store, scope, input).map(Into::into)
}

fn flow_subtask(Caller { ctx, store, scope, .. }: &Caller<'_>, input: Subtask) -> Result<String> {
    flow::subtask(ctx, store, scope, input).map(Into::into)
}

fn config_get(caller: &Caller<'_>, _: Nothing) -> Result<String> {
    let settings = caller.ctx.reloaded()?.settings;
    settings.require_valid().context("config.json does not load")?;
    Ok(settings.masked().to_string())
}

#[derive(Deserialize, JsonSchema)]
struct Setting {
    /// With dots, such as `logging.level`.
    key: String,
    /// Text, a number, true, false, null, or JSON for a list.
    value: String,
}

fn config_set(caller: &Caller<'_>, input: Setting) -> Result<String> {
    let key = Key::parse(&input.key)?;
    policy::config::set(caller.ctx, caller.actor, &key, Some(&key.value_from(&input.value)), None)
        .map(|_| format!("Set {}.", input.key))
}
