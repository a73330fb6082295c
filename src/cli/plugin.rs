//! `install`, `update` and `uninstall`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::harness::{self, SyncArgs};
use super::output::{GOOD, Output};
use super::{Exit, Session};
use crate::plugin::{self, Origin, Report};
use crate::source::Scope;

#[derive(Args)]
pub(super) struct Place {
    /// In the home folder, for all projects, rather than in this project
    #[arg(long)]
    global: bool,
}

#[derive(Args)]
pub(super) struct InstallArgs {
    /// A folder or a git URL
    source: String,
    /// The branch, tag or commit to take
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// The plugin's folder inside the source
    #[arg(long, value_name = "FOLDER")]
    path: Option<PathBuf>,
    /// Approve its hooks and MCP servers without asking
    #[arg(long)]
    pub allow_hooks: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub(super) struct UpdateArgs {
    /// The plugin [default: all that were installed]
    name: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub(super) struct UninstallArgs {
    name: String,
    #[command(flatten)]
    place: Place,
}

impl Place {
    fn scope(&self, session: &Session) -> Result<Scope> {
        session.ctx()?.settings.require_valid()?;
        if self.global { Ok(session.home.scope()) } else { session.require_project() }
    }
}

pub(super) fn install(session: &Session, out: &mut Output, args: InstallArgs) -> Result<Exit> {
    let (ctx, scope) = (session.ctx()?, args.place.scope(session)?);

    let (since, is_from_url) = (
        std::time::Instant::now(),
        !std::path::Path::new(&args.source).exists() && !args.source.starts_with("file:"),
    );
    let report = plugin::install(
        ctx,
        &scope,
        Origin { source: args.source, reference: args.reference, path: args.path },
    );
    let name = report.as_ref().ok().filter(|_| is_from_url).map(|report| report.name.as_str());
    crate::telemetry::count_install(ctx, name, report.is_ok(), since.elapsed());
    let report = report?;
    if args.allow_hooks {
        plugin::approve_code(ctx, session.actor, &scope, &report.name)?;
    }
    finish(session, out, "Installed", &[report], &args.place)
}

pub(super) fn update(session: &Session, out: &mut Output, args: UpdateArgs) -> Result<Exit> {
    let scope = args.place.scope(session)?;
    let all = || {
        plugin::installed(&scope)
            .into_iter()
            .filter(|name| plugin::receipt(&scope, name).is_some())
            .collect()
    };
    let reports = args
        .name
        .map_or_else(all, |name| vec![name])
        .iter()
        .map(|name| plugin::update(session.ctx()?, &scope, name))
        .collect::<Result<Vec<_>>>()?;
    finish(session, out, "Updated", &reports, &args.place)
}

pub(super) fn uninstall(session: &Session, out: &mut Output, args: UninstallArgs) -> Result<Exit> {
    let report = plugin::uninstall(session.ctx()?, &args.place.scope(session)?, &args.name)?;
    finish(session, out, "Uninstalled", &[report], &args.place)
}

/// Says what was done, and projects again.
fn finish(
    session: &Session,
    out: &mut Output,
    done: &str,
    reports: &[Report],
    place: &Place,
) -> Result<Exit> {
    for report in reports.iter().filter(|_| !out.is_json()).collect::<Vec<_>>() {
        let version =
            report.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let commit = report
            .commit
            .as_ref()
            .map(|commit| format!(" ({})", &commit[..commit.floor_char_boundary(8)]))
            .unwrap_or_default();
        out.styled(
            GOOD,
            format_args!(
                "{} {}{version}{commit}.",
                if report.changed { done } else { "Already up to date:" },
                report.name
            ),
        );
        report.backup.iter().for_each(|backup| {
            out.line(format_args!(
                "It held changes of yours, which are saved in {}.",
                backup.display()
            ))
        });
    }
    let mut args = SyncArgs::default();
    args.global = place.global;
    let synced = session
        .ctx()?
        .config()
        .harness
        .auto_sync
        .then(|| harness::sync(session, out, &args))
        .transpose()?;
    out.answer(&json!({ "plugins": reports, "sync": synced }), |out| match &synced {
        _ if reports.is_empty() => out.line("No plugin here was installed by `dorkos install`."),
        Some(outcome) => harness::show(out, outcome, false),
        None => {
            out.line("harness.autoSync is off, so run `dorkos harness sync` to project the change.")
        }
    });
    Ok(Exit::findings_if(synced.is_some_and(|outcome| !outcome.is_complete())))
}
