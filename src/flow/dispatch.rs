//! Which items to work on next: filter, rank, cap. Pure functions of the backlog and the dials.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::spec::flow::{FlowConfig, OwnershipScope, RankTier, SizeOrder};
use crate::spec::item::{AGENT_LABELS, Size, WorkState};

pub const READY: &str = "agent/ready";
pub const CLAIMED: &str = "agent/claimed";

/// Put on an item by a tracker that cannot find one of its blockers.
pub const UNKNOWN_BLOCKER: &str = "an unknown blocker";

/// An item as any tracker reports it.
#[derive(Debug, Clone)]
pub struct WorkItem {
    pub id: String,
    pub title: String,
    pub state: WorkState,
    pub priority: Option<u8>,
    pub size: Option<Size>,
    pub project: Option<WorkProject>,
    pub labels: Vec<String>,
    pub blocks: Vec<String>,
    pub blocked_by: Vec<String>,
    pub assignee: Option<String>,
    pub created_at: Option<Timestamp>,
}

#[derive(Debug, Clone)]
pub struct WorkProject {
    pub id: String,
    pub state: Option<WorkState>,
    pub lead: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ranking {
    /// Every item that may be claimed, best first.
    pub ranked: Vec<String>,
    /// Those that fit under the WIP caps.
    pub picked: Vec<String>,
    /// Whether nothing is ready while there is work to shape.
    pub starved: bool,
    pub shapeable_count: usize,
    /// How many items are claimed.
    pub in_flight: usize,
    /// Each item that is labelled ready and may not be claimed, with the reason.
    pub held: Vec<(String, String)>,
}

impl WorkItem {
    pub fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|own| own == label)
    }

    /// What keeps it from agents, ready or not.
    fn hold(&self) -> Option<&'static str> {
        AGENT_LABELS[1..].iter().chain([&UNKNOWN_BLOCKER]).copied().find(|label| self.has(label))
    }

    /// Whether both it and its project are open.
    fn is_live(&self) -> bool {
        self.state.is_open()
            && self
                .project
                .as_ref()
                .and_then(|project| project.state)
                .is_none_or(WorkState::is_open)
    }

    fn may_be_claimed_under(&self, config: &FlowConfig) -> bool {
        let rules = &config.ownership;
        let lead = self.project.as_ref().and_then(|project| project.lead.as_deref());
        let owner = if rules.scope.contains(&OwnershipScope::Issues) {
            self.assignee.as_deref()
        } else {
            lead
        };
        match owner {
            None => rules.claim_unassigned,
            Some(owner) if owner == config.identity.agent => rules.claim_assigned_to_agent,
            owner if owner == config.identity.reviewer.as_deref() => rules.claim_assigned_to_human,
            Some(_) => rules.claim_assigned_to_others,
        }
    }
}

pub fn rank(items: &[WorkItem], config: &FlowConfig) -> Ranking {
    let open: HashSet<_> =
        items.iter().filter(|item| item.state.is_open()).map(|item| item.id.as_str()).collect();
    let count_open = |ids: &[String]| ids.iter().filter(|id| open.contains(id.as_str())).count();
    let (ready, shapeable): (Vec<_>, Vec<_>) = items
        .iter()
        .filter(|item| item.is_live() && item.hold().is_none())
        .partition(|item| item.has(READY));

    let eligible = ready
        .into_iter()
        .filter(|item| count_open(&item.blocked_by) == 0 && item.may_be_claimed_under(config));
    let mut ranked: Vec<_> = eligible.map(|item| (item, count_open(&item.blocks))).collect();
    ranked.sort_by(|(a, a_unblocks), (b, b_unblocks)| {
        let by_tier = |tier: &RankTier| match tier {
            RankTier::Unblockers => b_unblocks.cmp(a_unblocks),
            RankTier::Priority => missing_last(a, b, |item| {
                item.priority.map(|priority| if priority == 0 { 5 } else { priority })
            }),
            RankTier::ProjectStatus => missing_last(a, b, |item| {
                item.project.as_ref()?.state.filter(|state| *state == WorkState::Started)
            }),
            RankTier::Type => Ordering::Equal,
            RankTier::Size if config.dispatch.size_order == SizeOrder::SmallFirst => {
                missing_last(a, b, |item| item.size)
            }
            RankTier::Size => missing_last(a, b, |item| item.size.map(Reverse)),
            RankTier::Age => missing_last(a, b, |item| item.created_at),
        };
        let decided = config.dispatch.rank.iter().map(by_tier).find(|order| order.is_ne());
        decided.unwrap_or_else(|| a.id.encode_utf16().cmp(b.id.encode_utf16()))
    });

    let in_flight: Vec<_> =
        items.iter().filter(|item| item.state == WorkState::Started && item.has(CLAIMED)).collect();
    let why_held = |item: &WorkItem| match (
        item.hold(),
        item.blocked_by.iter().find(|id| open.contains(id.as_str())),
    ) {
        (Some(hold), _) => Some(format!("it has {hold}")),
        (_, Some(blocker)) => Some(format!("it is blocked by {blocker}")),
        _ if !item.is_live() => Some("its project is closed".into()),
        _ => (!item.may_be_claimed_under(config)).then(|| "`ownership` does not allow it".into()),
    };
    Ranking {
        held: items
            .iter()
            .filter(|item| item.state.is_open() && item.has(READY))
            .filter_map(|item| Some((item.id.clone(), why_held(item)?)))
            .collect(),
        picked: cap(ranked.iter().map(|(item, _)| *item), &in_flight, config),
        starved: ranked.is_empty() && !shapeable.is_empty(),
        ranked: ranked.into_iter().map(|(item, _)| item.id.clone()).collect(),
        shapeable_count: shapeable.len(),
        in_flight: in_flight.len(),
    }
}

fn missing_last<T: Ord>(
    a: &WorkItem,
    b: &WorkItem,
    key: impl Fn(&WorkItem) -> Option<T>,
) -> Ordering {
    let (a, b) = (key(a), key(b));
    (a.is_none(), a).cmp(&(b.is_none(), b))
}

fn cap<'a>(
    ranked: impl Iterator<Item = &'a WorkItem>,
    in_flight: &[&'a WorkItem],
    config: &FlowConfig,
) -> Vec<String> {
    let caps = &config.autonomy.wip_cap;
    let mut load: HashMap<&str, usize> = HashMap::new();
    let mut fits = |item: &'a WorkItem| {
        item.project.as_ref().is_none_or(|project| {
            let held = load.entry(&project.id).or_default();
            *held += 1;
            *held <= caps.per_project
        })
    };
    in_flight.iter().for_each(|item| _ = fits(item));
    ranked
        .filter(|item| fits(item))
        .take(caps.global.saturating_sub(in_flight.len()))
        .map(|item| item.id.clone())
        .collect()
}

impl Ranking {
    /// Why nothing was picked.
    pub fn why_idle(&self) -> String {
        match (self.ranked.len(), self.shapeable_count) {
            (0, 0) if self.in_flight > 0 => {
                format!("0 ready, {} claimed; see `dorkos status`", self.in_flight)
            }
            (0, 0) => "0 ready".into(),
            (0, shapeable) => format!("0 ready, {shapeable} shapeable: label one `{READY}`"),
            (ready, _) => {
                format!("{ready} ready, but the WIP caps are full with {} claimed", self.in_flight)
            }
        }
    }
}
