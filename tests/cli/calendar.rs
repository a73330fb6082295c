//! A year of slots, against a check that reads the wall clock minute by minute and knows no cron.

use dorkos::spec::cadence::{Cadence, CronLine, parse_zone};
use jiff::Timestamp;
use jiff::civil::{DateTime, Weekday};

type Reading = fn(DateTime) -> bool;

/// Each cron, whether it names fixed times, and the wall-clock readings that it means.
const CRONS: [(&str, bool, Reading); 9] = [
    ("30 2 * * *", true, |t| (t.hour(), t.minute()) == (2, 30)),
    ("15 2 * * 7", true, |t| (t.hour(), t.minute(), t.weekday()) == (2, 15, Weekday::Sunday)),
    ("45 1,23 * * *", true, |t| [1, 23].contains(&t.hour()) && t.minute() == 45),
    ("@daily", true, |t| (t.hour(), t.minute()) == (0, 0)),
    ("0,30 0-3 * * *", true, |t| t.hour() <= 3 && t.minute() % 30 == 0),
    ("0 9 31 mar-oct *", true, |t| {
        (t.hour(), t.minute(), t.day()) == (9, 0, 31) && (3..=10).contains(&t.month())
    }),
    ("@hourly", false, |t| t.minute() == 0),
    ("*/20 * * * *", false, |t| t.minute() % 20 == 0),
    ("*/10 2 * * sun", false, |t| {
        (t.hour(), t.minute() % 10, t.weekday()) == (2, 0, Weekday::Sunday)
    }),
];

#[test]
fn a_year_agrees_with_the_wall_clock_in_every_zone() {
    let start = "2027-01-01T00:00:00Z".parse::<Timestamp>().unwrap().as_second() / 60;
    let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
    let end = start + 365 * 24 * 60;
    for name in [
        "Australia/Lord_Howe",
        "America/Santiago",
        "America/New_York",
        "Europe/London",
        "Asia/Kathmandu",
    ] {
        let zone = parse_zone(name).unwrap();
        let wall = |minute| minute + i64::from(zone.to_offset(at(minute)).seconds()) / 60;
        let read = |wall| jiff::tz::Offset::UTC.to_datetime(at(wall));
        let (mut expected, mut changes) = (vec![Vec::new(); CRONS.len()], Vec::new());
        let (mut latest, mut previous) = (wall(start), wall(start));
        for minute in start + 1..end {
            let now = wall(minute);
            // A fixed time is due when the clock first reaches or passes it; any other whenever it shows.
            let (reached, shown) = ((latest + 1..=now).map(read).collect::<Vec<_>>(), [read(now)]);
            for ((_, is_fixed, means), slots) in CRONS.iter().zip(&mut expected) {
                let readings = if *is_fixed { &reached[..] } else { &shown };
                if readings.iter().any(|reading| means(*reading)) {
                    slots.push(at(minute));
                }
            }
            changes.extend((now != previous + 1).then_some(minute));
            (latest, previous) = (latest.max(now), now);
        }
        assert_eq!(changes.len(), if name == "Asia/Kathmandu" { 0 } else { 2 });
        for ((cron, ..), expected) in CRONS.iter().zip(expected) {
            let cadence = Cadence { cron: CronLine::parse(cron).unwrap(), zone: zone.clone() };
            let mut slots = cadence.slots_after(at(start));
            for slot in &expected {
                assert_eq!(slots.next(), Some(*slot), "{cron} in {name}");
            }
            assert!(slots.next() >= Some(at(end)), "{cron} in {name}");
            // A daemon may start at any minute around a change of the clocks.
            for from in changes.iter().flat_map(|change| change - 150..change + 150).map(at) {
                if let Some(next) = expected.get(expected.partition_point(|slot| *slot <= from)) {
                    assert_eq!(
                        cadence.next_after(from),
                        Some(*next),
                        "{cron} in {name} from {from}"
                    );
                }
            }
        }
    }
}
