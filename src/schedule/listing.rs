//! A task as it is listed.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Task;
use crate::report::State;
use crate::spec::agent::RuntimeId;
use crate::text::Digest;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Task")]
pub struct Listed {
    pub name: String,
    pub full_name: String,
    pub path: std::path::PathBuf,
    pub state: State,
    pub reason: Option<String>,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    pub schedule: String,
    pub runtime: Option<RuntimeId>,
    pub digest: Option<Digest>,
}

impl Listed {
    pub fn of(task: &Task, now: Timestamp) -> Self {
        let cadence = task.cadence().filter(|_| task.state == State::Active);
        Self {
            name: task.name().into(),
            full_name: task.full_name(),
            path: task.path(),
            state: task.state,
            reason: task.reason.clone(),
            cron: task.cron().map(Into::into),
            timezone: task.timezone().map(Into::into),
            next_run: cadence.and_then(|cadence| cadence.next_after(now)),
            schedule: task.schedule_in_words(),
            runtime: task.runtime,
            digest: task.spec.as_ref().map(|spec| spec.digest.clone()),
        }
    }
}
