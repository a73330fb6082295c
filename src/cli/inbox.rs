//! `inbox`, `approve` and `deny`.

use anyhow::Result;
use clap::Args;

use super::output::{BOLD, DIM, Output};
use super::{Exit, Session};
use crate::connections::notices::{self, Notice};
use crate::daemon::control::Request;
use crate::policy::approval::{SubjectKind, Verdict};
use crate::reconcile::inbox;
use serde_json::json;

#[derive(Args)]
pub(super) struct ApproveArgs {
    /// Ids from `dorkos inbox`, which cover exactly what it showed, or names
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<String>,
    /// Approve everything in the inbox
    #[arg(long)]
    all: bool,
    /// Also grant the never-ask level that a task's file asks for, to this version alone
    #[arg(long, conflicts_with = "all")]
    full: bool,
}

#[derive(Args)]
pub(super) struct DenyArgs {
    /// Ids from `dorkos inbox`, or names
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

pub(super) fn list(session: &Session, out: &mut Output) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let mut waiting = inbox::waiting(&workspace)?;
    let mut notices = notices::all(workspace.ctx, &workspace.store)?;
    if !session.actor.sees_accounts() {
        waiting.here.retain(|subject| !subject.request.kind.names_an_account());
        notices.clear();
    }
    let entries = waiting
        .here
        .iter()
        .map(|subject| subject.entry(&workspace.store))
        .collect::<Result<Vec<_>>>()?;
    let mut flow_items = Vec::new();
    for scope in &workspace.scopes {
        let count = crate::flow::status::waiting(workspace.ctx, &workspace.store, scope)?.len();
        flow_items.extend((count > 0).then_some((scope, count)));
    }
    let of_notice = |notice: &Notice| json!({"id": notice.id().to_string(), "kind": notice.kind(), "subject": notice.blocked().title, "summary": notice.summary()});
    let all: Vec<_> =
        notices.iter().map(of_notice).chain(entries.iter().map(|entry| json!(entry))).collect();
    out.answer(&all, |out| {
        notices.iter().for_each(|notice| super::connection::show::notice(out, notice));
        entries.iter().for_each(|entry| show(out, entry));
        if !entries.is_empty() {
            out.line("Answer with `dorkos approve ID` or `dorkos deny ID`.");
        } else if flow_items.is_empty() && notices.is_empty() {
            out.line("Nothing needs you.");
        }
        for (scope, count) in flow_items {
            out.line(format_args!(
                "Flow has {} for you in {}; see `dorkos flow status` there.",
                crate::text::count(count, "item"),
                out.path(scope.root())
            ));
        }
        name_left_out(out, &waiting.elsewhere);
    });
    Ok(Exit::Fine)
}

fn name_left_out(out: &mut Output, tasks: &[String]) {
    if !tasks.is_empty() {
        out.line(format_args!(
            "Left out, since `runs-on` names another machine: {}. To run or export one from here, use `dorkos approve NAME`.",
            tasks.join(", ")
        ));
    }
}

pub(super) fn show(out: &mut Output, entry: &inbox::Entry) {
    out.styled(BOLD, format_args!("{}  {} {}", entry.id, entry.kind, entry.subject));
    out.styled(DIM, format_args!("  {}", out.path(&entry.path)));
    out.line(format_args!("  {}", entry.summary));
    out.diff(&entry.diff);
    out.line("");
}

pub(super) fn approve(session: &Session, out: &mut Output, args: &ApproveArgs) -> Result<Exit> {
    decide(session, out, (!args.all).then_some(&args.ids), Verdict::Approved, args.full)
}

pub(super) fn deny(session: &Session, out: &mut Output, args: &DenyArgs) -> Result<Exit> {
    decide(session, out, Some(&args.ids), Verdict::Denied, false)
}

fn decide(
    session: &Session,
    out: &mut Output,
    ids: Option<&[String]>,
    verdict: Verdict,
    is_full: bool,
) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let (subjects, elsewhere) = match ids {
        Some(ids) => (inbox::select(&workspace, ids)?, Vec::new()),
        None => {
            let inbox::Waiting { mut here, elsewhere } = inbox::waiting(&workspace)?;
            here.retain(|subject| !subject.must_be_named());
            (here, elsewhere)
        }
    };
    let mut entries = if is_full {
        inbox::grant_full(workspace.ctx, &workspace.store, session.actor, &subjects)?
    } else {
        inbox::decide(workspace.ctx, &workspace.store, session.actor, &subjects, verdict)?
    };
    // A server says what it offers only once it may be started.
    let mut offered = Vec::new();
    if verdict == Verdict::Approved
        && entries.iter().any(|entry| entry.kind == SubjectKind::Connection)
    {
        crate::connections::link::look_at_new(workspace.ctx, &workspace.store)?;
        let mut lists = inbox::waiting(&workspace)?.here;
        lists.retain(|subject| subject.request.kind == SubjectKind::ConnectionActions);
        offered = lists.iter().map(|list| list.entry(&workspace.store)).collect::<Result<_>>()?;
        if ids.is_none() {
            entries.extend(inbox::decide(
                workspace.ctx,
                &workspace.store,
                session.actor,
                &lists,
                verdict,
            )?);
        }
    }
    session.tell_daemon(Request::Decided)?;
    out.answer(&entries, |out| {
        offered.iter().for_each(|entry| show(out, entry));
let done = if verdict == Verdict::Approved { "Approved" } else { "Denied" };
        entries.iter().for_each(|entry| {
            out.line(format_args!("{done} {} {}: {}", entry.kind, entry.subject, entry.summary))
        });
        for list in offered.iter().filter(|_| ids.is_some()) {
            out.line(format_args!("Its actions wait for you now: `dorkos approve {}`.", list.id));
        }
        if entries.is_empty() { out.line("Nothing needs you."); }
        name_left_out(out, &elsewhere);
        if let Some(plugin) = entries.iter().find(|entry| entry.kind == SubjectKind::Plugin) {
            let global = if plugin.path.starts_with(session.home.root()) { " --global" } else { "" };
            out.line(format_args!("The answer takes effect at the next `dorkos harness sync{global}`, or in a watched project at once."));
        }
    });
    Ok(Exit::Fine)
}
