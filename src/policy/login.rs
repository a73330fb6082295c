//! The owner's account, and the browsers that are signed in to it.

use std::fmt;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use jiff::SignedDuration;
use rusqlite::params;

use super::audit::{self, Kind, Role};
use super::{Actor, Operation};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::secret;
use crate::settings::edit::Key;
use crate::store::{Millis, Store};
use crate::text::Digest;

/// A browser that is not used for this long has to sign in again.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
pub const PASSWORD_LENGTH: std::ops::RangeInclusive<usize> = 10..=1000;

/// After this many wrong tries, each further one waits twice as long as the last.
const FREE_TRIES: u32 = 5;
const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(15);

/// Each hash takes 19 MiB, so they are worked out one at a time.
static HASHING: Mutex<()> = Mutex::new(());

/// A sign-in that did not succeed.
#[derive(Debug)]
pub enum Denied {
    Wrong,
    TooSoon(SignedDuration),
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wrong => f.write_str("the email or the password is wrong"),
            Self::TooSoon(wait) => write!(f, "too many wrong tries; try again in {wait:#}"),
        }
    }
}

impl std::error::Error for Denied {}

/// The owner's email, once there is an owner.
pub fn owner(store: &Store) -> Result<Option<String>> {
    store.row("SELECT email FROM owner", [], |row| row.get(0))
}

/// Whether the console asks for a login that someone can give.
pub fn is_on(ctx: &Context, store: &Store) -> Result<bool> {
    Ok(ctx.config().auth.enabled && owner(store)?.is_some())
}

fn hash(password: &str) -> Result<String> {
    if !PASSWORD_LENGTH.contains(&password.chars().count()) {
        refuse!(
            "a password has from {} to {} characters",
            PASSWORD_LENGTH.start(),
            PASSWORD_LENGTH.end()
        );
    }
    let _turn = HASHING.lock();
    let hashed: Result<PasswordHash, _> = Argon2::default().hash_password(password.as_bytes());
    Ok(hashed.map_err(|error| anyhow!("cannot hash the password: {error}"))?.to_string())
}

fn is_password(password: &str, hash: &str) -> bool {
    let _turn = HASHING.lock();
    PasswordHash::new(hash)
        .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
}

const CLOSED: &str = "there is an owner already, so sign-up is closed";

pub fn require_no_owner(store: &Store) -> Result<()> {
    if owner(store)?.is_some() {
        refuse!("{CLOSED}");
    }
    Ok(())
}

/// Makes the first and only account, and turns login on.
pub fn sign_up(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    email: &str,
    password: &str,
) -> Result<()> {
    actor.require(Operation::ChangeLogin)?;
    let email = email.trim().to_lowercase();
    require_no_owner(store)?;
    let is_address =
        email.split_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty());
    if !is_address || email.len() > 254 || email.contains(char::is_whitespace) {
        refuse!("that is not an email address");
    }
    if store.change("INSERT OR IGNORE INTO owner VALUES (1, ?, ?)", [&email, &hash(password)?])?
        == 0
    {
        refuse!("{CLOSED}");
    }
    audit::append_for(ctx, store, actor, Kind::Setting, "login", &format!("{email} is the owner"))?;
    switch(ctx, actor, true)
}

pub fn switch(ctx: &Context, actor: Actor, is_on: bool) -> Result<()> {
    super::config::set(ctx, actor, &Key::parse("auth.enabled")?, Some(&is_on.into()), None)
        .map(drop)
}

/// Also signs every browser out.
pub fn set_password(ctx: &Context, store: &Store, actor: Actor, password: &str) -> Result<()> {
    actor.require(Operation::ChangeLogin)?;
    let hash = hash(password)?;
    store.atomically(|| {
        if store.change("UPDATE owner SET password = ?", [hash])? == 0 {
            refuse!("there is no owner yet; run `dorkos auth enable`");
        }
        store.change("DELETE FROM sign_in_tries", [])?;
        audit::append_for(ctx, store, actor, Kind::Setting, "login", "changed the password")?;
        sign_out_everywhere(ctx, store, actor)
    })
}

