//! What a command starts from: the process's environment, and the project that it was run in.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use super::args::Global;
use super::output::Output;
use crate::context::{Clock, Context, Home};
use crate::daemon::control::{self, Info, Request};
use crate::policy::Actor;
use crate::project;
use crate::reconcile::Workspace;
use crate::settings::{Environment, Flag, Inputs, Settings};
use crate::source::Scope;

pub(super) struct Session {
    pub home: Home,
    pub actor: Actor,
    /// `--dir`, else the current folder.
    pub folder: PathBuf,
    pub has_dir_flag: bool,
    nearest: Option<Scope>,
    inputs: Inputs,
    // Worked out only by the commands that need them, since a sync has milliseconds to spend.
    ctx: OnceCell<Context>,
    daemon: OnceCell<Option<Info>>,
}

/// What `--dir` stands for: a folder that is there, else the registered project of that name or URL.
pub(super) fn folder_named(given: PathBuf) -> Result<PathBuf> {
    if given.exists() {
        return Ok(given);
    }
    let env = Environment::of_process();
    let home = Home::locate(&env)?;
    let settings = Settings::load(&home, Inputs { flags: Vec::new(), env, dotenv_folder: None })?;
    Ok(project::lookup(&settings, &given)?.map_or(given, |project| project.root().into()))
}

impl Session {
    pub(super) fn new(global: &Global, flags: Vec<Flag>) -> Result<Self> {
        let env = Environment::of_process();
        let home = Home::locate(&env)?;
        let folder = std::path::absolute(global.dir.as_deref().unwrap_or(".".as_ref()))
            .context("cannot find the current folder")?;
        let nearest = folder
            .canonicalize()
            .ok()
            .and_then(|real| Scope::find_project(&real, &project::never_projects(&home, &env)));
        let dotenv_folder =
            Some(nearest.as_ref().map_or(folder.clone(), |project| project.root().to_owned()));
        let (actor, inputs) = (Actor::of(&env), Inputs { flags, env, dotenv_folder });
        Ok(Self {
            home,
            actor,
            folder,
            has_dir_flag: global.dir.is_some(),
            nearest,
            inputs,
            ctx: OnceCell::new(),
            daemon: OnceCell::new(),
        })
    }

    pub(super) fn env(&self) -> &Environment {
        &self.inputs.env
    }

    pub(super) fn ctx(&self) -> Result<&Context> {
        if let Some(ctx) = self.ctx.get() {
            return Ok(ctx);
        }
        let mut settings = Settings::load(&self.home, self.inputs.clone())?;
        // The daemon may have been started with other flags than this command.
        if let Some(daemon) = self.daemon.get().and_then(Option::as_ref) {
            settings.config.scheduler.enabled = daemon.scheduler_enabled;
        }
        let program = std::env::current_exe().context("cannot find the dorkos program")?.into();
        Ok(self.ctx.get_or_init(|| Context {
            home: self.home.clone(),
            settings: Arc::new(settings),
            clock: Clock::system(),
            program,
            is_daemon: false,
        }))
    }

    /// The top of the repository that the command was run in; outside git, its folder.
    pub(super) fn top(&self) -> PathBuf {
        let checkout = crate::source::git::Checkout::of(&self.folder).ok().flatten();
        checkout
            .map_or_else(|| crate::source::files::resolve(&self.folder), |checkout| checkout.top)
    }

    pub(super) fn secrets(&self) -> crate::secret::Known {
        self.ctx().map_or_else(
            |_| crate::secret::Known::of_variables(self.env().iter()),
            |ctx| ctx.settings.secrets(),
        )
    }

    pub(super) fn daemon(&self) -> Option<&Info> {
        self.daemon.get_or_init(|| control::info(&self.home)).as_ref()
    }

    /// Whether a person is at a terminal to answer a question.
    pub(super) fn can_ask(&self, out: &Output) -> bool {
        self.actor == Actor::Person
            && !out.is_json()
            && std::io::IsTerminal::is_terminal(&std::io::stdin())
    }

    pub(super) fn is_in_project(&self) -> bool {
        self.nearest.is_some()
    }

    pub(super) fn is_watched(&self, scope: &Scope) -> bool {
        self.daemon().is_some_and(|daemon| daemon.watches(scope))
    }

    /// Has a running daemon look again, and waits until it has.
    pub(super) fn tell_daemon(&self, request: Request) -> Result<()> {
        self.daemon().map_or(Ok(()), |_| control::ask(&self.home, request).map(drop))
    }

    /// The project that the command was run in, else the one that `server.cwd` names.
    pub(super) fn project(&self) -> Result<Option<Scope>> {
        match &self.nearest {
            Some(project) => Ok(Some(project.clone())),
            None if self.has_dir_flag => self.no_project(),
            None => self.configured_project(),
        }
    }

    pub(super) fn configured_project(&self) -> Result<Option<Scope>> {
        let ctx = self.ctx()?;
        let Some(folder) = &ctx.config().server.cwd else { return Ok(None) };
        let real = ctx.env().expand(folder).canonicalize().ok();
        Ok(real.and_then(|real| {
            Scope::find_project(&real, &project::never_projects(&self.home, self.env()))
        }))
    }

    pub(super) fn require_project(&self) -> Result<Scope> {
        self.project()?.map_or_else(|| self.no_project(), Ok)
    }

    fn no_project<T>(&self) -> Result<T> {
        if !self.folder.is_dir() {
            bail!("{} is not a folder or a registered project", self.folder.display());
        }
        bail!(
            "there is no project at {} (a folder with .dork or .agents); run `dorkos init` there, or name one with --dir",
            self.folder.display()
        )
    }

    /// Every scope that this command or a running daemon knows of.
    pub(super) fn workspace(&self, out: &mut Output) -> Result<Workspace<'_>> {
        let watched: Vec<_> = self
            .daemon()
            .iter()
            .flat_map(|daemon| &daemon.projects)
            .map(|root| Scope::project(root))
            .collect();
        let ctx = self.ctx()?;
        if let Err(invalid) = ctx.settings.require_valid() {
            out.warning(format!(
                "going by the default settings, since config.json does not load: {invalid}"
            ));
        }
        Workspace::open(ctx, self.project()?, watched)
    }
}
