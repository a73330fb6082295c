//! `chat`.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;

use super::output::{self, BAD, DIM, Output, WAITING, plain};
use super::{Exit, Session, agent, transcript::Transcript};
use crate::agent::chat::{self, Chat};
use crate::daemon::control::Request;
use crate::runtime::event::Event;
use crate::runtime::{Details, Ending, Host, Question};
use crate::spec::agent::{Effort, RuntimeId};
use crate::spec::config::TrustStop;
use crate::spec::schema::switch;
use crate::spec::task::EngineChoice;

#[derive(Args)]
pub(super) struct ChatArgs {
    /// A name, id or folder [default: this project's agent, else DorkBot]
    agent: Option<String>,
    /// Go on with a chat [default: the agent's latest]
    #[arg(long, short, value_name = "ID", conflicts_with_all = ["runtime", "model", "effort", "account"])]
    resume: Option<Option<i64>>,
    /// List earlier chats
    #[arg(long, conflicts_with = "resume")]
    pub list: bool,
    /// How much it may do before it asks: ask, act or autonomy
    #[arg(long, value_name = "STOP")]
    trust: Option<TrustStop>,
    /// claude-code, codex or opencode
    #[arg(long)]
    runtime: Option<RuntimeId>,
    #[arg(long)]
    model: Option<String>,
    #[arg(long)]
    effort: Option<Effort>,
    /// The id of a Claude account
    #[arg(long)]
    account: Option<String>,
}

/// The person at the terminal.
struct Terminal<'a> {
    out: &'a mut Output,
    lines: Receiver<String>,
    interrupted: &'a AtomicBool,
    transcript: Transcript,
}

impl Terminal<'_> {
    /// The next line; `None` at the end of input or on Ctrl-C.
    fn read(&mut self, prompt: &str, mut meanwhile: impl FnMut()) -> Option<String> {
        if std::io::stdin().is_terminal() {
            self.out.piece(prompt);
        }
        self.out.flush();
        while !self.interrupted.load(Ordering::Relaxed) {
            match self.lines.recv_timeout(Duration::from_millis(200)) {
                Err(RecvTimeoutError::Timeout) => meanwhile(),
                line => return line.ok(),
            }
        }
        None
    }
}

impl Host for Terminal<'_> {
    type Stop = ();

    fn observe(&mut self, event: &Event) {
        self.transcript.show(self.out, event);
    }

    fn allows(&mut self, Question { action, why, .. }: &Question<'_>) -> bool {
        why.iter().for_each(|why| self.out.styled(WAITING, format_args!("The guard asks: {why}.")));
        self.out.styled(WAITING, format_args!("Allow {}", action.as_asked()));
        self.read("[y/N] ", || {}).is_some_and(|answer| switch(&answer) == Some(true))
    }

    fn should_stop(&mut self, _: &Details) -> Option<()> {
        self.interrupted.load(Ordering::Relaxed).then_some(())
    }
}

pub(super) fn run(session: &Session, out: &mut Output, args: ChatArgs) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let (ctx, store) = (workspace.ctx, &workspace.store);
    ctx.settings.require_valid()?;
    let found = agent::pick(&workspace, args.agent.as_deref())?;
    let is_any_agents = args.agent.is_none() && (args.list || args.resume.flatten().is_some());
    let mut earlier =
        chat::list(store, Some(found.folder.as_path()).filter(|_| !is_any_agents), u32::MAX)?;
    earlier.retain(|chat| chat.record.last_turn.is_some());
    if args.list {
        let row = |chat: &chat::Listed| {
            vec![
                plain(chat.id),
                plain(output::local_time(chat.used_at)),
                plain(chat.folder.display()),
                plain(&chat.record.title),
            ]
        };
        out.answer(&earlier, |out| {
            out.table(&["ID", "LAST USED", "FOLDER", "FIRST MESSAGE"], earlier.iter().map(row))
        });
        return Ok(Exit::Fine);
    }
    anyhow::ensure!(!out.is_json(), "a chat has no JSON form; --json goes with --list");
    let mut chat = match args.resume {
        Some(id) => {
            let wanted = earlier.into_iter().find(|chat| id.is_none_or(|id| id == chat.id));
            let wanted = wanted.context("there is no such chat; see `dorkos chat --list`")?;
            session.tell_daemon(Request::HandOver(wanted.id))?;
            Chat::resume(ctx, store, session.actor, wanted, args.trust.map(Into::into))?
        }
        None => {
            let choice = EngineChoice {
                runtime: args.runtime,
                model: args.model,
                effort: args.effort,
                account: args.account,
                claude_model: None,
            };
            Chat::begin(ctx, store, session.actor, &found, &choice, args.trust.map(Into::into))?
        }
    };
    out.styled(
        DIM,
        format_args!(
            "Chat {} on {}, trust `{}`. Ctrl-C stops a turn, and Ctrl-D ends the chat.",
            chat.id, chat.record.engine.runtime, chat.record.stop
        ),
    );

    let (interrupted, (sender, lines)) = (crate::signals::stop_flag()?, mpsc::channel());
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let (mut terminal, mut has_failed) = (
        Terminal { out, lines, interrupted: &interrupted, transcript: Transcript::default() },
        false,
    );
    while let Some(message) = terminal.read("\n> ", || drop(chat.rest())) {
        if message.trim().is_empty() {
            continue;
        }
        let problem = match chat.send(&message, &mut terminal) {
            Ok(Ending::Answered | Ending::Refused(_)) => None,
            Ok(Ending::Stopped(())) => {
                // From a script there is nobody to go on with.
                interrupted.store(!std::io::stdin().is_terminal(), Ordering::Relaxed);
                Some("\nStopped.".into())
            }
            Ok(Ending::Failed(failure)) => Some(failure.message),
            Err(error) => Some(format!("{error:#}")),
        };
        has_failed = problem.is_some();
        problem.iter().for_each(|problem| terminal.out.styled(BAD, problem));
    }
    if chat.record.last_turn.is_some() {
        out.styled(DIM, format_args!("\nGo on later with `dorkos chat --resume {}`.", chat.id));
    }
    Ok(Exit::findings_if(has_failed))
}
