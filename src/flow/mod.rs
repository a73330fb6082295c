//! Flow carries a tracker's items to a reviewed merge.
//!
//! A `tick` runs the `loops`, which `decide` what each item needs and queue it; `carry` takes an item
//! through its `stage`s. An item's `record` has the last word, and the `desk` copies it out to the
//! `tracker`. What agents and the person say waits in `signals` until a tick acts on it.

mod advance;
mod board;
mod carry;
pub mod clock;
pub mod decide;
mod desk;
mod forge;
pub mod hand;
mod init;
mod loops;
pub mod overview;
mod plan;
mod record;
pub mod signals;
mod stage;
pub mod status;
mod tick;
mod toolchain;
pub mod tools;
pub mod tracker;
pub mod webhook;

pub use board::Board;
pub use desk::Desk;
pub use init::init;
pub use plan::Plan;
pub use record::Phase;
pub use stage::Stage;
pub use tick::tick;
pub use toolchain::Toolchain;

use crate::context::Context;
use crate::policy::View;
use crate::source::{RelPath, Scope, Want, layout};
use crate::store::Store;

/// A view of a project that holds flow's dials, and no more.
pub fn view(ctx: &Context, store: &Store, project: &Scope) -> anyhow::Result<View> {
    View::of_paths(ctx, store, project, Want::everything, &layout::FLOW_DIALS.map(RelPath::new))
}
