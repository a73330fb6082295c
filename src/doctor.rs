//! Checks what unattended runs depend on, and says how to mend each.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::context::Context;
use crate::policy::{RUN_TOKEN, View};
use crate::reconcile::{Workspace, status, validate};
use crate::runtime::persona::Persona;
use crate::runtime::process::{Process, Read};
use crate::runtime::{self, environment};
use crate::service::Manager;
use crate::settings::Environment;
use crate::source::{Want, git};
use crate::spec::agent::RuntimeId;
use crate::spec::task::EngineChoice;
use crate::spec::words;
use crate::text::count;

words! {
    Health { Ok = "ok", Warning = "warning", Error = "error" }
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub health: Health,
    /// What was found and, unless that is fine, what to do.
    pub detail: String,
}

fn check(name: impl Into<String>, if_bad: Health, found: Result<String, String>) -> Check {
    Check {
        name: name.into(),
        health: if found.is_ok() { Health::Ok } else { if_bad },
        detail: found.unwrap_or_else(|fix| fix),
    }
}

/// Where a running daemon's console is, or what is wrong with it.
pub type Console = Result<String, String>;

pub fn examine(workspace: &Workspace<'_>, console: Option<&Console>) -> Result<Vec<Check>> {
    let daemon_runs = console.is_some();
    let ctx = workspace.ctx;
    let needed: BTreeSet<_> = workspace
        .tasks()?
        .iter()
        .filter_map(|task| task.runtime)
        .chain([runtime::default_runtime(ctx)])
        .collect();
    let mut checks = Vec::new();
    for id in RuntimeId::ALL.iter().copied() {
        let if_bad = if needed.contains(&id) { Health::Error } else { Health::Warning };
        let version = ask_cli(ctx, id, &["--version"])
            .map(|said| said.lines().next().unwrap_or_default().to_owned());
        let is_there = version.is_ok();
        checks.push(check(id.as_str(), if_bad, version));
        checks.extend(is_there.then(|| check(format!("{id} login"), if_bad, login(ctx, id))));
    }
    let program = |name: &str, fix: &str| {
        ctx.env().find_program(name).map(|path| path.display().to_string()).ok_or(fix.to_owned())
    };
    checks.push(check(
        "git",
        Health::Error,
        program("git", "git is not on PATH; flow, worktrees and plugins need it"),
    ));
    if cfg!(target_os = "linux") {
        checks.push(check(
            "notifications",
            Health::Warning,
            program(
                "notify-send",
                "install notify-send (libnotify) to be told of held and failed tasks",
            ),
        ));
    }
    let database = workspace.store.check(&ctx.home).map(|()| "it is whole".into());
    checks.push(check("database", Health::Error, database.map_err(|error| error.to_string())));
    let findings = validate::scopes(workspace.scopes.iter().cloned());
    let files = match findings.errors() {
        0 => Ok(format!("{} load", count(findings.files, "file"))),
        errors => Err(format!(
            "{}; run `dorkos validate` in each project that `dorkos status` marks",
            count(errors, "error")
        )),
    };
    checks.push(check("files", Health::Error, files));
    // A daemon keeps the record of each remote fresh; without one, only a fetch tells.
    if !daemon_runs {
        workspace.fetch();
    }
    checks.extend(followed_refs(workspace)?);
    checks.extend(
        watch_limit(findings.files).map(|found| check("watch limit", Health::Warning, found)),
    );
    let port = ctx.config().server.port;
    let taken = |error| {
        format!(
            "port {port} cannot be used ({error}), so it will take a free one; `dorkos config set server.port` picks another"
        )
    };
    let if_started = || {
        std::net::TcpListener::bind(("127.0.0.1", port))
            .map(|_| format!("port {port} is free"))
            .map_err(taken)
    };
    checks.push(check("console", Health::Warning, console.cloned().unwrap_or_else(if_started)));
    checks.push(check(
        "daemon",
        Health::Warning,
        if daemon_runs {
            Ok("running".into())
        } else {
            Err("not running, so no schedule fires; run `dorkos`".into())
        },
    ));
    let service = Manager::OF_THIS_SYSTEM
        .file(ctx)
        .ok()
        .filter(|file| file.exists() && Manager::OF_THIS_SYSTEM.is_active(ctx))
        .map(|file| file.display().to_string());
    checks.push(check(
        "service",
        Health::Warning,
        service.ok_or("no service keeps the daemon running; run `dorkos service install`".into()),
    ));
    Ok(checks)
}

