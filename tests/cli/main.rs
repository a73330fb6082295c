//! The real binary on real folders, git and SQLite, with no agent CLI.

mod approvals;
mod daemon;
mod flow;
mod harness;
mod repository;
mod settings;
#[path = "../support/mod.rs"]
mod support;
mod validate;
