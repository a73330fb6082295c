//! What to look at again, without repeats, once it has been quiet for a moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::source::{RelPath, Scope};

#[derive(Debug, Default)]
pub(super) struct Work {
    pub paths: BTreeSet<RelPath>,
    /// Whether git's HEAD may have moved.
    pub head: bool,
}

impl Work {
    pub(super) fn everything() -> Self {
        Self { paths: [RelPath::default()].into(), head: true }
    }

    pub(super) fn touches_settings(&self) -> bool {
        self.paths.contains("config.json") || self.paths.contains(".env")
    }
}

pub(super) struct Queue {
    quiet: Duration,
    /// A stream of events that never pauses is still acted on this often.
    longest_wait: Duration,
    work: BTreeMap<Scope, Work>,
    /// When the first and the last event came.
    span: Option<(Instant, Instant)>,
}

impl Queue {
    pub(super) fn new(quiet: Duration, longest_wait: Duration) -> Self {
        Self { quiet, longest_wait, work: BTreeMap::new(), span: None }
    }

    /// The work for a scope, to add to.
    pub(super) fn entry(&mut self, scope: &Scope, now: Instant) -> &mut Work {
        self.span = Some((self.span.map_or(now, |(first, _)| first), now));
        self.work.entry(scope.clone()).or_default()
    }

    pub(super) fn settles_at(&self) -> Option<Instant> {
        self.span.map(|(first, last)| (last + self.quiet).min(first + self.longest_wait))
    }

    pub(super) fn take_if_settled(&mut self, now: Instant) -> BTreeMap<Scope, Work> {
        if self.settles_at().is_none_or(|settled| settled > now) {
            return BTreeMap::new();
        }
        self.span = None;
        std::mem::take(&mut self.work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_saves_become_one_pass_and_a_stream_cannot_starve_it() {
        let (scope, start, ms) =
            (Scope::project("/p".as_ref()), Instant::now(), Duration::from_millis);
        let mut queue = Queue::new(ms(5), ms(20));
        for at in (0..20).step_by(2) {
            queue.entry(&scope, start + ms(at)).paths.insert(RelPath::new("a"));
            assert!(queue.take_if_settled(start + ms(at + 1)).is_empty());
        }
        assert_eq!(queue.take_if_settled(start + ms(20))[&scope].paths.len(), 1);
        assert_eq!(queue.settles_at(), None);
    }
}
