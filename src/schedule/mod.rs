//! The schedule reconciler: turns tasks into slots, and slots into runs.

mod agent;
pub mod commits;
mod create;
mod health;
mod job;
mod listing;
mod plan;
pub mod runs;
mod switch;
mod task;
mod timetable;
mod worktree;

pub use agent::{Assignment, Hand};
pub use create::{Draft, create};
pub use health::{is_paused, pause, resume};
pub use job::{Job, Owner, Started, end_orphaned_runs, run_prompt};
pub use listing::Listed;
pub use plan::{Plan, one, request_run};
pub use runs::Outcome;
pub use switch::switch;
pub use task::{Task, TaskId, wants};
pub use timetable::{Arming, Timetable};
pub use worktree::Worktree;
