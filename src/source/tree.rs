//! Where files are read from: the disk, a commit, or git's index. Paths are always those of the working tree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use git2::{Oid, Repository};

use super::git::{self, Checkout};
use super::{RelPath, files};
use crate::settings::Environment;
use crate::spec::MAX_FILE_BYTES;

const FOLDER: i32 = 0o040_000;
const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Default)]
pub enum Tree {
    #[default]
    Disk,
    Git(Arc<Snapshot>),
    /// The disk, but for one file that is open in an editor.
    Edited(Arc<(PathBuf, String)>),
}

impl Tree {
    /// `None` if nothing is there. What git holds only a pointer to is `Unsupported`.
    pub fn text(&self, path: &Path) -> io::Result<Option<String>> {
        match self {
            Self::Git(snapshot) => snapshot.bytes(path)?.map(files::decode).transpose(),
            Self::Edited(file) if file.0 == path => Ok(Some(file.1.clone())),
            Self::Disk | Self::Edited(_) => files::read_text(path),
        }
    }

    pub fn names(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let on_disk = || {
            std::fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<io::Result<Vec<_>>>()
        };
        match self {
            Self::Disk => on_disk(),
            Self::Git(snapshot) => {
                let mut objects = snapshot.lock();
                let (place, entry) =
                    objects.find(snapshot.inside(folder)?)?.ok_or(ErrorKind::NotFound)?;
                Ok(objects.folder(&place, entry)?.keys().cloned().collect())
            }
            Self::Edited(file) => {
                let unsaved = file
                    .0
                    .strip_prefix(folder)
                    .ok()
                    .and_then(|below| below.iter().next())
                    .filter(|name| !folder.join(name).exists());
                Ok(on_disk()
                    .unwrap_or_default()
                    .into_iter()
                    .chain(unsaved.map(Into::into))
                    .collect())
            }
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        match self {
            Self::Git(_) => self.names(path).is_ok(),
            Self::Disk | Self::Edited(_) => path.is_dir(),
        }
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Self::Git(snapshot) = self { Some(snapshot) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    /// Absent for a folder of the index.
    id: Option<Oid>,
    mode: i32,
}

type Folder = BTreeMap<OsString, Entry>;

/// The files of one commit, or of the index.
pub struct Snapshot {
    /// Empty for the index.
    pub commit: String,
    top: PathBuf,
    objects: Mutex<Objects>,
}

struct Objects {
    repo: Repository,
    root: Entry,
    /// libgit2 would unpack a large folder again for each file in it.
    folders: HashMap<PathBuf, Arc<Folder>>,
    /// The links that have been read through, here or in the commits before.
    links: BTreeSet<PathBuf>,
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.commit)
    }
}

fn not_in_git(what: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, format!("{what}, which a commit does not hold"))
}

impl Snapshot {
    pub fn of_commit(checkout: &Checkout, commit: &str) -> Result<Self> {
        let repo = checkout.repository()?;
        let root = repo
            .revparse_single(commit)
            .and_then(|found| found.peel_to_tree())
            .map(|tree| tree.id());
        let root = root.with_context(|| format!("cannot read commit {}", git::short(commit)))?;
        Ok(Self::new(checkout, commit, repo, Some(root), HashMap::new()))
    }

    /// What is staged. It asks `git`, since libgit2 cannot read a sparse or a split index.
    pub fn of_index(env: &Environment, checkout: &Checkout) -> Result<Self> {
        let mut command = git::command(env, &checkout.top, ["ls-files", "--stage", "-z"])?;
        // During `git commit -a`, a hook is given an index of its own.
        command.envs(
            env.get("GIT_INDEX_FILE").map(|index| ("GIT_INDEX_FILE", checkout.top.join(index))),
        );
        let (repo, mut folders) = (
            checkout.repository()?,
            HashMap::<PathBuf, Folder>::from([(PathBuf::new(), Folder::new())]),
        );
        for line in git::output(command, git::PATIENCE)?.split_terminator('\0') {
            let parsed = line.split_once('\t').and_then(|(about, path)| {
                Some((about.split(' ').collect::<Vec<_>>().try_into().ok()?, Path::new(path)))
            });
            let ([mode, id, _stage], path): ([&str; 3], _) =
                parsed.context("git listed its index in an unknown form")?;
            let mut entry = Entry {
                id: Some(Oid::from_str_ext(id, repo.object_format())?),
                mode: i32::from_str_radix(mode, 8)?,
            };
            for (folder, name) in
                path.ancestors().filter_map(|place| place.parent().zip(place.file_name()))
            {
                if folders.entry(folder.into()).or_default().insert(name.into(), entry).is_some() {
                    break;
                }
                entry = Entry { id: None, mode: FOLDER };
            }
        }
        Ok(Self::new(
            checkout,
            "",
            repo,
            None,
            folders.into_iter().map(|(path, folder)| (path, folder.into())).collect(),
        ))
    }

