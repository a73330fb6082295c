//! `connection`.

mod call;
mod connect;
pub(super) mod show;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::Output;
use super::{Exit, Session};
use crate::connections::edit::{self, Change};
use crate::connections::requests::{self, Yes};
use crate::connections::{Connection, holds, narrowing, switches};
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::policy::Operation;
use crate::spec::connection::{Access, Activity, Level, Notification};
use crate::store::Store;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List your accounts; an agent sees those that it was given
    List,
    /// List the apps on offer
    Apps,
    /// Show who can use an account, its actions, and what agents did lately
    Show { label: String },
    /// Connect an account: `add LABEL --app APP`, `add LABEL --url URL` or `add LABEL -- COMMAND ARG…`
    Add(Box<connect::AddArgs>),
    /// Sign in if need be, and review its actions; also brings a disconnected account back
    Connect(connect::ConnectArgs),
    /// Give a `${NAME}` of its file a value, from stdin
    Secret { label: String, name: String },
    /// Set what one agent may do
    Grant {
        label: String,
        agent: String,
        #[command(flatten)]
        access: AccessArgs,
    },
    /// Remove an agent's grant, and its notifications
    Revoke { label: String, agent: String },
    /// Set what every agent may do
    Share {
        label: String,
        #[command(flatten)]
        access: AccessArgs,
    },
    /// Leave only the grants by name
    Unshare { label: String },
    /// Leave an agent out of what every agent has, now and if it is shared again
    Exclude { label: String, agent: String },
    /// Let it back in
    Include { label: String, agent: String },
    /// Have an agent take a turn when the app has news
    Notify {
        label: String,
        agent: String,
        /// The URI of the resource to watch [default: the list of resources]
        #[arg(long, value_name = "URI")]
        resource: Option<String>,
        /// Where its answer goes: chat, room:NAME or relay:BINDING
        #[arg(long, value_name = "WHERE", default_value = "chat")]
        to: String,
    },
    /// Remove a notification, by its number in `show`
    Unnotify { label: String, number: usize },
    /// Stop all use, and keep the grants
    Pause { label: String },
    /// End a pause
    Resume { label: String },
    /// Switch an account off or on in one chat
    Switch {
        label: String,
        #[arg(value_parser = ["on", "off"])]
        to: String,
        #[arg(long, value_name = "ID")]
        chat: i64,
    },
    /// Change the name that is shown
    Rename { label: String, name: String },
    /// Remove every grant, and end the sign-in at the service
    Disconnect { label: String },
    /// Disconnect it, and remove its file
    Remove { label: String },
    /// Run one action with an agent's access
    Call(call::CallArgs),
    /// Answer an agent's request, by its number in `dorkos inbox`
    Answer {
        id: i64,
        #[arg(value_parser = ["read", "write", "no"])]
        answer: String,
        /// Which account [default: the app's only one]
        #[arg(long, value_name = "LABEL")]
        account: Option<String>,
        /// Also tell the agent when the app's list of resources changes
        #[arg(long)]
        updates: bool,
    },
    /// Cancel an action that is waiting out its minute
    Cancel { id: i64 },
    /// Set aside the news of how such an action ended
    Dismiss { id: i64 },
    /// Give back what one agent took from another
    Undo { id: i64 },
    /// Leave it taken
    Keep { id: i64 },
}

#[derive(Args)]
pub(super) struct AccessArgs {
    /// read, or write for Read and write
    #[arg(required_unless_present = "action")]
    level: Option<Level>,
    /// An exact action, from `dorkos connection show`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    action: Vec<String>,
}

impl From<AccessArgs> for Access {
    fn from(AccessArgs { level, action }: AccessArgs) -> Self {
        Self { level, actions: action }
    }
}

impl Command {
    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::List | Self::Call(_) => Operation::UseApp,
            Self::Cancel { .. } => Operation::NarrowAccess,
            Self::Apps | Self::Show { .. } => Operation::SeeAccounts,
            _ => Operation::ChangeConnections,
        }
    }
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let (ctx, actor) = (session.ctx()?, session.actor);
    ctx.settings.require_valid()?;
    let store = &Store::open(ctx)?;
    let change = |label: String, change| edit::change(ctx, store, actor, &label, None, change);
    let done = match command {
        Command::List => return show::list(session, out, store),
        Command::Apps => return show::apps(session, out),
        Command::Show { label } => return show::detail(session, out, store, &label),
        Command::Add(args) => return connect::add(session, out, store, *args),
        Command::Connect(args) => return connect::connect(session, out, store, &args),
        Command::Call(args) => return call::run(session, out, store, args),
        Command::Secret { label, name } => {
            Connection::open(ctx, &label)?.set_secret(
                ctx,
                store,
                actor,
                &name,
                &super::relay::read_secret(&name)?,
            )?;
            format!("{name} is kept; `dorkos connection connect {label}` tries it")
        }
        Command::Grant { label, agent, access } => {
            change(label, Change::Grant { agent, access: access.into() })?
        }
        Command::Revoke { label, agent } => {
            change(label, Change::Grant { agent, access: Access::default() })?
        }
        Command::Share { label, access } => change(label, Change::Share(access.into()))?,
        Command::Unshare { label } => change(label, Change::Share(Access::default()))?,
        Command::Exclude { label, agent } => {
            change(label, Change::Exclude { agent, is_excluded: true })?
        }
        Command::Include { label, agent } => {
            change(label, Change::Exclude { agent, is_excluded: false })?
        }
        Command::Notify { label, agent, resource, to } => {
            let activity = if resource.is_some() {
                Activity::ResourceUpdated
            } else {
                Activity::ResourcesChanged
            };
            change(
                label,
                Change::Notify(Notification {
                    activity,
                    filter: resource,
                    agent,
                    id: None,
                    destination: to,
                }),
            )?
        }
        Command::Unnotify { label, number } => change(label, Change::Unnotify(number))?,
        Command::Pause { label } => change(label, Change::Pause(true))?,
        Command::Resume { label } => change(label, Change::Pause(false))?,
        Command::Rename { label, name } => change(label, Change::Rename(name))?,
        Command::Disconnect { label } => change(label, Change::Disconnect)?,
        Command::Remove { label } => edit::remove(ctx, store, actor, &label)?,
        Command::Switch { label, to, chat } => {
            switches::set(ctx, store, actor, chat, &label, to == "on")
                .map(|()| format!("{label} is {to} in chat {chat}"))?
        }
        Command::Answer { id, answer, account, updates } => {
            if answer == "no" && (updates || account.is_some()) {
                refuse!("a no takes neither --account nor --updates");
            }
            let yes = answer.parse().ok().map(|level| Yes {
                account,
                level: Some(level),
                with_updates: updates,
            });
            format!(
                "The agent is told: {}",
                requests::answer(ctx, store, actor, id, yes)?.trim_end_matches('.')
            )
        }
        Command::Cancel { id } => {
            let agent =
                (!actor.sees_accounts()).then(|| call::asker(session, store, None)).transpose()?;
            holds::cancel(ctx, store, actor, agent.as_ref(), id)?.in_words()
        }
        Command::Dismiss { id } => holds::dismiss(store, actor, id).map(|()| "Dismissed".into())?,
        Command::Undo { id } => narrowing::settle(ctx, store, actor, id, true)?,
        Command::Keep { id } => narrowing::settle(ctx, store, actor, id, false)?,
    };
    session.tell_daemon(Request::Queued)?;
    out.answer(&json!({ "done": done }), |out| out.line(format_args!("{done}.")));
    Ok(Exit::Fine)
}
