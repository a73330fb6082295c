//! The merge, the circuit breaker, and when a project is finished.

use crate::flow::Phase;
use crate::spec::flow::{CircuitBreaker, OnConflict, ProjectCompletion, ReviewGate};
use crate::spec::item::Size;
use crate::spec::words;

words! {
    Mergeable { Clean = "clean", Mechanical = "conflict-mechanical", Conflict = "conflict-real" }
    Checks { Green = "green", RedFirst = "red-first", RedAfterRetry = "red-after-retry" }
    Step {
        Merge = "merge", LeaveToPerson = "leave-to-person", Escalate = "escalate", Resolve = "resolve-and-announce", Bounce = "bounce",
        RetryChecks = "retry-ci", Rework = "re-enter-execute", AskAgain = "re-request-approval",
    }
    Limit { Time = "wall-clock", Tokens = "token-budget" }
    Completion { Skip = "skip", Advise = "advise", Complete = "complete" }
}

impl Step {
    /// Where it leaves the item for the person, if it does.
    pub fn parks_in(self) -> Option<Phase> {
        match self {
            Self::Bounce => Some(Phase::NeedsRebase),
            Self::Escalate => Some(Phase::Blocked),
            Self::AskAgain => Some(Phase::Review),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Approved {
    pub mergeable: Mergeable,
    pub checks: Checks,
    /// Whether merging now would give something other than what was approved.
    pub has_changed: bool,
    /// From 1.
    pub attempt: u32,
}

/// What failed checks call for, approved or not.
pub fn after_checks(checks: Checks, dials: &ReviewGate) -> Option<Step> {
    match checks {
        _ if !dials.require_ci_green => None,
        Checks::Green => None,
        Checks::RedFirst if dials.ci_retries > 0 => Some(Step::RetryChecks),
        Checks::RedFirst | Checks::RedAfterRetry => Some(Step::Rework),
    }
}

pub fn after_approval(state: Approved, dials: &ReviewGate) -> Step {
    match (state.mergeable, after_checks(state.checks, dials)) {
        _ if !dials.merge_on_approval => Step::LeaveToPerson,
        _ if state.attempt > dials.max_merge_attempts => Step::Escalate,
        (Mergeable::Mechanical, _) if dials.on_conflict == OnConflict::ResolveIfMechanical => {
            Step::Resolve
        }
        (Mergeable::Mechanical | Mergeable::Conflict, _) => Step::Bounce,
        (_, Some(step)) => step,
        _ if state.has_changed && dials.reapprove_on_functional_change => Step::AskAgain,
        _ => Step::Merge,
    }
}

/// Whether a conflict in this file is settled by making it again, or by keeping both sides.
pub fn is_mechanical(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file).to_ascii_lowercase();
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|ending| name.ends_with(ending))
        || ["changelog", "changelog.md", "changes.md"].contains(&name.as_str())
}

/// A quarter of an hour for `xs`, and twice as long for each size after it.
pub fn estimate_ms(size: Option<Size>) -> u64 {
    size.map_or(0, |size| (15 * 60_000) << size.0)
}

/// The limit that was passed, and where it stood. With no estimate there is no limit on time.
pub fn breaker(
    estimate_ms: u64,
    worked_ms: u64,
    tokens: u64,
    dials: &CircuitBreaker,
) -> Option<(Limit, f64)> {
    let most_ms = estimate_ms as f64 * dials.estimate_multiplier;
    if estimate_ms > 0 && worked_ms as f64 > most_ms {
        Some((Limit::Time, most_ms))
    } else {
        (tokens > dials.token_budget).then_some((Limit::Tokens, dials.token_budget as f64))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub project: String,
    pub done: u64,
    pub total: u64,
    pub open: u64,
    /// Whether one of its items is still being shaped.
    pub has_active_spec: bool,
    pub can_be_closed: bool,
}

pub fn completion(progress: &Progress, mode: ProjectCompletion) -> (Completion, &'static str) {
    match progress {
        Progress { total: 0, .. } => (Completion::Skip, "empty-project"),
        Progress { done, total, .. } if done != total => (Completion::Skip, "rollup-incomplete"),
        Progress { open: 1.., .. } => (Completion::Skip, "open-items"),
        Progress { has_active_spec: true, .. } => (Completion::Skip, "active-spec"),
        _ if mode == ProjectCompletion::Advisory => (Completion::Advise, "mode-advisory"),
        Progress { can_be_closed: false, .. } => (Completion::Advise, "verb-unsupported"),
        _ => (Completion::Complete, "all-conditions-met"),
    }
}