/// Whether each project that follows a ref can reach its tip.
fn followed_refs(workspace: &Workspace<'_>) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for (scope, entry) in workspace.ctx.settings.projects() {
        let Some(followed) = entry.followed() else { continue };
        let view = View::of_paths(workspace.ctx, &workspace.store, &scope, Want::everything, &[])?;
        let (name, hindrances) = (format!("project {}", scope.name()), status::of_git(&view));
        if hindrances.is_empty() {
            let live = view.revision().map_or("no commit", git::short);
            checks.push(check(&name, Health::Error, Ok(format!("follows {followed}, at {live}"))));
        }
        checks.extend(hindrances.into_iter().map(|found| {
            let if_bad = if found.state.is_fault() { Health::Error } else { Health::Warning };
            check(&name, if_bad, Err(found.reason.unwrap_or_default()))
        }));
    }
    Ok(checks)
}

/// The environment of a run that makes no choice but its runtime.
fn run_environment(ctx: &Context, runtime: RuntimeId) -> Result<Environment> {
    let choice = EngineChoice { runtime: Some(runtime), ..EngineChoice::default() };
    Ok(environment::for_agent(ctx, &Persona::default().engine(ctx, &choice)?, [].iter()))
}

/// What a CLI prints, in the environment that a run would have.
fn ask_cli(ctx: &Context, runtime: RuntimeId, args: &[&str]) -> Result<String, String> {
    let ask = || {
        let (mut command, token) =
            (Command::new(runtime::locate(ctx, runtime)?), ulid::Ulid::generate().to_string());
        command
            .args(args)
            .env_clear()
            .envs(run_environment(ctx, runtime)?.iter())
            .env(RUN_TOKEN, &token);
        command.current_dir("/").stderr(std::process::Stdio::null());
        let (mut process, mut said, started) =
            (Process::spawn(command, &token)?, String::new(), Instant::now());
        process.close_input();
        while started.elapsed() < Duration::from_secs(20) {
            match process.read() {
                Read::Line(line) => said += &(String::from_utf8_lossy(&line).into_owned() + "\n"),
                Read::Quiet => {}
                Read::Ended => break,
            }
        }
        anyhow::ensure!(
            process.exit_code() == Some(0),
            "it does not start ({}); install it again",
            process.end()
        );
        Ok(said)
    };
    ask().map_err(|error: anyhow::Error| error.to_string())
}

/// Whether there are credentials. Only a run shows whether they are still good.
fn login(ctx: &Context, runtime: RuntimeId) -> Result<String, String> {
    let env = run_environment(ctx, runtime).map_err(|error| error.to_string())?;
    let account = environment::account_in_use(runtime, &env);
    let (is_signed_in, sign_in) = match runtime {
        RuntimeId::ClaudeCode => {
            (ask_cli(ctx, runtime, &["auth", "status"]).is_ok(), "claude auth login")
        }
        RuntimeId::Codex => (
            env.get(&account).is_some() || ask_cli(ctx, runtime, &["login", "status"]).is_ok(),
            "codex login",
        ),
        RuntimeId::OpenCode => {
            let listed = ask_cli(ctx, runtime, &["auth", "list"]);
            (
                listed.is_ok_and(|said| {
                    !said.contains(" 0 credentials") || said.contains("environment variable")
                }),
                "opencode auth login",
            )
        }
    };
    let is_only_in_shell = ctx.settings.inputs.env.get(&account).is_some();
    match is_signed_in {
        true if is_only_in_shell => Ok(format!(
            "uses {account} from this shell; a service needs it in the home folder's .env"
        )),
        true => Ok(format!("uses {account}")),
        false => {
            Err(format!("no login found; run `{sign_in}`, or put a key in the home folder's .env"))
        }
    }
}

/// On Linux, each skill's folder takes one watch.
fn watch_limit(files: usize) -> Option<Result<String, String>> {
    let limit: usize = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")
        .ok()?
        .trim()
        .parse()
        .ok()?;
    // Editors draw on the same allowance.
    let wanted = 4 * (files + 100);
    Some(if limit >= wanted {
        Ok(format!("{limit} watches allowed"))
    } else {
        Err(format!(
            "only {limit} watches allowed; run `sudo sysctl fs.inotify.max_user_watches={}`",
            wanted.max(524_288)
        ))
    })
}
