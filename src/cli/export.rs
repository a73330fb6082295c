//! `export`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::Output;
use super::{Exit, Session};
use crate::export::{self, Options};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Print this project's approved tasks as CronJobs, for kubectl, Flux or Argo
    Kubernetes(KubernetesArgs),
}

#[derive(Args)]
pub(super) struct KubernetesArgs {
    /// Where the cluster clones the project from [default: the remote `origin`]
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// An image with dorkos, git and the agent CLI
    #[arg(long, default_value = concat!("dorkos:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The Secret whose keys become the run's environment
    #[arg(long, value_name = "NAME", default_value = "dorkos")]
    secret: String,
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Only the tasks with this `runs-on`
    #[arg(long, value_name = "LABEL")]
    runs_on: Option<String>,
}

pub(super) fn run(
    session: &Session,
    out: &mut Output,
    Command::Kubernetes(args): Command,
) -> Result<Exit> {
    let KubernetesArgs { repo, image, secret, namespace, runs_on } = args;
    let export = export::kubernetes(
        &session.workspace(out)?,
        &session.require_project()?,
        &Options { repo, image, secret, namespace, runs_on },
    )?;
    export.notes.iter().for_each(|note| out.warning(note));
    let yaml = serde_saphyr::to_string_multiple(&export.objects)?;
    out.answer(&json!({ "apiVersion": "v1", "kind": "List", "items": export.objects }), |out| {
        out.piece(&yaml)
    });
    if export.objects.is_empty() {
        out.warning("there is no committed, approved task with a cron to export");
    }
    Ok(Exit::findings_if(export.objects.is_empty()))
}
