//! Who may do what. A file can ask; only a person approves.

mod actor;
pub mod approval;
pub mod audit;
pub mod config;
pub mod follow;
mod identity;
pub mod keys;
pub mod login;
mod operation;
pub mod petitions;
pub mod standing;
pub mod startup;
pub mod trust;
mod view;

pub use actor::{Actor, Credential, Forbidden, OUTSIDER, RUN_TOKEN};
pub use identity::Identity;
pub use operation::{Asked, Operation, Rule, operate};
pub use view::View;
