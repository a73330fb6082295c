//! A room's files: one git repository, and a copy of it for each agent to work in.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, anyhow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::edit::Editor;
use super::{CONVENTIONS, Room, posts};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::mesh::Member;
use crate::policy::{Actor, Operation};
use crate::source::files::{self, Mode};
use crate::source::git;
use crate::store::Store;
use crate::text::{Digest, slug};

pub(super) const RECORD: &str = "room-repo.json";
pub(super) const MAIN: &str = "refs/heads/main";

/// As they stood when the files were set up, so that a later setting never makes a room's files illegal.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caps {
    pub max_file_bytes: u64,
    pub max_repo_bytes: u64,
}

#[derive(Deserialize)]
struct Record {
    mode: String,
    caps: Caps,
}

pub struct Files<'a> {
    pub(super) ctx: &'a Context,
    pub(super) room: &'a Room,
    pub caps: Caps,
}

/// One agent's copy.
pub(super) struct Copy<'a> {
    files: &'a Files<'a>,
    slug: String,
    pub folder: PathBuf,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Where the person edits and commits.
    pub repo: PathBuf,
    pub commit: String,
    pub caps: Caps,
    /// The first of the files on `main`.
    pub files: Vec<String>,
    pub copies: Vec<CopyState>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopyState {
    /// The member whose it is.
    pub agent: Option<String>,
    pub path: PathBuf,
    pub is_clean: bool,
    pub is_merged: bool,
}

impl CopyState {
    pub fn in_words(&self) -> &'static str {
        match (self.is_clean, self.is_merged) {
            (false, _) => "has unsaved work",
            (true, false) => "has work to merge",
            (true, true) => "merged",
        }
    }
}

