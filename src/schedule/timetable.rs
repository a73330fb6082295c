//! Which slot is next, and recording each slot when its time comes.

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::TaskId;
use super::runs::{self, Status};
use crate::context::Context;
use crate::spec::cadence::Cadence;
use crate::store::{Millis, Store};

/// A slot this late still counts as on time, whatever its `catch-up`.
const ON_TIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub(super) struct Armed {
    pub cadence: Cadence,
    pub catch_up: Option<SignedDuration>,
}

/// Puts a task on the timetable, for its slots after a given time, or takes it off.
#[derive(Debug)]
pub struct Arming {
    pub(super) id: TaskId,
    pub(super) armed: Option<(Armed, Timestamp)>,
    /// As it now stands, unless it is forgotten.
    pub task: Option<super::Task>,
}

impl Arming {
    pub fn id(&self) -> TaskId {
        self.id
    }
}

#[derive(Default)]
pub struct Timetable {
    tasks: HashMap<TaskId, (Armed, Timestamp)>,
    order: BTreeSet<(Timestamp, TaskId)>,
}

impl Timetable {
    pub fn set(&mut self, Arming { id, armed, .. }: Arming) {
        self.remove(id);
        if let Some((armed, after)) = armed
            && let Some(next) = armed.cadence.next_after(after)
        {
            self.order.insert((next, id));
            self.tasks.insert(id, (armed, next));
        }
    }

