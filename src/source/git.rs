//! git2 reads a repository; anything that changes one runs the person's `git`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Repository};

use super::RelPath;
use crate::settings::Environment;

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

    /// Gives `branch` a working tree at `path`, starting the branch at HEAD if it is new.
    pub fn add_worktree(&self, env: &Environment, path: &Path, branch: &str) -> Result<()> {
        if path.join(".git").exists() {
            return Ok(());
        }
        let commit =
            self.commit.as_deref().context("the repository has no commit yet; make a first one")?;
        let exists =
            Repository::open(&self.top)?.find_branch(branch, git2::BranchType::Local).is_ok();
        if !exists {
            run(env, &self.top, ["branch", "--", branch, commit])?;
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

/// The text files at or below `paths` in `folder`, as HEAD has them. None, outside git.
pub fn committed_texts(folder: &Path, paths: &[&str]) -> Vec<(RelPath, String)> {
    let mut texts = Vec::new();
    let Some((repo, below)) = open(folder) else { return texts };
    let Ok(tree) = repo.head().and_then(|head| head.peel_to_tree()) else { return texts };
    let entry = |path: &&str| Some((RelPath::new(*path), tree.get_path(&below.join(path)).ok()?));
    let mut pending: Vec<_> = paths.iter().filter_map(entry).collect();
    while let Some((path, entry)) = pending.pop() {
        // A submodule's commit, or a blob that a partial clone has not fetched.
        let Ok(object) = entry.to_object(&repo) else { continue };
        for child in object.as_tree().into_iter().flatten() {
            pending
                .push((path.join(&String::from_utf8_lossy(child.name_bytes())), child.to_owned()));
        }
        let text = object.as_blob().and_then(|blob| str::from_utf8(blob.content()).ok());
        texts.extend(text.map(|text| (path, text.to_owned())));
    }
    texts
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
    let output = command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_OPTIONAL_LOCKS", "0")
        .output()
        .context("cannot run git")?;
    if !output.status.success() {
        let verb = command.get_args().next().unwrap_or_default().to_string_lossy();
        bail!("git {verb} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