/// Runs no hook or other program, since agents write what is in these folders.
fn git_in(
    ctx: &Context,
    git_dir: &Path,
    folder: &Path,
    author: &str,
    args: &[&str],
) -> Result<String> {
    let mut command = git::command(ctx.env(), folder, args)?;
    // A copy's own `.git` file is the agent's to rewrite, so it is never gone by.
    command
        .env("GIT_DIR", git_dir)
        .env("GIT_WORK_TREE", folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    let settings = [
        ("core.hooksPath", "/dev/null"),
        ("core.fsmonitor", "false"),
        ("user.name", author),
        ("user.email", "dorkos@localhost"),
    ];
    git::configure(&mut command, ctx.env(), &settings);
    git::output(command, git::PATIENCE)
}

impl<'a> Files<'a> {
    pub fn exist(room: &Room) -> bool {
        room.folder.join(RECORD).exists()
    }

    pub fn of(ctx: &'a Context, room: &'a Room) -> Result<Option<Self>> {
        let path = room.folder.join(RECORD);
        let Some(text) = files::read_text(&path)? else { return Ok(None) };
        let record: Record = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} does not load", path.display()))?;
        if record.mode != "owned" {
            refuse!(
                "{} has the mode `{}`, and only `owned` files can be used",
                path.display(),
                record.mode
            );
        }
        Ok(Some(Self { ctx, room, caps: record.caps }))
    }

    /// Those of a room whose files may be worked on.
    pub fn require(ctx: &'a Context, room: &'a Room) -> Result<Self> {
        require_enabled(ctx)?;
        match Self::of(ctx, room)? {
            Some(files) => Ok(files),
            None => refuse!(
                "#{0} has no files; the person can run `dorkos room files init {0}`",
                room.name
            ),
        }
    }

    /// ROOM.md moves into the repository. The record comes last, so that a start which was cut off is simply made again.
    pub fn set_up(ctx: &'a Context, store: &Store, actor: Actor, room: &'a Room) -> Result<Self> {
        actor.require(Operation::ChangeTeam)?;
        require_enabled(ctx)?;
        if Self::exist(room) {
            refuse!("#{} has files already", room.name);
        }
        let settings = &ctx.config().rooms.repo;
        let new = Self {
            ctx,
            room,
            caps: Caps {
                max_file_bytes: settings.max_file_bytes,
                max_repo_bytes: settings.max_repo_bytes,
            },
        };
        let (repo, conventions) =
            (ctx.home.private_folder(new.repo())?, room.folder.join(CONVENTIONS));
        git::run(ctx.env(), &repo, ["init", "--initial-branch=main", "--template="])?;
        let written = files::read_text(&conventions)?;
        written
            .as_deref()
            .map_or(Ok(false), |text| files::write(&repo.join(CONVENTIONS), Mode::Shared, text))?;
        new.git(&["add", "--all"])?;
        new.git(&[
            "commit",
            "--allow-empty",
            "--message",
            &format!("Set up the files of #{}", room.name),
        ])?;
        let record = json!({"roomId": room.name, "mode": "owned", "createdAt": ctx.now(), "createdBy": "dorkos", "defaultBranch": "main", "caps": new.caps});
        files::write(&room.folder.join(RECORD), Mode::Private, &format!("{record:#}\n"))?;
        files::remove_tree(&conventions)?;
        Editor { ctx, store, actor, seen: None }.audit(&room.name, "set its files up")?;
        Ok(new)
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.ctx.now().as_duration().unsigned_abs()
    }

    pub fn repo(&self) -> PathBuf {
        self.room.folder.join("repo")
    }

    pub(super) fn git(&self, args: &[&str]) -> Result<String> {
        git_in(self.ctx, &self.repo().join(".git"), &self.repo(), "dorkos", args)
    }

    pub(super) fn checkout(&self) -> Result<git::Checkout> {
        let found = git::Checkout::of(&self.repo())?
            .filter(|checkout| checkout.top == files::resolve(&self.repo()));
        found.with_context(|| format!("{} is no git repository", self.repo().display()))
    }

    pub(super) fn tip(&self) -> Result<String> {
        self.checkout()?
            .resolve(MAIN)
            .with_context(|| format!("{} has no branch main", self.repo().display()))
    }

    /// From the commit, whatever is lying in the checkout.
    pub(super) fn conventions(&self) -> Result<(String, String)> {
        let (checkout, tip) = (self.checkout()?, self.tip()?);
        let tree =
            crate::source::Tree::Git(crate::source::Snapshot::of_commit(&checkout, &tip)?.into());
        Ok((tree.text(&checkout.top.join(CONVENTIONS))?.unwrap_or_default(), tip))
    }

    /// Whatever changes the repository or the list of its copies holds this.
    pub(super) fn lock(&self) -> Result<File> {
        let (lock, since) = (File::create(self.room.folder.join("merge.lock"))?, Instant::now());
        while lock.try_lock().is_err() {
            if since.elapsed()
                > Duration::from_millis(self.ctx.config().rooms.repo.merge_queue_wait_ms.into())
            {
                refuse!(
                    "MERGE_QUEUE_TIMEOUT: other merges kept the room's files busy (rooms.repo.mergeQueueWaitMs); try again"
                );
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(lock)
    }

    fn copy(&self, slug: String) -> Copy<'_> {
        Copy { files: self, folder: self.room.folder.join("worktrees").join(&slug), slug }
    }

    /// The one that it has, under whichever name the agent had then, or the one that it would get.
    pub(super) fn copy_of(&self, agent: &Member) -> Copy<'_> {
        let mark = mark_of(agent);
        let name = slug(&agent.handle[..agent.handle.len().min(40)]);
        self.copies()
            .into_iter()
            .find(|copy| copy.slug.ends_with(&mark))
            .unwrap_or_else(|| self.copy(name + &mark))
    }

    fn copies(&self) -> Vec<Copy<'_>> {
        let folders =
            std::fs::read_dir(self.room.folder.join("worktrees")).into_iter().flatten().flatten();
        let mut copies: Vec<_> = folders
            .filter_map(|folder| folder.file_name().into_string().ok())
            .map(|slug| self.copy(slug))
            .collect();
        copies.retain(|copy| copy.git_dir().is_dir());
        copies.sort_by(|a, b| a.slug.cmp(&b.slug));
        copies
    }

    /// The agent's copy, made if need be, and brought up to `main` if it holds no work of its own.
    pub(super) fn copy_for(&self, agent: &Member) -> Result<PathBuf> {
        let (_turn, copy) = (self.lock()?, self.copy_of(agent));
        if !copy.folder.exists() {
            self.git(&["worktree", "prune"])?;
            let (place, branch) = (copy.folder.to_string_lossy(), copy.branch());
            let start: &[&str] =
                if copy.tip()?.is_some() { &[&branch] } else { &["-b", &branch, MAIN] };
            self.git(&[&["worktree", "add", &place], start].concat())?;
        }
        if copy.tip()? != Some(self.tip()?) && copy.is_merged()? && copy.is_clean()? {
            copy.git("dorkos", &["merge", "--ff-only", MAIN])?;
        }
        File::open(&copy.folder)?.set_modified(self.now())?;
        Ok(copy.folder)
    }

    pub fn overview(&self) -> Result<Overview> {
        let state = |copy: &Copy<'_>| {
            let seat =
                self.room.seats.iter().find(|seat| copy.slug.ends_with(&mark_of(&seat.member)));
            Ok(CopyState {
                agent: seat.map(|seat| seat.member.handle.clone()),
                path: copy.folder.clone(),
                is_clean: copy.is_clean()?,
                is_merged: copy.is_merged()?,
            })
        };
        Ok(Overview {
            repo: self.repo(),
            commit: self.tip()?,
            caps: self.caps,
            files: self
                .git(&["ls-tree", "-r", "-z", "--name-only", MAIN])?
                .split_terminator('\0')
                .take(200)
                .map(Into::into)
                .collect(),
            copies: self.copies().iter().map(state).collect::<Result<_>>()?,
        })
    }

    /// Removes the copies that have long been idle and hold nothing that `main` lacks, ignored files included.
    fn tidy(&self, store: &Store) -> Result<()> {
        let longest =
            Duration::from_hours(24 * u64::from(self.ctx.config().rooms.repo.worktree_reap_days));
        let is_idle = |copy: &Copy<'_>| {
            copy.folder
                .metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|at| at + longest < self.now())
        };
        for copy in self.copies().iter().filter(|copy| is_idle(copy)) {
            let _turn = self.lock()?;
            let is_spare = copy.is_merged()?
                && copy.git("dorkos", &["status", "--porcelain", "--ignored"])?.is_empty();
            if is_spare && is_idle(copy) && posts::at_work(store, self.room)?.is_empty() {
                files::remove_tree(&copy.folder)?;
                self.git(&["worktree", "prune"])?;
                self.git(&["branch", "-D", &copy.branch()])?;
                tracing::info!("#{}: removed the idle copy {}", self.room.name, copy.slug);
            }
        }
        Ok(())
    }
}

