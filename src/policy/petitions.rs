//! Questions in the inbox that no file asks: an agent's request for one irreversible action, and
//! whether to go on without the guard.

use std::sync::LazyLock;

use anyhow::Result;
use jiff::SignedDuration;
use rusqlite::params;
use rustix::process::{Pid, getpid, test_kill_process};

use super::Actor;
use super::approval::{Request, SubjectKind, Verdict};
use super::audit::{self, Kind, Who};
use super::standing::{self, Deed};
use super::{Asked, Forbidden};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::store::{self, Millis, Store};
use crate::text::{Digest, one_line};

/// How long a request waits, and how long its answer holds.
const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Tells this process from an earlier one with the same pid.
static THIS_PROCESS: LazyLock<ulid::Ulid> = LazyLock::new(ulid::Ulid::generate);

/// Files the request if it is new, and returns its answer so far.
fn file(
    ctx: &Context,
    store: &Store,
    request: &Request,
    pid: Option<Pid>,
) -> Result<(bool, Option<Verdict>)> {
    let Request { kind, name, subject, summary, content } = request;
    store.change(
        "DELETE FROM petitions WHERE changed_at < ? AND pid IS NULL",
        [Millis(ctx.now() - LIFETIME)],
    )?;
    let sql = "INSERT OR IGNORE INTO petitions (digest, kind, name, folder, summary, content, changed_at, pid) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let values = params![
        request.digest().0,
        kind.as_str(),
        name,
        subject.to_string_lossy(),
        summary,
        content,
        Millis(ctx.now()),
        pid.map(Pid::as_raw_pid)
    ];
    let is_new = store.change(sql, values)? == 1;
    let sql = "SELECT verdict FROM petitions WHERE digest = ? AND verdict IS NOT NULL";
    Ok((is_new, store.row(sql, [request.digest().0], |row| store::word(row, "verdict"))?))
}

/// Uses up the yes that this very action has been given. Without one, it goes to the inbox.
pub(super) fn use_or_file(ctx: &Context, asked: &Asked<'_>) -> Result<()> {
    let store = Store::open(ctx)?;
    let who = Who::of(ctx, &store, asked.actor)?;
    let (agent, shown) = (
        who.agent.as_deref().unwrap_or("an agent"),
        ctx.settings.secrets().hide_values(asked.words),
    );
    let request = Request {
        kind: SubjectKind::Action,
        name: one_line(&shown, 80),
        subject: asked.folder.into(),
        summary: format!(
            "{agent} asks to {}; a yes covers this one command, once",
            asked.operation.to_do()
        ),
        // The hash binds the yes to what the mask hides too.
        content: format!(
            "{shown}\nin {}\nby {agent}\nhash of the command: {}\n",
            asked.folder.display(),
            Digest::of(asked.words).short()
        ),
    };
    if let Some(agent) = &who.agent
        && standing::covers(ctx, &store, &who, &deed_of(agent, &request))?
    {
        return Ok(());
    }
    use_yes(ctx, &store, &who, &request, asked.words)
}

/// The same for a request as it is to be shown. Only an [`SubjectKind::Action`] can be given a standing permission.
pub fn use_yes(
    ctx: &Context,
    store: &Store,
    who: &Who,
    request: &Request,
    words: &str,
) -> Result<()> {
    let verdict = store.atomically(|| {
        let (_, verdict) = file(ctx, store, request, None)?;
        let agent = who.agent.as_ref().filter(|_| request.kind == SubjectKind::Action);
        store.change(
            "UPDATE petitions SET agent = ? WHERE digest = ?",
            params![agent, request.digest().0],
        )?;
        if verdict == Some(Verdict::Approved) {
            store.change("DELETE FROM petitions WHERE digest = ?", [request.digest().0])?;
            audit::append(
                ctx,
                store,
                who,
                Kind::Approval,
                words,
                "used the yes that the person gave",
            )?;
        }
        Ok(verdict)
    })?;
    match verdict {
        Some(Verdict::Approved) => Ok(()),
        Some(Verdict::Denied) => Err(Forbidden(format!("the person said no to this; that holds for a week, unless they approve {} after all", request.id())).into()),
        None => Err(Forbidden(format!(
            "this cannot simply be undone, so it waits in the inbox as {}; once the person has approved it, ask for exactly the same again",
            request.id()
        )).into()),
    }
}

