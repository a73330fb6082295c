//! Every approval, refusal, change of settings and run, with who was behind it. Nothing is ever taken out.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::{Actor, Credential, Identity, OUTSIDER};
use crate::context::Context;
use crate::spec::words;
use crate::store::{self, Millis, Store};
use crate::text::{Digest, one_line};

const LONGEST_TEXT: usize = 2000;

words! {
    Kind { Approval = "approval", Denial = "denial", Refusal = "refusal", Setting = "setting", Run = "run", Fault = "fault" }
    /// `key` is a script with an API key, and `unknown` whoever edited a file by hand.
    Role { Person = "person", Agent = "agent", Key = "key", Outsider = "outsider", Dorkos = "dorkos", Unknown = "unknown" }
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct Who {
    pub actor: Role,
    /// The name of the agent, the key or the outsider.
    pub agent: Option<String>,
    /// The run or chat, or the variable that gave an unnamed agent away.
    pub place: Option<String>,
}

impl Who {
    pub fn of(ctx: &Context, store: &Store, actor: Actor) -> Result<Self> {
        Ok(match actor {
            Actor::Person => Role::Person.into(),
            Actor::Caller(Credential::None) => {
                Self { place: Some("the API, with no key".into()), ..Role::Agent.into() }
            }
            Actor::Caller(Credential::RunToken(_)) => {
                Identity::behind(ctx, store, actor)?.map_or(Role::Agent.into(), Into::into)
            }
            Actor::Caller(Credential::ApiKey(id)) => {
                Self { agent: super::keys::name_of(store, id)?, ..Role::Key.into() }
            }
            Actor::Caller(Credential::Approver(id)) => {
                let sql =
                    "SELECT trim(user || ' ' || name), adapter FROM relay_people WHERE id = ?";
                let found = store.row(sql, [id], |row| Ok((row.get(0)?, row.get(1)?)))?;
                let (agent, place) = found.unzip();
                Self { actor: Role::Person, agent, place }
            }
            Actor::Outsider => {
                Self { agent: ctx.env().get(OUTSIDER).map(Into::into), ..Role::Outsider.into() }
            }
            Actor::Agent(marker) => match Identity::behind(ctx, store, actor)? {
                Some(identity) => identity.into(),
                None => Self { place: Some(marker.into()), ..Role::Agent.into() },
            },
        })
    }
}

impl From<Role> for Who {
    fn from(actor: Role) -> Self {
        Self { actor, agent: None, place: None }
    }
}

impl From<Identity> for Who {
    fn from(identity: Identity) -> Self {
        Self { actor: Role::Agent, agent: Some(identity.agent), place: Some(identity.place) }
    }
}

impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.actor)?;
        self.agent.iter().try_for_each(|name| write!(f, " {name}"))?;
        self.place.iter().try_for_each(|place| write!(f, " ({place})"))
    }
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Activity")]
pub struct Entry {
    pub id: i64,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub kind: Kind,
    #[serde(flatten)]
    pub who: Who,
    pub subject: String,
    pub detail: String,
}

pub fn append(
    ctx: &Context,
    store: &Store,
    who: &Who,
    kind: Kind,
    subject: &str,
    detail: &str,
) -> Result<()> {
    insert(ctx, store, who, kind, [subject, detail], None)
}

/// For whoever started this process.
pub fn append_for(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    kind: Kind,
    subject: &str,
    detail: &str,
) -> Result<()> {
    append(ctx, store, &Who::of(ctx, store, actor)?, kind, subject, detail)
}

fn insert(
    ctx: &Context,
    store: &Store,
    who: &Who,
    kind: Kind,
    texts: [&str; 2],
    digest: Option<Digest>,
) -> Result<()> {
    let secrets = ctx.settings.secrets();
    let [subject, detail] = texts.map(|text| one_line(&secrets.hide_all(text), LONGEST_TEXT));
    let sql = "INSERT INTO audit (at, kind, actor, agent, place, subject, detail, digest) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let digest = digest.map(|digest| digest.0);
    store
        .change(
            sql,
            params![
                Millis(ctx.now()),
                kind.as_str(),
                who.actor.as_str(),
                who.agent,
                who.place,
                subject,
                detail,
                digest
            ],
        )
        .map(drop)
}

fn settings_digest(ctx: &Context) -> Digest {
    let read = |name| {
        crate::source::files::read_text(&ctx.home.root().join(name))
            .ok()
            .flatten()
            .unwrap_or_default()
    };
    Digest::of(["config.json", ".env"].map(read).join("\0"))
}

/// Audits the settings as their files now stand, unless that is done already. So a daemon that
/// sees a command's change does not list it again as an edit by hand.
pub fn append_settings(
    ctx: &Context,
    store: &Store,
    who: &Who,
    subject: &str,
    detail: &str,
) -> Result<()> {
    store.atomically(|| {
        let (digest, sql) = (
            settings_digest(ctx),
            "SELECT digest FROM audit WHERE digest IS NOT NULL ORDER BY id DESC LIMIT 1",
        );
        if who.actor == Role::Unknown
            && store.row(sql, [], |row| row.get(0))?.as_ref() == Some(&digest.0)
        {
            return Ok(());
        }
        insert(ctx, store, who, Kind::Setting, [subject, detail], Some(digest))
    })
}

/// Audits an edit that was made while no daemon watched, if earlier settings are on record.
pub fn catch_up_on_settings(ctx: &Context, store: &Store) -> Result<()> {
    let has_earlier =
        store.row("SELECT 1 FROM audit WHERE digest IS NOT NULL", [], |_| Ok(()))?.is_some();
    if has_earlier {
        append_settings(
            ctx,
            store,
            &Role::Unknown.into(),
            "config.json or .env",
            "edited while no daemon ran",
        )
    } else {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    pub kind: Option<Kind>,
    /// A role, or the name of an agent.
    pub actor: Option<String>,
    pub since: Option<Timestamp>,
    /// Text that the subject, the detail or the place holds.
    pub text: Option<String>,
    /// Only entries older than the one with this id.
    pub before: Option<i64>,
    /// Whether entries that may name a connected account are among them.
    pub with_accounts: bool,
    pub limit: u32,
}

/// The newest first.
pub fn list(store: &Store, filter: &Filter) -> Result<Vec<Entry>> {
    let sql = "SELECT * FROM audit WHERE id < ?6 AND (?1 IS NULL OR kind = ?1) AND (?2 IS NULL OR ?2 COLLATE NOCASE IN (actor, agent))
        AND (?3 IS NULL OR at >= ?3) AND (?4 IS NULL OR instr(lower(concat_ws(' ', subject, detail, place)), lower(?4)))
        AND (?7 OR NOT (instr(subject, 'connection') OR subject GLOB 'app_*')) ORDER BY id DESC LIMIT ?5";
    let values = params![
        filter.kind.map(Kind::as_str),
        filter.actor,
        filter.since.map(Millis),
        filter.text,
        filter.limit,
        filter.before.unwrap_or(i64::MAX),
        filter.with_accounts
    ];
    store.rows(sql, values, |row| {
        Ok(Entry {
            id: row.get("id")?,
            at: row.get::<_, Millis>("at")?.0,
            kind: store::word(row, "kind")?,
            who: Who {
                actor: store::word(row, "actor")?,
                agent: row.get("agent")?,
                place: row.get("place")?,
            },
            subject: row.get("subject")?,
            detail: row.get("detail")?,
        })
    })
}
