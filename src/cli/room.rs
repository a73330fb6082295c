//! `room`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use serde_json::json;

use super::output::{self, BOLD, DIM, Output, WAITING, plain};
use super::{Exit, Session};
use crate::agent::uploads;
use crate::context::Context;
use crate::daemon::control::Request;
use crate::policy::Operation;
use crate::rooms::edit::Editor;
use crate::rooms::files::Files;
use crate::rooms::posts::{self, Author, Post, PostKind};
use crate::rooms::{self, Listed, Room};
use crate::source::git;
use crate::spec::room::{Mode, RoomKind};
use crate::store::Store;
use crate::text::{count, one_line};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the rooms, with their members
    List,
    /// Write a new room's file
    Create {
        name: String,
        /// An agent, with its mode if not the usual: always, engaged, direct-only, mention-only or silent
        #[arg(long = "member", short, value_name = "AGENT[=MODE]", value_parser = member)]
        members: Vec<(String, Option<Mode>)>,
        #[arg(long, default_value = "")]
        description: String,
        /// Make it a direct conversation, where your every post is answered
        #[arg(long)]
        dm: bool,
    },
    /// Add an agent to a room, change its mode, or take it out
    Member {
        name: String,
        #[arg(value_name = "AGENT[=MODE]", value_parser = member)]
        agent: (String, Option<Mode>),
        #[arg(long)]
        remove: bool,
    },
    /// Say something; mention an agent as @NAME, or every member as @all
    Post {
        name: String,
        #[arg(required = true)]
        text: Vec<String>,
        #[arg(long, value_name = "FILE")]
        attach: Vec<PathBuf>,
        /// Show the answers as they come, until the room is quiet or rooms.replyWaitMinutes have passed
        #[arg(long, short)]
        wait: bool,
    },
    /// Show the latest posts
    Read {
        name: String,
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
        /// Keep showing new ones
        #[arg(long, short, conflicts_with = "json")]
        follow: bool,
    },
    /// Print every post, as Markdown or JSON
    Export { name: String },
    /// Give a room files that its agents work on together
    #[command(subcommand)]
    Files(FilesCommand),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum FilesCommand {
    /// Make the room's repository, and move ROOM.md into it
    Init { name: String },
    /// Show the files, and each agent's copy
    Status { name: String },
    /// Merge what an agent has saved in its copy
    Merge { name: String, agent: String },
}

impl Command {
    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::List
            | Self::Read { .. }
            | Self::Export { .. }
            | Self::Files(FilesCommand::Status { .. }) => Operation::Read,
            Self::Post { attach, .. } if !attach.is_empty() => Operation::Attach,
            Self::Post { .. } => Operation::Post,
            Self::Create { .. }
            | Self::Member { .. }
            | Self::Files(FilesCommand::Init { .. } | FilesCommand::Merge { .. }) => {
                Operation::ChangeTeam
            }
        }
    }
}

