//! The same generated skills, laid out for dorkos or for a peer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::measure::{Running, time_command, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Dorkos,
    AgentSync,
    Rulesync,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dorkos => "dorkos",
            Self::AgentSync => "agent-sync",
            Self::Rulesync => "rulesync",
        }
    }
}

pub fn peer(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("PEERS").expect("run this through benches/run")).join(path)
}

pub struct Workspace {
    pub tool: Tool,
    pub root: PathBuf,
    folder: tempfile::TempDir,
}

impl Workspace {
    pub fn new(tool: Tool, skills: usize, schedules: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("project");
        let mut generator = Command::new(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools/make-workspace.py"),
        );
        generator.arg(&root).args([
            "--layout",
            tool.name(),
            "--skills",
            &skills.to_string(),
            "--schedules",
            &schedules.to_string(),
        ]);
        time_command(generator);
        fs::create_dir(folder.path().join("home")).unwrap();
        rustix::fs::sync();
        Self { tool, root, folder }
    }

    pub fn home(&self) -> PathBuf {
        // agent-sync works on a home folder only.
        if self.tool == Tool::AgentSync {
            self.root.clone()
        } else {
            self.folder.path().join("home")
        }
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        let path = format!("{}:/usr/bin:/bin", peer("node_modules/.bin").display());
        // dorkos gets no PATH, so that it cannot find an agent CLI.
        let is_ours = program.as_ref() == Path::new(env!("CARGO_BIN_EXE_dorkos"));
        command
            .env_clear()
            .envs((!is_ours).then_some(("PATH", path)))
            .env("HOME", self.home())
            .current_dir(&self.root)
            .stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(match self.tool {
            Tool::Dorkos => env!("CARGO_BIN_EXE_dorkos").into(),
            Tool::AgentSync => peer("python/bin/agent-sync"),
            Tool::Rulesync => peer("node_modules/.bin/rulesync"),
        });
        command.args(args);
        command
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Starts a watcher, and waits until it logs `ready`.
    pub fn start(&self, mut command: Command, ready: &str) -> Running {
        let log = fs::File::create(self.folder.path().join("log")).unwrap();
        let running =
            Running(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        wait_until(|| self.log().contains(ready));
        running
    }

    pub fn daemon(&self) -> Running {
        self.start(self.command(&[]), "ready: watching")
    }
}
