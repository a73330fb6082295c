//! When each occasional thing was last tried, and what came of it.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{Millis, Store};

pub struct Attempt {
    pub at: Timestamp,
    pub fault: Option<String>,
}

impl Store {
    pub fn last_attempt(&self, name: &str) -> Result<Option<Attempt>> {
        self.row("SELECT at, fault FROM attempts WHERE name = ?", [name], |row| {
            Ok(Attempt { at: row.get::<_, Millis>(0)?.0, fault: row.get(1)? })
        })
    }

    pub fn note_attempt(&self, name: &str, at: Timestamp, fault: Option<&str>) -> Result<()> {
        self.change("REPLACE INTO attempts VALUES (?, ?, ?)", params![name, Millis(at), fault])
            .map(drop)
    }

    pub fn forget_attempt(&self, name: &str) -> Result<()> {
        self.change("DELETE FROM attempts WHERE name = ?", [name]).map(drop)
    }
}
