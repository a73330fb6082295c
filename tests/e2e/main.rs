//! The real binary with the real agent CLIs, against a scripted model, with no network.
//! `.ci/run` installs the CLIs and runs this inside `offline.sh`.

mod audit;
mod chat;
mod cluster;
mod editor;
mod flow;
mod gitops;
mod guard;
mod harnesses;
mod kills;
mod model;
mod published;
mod runs;
mod runtimes;
mod starter;
#[expect(dead_code, reason = "shared with the cli tests, which use the rest")]
#[path = "../support/mod.rs"]
mod support;
