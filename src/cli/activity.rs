//! `activity`.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::output::{self, BAD, GOOD, Output, PLAIN, cell, plain};
use super::{Exit, Session};
use crate::policy::audit::{self, Filter, Kind};
use crate::spec::{cadence, item};
use crate::store::Store;
use crate::text::one_line;

#[derive(Args)]
pub(super) struct ActivityArgs {
    /// Only entries that hold this text
    text: Option<String>,
    /// approval, denial, refusal, setting, run or fault
    #[arg(long)]
    kind: Option<Kind>,
    /// person, agent, key, outsider, dorkos, unknown, or an agent's name
    #[arg(long, visible_alias = "agent", value_name = "WHO")]
    actor: Option<String>,
    /// A time, or how long ago, such as 12h
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Timestamp>,
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(cadence::parse_duration(text).ok()?).ok();
    item::parse_time(text)
        .or_else(ago)
        .ok_or("write a time such as 2027-03-14T09:00:00Z, or a span such as 12h")
}

pub(super) fn run(session: &Session, out: &mut Output, args: ActivityArgs) -> Result<Exit> {
    let ActivityArgs { text, kind, actor, since, limit } = args;
    let entries = audit::list(
        &Store::open(session.ctx()?)?,
        &Filter {
            kind,
            actor,
            since,
            text,
            before: None,
            with_accounts: session.actor.sees_accounts(),
            limit,
        },
    )?;
    out.answer(&entries, |out| {
        let row = |entry: &audit::Entry| {
            let style = match entry.kind {
                Kind::Approval => GOOD,
                Kind::Refusal | Kind::Fault => BAD,
                _ => PLAIN,
            };
            vec![
                plain(output::local_time(entry.at)),
                cell(style, entry.kind),
                plain(&entry.who),
                plain(one_line(&entry.subject, 60)),
                plain(one_line(&entry.detail, 120)),
            ]
        };
        if entries.is_empty() {
            out.line("Nothing like that has happened.");
        } else {
            out.table(&["WHEN", "KIND", "WHO", "WHAT", "DETAIL"], entries.iter().map(row));
        }
    });
    Ok(Exit::Fine)
}
