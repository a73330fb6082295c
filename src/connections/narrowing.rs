//! An agent lowers its own access or another's. Only the person gives any back.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::access::Standing;
use super::actions::{self, Effect};
use super::{Asker, Connection, edit, gateway, link};
use crate::context::Context;
use crate::diagnostic::{Missing, Refusal, refuse};
use crate::mesh::{Member, Roster};
use crate::policy::{Actor, Forbidden, Operation};
use crate::spec::connection::{Access, Level};
use crate::spec::words;
use crate::store::{Millis, Store};

const MOST_AN_HOUR: u32 = 3;
const LONGEST_REASON: usize = 200;

words! {
    /// `named` is what was given by name, without what every agent has.
    Keep { Read = "read", Named = "named", Nothing = "nothing" }
}

#[derive(Deserialize, JsonSchema)]
pub struct Cut {
    /// The account, or the app if there is only one account of it.
    pub account: String,
    /// What is left. Give this, or `remove`.
    pub keep: Option<Keep>,
    /// The actions to take out.
    #[serde(default)]
    pub remove: Vec<String>,
}

impl Cut {
    /// The same words whether or not there is such an account.
    fn nothing_to_cut(&self, member: &Member) -> anyhow::Error {
        Refusal(format!(
            "{} has no such access in one account `{}`, so nothing was changed",
            member.handle, self.account
        ))
        .into()
    }

    fn label(&self, ctx: &Context, roster: &Roster, member: &Member) -> Result<String> {
        let mut given = super::all(ctx);
        given.retain(|connection| {
            connection.is_of(&self.account) && !connection.access_of(roster, member).is_empty()
        });
        match (given.iter().find(|connection| connection.label == self.account), &given[..]) {
            (Some(connection), _) | (None, [connection]) => Ok(connection.label.clone()),
            _ => Err(self.nothing_to_cut(member)),
        }
    }

    /// Fails unless that is less than before.
    fn apply(
        &self,
        ctx: &Context,
        store: &Store,
        connection: &Connection,
        member: &Member,
        before: &Standing,
    ) -> Result<Standing> {
        let seen =
            actions::seen(store, &connection.label, &link::request(ctx, connection).digest())?
                .unwrap_or_default();
        let (had, usable) = (
            before.access(),
            gateway::granted(store, connection, &before.access(), &seen.actions)?,
        );
        let only = |is_kept: &dyn Fn(&actions::Action) -> bool| Access {
            level: None,
            actions: usable
                .iter()
                .filter(|action| is_kept(action))
                .map(|action| action.name.clone())
                .collect(),
        };
        let left = match (self.keep, &self.remove[..]) {
            (Some(Keep::Nothing), []) => Access::default(),
            (Some(Keep::Named), []) => before.own(),
            (Some(Keep::Read), []) if had.level.is_some() => Level::Read.into(),
            (Some(Keep::Read), []) => only(&|action| action.effect == Effect::Reads),
            (None, [_, ..])
                if self
                    .remove
                    .iter()
                    .all(|name| usable.iter().any(|action| action.name == *name)) =>
            {
                only(&|action| !self.remove.contains(&action.name))
            }
            (None, [_, ..]) => return Err(self.nothing_to_cut(member)),
            _ => refuse!("give either `keep` or `remove`"),
        };
        let is_sharing_more =
            left.clone().with(before.shared.clone()) != left.clone().with(Access::default());
        let leaves_sharing =
            is_sharing_more || (self.keep == Some(Keep::Named) && !before.shared.is_empty());
        let after = if self.keep == Some(Keep::Named) && !left.is_empty() {
            before.clone()
        } else {
            before.clone().with_own(member, left)
        };
        let after = if leaves_sharing { after.with_exclusion(member, true) } else { after };
        if after.access() == had && after.exclusions == before.exclusions {
            return Err(self.nothing_to_cut(member));
        }
        Ok(after)
    }
}

/// Returns what the agent is told.
pub fn give_up(ctx: &Context, store: &Store, asker: &Asker, cut: &Cut) -> Result<String> {
    asker.actor.require(Operation::NarrowAccess)?;
    let roster = Roster::load(ctx);
    let member = roster.at(&asker.folder)?;
    let label = cut.label(ctx, &roster, member)?;
    let left = edit::edit(ctx, &label, |file, connection| {
        let before = connection.standing(&roster, member);
        let after = cut.apply(ctx, store, connection, member, &before)?;
        before.replace(file, &after).map(|()| after.access())
    })?;
    edit::note(
        ctx,
        store,
        asker.actor,
        &label,
        &format!("{} gave up access, and now has: {left}", member.handle),
    )?;
    Ok(format!("Your access to {label} is now: {left}. Only the person can give any back."))
}

