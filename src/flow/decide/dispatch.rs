//! Which items to work on next: filter, rank, cap. Pure functions of the backlog and the dials.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::comments::Owner;
use crate::flow::Stage;
use crate::spec::flow::{FlowConfig, OwnershipScope, RankTier, SizeOrder};
use crate::spec::item::{AGENT_LABELS, Size, WorkState};

pub const READY: &str = "agent/ready";
pub const CLAIMED: &str = "agent/claimed";

pub const NEEDS_INPUT: &str = "agent/needs-input";
pub const PAUSED: &str = "agent/paused";
pub const BLOCKED: &str = "agent/blocked";

/// An item as any tracker reports it.
#[derive(Debug, Clone, Default)]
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
    pub parent: Option<String>,
    /// Why it is kept from agents, whatever its labels say.
    pub held: Option<String>,
    /// Whether someone wrote it who has no say in the project.
    pub is_from_outside: bool,
    /// No comment of it is newer than this. Absent if it has none.
    pub commented_by: Option<Timestamp>,
    /// Differs whenever the item does.
    pub version: u64,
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
    pub fn hold(&self) -> Option<String> {
        self.held.clone().or_else(|| {
            AGENT_LABELS[1..]
                .iter()
                .find(|label| self.has(label))
                .map(|label| format!("it has {label}"))
        })
    }

    /// The stage that its label names.
    pub fn stage(&self) -> Option<Stage> {
        Stage::among(&self.labels)
    }

    /// Whether triage may take it up. A stranger's item needs a label, which only the team can give.
    pub fn awaits_triage(&self, config: &FlowConfig) -> bool {
        let is_new = self.stage().map_or(!self.is_from_outside, |stage| stage <= Stage::Triage);
        is_new
            && self.is_live()
            && self.state != WorkState::Started
            && !self.has(READY)
            && self.hold().is_none()
            && self.may_be_claimed_under(config)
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
        match Owner::of(owner, &config.identity) {
            Owner::Nobody => rules.claim_unassigned,
            Owner::Agent => rules.claim_assigned_to_agent,
            Owner::Reviewer => rules.claim_assigned_to_human,
            Owner::Other => rules.claim_assigned_to_others,
        }
    }
}

/// An item, and how many open ones it unblocks.
type Candidate<'a> = (&'a WorkItem, usize);

fn by_tier(
    tier: RankTier,
    (a, a_unblocks): Candidate<'_>,
    (b, b_unblocks): Candidate<'_>,
    config: &FlowConfig,
) -> Ordering {
    match tier {
        RankTier::Unblockers => b_unblocks.cmp(&a_unblocks),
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
    }
}

fn in_words(tier: RankTier, (item, unblocks): Candidate<'_>) -> String {
    let given = match tier {
        RankTier::Unblockers => Some(unblocks.to_string()),
        RankTier::Priority => item.priority.map(|priority| priority.to_string()),
        RankTier::ProjectStatus => {
            item.project.as_ref().and_then(|project| project.state).map(|state| state.to_string())
        }
        RankTier::Type => None,
        RankTier::Size => item.size.map(|size| size.word().into()),
        RankTier::Age => item.created_at.map(|at| format!("{at:.0}")),
    };
    given.unwrap_or("none".into())
}

/// Why each open item ranks where it does, or is passed over. The ranked ones come first.
pub fn explain(
    items: &[WorkItem],
    ranking: &Ranking,
    config: &FlowConfig,
) -> Vec<(String, String)> {
    let open: HashMap<_, _> =
        items.iter().filter(|item| item.state.is_open()).map(|item| (&item.id, item)).collect();
    let ranked: Vec<Candidate<'_>> = ranking
        .ranked
        .iter()
        .map(|id| (open[id], open[id].blocks.iter().filter(|id| open.contains_key(id)).count()))
        .collect();
    let (picked, caps): (HashSet<_>, _) =
        (ranking.picked.iter().collect(), &config.autonomy.wip_cap);
    let (mut load, mut reasons) = (ranking.in_flight, Vec::new());
    for (index, candidate) in ranked.iter().enumerate() {
        let place = ranked.get(index + 1).map_or("no ready item ranks below it".into(), |next| {
            let tier = config
                .dispatch
                .rank
                .iter()
                .find(|tier| by_tier(**tier, *candidate, *next, config).is_ne());
            let why = tier.map_or("its id, all else being equal".into(), |tier| {
                format!(
                    "{tier}, {} against {}",
                    in_words(*tier, *candidate),
                    in_words(*tier, *next)
                )
            });
            format!("ahead of {} by {why}", next.0.id)
        });
        let cap = match picked.contains(&candidate.0.id) {
            true => String::new(),
            false if load >= caps.global => {
                format!("; waits, since wipCap.global is {}", caps.global)
            }
            false => format!("; waits, since wipCap.perProject is {}", caps.per_project),
        };
        load += usize::from(cap.is_empty());
        reasons.push((candidate.0.id.clone(), place + &cap));
    }
    let unready =
        items.iter().filter(|item| item.state.is_open() && !item.has(READY)).map(|item| {
            let why = item.hold().unwrap_or_else(|| {
                if item.awaits_triage(config) {
                    "it awaits triage".into()
                } else {
                    format!("it lacks {READY}")
                }
            });
            (item.id.clone(), why)
        });
    reasons.into_iter().chain(ranking.held.iter().cloned()).chain(unready).collect()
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
    ranked.sort_by(|a, b| {
        let decided = config
            .dispatch
            .rank
            .iter()
            .map(|tier| by_tier(*tier, *a, *b, config))
            .find(|order| order.is_ne());
        decided.unwrap_or_else(|| a.0.id.encode_utf16().cmp(b.0.id.encode_utf16()))
    });
    let in_flight = in_flight(items);
    let why_held = |item: &WorkItem| match (
        item.hold(),
        item.blocked_by.iter().find(|id| open.contains(id.as_str())),
    ) {
        (Some(hold), _) => Some(hold),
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

fn in_flight(items: &[WorkItem]) -> Vec<&WorkItem> {
    items.iter().filter(|item| item.state == WorkState::Started && item.has(CLAIMED)).collect()
}

/// Those of `waiting`, taken in order, that fit under the WIP caps beside what is in flight among `items`.
pub fn admitted<'a>(
    waiting: impl Iterator<Item = &'a WorkItem>,
    items: &'a [WorkItem],
    config: &FlowConfig,
) -> Vec<String> {
    cap(waiting, &in_flight(items), config)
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
                format!("0 ready, {} claimed; see `dorkos flow status`", self.in_flight)
            }
            (0, 0) => "0 ready".into(),
            (0, shapeable) => format!(
                "0 ready, {shapeable} shapeable: a tick triages them, or label one `{READY}`"
            ),
            (ready, _) => {
                format!("{ready} ready, but the WIP caps are full with {} claimed", self.in_flight)
            }
        }
    }
}
