//! The rules for touching a file, whichever tool or program does it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::{Call, Denial, Judged, Places, Verdict, secrets};
use crate::source::layout;
use crate::spec::config::TrustStop;

/// As many links as the kernel follows.
const MOST_LINKS: usize = 40;

pub(super) struct Findings {
    pub places: Places,
    level: TrustStop,
    /// The first thing that needs a yes. A refusal further on still wins.
    question: Option<Verdict>,
    /// The links that the command makes before it uses them.
    pub new_links: HashMap<PathBuf, PathBuf>,
    /// What each path looked at so far links to, since most of a command's paths share their folders.
    looked_at: RefCell<HashMap<OsString, Option<PathBuf>>>,
}

impl Findings {
    pub(super) fn new(places: Places, level: TrustStop) -> Self {
        Self {
            places,
            level,
            question: None,
            new_links: HashMap::new(),
            looked_at: RefCell::default(),
        }
    }

    pub(super) fn verdict(self, judged: Judged) -> Verdict {
        match judged {
            Err(Denial(reason)) => Verdict::Deny { reason },
            Ok(()) => {
                self.question.filter(|_| self.level != TrustStop::Autonomy).unwrap_or(Verdict::Pass)
            }
        }
    }

    /// Where `path` leads, also if that does not exist yet, which `canonicalize` cannot say.
    pub(super) fn real(&self, path: &Path) -> PathBuf {
        self.follow(path, &mut MOST_LINKS.clone())
    }

    fn target_of(&self, path: &Path) -> Option<PathBuf> {
        self.looked_at
            .borrow_mut()
            .entry(path.into())
            .or_insert_with(|| path.read_link().ok())
            .clone()
    }

    fn follow(&self, path: &Path, links_left: &mut usize) -> PathBuf {
        let mut real = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(part);
            if *links_left > 0
                && let Some(target) =
                    self.new_links.get(&real).cloned().or_else(|| self.target_of(&real))
            {
                *links_left -= 1;
                real = self.follow(&real.with_file_name(target), links_left);
            }
        }
        real
    }

    /// The entry that `path` names, which may be a link itself.
    pub(super) fn entry(&self, path: &Path) -> PathBuf {
        let enters = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !enters => self.real(parent).join(name),
            _ => self.real(path),
        }
    }

    /// The path as it is written, without links followed, and where it leads.
    fn names(&self, path: &Path) -> [PathBuf; 2] {
        [self.follow(path, &mut 0), self.real(path)]
    }

    fn shown<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(&self.places.top)
            .ok()
            .filter(|inside| *inside != "")
            .unwrap_or(path)
            .display()
    }

    fn refuse_if_setup(&self, names: &[PathBuf]) -> Judged {
        names
            .iter()
            .find(|name| self.places.is_setup(name))
            .map_or(Ok(()), |name| Err(self.denial(name)))
    }

    fn denial(&self, setup: &Path) -> Denial {
        Denial(format!(
            "this would change {}, a setup file that only a person may change; tell them what you need instead",
            self.shown(setup)
        ))
    }

    /// The content changes.
    pub(super) fn write(&mut self, path: &Path) -> Judged {
        self.refuse_if_setup(&self.names(path))?;
        // Making the first `.env`, from its example say, reaches no secret.
        if !secrets::is_dotenv(path) || path.exists() {
            self.reach(path);
        }
        Ok(())
    }

    /// The entry goes, with all that it holds. If it is a link, what it leads to stays.
    pub(super) fn remove(&mut self, path: &Path) -> Judged {
        let entry = self.entry(path);
        self.refuse_if_setup(&[self.follow(path, &mut 0), entry.clone()])?;
        self.reach(path);
        self.places.setup_under(&entry).first().map_or(Ok(()), |held| Err(self.denial(held)))
    }

    /// `to` gets all that `from` is or holds.
    pub(super) fn overlay(&mut self, from: &Path, to: &Path) -> Judged {
        self.write(to)?;
        let brought = super::SETUP.iter().flat_map(|name| {
            // A folder may bring the whole name, or the rest of one that `to` begins.
            std::iter::once(*name).chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]))
        });
        let brought = brought.filter(|rest| from.is_dir() && from.join(rest).exists());
        let (to, known) = (
            self.real(to),
            [self.places.top.as_path()].into_iter().chain(self.places.user_home.as_deref()),
        );
        // Into a fresh folder, such as a backup's, it changes nobody's setup.
        if !known.into_iter().any(|root| {
            to == root
                || to.parent() == Some(root)
                    && to.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        }) {
            return Ok(());
        }
        self.refuse_if_setup(&brought.map(|rest| to.join(rest)).collect::<Vec<_>>())
    }

    /// A program is handed the path.
    pub(super) fn reach(&mut self, path: &Path) {
        if self.level == TrustStop::Autonomy
            || matches!(self.question, Some(Verdict::Ask { outside: None, .. }))
        {
            return;
        }
        if let Some(secret) =
            self.names(path).iter().find(|name| secrets::is_secret(&self.places, name))
        {
            let reason = format!("this reaches {}, which holds secrets", self.shown(secret));
            self.question = Some(Verdict::Ask { reason, outside: None });
        }
    }

    /// A file tool reads or searches it.
    pub(super) fn open(&mut self, path: &Path, call: &Call) -> Judged {
        let (real, servers) =
            (self.real(path), self.places.home.root().join(layout::SHARED_SERVERS));
        let searches_servers = call.tool_name.eq_ignore_ascii_case("grep")
            && servers.starts_with(&real)
            && self.places.in_home(&real).is_some();
        if searches_servers
            || secrets::is_shared_servers(&self.places, &real)
            || real == self.real(&servers)
        {
            return Err(Denial("file tools cannot open the shared MCP servers; `dorkos mcp list` shows them without their secrets".into()));
        }
        self.reach(path);
        if self.question.is_none() && !self.places.is_own(&real, call.transcript_path.as_deref()) {
            let reason = format!("this reads {}, outside the agent's folders", real.display());
            self.question = Some(Verdict::Ask { reason, outside: Some(real) });
        }
        Ok(())
    }
}