    fn new(
        checkout: &Checkout,
        commit: &str,
        repo: Repository,
        root: Option<Oid>,
        folders: HashMap<PathBuf, Arc<Folder>>,
    ) -> Self {
        let objects = Objects {
            repo,
            root: Entry { id: root, mode: FOLDER },
            folders,
            links: BTreeSet::new(),
        };
        Self { commit: commit.into(), top: checkout.top.clone(), objects: objects.into() }
    }

    fn lock(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn inside<'a>(&self, path: &'a Path) -> io::Result<&'a Path> {
        path.strip_prefix(&self.top).map_err(|_| ErrorKind::NotFound.into())
    }

    fn bytes(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let mut objects = self.lock();
        match objects.find(self.inside(path)?)? {
            Some((_, entry)) => objects.blob(entry).map(Some),
            None => Ok(None),
        }
    }

    /// The folders of the index that hold a `.dork` or an `.agents`.
    pub fn staged_projects(&self) -> Vec<PathBuf> {
        let objects = self.lock();
        let projects = objects.folders.iter().filter(|(_, folder)| {
            [".dork", ".agents"].iter().any(|name| folder.contains_key(OsStr::new(name)))
        });
        let is_outermost = |place: &&PathBuf| !place.iter().any(|name| name == ".dork");
        let mut roots: Vec<PathBuf> = projects
            .map(|(place, _)| place)
            .filter(is_outermost)
            .map(|place| self.top.iter().chain(place).collect())
            .collect();
        roots.sort();
        roots
    }

    /// The links below `root` at places that `matter`.
    pub fn links_in(
        &self,
        root: &Path,
        matters: &dyn Fn(&RelPath) -> bool,
    ) -> io::Result<Vec<RelPath>> {
        let (mut objects, mut links) = (self.lock(), Vec::new());
        let mut pending = Vec::from_iter(
            objects
                .find(self.inside(root)?)?
                .map(|(path, entry)| (RelPath::default(), path, entry)),
        );
        while let Some((place, path, entry)) = pending.pop() {
            for (name, entry) in objects.folder(&path, entry)?.iter() {
                match (place.join(&name.to_string_lossy()), entry.mode) {
                    (place, LINK) if matters(&place) => links.push(place),
                    // Links are made of whole skills, seldom of one file in one, and there are thousands of skills.
                    (place, FOLDER) if matters(&place) && !path.ends_with("skills") => {
                        pending.push((place, path.join(name), *entry))
                    }
                    _ => {}
                }
            }
        }
        Ok(links)
    }

    /// The places below `root` that `matter`, and that may read otherwise here than they did in
    /// `earlier`. Folders that are the same in both are never opened.
    pub fn changes_since(
        &self,
        earlier: &Self,
        root: &Path,
        matters: &dyn Fn(&RelPath) -> bool,
    ) -> io::Result<Vec<RelPath>> {
        let (mut new, mut old) = (self.lock(), earlier.lock());
        let start = self.inside(root)?;
        let roots = new.find(start)?.zip(old.find(start)?);
        let (mut pending, mut changed) = (
            Vec::from_iter(roots.map(|(new, old)| (RelPath::default(), [new.1, old.1]))),
            Vec::new(),
        );
        changed.extend(pending.is_empty().then(RelPath::default));
        while let Some((place, [now, then])) = pending.pop() {
            let path: PathBuf = start.iter().chain(place.as_ref()).collect();
            let (now, then) = (new.folder(&path, now)?, old.folder(&path, then)?);
            for name in now
                .keys()
                .chain(then.keys().filter(|name| !now.contains_key(*name)))
                .filter(|name| now.get(*name) != then.get(*name))
            {
                let place = place.join(&name.to_string_lossy());
                match now.get(name).zip(then.get(name)) {
                    _ if !matters(&place) => {}
                    Some((now, then)) if now.mode == FOLDER && then.mode == FOLDER => {
                        pending.push((place, [*now, *then]))
                    }
                    _ => changed.push(place),
                }
            }
        }
        // A link may be the same, and lead to other content.
        new.links.extend(old.links.iter().cloned());
        let linked = old
            .links
            .iter()
            .filter_map(|link| Some(RelPath::new(link.strip_prefix(start).ok()?.to_str()?)));
        Ok(RelPath::outermost(changed.into_iter().chain(linked.filter(matters))))
    }
}