fn deed_of(agent: &str, request: &Request) -> Deed {
    Deed { agent: agent.into(), action: request.name.clone(), digest: request.digest() }
}

/// What a standing permission for this request would cover. Only an agent with a name can have one.
pub fn deed(store: &Store, request: &Request) -> Result<Option<Deed>> {
    let sql = "SELECT agent FROM petitions WHERE digest = ? AND agent IS NOT NULL";
    store.row(sql, [request.digest().0], |row| Ok(deed_of(&row.get::<_, String>(0)?, request)))
}

/// Answers with a standing permission, in place of a yes that would outlast it.
pub fn allow_for_a_while(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    request: &Request,
) -> Result<()> {
    let Some(deed) = deed(store, request)? else {
        refuse!("only the request of an agent with a name can be given a standing permission");
    };
    standing::grant(ctx, store, actor, &deed)?;
    store.change("DELETE FROM petitions WHERE digest = ?", [request.digest().0]).map(drop)
}

/// Tells the inbox that this process cannot start the guard. Returns whether that is news, and
/// whether the person has chosen to go on without it.
pub fn guard_is_down(ctx: &Context, store: &Store) -> Result<(bool, bool)> {
    let owner = if ctx.is_daemon { "the daemon" } else { "this chat or run" };
    let request = Request {
        kind: SubjectKind::Guard,
        name: "go-on-unguarded".into(),
        subject: ctx.program.to_path_buf(),
        summary: format!(
            "the check of shell commands cannot start; reinstall dorkos and restart. A yes lets agents at Full autonomy run any command unchecked until {owner} ends"
        ),
        content: format!(
            "Go on without the guard at Full autonomy, in process {} ({})\n",
            getpid().as_raw_pid(),
            *THIS_PROCESS
        ),
    };
    file(ctx, store, &request, Some(getpid()))
        .map(|(is_new, verdict)| (is_new, verdict == Some(Verdict::Approved)))
}

/// Withdraws the requests about a file whose content has this text, with their answers.
pub fn withdraw(store: &Store, subject: &std::path::Path, holding: &str) -> Result<()> {
    store
        .change(
            "DELETE FROM petitions WHERE folder = ? AND instr(content, ?)",
            params![subject.to_string_lossy(), holding],
        )
        .map(drop)
}

/// A daemon in a container has the same pid after each start.
pub fn forget_earlier_process(store: &Store) -> Result<()> {
    store.change("DELETE FROM petitions WHERE pid = ?", [getpid().as_raw_pid()]).map(drop)
}

/// Each one that still stands, with its answer if it has one.
pub fn all(ctx: &Context, store: &Store) -> Result<Vec<(Request, Option<Verdict>)>> {
    let sql =
        "SELECT * FROM petitions WHERE changed_at >= ? OR pid IS NOT NULL ORDER BY changed_at";
    let rows = store.rows(sql, [Millis(ctx.now() - LIFETIME)], |row| {
        let request = Request {
            kind: store::word(row, "kind")?,
            name: row.get("name")?,
            subject: row.get::<_, String>("folder")?.into(),
            summary: row.get("summary")?,
            content: row.get("content")?,
        };
        let stands = row
            .get::<_, Option<i32>>("pid")?
            .and_then(Pid::from_raw)
            .is_none_or(|pid| test_kill_process(pid).is_ok());
        Ok(stands.then_some((request, store::word(row, "verdict").ok())))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

pub(super) fn answer(
    ctx: &Context,
    store: &Store,
    request: &Request,
    verdict: Verdict,
) -> Result<()> {
    let sql = "UPDATE petitions SET verdict = ?, changed_at = ? WHERE digest = ?";
    store.change(sql, params![verdict.as_str(), Millis(ctx.now()), request.digest().0]).map(drop)
}
