//! Who may do what. A file can ask; only a person approves.

mod actor;
pub mod approval;
pub mod config;
pub mod startup;
mod view;

pub use actor::{Actor, RUN_TOKEN};
pub use view::View;
