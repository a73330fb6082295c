//! A JSON-lines log in `logs/dorkos.log`, rotated by size, and a readable one on the terminal.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, fmt, reload};

use crate::context::Context;
use crate::secret;
use crate::spec::config::LogLevel;

pub(super) struct Log {
    level: reload::Handle<LevelFilter, Registry>,
    file: LogFile,
}

#[derive(Clone)]
struct LogFile(Arc<Mutex<(FileRotate<AppendCount>, secret::Known)>>);

impl Log {
    pub(super) fn start(ctx: &Context, colour: bool) -> Result<Self> {
        ctx.home.private_folder("logs")?;
        let file = LogFile(Arc::new(Mutex::new(open(ctx))));
        let (filter, level) = reload::Layer::new(level(ctx));
        let writer = file.clone();
        let to_file = fmt::layer()
            .json()
            .flatten_event(true)
            .with_target(false)
            .with_writer(move || writer.clone());
        let local_time: fn(&mut Writer<'_>) -> std::fmt::Result =
            |line| write!(line, "{}", jiff::ZonedDateTime::now().strftime("%H:%M:%S"));
        // The other fields repeat the message, for programs that read the file.
        let shared = file.clone();
        let message_alone = format::debug_fn(move |line, field, value| match field.name() {
            "message" => line.write_str(&crate::text::printable(
                &shared.lock().1.hide_values(&format!("{value:?}")),
            )),
            _ => Ok(()),
        });
        let to_terminal = fmt::layer()
            .with_target(false)
            .with_timer(local_time)
            .with_ansi(colour)
            .fmt_fields(message_alone.delimited(""));
        tracing_subscriber::registry()
            .with(filter)
            // Libraries would log what is sent to other services, tokens too.
            .with(tracing_subscriber::filter::filter_fn(|entry| {
                entry.target().starts_with("dorkos")
            }))
            .with(to_file)
            .with(to_terminal.with_writer(io::stderr).log_internal_errors(false))
            .try_init()?;
        Ok(Self { level, file })
    }

    /// Follows a change of the `logging` settings.
    pub(super) fn configure(&self, ctx: &Context) {
        let _ = self.level.reload(level(ctx));
        *self.file.lock() = open(ctx);
    }
}

fn level(ctx: &Context) -> LevelFilter {
    match ctx.config().logging.level {
        LogLevel::Fatal => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    }
}

fn open(ctx: &Context) -> (FileRotate<AppendCount>, secret::Known) {
    let logging = &ctx.config().logging;
    // `BytesSurpassed` turns over between entries, so that no line is split across files.
    let limit = ContentLimit::BytesSurpassed(logging.max_log_size_kb * 1024);
    let file = FileRotate::new(
        ctx.home.root().join("logs/dorkos.log"),
        AppendCount::new(logging.max_log_files),
        limit,
        Compression::None,
        None,
    );
    (file, ctx.settings.secrets())
}

impl LogFile {
    fn lock(&self) -> MutexGuard<'_, (FileRotate<AppendCount>, secret::Known)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for LogFile {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let (file, secrets) = &mut *self.lock();
        file.write_all(secrets.hide_values(&String::from_utf8_lossy(entry)).as_bytes())
            .map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.lock().0.flush()
    }
}