    pub fn remove(&mut self, id: TaskId) {
        if let Some((_, next)) = self.tasks.remove(&id) {
            self.order.remove(&(next, id));
        }
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// The first `count` slots to come, of any task.
    pub fn coming(&self, count: usize) -> Vec<(Timestamp, TaskId)> {
        let (mut next, mut slots) =
            (self.order.iter().take(count).copied().collect::<BTreeSet<_>>(), Vec::new());
        while slots.len() < count
            && let Some((slot, id)) = next.pop_first()
        {
            slots.push((slot, id));
            next.extend(self.tasks[&id].0.cadence.next_after(slot).map(|after| (after, id)));
        }
        slots
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.order.first().map(|(next, _)| *next)
    }

    /// Gives every slot that has come a run: queued, skipped or missed. Returns how many tasks
    /// were due. Nothing starts before this is on disk, and if it fails the slots stay due.
    pub fn record_due(&mut self, ctx: &Context, store: &Store) -> Result<usize> {
        let now = ctx.now();
        let due: Vec<_> =
            self.order.iter().take_while(|(next, _)| *next <= now).map(|(_, id)| *id).collect();
        if due.is_empty() {
            return Ok(0);
        }
        let kept = ctx.config().scheduler.retention_count as usize;
        let record = |id: &TaskId| {
            let (armed, next) = &self.tasks[id];
            armed.record_slots(store, *id, *next, now, kept)
        };
        let coming = store.atomically(|| due.iter().map(record).collect::<Result<Vec<_>>>())?;
        for (id, coming) in due.iter().zip(coming) {
            let Some((armed, next)) = self.tasks.remove(id) else { continue };
            self.order.remove(&(next, *id));
            if let Some(coming) = coming {
                self.order.insert((coming, *id));
                self.tasks.insert(*id, (armed, coming));
            }
        }
        Ok(due.len())
    }
}

impl Armed {
    /// Records the slots from `first` up to `now`, and returns the one after them.
    fn record_slots(
        &self,
        store: &Store,
        id: TaskId,
        first: Timestamp,
        now: Timestamp,
        kept: usize,
    ) -> Result<Option<Timestamp>> {
        let (mut latest, mut missed, mut unlisted) = (first, VecDeque::new(), 0_u64);
        let mut coming = self.cadence.next_after(first);
        while let Some(slot) = coming.filter(|slot| *slot <= now) {
            missed.push_back(std::mem::replace(&mut latest, slot));
            // Retention would delete any more than this straight away.
            if missed.len() >= kept.max(2) {
                missed.pop_front();
                unlisted += 1;
            }
            coming = self.cadence.next_after(slot);
        }
        let sql = "UPDATE tasks SET last_slot = ?2 WHERE id = ?1 AND coalesce(last_slot, 0) < ?2";
        if store.change(sql, params![id.0, Millis(latest)])? == 0 {
            return Ok(coming);
        }
        for slot in missed {
            let reason = match std::mem::take(&mut unlisted) {
                0 => "dorkos was stopped or the machine was asleep".into(),
                earlier => format!(
                    "dorkos was stopped or the machine was asleep, as for {earlier} earlier slots since {first}"
                ),
            };
            runs::record_unrun(store, id, slot, Status::Missed, &reason, now)?;
        }
        let half_interval =
            coming.map_or(SignedDuration::MAX, |coming| coming.duration_since(latest) / 2);
        let window = self.catch_up.unwrap_or(half_interval.min(SignedDuration::from_hours(1)));
        if now.duration_since(latest) > window.max(ON_TIME) {
            let reason = format!(
                "dorkos was stopped or the machine was asleep, for longer than its catch-up of {window:#}"
            );
            runs::record_unrun(store, id, latest, Status::Missed, &reason, now)?;
        } else if runs::queue(store, id, runs::Trigger::Schedule, Some(latest))?.is_none() {
            runs::record_unrun(
                store,
                id,
                latest,
                Status::Skipped,
                "its previous run had not finished",
                now,
            )?;
        }
        Ok(coming)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::testing::Sandbox;
    use crate::policy::View;
    use crate::schedule::{Outcome, Plan};
    use crate::source::RelPath;

    struct Scheduler(Sandbox, Store, Timetable);

    impl Scheduler {
        /// Starts at 08:00:30 with one approved task.
        fn with(keys: &str) -> Self {
            let sandbox = Sandbox::new();
            sandbox.write(".dork/tasks/t/SKILL.md", &format!("---\n{keys}\n---\nGo."));
            let store = Store::open(&sandbox.ctx).unwrap();
            let mut scheduler = Self(sandbox, store, Timetable::default());
            scheduler.restart();
            scheduler
        }

        fn restart(&mut self) {
            let mut view =
                View::load(&self.0.ctx, &self.1, &self.0.project, crate::schedule::wants).unwrap();
            view.trusted = true;
            self.2 = Timetable::default();
            let armings = Plan::new(&self.0.ctx, &self.1, &view, RelPath::EVERYTHING)
                .unwrap()
                .apply(&self.1, &view)
                .unwrap();
            armings.into_iter().for_each(|arming| self.2.set(arming));
        }

        fn at(&mut self, time: &str) -> &mut Self {
            self.0.set_time(format!("2027-01-04T{time}Z").parse().unwrap());
            self
        }

        fn wake(&mut self) -> Vec<String> {
            self.2.record_due(&self.0.ctx, &self.1).unwrap();
            let runs = runs::list(&self.1, None, None, 1000).unwrap().into_iter().rev();
            runs.map(|run| {
                format!("{} {}", run.scheduled_for.unwrap().strftime("%H:%M"), run.status)
            })
            .collect()
        }

        fn finish(&self) {
            let run = runs::next_queued(&self.1, false).unwrap().unwrap();
            runs::finish(&self.1, run.id, &Outcome::new(Status::Completed, ""), self.0.ctx.now())
                .unwrap();
        }
    }

    #[test]
    fn a_slot_fires_once_across_a_restart_and_a_clock_stepped_back() {
        let mut scheduler = Scheduler::with("cron: '0 * * * *'");
        assert_eq!(scheduler.at("08:59:59.999").wake(), [""; 0]);
        assert_eq!(scheduler.at("09:00:00").wake(), ["09:00 queued"]);
        scheduler.finish();
        scheduler.at("08:30:00").restart();
        assert_eq!(scheduler.at("09:00:01").wake(), ["09:00 completed"]);
    }

    #[test]
    fn a_task_never_overlaps_itself() {
        let mut scheduler = Scheduler::with("cron: '* * * * *'");
        scheduler.at("08:01:00").wake();
        assert_eq!(scheduler.at("08:02:00").wake(), ["08:01 queued", "08:02 skipped"]);
    }

    #[test]
    fn slots_passed_in_downtime_are_missed_and_the_latest_runs_within_its_catch_up() {
        for (keys, now, last) in [
            ("", "11:29:00", "11:00 queued"),
            ("", "11:31:00", "11:00 missed"),
            ("catch-up: 45m", "11:31:00", "11:00 queued"),
            ("catch-up: 0s", "11:01:00", "11:00 missed"),
        ] {
            let mut scheduler = Scheduler::with(&format!("cron: '0 * * * *'\n{keys}"));
            scheduler.at(now).restart();
            assert_eq!(scheduler.wake(), ["09:00 missed", "10:00 missed", last], "{keys} at {now}");
        }
    }

    #[test]
    fn slots_from_before_a_task_was_live_are_not_owed() {
        let mut scheduler = Scheduler::with("cron: '0 * * * *'\nenabled: false");
        scheduler.0.write(".dork/tasks/t/SKILL.md", "---\ncron: '0 * * * *'\n---\nGo.");
        scheduler.at("09:05:00").restart();
        assert_eq!(scheduler.wake(), [""; 0]);
    }
}
