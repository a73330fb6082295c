//! `cloud` and `telemetry`.

use anyhow::Result;
use clap::Subcommand;

use super::output::{BOLD, DIM, Output, WAITING};
use super::{Exit, Session};
use crate::cloud;
use crate::daemon::control::Request;
use crate::store::Store;
use crate::telemetry::{self, Channel};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum CloudCommand {
    /// Link this machine to an account, by a code that you approve in any browser
    Login,
    /// Check in, and show the link
    Status,
    /// End the link
    Logout,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum TelemetryCommand {
    /// Show what is on, and exactly what it sends
    Status,
    /// Turn channels on
    Enable {
        /// heartbeat, install or crash [default: the first two]
        channels: Vec<Channel>,
    },
    /// Turn channels off
    Disable {
        /// heartbeat, install or crash [default: all]
        channels: Vec<Channel>,
    },
}

pub(super) fn cloud(session: &Session, out: &mut Output, command: &CloudCommand) -> Result<Exit> {
    let ctx = session.ctx()?;
    ctx.settings.require_valid()?;
    let store = &Store::open(ctx)?;
    match command {
        CloudCommand::Status => {}
        CloudCommand::Login => {
            let code = cloud::Code::ask(ctx, session.actor)?;
            let page = code.verification_uri_complete.as_ref().unwrap_or(&code.verification_uri);
            out.aside(format_args!(
                "Open {page} on any device, and approve the code {}.",
                code.user_code
            ));
            code.wait(ctx, session.actor, std::thread::sleep)?;
        }
        CloudCommand::Logout => {
            if let Some(why) = cloud::logout(ctx, store, session.actor)? {
                out.warning(format_args!(
                    "the cloud was not told ({why}); remove this machine from your account there"
                ));
            }
        }
    }
    cloud::check_in(&ctx.reloaded()?, store)?;
    let status = cloud::Status::of(&ctx.reloaded()?, store)?;
    out.answer(&status, |out| out.line(&status));
    Ok(Exit::findings_if(status.fault.is_some()))
}

pub(super) fn telemetry(
    session: &Session,
    out: &mut Output,
    command: &TelemetryCommand,
) -> Result<Exit> {
    let ctx = session.ctx()?;
    ctx.settings.require_valid()?;
    let choose = |named: &[Channel], usual, is_on| {
        telemetry::choose(ctx, session.actor, if named.is_empty() { usual } else { named }, is_on)?;
        session.tell_daemon(Request::Apply)
    };
    match command {
        TelemetryCommand::Status => {}
        TelemetryCommand::Enable { channels } => {
            choose(channels, &[Channel::Heartbeat, Channel::Install], true)?
        }
        TelemetryCommand::Disable { channels } => choose(channels, Channel::ALL, false)?,
    }
    let status = telemetry::Status::of(&ctx.reloaded()?, &Store::open(ctx)?)?;
    out.answer(&status, |out| {
        for one in &status.channels {
            out.styled(
                BOLD,
                format_args!("{}: {}", one.channel, if one.is_on { "on" } else { "off" }),
            );
            if one.is_on || matches!(command, TelemetryCommand::Status) {
                out.styled(
                    DIM,
                    format_args!(
                        "  {} {}",
                        if one.channel == Channel::Heartbeat { "payload:" } else { "such as:" },
                        one.payload
                    ),
                );
            }
            one.queued.iter().for_each(|payload| out.line(format_args!("  waiting: {payload}")));
            one.fault.iter().for_each(|fault| {
                out.styled(WAITING, format_args!("  the last try failed: {fault}"))
            });
        }
        status
            .silenced
            .iter()
            .for_each(|why| out.line(format_args!("Nothing is sent, since {why}.")));
    });
    Ok(Exit::Fine)
}

/// The settings are read only once there is a crash, so no command pays for this.
pub(super) fn report_crashes() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |crash| {
        usual(crash);
        let session = Session::new(&super::args::Global { dir: None, json: false }, Vec::new());
        if let (Some(at), Ok(session)) = (crash.location(), session) {
            session.ctx().iter().for_each(|ctx| telemetry::report_crash(ctx, at.file(), at.line()));
        }
    }));
}
