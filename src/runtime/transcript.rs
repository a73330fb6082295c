//! The events of a run or a chat, as they are kept: a line of JSON each.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use super::event::{Event, Failure};
use crate::source::files;

const FILE: &str = "events.jsonl";
/// More bytes than the line that ends a turn can have.
const TAIL: u64 = 8192;

pub struct Writer(File);

impl Writer {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(folder.join(FILE))?))
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        Ok(self.0.write_all(format!("{}\n", serde_json::json!(event)).as_bytes())?)
    }
}

/// Says why the last turn ended, unless the transcript says so already.
pub fn close_turn(folder: &Path, why: &str) -> Result<()> {
    let (events, _) = read_from(folder, length(folder).saturating_sub(TAIL))?;
    if length(folder) == 0 || matches!(events.last(), Some(Event::Finished { .. })) {
        return Ok(());
    }
    let mut writer = Writer::open(folder)?;
    // A kill may have left half a line.
    writer.0.write_all(b"\n")?;
    writer.add(&Event::Finished { failure: Some(Failure::new(None, why)) })
}

/// How many bytes there are so far.
pub fn length(folder: &Path) -> u64 {
    folder.join(FILE).metadata().map_or(0, |file| file.len())
}

/// The events from a byte on, and the byte to go on from. A line that is still being written is
/// left for then, and one that is only partly in range, or was cut off by a kill, is passed over.
pub fn read_from(folder: &Path, start: u64) -> Result<(Vec<Event>, u64)> {
    let mut bytes = Vec::new();
    match File::open(folder.join(FILE)) {
        Err(error) if files::is_absent(&error) => {}
        opened => {
            let mut file = opened?;
            file.seek(SeekFrom::Start(start))?;
            file.read_to_end(&mut bytes)?;
        }
    }
    let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let events = bytes[..whole]
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok());
    Ok((events.collect(), start + whole as u64))
}
