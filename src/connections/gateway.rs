//! The one way from an agent to an app.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::actions::{self, Action, Effect};
use super::calls::{self, CallState};
use super::holds::Hold;
use super::link::{self, Link};
use super::{Asker, Connection, Door, switches};
use crate::context::Context;
use crate::diagnostic::{Refusal, refuse};
use crate::mcp_client::{CallError, CallToolResult, ContentBlock, NeedsSignIn};
use crate::mesh::{Member, current::Current};
use crate::policy::approval::{Request, SubjectKind};
use crate::policy::{Forbidden, trust};
use crate::runtime::event;
use crate::spec::config::TrustStop;
use crate::spec::connection::Access;
use crate::store::Store;
use crate::text::Digest;

const CALL_PATIENCE: Duration = Duration::from_mins(5);
const LARGEST_INPUT: usize = 16 << 20;

/// It keeps lines to servers open from call to call, and nothing of who may do what.
#[derive(Default)]
pub struct Gateway {
    current: Current,
    links: Mutex<HashMap<String, Arc<Link>>>,
}

/// A connection that an agent has some access to just now.
struct Reach {
    ctx: Context,
    connection: Connection,
    member: Member,
    access: Access,
}

/// An action that an agent may take just now.
pub(super) struct Admitted {
    pub ctx: Context,
    pub connection: Connection,
    pub member: Member,
    pub action: Action,
    link: Arc<Link>,
}

/// What an action needs beyond its grant.
#[derive(PartialEq)]
enum Clearance {
    None,
    Wait,
    Card(&'static str),
}

/// An account, as its agent sees it.
#[derive(Serialize)]
pub struct Given {
    pub account: String,
    pub app: String,
    pub access: String,
    pub actions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<&'static str>,
}

/// Of these, the ones that the access covers and the person has reviewed.
pub(super) fn granted(
    store: &Store,
    connection: &Connection,
    access: &Access,
    actions: &[Action],
) -> Result<Vec<Action>> {
    let mut found = Vec::new();
    for action in
        actions.iter().filter(|action| access.covers(&action.name, action.effect == Effect::Reads))
    {
        found.extend(action.is_reviewed(store, connection)?.then(|| action.clone()));
    }
    Ok(found)
}

impl Gateway {
    /// Starts no server.
    pub fn accounts(&self, ctx: &Context, store: &Store, asker: &Asker) -> Result<Vec<Given>> {
        let (ctx, roster) = self.current.get(ctx)?;
        let (member, mut given) = (roster.at(&asker.folder)?, Vec::new());
        for connection in super::all(&ctx) {
            let access = connection.access_of(&roster, member);
            if access.is_empty() {
                continue;
            }
            let seen = actions::seen(
                store,
                &connection.label,
                &link::request(&ctx, &connection).digest(),
            )?
            .unwrap_or_default();
            let is_off = switches::is_off(store, asker.chat(), &connection.label)?;
            given.push(Given {
                actions: granted(store, &connection, &access, &seen.actions)?
                    .into_iter()
                    .map(|action| action.name)
                    .collect(),
                unavailable: connection.why_off().or(is_off.then_some("switched off in this chat")),
                app: connection.name().into(),
                access: access.to_string(),
                account: connection.label,
            });
        }
        Ok(given)
    }

    /// What the agent may do in one account.
    pub fn actions(
        &self,
        ctx: &Context,
        store: &Store,
        asker: &Asker,
        label: &str,
    ) -> Result<Vec<Action>> {
        let Reach { ctx, connection, access, .. } = self.reach(ctx, store, asker, label)?;
        granted(
            store,
            &connection,
            &access,
            &self.link(&ctx, store, &connection)?.actions(&ctx, store)?,
        )
    }

    fn reach(&self, ctx: &Context, store: &Store, asker: &Asker, label: &str) -> Result<Reach> {
        let (ctx, roster) = self.current.get(ctx)?;
        let member = roster.at(&asker.folder)?.clone();
        // The same words whether or not there is such an account.
        let no_access = || {
            Forbidden(format!(
                "{} has no access to an account `{label}`; only the person can give that",
                member.handle
            ))
        };
        let connection = Connection::open(&ctx, label).map_err(|error| {
            if asker.actor.sees_accounts() { error } else { no_access().into() }
        })?;
        let access = connection.access_of(&roster, &member);
        if access.is_empty() {
            return Err(no_access().into());
        }
        if let Some(why) = connection.why_off() {
            refuse!("{label} is {why}");
        }
        if switches::is_off(store, asker.chat(), label)? {
            refuse!("the person has switched {label} off in this chat");
        }
        Ok(Reach { ctx, connection, member, access })
    }

