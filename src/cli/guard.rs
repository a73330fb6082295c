//! `guard`.

use std::io::Read;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::output::Output;
use super::{Exit, Session, operation};
use crate::guard::{self, Call, Places, Verdict};
use crate::policy::audit::{self, Kind};
use crate::policy::{Actor, Rule};
use crate::runtime::event::Action;
use crate::source::{Scope, files};
use crate::spec::config::TrustStop;
use crate::store::Store;

/// A call holds all that a file tool writes.
const MAX_CALL_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub(super) struct GuardArgs {
    /// ask, act or autonomy; only at autonomy are secrets and outside files read unasked
    #[arg(long, default_value = "ask")]
    level: TrustStop,
    /// Refuse what would be asked
    #[arg(long)]
    unattended: bool,
    /// Print the bare verdict, for the run that attached this hook to act on
    #[arg(long, hide = true)]
    attached: bool,
}

pub(super) fn run(session: &Session, out: &mut Output, args: &GuardArgs) -> Result<Exit> {
    let mut input = Vec::new();
    let read = std::io::stdin()
        .take(MAX_CALL_BYTES)
        .read_to_end(&mut input)
        .map_err(serde_json::Error::io);
    let mut call = read.and_then(|_| serde_json::from_slice::<Call>(&input));
    let verdict = match &mut call {
        Ok(call) => {
            call.cwd = session.folder.join(&call.cwd);
            guard::judge(
                call,
                Places::new(&session.home, session.env(), &agents_folder(session, call)),
                args.level,
                persons_command,
            )
        }
        Err(error) => Verdict::Deny {
            reason: format!("this is no tool call that the guard can read ({error})"),
        },
    };
    let (decision, reason) = match verdict {
        _ if args.attached => {
            out.line(json!(verdict));
            return Ok(Exit::Fine);
        }
        Verdict::Pass => return Ok(Exit::Fine),
        Verdict::Ask { reason, .. } if args.unattended => ("deny", guard::unanswered(&reason)),
        Verdict::Ask { reason, .. } => ("ask", reason),
        Verdict::Deny { reason } => ("deny", reason),
    };
    let answer = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    out.json(&json!({ "hookSpecificOutput": answer }));
    // Any exit code but 0 would void the decision.
    if decision == "deny"
        && let Err(error) = audit_refusal(session, call.ok().as_ref(), &reason)
    {
        out.warning(format_args!("the refusal is not in the audit log: {error:#}"));
    }
    Ok(Exit::Fine)
}

/// `--dir`, else the project that the call is made in.
fn agents_folder(session: &Session, call: &Call) -> std::path::PathBuf {
    if session.has_dir_flag {
        return session.folder.clone();
    }
    let start =
        files::resolve(session.env().get("CLAUDE_PROJECT_DIR").map_or(&call.cwd, AsRef::as_ref));
    Scope::find_project(&start, &crate::project::never_projects(&session.home, session.env()))
        .map_or(start, |project| project.root().into())
}

fn persons_command(arguments: &[String]) -> Option<&'static str> {
    operation::of_arguments(arguments)
        .filter(|operation| operation.rule() == Rule::Person)
        .map(|operation| operation.to_do())
}

fn audit_refusal(session: &Session, call: Option<&Call>, reason: &str) -> Result<()> {
    let action =
        call.map(|call| Action::new(&call.tool_name, &call.tool_input)).unwrap_or_default();
    // Only agents' calls come here, whatever the environment says.
    let actor =
        if session.actor == Actor::Person { Actor::Agent("its guard hook") } else { session.actor };
    let ctx = session.ctx()?;
    let store = Store::open(ctx)?;
    store.in_haste(|| {
        audit::append_for(ctx, &store, actor, Kind::Refusal, &action.in_full(), reason)
    })
}
