//! The mesh: who reaches whom, and the search for more agents.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Done;
use crate::daemon::control::Request;
use crate::diagnostic::refuse;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::mesh::discover::{self, Scan};
use crate::mesh::{self, Overview, access};
use crate::policy::Operation::{ChangeTeam, ChooseProjects, Read};
use crate::spec::access::{AccessRule, Ruling};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/mesh",
            Read,
            "Whom each agent can message, and the latest messages",
            |call, Nothing {}| Overview::of(&call.ctx, &call.store),
        ),
        Route::json(
            "POST /api/mesh/rules",
            ChangeTeam,
            "Allow or deny messages in one direction",
            set_rule,
        ),
        Route::json(
            "GET /api/mesh/search",
            Read,
            "The latest search for agents, as far as it has come",
            |_, Nothing {}| Ok(latest().clone()),
        ),
        Route::json(
            "POST /api/mesh/search",
            ChooseProjects,
            "Start a search for folders that a coding agent is set up in",
            start,
        ),
        Route::json(
            "POST /api/mesh/agents",
            ChooseProjects,
            "Register a folder as an agent and a project",
            register,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewRule {
    /// An agent's handle, or `NAMESPACE/*`.
    from: String,
    to: String,
    action: Ruling,
}

fn set_rule(call: &Call, NewRule { from, to, action }: NewRule) -> Result<AccessRule> {
    access::set(&call.ctx, &call.store, call.actor, [&from, &to], action)
}

#[derive(Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentSearch")]
pub(in crate::http) struct Search {
    pub is_running: bool,
    #[serde(flatten)]
    pub scan: Scan,
    pub fault: Option<String>,
}

/// There is one at a time, which every page shows.
pub(in crate::http) fn latest() -> MutexGuard<'static, Option<Search>> {
    static LATEST: Mutex<Option<Search>> = Mutex::new(None);
    LATEST.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Place {
    /// A whole path, or one that starts with `~`. A search without one covers `mesh.scanRoots`.
    folder: String,
}

impl Place {
    fn path(&self, call: &Call) -> Result<PathBuf> {
        let path = call.ctx.env().expand(self.folder.trim().as_ref());
        if !path.is_absolute() || !path.is_dir() {
            refuse!("there is no folder `{}`; give its whole path", self.folder);
        }
        Ok(path)
    }
}

fn start(call: &Call, place: Place) -> Result<Nothing> {
    let roots = if place.folder.trim().is_empty() {
        mesh::scan_roots(&call.ctx)
    } else {
        vec![place.path(call)?]
    };
    let (ctx, daemon, mut search) = (call.ctx.clone(), call.daemon.clone(), latest());
    if search.as_ref().is_some_and(|search| search.is_running) {
        refuse!("a search is under way");
    }
    std::thread::Builder::new().spawn(move || {
        let (mut shown_at, show) = (Instant::now(), |search| {
            *latest() = Some(search);
            daemon.note_change();
        });
        let ended = discover::scan(&ctx, &roots, |scan| {
            if shown_at.elapsed() > PROGRESS_EVERY {
                show(Search { is_running: true, scan: scan.clone(), fault: None });
                shown_at = Instant::now();
            }
        });
        let fault = ended.as_ref().err().map(|error| format!("{error:#}"));
        show(Search { is_running: false, scan: ended.unwrap_or_default(), fault });
    })?;
    *search = Some(Search { is_running: true, ..Search::default() });
    Ok(Nothing {})
}

fn register(call: &Call, place: Place) -> Result<Done> {
    let folder = place.path(call)?;
    discover::register(&call.ctx, call.actor, &folder)?;
    for found in latest().iter_mut().flat_map(|search| &mut search.scan.candidates) {
        found.registered |= found.path == folder;
    }
    call.daemon.ask(Request::Apply).map(|_| Done::noting("Registered."))
}
