//! The schedule reconciler: turns tasks into slots, and slots into runs.

mod job;
mod plan;
pub mod runs;
mod task;
mod timetable;

pub use job::{Job, Outcome, Started, end_orphaned_runs};
pub use plan::{Plan, request_run};
pub use task::{Task, TaskId, wants};
pub use timetable::{Arming, Timetable};
