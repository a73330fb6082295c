//! A home folder and a project of their own, and a `dorkos` that sees nothing else.

pub mod api;
pub mod apps;
pub mod team;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub struct World {
    pub root: PathBuf,
    pub project: PathBuf,
    pub env: Vec<(String, String)>,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl World {
    /// An empty project. PATH holds git alone, so no agent CLI of this machine can be found.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "bin", "my project/.agents/skills"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        let path = |name: &str| root.join(name).to_str().unwrap().to_owned();
        let env = vec![
            ("HOME".into(), path("home")),
            ("DORK_HOME".into(), path("home/.dork")),
            ("PATH".into(), path("bin")),
        ];
        let world = Self { project: root.join("my project"), root, env, _folder: folder };
        world.provide("git");
        world.write(
            "../home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        world
    }

    /// A committed copy of one of the examples.
    pub fn example(name: &str) -> Self {
        let world = Self::new();
        let example = Path::new(REPOSITORY).join("examples").join(name);
        // Leave out what running the daemon on the example itself has put there.
        let is_source = |entry: &walkdir::DirEntry| {
            ![".claude", ".state", "GEMINI.md"].iter().any(|name| entry.file_name() == *name)
        };
        for entry in
            walkdir::WalkDir::new(&example).into_iter().filter_entry(is_source).map(Result::unwrap)
        {
            if entry.file_type().is_file() {
                let copy = world.project.join(entry.path().strip_prefix(&example).unwrap());
                fs::create_dir_all(copy.parent().unwrap()).unwrap();
                fs::copy(entry.path(), copy).unwrap();
            }
        }
        world.git(&["init"]);
        world.commit();
        world
    }

    /// Puts one of this machine's ordinary programs on the world's PATH.
    pub fn provide(&self, program: &str) {
        std::os::unix::fs::symlink(
            which::which(program).unwrap(),
            self.root.join("bin").join(program),
        )
        .unwrap();
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.project.join(file)
    }

    pub fn home(&self, file: &str) -> PathBuf {
        self.root.join("home/.dork").join(file)
    }

    pub fn write(&self, file: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, file: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(file)).unwrap()
    }

