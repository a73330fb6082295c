//! `connection list`, `apps` and `show`, and what `inbox` says of apps.

use anyhow::Result;

use crate::cli::output::{self, BOLD, DIM, Output, WAITING, cell, plain};
use crate::cli::{Exit, Session};
use crate::connections::gateway::Gateway;
use crate::connections::listing;
use crate::connections::notices::Notice;
use crate::store::Store;
use crate::text::one_line;

pub(super) fn list(session: &Session, out: &mut Output, store: &Store) -> Result<Exit> {
    let ctx = session.ctx()?;
    if !session.actor.sees_accounts() {
        let given =
            Gateway::default().accounts(ctx, store, &super::call::asker(session, store, None)?)?;
        let rows = given.iter().map(|given| {
            vec![
                plain(&given.account),
                plain(&given.app),
                plain(given.unavailable.unwrap_or(&given.access)),
            ]
        });
        out.answer(&given, |out| out.table(&["LABEL", "APP", "YOUR ACCESS"], rows));
        return Ok(Exit::Fine);
    }
    let listed = listing::all(ctx, store)?;
    let row = |row: &listing::Row| {
        vec![
            plain(&row.label),
            plain(&row.name),
            output::state(row.state),
            plain(one_line(&row.agents.join(", "), 40)),
            cell(DIM, row.reason.as_deref().unwrap_or_default()),
        ]
    };
    out.answer(&listed, |out| match listed.is_empty() {
        true => out.line("No app is connected. `dorkos connection add` connects one."),
        false => out.table(&["LABEL", "APP", "STATE", "AGENTS", ""], listed.iter().map(row)),
    });
    Ok(Exit::Fine)
}

pub(super) fn apps(session: &Session, out: &mut Output) -> Result<Exit> {
    let offers = listing::offers(session.ctx()?);
    out.answer(&offers, |out| {
        out.table(&[], offers.iter().map(|offer| vec![plain(&offer.slug), plain(&offer.name), cell(WAITING, offer.problem.unwrap_or_default())]));
        out.line(if offers.is_empty() {
            "None is listed in connectors.rawMcpServers. `dorkos connection add` connects any MCP server."
        } else {
            "Connect one with `dorkos connection add LABEL --app APP`."
        });
    });
    Ok(Exit::Fine)
}

pub(super) fn detail(
    session: &Session,
    out: &mut Output,
    store: &Store,
    label: &str,
) -> Result<Exit> {
    let detail = listing::detail(session.ctx()?, store, label)?;
    out.answer(&detail, |out| {
        let row = &detail.row;
        out.table(
            &[],
            [vec![
                cell(BOLD, &row.label),
                plain(&row.name),
                output::state(row.state),
                cell(DIM, row.reason.as_deref().unwrap_or_default()),
            ]],
        );
        out.styled(DIM, format_args!("{}\n{}", out.path(&row.path), detail.server));
        let mut section = |header: &[&str], rows: Vec<_>| {
            if !rows.is_empty() {
                out.line("");
                out.table(header, rows);
            }
        };
        let shared = (!detail.every_agent.is_empty())
            .then(|| vec![plain("every agent"), plain(&detail.every_agent)]);
        let named = detail.access.iter().filter(|one| one.is_excluded || !one.own.is_empty());
        let named = named.map(|one| {
            vec![
                plain(&one.agent),
                plain(&one.access),
                cell(DIM, if one.is_excluded { "left out of what every agent has" } else { "" }),
            ]
        });
        section(&["WHO", "ACCESS", ""], shared.into_iter().chain(named).collect());
        let action = |listed: &listing::ListedAction| {
            let about = if listed.is_reviewed {
                cell(DIM, one_line(&listed.action.description, 70))
            } else {
                cell(WAITING, "not reviewed")
            };
            vec![plain(&listed.action.name), plain(listed.action.effect), about]
        };
        section(&["ACTION", "EFFECT", ""], detail.actions.iter().map(action).collect());
        let notification = |(number, listed): (usize, &listing::ListedNotification)| {
            let grant = &listed.grant;
            vec![
                plain(number),
                plain(grant.filter.as_deref().unwrap_or("the list of resources")),
                plain(&grant.agent),
                plain(&grant.destination),
            ]
        };
        section(
            &["", "NEWS OF", "AGENT", "ANSWERS IN"],
            (1..).zip(&detail.notifications).map(notification).collect(),
        );
        let call = |call: &crate::connections::calls::Call| {
            vec![
                plain(output::local_time(call.at)),
                plain(call.in_words()),
                cell(DIM, call.detail.as_deref().unwrap_or_default()),
            ]
        };
        section(&["LATELY", "", ""], detail.calls.iter().map(call).collect());
    });
    Ok(Exit::Fine)
}

pub(in crate::cli) fn notice(out: &mut Output, notice: &Notice) {
    let id = notice.id();
    out.styled(BOLD, notice.blocked().title);
    out.line(format_args!("  {}", notice.summary()));
    let answers = match notice {
        Notice::Action(call) if notice.is_waiting() => {
            out.diff(call.input.as_deref().unwrap_or_default());
            format!("cancel {id}")
        }
        Notice::Action(_) => format!("dismiss {id}"),
        Notice::Request(_) => format!("answer {id} read|write|no"),
        Notice::Taken(_) => format!("undo|keep {id}"),
    };
    out.styled(DIM, format_args!("  dorkos connection {answers}\n"));
}
