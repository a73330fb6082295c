//! The flow reconciler: ranks a tracker's ready items, and puts an agent on the top one.

mod board;
mod claims;
pub mod dispatch;
mod init;
mod plan;
mod tick;
mod tracker;

pub use board::{Board, wants};
pub use init::init;
pub use plan::Plan;
pub use tick::{release, tick};
