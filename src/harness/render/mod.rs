//! Turns a source into the form that one harness reads, or says why it cannot.

pub(super) mod hooks;
pub(super) mod markdown;
