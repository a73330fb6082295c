//! What to do with an item whose agent is gone.

use crate::spec::flow::{OnExhausted, Recovery};

#[derive(Debug, Clone, Copy)]
pub enum Orphan {
    /// It waits for a person, so nobody should be at work on it.
    Parked,
    /// The tracker says that it is claimed, and we have no record of that.
    Unrecorded,
    Abandoned {
        attempts: u32,
        has_worktree: bool,
        has_session: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    Skip,
    Rederive,
    /// Go on in the same conversation, as this attempt.
    Resume(u32),
    /// Start the stage again, for this reason, as this attempt.
    Restart(&'static str, u32),
    Escalate,
    GiveUp,
}

pub fn rule(orphan: Orphan, dials: &Recovery) -> Remedy {
    match orphan {
        Orphan::Parked => Remedy::Skip,
        Orphan::Unrecorded => Remedy::Rederive,
        Orphan::Abandoned { attempts, .. } if attempts >= dials.max_retries => {
            if dials.on_exhausted == OnExhausted::Abandon {
                Remedy::GiveUp
            } else {
                Remedy::Escalate
            }
        }
        Orphan::Abandoned { attempts, has_worktree: false, .. } => {
            Remedy::Restart("no-worktree", attempts + 1)
        }
        Orphan::Abandoned { attempts, has_session: false, .. } => {
            Remedy::Restart("session-log-corrupt", attempts + 1)
        }
        Orphan::Abandoned { attempts, .. } => Remedy::Resume(attempts + 1),
    }
}
