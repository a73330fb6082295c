//! `service` and `doctor`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::output::{BAD, GOOD, Output, WAITING, cell, plain};
use super::{Exit, Session};
use crate::doctor::{self, Health};
use crate::service::Manager;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum ServiceCommand {
    /// Have the system start the daemon when you log in, with this shell's PATH
    Install {
        /// Only print the systemd unit or launchd plist
        #[arg(long)]
        print: bool,
    },
    /// Stop the service and remove it
    Uninstall,
    /// Say whether the service is installed and running
    Status,
}

pub(super) fn service(
    session: &Session,
    out: &mut Output,
    command: ServiceCommand,
) -> Result<Exit> {
    let (ctx, manager) = (session.ctx()?, Manager::OF_THIS_SYSTEM);
    match command {
        ServiceCommand::Install { print: true } => {
            out.answer(&manager.definition(ctx), |out| out.line(manager.definition(ctx).trim_end()))
        }
        ServiceCommand::Install { print: false } => {
            ctx.settings.require_valid()?;
            let (file, started) = manager.install(ctx, session.actor)?;
            out.answer(&json!({ "path": file, "started": started.is_ok() }), |out| {
                out.line(format_args!("Wrote {}. The service watches the registered projects, and reads keys from {}/.env.", file.display(), ctx.home.root().display()));
                if manager == Manager::Systemd {
                    out.line("To keep it running while you are logged out, run `loginctl enable-linger`.");
                }
            });
            started.as_ref().err().iter().for_each(|error| {
                out.warning(format_args!("the service was not started: {error:#}"))
            });
            return Ok(Exit::findings_if(started.is_err()));
        }
        ServiceCommand::Uninstall => {
            let stopped = manager.uninstall(ctx, session.actor)?;
            out.answer(&json!({ "installed": false }), |out| {
                out.line("The service is not installed any more.")
            });
            stopped.err().iter().for_each(|error| {
                out.warning(format_args!("it could not be told to stop: {error:#}"))
            });
        }
        ServiceCommand::Status => {
            let (file, active, running) =
                (manager.file(ctx)?, manager.is_active(ctx), session.daemon().is_some());
            out.answer(&json!({ "path": file, "installed": file.exists(), "active": active, "daemon": { "running": running } }), |out| {
                out.line(match (file.exists(), active) {
                    (false, _) => "The service is not installed. Run `dorkos service install`.".into(),
                    (true, true) => format!("The service is installed at {}, and active.", file.display()),
                    (true, false) => format!("The service is installed at {}, but not active. `dorkos service install` starts it again.", file.display()),
                });
                out.line(if running { "A daemon is running." } else { "No daemon is running." });
            });
        }
    }
    Ok(Exit::Fine)
}

pub(super) fn doctor(session: &Session, out: &mut Output) -> Result<Exit> {
    let console = session
        .daemon()
        .map(|daemon| daemon.console.clone())
        .map(|at| at.fault.map_or(Ok(at.url.unwrap_or_default()), Err));
    let checks = doctor::examine(&session.workspace(out)?, console.as_ref())?;
    let style = |health| [GOOD, WAITING, BAD][health as usize];
    out.answer(&checks, |out| {
        out.table(
            &[],
            checks.iter().map(|check| {
                vec![
                    cell(style(check.health), check.health),
                    plain(&check.name),
                    plain(&check.detail),
                ]
            }),
        )
    });
    Ok(Exit::findings_if(checks.iter().any(|check| check.health == Health::Error)))
}
