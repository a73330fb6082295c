//! Small pieces that several pages use.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::diagnostic::Diagnostic;
use crate::http::api::agents::Text;
use crate::http::api::end_of_path;
use crate::http::route::Call;
use crate::report::State;
use crate::schedule::runs::Status;
use crate::text::{Digest, printable};

/// Of a longer diff, the rest is counted.
const DIFF_LINES: usize = 5000;

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Waiting,
    Bad,
    Busy,
    Plain,
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Waiting => "waiting",
            Self::Bad => "bad",
            Self::Busy => "busy",
            Self::Plain => "plain",
        }
    }

    pub(super) fn of_run(status: Status) -> Self {
        match status {
            Status::Completed => Self::Good,
            Status::Failed => Self::Bad,
            Status::NeedsAttention | Status::Missed => Self::Waiting,
            Status::Queued | Status::Running => Self::Busy,
            Status::Cancelled | Status::Skipped => Self::Plain,
        }
    }
}

pub(super) fn badge(tone: Tone, word: &str) -> Markup {
    html! { span class={"badge " (tone.class())} { (word.replace('_', " ")) } }
}

pub(super) fn state(state: State) -> Markup {
    let tone = match state {
        State::Active => Tone::Good,
        State::Disabled => Tone::Plain,
        _ if state.is_fault() => Tone::Bad,
        _ => Tone::Waiting,
    };
    badge(tone, state.as_str())
}

pub(super) fn icon(path: &str) -> Markup {
    html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
}

