//! When a task is due: a five-field cron in a time zone, and durations such as `1h30m`.

use std::sync::Arc;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::suggest;

/// Why a value was rejected, and what to write instead.
#[derive(Debug)]
pub struct Rejected {
    pub message: String,
    pub help: String,
}

fn reject<T>(message: impl Into<String>, help: impl Into<String>) -> Result<T, Rejected> {
    Err(Rejected { message: message.into(), help: help.into() })
}

/// A parsed cron expression that is known to fire.
#[derive(Debug, Clone)]
pub struct CronLine {
    written: Arc<str>,
    parsed: Arc<Cron>,
}

impl CronLine {
    pub fn parse(written: &str) -> Result<Self, Rejected> {
        const FIELDS: &str =
            "write minute, hour, day of month, month and day of week, such as `0 9 * * 1-5`";
        let fields: Vec<_> = written.split_whitespace().collect();
        match fields.len() {
            1 if written.trim().starts_with('@') => {}
            5 => {}
            6 => {
                let (seconds_first, year_last) = (fields[1..].join(" "), fields[..5].join(" "));
                let help = format!(
                    "write `{seconds_first}` if the first is seconds, or `{year_last}` if the last is a year"
                );
                return reject("this cron has six fields, which can be read two ways", help);
            }
            count => {
                return reject(format!("a cron has five fields, but this has {count}"), FIELDS);
            }
        }
        let step = |field: &str| {
            field
                .split(',')
                .filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok())
                .max()
                .unwrap_or(0)
        };
        if let Some((field, _)) =
            fields.iter().zip([60, 24, 31, 12, 7]).find(|(field, range)| step(field) > *range)
        {
            return reject(
                format!(
                    "the step in `{field}` is larger than its field, so it would not be kept to"
                ),
                "a step starts again every hour, day or month; list the times instead",
            );
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            // Otherwise `30 1,13 * * *` fires twice at 01:30 when clocks go back.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let parsed = match parser.parse(&fields.join(" ")) {
            Ok(parsed) => parsed,
            Err(error) => {
                return reject(
                    format!(
                        "not a valid cron: {}",
                        error.to_string().replace("Component error: ", "")
                    ),
                    format!("{FIELDS}; a range runs from low to high"),
                );
            }
        };
        if parsed
            .find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true)
            .is_err()
        {
            return reject("this cron never fires", "check that the month has such a day");
        }
        Ok(Self { written: fields.join(" ").into(), parsed: parsed.into() })
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// "At 09:00, on Monday".
    pub fn in_words(&self) -> String {
        self.parsed
            .describe()
            .trim_end_matches('.')
            .replace("Monday, Tuesday, Wednesday, Thursday, and Friday", "weekdays")
    }

    /// "09:00 to 06:00" if only the time differs, and otherwise both in full.
    pub fn change_in_words(&self, other: &Self) -> String {
        let [before, after] = [self, other].map(Self::in_words);
        let parts = |words: &str| {
            words
                .strip_prefix("At ")?
                .split_at_checked(5)
                .filter(|(time, _)| time.contains(':'))
                .map(|(time, rest)| (time.to_owned(), rest.to_owned()))
        };
        match parts(&before).zip(parts(&after)) {
            Some(((then, days), (now, same_days))) if days == same_days => {
                format!("{then} to {now}")
            }
            _ => format!("\"{before}\" to \"{after}\""),
        }
    }

    /// Whether both day fields are set, in which case either one is enough to fire.
    pub fn sets_both_day_fields(&self) -> bool {
        let fields: Vec<_> = self.written.split(' ').collect();
        matches!(fields[..], [_, _, day, _, weekday] if ![day, weekday].iter().any(|field| ["*", "?"].contains(field)))
    }
}

/// A cron and the zone that it is read in.
#[derive(Debug, Clone)]
pub struct Cadence {
    pub cron: CronLine,
    pub zone: TimeZone,
}

impl Cadence {
    /// The first slot strictly after `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let from =
            Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        self.cron.parsed.find_next_occurrence(&from, false).ok().map(|slot| slot.timestamp())
    }

    pub fn slots_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |slot| self.next_after(*slot))
    }
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}

/// The name of this machine's time zone.
pub fn local_zone() -> String {
    zone_name(&TimeZone::system()).to_owned()
}

pub fn parse_zone(name: &str) -> Result<TimeZone, Rejected> {
    match TimeZone::get(name.trim()) {
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        _ => {
            let names: Vec<_> = jiff::tz::db().available().collect();
            let help = suggest::nearest(name, names.iter().map(|name| name.as_str())).map_or_else(
                || "use an IANA name, such as `Europe/Lisbon` or `UTC`".into(),
                suggest::did_you_mean,
            );
            reject(format!("unknown time zone `{name}`"), help)
        }
    }
}

/// Reads `30s`, `2h30m` or `90 minutes`.
pub fn parse_duration(written: &str) -> Result<SignedDuration, Rejected> {
    const YEAR: SignedDuration = SignedDuration::from_hours(24 * 366);
    let written = written.trim();
    if written.parse::<u64>().is_ok_and(|number| number > 0) {
        return reject(
            format!("`{written}` has no unit"),
            format!("write `{written}s` for seconds or `{written}m` for minutes"),
        );
    }
    match written.parse::<SignedDuration>() {
        // `1:30` could be hours and minutes, or minutes and seconds.
        Ok(duration) if !duration.is_negative() && duration <= YEAR && !written.contains(':') => {
            Ok(duration)
        }
        _ => reject(
            format!("`{written}` is not a duration of up to a year"),
            "write hours, minutes and seconds, such as `30s`, `45m` or `2h30m`",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let cadence =
            Cadence { cron: CronLine::parse(cron).unwrap(), zone: parse_zone(zone).unwrap() };
        cadence
            .slots_after(from.parse().unwrap())
            .take(count)
            .map(|slot| slot.to_string())
            .collect()
    }

    #[test]
    fn weekdays_count_from_sunday_as_zero_or_seven() {
        let saturday = "2027-01-02T12:00:00Z";
        assert_eq!(slots("0 9 * * 1-5", "UTC", saturday, 1), ["2027-01-04T09:00:00Z"]);
        for sunday in ["0 9 * * 0", "0 9 * * 7", "0 9 * jan sun"] {
            assert_eq!(slots(sunday, "UTC", saturday, 1), ["2027-01-03T09:00:00Z"]);
        }
    }

    #[test]
    fn a_fixed_time_fires_once_when_clocks_change() {
        let spring = slots("30 2 * * *", "America/New_York", "2027-03-14T00:00:00Z", 2);
        assert_eq!(spring, ["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]);
        let autumn = slots("30 1,13 * * *", "America/New_York", "2027-11-07T00:00:00Z", 2);
        assert_eq!(autumn, ["2027-11-07T05:30:00Z", "2027-11-07T18:30:00Z"]);
    }

    #[test]
    fn crons_that_never_fire_or_read_two_ways_are_rejected() {
        for cron in
            ["0 0 30 2 *", "0 9 * * * *", "@reboot", "every day", "61 * * * *", "*/90 * * * *"]
        {
            assert!(CronLine::parse(cron).is_err(), "{cron}");
        }
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(parse_duration("1h30m").unwrap(), SignedDuration::from_mins(90));
        for written in ["90", "", "-5m", "1:30:00", "2d"] {
            assert!(parse_duration(written).is_err(), "{written}");
        }
    }
}
