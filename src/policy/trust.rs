//! How much an agent may do before it checks with the person, and which levels they must confirm first.

use anyhow::Result;

use crate::context::Context;

use crate::spec::agent::{Agent, RuntimeId};
use crate::spec::config::{Preset, TrustStop};

const FULL_AUTONOMY: &str = "At Full autonomy an agent edits files and runs any command as you, without stopping for approval. \
At `act`, Codex does so inside the project. You may not notice a mistake in time to undo it.";

/// What the person confirms, with the settings that then begin to count.
pub fn to_confirm(ctx: &Context) -> String {
    let named: Vec<_> =
        dormant(ctx).iter().map(|(key, value)| format!("`{key}`, which is `{value}`")).collect();
    match named.is_empty() {
        true => FULL_AUTONOMY.into(),
        false => format!(
            "{FULL_AUTONOMY} Once that is recorded, these settings count too: {}.",
            named.join("; ")
        ),
    }
}

/// The keys and values in the settings that do not count, for want of the acknowledgement.
pub fn dormant(ctx: &Context) -> Vec<(&'static str, &'static str)> {
    let (runtimes, preset) = (&ctx.config().runtimes, ctx.config().permissions.preset);
    let stops = [
        ("runtimes.defaultTrustStop", runtimes.default_trust_stop, None),
        ("runtimes.claudeCode.defaultTrustStop", runtimes.claude_code.default_trust_stop, None),
        (
            "runtimes.codex.defaultTrustStop",
            runtimes.codex.default_trust_stop,
            Some(RuntimeId::Codex),
        ),
        ("runtimes.opencode.defaultTrustStop", runtimes.opencode.default_trust_stop, None),
    ];
    stops
        .into_iter()
        .filter_map(|(key, stop, runtime)| {
            Some((key, stop.filter(|stop| never_asks(*stop, runtime))?.as_str()))
        })
        .chain(
            preset
                .filter(|preset| preset.is_trusting())
                .map(|preset| ("permissions.preset", preset.as_str())),
        )
        .filter(|_| !is_acknowledged(ctx))
        .collect()
}

/// A level was picked that has to be confirmed first.
#[derive(Debug)]
pub struct Unconfirmed(TrustStop);

impl std::fmt::Display for Unconfirmed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let level = match self.0 {
            TrustStop::Autonomy => "Full autonomy",
            _ => {
                "At `act`, Codex edits files and runs commands in the project without asking. That"
            }
        };
        write!(f, "{level} needs your confirmation first; run `dorkos config acknowledge-autonomy`")
    }
}

impl std::error::Error for Unconfirmed {}

pub fn is_acknowledged(ctx: &Context) -> bool {
    ctx.config().ui.autonomy_acknowledged_at.is_some()
}

impl Preset {
    pub fn is_trusting(self) -> bool {
        matches!(self, Self::Trusted | Self::Full)
    }
}

/// Whether a high-risk action in an app may wait in place of asking.
pub fn is_preset_trusted(ctx: &Context) -> bool {
    ctx.config().permissions.preset.is_some_and(Preset::is_trusting) && is_acknowledged(ctx)
}

/// Whether commands run at this level without anybody being asked. At `act`, Codex runs any in its sandbox.
pub fn never_asks(stop: TrustStop, runtime: Option<RuntimeId>) -> bool {
    stop == TrustStop::Autonomy || (stop == TrustStop::Act && runtime == Some(RuntimeId::Codex))
}

pub fn refuse_unacknowledged<T>(stop: TrustStop) -> Result<T> {
    Err(Unconfirmed(stop).into())
}

/// A level for one chat.
#[derive(Debug, Clone, Copy)]
pub struct Pick {
    pub stop: TrustStop,
    /// Whether the person has confirmed what it means, for this once.
    pub is_confirmed: bool,
}

impl From<TrustStop> for Pick {
    fn from(stop: TrustStop) -> Self {
        Self { stop, is_confirmed: false }
    }
}

impl Pick {
    pub fn checked(
        self,
        ctx: &Context,
        actor: super::Actor,
        runtime: RuntimeId,
    ) -> Result<TrustStop> {
        if self.is_confirmed {
            actor.require(super::Operation::AcknowledgeAutonomy)?;
            return Ok(self.stop);
        }
        checked(ctx, self.stop, runtime)
    }
}

/// A level that the person has just picked.
pub fn checked(ctx: &Context, stop: TrustStop, runtime: RuntimeId) -> Result<TrustStop> {
    if never_asks(stop, Some(runtime)) && !is_acknowledged(ctx) {
        refuse_unacknowledged(stop)
    } else {
        Ok(stop)
    }
}

/// The agent's own level, else the runtime's, else the shared one; `None` if nobody has chosen one.
pub fn default_stop(ctx: &Context, agent: Option<&Agent>, runtime: RuntimeId) -> Option<TrustStop> {
    let runtimes = &ctx.config().runtimes;
    let of_runtime = match runtime {
        RuntimeId::ClaudeCode => runtimes.claude_code.default_trust_stop,
        RuntimeId::Codex => runtimes.codex.default_trust_stop,
        RuntimeId::OpenCode => runtimes.opencode.default_trust_stop,
    };
    let counts = |stop: &TrustStop| checked(ctx, *stop, runtime).is_ok();
    let of_person = of_runtime.or(runtimes.default_trust_stop).filter(counts);
    // No file gives itself the never-ask level.
    let own = agent
        .and_then(|agent| agent.permissions.files_and_commands)
        .map(|own| own.min(of_person.unwrap_or(TrustStop::Act).max(TrustStop::Act)));
    own.filter(counts).or(of_person)
}
