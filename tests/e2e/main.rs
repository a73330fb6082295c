//! The real binary with the real agent CLIs, against a scripted model, with no network.
//! `.ci/run` installs the CLIs and runs this inside `offline.sh`.

mod audit;
mod chat;
mod cluster;
mod connections;
mod console;
mod edge;
mod editor;
mod faults;
mod flow;
mod gitops;
mod guard;
mod harnesses;
mod kills;
mod model;
mod published;
mod relay;
mod runs;
mod runtimes;
mod soak;
mod starter;
mod team;

#[path = "../support/mod.rs"]
mod support;
