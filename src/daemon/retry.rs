//! When to try a failed write again. No event tells that a disk has room or is writable.

use std::time::{Duration, Instant};

const FIRST_WAIT: Duration = Duration::from_secs(1);
/// By then the full passes come at least as often.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// Each wait is twice the last, so that a lasting fault costs next to nothing.
pub(super) struct Retry {
    due: Instant,
    wait: Duration,
}

impl Retry {
    pub(super) fn after_failure_at(now: Instant) -> Self {
        Self { due: now + FIRST_WAIT, wait: FIRST_WAIT }
    }

    /// Whether to try now. If so, the next try is set.
    pub(super) fn take_if_due(&mut self, now: Instant) -> bool {
        let is_due = self.due <= now;
        if is_due {
            self.wait = (self.wait * 2).min(LONGEST_WAIT);
            self.due = now + self.wait;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_come_soon_and_then_ever_more_rarely() {
        let start = Instant::now();
        let mut retry = Retry::after_failure_at(start);
        let tries: Vec<_> = (0..3000)
            .filter(|second| retry.take_if_due(start + Duration::from_secs(*second)))
            .collect();
        assert_eq!(tries, [1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 1923, 2823]);
    }
}
