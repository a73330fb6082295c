//! What there is to fall back on when the database is damaged, and how to.

use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::ErrorCode;

use super::{FILE, Store, create_private};
use crate::context::{Context, Home};

const DAILY_COPY: &str = "state-daily.db";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

impl Store {
    /// Reads the whole file for damage.
    pub fn check(&self, home: &Home) -> Result<()> {
        let verdict = self.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        ensure!(verdict.map_err(|error| explain(error.into(), home))? == "ok", damaged(home));
        Ok(())
    }

    /// Renews the copy in `backups/` if it is a day old. A damaged database never replaces it.
    pub fn copy_daily(&self, ctx: &Context) -> Result<()> {
        let copy = ctx.home.private_folder("backups")?.join(DAILY_COPY);
        let made = copy.metadata().ok().filter(|copy| copy.len() > 0);
        let age = made.and_then(|copy| copy.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age < DAY) {
            return Ok(());
        }
        self.check(&ctx.home)?;
        create_private(&copy);
        // The copy is one transaction, so a kill or a full disk leaves the old one.
        Ok(self.backup(rusqlite::MAIN_DB, copy, None::<fn(_)>)?)
    }
}

fn damaged(home: &Home) -> String {
    format!(
        "{} is damaged, and is left as it is. To restore it, stop the daemon, move `{FILE}*` aside, and copy \
         backups/{DAILY_COPY} to `{FILE}`. With no copy a new one is made, and tasks ask for approval again",
        home.root().join(FILE).display()
    )
}

/// Says what to do about a fault of the database's file. Any other error is returned as it is.
pub fn explain(error: anyhow::Error, home: &Home) -> anyhow::Error {
    let code = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    match code {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            anyhow::anyhow!(damaged(home))
        }
        Some(
            ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::ReadOnly
            | ErrorCode::CannotOpen,
        ) => {
            anyhow::anyhow!(
                "cannot write {}; its disk may be full or read-only ({})",
                home.root().join(FILE).display(),
                error.root_cause()
            )
        }
        _ => error,
    }
}
