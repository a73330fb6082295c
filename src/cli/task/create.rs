//! `task create`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::cli::output::{GOOD, Output};
use crate::cli::{Session, agent};
use crate::daemon::control::Request;
use crate::reconcile::Workspace;
use crate::schedule::{self, Draft};
use crate::source::Scope;
use crate::spec::agent::RuntimeId;
use crate::spec::cadence;
use crate::spec::task::{self, PermissionMode};
use crate::text::one_line;

#[derive(Args)]
pub(in crate::cli) struct CreateArgs {
    #[arg(value_name = "NAME", required_unless_present = "name")]
    given: Option<String>,
    #[arg(long, conflicts_with = "given")]
    name: Option<String>,
    /// What the agent is told on each run
    #[arg(long, allow_hyphen_values = true)]
    prompt: String,
    /// What the task is for [default: the start of the prompt]
    #[arg(long)]
    description: Option<String>,
    /// When to run [default: only on demand]
    #[arg(long)]
    cron: Option<String>,
    /// [default: this machine's]
    #[arg(long)]
    timezone: Option<String>,
    /// The agent of the project to put it in, or `global` for the home folder [default: this project]
    #[arg(long)]
    target: Option<String>,
    #[arg(long, value_name = "MODE")]
    permissions: Option<PermissionMode>,
    /// A tool that it may use, such as 'Bash(npm outdated:*)'; may be repeated
    #[arg(long, value_name = "TOOL")]
    allowed_tools: Vec<String>,
    /// Let it use the network
    #[arg(long)]
    network: bool,
    #[arg(long, value_name = "DURATION")]
    max_runtime: Option<String>,
    /// `worktree` runs it on a branch of its own
    #[arg(long)]
    workspace: Option<task::Workspace>,
    #[arg(long)]
    runtime: Option<RuntimeId>,
    #[arg(long)]
    model: Option<String>,
}

pub(super) fn create(
    session: &Session,
    out: &mut Output,
    workspace: &Workspace<'_>,
    args: CreateArgs,
) -> Result<()> {
    let ctx = workspace.ctx;
    let scope = match args.target.as_deref() {
        None => session.require_project()?,
        Some("global") => ctx.home.scope(),
        Some(name) => {
            let folder = agent::pick(workspace, Some(name))?.folder;
            let is_default = folder == crate::runtime::persona::folder(ctx, &ctx.home.scope());
            anyhow::ensure!(
                is_default || !folder.starts_with(ctx.home.root()),
                "the home folder's tasks run as agents.defaultAgent; give `{name}` a project with `agent create --path`"
            );
            if is_default { ctx.home.scope() } else { Scope::project(&folder) }
        }
    };
    let draft = Draft {
        name: args.given.or(args.name).unwrap_or_default(),
        description: args.description.unwrap_or_else(|| one_line(&args.prompt, 120)),
        prompt: args.prompt,
        allowed_tools: args.allowed_tools,
        schedule: json!({
            "cron": args.cron, "timezone": args.timezone.unwrap_or_else(cadence::local_zone), "permissions": args.permissions,
            "network": args.network.then_some(true), "max-runtime": args.max_runtime, "workspace": args.workspace,
            "runtime": args.runtime, "model": args.model,
        }),
    };
    let task = schedule::create(ctx, &workspace.store, session.actor, &scope, &draft)?;
    session.tell_daemon(Request::Apply)?;
    out.answer(&super::Listed::of(&task, ctx.now()), |out| {
        out.styled(GOOD, format_args!("+ {}", out.path(&task.path())));
        let awaits_commit = crate::policy::follow::commit_advice(ctx, &scope).is_some();
        let standing = if awaits_commit { "not live yet" } else { task.state.as_str() };
        out.line(format_args!("{} is {standing}: {}.", task.name(), task.schedule_in_words()));
        task.reason.iter().for_each(|reason| out.line(reason));
    });
    if !session.is_watched(&scope) {
        out.warning("no daemon is watching it yet; run `dorkos`, or `dorkos service install`");
    }
    Ok(())
}
