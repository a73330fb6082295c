//! The settings and the roster as their files have them now, for a process that asks on every call.
//!
//! The files are read each time, and parsed only if their bytes differ, so the answer cannot be stale.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::Roster;
use crate::context::Context;
use crate::source::{files, layout};
use crate::spec::MAX_FILE_BYTES;

type Contents = Vec<(PathBuf, Option<Vec<u8>>)>;

struct Known {
    ctx: Context,
    roster: Arc<Roster>,
    projects: Vec<PathBuf>,
    contents: Contents,
}

#[derive(Default)]
pub struct Current(Mutex<Option<Known>>);

fn contents(ctx: &Context, projects: &[PathBuf]) -> Contents {
    let home = ctx.home.root();
    let agents = std::fs::read_dir(home.join("agents"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let of_agents = agents.chain(projects.iter().cloned()).map(|folder| folder.join(layout::AGENT));
    let read = |path: PathBuf| {
        let content = files::read_bytes(&path, MAX_FILE_BYTES).ok().flatten();
        (path, content)
    };
    [ctx.home.config_file(), home.join(".env")].into_iter().chain(of_agents).map(read).collect()
}

impl Current {
    /// Fails if config.json does not load.
    pub fn get(&self, ctx: &Context) -> Result<(Context, Arc<Roster>)> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let projects = known.as_ref().map(|known| known.projects.clone()).unwrap_or_default();
        let before = contents(ctx, &projects);
        if let Some(known) = known.as_ref().filter(|known| known.contents == before) {
            return Ok((known.ctx.clone(), Arc::clone(&known.roster)));
        }
        let ctx = ctx.reloaded()?;
        ctx.settings.require_valid()?;
        let roster = Arc::new(Roster::load(&ctx));
        let projects: Vec<_> =
            ctx.settings.projects().map(|(scope, _)| scope.root().to_owned()).collect();
        // What changed while it was being parsed is parsed again the next time.
        let contents =
            Some(contents(&ctx, &projects)).filter(|after| *after == before).unwrap_or_default();
        *known = Some(Known { ctx: ctx.clone(), roster: Arc::clone(&roster), projects, contents });
        Ok((ctx, roster))
    }
}
