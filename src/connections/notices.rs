//! What the person is to see or answer about agents' use of apps.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::calls::{self, Call, CallState};
use super::narrowing::{self, Taking};
use super::requests::{self, Request};
use crate::context::Context;
use crate::notice::escalation::{Blocked, Urgency};
use crate::spec::connection::Access;
use crate::store::Store;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(tag = "about", rename_all = "camelCase")]
#[schemars(rename = "AppNotice")]
pub enum Notice {
    /// An action that is held, or was.
    Action(Call),
    Request(Request),
    Taken(Box<Taking>),
}

pub fn all(ctx: &Context, store: &Store) -> Result<Vec<Notice>> {
    let actions = calls::news(store)?
        .into_iter()
        .filter(|call| call.state != CallState::Sending)
        .map(Notice::Action);
    let requests = requests::open(ctx, store)?.into_iter().map(Notice::Request);
    Ok(actions
        .chain(requests)
        .chain(narrowing::open(store)?.into_iter().map(|taking| Notice::Taken(taking.into())))
        .collect())
}

impl Notice {
    pub fn id(&self) -> i64 {
        match self {
            Self::Action(call) => call.id,
            Self::Request(request) => request.id,
            Self::Taken(taking) => taking.id,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Action(call) if call.state.can_be_cancelled())
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Action(_) if self.is_waiting() => "held-action",
            Self::Action(_) => "action-outcome",
            Self::Request(_) => "app-request",
            Self::Taken(_) => "access-taken",
        }
    }

    pub fn blocked(&self) -> Blocked {
        let (title, urgency) = match self {
            Self::Action(call) if self.is_waiting() || call.state == CallState::MayHaveRun => {
                (call.in_words(), Urgency::AtOnce)
            }
            Self::Action(call) => (call.in_words(), Urgency::Never),
            Self::Request(request) => {
                (format!("Let {} use {}?", request.agent, request.app), Urgency::IfItWaits)
            }
            Self::Taken(taking) => (
                format!("{} took access to {} from {}", taking.taker, taking.label, taking.agent),
                Urgency::AtOnce,
            ),
        };
        Blocked { key: format!("{}-{}", self.kind(), self.id()), title, urgency }
    }

    /// What follows the title.
    pub fn summary(&self) -> String {
        match self {
            Self::Action(call) if self.is_waiting() => format!(
                "it runs in the account {} after 60 seconds, unless it is cancelled",
                call.label
            ),
            Self::Action(call) => call
                .detail
                .clone()
                .unwrap_or(format!("nobody cancelled it, so it ran in the account {}", call.label)),
            Self::Request(request) => {
                let updates =
                    if request.wants_updates { ", and to be told what is new" } else { "" };
                format!(
                    "it asks for {}{updates}, and says: {}",
                    Access::from(request.level),
                    request.reason
                )
            }
            Self::Taken(taking) => format!(
                "{} had {}, and is left with {}. {} says: {}",
                taking.agent, taking.had, taking.has, taking.taker, taking.reason
            ),
        }
    }
}
