//! Whatever runs unattended waits until its digest is approved. Every answer is remembered, so
//! switching branches back and forth asks nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::params;

use super::{Actor, Operation, audit, petitions, trust};
use crate::context::Context;
use crate::spec::words;
use crate::store::{Millis, Store};
use crate::text::Digest;

words! {
    Verdict { Approved = "approved", Denied = "denied" }

    SubjectKind {
        Task = "task", Startup = "startup", Plugin = "plugin", Action = "action", Guard = "guard",
        Connection = "connection", ConnectionActions = "connection-actions", ConnectionCall = "connection-call",
        Extension = "extension", ExtensionCall = "extension-call",
    }
}

impl SubjectKind {
    /// Whether it is asked for by no file, so that a yes is used up.
    pub fn is_petition(self) -> bool {
        matches!(self, Self::Action | Self::Guard | Self::ConnectionCall | Self::ExtensionCall)
    }

    pub fn names_an_account(self) -> bool {
        matches!(self, Self::Connection | Self::ConnectionActions | Self::ConnectionCall)
    }
}

/// One version of one thing that needs a yes.
#[derive(Debug, Clone)]
pub struct Request {
    pub kind: SubjectKind,
    /// What the person calls it.
    pub name: String,
    /// The file that asks.
    pub subject: PathBuf,
    /// What a yes would allow, in a line.
    pub summary: String,
    /// Exactly what a yes covers.
    pub content: String,
}

impl Request {
    pub fn digest(&self) -> Digest {
        Digest::of(&self.content)
    }

    /// Names this version alone, so that an edit after the person looked is not approved with it.
    pub fn id(&self) -> String {
        Digest::of(format!("{}\n{}", self.subject.display(), self.content)).short().to_owned()
    }
}

/// The answer for this version, if it has one. Trust approves whatever was not denied.
pub fn verdict(
    store: &Store,
    trusted: bool,
    subject: &Path,
    digest: &Digest,
) -> Result<Option<Verdict>> {
    // Trust does not reach an edit of what an agent proposed, until the person has approved some version.
    let sql = "SELECT verdict FROM decisions WHERE subject = ?1 AND digest = ?2
        UNION ALL SELECT 'proposed' FROM decisions WHERE subject = ?1 GROUP BY subject
        HAVING max(verdict = 'proposed') AND NOT max(verdict = 'approved')";
    let decided = store
        .row(sql, params![subject.to_string_lossy(), digest.0], |row| row.get::<_, String>(0))?;
    Ok(decided.map_or(trusted.then_some(Verdict::Approved), |word| word.parse().ok()))
}

/// Makes this version wait for an answer even in a trusted project.
pub fn hold_for_person(ctx: &Context, store: &Store, request: &Request) -> Result<()> {
    record(ctx, store, request, "proposed")
}

pub fn decide(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    request: &Request,
    verdict: Verdict,
) -> Result<()> {
    actor.require(Operation::Decide)?;
    store.atomically(|| {
        if request.kind.is_petition() {
            petitions::answer(ctx, store, request, verdict)?;
        } else {
            record(ctx, store, request, verdict.as_str())?;
        }
        let kind =
            if verdict == Verdict::Approved { audit::Kind::Approval } else { audit::Kind::Denial };
        let detail =
            format!("{} at {}; {}", request.id(), request.subject.display(), request.summary);
        audit::append_for(
            ctx,
            store,
            actor,
            kind,
            &format!("{} {}", request.kind, request.name),
            detail.trim_end_matches("; "),
        )
    })
}

/// Approves one version of a task with the never-ask level that its file asks for.
pub fn grant_full(ctx: &Context, store: &Store, actor: Actor, request: &Request) -> Result<()> {
    actor.require(Operation::GrantMore)?;
    if !trust::is_acknowledged(ctx) {
        return trust::refuse_unacknowledged(crate::spec::config::TrustStop::Autonomy);
    }
    store.atomically(|| {
        decide(ctx, store, actor, request, Verdict::Approved)?;
        let sql = "UPDATE decisions SET is_full = 1 WHERE subject = ? AND digest = ?";
        store.change(sql, params![request.subject.to_string_lossy(), request.digest().0]).map(drop)
    })
}

/// A grant counts only while the acknowledgement stands.
pub fn has_full_grant(
    ctx: &Context,
    store: &Store,
    subject: &Path,
    digest: &Digest,
) -> Result<bool> {
    let sql = "SELECT 1 FROM decisions WHERE subject = ? AND digest = ? AND is_full";
    Ok(trust::is_acknowledged(ctx)
        && store.row(sql, params![subject.to_string_lossy(), digest.0], |_| Ok(()))?.is_some())
}

fn record(ctx: &Context, store: &Store, request: &Request, verdict: &str) -> Result<()> {
    store.change(
        "REPLACE INTO decisions (subject, digest, verdict, content, decided_at) VALUES (?, ?, ?, ?, ?)",
        params![request.subject.to_string_lossy(), request.digest().0, verdict, request.content, Millis(ctx.now())],
    )?;
    Ok(())
}

/// Whether some approved version had this line.
pub fn has_approved_line(store: &Store, subject: &Path, line: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM decisions WHERE subject = ? AND verdict = 'approved' AND instr(char(10) || content, char(10) || ? || char(10))";
    Ok(store.row(sql, params![subject.to_string_lossy(), line], |_| Ok(()))?.is_some())
}

/// The content of the version that was approved last.
pub fn last_approved(store: &Store, subject: &Path) -> Result<Option<String>> {
    let sql = "SELECT content FROM decisions WHERE subject = ? AND verdict = 'approved' ORDER BY rowid DESC LIMIT 1";
    store.row(sql, [subject.to_string_lossy()], |row| row.get(0))
}
