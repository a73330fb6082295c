//! The cloud's check-in and telemetry. Neither does anything until the person has turned it on.

use anyhow::Result;
use jiff::Timestamp;

use super::{Chore, Context, Handle, Store};
use crate::cloud;
use crate::telemetry::{self, Channel};

/// When it last checked in, in this process.
#[derive(Default)]
pub(super) struct Cloud(Option<Timestamp>);

impl Chore for Cloud {
    const TO_DO: &str = "check in with the cloud";

    fn is_needed(&self, ctx: &Context) -> bool {
        ctx.config().cloud.instance_token.is_some()
    }

    fn step(&mut self, _: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        if self.0.is_none_or(|last| ctx.now().duration_since(last).abs() >= cloud::CHECK_IN_EVERY) {
            self.0 = Some(ctx.now());
            cloud::check_in(ctx, store)?;
        }
        Ok(self.0.map(|last| last + cloud::CHECK_IN_EVERY))
    }
}

pub(super) struct Telemetry;

impl Chore for Telemetry {
    const TO_DO: &str = "send telemetry";

    fn is_needed(&self, ctx: &Context) -> bool {
        Channel::ALL.iter().any(|channel| channel.is_sent(ctx))
    }

    fn step(&mut self, _: &Handle, ctx: &Context, store: &Store) -> Result<Option<Timestamp>> {
        telemetry::send_due(ctx, store)
    }
}
