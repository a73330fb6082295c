//! One tick: a round of the loops, then their work, each item on a thread of its own.
//!
//! While work goes on, later rounds take in what the person says and, where the daemon is the seat,
//! whatever loops come due.

use std::collections::{HashSet, VecDeque};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::carry::Carrier;
use super::loops::{Round, Work};
use super::record::Phase;
use super::tracker::http::Outage;
use super::{Board, Desk, clock, signals};
use crate::runtime::event::{Cause, Usage};
use crate::schedule::runs::{Status, Trigger};
use crate::schedule::{Hand, Job, Outcome};
use crate::spec::flow::{AutonomyMode, Concurrency, LoopId};
use crate::store::Store;

const PAUSE: Duration = Duration::from_millis(250);
/// The loops that act on what the person says.
const GATES: [LoopId; 2] = [LoopId::Inbox, LoopId::Review];

struct Tick<'a> {
    desk: &'a Desk<'a>,
    hand: &'a Hand<'a>,
    /// The one item that it is kept to.
    only: Option<&'a str>,
    queue: VecDeque<Work>,
    running: HashSet<String>,
    started: HashSet<String>,
    outcome: Outcome,
    news: Vec<String>,
    remarks: Vec<String>,
}

fn fine() -> Outcome {
    Outcome { reason: None, ..Outcome::new(Status::Completed, "") }
}

fn failure(error: &anyhow::Error) -> Outcome {
    Outcome {
        cause: error.is::<Outage>().then_some(Cause::Outage),
        ..Outcome::new(Status::Failed, format!("{error:#}"))
    }
}

/// `only` keeps it to the gates of one item.
pub fn tick(hand: &Hand<'_>, only: Option<&str>) -> Result<Outcome> {
    let Job { ctx, view, .. } = hand.job;
    if let Some(stopped) = only.map_or_else(|| hand.gate(view.scope().root()), |_| Ok(None))? {
        return Ok(stopped);
    }
    let desk = match Desk::open(ctx, hand.store, view) {
        Ok(desk) => desk,
        Err(error) => return Ok(failure(&error)),
    };
    let mut tick = Tick {
        desk: &desk,
        hand,
        only,
        queue: VecDeque::new(),
        running: HashSet::new(),
        started: HashSet::new(),
        outcome: fine(),
        news: Vec::new(),
        remarks: Vec::new(),
    };
    tick.run();
    let Tick { outcome, mut news, mut remarks, .. } = tick;
    let is_idle = news.is_empty() && outcome.status == Status::Completed;
    remarks.dedup();
    news.extend(
        remarks.into_iter().filter(|remark| is_idle || !remark.starts_with("nothing to claim")),
    );
    let reason = outcome
        .reason
        .iter()
        .chain(&news)
        .cloned()
        .reduce(|all, more| format!("{all}; {more}"))
        .unwrap_or("nothing to do".into());
    let status = if is_idle && hand.job.trigger() == Trigger::Loop {
        Status::Skipped
    } else {
        outcome.status
    };
    Ok(Outcome { status, reason: Some(reason), ..outcome })
}

