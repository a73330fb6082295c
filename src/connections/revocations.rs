//! Sign-ins that are over here, and still have to be ended at their service.
//!
//! Each is a file among the secrets, so that no token gets into the database's backups.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::mcp_client::oauth::{Revocation, SignIn};
use crate::source::files::{self, Mode};

const FOLDER: &str = "secrets/revoking";
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// For how long it is said that one could not be ended.
const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Revocation")]
pub struct Unfinished {
    pub label: String,
    /// Where the person can end it themselves.
    pub site: String,
    pub fault: Option<String>,
    pub is_given_up: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    about: Unfinished,
    sign_in: Option<SignIn>,
    attempts: u32,
    due: Timestamp,
}

impl std::fmt::Display for Unfinished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let why = self.fault.as_ref().map(|fault| format!(" ({fault})")).unwrap_or_default();
        if self.is_given_up {
            write!(
                f,
                "dorkos cannot end its access at the service{why}; remove it yourself at {}",
                self.site
            )
        } else {
            write!(
                f,
                "its access at the service is not ended yet{why}, and the daemon keeps trying"
            )
        }
    }
}

fn write(path: &std::path::Path, record: &Record) -> Result<()> {
    files::write(path, Mode::Private, &serde_json::to_string(record)?).map(drop)
}

pub(super) fn queue(ctx: &Context, label: &str, sign_in: SignIn) -> Result<()> {
    let path = ctx.home.private_folder(FOLDER)?.join(format!("{}.json", sign_in.id));
    let about =
        Unfinished { label: label.into(), site: sign_in.site(), fault: None, is_given_up: false };
    write(&path, &Record { about, sign_in: Some(sign_in), attempts: 0, due: ctx.now() })
}

fn records(ctx: &Context) -> impl Iterator<Item = (PathBuf, Record)> {
    let entries = std::fs::read_dir(ctx.home.root().join(FOLDER)).into_iter().flatten().flatten();
    let paths = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"));
    paths.filter_map(|path| files::read_json(&path).ok()?.map(|record| (path, record)))
}

pub fn unfinished(ctx: &Context) -> Vec<Unfinished> {
    records(ctx).map(|(_, record)| record.about).collect()
}

/// Returns when the next one is due.
pub fn try_due(ctx: &Context) -> Result<Option<Timestamp>> {
    for (path, mut record) in records(ctx).filter(|(_, record)| record.due <= ctx.now()) {
        match record.sign_in.as_ref().map_or(Revocation::Done, SignIn::revoke) {
            Revocation::Done => {
                files::remove_tree(&path)?;
                continue;
            }
            Revocation::TryAgain(error) => {
                record.about.fault = Some(format!("{error:#}"));
                record.due = ctx.now()
                    + SignedDuration::from_secs(2 << record.attempts.min(20)).min(LONGEST_PAUSE);
                record.attempts += 1;
            }
            Revocation::Impossible(why) => {
                (record.about.fault, record.about.is_given_up) = (Some(why), true);
                (record.sign_in, record.due) = (None, ctx.now() + KEPT);
            }
        }
        write(&path, &record)?;
    }
    Ok(records(ctx).map(|(_, record)| record.due).min())
}
