//! What the doors hand to everything below them: the home folder, the settings and the time.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use crate::settings::{Environment, Settings};
use crate::source::Scope;
use crate::spec::config::{Config, ProjectEntry};
use crate::text;

#[derive(Clone)]
pub struct Context {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub clock: Clock,
    /// Our own binary, which agents start for `dorkos mcp`.
    pub program: Arc<Path>,
    /// Whether nobody is at a terminal to see what happens.
    pub is_daemon: bool,
}

impl Context {
    pub fn config(&self) -> &Config {
        &self.settings.config
    }

    pub fn env(&self) -> &Environment {
        &self.settings.env
    }

    /// With the settings as their files have them now.
    pub fn reloaded(&self) -> Result<Self> {
        Ok(Self {
            settings: Settings::load(&self.home, self.settings.inputs.clone())?.into(),
            ..self.clone()
        })
    }

    pub fn now(&self) -> Timestamp {
        (self.clock.0)()
    }
}

/// Where one operation saves the person's files before it replaces them. Made on first use.
pub struct Backups {
    home: Home,
    folder: String,
}

impl Backups {
    pub fn new(home: &Home, now: Timestamp, operation: &str) -> Self {
        Self {
            home: home.clone(),
            folder: format!("backups/{operation}-{}", now.strftime("%Y%m%d-%H%M%S%.3f")),
        }
    }

    /// Copies `path` to `name` in the backup, and returns where it went.
    pub fn save(&self, path: &Path, name: impl AsRef<Path>) -> Result<PathBuf> {
        let copy = self.home.private_folder(&self.folder)?.join(name);
        // A link to a file is saved as that file, since the file is what gets written.
        let original =
            if path.is_file() { crate::source::files::resolve(path) } else { path.to_owned() };
        crate::source::files::copy_tree(&original, &copy)
            .with_context(|| format!("cannot back up {}", path.display()))?;
        Ok(copy)
    }

    /// The folder, if anything was saved.
    pub fn used(&self) -> Option<PathBuf> {
        Some(self.home.root().join(&self.folder)).filter(|folder| folder.exists())
    }
}

#[derive(Clone)]
pub struct Clock(pub Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self(Arc::new(Timestamp::now))
    }
}

/// `$DORK_HOME`, else `~/.dork`.
#[derive(Debug, Clone)]
pub struct Home(Arc<Path>);

impl Home {
    pub fn locate(env: &Environment) -> Result<Self> {
        let named = env.get("DORK_HOME").map(|path| env.expand(Path::new(path)));
        let path = named.or(env.user_home().map(|home| home.join(".dork")));
        let path = std::path::absolute(path.context("neither DORK_HOME nor HOME is set")?)?;
        // Approvals are stored by path, so it must read the same before the folder exists and after.
        Ok(Self(crate::source::files::resolve(&path).into()))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn scope(&self) -> Scope {
        Scope::home(&self.0)
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.json")
    }

    /// Where we keep a checkout of a project that is given by URL. It ends in the repository's name.
    pub fn checkout_of(&self, entry: &ProjectEntry) -> Option<PathBuf> {
        let url = entry.url.as_deref()?;
        let last = url
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next();
        let name = last.map(text::slug).filter(|name| !name.is_empty()).unwrap_or("project".into());
        let digest = text::Digest::of(format!(
            "{url}\n{}",
            entry.folder.as_deref().unwrap_or("".as_ref()).display()
        ));
        Some(self.0.join("checkouts").join(digest.short()).join(name))
    }

    /// A folder in the home folder, made readable by its owner alone if it is not there.
    pub fn private_folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.0.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }
}

#[cfg(test)]
pub mod testing {
    use std::sync::Mutex;

    use super::*;
    use crate::settings::Inputs;

    /// A home folder and a project of their own, on a clock that moves only when told.
    pub struct Sandbox {
        pub ctx: Context,
        pub project: Scope,
        time: Arc<Mutex<Timestamp>>,
        _folder: tempfile::TempDir,
    }

    impl Sandbox {
        #[expect(clippy::new_without_default, reason = "making folders is no default")]
        pub fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            // PATH holds git alone, so that no agent CLI of this machine can be found.
            let (user_home, bin) = (root.join("home"), root.join("bin"));
            std::fs::create_dir(&bin).unwrap();
            std::os::unix::fs::symlink(which::which("git").unwrap(), bin.join("git")).unwrap();
            let env: Environment =
                [("HOME", user_home.to_str().unwrap()), ("PATH", bin.to_str().unwrap())]
                    .into_iter()
                    .collect();
            let home = Home::locate(&env).unwrap();
            let settings =
                Settings::load(&home, Inputs { env, ..Inputs::default() }).unwrap().into();
            let time = Arc::new(Mutex::new("2027-01-04T08:00:30Z".parse().unwrap()));
            let read = Arc::clone(&time);
            let ctx = Context {
                home,
                settings,
                program: Path::new("dorkos").into(),
                is_daemon: false,
                clock: Clock(Arc::new(move || *read.lock().unwrap())),
            };
            std::fs::create_dir_all(root.join("project/.dork")).unwrap();
            Self { ctx, project: Scope::project(&root.join("project")), time, _folder: folder }
        }

        pub fn set_time(&self, time: Timestamp) {
            *self.time.lock().unwrap() = time;
        }

        pub fn write(&self, file: &str, text: &str) {
            let path = self.project.path(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }
}
