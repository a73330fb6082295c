//! `agent discover`, `mesh`, `allow` and `deny`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Session;
use super::output::{self, BOLD, DIM, GOOD, Output, cell, plain};
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::mesh::discover::{self, Candidate};
use crate::mesh::{self, access};
use crate::spec::access::Ruling;
use crate::store::Store;
use crate::text::{count, one_line};

#[derive(Args)]
pub(super) struct DiscoverArgs {
    /// Where to look [default: mesh.scanRoots, else your home]
    roots: Vec<PathBuf>,
    /// Register these, by their numbers or folders, or `all`. At a terminal you are asked
    #[arg(long, value_name = "WHICH", value_delimiter = ',')]
    pub register: Vec<String>,
}

#[derive(Args)]
pub(super) struct Ends {
    /// An agent, or all of a namespace as NAMESPACE/*
    from: String,
    to: String,
}

fn picked(candidates: &[Candidate], words: &[String]) -> Result<Vec<PathBuf>> {
    let is_it = |word: &str, number: usize, candidate: &Candidate| {
        word == "all"
            || word.parse() == Ok(number)
            || std::fs::canonicalize(word).is_ok_and(|path| path == candidate.path)
    };
    let numbered = || (1..).zip(candidates);
    if let Some(word) = words.iter().find(|word| {
        *word != "all" && !numbered().any(|(number, found)| is_it(word, number, found))
    }) {
        refuse!("`{word}` is none of those that were found, so nothing was registered");
    }
    let wanted = numbered().filter(|(number, found)| {
        !found.registered && words.iter().any(|word| is_it(word, *number, found))
    });
    Ok(wanted.map(|(_, found)| found.path.clone()).collect())
}

pub(super) fn discover(
    session: &Session,
    out: &mut Output,
    DiscoverArgs { roots, mut register }: DiscoverArgs,
) -> Result<()> {
    let ctx = session.ctx()?;
    let roots = if roots.is_empty() { mesh::scan_roots(ctx) } else { roots };
    let progress = indicatif::ProgressBar::new_spinner();
    let mut scan = discover::scan(ctx, &roots, |scan| {
        progress.set_message(format!("{} folders, {} found", scan.folders, scan.candidates.len()))
    })?;
    progress.finish_and_clear();
    if scan.is_cut_short {
        out.warning("the search ran out of time; name a folder further down");
    }
    let has_new = scan.candidates.iter().any(|found| !found.registered);
    if !out.is_json() {
        let row = |(number, found): (usize, &Candidate)| {
            vec![
                plain(number),
                plain(out.path(&found.path)),
                plain(found.markers.join(", ")),
                cell(GOOD, if found.registered { "registered" } else { "" }),
            ]
        };
        let rows: Vec<_> = (1..).zip(&scan.candidates).map(row).collect();
        out.table(if rows.is_empty() { &[] } else { &["", "FOLDER", "HAS", ""] }, rows);
        out.styled(
            DIM,
            format_args!(
                "Found {} among {}.",
                scan.candidates.len(),
                count(scan.folders, "folder")
            ),
        );
        if has_new && register.is_empty() && session.can_ask(out) {
            let answer = out.ask("Register which? The daemon then watches each and projects to its harnesses. Numbers, `all`, or Enter for none:")?;
            register =
                answer.split([',', ' ']).filter(|word| !word.is_empty()).map(Into::into).collect();
        } else if has_new && register.is_empty() {
            out.line("To register some, run this again with `--register 1,2` or `--register all`.");
        }
    }
    let folders = picked(&scan.candidates, &register)?;
    folders.iter().try_for_each(|folder| discover::register(ctx, session.actor, folder))?;
    scan.candidates.iter_mut().for_each(|found| found.registered |= folders.contains(&found.path));
    if !folders.is_empty() {
        session.tell_daemon(Request::Apply)?;
    }
    out.answer(&scan, |out| {
        folders.iter().for_each(|folder| out.line(format_args!("Registered {}.", out.path(folder))))
    });
    Ok(())
}

pub(super) fn show(session: &Session, out: &mut Output, store: &Store) -> Result<()> {
    let mesh = mesh::Overview::of(session.ctx()?, store)?;
    out.answer(&mesh, |out| {
        let row = |agent: &mesh::Reach| {
            vec![
                plain(&agent.member.handle),
                plain(&agent.member.namespace),
                plain(one_line(&agent.reaches.join(", "), 100)),
            ]
        };
        out.table(&["AGENT", "NAMESPACE", "CAN MESSAGE"], mesh.agents.iter().map(row));
        for message in mesh.messages.iter().rev() {
            out.styled(
                BOLD,
                format_args!(
                    "\n@{} to @{}  {}",
                    message.from,
                    message.to,
                    output::local_time(message.at)
                ),
            );
            out.line(format_args!("  {}", one_line(&message.text, 200)));
            out.styled(
                DIM,
                format_args!(
                    "  {}: {}",
                    message.status,
                    one_line(message.result.as_deref().unwrap_or("…"), 200)
                ),
            );
        }
    });
    Ok(())
}

pub(super) fn rule(
    session: &Session,
    out: &mut Output,
    store: &Store,
    Ends { from, to }: Ends,
    ruling: Ruling,
) -> Result<()> {
    let rule = access::set(session.ctx()?, store, session.actor, [&from, &to], ruling)?;
    out.answer(&rule, |out| {
        out.line(format_args!(
            "Messages from {from} to {to} are {}.",
            if ruling == Ruling::Allow { "allowed" } else { "denied" }
        ))
    });
    Ok(())
}
