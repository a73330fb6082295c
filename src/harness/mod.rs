//! The harness reconciler: shows one set of sources to every coding agent, and touches only what
//! it wrote.

mod generated;
mod instructions;
mod ledger;
mod links;
mod manifest;
mod plan;
mod step;

pub use manifest::create_manifest;
pub use plan::{Applied, OUTPUTS, Plan, wants};