impl Tick<'_> {
    fn run(&mut self) {
        let (job, autonomy) = (self.hand.job, &self.desk.config.autonomy);
        let slots = if autonomy.concurrency == Concurrency::Parallel {
            autonomy.wip_cap.global.max(1)
        } else {
            1
        };
        let (done, ended) = mpsc::channel();
        std::thread::scope(|threads| {
            let mut is_first = true;
            loop {
                if self.may_start_more()
                    && let Err(error) = self.round(std::mem::take(&mut is_first))
                {
                    self.outcome.absorb(failure(&error));
                }
                while self.running.len() < slots
                    && !self.is_failing()
                    && let Some(work) = self.queue.pop_front()
                {
                    // A tick in the daemon's seat lasts as long as there is work, so there the limit is each item's.
                    let (done, since) = (
                        done.clone(),
                        if job.trigger() == Trigger::Loop {
                            Instant::now()
                        } else {
                            self.hand.since
                        },
                    );
                    self.running.insert(work.item().into());
                    self.started.insert(work.item().into());
                    threads.spawn(move || {
                        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                            perform(job, &work, since)
                        }));
                        done.send((
                            work,
                            worked.unwrap_or_else(|_| {
                                Err(anyhow::anyhow!("dorkos hit a fault of its own"))
                            }),
                        ))
                        .ok()
                    });
                }
                if self.running.is_empty() {
                    break;
                }
                let Ok((work, worked)) = ended.recv_timeout(PAUSE) else { continue };
                let (news, outcome) = worked.unwrap_or_else(|error| {
                    (String::new(), failure(&error.context(work.item().to_owned())))
                });
                self.running.remove(work.item());
                self.outcome.absorb(outcome);
                self.tell((!news.is_empty()).then(|| format!("{}: {news}", work.item())));
                let _ = clock::wake(self.desk.store, self.desk.view.scope(), self.desk.ctx.now());
            }
        });
    }

    fn tell(&mut self, news: impl IntoIterator<Item = String>) {
        self.news.extend(
            news.into_iter()
                .inspect(|news| tracing::info!("{}: {news}", self.desk.view.scope().name())),
        );
    }

    fn is_failing(&self) -> bool {
        self.outcome.status == Status::Cancelled
            || matches!(self.outcome.cause, Some(Cause::Login | Cause::Quota))
    }

    /// After a failure the tick winds down, so that failing again is counted against its task.
    fn may_start_more(&self) -> bool {
        let is_timed = self.hand.job.trigger() != Trigger::Loop;
        !matches!(self.outcome.status, Status::Failed | Status::Cancelled)
            && self
                .hand
                .interruption(&Usage::default())
                .is_none_or(|ended| ended.status == Status::Failed && !is_timed)
    }

    /// Runs the loops that are due, if any are.
    fn round(&mut self, is_first: bool) -> Result<()> {
        let (desk, store, project, now) =
            (self.desk, self.desk.store, self.desk.view.scope(), self.desk.ctx.now());
        let keeps_time = self.hand.job.trigger() == Trigger::Loop;
        let timers = clock::coming(store, project, &desk.config, now)?
            .into_iter()
            .filter(|(_, at)| keeps_time && *at <= now);
        let (due, is_woken): (Vec<_>, _) = (
            timers.map(|(id, _)| id).collect(),
            self.only.is_none() && clock::take_wake(store, project)?,
        );
        let has_word = || {
            Ok::<_, anyhow::Error>(
                signals::waiting(store, project, None)?
                    .iter()
                    .any(|(_, signal)| signal.is_persons()),
            )
        };
        let is_called_for =
            is_first || !due.is_empty() || (is_woken && (keeps_time || has_word()?));
        if !is_called_for || (!is_first && !self.has_same_orders()) {
            // Whoever comes next has to see it.
            return if is_woken && is_called_for {
                clock::wake(store, project, now)
            } else {
                Ok(())
            };
        }

        let last_look = clock::get(store, project, clock::POLL)?.and_then(|(_, look)| look);
        // Before the tracker is read, so that one which is down is not asked again at once.
        due.iter().try_for_each(|id| {
            clock::set(
                store,
                project,
                id.map_or(clock::POLL, LoopId::as_str),
                now,
                last_look.as_deref().filter(|_| id.is_none()),
            )
        })?;
        let board = Board::load(desk)?;
        let look = crate::text::fingerprint((
            board.items.iter().map(|item| (&item.id, item.version, &item.held)).collect::<Vec<_>>(),
            serde_json::to_string(&desk.config)?,
        ))
        .to_string();
        let has_changed = last_look.as_ref() != Some(&look) || has_word()?;
        if self.only.is_none() {
            clock::set(store, project, clock::POLL, now, Some(&look))?;
        }
        let runs = |id: &LoopId| match self.hand.job.trigger() {
            Trigger::Loop => due.contains(&Some(*id)) || (has_changed && *id != LoopId::Hygiene),
            _ => (is_first && self.only.is_none()) || GATES.contains(id),
        };
        let loops: Vec<_> =
            desk.config.loops.in_order().into_iter().map(|(id, _)| id).filter(runs).collect();

        let mut taken: HashSet<_> = self
            .running
            .iter()
            .cloned()
            .chain(self.queue.iter().map(|work| work.item().into()))
            .collect();
        let is_busy = !taken.is_empty();
        if desk.config.autonomy.default == AutonomyMode::Manual {
            // The end of a stage is a change that wakes dispatch, which would go straight on to the next.
            let set_down = board.records_where(|record| {
                record.phase == Phase::Ready && self.started.contains(&record.item)
            });
            taken.extend(set_down.into_iter().map(|record| record.item));
        }
        if let Some(only) = self.only {
            let all = board.records.keys().chain(board.items.iter().map(|item| &item.id));
            taken.extend(all.filter(|id| *id != only).cloned());
        }
        let mut round = Round {
            desk,
            hand: self.hand,
            board,
            taken,
            is_busy,
            work: Vec::new(),
            news: Vec::new(),
            remarks: Vec::new(),
            faults: Vec::new(),
        };
        let ran = round.catch_up(&self.started).and_then(|()| {
            loops.into_iter().try_for_each(|id| {
                clock::set(store, project, id.as_str(), now, None).and_then(|()| round.run(id))
            })
        });
        let is_ours = |work: &Work| self.only.is_none_or(|only| work.item() == only);
        self.queue.extend(round.work.into_iter().filter(is_ours));
        self.remarks = round.remarks;
        self.tell(round.news);
        round.faults.iter().for_each(|fault| self.outcome.absorb(failure(fault)));
        ran
    }

    /// Whether the switch, the approval and the dials are still what this tick began with.
    fn has_same_orders(&self) -> bool {
        let (desk, dials) = (self.desk, |view: &crate::policy::View| view.flow_config().ok());
        self.hand.job.is_still_wanted(desk.store)
            && super::view(desk.ctx, desk.store, desk.view.scope())
                .is_ok_and(|now| dials(&now) == dials(desk.view) && now.unfinished().is_none())
    }
}

fn perform(job: &Job<'_>, work: &Work, since: Instant) -> Result<(String, Outcome)> {
    let store = Store::open(job.ctx)?;
    let (hand, desk) = (
        job.hand(&store, &format!("item {}", work.item()), since)?,
        Desk::open(job.ctx, &store, &job.view)?,
    );
    let mut carrier = Carrier { desk: &desk, hand: &hand, outcome: fine() };
    let news = match work {
        Work::Carry(id) => carrier.carry(id),
        Work::Answer(id, comment) => carrier.answer(id, comment),
    };
    Ok(match news {
        Ok(news) => (news, carrier.outcome),
        Err(error) => {
            // It stays at work for recovery to count, unless the fault was the tracker's.
            if let Ok(mut record) = desk.record(work.item())
                && record.phase == Phase::Working
            {
                record.why = Some(format!("{error:#}"));
                record.phase = if error.is::<Outage>() { Phase::Queued } else { record.phase };
                desk.save(&mut record)?;
            }
            carrier.outcome.absorb(failure(&error.context(work.item().to_owned())));
            (String::new(), carrier.outcome)
        }
    })
}
