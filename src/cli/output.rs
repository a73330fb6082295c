//! Everything that the command line prints. Text from files is made harmless on its way through.

use std::fmt::{Display, Write as _};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;

use crate::diagnostic::{Diagnostic, Invalid};
use crate::report::{Action, Change, Resource, State};
use crate::text::printable;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const WAITING: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

pub(super) struct Cell(Style, String);

pub(super) fn cell(style: Style, text: impl Display) -> Cell {
    Cell(style, text.to_string())
}

pub(super) fn plain(text: impl Display) -> Cell {
    cell(PLAIN, text)
}

pub(super) fn state(state: State) -> Cell {
    in_colour_of(state, state)
}

pub(super) fn in_colour_of(state: State, text: impl std::fmt::Display) -> Cell {
    let style = match state {
        State::Active => GOOD,
        State::Disabled => DIM,
        State::PendingApproval | State::Paused | State::Unreachable => WAITING,
        State::Invalid | State::Conflict | State::Failed => BAD,
    };
    cell(style, text)
}

fn mark(action: Action) -> (Style, char) {
    match action {
        Action::Create => (GOOD, '+'),
        Action::Update => (WAITING, '~'),
        Action::Remove => (BAD, '-'),
    }
}

/// A time on the person's own clock.
pub(super) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
}

pub(super) struct Output {
    is_json: bool,
    pending: String,
    has_failed: bool,
    is_closed: bool,
    /// Shown until there is something to print.
    progress: Option<ProgressBar>,
    here: Option<PathBuf>,
    /// What a failure must not repeat.
    pub secrets: crate::secret::Known,
}

impl Output {
    pub(super) fn new(is_json: bool) -> Self {
        Self {
            is_json,
            pending: String::new(),
            has_failed: false,
            is_closed: false,
            progress: None,
            here: std::env::current_dir().ok(),
            secrets: Default::default(),
        }
    }

    /// At a terminal, counts the seconds from the first on, so that quick work shows nothing.
    pub(super) fn show_progress(&mut self) {
        let waited = |state: &ProgressState, line: &mut dyn std::fmt::Write| {
            if let seconds @ 1.. = state.elapsed().as_secs() {
                let _ = write!(line, "Working… {seconds}s");
            }
        };
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{waited}")
            && !bar.is_hidden()
        {
            bar.set_style(style.with_key("waited", waited));
            bar.enable_steady_tick(std::time::Duration::from_millis(250));
            self.progress = Some(bar);
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.is_json
    }

    /// Prints `value` under `--json`, and otherwise whatever `as_text` says.
    pub(super) fn answer(&mut self, value: &impl Serialize, as_text: impl FnOnce(&mut Self)) {
        if self.is_json { self.json(value) } else { as_text(self) }
    }

    pub(super) fn json(&mut self, value: &impl Serialize) {
        match serde_json::to_string_pretty(value) {
            Ok(text) => self.pending += &(text + "\n"),
            Err(error) => self.failure(&error.into()),
        }
    }

    pub(super) fn line(&mut self, text: impl Display) {
        self.styled(PLAIN, text);
    }

    /// Text with no line end after it.
    pub(super) fn piece(&mut self, text: &str) {
        self.pending += &printable(text);
    }

    pub(super) fn styled(&mut self, style: Style, text: impl Display) {
        let _ = writeln!(self.pending, "{style}{}{style:#}", printable(&text.to_string()));
    }

    /// Aligned columns. An empty header is left out.
    pub(super) fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let header =
            (!header.is_empty()).then(|| header.iter().map(|title| cell(DIM, title)).collect());
        let mut table = tabwriter::TabWriter::new(Vec::new()).ansi(true).minwidth(0);
        for row in header.into_iter().chain(rows) {
            let show = |Cell(style, text): &Cell| match printable(text).replace(['\n', '\t'], " ") {
                text if text.is_empty() => text,
                text => format!("{style}{text}{style:#}"),
            };
            let _ = writeln!(table, "{}", row.iter().map(show).collect::<Vec<_>>().join("\t"));
        }
        let aligned = table.into_inner().unwrap_or_default();
        String::from_utf8_lossy(&aligned)
            .lines()
            .for_each(|line| _ = writeln!(self.pending, "{}", line.trim_end()));
    }

    /// A path, shortened if it lies in the current folder.
    pub(super) fn path(&self, path: &Path) -> String {
        let inside = self
            .here
            .as_ref()
            .and_then(|here| path.strip_prefix(here).ok())
            .filter(|inside| *inside != "");
        inside.unwrap_or(path).display().to_string()
    }