fn member(text: &str) -> Result<(String, Option<Mode>), String> {
    let (agent, mode) =
        text.split_once('=').map_or((text, None), |(agent, mode)| (agent, Some(mode)));
    Ok((agent.into(), mode.map(str::parse).transpose()?))
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let (ctx, actor) = (session.ctx()?, session.actor);
    ctx.settings.require_valid()?;
    crate::agent::ensure_dorkbot(ctx)?;
    let store = &Store::open(ctx)?;
    super::note_presence(session, out, store);
    let author =
        || Author::of(ctx, store, actor, session.project()?.as_ref().map(|project| project.root()));
    let open = |name: &str| {
        Room::open(ctx, name).and_then(|room| author()?.seat_in(&room).map(drop).map(|()| room))
    };
    let editor = Editor { ctx, store, actor, seen: None };
    match command {
        Command::List => list(out, &rooms::list(ctx, store, author()?.folder())?),
        Command::Create { name, members, description, dm } => {
            let room = editor.create(
                &name,
                &description,
                if dm { RoomKind::Dm } else { RoomKind::Channel },
                &members,
            )?;
            out.answer(&Listed::of(ctx, store, &room)?, |out| {
                out.line(format_args!(
                    "Created #{0}, in {1}. Its conventions go in ROOM.md there.",
                    room.name,
                    out.path(&room.folder)
                ));
            });
        }
        Command::Member { name, agent: (agent, mode), remove } => {
            let room = open(&name)?;
            editor.set_member(&room, &agent, (!remove).then_some(mode))?;
            if room.has_every_agent() {
                out.warning(rooms::NOW_LISTED);
            }
            list(out, &[Listed::of(ctx, store, &open(&name)?)?]);
        }
        Command::Post { name, text, attach, wait } => {
            let room = open(&name)?;
            let attached = attach_all(session, &room, &attach)?;
            let posted = posts::post(ctx, store, &room, &author()?, &text.join(" "), &attached)?;
            let is_answered = !posted.reached.is_empty() && session.daemon().is_some();
            if is_answered {
                session.tell_daemon(Request::Queued)?;
            }
            if !out.is_json() {
                tell_reach(out, &room, &posted, is_answered);
            }
            let patience = Duration::from_mins(ctx.config().rooms.reply_wait_minutes.into());
            let answers = if wait && is_answered {
                follow(out, store, &room, posted.id, Some(patience))?
            } else {
                Vec::new()
            };
            out.answer(&json!({"id": posted.id, "reached": posted.reached, "held": posted.held, "answers": answers}), |_| {});
        }
        Command::Read { name, limit, follow: keeps_on } => {
            let room = open(&name)?;
            let posts = posts::latest(store, &room.name, None, limit.max(1))?;
            out.answer(&posts, |out| posts.iter().for_each(|post| show(out, &room, post)));
            match posts.last() {
                last if keeps_on => {
                    drop(follow(out, store, &room, last.map_or(0, |last| last.id), None)?)
                }
                None if !out.is_json() => out.line(format_args!(
                    "Nothing has been said yet. Try `dorkos room post {} TEXT`.",
                    room.name
                )),
                _ => {}
            }
        }
        Command::Export { name } => export(out, store, &open(&name)?)?,
        Command::Files(command) => files(session, out, (ctx, store), command, open)?,
    }
    Ok(Exit::Fine)
}

fn list(out: &mut Output, rooms: &[Listed]) {
    let row = |room: &Listed| {
        let members = room
            .members
            .iter()
            .map(|seat| format!("{} ({})", seat.member.handle, seat.mode))
            .collect::<Vec<_>>()
            .join(", ");
        let last =
            room.last_post.as_ref().map(|post| output::local_time(post.at)).unwrap_or_default();
        vec![
            plain(format_args!("#{}", room.name)),
            plain(one_line(&members, 100)),
            plain(last),
            plain(room.problem.as_ref().unwrap_or(&room.description)),
        ]
    };
    out.answer(&rooms, |out| {
        out.table(&["ROOM", "MEMBERS", "LAST POST", "NOTE"], rooms.iter().map(row))
    });
}

/// Every file is checked before any is kept.
fn attach_all(session: &Session, room: &Room, paths: &[PathBuf]) -> Result<Vec<String>> {
    let ctx = session.ctx()?;
    uploads::check_count(ctx, paths.len())?;
    let read = |path: &PathBuf| {
        let media_type =
            mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
        uploads::check(ctx, media_type, path.metadata()?.len())?;
        let content = crate::source::files::read_bytes(path, u64::MAX)?.unwrap_or_default();
        anyhow::Ok((
            path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            media_type,
            content,
        ))
    };
    let files = paths
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot attach {}", path.display())))
        .collect::<Result<Vec<_>>>()?;
    files
        .iter()
        .map(|(name, media_type, content)| {
            rooms::attach(ctx, session.actor, room, (name, media_type), content)
        })
        .collect()
}

