//! The harness reconciler: shows one set of sources to every coding agent, and touches only what
//! it wrote.
//!
//! `sources` gathers what is declared, and `wanted` renders it for each harness in `catalog`.
//! `links`, `generated` and `shared` compare that with the disk and the `ledger`, giving the steps
//! of a `plan`.

pub mod adopt;
mod apply;
mod catalog;
mod committed;
mod generated;
pub mod grid;
mod ignore;
mod instructions;
mod ledger;
mod links;
mod occupancy;
mod plan;
mod plugin_code;
mod render;
mod shared;
mod site;
mod sources;
mod step;
mod wanted;

pub use apply::Outcome;
pub use plan::{Options, Plan, wants, watched_patterns};
pub use plugin_code::requests as plugin_requests;
pub use site::{Site, create_manifest};
pub use wanted::Dropped;
