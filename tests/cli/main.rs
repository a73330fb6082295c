//! The real binary on real folders, git and SQLite, with no agent CLI.

mod a2a;
mod adopt;
mod agents;
mod approvals;
mod authority;
mod calendar;
mod connections;
mod console;
mod daemon;
mod extensions;
mod flow;
mod flow_dials;
mod flow_rules;
mod gitops;
mod guard;
mod harness;
mod lsp;
mod mesh;
mod own_files;
mod plugins;
mod projections;
mod properties;
mod relay;
mod repository;
mod review;
mod room_files;
mod rooms;
mod settings;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod terminal;
mod tools;
mod validate;
mod welcome;