fn tell_reach(out: &mut Output, room: &Room, posted: &posts::Posted, is_answered: bool) {
    let reached =
        posted.reached.iter().map(|handle| format!("@{handle}")).collect::<Vec<_>>().join(", ");
    out.line(match () {
        () if is_answered => format!("Posted, for {reached}."),
        () if !reached.is_empty() => format!(
            "Posted, for {reached}. No agent answers until the daemon runs; start it with `dorkos`."
        ),
        () => "Posted.".into(),
    });
    posted.held.iter().chain(&posted.advice(room)).for_each(|why| out.styled(WAITING, why));
}

fn show(out: &mut Output, room: &Room, post: &Post) {
    let at = output::local_time(post.at);
    match post.kind {
        PostKind::Notice => out.styled(DIM, format_args!("· {}", post.text)),
        kind => {
            out.styled(
                BOLD,
                format_args!(
                    "{}{}  {at}",
                    if kind == PostKind::Agent { "@" } else { "" },
                    post.author
                ),
            );
            // Indented, so that no text can pass for another post's head.
            post.text.lines().for_each(|line| out.line(format_args!("  {line}")));
            post.attachments.iter().for_each(|name| {
                out.styled(DIM, format_args!("  {}", room.attachments().join(name).display()))
            });
        }
    }
}

/// With `patience`, only until the room is quiet, and then returns what came.
fn follow(
    out: &mut Output,
    store: &Store,
    room: &Room,
    mut after: i64,
    patience: Option<Duration>,
) -> Result<Vec<Post>> {
    let (since, mut all) = (Instant::now(), Vec::new());
    loop {
        let is_quiet = posts::at_work(store, room)?.is_empty();
        for post in posts::after(store, &room.name, after)? {
            after = post.id;
            if out.is_json() { all.push(post) } else { show(out, room, &post) }
        }
        out.flush();
        match patience {
            Some(_) if is_quiet => return Ok(all),
            Some(patience) if since.elapsed() > patience => {
                out.warning(format_args!(
                    "not every agent has answered; `dorkos room read {} -f` goes on waiting",
                    room.name
                ));
                return Ok(all);
            }
            _ if out.is_closed() => return Ok(all),
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn export(out: &mut Output, store: &Store, room: &Room) -> Result<()> {
    let posts = posts::after(store, &room.name, 0)?;
    out.answer(&posts, |out| {
        out.line(format_args!("# #{}", room.name));
        for post in &posts {
            out.line(format_args!("\n## {} ({}), {:.0}\n", post.author, post.kind, post.at));
            post.text.lines().for_each(|line| out.line(format!("> {line}").trim_end()));
            post.attachments
                .iter()
                .for_each(|name| out.line(format_args!("\nAttached: attachments/{name}")));
        }
    });
    Ok(())
}

fn files(
    session: &Session,
    out: &mut Output,
    (ctx, store): (&Context, &Store),
    command: FilesCommand,
    open: impl Fn(&str) -> Result<Room>,
) -> Result<()> {
    let (FilesCommand::Init { name }
    | FilesCommand::Status { name }
    | FilesCommand::Merge { name, .. }) = &command;
    let room = open(name)?;
    let files = if matches!(command, FilesCommand::Init { .. }) {
        Files::set_up(ctx, store, session.actor, &room)?
    } else {
        Files::require(ctx, &room)?
    };
    if let FilesCommand::Merge { agent, .. } = &command {
        files.merge(store, crate::mesh::Roster::load(ctx).named(agent)?, "")?;
    }
    let overview = files.overview()?;
    out.answer(&overview, |out| {
        out.line(format_args!(
            "The files of #{} are in {}, at {}. Edit and commit there.",
            room.name,
            out.path(&overview.repo),
            git::short(&overview.commit)
        ));
        out.styled(
            DIM,
            format_args!(
                "{}; at most {} bytes each, and {} in all.",
                count(overview.files.len(), "file"),
                overview.caps.max_file_bytes,
                overview.caps.max_repo_bytes
            ),
        );
        overview.copies.iter().for_each(|copy| {
            out.line(format_args!("{}: {}", out.path(&copy.path), copy.in_words()))
        });
    });
    Ok(())
}
