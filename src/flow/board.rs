//! The backlog as dispatch sees it: the tracker's items with our claims laid over them.

use anyhow::{Result, bail};

use super::dispatch::{self, CLAIMED, Ranking, WorkItem};
use super::{claims, tracker};
use crate::diagnostic::{Diagnostic, Invalid};
use crate::source::{Desired, Scope, Want};
use crate::spec::FileKind;
use crate::spec::flow::FlowConfig;
use crate::spec::item::WorkState;
use crate::store::Store;

/// The files that flow reads.
pub fn wants(kind: FileKind) -> Want {
    Want::content_if(matches!(
        kind,
        FileKind::FlowConfig | FileKind::FlowItem | FileKind::FlowProject
    ))
}

pub struct Board {
    pub config: FlowConfig,
    pub items: Vec<WorkItem>,
    /// The errors of items and projects that were passed over.
    pub faults: Vec<Diagnostic>,
}

impl Board {
    pub fn load(store: &Store, project: &Scope) -> Result<Self> {
        let desired = Desired::load(project, wants);
        let mut config = desired.flow_config()?;
        if config.tracker != "files" {
            bail!(
                "this version has no `{}` tracker; set `tracker` to `files` in flow's config.json",
                config.tracker
            );
        }
        // A tracker that cannot be read is an error, never an empty queue.
        if let Some((_, fault)) = desired.unreadable().next() {
            return Err(Invalid(vec![fault.clone()]).into());
        }
        if config.identity.agent == "auto" {
            config.identity.agent = "agent".into();
        }
        let (mut items, claims) = (tracker::items(&desired), claims::all(store, project)?);
        for item in
            items.iter_mut().filter(|item| item.state.is_open() && claims.contains_key(&item.id))
        {
            item.state = WorkState::Started;
            item.labels.push(CLAIMED.into());
        }
        Ok(Self {
            config,
            items,
            faults: desired.diagnostics().into_iter().filter(Diagnostic::is_error).collect(),
        })
    }

    pub fn ranking(&self) -> Ranking {
        dispatch::rank(&self.items, &self.config)
    }
}