    fn link(&self, ctx: &Context, store: &Store, connection: &Connection) -> Result<Arc<Link>> {
        let links = || self.links.lock().unwrap_or_else(PoisonError::into_inner);
        let known = links().get(&connection.label).cloned();
        if let Some(link) = known.filter(|link| link.is_current(ctx, store, connection)) {
            return Ok(link);
        }
        links().remove(&connection.label);
        let link = Arc::new(Link::open(ctx, store, connection, None)?);
        links().insert(connection.label.clone(), Arc::clone(&link));
        Ok(link)
    }

    fn admit(
        &self,
        ctx: &Context,
        store: &Store,
        asker: &Asker,
        label: &str,
        name: &str,
    ) -> Result<Admitted> {
        let (link, actions, Reach { ctx, connection, member, access }) = loop {
            let (reach, since) = (self.reach(ctx, store, asker, label)?, std::time::Instant::now());
            let link = self.link(&reach.ctx, store, &reach.connection)?;
            let actions = link.actions(&reach.ctx, store)?;
            // A server may take its time to start, and the grant may have gone meanwhile.
            if since.elapsed() < Duration::from_millis(5)
                || self.reach(ctx, store, asker, label)?.connection.file == reach.connection.file
            {
                break (link, actions, reach);
            }
        };
        let Some(action) = actions.iter().find(|action| action.name == name) else {
            let allowed = granted(store, &connection, &access, &actions)?;
            let nearest = crate::spec::suggest::nearest(
                name,
                allowed.iter().map(|action| action.name.as_str()),
            );
            refuse!(
                "{label} has no action `{name}`{}",
                nearest.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
            );
        };
        if !access.covers(name, action.effect == Effect::Reads) {
            return Err(Forbidden(format!(
                "{} may not use {name}; its access to {label} is: {access}",
                member.handle
            ))
            .into());
        }
        if !action.is_reviewed(store, &connection)? {
            return Err(Forbidden(format!(
                "{name} is not reviewed as it is now, so no grant covers it; see `dorkos inbox`"
            ))
            .into());
        }
        Ok(Admitted { ctx, connection, member, action: action.clone(), link })
    }

    /// An error means that it did not run, unless it says otherwise.
    pub fn call(
        &self,
        ctx: &Context,
        store: &Store,
        asker: &Asker,
        door: &dyn Door,
        [label, action]: [&str; 2],
        input: Map<String, Value>,
    ) -> Result<CallToolResult> {
        let (asked, input) = (self.admit(ctx, store, asker, label, action)?, Value::Object(input));
        let shown = || {
            serde_json::to_string_pretty(&input)
                .map(|text| asked.ctx.settings.secrets().hide_only_these(&text))
        };
        let admit_again = || {
            let now = self.admit(ctx, store, asker, label, action)?;
            if now.action != asked.action || !now.link.is_same_account(&asked.link) {
                refuse!("{label} has changed meanwhile");
            }
            Ok(now)
        };
        let clearance = asked.clearance(store, asker, &input)?;
        if clearance != Clearance::None && shown()?.len() > LARGEST_INPUT {
            refuse!("an input of more than 16 MiB cannot be shown to the person");
        }
        let hold = if clearance == Clearance::Wait {
            Hold::begin(store, door, &asked, asker.chat(), &shown()?)
        } else {
            None
        };
        if let Some(hold) = hold {
            let check = || {
                let now = admit_again()?;
                match now.clearance(store, asker, &input)? {
                    Clearance::Card(why) => refuse!("{why}"),
                    _ => Ok(now),
                }
            };
            let sent = hold
                .wait_out(ctx, store, door, check)
                .and_then(|now| now.send(store, asker, hold.id, input.clone()));
            hold.release(ctx);
            door.announce();
            return sent;
        }
        let why = match clearance {
            Clearance::None => None,
            Clearance::Wait => {
                Some("it cannot be taken back, and no daemon could show you that it waits")
            }
            Clearance::Card(why) => Some(why),
        };
        let confirmed = why
            .map(|why| {
                asked.ask(store, asker, door, &input, shown()?, why).and_then(|()| admit_again())
            })
            .transpose()?;
        let admitted = confirmed.as_ref().unwrap_or(&asked);
        store.in_haste(|| {
            let id = calls::add(store, admitted, asker.chat(), CallState::MayHaveRun, None)?;
            admitted.send(store, asker, id, input.clone())
        })
    }
}

impl Admitted {
    fn clearance(&self, store: &Store, asker: &Asker, input: &Value) -> Result<Clearance> {
        let is_high_risk = self.action.effect == Effect::HighRisk;
        if !is_high_risk && !self.action.reaches_guests(input) {
            return Ok(Clearance::None);
        }
        let Some(turn) = asker.turn(&self.ctx, store)? else {
            return Ok(Clearance::Card("it cannot be taken back, and does not come from a chat"));
        };
        Ok(match () {
            () if !turn.is_persons => {
                Clearance::Card("it cannot be taken back, and you did not start this chat")
            }
            () if turn.has_outside_words => Clearance::Card(
                "it cannot be taken back, and the agent has read words from outside your team",
            ),
            () if !is_high_risk => Clearance::None,
            () if !trust::is_preset_trusted(&self.ctx) => {
                Clearance::Card("it cannot be taken back, and permissions.preset is not `trusted`")
            }
            () if turn.stop != TrustStop::Autonomy => {
                Clearance::Card("it cannot be taken back, and this chat asks before acting")
            }
            () => Clearance::Wait,
        })
    }

