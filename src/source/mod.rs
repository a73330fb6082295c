//! Reading what is declared in a folder or a commit, and changing files there without losing anything.

pub mod declared;
pub mod desired;
pub mod files;
mod flow_files;
pub mod git;
pub mod json_edit;
pub mod layout;
mod rel_path;
mod scope;
pub mod state_folder;
pub mod toml_edit;
mod tree;

pub use desired::{Desired, Want};
pub use rel_path::RelPath;
pub use scope::Scope;
pub use tree::{Snapshot, Tree};