/// Counts a try before it is checked, so that many at once gain nothing.
fn count_try(ctx: &Context, store: &Store, source: &str) -> Result<()> {
    store.atomically(|| {
        let now = ctx.now();
        store.change("DELETE FROM sign_in_tries WHERE last_at < ?", [Millis(now - SignedDuration::from_hours(24))])?;
        let sql = "SELECT count, last_at FROM sign_in_tries WHERE source = ?";
        let tries = store.row(sql, [source], |row| Ok((row.get::<_, u32>(0)?, row.get::<_, Millis>(1)?.0)))?;
        if let Some((count, last)) = tries.filter(|(count, _)| *count >= FREE_TRIES) {
            let wait = (FIRST_WAIT * (1 << (count - FREE_TRIES).min(10))).min(LONGEST_WAIT);
            let left = wait - now.duration_since(last).abs();
            if left.is_positive() {
                return Err(Denied::TooSoon(SignedDuration::from_secs(left.as_secs() + 1)).into());
            }
        }
        let sql = "INSERT INTO sign_in_tries VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE SET count = count + 1, last_at = ?2";
        store.change(sql, params![source, Millis(now)]).map(drop)
    })
}

/// Returns the token for the browser to keep. Tries are throttled by `source`, so that a stranger
/// cannot lock the person out of their own machine.
pub fn sign_in(
    ctx: &Context,
    store: &Store,
    source: &str,
    email: &str,
    password: &str,
) -> Result<String> {
    count_try(ctx, store, source)?;
    let account = store.row("SELECT email, password FROM owner", [], |row| {
        Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?))
    })?;
    // The password first, so that the time taken does not tell whether the email is right.
    if !account.is_some_and(|(owner, hash)| {
        is_password(password, &hash) && owner == email.trim().to_lowercase()
    }) {
        audit::append(
            ctx,
            store,
            &Role::Unknown.into(),
            Kind::Refusal,
            "sign-in",
            &format!("from {source}"),
        )?;
        return Err(Denied::Wrong.into());
    }
    let token = secret::generate()?;
    store.atomically(|| {
        store.change("DELETE FROM sign_in_tries WHERE source = ?", [source])?;
        store.change("DELETE FROM sign_ins WHERE used_at < ?", [Millis(ctx.now() - LIFETIME)])?;
        store.change(
            "INSERT INTO sign_ins VALUES (?, ?)",
            params![Digest::of(&token).0, Millis(ctx.now())],
        )?;
        audit::append_for(
            ctx,
            store,
            Actor::Person,
            Kind::Setting,
            "sign-in",
            &format!("from {source}"),
        )
    })?;
    Ok(token)
}

pub fn is_signed_in(ctx: &Context, store: &Store, token: &str) -> Result<bool> {
    let (digest, now) = (Digest::of(token).0, ctx.now());
    let used = store.row("SELECT used_at FROM sign_ins WHERE digest = ?", [&digest], |row| {
        row.get::<_, Millis>(0)
    })?;
    let Some(age) = used.map(|used| now.duration_since(used.0)).filter(|age| *age < LIFETIME)
    else {
        return Ok(false);
    };
    // Not at every request, which would each be a write.
    if age > SignedDuration::from_hours(24) {
        store.change(
            "UPDATE sign_ins SET used_at = ? WHERE digest = ?",
            params![Millis(now), digest],
        )?;
    }
    Ok(true)
}

#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "Login")]
pub struct Status {
    pub enabled: bool,
    pub owner: Option<String>,
    /// How many are signed in.
    pub browsers: u32,
    pub keys: Vec<super::keys::ApiKey>,
}

pub fn status(ctx: &Context, store: &Store) -> Result<Status> {
    let sql = "SELECT count(*) FROM sign_ins WHERE used_at > ?";
    let browsers =
        store.row(sql, [Millis(ctx.now() - LIFETIME)], |row| row.get(0))?.unwrap_or_default();
    Ok(Status {
        enabled: ctx.config().auth.enabled,
        owner: owner(store)?,
        browsers,
        keys: super::keys::list(store)?,
    })
}

pub fn sign_out(store: &Store, token: &str) -> Result<()> {
    store.change("DELETE FROM sign_ins WHERE digest = ?", [Digest::of(token).0]).map(drop)
}

pub fn sign_out_everywhere(ctx: &Context, store: &Store, actor: Actor) -> Result<()> {
    actor.require(Operation::ChangeLogin)?;
    store.change("DELETE FROM sign_ins", [])?;
    audit::append_for(ctx, store, actor, Kind::Setting, "login", "signed every browser out")
}