/// The end of the name of an agent's copy.
fn mark_of(agent: &Member) -> String {
    format!("-{}", Digest::of(agent.path.as_os_str().as_encoded_bytes()).short())
}

fn require_enabled(ctx: &Context) -> Result<()> {
    if !ctx.config().rooms.repo.enabled {
        refuse!("rooms have no files while rooms.repo.enabled is false");
    }
    Ok(())
}

/// One room's fault stops no other's.
pub fn tidy(ctx: &Context, store: &Store) {
    for name in super::names(ctx)
        .into_iter()
        .filter(|name| super::folder_of(ctx, name).join("worktrees").exists())
    {
        if let Err(error) = Room::open(ctx, &name)
            .and_then(|room| Files::of(ctx, &room)?.map_or(Ok(()), |files| files.tidy(store)))
        {
            tracing::warn!("#{name}: its idle copies are not tidied: {error:#}");
        }
    }
}

impl Copy<'_> {
    fn git_dir(&self) -> PathBuf {
        self.files.repo().join(".git/worktrees").join(&self.slug)
    }

    pub(super) fn git(&self, author: &str, args: &[&str]) -> Result<String> {
        git_in(self.files.ctx, &self.git_dir(), &self.folder, author, args)
    }

    fn branch(&self) -> String {
        format!("room/{}", self.slug)
    }

    pub(super) fn tip(&self) -> Result<Option<String>> {
        Ok(self.files.checkout()?.resolve(&format!("refs/heads/{}", self.branch())))
    }

    /// One that is in the middle of a merge, or has left its branch, is not.
    pub(super) fn is_clean(&self) -> Result<bool> {
        let head = files::read_text(&self.git_dir().join("HEAD"))?
            .ok_or_else(|| anyhow!("{} is no copy of the room's files", self.folder.display()))?;
        let is_on_branch =
            head.trim() == format!("ref: refs/heads/{}", self.branch()) && !self.is_merging();
        Ok(is_on_branch
            && self
                .git("dorkos", &["status", "--porcelain", "--ignore-submodules=dirty"])?
                .is_empty())
    }

    pub(super) fn is_merging(&self) -> bool {
        self.git_dir().join("MERGE_HEAD").exists()
    }

    fn is_merged(&self) -> Result<bool> {
        let (checkout, main) = (self.files.checkout()?, self.files.tip()?);
        Ok(self.tip()?.is_some_and(|tip| checkout.is_ancestor(&tip, &main)))
    }
}
