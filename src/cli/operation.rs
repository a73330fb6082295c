//! Which operation a command line asks for. The matches name every command, so a new one does not
//! compile until it is given its rule here.

use clap::Parser;

use super::args::{Cli, Command, SkillCommand};
use super::machine::ServiceCommand;
use super::sharing::{CloudCommand, TelemetryCommand};
use super::{agent, auth, config, flow, harness, project, relay, servers, task};
use crate::policy::{self, Operation};
use crate::settings::edit::Key;

/// For the arguments of a command that is not run. What they lack may come from a pipe.
pub(super) fn of_arguments(arguments: &[String]) -> Option<Operation> {
    let with = |missing| {
        ["dorkos"]
            .into_iter()
            .chain(arguments.iter().map(String::as_str))
            .chain(std::iter::repeat_n("…", missing))
    };
    (0..=2)
        .find_map(|missing| Cli::try_parse_from(with(missing)).ok())
        .map(|cli| of(cli.command.as_ref()))
}

/// This process's command line, for the audit log and the inbox. A setting's value, a server and an action's input may be secret, and are left out.
pub(super) fn in_words(command: Option<&Command>) -> anyhow::Result<String> {
    if let Some(Command::Config { command: Some(config::Command::Set { key, .. }) }) = command {
        return Ok(format!("dorkos config set {key}"));
    }
    if let Some(Command::Connection(
        super::connection::Command::Call(_) | super::connection::Command::Add(_),
    )) = command
    {
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let named =
            words.skip_while(|word| word != "connection").take_while(|word| !word.starts_with('-'));
        return Ok(named.fold("dorkos".into(), |all, word| format!("{all} {word}")));
    }
    let words: Vec<_> = std::env::args_os().skip(1).filter(|word| word != "--json").collect();
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    Ok(shlex::try_join(["dorkos"].into_iter().chain(words.iter().map(AsRef::as_ref)))?)
}

pub(super) fn of(command: Option<&Command>) -> Operation {
    use Operation::*;
    let Some(command) = command else { return RunDaemon };
    match command {
        Command::Schema(args) if args.write.is_none() => Describe,
        Command::Completions { .. } => Describe,
        Command::Man(args) if args.write.is_none() => Describe,
        Command::Guard(_) => JudgeCall,
        Command::Mcp { command: None } => ServeTools,
        Command::Validate(_)
        | Command::Status(_)
        | Command::Plan(_)
        | Command::Lsp { .. }
        | Command::Export(super::export::Command::Kubernetes(_))
        | Command::History(_)
        | Command::Activity(_)
        | Command::Inbox
        | Command::Doctor
        | Command::Skill(SkillCommand::List)
        | Command::Config { command: None } => Read,
        Command::Init(_) | Command::Schema(_) | Command::Man(_) => SetUp,
        Command::Apply => Apply,
        Command::Room(command) => command.operation(),
        Command::Connection(command) => command.operation(),
        Command::Extension(super::extension::Command::List)
        | Command::Cloud(CloudCommand::Status)
        | Command::Telemetry(TelemetryCommand::Status) => Read,
        Command::Extension(_) => ChangeExtensions,
        Command::Cloud(_) | Command::Telemetry(_) => ChangeSharing,
        Command::Auth(command) => match command {
            auth::Command::Status => Read,
            auth::Command::Enable { .. }
            | auth::Command::Disable
            | auth::Command::Password
            | auth::Command::SignOut
            | auth::Command::Key(_) => ChangeLogin,
        },
        Command::Approve(_) | Command::Deny(_) => Decide,
        Command::Install(args) if args.allow_hooks => Decide,
        Command::Install(_) | Command::Update(_) | Command::Uninstall(_) => ChangePlugins,
        Command::Chat(args) => {
            if args.list {
                Read
            } else {
                Chat
            }
        }
        Command::Harness(command) => match command {
            harness::Command::Sync(args) if args.allow_hooks => Decide,
            harness::Command::Sync(args) if args.check => Read,
            harness::Command::Sync(args) if args.force => ReplaceHarnessFiles,
            harness::Command::Sync(_) => Apply,
            harness::Command::Adopt { yes: false } => Read,
            harness::Command::Adopt { yes: true } | harness::Command::Clean { .. } => {
                ReplaceHarnessFiles
            }
        },
        Command::Mcp { command: Some(command) } => match command {
            servers::Command::List => Read,
            servers::Command::Add(_) | servers::Command::Remove { .. } => ChangeSharedServers,
        },
        Command::Agent(command) => match command {
            agent::Command::List | agent::Command::Show { .. } | agent::Command::Prompt { .. } => {
                Read
            }
            agent::Command::Discover(args) if !args.register.is_empty() => ChooseProjects,
            agent::Command::Discover(_) | agent::Command::Mesh => Read,
            agent::Command::Allow(_) | agent::Command::Deny(_) => ChangeTeam,
            agent::Command::Create { path: Some(_), .. } => ChooseProjects,
            agent::Command::Create { changes, .. } | agent::Command::Update { changes, .. } => {
                changes.to_changes().operation()
            }
        },
        Command::Relay(command) => match command {
            relay::Command::List | relay::Command::Outbox => Read,
            relay::Command::Send { .. } => MessagePerson,
            relay::Command::Add(_)
            | relay::Command::Allow { .. }
            | relay::Command::Remove { .. }
            | relay::Command::Bind(_)
            | relay::Command::Unbind { .. }
            | relay::Command::Retry(_)
            | relay::Command::Discard(_) => ChangeRelay,
        },
        Command::Service(command) => match command {
            ServiceCommand::Install { print: true } | ServiceCommand::Status => Read,
            ServiceCommand::Install { print: false } | ServiceCommand::Uninstall => ChangeService,
        },
        Command::Task(command) => match command {
            task::Command::List
            | task::Command::Next { .. }
            | task::Command::Logs { .. }
            | task::Command::Runs { .. } => Read,
            task::Command::Create(_) => ProposeTask,
            task::Command::Run { digest, .. } if !digest.is_empty() => Vouch,
            task::Command::Run { .. } | task::Command::Trigger { .. } => RunTask,
            task::Command::Cancel { .. } | task::Command::Pause { .. } => StopTask,
            task::Command::Resume { .. } => ResumeTask,
        },
        Command::Flow(command) => match command {
            flow::Command::Init { .. } => SetUp,
            flow::Command::Next { .. } | flow::Command::Status => Read,
            flow::Command::Tick => RunTask,
            flow::Command::Pause => StopTask,
            flow::Command::Resume => ResumeTask,
            flow::Command::Reply { .. } | flow::Command::Approve { .. } => ClearGate,
            flow::Command::Add(_)
            | flow::Command::Release { .. }
            | flow::Command::Start { .. }
            | flow::Command::Report(_) => ChangeBacklog,
        },
        Command::Project(command) => match command {
            project::Command::List => Read,
            project::Command::Pin { .. } | project::Command::Unpin { .. } => Pin,
            project::Command::Add(_) | project::Command::Remove { .. } => ChooseProjects,
        },
        Command::Config { command: Some(command) } => match command {
            config::Command::Get { .. }
            | config::Command::List
            | config::Command::Path
            | config::Command::Validate => Read,
            config::Command::Set { key, value } => policy::config::operation(
                key,
                Key::parse(key).ok().map(|key| key.value_from(value)).as_ref(),
            ),
            config::Command::Reset { key: Some(key) } => policy::config::operation(key, None),
            config::Command::Reset { key: None } | config::Command::Edit => ChangeProtectedSetting,
            config::Command::AcknowledgeAutonomy { .. } => AcknowledgeAutonomy,
        },
    }
}
