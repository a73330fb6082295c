//! The commands and the flags that they share. Each command's own flags are beside its code.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde_json::{Value, json};

use super::{
    activity, agent, auth, chat, config, connection, export, extension, flow, guard, harness,
    inbox, machine, manual, plugin, project, reconcile, relay, room, servers, sharing, task,
    validate,
};
use crate::settings::Flag;
use crate::spec::config::LogLevel;

/// Keeps your coding agents in step with files.
///
/// With no command, runs the daemon in the foreground: it watches the home folder, the registered
/// projects and this project, and keeps projections, schedules and flow in step with them.
#[derive(Parser)]
#[command(
    name = "dorkos",
    version,
    after_help = "Exit codes: 0 fine; 1 findings or a refusal; 2 could not do the job."
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub global: Global,
    #[command(flatten, next_help_heading = "Settings for this start")]
    pub daemon: DaemonFlags,
}

#[derive(Args)]
pub(super) struct Global {
    /// The project's folder, or its registered name [default: the nearest one from the current folder up to its git root]
    #[arg(long, short, global = true, value_name = "PATH", display_order = 100)]
    pub dir: Option<PathBuf>,
    /// Print one JSON value and nothing else
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Args)]
pub(super) struct DaemonFlags {
    /// fatal, error, warn, info, debug or trace
    #[arg(long, short, value_name = "LEVEL")]
    log_level: Option<LogLevel>,
    /// Run tasks, whatever scheduler.enabled says
    #[arg(long, overrides_with = "no_tasks")]
    tasks: bool,
    /// Run no tasks
    #[arg(long)]
    no_tasks: bool,
    /// Run only the tasks of projects inside this folder
    #[arg(long, short, value_name = "PATH")]
    boundary: Option<PathBuf>,
    /// The console's port
    #[arg(long, short, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Do not open the console in a browser
    #[arg(long)]
    no_open: bool,
    /// Make the console reachable through ngrok; needs login to be on
    #[arg(long, short)]
    tunnel: bool,
}

impl DaemonFlags {
    pub(super) fn flags(&self, global: &Global) -> Vec<Flag> {
        let path = |path: &Option<PathBuf>| {
            Some(Value::from(std::path::absolute(path.as_ref()?).ok()?.to_str()?))
        };
        let given = [
            ("--dir", "/server/cwd", path(&global.dir)),
            ("--boundary", "/server/boundary", path(&self.boundary)),
            ("--port", "/server/port", self.port.map(Value::from)),
            ("--no-open", "/server/open", self.no_open.then_some(false.into())),
            ("--tunnel", "/tunnel/enabled", self.tunnel.then_some(true.into())),
            ("--log-level", "/logging/level", self.log_level.map(|level| json!(level))),
            ("--tasks", "/scheduler/enabled", self.tasks.then_some(true.into())),
            ("--no-tasks", "/scheduler/enabled", self.no_tasks.then_some(false.into())),
        ];
        given
            .into_iter()
            .filter_map(|(name, pointer, value)| Some(Flag { name, pointer, value: value? }))
            .collect()
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Set a folder up as a project and register it; overwrites nothing
    Init(project::InitArgs),
    /// Check this project and the home folder, or the given files and folders
    Validate(validate::ValidateArgs),
    /// Show everything declared, and why anything is not live
    Status(reconcile::StatusArgs),
    /// Show what a pass would change, or with --ref what a commit does
    Plan(reconcile::PlanArgs),
    /// Fetch, and make one pass now, by the daemon if one runs
    Apply,
    /// Show what each pass changed
    History(reconcile::HistoryArgs),
    /// Show the audit log: approvals, refusals, changes of settings and runs
    Activity(activity::ActivityArgs),
    /// Show what waits for your approval
    Inbox,
    /// Approve what waits in the inbox
    Approve(inbox::ApproveArgs),
    /// Say no to what waits in the inbox, or take a yes back
    Deny(inbox::DenyArgs),
    /// Project the sources to each coding agent
    #[command(subcommand)]
    Harness(harness::Command),
    /// Install a plugin from a folder or a git URL
    Install(plugin::InstallArgs),
    /// Fetch plugins again from where they came
    Update(plugin::UpdateArgs),
    /// Remove a plugin, and what was projected from it
    Uninstall(plugin::UninstallArgs),
    /// Choose the MCP servers that every agent gets; with no command, serve dorkos's own tools on stdio
    Mcp {
        #[command(subcommand)]
        command: Option<servers::Command>,
    },
    /// Make, list and change agents
    #[command(subcommand)]
    Agent(agent::Command),
    /// Connect agents to Telegram, Slack and webhooks
    #[command(subcommand)]
    Relay(relay::Command),
    /// Let agents use outside apps, with exactly the access that you give
    #[command(subcommand)]
    Connection(connection::Command),
    /// Talk with an agent
    Chat(chat::ChatArgs),
    /// Talk with several agents at once
    #[command(subcommand)]
    Room(room::Command),
    /// Judge the tool call on stdin, as a PreToolUse hook; every run has it attached
    Guard(guard::GuardArgs),
    /// Have the system start the daemon
    #[command(subcommand)]
    Service(machine::ServiceCommand),
    /// Check what unattended runs depend on, and say how to mend it
    Doctor,
    /// List skills
    #[command(subcommand)]
    Skill(SkillCommand),
    /// Make, run and inspect scheduled tasks
    #[command(subcommand)]
    Task(task::Command),
    /// Have agents carry a backlog's items to a reviewed merge
    #[command(subcommand)]
    Flow(flow::Command),
    /// Choose the projects that the daemon watches
    #[command(subcommand)]
    Project(project::Command),
    /// Show each setting and where it came from, or change one
    Config {
        #[command(subcommand)]
        command: Option<config::Command>,
    },
    /// Turn the console's login on or off, and make API keys
    #[command(subcommand)]
    Auth(auth::Command),
    /// Allow, stop, switch and pin extensions
    #[command(subcommand)]
    Extension(extension::Command),
    /// Link this machine to an account in a cloud
    #[command(subcommand)]
    Cloud(sharing::CloudCommand),
    /// See and choose what anonymous counts are sent; none are until you do
    #[command(subcommand)]
    Telemetry(sharing::TelemetryCommand),
    /// Run a project's tasks somewhere else
    #[command(subcommand)]
    Export(export::Command),
    /// Serve diagnostics, completion, hover and quick fixes to an editor, on stdio
    Lsp {
        /// Some editors add this; there is no other way
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// List, print or write the JSON Schemas
    Schema(validate::SchemaArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man(manual::ManArgs),
}

impl Command {
    /// Whether it may wait for a remote or an agent before it has anything to say.
    pub(super) fn may_be_quietly_long(&self) -> bool {
        matches!(
            self,
            Self::Apply
                | Self::Install(_)
                | Self::Update(_)
                | Self::Project(_)
                | Self::Task(_)
                | Self::Flow(_)
                | Self::Doctor
        )
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum SkillCommand {
    /// List the skills that loaded
    List,
}
