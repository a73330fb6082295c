//! The daemon, killed around a slot. libfaketime moves its clock, so that slots need no waiting for.

use std::process::Child;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{World, eventually};

/// A daemon that is killed with SIGKILL when this is dropped.
pub struct Doomed(Child);

/// The environment for that.
pub fn clock_moved_by(seconds: f64) -> [(&'static str, String); 3] {
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    [
        ("LD_PRELOAD", library),
        ("FAKETIME", format!("{seconds:+}")),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ]
}

impl Doomed {
    pub fn start(world: &World, clock_ms: i64) -> Self {
        let offset = (clock_ms - Timestamp::now().as_millisecond()) as f64 / 1000.0;
        let log = std::fs::File::create(world.root.join("log")).unwrap();
        let mut daemon = world.dorkos(&[]);
        Self(daemon.envs(clock_moved_by(offset)).stderr(log).spawn().unwrap())
    }

    pub fn end(&mut self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
        eventually("the daemon stops", || self.0.try_wait().unwrap().is_some());
    }
}

impl Drop for Doomed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        // What libfaketime would have removed at a proper exit.
        for name in ["faketime_shm", "sem.faketime_sem"] {
            _ = std::fs::remove_file(format!("/dev/shm/{name}_{}", self.0.id()));
        }
    }
}

#[test]
fn two_hundred_kills_around_a_slot_give_no_double_run_and_no_slot_without_a_record() {
    let world = World::new();
    world.skill("tick", "cron: '* * * * *'\nwhen: 'echo >> ran; exit 1'");
    world.write("ran", "");
    world.ok(&["approve", "--all"]);
    world.ok(&["apply"]);
    let database = rusqlite::Connection::open(world.home("state.db")).unwrap();
    let records = |slot: i64| -> Vec<String> {
        let mut query =
            database.prepare("SELECT status FROM runs WHERE scheduled_for = ?").unwrap();
        query.query_map([slot], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let first = Timestamp::now().as_second() / 60 + 2;
    let mut interrupted = std::collections::BTreeSet::new();
    for round in 0..200 {
        let (slot, before) = ((first + round) * 60_000, world.read("ran").len());
        let daemon = Doomed::start(&world, slot - 100);
        // Every other kill counts from the record, so that a slow machine gets that far too.
        let spread = if round % 2 == 0 { 130_000 } else { 15_000 };
        while round % 2 == 1 && records(slot).is_empty() {
            assert!(Timestamp::now().as_second() < (first + 15) * 60, "slot {round} never came");
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(random.next_u64() % spread));
        drop(daemon);
        interrupted.insert(records(slot).pop().unwrap_or("unrecorded".into()));

        // A third of the restarts find the clock stepped back to before the slot.
        let _daemon = Doomed::start(&world, slot + if round % 3 == 0 { -50 } else { 1000 });
        eventually("the slot's run has ended", || {
            assert!(!world.read("../log").contains("error:"), "{}", world.read("../log"));
            records(slot).iter().any(|status| !["queued", "running"].contains(&status.as_str()))
        });
        let (recorded, ran) = (records(slot), world.read("ran").len() - before);
        let is_right =
            (recorded == ["skipped"] && ran == 1) || (recorded == ["failed"] && ran <= 1);
        assert!(is_right, "round {round}: {recorded:?}, and ran {ran} times");
    }
    assert!(
        interrupted.contains("unrecorded") && interrupted.contains("running"),
        "{interrupted:?}"
    );
}
