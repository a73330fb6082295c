//! The command line: parses a request, calls one operation and renders the answer.

mod activity;
mod agent;
mod args;
mod auth;
mod chat;
mod config;
mod connection;
mod export;
mod extension;
mod flow;
mod formats;
mod guard;
mod harness;
mod inbox;
mod machine;
mod manual;
mod mesh;
mod operation;
mod output;
mod plugin;
mod project;
mod reconcile;
mod relay;
mod room;
mod servers;
mod session;
mod sharing;
mod skill;
mod task;
mod transcript;
mod validate;

use std::process::ExitCode;

use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;
use output::Output;
use session::Session;

use crate::diagnostic::{Invalid, Refusal};
use crate::policy::{self, Asked, Forbidden};

/// Every command and its flags.
pub fn commands() -> clap::Command {
    let mut all = <Cli as clap::CommandFactory>::command();
    // Subcommands are otherwise put together only once they are given.
    all.build();
    all
}

/// How a command that did its job ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Fine,
    /// Errors in the files, drift, a conflict or a failed run.
    Findings,
}

impl Exit {
    fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Fine }
    }
}

pub fn main() -> ExitCode {
    sharing::report_crashes();
    let cli = Cli::parse();
    let mut out = Output::new(cli.global.json);
    let code = match run(cli, &mut out) {
        Ok(Exit::Fine) => 0,
        Ok(Exit::Findings) => 1,
        Err(error) => {
            out.failure(&error);
            if error.is::<Refusal>()
                || error.is::<Forbidden>()
                || error.is::<Invalid>()
                || error.is::<policy::trust::Unconfirmed>()
            {
                1
            } else {
                2
            }
        }
    };
    ExitCode::from(if out.finish() { code } else { 2 })
}

fn run(mut cli: Cli, out: &mut Output) -> Result<Exit> {
    // `init` makes the folder that it is given.
    if !matches!(cli.command, Some(Command::Init(_))) {
        cli.global.dir = cli.global.dir.map(session::folder_named).transpose()?;
    }
    let session = Session::new(&cli.global, cli.daemon.flags(&cli.global))?;
    if cli.command.as_ref().is_some_and(may_run_an_agent_here) {
        crate::signals::prepare()?;
    }
    if cli.command.as_ref().is_some_and(Command::may_be_quietly_long) {
        out.show_progress();
    }
    let words = operation::in_words(cli.command.as_ref())?;
    let asked = Asked {
        actor: session.actor,
        operation: operation::of(cli.command.as_ref()),
        words: &words,
        folder: &session.folder,
    };
    let ran = policy::operate(|| session.ctx(), &asked, || dispatch(&session, out, cli.command));
    ran.map_err(|error| crate::store::explain(error, &session.home))
        .inspect_err(|_| out.secrets = session.secrets())
}

/// These ask for a stop flag, by when they may have several threads.
fn may_run_an_agent_here(command: &Command) -> bool {
    matches!(
        command,
        Command::Chat(_)
            | Command::Task(task::Command::Run { .. })
            | Command::Flow(
                flow::Command::Tick | flow::Command::Approve { .. } | flow::Command::Reply { .. }
            )
    )
}

fn dispatch(session: &Session, out: &mut Output, command: Option<Command>) -> Result<Exit> {
    match command {
        Some(Command::Activity(args)) => activity::run(session, out, args),
        Some(Command::Guard(args)) => guard::run(session, out, &args),
        None => reconcile::daemon(session, out),
        Some(Command::Init(args)) => project::init(session, out, &args),
        Some(Command::Validate(args)) => validate::validate(session, out, &args),
        Some(Command::Completions { shell }) => manual::completions(out, shell),
        Some(Command::Man(args)) => manual::man(out, &args),
        Some(Command::Schema(args)) => validate::schema(out, &args),
        Some(Command::Status(args)) => reconcile::status(session, out, &args),
        Some(Command::Plan(args)) => reconcile::plan(session, out, &args),
        Some(Command::Export(command)) => export::run(session, out, command),
        Some(Command::Lsp { .. }) => crate::lsp::serve(session.ctx()?.clone()).map(|()| Exit::Fine),
        Some(Command::Apply) => reconcile::apply(session, out),
        Some(Command::History(args)) => reconcile::history(session, out, &args),
        Some(Command::Inbox) => inbox::list(session, out),
        Some(Command::Approve(args)) => inbox::approve(session, out, &args),
        Some(Command::Deny(args)) => inbox::deny(session, out, &args),
        Some(Command::Harness(command)) => harness::run(session, out, command),
        Some(Command::Skill(args::SkillCommand::List)) => skill::list(session, out),
        Some(Command::Install(args)) => plugin::install(session, out, args),
        Some(Command::Update(args)) => plugin::update(session, out, args),
        Some(Command::Uninstall(args)) => plugin::uninstall(session, out, args),
        Some(Command::Mcp { command: Some(command) }) => servers::run(session, out, command),
        Some(Command::Mcp { command: None }) => {
            crate::mcp::serve(session.ctx()?.clone(), session.project()?).map(|()| Exit::Fine)
        }
        Some(Command::Agent(command)) => agent::run(session, out, command),
        Some(Command::Chat(args)) => chat::run(session, out, args),
        Some(Command::Relay(command)) => relay::run(session, out, command),
        Some(Command::Service(command)) => machine::service(session, out, command),
        Some(Command::Auth(command)) => auth::run(session, out, command),
        Some(Command::Room(command)) => room::run(session, out, command),
        Some(Command::Connection(command)) => connection::run(session, out, command),
        Some(Command::Extension(command)) => extension::run(session, out, &command),
        Some(Command::Cloud(command)) => sharing::cloud(session, out, &command),
        Some(Command::Telemetry(command)) => sharing::telemetry(session, out, &command),
        Some(Command::Doctor) => machine::doctor(session, out),
        Some(Command::Task(command)) => task::run(session, out, command),
        Some(Command::Flow(command)) => flow::run(session, out, command),
        Some(Command::Project(command)) => project::run(session, out, command),
        Some(Command::Config { command }) => config::run(session, out, command),
    }
}

/// For the commands that a person starts their day with, which go on whatever comes of it.
fn note_presence(session: &Session, out: &mut Output, store: &crate::store::Store) {
    if session.actor != policy::Actor::Person {
        return;
    }
    match session.ctx().and_then(|ctx| crate::rooms::welcome::note_presence(ctx, store)) {
        Ok(notes @ 1..) if !out.is_json() => {
            let agents = crate::text::count(notes, "agent");
            out.styled(
                output::GOOD,
                format_args!(
                    "Welcome back. {agents} left you a note; see `dorkos room read team`."
                ),
            );
        }
        Ok(_) => {}
        Err(error) => out.warning(format_args!("no agent could leave you a note: {error:#}")),
    }
}
