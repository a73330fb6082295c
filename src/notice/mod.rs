//! Tells the person of what needs them: on their desktop at once, and on their phone if it waits.

mod desktop;
pub mod escalation;
pub mod push;

pub use desktop::{open_browser, tell};
