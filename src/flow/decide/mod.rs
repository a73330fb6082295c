//! Every decision of flow, as a pure function of what was observed and the dials.

pub mod calibration;
pub mod comments;
pub mod dispatch;
pub mod gates;
pub mod recovery;