    /// Changes a file as editors do: by renaming a new one over it.
    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = self.read(file);
        assert!(text.contains(from), "no `{from}` in {text}");
        self.write(format!("{file}.swp"), text.replacen(from, to, 1));
        fs::rename(self.path(&format!("{file}.swp")), self.path(file)).unwrap();
    }

    /// Writes a skill with some further frontmatter lines, and returns its file.
    pub fn skill(&self, name: &str, keys: &str) -> String {
        let file = format!(".agents/skills/{name}/SKILL.md");
        self.write(
            &file,
            format!("---\nname: {name}\ndescription: About {name}.\n{keys}\n---\n\nDo {name}.\n"),
        );
        file
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    pub fn dorkos(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_dorkos"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.dorkos(args))
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Ran {
        self.run(args).exits(0)
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).json()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        finish(self.command(self.root.join("bin/git")).args(args)).exits(0).stdout.trim().to_owned()
    }

    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", "A change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    #[track_caller]
    pub fn task(&self, name: &str) -> Value {
        find(&self.json(&["task", "list"]), "name", name)
            .unwrap_or_else(|| panic!("no task {name}"))
    }

    /// Every file, link and folder in the project but git's, with its content.
    pub fn tree(&self) -> std::collections::BTreeMap<String, String> {
        let entries = walkdir::WalkDir::new(&self.project)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        let describe = |entry: walkdir::DirEntry| {
            let content = match entry.file_type() {
                kind if kind.is_dir() => "folder".into(),
                kind if kind.is_symlink() => {
                    format!("link to {:?}", entry.path().read_link().unwrap_or_default())
                }
                _ => fs::read(entry.path())
                    .map(|bytes| String::from_utf8_lossy(&bytes).into())
                    .unwrap_or_default(),
            };
            (
                entry.path().strip_prefix(&self.project).unwrap().to_str().unwrap().to_owned(),
                content,
            )
        };
        // What a daemon removes meanwhile is left out.
        entries.flatten().map(describe).collect()
    }

    /// Sources of every kind, for every harness.
    pub fn with_all_sources() -> Self {
        let world = Self::new();
        world.skill("deploy", "");
        world.write("AGENTS.md", "INSTRUCTIONS-MARK\n");
        world.write(
            ".agents/harness.manifest.json",
            serde_json::json!({"harnesses": dorkos::spec::manifest::HarnessId::ALL}).to_string(),
        );
        world.write(".agents/rules/always.md", "ALWAYS-MARK\n");
        world.write(
            ".agents/rules/web.md",
            "---\ndescription: \"Web: style\"\npaths: [\"src/**/*.{ts,tsx}\"]\n---\nSCOPED-MARK\n",
        );
        world.write(
            ".agents/commands/review.md",
            "---\ndescription: Reviews.\n---\nCOMMAND-MARK $ARGUMENTS\n",
        );
        world.write(
            ".agents/agents/scout.md",
            "---\ndescription: SUBAGENT-MARK\n---\nLook around.\n",
        );
        world.write(".agents/mcp.json", r#"{"mcpServers": {"tracker": {"command": "tracker-mcp", "env": {"TRACKER_TOKEN": "${TRACKER_TOKEN}"}}}}"#);
        world.write(".claude/settings.json", r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "check", "timeout": 5}]}]}}"#);
        world
    }

    /// Starts the daemon and waits for its first pass.
    pub fn daemon(&self, args: &[&str]) -> Daemon {
        self.daemon_by(self.dorkos(args))
    }

    pub fn daemon_by(&self, mut command: Command) -> Daemon {
        // Never the usual port, where the person's own console may be.
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        command.env("DORKOS_PORT", free.to_string());
        let log = self.root.join("daemon.txt");
        let child =
            command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let daemon = Daemon { child, log };
        daemon.logs("ready: watching");
        daemon
    }
}

/// The paths at which two trees differ, with both sides.
pub fn differences(
    a: &std::collections::BTreeMap<String, String>,
    b: &std::collections::BTreeMap<String, String>,
) -> String {
    let paths: std::collections::BTreeSet<_> =
        a.keys().chain(b.keys()).filter(|path| a.get(*path) != b.get(*path)).collect();
    paths
        .into_iter()
        .map(|path| format!("{path}: {:?} / {:?}\n", a.get(path), b.get(path)))
        .collect()
}

pub fn finish(command: &mut Command) -> Ran {
    ran(command.output().unwrap())
}

/// Runs a command with this as all of its input.
pub fn feed(command: &mut Command, input: &str) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
    ran(child.wait_with_output().unwrap())
}

fn ran(output: std::process::Output) -> Ran {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// The first item of a list that has this value under `key`.
pub fn find(list: &Value, key: &str, value: &str) -> Option<Value> {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
        .iter()
        .find(|item| item[key] == value)
        .cloned()
}

/// Polls until `probe` gives something. The limit only ends a test that would hang.
#[track_caller]
pub fn wait_for<T>(what: &str, seconds: u64, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The limit is below the daemon's slow pass, so only an event can have brought this about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, 25, || holds().then_some(()));
}

pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        eventually(&format!("the daemon logs `{text}`"), || self.log().contains(text));
    }

    /// The console's address, as it was last logged.
    pub fn url(&self) -> String {
        let log = self.log();
        let (_, rest) = log.rsplit_once("the console is at http://localhost:").unwrap();
        format!("http://localhost:{}", rest.split(|c: char| !c.is_ascii_digit()).next().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ctrl-C. Returns whether it ended cleanly.
    pub fn stop(mut self) -> bool {
        self.signal(Signal::INT);
        self.child.wait().unwrap().success()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            use std::io::Write;
            let _ = writeln!(std::io::stderr(), "the daemon said:\n{}", self.log());
        }
    }
}
