//! git2 reads a repository; anything that changes one runs the person's `git`.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Repository};

use super::RelPath;
use crate::settings::Environment;

/// How long `git` may take. A remote that has gone quiet would keep it for ever.
pub const PATIENCE: Duration = Duration::from_mins(10);
/// An empty lock that is older than this was left by a git that crashed.
const OLDEST_LOCK: Duration = Duration::from_mins(1);
/// The one kind of unfinished work that ends by itself.
pub const CHECKOUT: &str = "a checkout";

/// Enough of a commit's id to tell it by.
pub fn short(commit: &str) -> &str {
    &commit[..commit.floor_char_boundary(8)]
}

/// The checkout that a folder lies in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// Holds this working tree's HEAD.
    pub git_dir: PathBuf,
    /// Holds the branches; differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
    /// Absent before the first commit.
    pub commit: Option<String>,
    /// Absent when HEAD is detached.
    pub branch: Option<String>,
}

impl Checkout {
    /// `None` if the folder is not under git.
    pub fn of(folder: &Path) -> Result<Option<Self>> {
        let cannot = || format!("cannot read the git repository of {}", folder.display());
        let repo = match Repository::discover(folder) {
            Err(error) if error.code() == ErrorCode::NotFound || !folder.exists() => {
                return Ok(None);
            }
            found => found.with_context(cannot)?,
        };
        let Some(top) = repo.workdir() else { return Ok(None) };
        let head = repo.find_reference("HEAD").with_context(cannot)?;
        let branch = head
            .symbolic_target()
            .with_context(cannot)?
            .and_then(|name| name.strip_prefix("refs/heads/"));
        let commit = match head.resolve() {
            Err(error) if error.code() == ErrorCode::NotFound => None,
            resolved => resolved.with_context(cannot)?.target().map(|id| id.to_string()),
        };
        Ok(Some(Self {
            top: super::files::resolve(top),
            git_dir: super::files::resolve(repo.path()),
            common_dir: super::files::resolve(repo.commondir()),
            commit,
            branch: branch.map(str::to_owned),
        }))
    }

    /// The same for a folder that the commit which is checked out may lack.
    pub fn around(folder: &Path) -> Result<Option<Self>> {
        Self::of(folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder))
    }

    pub fn repository(&self) -> Result<Repository> {
        Repository::open(&self.top)
            .with_context(|| format!("cannot read the git repository of {}", self.top.display()))
    }

    /// The commit that a branch, a tag or any other of git's names stands for.
    pub fn resolve(&self, name: &str) -> Option<String> {
        let repo = self.repository().ok()?;
        Some(
            repo.revparse_single(name)
                .and_then(|found| found.peel_to_commit())
                .ok()?
                .id()
                .to_string(),
        )
    }

    /// The same for a ref alone, not a commit's id or an expression such as `HEAD~1`.
    pub fn resolve_ref(&self, name: &str) -> Option<String> {
        let repo = self.repository().ok()?;
        let commit = repo.resolve_reference_from_short_name(name).ok()?.peel_to_commit().ok()?;
        Some(commit.id().to_string())
    }

    /// The commit for a name that a person typed.
    pub fn require(&self, name: &str) -> Result<String> {
        self.resolve(name).or_else(|| self.resolve(&format!("origin/{name}"))).with_context(|| {
            format!("`{name}` names no commit in {}{}", self.top.display(), self.shallow_hint())
        })
    }

    /// The last commit that two have in common.
    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        let repo = self.repository().ok()?;
        let id = |commit| repo.revparse_single(commit).ok().map(|found| found.id());
        Some(repo.merge_base(id(one)?, id(other)?).ok()?.to_string())
    }

    /// What to add to a message about a commit that is missing.
    pub fn shallow_hint(&self) -> &'static str {
        if self.repository().is_ok_and(|repo| repo.is_shallow()) {
            "; this clone is shallow, so fetch more of it, as with `git fetch --unshallow`"
        } else {
            ""
        }
    }

    /// Whether a remote's branch had this commit when it was last fetched or pushed.
    pub fn is_pushed(&self, commit: &str) -> Result<bool> {
        let repo = self.repository()?;
        let mut tips =
            repo.references_glob("refs/remotes/*")?.flatten().filter_map(|branch| branch.target());
        Ok(tips.any(|tip| self.is_ancestor(commit, &tip.to_string())))
    }

    pub fn origin(&self) -> Option<String> {
        Some(
            String::from_utf8_lossy(
                self.repository().ok()?.find_remote("origin").ok()?.url_bytes(),
            )
            .into_owned(),
        )
    }

    pub fn subject_of(&self, commit: &str) -> Option<String> {
        let repo = self.repository().ok()?;
        let commit = repo.revparse_single(commit).and_then(|found| found.peel_to_commit()).ok()?;
        Some(String::from_utf8_lossy(commit.summary_bytes()?).into())
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> bool {
        let check = |repo: Repository| {
            repo.graph_descendant_of(
                repo.revparse_single(of).ok()?.id(),
                repo.revparse_single(commit).ok()?.id(),
            )
            .ok()
        };
        commit == of || self.repository().ok().and_then(check) == Some(true)
    }

    /// What git is in the middle of, if the working tree may be half one thing and half another.
    pub fn unfinished(&self) -> Option<&'static str> {
        const SIGNS: [(&str, &str); 5] = [
            ("rebase-merge", "a rebase"),
            ("rebase-apply", "a rebase"),
            ("MERGE_HEAD", "a merge"),
            ("CHERRY_PICK_HEAD", "a cherry-pick"),
            ("REVERT_HEAD", "a revert"),
        ];
        // While a commit's message is being written, the lock holds the whole index; during a checkout it is empty.
        let is_held = |lock: &&str| {
            let found = self.git_dir.join(lock).metadata();
            found.is_ok_and(|found| {
                (found.len() == 0 || *lock != "index.lock")
                    && found
                        .modified()
                        .is_ok_and(|at| at.elapsed().unwrap_or_default() < OLDEST_LOCK)
            })
        };
        let sign = SIGNS.into_iter().find(|(file, _)| self.git_dir.join(file).exists());
        sign.map(|(_, work)| work)
            .or(["index.lock", "HEAD.lock"].iter().any(is_held).then_some(CHECKOUT))
    }

    /// Gives `branch` a working tree at `path`, starting the branch at `commit` if it is new.
    pub fn add_worktree(
        &self,
        env: &Environment,
        path: &Path,
        branch: &str,
        commit: &str,
    ) -> Result<()> {
        if path.join(".git").exists() {
            return Ok(());
        }

        let exists = self.repository()?.find_branch(branch, git2::BranchType::Local).is_ok();
        if !exists {
            run(env, &self.top, ["branch", "--no-track", "--", branch, commit])?;
        }
        // A worktree that was deleted by hand still holds its path and branch; `--force` retakes both.
        let is_remembered = run(env, &self.top, ["worktree", "list", "--porcelain"])?
            .contains(&format!("worktree {}\n", path.display()));
        let options =
            ["worktree", "add", if is_remembered { "--force" } else { "--checkout" }, "--"]
                .map(OsStr::new);
        run(env, &self.top, options.into_iter().chain([path.as_os_str(), branch.as_ref()]))
            .map(drop)
    }
}

