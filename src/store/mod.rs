//! `state.db`: what happened and what the person decided. Each feature owns its own tables.

mod attempts;
mod repair;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql, Transaction, TransactionBehavior};

pub use self::repair::explain;
use crate::context::Context;
use crate::source::files;

const FILE: &str = "state.db";

/// Released migrations never change; a new format is a new entry.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_authority.sql"),
    include_str!("migrations/003_revisions.sql"),
    include_str!("migrations/004_flow.sql"),
    include_str!("migrations/005_console.sql"),
    include_str!("migrations/006_team.sql"),
    include_str!("migrations/007_relay.sql"),
    include_str!("migrations/008_connections.sql"),
    include_str!("migrations/009_edge.sql"),
];

/// One connection. Each thread opens its own.
pub struct Store(Connection);

impl std::ops::Deref for Store {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

/// SQLite would make a database readable by all, and gives its side files the same mode. An existing
/// file is not opened here: closing it would drop the locks of this process's other connections.
fn create_private(path: &std::path::Path) {
    let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
}

impl Store {
    pub fn open(ctx: &Context) -> Result<Self> {
        let path = ctx.home.root().join(FILE);
        Self::open_with(ctx, MIGRATIONS).with_context(|| format!("cannot open {}", path.display()))
    }

    fn open_with(ctx: &Context, migrations: &[&str]) -> Result<Self> {
        let path = ctx.home.private_folder("")?.join(FILE);
        create_private(&path);
        let store = Self(Connection::open(&path)?);
        store.busy_timeout(Duration::from_secs(20))?;
        store.pragma_update(None, "foreign_keys", true)?;
        if store.version()? != migrations.len() {
            store.migrate(ctx, migrations)?;
        }
        Ok(store)
    }

    fn version(&self) -> Result<usize> {
        Ok(self.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
    }

    fn migrate(&self, ctx: &Context, migrations: &[&str]) -> Result<()> {
        let _lock = files::lock_folder(ctx.home.root())?;
        let found = self.version()?;
        if found > migrations.len() {
            bail!(
                "it has format {found}, and this dorkos knows only up to {}; upgrade dorkos, or restore a file from backups/",
                migrations.len()
            );
        }
        self.pragma_update(None, "journal_mode", "WAL")?;
        for (sql, number) in migrations.iter().zip(1_u32..).skip(found) {
            if found > 0 {
                let name =
                    format!("state-{}-pre-{number:03}.db", ctx.now().strftime("%Y%m%d-%H%M%S"));
                self.backup(
                    rusqlite::MAIN_DB,
                    ctx.home.private_folder("backups")?.join(name),
                    None::<fn(_)>,
                )?;
            }
            self.atomically(|| {
                self.execute_batch(sql).with_context(|| format!("migration {number} failed"))?;
                Ok(self.pragma_update(None, "user_version", number)?)
            })?;
        }
        Ok(())
    }

    /// Does all of `work` or none of it, with no other writer in between.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_autocommit() {
            return work();
        }
        let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Writes without waiting for the disk, for when an agent is waiting. A power cut could lose
    /// that, and cannot damage the database. Not within a transaction.
    pub fn in_haste<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.execute_batch("PRAGMA synchronous = NORMAL")?;
        let result = work();
        self.execute_batch("PRAGMA synchronous = FULL")?;
        result
    }

    /// Differs once anyone has written, through this connection or another.
    pub fn progress(&self) -> Progress {
        let by_others = self.row("PRAGMA data_version", [], |row| row.get(0)).ok().flatten();
        Progress(self.total_changes(), by_others)
    }

    /// Runs a statement, and counts the rows that it changed.
    pub fn change(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub fn row<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnOnce(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(rusqlite::OptionalExtension::optional(
            self.prepare_cached(sql)?.query_row(params, read),
        )?)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Progress(u64, Option<i64>);

/// A time as it is stored.
#[derive(Debug, Clone, Copy)]
pub struct Millis(pub Timestamp);

impl Millis {
    pub fn column(row: &rusqlite::Row<'_>, name: &str) -> rusqlite::Result<Option<Timestamp>> {
        Ok(row.get::<_, Option<Self>>(name)?.map(|time| time.0))
    }
}

impl ToSql for Millis {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.as_millisecond().to_sql(assign)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_millisecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}

/// Reads a column that holds one of an enum's words.
pub fn word<T: std::str::FromStr<Err = String>>(
    row: &rusqlite::Row<'_>,
    name: &str,
) -> rusqlite::Result<T> {
    row.get_ref(name)?
        .as_str()?
        .parse()
        .map_err(|expected: String| FromSqlError::Other(expected.into()).into())
}

/// Reads a column that holds JSON, or NULL for the default.
pub fn json<T: serde::de::DeserializeOwned + Default>(
    row: &rusqlite::Row<'_>,
    name: &str,
) -> rusqlite::Result<T> {
    let parsed = row.get_ref(name)?.as_str_or_null()?.map(serde_json::from_str).transpose();
    Ok(parsed.map_err(FromSqlError::other)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::testing::Sandbox;

    #[test]
    fn each_migration_is_preceded_by_a_backup_and_keeps_the_data() {
        let sandbox = Sandbox::new();
        let steps = [
            "CREATE TABLE a (x); INSERT INTO a VALUES (7)",
            "ALTER TABLE a ADD y",
            "ALTER TABLE a ADD z",
        ];
        Store::open_with(&sandbox.ctx, &steps[..1]).unwrap();
        let store = Store::open_with(&sandbox.ctx, &steps).unwrap();

        assert_eq!(
            store.row("SELECT x FROM a WHERE z IS NULL", [], |row| row.get(0)).unwrap(),
            Some(7)
        );
        let backups = std::fs::read_dir(sandbox.ctx.home.root().join("backups")).unwrap();
        let mut versions: Vec<_> = backups
            .map(|file| Store(Connection::open(file.unwrap().path()).unwrap()).version().unwrap())
            .collect();
        versions.sort();
        assert_eq!(versions, [1, 2]);
    }

    #[test]
    fn a_failed_migration_changes_nothing_and_a_newer_format_is_refused() {
        let sandbox = Sandbox::new();
        assert!(
            Store::open_with(&sandbox.ctx, &["CREATE TABLE a (x)", "DROP TABLE a; nonsense"])
                .is_err()
        );
        let store = Store::open_with(&sandbox.ctx, &["CREATE TABLE a (x)"]).unwrap();
        assert_eq!(store.change("INSERT INTO a VALUES (1)", []).unwrap(), 1);
        assert!(
            Store::open_with(&sandbox.ctx, &[])
                .err()
                .unwrap()
                .to_string()
                .contains("upgrade dorkos")
        );
    }
}