/// One of our own messages, whose commands stand in backticks.
pub(super) fn words(text: &str) -> Markup {
    html! {
        @for (index, part) in printable(text).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// The same with a capital and a full stop, unless it starts with a name.
pub(super) fn sentence(text: &str) -> Markup {
    let (first, end) = (
        text.split(' ').next().unwrap_or_default(),
        if text.ends_with(['.', '?', '!']) { "" } else { "." },
    );
    let is_word =
        first.chars().all(|c| c.is_ascii_lowercase()) && !["dorkos", "ngrok"].contains(&first);
    let at = usize::from(is_word && !first.is_empty());
    words(&format!("{}{}{end}", text[..at].to_ascii_uppercase(), &text[at..]))
}

/// Stands in for a logo, which would have to be fetched from elsewhere.
pub(super) fn monogram(name: &str) -> Markup {
    let tones = [Tone::Good, Tone::Waiting, Tone::Bad, Tone::Busy];
    let tone = tones[name.bytes().map(usize::from).sum::<usize>() % tones.len()];
    html! { span class={"monogram " (tone.class())} aria-hidden="true" { (name.chars().next().unwrap_or('?').to_uppercase()) } }
}

pub(super) fn empty(title: &str, advice: Markup) -> Markup {
    html! { .empty { h2 { (title) } p { (advice) } } }
}

/// How far off it is. The full time is this machine's, which is where schedules run.
pub(super) fn when(call: &Call, at: Timestamp) -> Markup {
    let seconds = at.duration_since(call.ctx.now()).as_secs();
    let span = match seconds.unsigned_abs() {
        0..60 => None,
        seconds @ 60..5400 => Some(format!("{} min", (seconds + 30) / 60)),
        seconds @ 5400..129_600 => Some(format!("{} h", (seconds + 1800) / 3600)),
        seconds => Some(format!("{} days", (seconds + 43_200) / 86_400)),
    };
    let shown = match (span, seconds > 0) {
        (None, true) => "in a moment".into(),
        (None, false) => "just now".into(),
        (Some(span), true) => format!("in {span}"),
        (Some(span), false) => format!("{span} ago"),
    };
    html! { time datetime=(format!("{at:.0}")) title=(clock(at)) { (shown) } }
}

pub(super) fn clock(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%a %-d %b, %H:%M %Z").to_string()
}

pub(super) fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { "< $0.01".into() } else { format!("${:.2}", amount.abs()) }
}

/// A file in a project goes by the project's name, and anything else in the person's home by `~`.
pub(super) fn path(call: &Call, path: &Path) -> Markup {
    let projects = call.daemon.info().projects;
    let project = projects.iter().filter(|root| path.starts_with(root) && path != *root).max();
    let in_project = project
        .and_then(|root| Some(end_of_path(root, &projects).join(path.strip_prefix(root).ok()?)));
    let in_home =
        || Some(Path::new("~").join(path.strip_prefix(call.ctx.env().user_home()?).ok()?));
    let short = in_project.or_else(in_home).unwrap_or(path.into());
    html! { span.path title=(path.display()) { (printable(&short.to_string_lossy())) } }
}

/// Where an agent works. A project goes by its name.
pub(super) fn folder(call: &Call, folder: &Path) -> Markup {
    let projects = call.daemon.info().projects;
    let name = projects.iter().any(|root| root == folder).then(|| end_of_path(folder, &projects));
    path(call, name.as_deref().unwrap_or(folder))
}

/// Text that someone else wrote, with nothing in it hidden.
pub(super) fn verbatim(text: &str) -> Markup {
    html! { pre tabindex="0" { (printable(text)) } }
}

/// Only a diff that can be read elsewhere `is_cut`, since a yes covers all of it.
pub(super) fn diff(diff: &str, is_cut: bool) -> Markup {
    let (diff, limit) = (printable(diff), if is_cut { DIFF_LINES } else { usize::MAX });
    let class = |line: &str| match line.as_bytes() {
        [b'@', b'@', ..] | [b'd', b'i', b'f', b'f', ..] => "hunk",
        [b'+', ..] => "added",
        [b'-', ..] => "removed",
        _ => "same",
    };
    let more = diff.lines().count().saturating_sub(limit);
    html! {
        .diff { @for line in diff.lines().take(limit) { div class=(class(line)) { (line) } } }
        @if more > 0 { p.banner.waiting { (more) " more lines are not shown here. Read the rest with git before you approve." } }
    }
}

pub(super) fn diagnostic(call: &Call, found: &Diagnostic) -> Markup {
    let excerpt = found.excerpt.as_ref().map(|line| {
        let part = |from: usize, count| {
            printable(&line.chars().skip(from).take(count).collect::<String>())
        };
        [
            part(0, found.column - 1),
            part(found.column - 1, found.width),
            part(found.column - 1 + found.width, usize::MAX),
        ]
    });
    html! {
        li.finding {
            p { @if found.is_error() { (badge(Tone::Bad, "error")) } @else { (badge(Tone::Waiting, "warning")) } " " strong { (words(&found.message)) } }
            p.muted { (path(call, &found.path)) span.path { ":" (found.line) ":" (found.column) } }
            @if let Some([before, faulty, after]) = excerpt { pre { (before) mark { (faulty) } (after) } }
            @if let Some(help) = &found.help { p.muted { (sentence(help)) } }
        }
    }
}

pub(super) fn version(version: Option<&Digest>) -> Markup {
    html! { @if let Some(version) = version { input type="hidden" name="version" value=(version.0); } }
}

/// A button that calls the API.
pub(super) fn action(api: &str, class: &str, label: &str) -> Markup {
    html! { form method="post" data-api=(api) { button class=(class) { (label) } } }
}

/// A switch that saves as it is flipped.
pub(super) fn switch(api: &str, label: &str, is_on: bool, seen: Option<&Digest>) -> Markup {
    html! {
        form method="post" data-api=(api) data-auto {
            (version(seen))
            input type="checkbox" role="switch" name="on" checked[is_on] aria-label=(label) title=(label);
        }
    }
}

/// Each is a title, an address, and whether it is this page.
pub(super) fn tabs<'a>(label: &str, tabs: impl Iterator<Item = (&'a str, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (title, href, is_here) in tabs { a href=(href) aria-current=[is_here.then_some("page")] { (title) } }
        }
    }
}

/// Text as it stands in a query, or in one part of a path.
pub(super) fn encoded(text: &str) -> String {
    crate::text::uri_path(text).replace('/', "%2F")
}

pub(super) enum Limit {
    Characters(usize),
    Bytes(u64),
}

/// A text with a Save button and a counter.
pub(super) fn editor(
    api: &str,
    name: &str,
    about: &str,
    Text { text, version }: &Text,
    limit: Limit,
) -> Markup {
    let (length, limit, unit) = match limit {
        Limit::Characters(most) => (text.chars().count(), most, None),
        Limit::Bytes(most) => (text.len(), most as usize, Some(" bytes")),
    };
    html! {
        section id=(name) {
            h2.titled id={(name) "-title"} { (name) }
            p.muted { (about) }
            form method="post" data-api={"PUT " (api) "/" (name)} data-saved="Saved." {
                (self::version(version.as_ref()))
                // HTML drops the first line break of a text area.
                textarea name="text" rows="5" aria-labelledby={(name) "-title"} data-limit=(limit) data-unit=[unit] data-draft=(name) { "\n" (text) }
                .actions { button.primary { "Save" } output.muted { (length) " / " (limit) (unit.unwrap_or_default()) } }
            }
        }
    }
}
