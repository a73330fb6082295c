//! Everything that can be asked of dorkos, and who may ask. A door reaches no operation but through [`operate`].

use std::path::Path;

use anyhow::Result;

use super::audit::{self, Kind, Who};
use super::{Actor, Forbidden, petitions};
use crate::context::Context;
use crate::store::Store;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// It reads and changes nothing of the person's.
    Anyone,
    /// The person and their agents.
    Agents,
    /// It cannot simply be undone, so an agent needs a yes each time.
    AgentsAsk,
    Person,
}

macro_rules! operations {
    ($( $rule:ident { $( $name:ident = $to_do:literal ),* $(,)? } )*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Operation { $($( $name ),*),* }

        impl Operation {
            pub const ALL: &[Self] = &[$($( Self::$name ),*),*];

            pub fn rule(self) -> Rule {
                match self { $($( Self::$name => Rule::$rule ),*),* }
            }

            /// What it is, to follow "may".
            pub fn to_do(self) -> &'static str {
                match self { $($( Self::$name => $to_do ),*),* }
            }
        }
    };
}

operations! {
    Anyone {
        Describe = "see how dorkos is used",
        JudgeCall = "have a tool call judged",
        ServeTools = "be served tools, each of which has its own rule",
    }
    Agents {
        Read = "read what is declared or recorded here",
        RunDaemon = "run the daemon",
        SetUp = "set a project up",
        Apply = "apply what the files declare",
        ChangeOrdinarySetting = "change a setting",
        ChangePersona = "make an agent, or change its description, traits or instructions",
        Remember = "change an agent's memory",
        ProposeTask = "propose a task",
        RunTask = "run a task",
        StopTask = "cancel or pause a task",
        ReportStage = "report on a stage of flow",
        ChangeBacklog = "change the backlog",
        MessagePerson = "message the person",
        Post = "post in a room, work on its files, or send an agent a message",
        UseApp = "use a connected app, or ask for one",
        UseExtension = "use an extension's tools or skills",
        NarrowAccess = "give up or take away access to an app, or cancel an action that waits",
    }
    AgentsAsk {
        ChangePlugins = "install, update or uninstall a plugin",
        ReplaceHarnessFiles = "move, replace or remove harness files",
    }
    Person {
        Decide = "approve or deny",
        ClearGate = "answer for the person, or approve an item's plan or work",
        Vouch = "vouch for a task",
        ResumeTask = "resume or run a paused task",
        ChangeProtectedSetting = "change an operator-only setting",
        AcknowledgeAutonomy = "acknowledge Full autonomy",
        ChooseProjects = "register a project or unregister one",
        Pin = "pin a project or unpin one",
        ChangeSharedServers = "change the MCP servers that every agent gets",
        ChangeBoundaries = "change an agent's name, boundaries, runtime, model, effort or account",
        Chat = "start a chat or resume one, since whoever does answers its questions",
        ChangeService = "install or uninstall the service",
        ChangeTeam = "change a room, or who can message whom",
        Attach = "attach a file",
        ChangeLogin = "change the login, or an API key",
        ChangeDevices = "add or remove a device for notifications",
        ChangeRelay = "change an adapter, a binding or the outbox of Relay",
        SeeAccounts = "see which accounts are connected",
        ChangeConnections = "connect an app, or change who may use it",
        ChangeExtensions = "allow, stop, switch or pin an extension",
        OpenApp = "use an app's page",
        ChangeSharing = "link this machine to a cloud, or change what telemetry is sent",
        GrantMore = "grant the never-ask level, or a standing permission",
    }
}

impl Operation {
    /// Whether the person's script may do it for them. It may answer, and never change what is protected.
    pub fn is_open_to_keys(self) -> bool {
        self.rule() != Rule::Person
            || matches!(
                self,
                Self::Decide
                    | Self::ClearGate
                    | Self::ResumeTask
                    | Self::Chat
                    | Self::Attach
                    | Self::SeeAccounts
            )
    }
}

/// One request, as its door received it.
pub struct Asked<'a> {
    pub actor: Actor,
    pub operation: Operation,
    /// The command, or the tool and its input.
    pub words: &'a str,
    pub folder: &'a Path,
}

/// Does `work` if the actor may, and audits a refusal, also one that `work` comes to.
/// The context is made only then, since most commands have milliseconds to spend.
pub fn operate<'a, T>(
    ctx: impl Fn() -> Result<&'a Context>,
    asked: &Asked<'_>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let admitted = asked.actor.require(asked.operation).map_err(Into::into).and_then(|()| {
        let must_ask = asked.actor != Actor::Person && asked.operation.rule() == Rule::AgentsAsk;
        if must_ask { petitions::use_or_file(ctx()?, asked) } else { Ok(()) }
    });
    admitted.and_then(|()| work()).inspect_err(|error| {
        // Inside a sandbox the database may be out of reach, and the refusal stands all the same.
        let _ = error.downcast_ref().map(|Forbidden(reason)| {
            let (ctx, store) = (ctx()?, Store::open(ctx()?)?);
            audit::append(
                ctx,
                &store,
                &Who::of(ctx, &store, asked.actor)?,
                Kind::Refusal,
                asked.words,
                reason,
            )
        });
    })
}