    pub(super) fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        self.pending += &self.render(diagnostics);
    }

    fn render(&self, diagnostics: &[Diagnostic]) -> String {
        diagnostics
            .iter()
            .map(|found| found.render(&printable(&self.path(&found.path))) + "\n\n")
            .collect()
    }

    pub(super) fn diff(&mut self, diff: &str) {
        for line in diff.lines().skip_while(|line| line.starts_with("@@")) {
            let style = [("+", GOOD), ("-", BAD), ("@@", DIM)]
                .into_iter()
                .find(|(start, _)| line.starts_with(start));
            self.styled(style.map_or(PLAIN, |(_, style)| style), format_args!("    {line}"));
        }
    }

    pub(super) fn changes(&mut self, changes: &[Change], with_diffs: bool) {
        for change in changes {
            let (style, sign) = mark(change.action);
            let name = match change.kind {
                crate::report::Kind::Projection => self.path(&change.path),
                kind => format!("{kind} {}", change.name),
            };
            let _ = writeln!(
                self.pending,
                "{style}{sign} {}{style:#}  {DIM}{}{DIM:#}",
                printable(&name),
                printable(&change.detail)
            );
            change.diff.iter().filter(|_| with_diffs).for_each(|diff| self.diff(diff));
        }
    }

    /// How two commits differ, where the words are the point.
    pub(super) fn differences(&mut self, changes: &[Change], with_diffs: bool) {
        for change in changes {
            let (style, sign) = mark(change.action);
            self.styled(
                style,
                format_args!("{sign} {} {}: {}", change.kind, change.name, change.detail),
            );
            change.diff.iter().filter(|_| with_diffs).for_each(|diff| self.diff(diff));
        }
    }

    pub(super) fn problems(&mut self, problems: &[Resource]) {
        for problem in problems {
            let reason = problem.reason.as_deref().unwrap_or_default();
            self.styled(BAD, format_args!("! {}: {reason}", self.path(&problem.path)));
            problem.diff.iter().for_each(|diff| self.diff(diff));
        }
    }

    /// Goes to stderr, so that it never spoils JSON or a pipe.
    pub(super) fn warning(&mut self, text: impl Display) {
        self.flush();
        let _ = writeln!(
            anstream::stderr(),
            "{WAITING}warning{WAITING:#}: {}",
            printable(&text.to_string())
        );
    }

    /// The same for what the person has to do before the command can end.
    pub(super) fn aside(&mut self, text: impl Display) {
        self.flush();
        let _ = writeln!(anstream::stderr(), "{}", printable(&text.to_string()));
    }

    /// Asks at the terminal, and returns the line that was typed.
    pub(super) fn ask(&mut self, question: &str) -> std::io::Result<String> {
        self.flush();
        write!(anstream::stderr(), "{} ", printable(question))?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(answer.trim().to_owned())
    }

    pub(super) fn confirm(&mut self, question: &str) -> std::io::Result<bool> {
        Ok(crate::spec::schema::switch(&self.ask(&format!("{question} [y/N]"))?) == Some(true))
    }

    pub(super) fn failure(&mut self, error: &anyhow::Error) {
        let diagnostics = error.downcast_ref::<Invalid>().map(|invalid| {
            invalid.0.iter().filter(|found| found.is_error()).cloned().collect::<Vec<_>>()
        });
        let message = self.secrets.hide_values(&format!("{error:#}"));
        if self.is_json {
            self.pending = format!(
                "{:#}\n",
                json!({ "error": message, "diagnostics": diagnostics.as_deref().unwrap_or_default() })
            );
        }
        self.flush();
        let error_line = |text: &str| format!("{BAD}error{BAD:#}: {}", printable(text));
        let shown = match diagnostics {
            None => error_line(&message),
            Some(found) if error.chain().count() == 1 => self.render(&found),
            // The diagnostics give the cause, and the outermost context what came of it.
            Some(found) => {
                self.render(&found) + &error_line(&self.secrets.hide_values(&error.to_string()))
            }
        };
        let _ = writeln!(anstream::stderr(), "{}", shown.trim_end());
    }

    pub(super) fn flush(&mut self) {
        self.progress.take().iter().for_each(ProgressBar::finish_and_clear);
        let pending = std::mem::take(&mut self.pending);
        let mut stdout = anstream::stdout();
        // Stripped in one go, since the stream would write each piece between two styles by itself.
        let is_plain = stdout.current_choice() == anstream::ColorChoice::Never;
        let written = if is_plain {
            std::io::stdout()
                .write_all(anstream::adapter::strip_str(&pending).to_string().as_bytes())
        } else {
            stdout.write_all(pending.as_bytes())
        };
        if let Err(error) = written.and_then(|()| stdout.flush()) {
            self.is_closed = true;
            // A reader such as `head` that has seen enough is no failure.
            self.has_failed |= error.kind() != ErrorKind::BrokenPipe;
        }
    }

    /// Whether a write has found nobody to take it.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Returns whether everything could be written.
    pub(super) fn finish(mut self) -> bool {
        self.flush();
        !self.has_failed
    }
}