/// Returns what the agent is told.
pub fn take_away(
    ctx: &Context,
    store: &Store,
    asker: &Asker,
    agent: &str,
    cut: &Cut,
    reason: &str,
) -> Result<String> {
    asker.actor.require(Operation::NarrowAccess)?;
    let forbid = |why: &str| {
        Err(Forbidden(format!("another agent's access can be taken away only {why}")).into())
    };
    match asker.turn(ctx, store)? {
        Some(turn) if turn.is_persons && turn.has_outside_words => {
            return forbid("in a chat that has read no words from outside");
        }
        Some(turn) if turn.is_persons => {}
        _ => return forbid("in a turn that a person started"),
    }
    let (reason, roster) = (ctx.settings.secrets().hide_values(reason.trim()), Roster::load(ctx));
    if reason.contains(['\n', '\r']) || !(1..=LONGEST_REASON).contains(&reason.chars().count()) {
        refuse!("say why in one line, of up to {LONGEST_REASON} characters");
    }
    let (taker, member) = (roster.at(&asker.folder)?, roster.named(agent)?);
    if taker.path == member.path {
        refuse!("your own access is lowered with `app_give_up`");
    }
    let check_count = || {
        let sql = "SELECT count(*) FROM connection_takings WHERE taker_folder = ? AND at > ?";
        let values = params![
            taker.path.to_string_lossy(),
            Millis(ctx.now() - SignedDuration::from_hours(1))
        ];
        if store.row(sql, values, |row| row.get(0))? >= Some(MOST_AN_HOUR) {
            return forbid(&format!("{MOST_AN_HOUR} times an hour")).map(|_: String| ());
        }
        Ok(())
    };
    check_count()?;
    let label = cut.label(ctx, &roster, member)?;
    // It is on record before the file is written, so that no kill hides it from the person.
    let left = edit::edit(ctx, &label, |file, connection| {
        let before = connection.standing(&roster, member);
        let after = cut.apply(ctx, store, connection, member, &before)?;
        before.replace(file, &after)?;
        check_count()?;
        let sql = "INSERT INTO connection_takings (label, taker_folder, taker, folder, agent, reason, before, after, at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            label,
            taker.path.to_string_lossy(),
            taker.handle,
            member.path.to_string_lossy(),
            member.handle,
            reason,
            json!(before).to_string(),
            json!(after).to_string(),
            Millis(ctx.now())
        ];
        store.change(sql, values).map(|_| after.access())
    })?;
    edit::note(
        ctx,
        store,
        asker.actor,
        &label,
        &format!("took access from {}, which now has: {left}; {reason}", member.handle),
    )?;
    Ok(format!(
        "The access of {} is lowered. The person is told why, and can undo it.",
        member.handle
    ))
}

/// One that waits for the person to undo it or keep it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AccessTaken")]
pub struct Taking {
    pub id: i64,
    pub label: String,
    pub taker: String,
    pub agent: String,
    /// In the taker's own words.
    pub reason: String,
    pub had: String,
    pub has: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    standings: [Standing; 2],
}

pub fn open(store: &Store) -> Result<Vec<Taking>> {
    store.rows("SELECT * FROM connection_takings WHERE is_open ORDER BY id", [], |row| {
        let standings: [Standing; 2] =
            [crate::store::json(row, "before")?, crate::store::json(row, "after")?];
        Ok(Taking {
            id: row.get("id")?,
            label: row.get("label")?,
            taker: row.get("taker")?,
            agent: row.get("agent")?,
            reason: row.get("reason")?,
            had: standings[0].access().to_string(),
            has: standings[1].access().to_string(),
            at: row.get::<_, Millis>("at")?.0,
            folder: row.get::<_, String>("folder")?.into(),
            standings,
        })
    })
}

/// Undoes it or keeps it. Returns what was done, in words.
pub fn settle(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    id: i64,
    is_undone: bool,
) -> Result<String> {
    actor.require(Operation::ChangeConnections)?;
    let taking = open(store)?
        .into_iter()
        .find(|taking| taking.id == id)
        .ok_or_else(|| Missing(format!("open change {id}")))?;
    let Taking { label, agent, had, has, standings: [before, after], .. } = &taking;
    let done = if is_undone {
        let roster = Roster::load(ctx);
        edit::edit(ctx, label, |file, connection| {
            if connection.standing(&roster, roster.at(&taking.folder)?) != *after {
                refuse!(
                    "the access of {agent} has changed since, so this cannot be undone; give it what it should have"
                );
            }
            after.replace(file, before)
        })?;
        format!("{agent} has its access to {label} back: {had}")
    } else {
        format!("the change stands; it left {agent} with this in {label}: {has}")
    };
    store.change("UPDATE connection_takings SET is_open = 0 WHERE id = ?", [id])?;
    edit::note(ctx, store, actor, label, &done).map(|()| done)
}
