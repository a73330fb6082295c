//! Watches what is blocked on the person, for their devices, whether or not a page is open.

use anyhow::Result;
use jiff::Timestamp;

use super::{Chore, Context, Handle, Store};
use crate::notice::escalation;

pub(super) struct Devices;

impl Chore for Devices {
    const TO_DO: &str = "tell your devices what waits";

    fn step(&mut self, daemon: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        if escalation::patience(ctx, store)?.is_none() {
            return Ok(None);
        }
        let needs = daemon.needs()?;
        let blocked: Vec<_> =
            needs.iter().filter(|need| need.is_pressing()).map(|need| need.blocked()).collect();
        escalation::update(ctx, store, &blocked)
    }
}