/// The repository that `folder` lies in, and the way from its top to `folder`.
fn open(folder: &Path) -> Option<(Repository, PathBuf)> {
    let repo = Repository::discover(folder).ok()?;
    let below = folder.strip_prefix(super::files::resolve(repo.workdir()?)).ok()?.to_owned();
    Some((repo, below))
}

/// Whether git keeps a file in `folder` out of commits: a rule ignores it, and it is not tracked.
pub fn is_ignored(folder: &Path, file: &RelPath) -> bool {
    open(folder).is_some_and(|(repo, below)| {
        let path = below.join(file);
        repo.is_path_ignored(&path).unwrap_or(false)
            && !repo.index().is_ok_and(|index| index.get_path(&path, 0).is_some())
    })
}

/// Runs `git` in `folder`, with no prompts, and returns what it printed.
pub fn run(
    env: &Environment,
    folder: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<String> {
    output(command(env, folder, args)?, PATIENCE)
}

pub fn command(
    env: &Environment,
    folder: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<Command> {
    // Inside a git hook these name the hook's repository, whatever the folder.
    const REDIRECTS: &[&str] = &[
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_COMMON_DIR",
        "GIT_PREFIX",
        "GIT_OBJECT_DIRECTORY",
    ];
    let mut command = Command::new(env.find_program("git").context("git is not on PATH")?);
    command.args(args).current_dir(folder).stdin(Stdio::null());
    command.env_clear().envs(env.iter().filter(|(name, _)| !REDIRECTS.contains(name)));
    // A hook may run what an agent wrote.
    for secret in crate::spec::flow::SECRET_VARIABLES {
        command.env_remove(secret);
    }
    command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
    // ssh would ask at the terminal for a passphrase, or about a new host.
    command
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("SSH_ASKPASS", env.get("SSH_ASKPASS").unwrap_or("false"));
    Ok(command)
}

/// Settings for this one command, after any that the environment gives.
pub fn configure(command: &mut Command, env: &Environment, settings: &[(&str, &str)]) {
    let given: usize =
        env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or_default();
    for (index, (key, value)) in (given..).zip(settings) {
        command
            .env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
    command.env("GIT_CONFIG_COUNT", (given + settings.len()).to_string());
}

pub fn output(mut command: Command, patience: Duration) -> Result<String> {
    let verb = command.get_args().next().unwrap_or_default().to_string_lossy().into_owned();
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .context("cannot run git")?;
    let (group, (sender, ended)) =
        (rustix::process::Pid::from_child(&child), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = ended.recv_timeout(patience) else {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::TERM);
        bail!("git {verb} did not end within {} seconds", patience.as_secs());
    };
    let output = output.context("cannot run git")?;
    if !output.status.success() {
        bail!(
            "git {verb} failed: {}",
            crate::secret::mask_assignments(String::from_utf8_lossy(&output.stderr).trim())
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
