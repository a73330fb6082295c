//! The ladder that says whether an agent's choice must be put to the person.

use crate::spec::flow::{AskTrigger, Bias, Calibration, SilentWhen};
use crate::spec::words;

words! { Behavior { Ask = "stop-and-ask", Silent = "proceed-silently", Trail = "proceed-with-trail" } }

#[derive(Debug, Clone)]
pub struct Choice {
    pub triggers: Vec<AskTrigger>,
    pub is_reversible: bool,
    pub is_confident: bool,
    /// Whether the work is still being shaped, rather than done.
    pub is_intake: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ruling {
    pub behavior: Behavior,
    /// The rung that decided, from 0.
    pub row: u8,
    pub logs_assumption: bool,
}

pub fn rule(choice: &Choice, dials: &Calibration) -> Ruling {
    let bias = if choice.is_intake { dials.stage_bias.intake } else { dials.stage_bias.execution };
    let may_be_silent = SilentWhen::ALL.iter().all(|tag| dials.proceed_silently_when.contains(tag));
    let (row, behavior) = match (choice.is_reversible, choice.is_confident) {
        _ if choice.triggers.iter().any(|trigger| dials.always_ask.contains(trigger)) => {
            (0, Behavior::Ask)
        }
        (true, true) => (1, if may_be_silent { Behavior::Silent } else { Behavior::Trail }),
        (false, false) => (2, Behavior::Ask),
        (true, false) => (3, if bias == Bias::Ask { Behavior::Ask } else { Behavior::Trail }),
        (false, true) => (4, Behavior::Trail),
    };
    Ruling {
        behavior,
        row,
        logs_assumption: behavior == Behavior::Trail && dials.assumption_log.artifact,
    }
}
