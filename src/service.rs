//! Has the system start the daemon: a systemd user unit on Linux, a launchd agent on macOS.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail};

use crate::context::Context;
use crate::policy::{Actor, Operation};
use crate::source::files::{self, Mode};

const UNIT: &str = "dorkos.service";
const LABEL: &str = "dev.dorkos.daemon";
const MARK: &str = "Written by dorkos service install.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const OF_THIS_SYSTEM: Self =
        if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn file(self, ctx: &Context) -> Result<PathBuf> {
        let home = ctx.env().user_home().context("HOME is not set")?;
        Ok(match self {
            Self::Systemd => ctx
                .env()
                .get("XDG_CONFIG_HOME")
                .map_or(home.join(".config"), PathBuf::from)
                .join("systemd/user")
                .join(UNIT),
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// The file's text. A service starts with next to no PATH, so it gets the person's. Keys are
    /// left out: they belong in the home folder's `.env`.
    pub fn definition(self, ctx: &Context) -> String {
        let folders =
            std::env::split_paths(ctx.env().get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin"))
                .filter(|folder| folder.is_absolute());
        let path = std::env::join_paths(folders).unwrap_or_default().to_string_lossy().into_owned();
        let passed = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "LANG"]
            .into_iter()
            .filter_map(|name| Some((name, ctx.env().get(name)?.to_owned())));
        let variables = [("PATH", path), ("DORK_HOME", ctx.home.root().display().to_string())]
            .into_iter()
            .chain(passed);
        let program = ctx.program.display().to_string();
        match self {
            Self::Systemd => {
                let quoted = |text: &str| {
                    format!(
                        "\"{}\"",
                        text.replace('\\', r"\\")
                            .replace('"', "\\\"")
                            .replace('%', "%%")
                            .replace('\n', r"\n")
                    )
                };
                let environment: String = variables
                    .map(|(name, value)| {
                        format!("Environment={}\n", quoted(&format!("{name}={value}")))
                    })
                    .collect();
                // With `mixed` only the daemon is signalled, so that it can end its runs and record them.
                format!(
                    "# {MARK}\n[Unit]\nDescription=dorkos\n\n[Service]\nExecStart={}\n{environment}Restart=on-failure\nRestartSec=30\n\
                    KillMode=mixed\nTimeoutStopSec=30\n\n[Install]\nWantedBy=default.target\n",
                    quoted(&program)
                )
            }
            Self::Launchd => {
                let string = |text: &str| {
                    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
                };
                let environment: String = variables
                    .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(&value)))
                    .collect();
                format!(
                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- {MARK} -->\n<plist version=\"1.0\">\n<dict>\n  <key>Label</key>{}\n  \
                    <key>ProgramArguments</key><array>{}</array>\n  <key>EnvironmentVariables</key>\n  <dict>\n{environment}  </dict>\n  \
                    <key>RunAtLoad</key><true/>\n  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n  \
                    <key>ThrottleInterval</key><integer>30</integer>\n</dict>\n</plist>\n",
                    string(LABEL),
                    string(&program)
                )
            }
        }
    }

    /// Runs the manager's own program.
    fn ask(self, ctx: &Context, args: &[&str]) -> Result<()> {
        let (name, scope): (_, &[&str]) =
            if self == Self::Systemd { ("systemctl", &["--user"]) } else { ("launchctl", &[]) };
        let mut command = Command::new(
            ctx.env().find_program(name).with_context(|| format!("{name} is not on PATH"))?,
        );
        let output = command
            .args(scope)
            .args(args)
            .env_clear()
            .envs(ctx.env().iter())
            .stdin(Stdio::null())
            .output()?;
        if !output.status.success() {
            bail!(
                "`{name} {}` failed: {}",
                [scope, args].concat().join(" "),
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(())
    }

    fn domain() -> String {
        format!("gui/{}", rustix::process::getuid().as_raw())
    }

    fn own_file(self, ctx: &Context) -> Result<PathBuf> {
        let file = self.file(ctx)?;
        if files::read_text(&file)?.is_some_and(|text| !text.contains(MARK)) {
            crate::diagnostic::refuse!(
                "{} was not written by dorkos, so it is left as it is",
                file.display()
            );
        }
        Ok(file)
    }

    /// Writes the file and starts the service. The inner result says whether it started.
    pub fn install(self, ctx: &Context, actor: Actor) -> Result<(PathBuf, Result<()>)> {
        actor.require(Operation::ChangeService)?;
        let file = self.own_file(ctx)?;
        files::write(&file, Mode::Shared, &self.definition(ctx))?;
        let started = match self {
            Self::Systemd => [&["daemon-reload"][..], &["enable", UNIT], &["restart", UNIT]]
                .iter()
                .try_for_each(|args| self.ask(ctx, args)),
            Self::Launchd => {
                // It may not be loaded yet.
                let _ = self.ask(ctx, &["bootout", &format!("{}/{LABEL}", Self::domain())]);
                self.ask(ctx, &["bootstrap", &Self::domain(), &file.to_string_lossy()])
            }
        };
        Ok((file, started))
    }

    /// Stops the service and removes its file. The result says whether it could be stopped.
    pub fn uninstall(self, ctx: &Context, actor: Actor) -> Result<Result<()>> {
        actor.require(Operation::ChangeService)?;
        let file = self.own_file(ctx)?;
        let stopped = match self {
            _ if !file.exists() => Ok(()),
            Self::Systemd => self.ask(ctx, &["disable", "--now", UNIT]),
            Self::Launchd => self.ask(ctx, &["bootout", &format!("{}/{LABEL}", Self::domain())]),
        };
        files::remove_tree(&file)?;
        Ok(stopped)
    }

    pub fn is_active(self, ctx: &Context) -> bool {
        match self {
            Self::Systemd => self.ask(ctx, &["is-active", UNIT]),
            Self::Launchd => self.ask(ctx, &["print", &format!("{}/{LABEL}", Self::domain())]),
        }
        .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::testing::Sandbox;

    #[test]
    fn a_path_stays_text_in_either_file() {
        let ctx = Context {
            program: std::path::Path::new("/a b/<c&d>/100%/dorkos").into(),
            ..Sandbox::new().ctx
        };
        assert!(
            Manager::Systemd.definition(&ctx).contains("ExecStart=\"/a b/<c&d>/100%%/dorkos\"\n")
        );
        assert!(
            Manager::Launchd
                .definition(&ctx)
                .contains("<string>/a b/&lt;c&amp;d>/100%/dorkos</string>")
        );
    }
}