    fn ask(
        &self,
        store: &Store,
        asker: &Asker,
        door: &dyn Door,
        input: &Value,
        shown: String,
        why: &str,
    ) -> Result<()> {
        let Self { ctx, connection, member, action, .. } = self;
        let card = event::Action {
            tool: format!("connection {}", connection.label),
            target: action.name.clone(),
            change: shown,
        };
        let exactly = Digest::of(format!(
            "{input} {} {} {}",
            action.digest.0,
            self.link.server.0,
            member.path.display()
        ));
        let request = Request {
            kind: SubjectKind::ConnectionCall,
            name: format!("{}/{}", connection.label, action.name),
            subject: connection.path.clone(),
            summary: format!(
                "{} asks to run “{}” in {}; {why}. A yes covers this one call, once",
                member.handle,
                action.title,
                connection.name()
            ),
            content: format!(
                "{}\nby {}\nhash of the call: {}\n",
                card.as_asked(),
                member.handle,
                exactly.0
            ),
        };
        asker.get_yes(ctx, store, door, &card, why, &request)
    }

    fn send(&self, store: &Store, asker: &Asker, id: i64, input: Value) -> Result<CallToolResult> {
        let (Self { link, connection, .. }, Value::Object(input)) = (self, input) else {
            refuse!("the input is no JSON object")
        };
        let answered = link.client.call(&self.action.name, input, CALL_PATIENCE);
        let in_words = |error: &anyhow::Error| {
            let said = if link.client.is_closed() {
                format!("its server has ended{}", link.client.last_words())
            } else {
                format!("{error:#}")
            };
            crate::text::one_line(&link.secrets.hide_values(&said), 1000)
        };
        let (state, detail) = match &answered {
            Ok(result) if result.is_error == Some(true) => {
                (CallState::Failed, Some("the app answered with an error".into()))
            }
            Ok(_) => (CallState::Ran, None),
            Err(CallError::Refused(error)) => (CallState::Failed, Some(in_words(error))),
            Err(CallError::Unconfirmed(error)) if self.action.effect == Effect::Reads => {
                (CallState::Failed, Some(in_words(error)))
            }
            Err(CallError::Unconfirmed(error)) => (
                CallState::MayHaveRun,
                Some(format!("no outcome came ({}); check {}", in_words(error), connection.name())),
            ),
        };
        // It has happened, and an error here would read as if it had not.
        let _ = calls::advance(
            store,
            id,
            &[CallState::Sending, CallState::MayHaveRun],
            state,
            detail.as_deref(),
        );
        asker
            .note_outside_words(&self.ctx)
            .map_err(|error| error.context("the action was sent, and its answer is withheld"))?;
        match (answered, detail.unwrap_or_default()) {
            (Ok(result), _) => Ok(self.without_secrets(result)),
            (Err(CallError::Refused(error)), _) if error.is::<NeedsSignIn>() => {
                Err(link.fault(store, error))
            }
            (_, why) if state == CallState::MayHaveRun => {
                Err(Refusal(format!("the action may have run, so do not simply repeat it: {why}"))
                    .into())
            }
            (_, why) => refuse!("the call to {} failed: {why}", connection.label),
        }
    }

    fn without_secrets(&self, mut result: CallToolResult) -> CallToolResult {
        let hide = |text: &str| self.link.secrets.hide_only_these(text);
        for block in &mut result.content {
            if let ContentBlock::Text(block) = block {
                block.text = hide(&block.text);
            }
        }
        result.structured_content = result
            .structured_content
            .and_then(|value| serde_json::from_str(&hide(&value.to_string())).ok());
        result
    }
}

/// The words of an answer, and its pictures and sounds.
pub fn split(result: CallToolResult) -> (String, Vec<ContentBlock>) {
    let (mut texts, mut media) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(_) | ContentBlock::Audio(_) => media.push(block),
            other => texts.push(serde_json::json!(other).to_string()),
        }
    }
    if texts.is_empty() && media.is_empty() {
        texts.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    (texts.join("\n"), media)
}
