//! The backlog as the loops see it: the tracker's items, with our records laid over them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::decide::dispatch::{self, CLAIMED, Ranking, WorkItem};
use super::record::{Phase, Record};
use super::{Desk, Stage};
use crate::spec::flow::{FlowConfig, TrackerKind};
use crate::spec::item::WorkState;

pub struct Board {
    pub items: Vec<WorkItem>,
    pub(super) records: BTreeMap<String, Record>,
}

impl Board {
    pub fn load(desk: &Desk<'_>) -> Result<Self> {
        let items = desk.tracker.items()?;
        let mut board = Self { items, records: BTreeMap::new() };
        board.refresh(desk)?;
        Ok(board)
    }

    /// Takes in what has been saved since.
    pub(super) fn refresh(&mut self, desk: &Desk<'_>) -> Result<()> {
        self.records = Record::all(desk.store, desk.view.scope())?;
        for item in self.items.iter_mut().filter(|item| item.state.is_open()) {
            // Elsewhere, an item that is open again after its merge was reopened by someone.
            let holds = |record: &&Record| {
                record.phase.is_held()
                    || (record.phase == Phase::Done && desk.config.tracker == TrackerKind::Files)
            };
            let Some(record) = self.records.get(&item.id).filter(holds) else { continue };
            item.held = Some(record.standing());
            item.labels.retain(|label| label != CLAIMED);
            if record.phase.is_in_flight() && record.stage != Stage::Triage {
                item.state = WorkState::Started;
                item.labels.push(CLAIMED.into());
            }
        }
        Ok(())
    }

    pub fn ranking(&self, config: &FlowConfig) -> Ranking {
        dispatch::rank(&self.items, config)
    }

    pub(super) fn item(&self, id: &str) -> Option<&WorkItem> {
        self.items.iter().find(|item| item.id == id)
    }

    pub(super) fn records_where(&self, wanted: impl Fn(&Record) -> bool) -> Vec<Record> {
        self.records.values().filter(|record| wanted(record)).cloned().collect()
    }
}