impl Objects {
    fn folder(&mut self, path: &Path, entry: Entry) -> io::Result<Arc<Folder>> {
        if let Some(known) = self.folders.get(path) {
            return Ok(known.clone());
        }
        let id = match entry {
            Entry { mode: SUBMODULE, .. } => return Err(not_in_git("it lies in a submodule")),
            Entry { mode: FOLDER, id: Some(id) } => id,
            _ => return Err(ErrorKind::NotADirectory.into()),
        };
        let tree = self.repo.find_tree(id).map_err(io::Error::other)?;
        let named = |entry: git2::TreeEntry<'_>| {
            (
                OsStr::from_bytes(entry.name_bytes()).into(),
                Entry { id: Some(entry.id()), mode: entry.filemode() },
            )
        };
        let folder = Arc::new(tree.iter().map(named).collect::<Folder>());
        self.folders.insert(path.into(), folder.clone());
        Ok(folder)
    }

    fn blob(&self, entry: Entry) -> io::Result<Vec<u8>> {
        let id = entry
            .id
            .filter(|_| ![FOLDER, SUBMODULE].contains(&entry.mode))
            .ok_or(io::Error::other("it is not an ordinary file"))?;
        let (size, _) = self
            .repo
            .odb()
            .and_then(|objects| objects.read_header(id))
            .map_err(io::Error::other)?;
        files::check_size(size as u64, MAX_FILE_BYTES)?;
        Ok(self.repo.find_blob(id).map_err(io::Error::other)?.content().into())
    }

    /// Where `path` leads, with links followed, and what is there.
    fn find(&mut self, path: &Path) -> io::Result<Option<(PathBuf, Entry)>> {
        let (mut ahead, mut trail, mut here, mut links) =
            (path.to_owned(), vec![self.root], PathBuf::new(), 0);
        loop {
            let mut parts = ahead.components();
            let (part, entry) = (parts.next(), trail[trail.len() - 1]);
            let mut rest = parts.as_path().to_owned();
            match part {
                None => return Ok(Some((here, entry))),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) if here.pop() => drop(trail.pop()),
                Some(Component::Normal(name)) => {
                    match self.folder(&here, entry).map(|folder| folder.get(name).copied()) {
                        Ok(Some(link @ Entry { mode: LINK, .. })) if links < MOST_LINKS => {
                            links += 1;
                            self.links.insert(here.join(name));
                            rest = Path::new(OsStr::from_bytes(&self.blob(link)?))
                                .iter()
                                .chain(&rest)
                                .collect();
                        }
                        Ok(Some(Entry { mode: LINK, .. })) => {
                            return Err(io::Error::other("its links go round in a circle"));
                        }
                        Ok(Some(next)) => {
                            here.push(name);
                            trail.push(next);
                        }
                        Err(error) if !files::is_absent(&error) => return Err(error),
                        _ => return Ok(None),
                    }
                }
                Some(_) => return Err(not_in_git("it is a link out of the repository")),
            }
            ahead = rest;
        }
    }
}
