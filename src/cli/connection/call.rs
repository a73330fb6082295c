//! `connection call`.

use std::cell::RefCell;

use anyhow::{Context as _, Result};
use clap::Args;

use crate::cli::output::{Output, WAITING};
use crate::cli::{Exit, Session};
use crate::connections::gateway::{self, Gateway};
use crate::connections::{Asker, Door};
use crate::daemon::control::Outside;
use crate::runtime::event::Action;
use crate::source::Scope;
use crate::store::Store;

#[derive(Args)]
pub(in crate::cli) struct CallArgs {
    label: String,
    tool: String,
    /// Whose access to use [default: this project's agent]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What the action takes, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    input: String,
}

/// A person at a terminal is asked there.
struct Terminal<'a> {
    door: Outside<'a>,
    out: Option<RefCell<&'a mut Output>>,
}

impl Door for Terminal<'_> {
    fn announce(&self) -> bool {
        self.door.announce()
    }

    fn wait(&self) -> bool {
        self.door.wait()
    }

    fn confirm(&self, action: &Action, why: &str) -> Option<bool> {
        let mut out = self.out.as_ref()?.borrow_mut();
        out.styled(WAITING, format_args!("{}\nYou are asked since {why}.", action.as_asked()));
        out.confirm("Run it?").ok()
    }
}

pub(super) fn asker(session: &Session, store: &Store, named: Option<&str>) -> Result<Asker> {
    Asker::of(
        session.ctx()?,
        store,
        session.actor,
        session.project()?.as_ref().map(Scope::root),
        named,
    )
}

pub(super) fn run(
    session: &Session,
    out: &mut Output,
    store: &Store,
    args: CallArgs,
) -> Result<Exit> {
    let input = serde_json::from_str(&args.input).context("--input is no JSON object")?;
    let (asker, can_ask) = (asker(session, store, args.agent.as_deref())?, session.can_ask(out));
    let door = Terminal {
        door: Outside { home: &session.home, is_waiting: &|| true },
        out: can_ask.then(|| RefCell::new(&mut *out)),
    };
    let result = Gateway::default().call(
        session.ctx()?,
        store,
        &asker,
        &door,
        [&args.label, &args.tool],
        input,
    )?;
    out.answer(&result, |out| {
        let (text, media) = gateway::split(result.clone());
        out.line(text.strip_suffix('\n').unwrap_or(&text));
        if !media.is_empty() {
            out.warning("the answer has pictures or sounds, which only --json shows");
        }
    });
    Ok(Exit::findings_if(result.is_error == Some(true)))
}
