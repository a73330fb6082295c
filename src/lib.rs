//! dorkos keeps a person's coding agents in step with files.
//!
//! Modules are listed by layer, top first. Imports go down or sideways, never up; see
//! `docs/architecture.md`.

// Doors
pub mod cli;
pub mod http;
pub mod lsp;
pub mod mcp;

// Daemon
pub mod daemon;

// Features
pub mod a2a;
pub mod agent;
pub mod cloud;
pub mod connections;
pub mod doctor;
pub mod export;
pub mod extensions;
pub mod flow;
pub mod harness;
pub mod mesh;
pub mod plugin;
pub mod project;
pub mod reconcile;
pub mod relay;
pub mod rooms;
pub mod schedule;
pub mod servers;
pub mod service;
pub mod telemetry;

// Services
pub mod mcp_client;
pub mod notice;
pub mod runtime;

// Authority
pub mod guard;
pub mod policy;

// Ground
pub mod context;
pub mod diagnostic;
pub mod report;
pub mod secret;
pub mod settings;
pub mod signals;
pub mod source;
pub mod spec;
pub mod store;
pub mod text;
pub mod web;
