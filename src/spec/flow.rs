//! Flow's dials: its `config.json`, `config.local.json` beside it, and WORKFLOW.md.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::document::{At, Document, dotted};
use super::schema::Schema;
use crate::diagnostic::{Diagnostic, Severity};

pub static SCHEMA: Schema = Schema::of::<FlowConfig>("flow-config");

static DEFAULTS: LazyLock<Value> = LazyLock::new(|| serde_json::json!(FlowConfig::default()));

/// Dials that load and are checked, but that nothing acts on.
const UNUSED: &[&str] = &[
    "/connection/workspace",
    "/connection/transport",
    "/recovery/staleAfter",
    "/review",
    "/context",
    "/models",
    "/workspace",
    "/evidence",
    "/stages",
];

/// Gives the tracker's token. No agent is ever handed it.
pub const TOKEN_VARIABLE: &str = "FLOW_TRACKER_TOKEN";
pub const WEBHOOK_VARIABLE: &str = "FLOW_WEBHOOK_SECRET";
/// No agent, and nothing that could run what one wrote, is given these.
pub const SECRET_VARIABLES: [&str; 2] = [TOKEN_VARIABLE, WEBHOOK_VARIABLE];

impl FlowConfig {
    /// Whether a webhook wakes the loops.
    pub fn is_pushed_to(&self) -> bool {
        self.ingestion.producer == Producer::Webhook
            && self.autonomy.seat == Seat::Daemon
            && self.tracker != TrackerKind::Files
    }

    pub fn webhook_secret<'a>(
        &'a self,
        variable: impl Fn(&str) -> Option<&'a str>,
    ) -> Option<&'a str> {
        self.secrets.webhook_secret.as_deref().or(variable(WEBHOOK_VARIABLE))
    }

    /// The tracker's token, where `variable` reads the environment.
    pub fn token<'a>(&'a self, variable: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        let usual: &[_] = match self.tracker {
            TrackerKind::Files => &[],
            TrackerKind::Github => &["GITHUB_TOKEN", "GH_TOKEN"],
            TrackerKind::Linear => &["LINEAR_API_KEY"],
        };
        variable(TOKEN_VARIABLE)
            .or(self.secrets.tracker_token.as_deref())
            .or(usual.iter().find_map(|name| variable(name)))
    }
}

words! {
    RankTier { Unblockers = "unblockers", Priority = "priority", ProjectStatus = "projectStatus", Type = "type", Size = "size", Age = "age" }
    SizeOrder { SmallFirst = "small-first", LargeFirst = "large-first" }
    OwnershipScope { Issues = "issues", Projects = "projects" }
    AutonomyMode { Auto = "auto", Manual = "manual" }
    Concurrency { Sequential = "sequential", Parallel = "parallel" }
    Seat { Pulse = "pulse", Daemon = "daemon" }
    TrackerKind { Files = "files", Github = "github", Linear = "linear" }
    LoopId { Recovery = "recovery", Inbox = "inbox", Review = "review", Dispatch = "dispatch", Triage = "triage", Hygiene = "hygiene" }
    SplitMode { Hybrid = "hybrid", Always = "always", Never = "never" }
    SizeWord { Xs = "xs", Sm = "sm", Md = "md", Lg = "lg", Xl = "xl" }
    Producer { Poll = "poll", Webhook = "webhook" }
    Comms { InferFromTrigger = "infer-from-trigger", Concise = "concise", Verbose = "verbose" }
    SilentWhen { Reversible = "reversible", Confident = "confident" }
    AskTrigger { Irreversible = "irreversible-or-destructive", OutwardFacing = "outward-facing", SecretsOrSpend = "secrets-or-spend", ScopeChange = "scope-change" }
    Bias { Ask = "ask", ProceedAndLog = "proceed-and-log" }
    TicketComment { PmDriven = "pm-driven", Always = "always", Never = "never" }
    RespondWhen { Addressed = "addressed", Always = "always", Never = "never" }
    AmbiguousBias { Quiet = "quiet", Engage = "engage" }
    OnConflict { ResolveIfMechanical = "resolve-if-mechanical", AlwaysBounce = "always-bounce", NeverResolve = "never-resolve" }
    ProjectCompletion { Advisory = "advisory", Auto = "auto" }
    OnExhausted { Block = "block", Escalate = "escalate", Abandon = "abandon" }
}

/// A block of upstream's file whose keys we keep without describing them.
type Opaque = BTreeMap<String, Value>;

section! {
    /// How flow picks and carries work. Every key may be left out.
    #[schemars(title = "Flow config.json")]
    FlowConfig {
        /// Where the items are. `files` is the built-in tracker in `.dork/flow/items`.
        tracker: TrackerKind = TrackerKind::Files,
/// What checks the work, where the tracker has no checks of its own.
ci: Ci,
        /// Who the agent and its reviewer are in the tracker.
        identity: Identity,
        /// Whose items the agent may claim.
        ownership: Ownership,
        /// How much work is in flight.
        autonomy: Autonomy,
        /// The order in which ready items are taken.
        dispatch: Dispatch,
        /// The loops that a tick runs.
        loops: Loops,
        /// How tracker changes arrive.
        ingestion: Ingestion,
        /// When the agent asks.
        involvement: Involvement,
        /// When the agent answers a comment.
        comments: Comments,
        /// The checkpoints between stages.
        gates: Gates,
        /// What happens to work that was orphaned.
        recovery: Recovery,
        /// How to reach an outside tracker.
        connection: Connection,
        /// Commands and labels of the stages.
        stages: Opaque,
        /// Review by agents.
        review: Opaque,
        /// Context budgets.
        context: Opaque,
        /// Models for each kind of work.
        models: Opaque,
        /// How worktrees are made.
        workspace: Opaque,
        /// How work is broken down.
        decomposition: Decomposition,
        /// What evidence is attached.
        evidence: Opaque,
        /// Tracker credentials. They belong in `config.local.json`.
        secrets: Secrets,
        /// The body of WORKFLOW.md.
        #[serde(skip)]
        workflow: String,
    }

    Ci {
        /// A shell command that exits 0 if the work is sound. It runs in the item's worktree, outside any sandbox.
        #[schemars(length(min = 1))]
        command: Option<String>,
    }

    Connection {
        /// On GitHub, `OWNER/NAME`. That of the remote `origin` unless given.
        #[schemars(regex(pattern = r"^[A-Za-z0-9_-][A-Za-z0-9_.-]*/[A-Za-z0-9_.-]+$"))]
        repository: Option<String>,
        /// The branch that work starts from and is merged into. Unless given: on GitHub the default one, else the followed or checked-out one.
        #[schemars(length(min = 1))]
        base_branch: Option<String>,
        /// On Linear, the team whose issues these are.
        team: Team,
        workspace: LinearWorkspace,
        /// How another engine reaches the tracker.
        transport: String = "cli".into(),
    }

    Team {
        /// Such as `ENG`.
        key: Option<String>,
        id: Option<String>,
    }

    LinearWorkspace {
        slug: Option<String>,
    }

    Secrets {
        /// The tracker's token, unless FLOW_TRACKER_TOKEN gives it.
        tracker_token: Option<String>,
        /// The agent's account, where `identity.agent` is `auto`.
            tracker_account: Option<String>,
        /// What the tracker signs its webhook with, if not with FLOW_WEBHOOK_SECRET.
        #[schemars(length(min = 1))]
        webhook_secret: Option<String>,
    }

    Decomposition {
        /// Which subtasks become items of their own: those from `subIssueThreshold` up, all, or none.
        mode: SplitMode = SplitMode::Hybrid,
        /// The size from which a subtask becomes an item of its own.
        sub_issue_threshold: SizeWord = SizeWord::Xl,
    }

    Identity {
        /// The agent's account. `auto` is the token's, or with the built-in tracker, `agent`.
        agent: String = "auto".into(),
        /// The name of the person who reviews.
        reviewer: Option<String>,
        /// The text that marks the agent's own comments.
        #[schemars(length(min = 1))]
marker: String = "— 🤖 /flow".into(),
    }

    Ownership {
        /// Whether items assigned to the agent may be claimed.
        claim_assigned_to_agent: bool = true,
        /// Whether items that nobody owns may be claimed.
        claim_unassigned: bool = true,
        /// Whether the reviewer's items may be claimed.
        claim_assigned_to_human: bool,
        /// Whether anyone else's items may be claimed.
        claim_assigned_to_others: bool,
        /// With `issues`, an item's owner is its assignee; otherwise its project's lead.
        scope: Vec<OwnershipScope> = OwnershipScope::ALL.into(),
    }

    Autonomy {
        /// Whether an item is carried to a gate, or one stage at a time.
        default: AutonomyMode = AutonomyMode::Auto,
        /// Whether items are worked on one at a time.
        concurrency: Concurrency = Concurrency::Sequential,
        /// The most items that may be claimed at once.
        wip_cap: WipCap,
        /// `pulse` ticks on the cron of flow-drain; `daemon` runs each loop on its own interval.
        seat: Seat = Seat::Pulse,
    }

    WipCap {
        /// The most claimed items in all.
        global: usize = 2,
        /// The most claimed items in one tracker project.
        per_project: usize = 1,
    }

    Dispatch {
        /// The tiebreakers, first to last.
        rank: Vec<RankTier> = RankTier::ALL.into(),
        /// Which end the `size` tiebreaker prefers.
        size_order: SizeOrder = SizeOrder::SmallFirst,
    }

    Loops {
        recovery: Loop = Loop::every(10, 300_000),
        inbox: Loop = Loop::every(20, 60_000),
        review: Loop = Loop::every(25, 300_000),
        dispatch: Loop = Loop::every(30, 300_000),
        triage: Loop = Loop::every(40, 3_600_000),
        hygiene: Loop = Loop::every(50, 21_600_000),
    }

    Ingestion {
        /// Whether the tracker is polled, or pushes.
        producer: Producer = Producer::Poll,
        /// How often it is polled, in milliseconds.
        #[schemars(range(min = 1))]
        poll_interval_ms: u64 = 60_000,
    }

    Involvement {
        /// The tone of what the agent writes to you.
        comms: Comms = Comms::InferFromTrigger,
        /// When it asks first.
        calibration: Calibration,
        /// Where you are told of a waiting question.
        nudge: Nudge,
    }

    Calibration {
        /// What must hold for the agent to go on without a word.
        proceed_silently_when: Vec<SilentWhen> = SilentWhen::ALL.into(),
        /// What the agent always asks about. At least one.
        #[schemars(length(min = 1))]
        always_ask: Vec<AskTrigger> = AskTrigger::ALL.into(),
        /// What it does when unsure.
        stage_bias: StageBias,
        /// Where its assumptions are written down.
        assumption_log: AssumptionLog,
    }

    StageBias {
        /// While shaping the work.
        intake: Bias = Bias::Ask,
        /// While doing the work.
        execution: Bias = Bias::ProceedAndLog,
    }

    AssumptionLog {
        /// Whether assumptions are kept with the work.
        artifact: bool = true,
        /// When they are also posted on the item.
        ticket_comment: TicketComment = TicketComment::PmDriven,
    }

    Nudge {
        /// Whether a waiting question is sent through Relay.
        relay: bool,
        /// Whether a waiting question is sent to Telegram.
        telegram: bool,
    }

    Comments {
        /// Which comments get an answer.
        respond_when: RespondWhen = RespondWhen::Addressed,
        /// What happens when it is unclear who a comment is for.
        ambiguous_bias: AmbiguousBias = AmbiguousBias::Quiet,
    }

    Gates {
        /// Whether a plan waits for your approval.
        plan_approval: bool,
        /// What happens around the human review.
        review: ReviewGate,
        /// When a runaway item is stopped.
        circuit_breaker: CircuitBreaker,
        /// Whether a finished project is closed, or only pointed out.
        project_completion: ProjectCompletion = ProjectCompletion::Advisory,
    }

    ReviewGate {
        /// Whether an approved change is merged for you.
        merge_on_approval: bool = true,
        /// Whether checks must pass first.
        require_ci_green: bool = true,
        /// Whether the worktree is removed after the merge.
        teardown_worktree: bool = true,
        /// Whether a change after review needs a fresh approval.
        reapprove_on_functional_change: bool = true,
        /// What happens on a merge conflict.
        on_conflict: OnConflict = OnConflict::ResolveIfMechanical,
        /// How often failed checks are run again.
        ci_retries: u32 = 1,
        /// How often a merge is tried.
        #[schemars(range(min = 1))]
        max_merge_attempts: u32 = 3,
/// How often failed checks and requested changes go back to the agent.
max_rework_rounds: u32 = 3,
    }

    CircuitBreaker {
        /// How many times its estimate an item may take.
        #[schemars(extend("exclusiveMinimum" = 0))]
        estimate_multiplier: f64 = 2.0,
        /// The most tokens that one item may use, not counting those read from the cache.
        #[schemars(range(min = 1))]
        token_budget: u64 = 2_000_000,
    }

    Recovery {
        /// How often orphaned work is picked up again.
        max_retries: u32 = 2,
        /// What happens after that.
        on_exhausted: OnExhausted = OnExhausted::Block,
        /// How long work may be silent before it counts as orphaned.
        stale_after: String = "5m".into(),
    }
}

/// One loop's dials. Its defaults differ by loop, so they are laid under the file before reading.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Loop {
    /// Whether this loop runs at all.
    pub enabled: Option<bool>,
    /// Lower numbers run earlier in a tick.
    pub priority: Option<i32>,
    /// How often the loop is due, in milliseconds.
    #[schemars(range(min = 1))]
    pub interval_ms: Option<u64>,
}

impl Loop {
    fn every(priority: i32, interval_ms: u64) -> Self {
        Self { enabled: Some(true), priority: Some(priority), interval_ms: Some(interval_ms) }
    }
}

impl Loops {
    fn all(&self) -> [&Loop; 6] {
        [&self.recovery, &self.inbox, &self.review, &self.dispatch, &self.triage, &self.hygiene]
    }

    /// Those that are on, in the order of a tick, each with its interval. A null stands for the default.
    pub fn in_order(&self) -> Vec<(LoopId, jiff::SignedDuration)> {
        let defaults = Self::default();
        let mut enabled: Vec<_> = LoopId::ALL
            .iter()
            .zip(self.all().into_iter().zip(defaults.all()))
            .filter(|(_, (dials, _))| dials.enabled != Some(false))
            .collect();
        enabled.sort_by_key(|(_, (dials, usual))| dials.priority.or(usual.priority));
        enabled
            .into_iter()
            .filter_map(|(id, (dials, usual))| {
                Some((*id, millis(dials.interval_ms.or(usual.interval_ms)?)))
            })
            .collect()
    }
}

/// At most a century, so that it can be added to any time.
pub fn millis(count: u64) -> jiff::SignedDuration {
    jiff::SignedDuration::from_millis(count.min(3_153_600_000_000) as i64)
}

/// One checked file of dials, before it is laid over the defaults.
#[derive(Debug, Clone)]
pub struct Layer {
    dials: Value,
    /// Of WORKFLOW.md.
    body: String,
    /// For each dial that departs from its default, what to say should the other files leave it idle.
    turned: BTreeMap<String, Diagnostic>,
}

impl Layer {
    /// The warning that a dial does nothing, if this file turns it.
    pub fn no_effect(&self, pointer: &str) -> Option<Diagnostic> {
        self.turned.get(pointer).cloned()
    }
}

impl FlowConfig {
    /// The defaults with each layer on top, weakest first.
    pub fn from_layers<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        let (mut merged, mut workflow) = (DEFAULTS.clone(), String::new());
        for layer in layers {
            super::json::merge(&mut merged, &layer.dials);
            workflow += &layer.body;
        }
        Self {
            workflow,
            ..serde_json::from_value(merged)
                .expect("each layer was read as a FlowConfig, so their merge is one")
        }
    }

    /// The dials that change nothing as the others stand, by JSON pointer, each with the reason.
    pub fn idle_dials(&self) -> Vec<(String, &'static str)> {
        let fixed = [
            (
                "/ingestion/producer",
                !self.is_pushed_to(),
                "a webhook wakes the loops of GitHub or Linear, where `autonomy.seat` is `daemon`",
            ),
            (
                "/secrets/webhookSecret",
                self.ingestion.producer == Producer::Poll,
                "set `ingestion.producer` to `webhook`",
            ),
            (
                "/ci/command",
                self.tracker == TrackerKind::Github,
                "on GitHub, the pull request's checks count instead",
            ),
            (
                "/gates/projectCompletion",
                self.tracker == TrackerKind::Linear,
                "Linear's projects are not looked at",
            ),
            (
                "/ingestion/pollIntervalMs",
                self.tracker == TrackerKind::Files,
                "the built-in tracker's files are watched, not polled",
            ),
            (
                "/recovery/onExhausted",
                self.recovery.on_exhausted == OnExhausted::Escalate,
                "`escalate` does just what `block` does",
            ),
        ];
        let fixed = fixed
            .into_iter()
            .filter(|(_, is_idle, _)| *is_idle)
            .map(|(pointer, _, why)| (pointer.into(), why));
        let intervals = LoopId::ALL.iter().filter(|_| self.autonomy.seat == Seat::Pulse).map(|id| {
            (format!("/loops/{id}/intervalMs"), "flow-drain's cron times the loops; for intervals, set `autonomy.seat` to `daemon`")
        });
        fixed.chain(intervals).collect()
    }

    /// What an approval of flow's task covers besides its own file.
    ///
    /// Stored approvals are digests of this text, so its form must never change.
    pub fn approved_text(&self) -> Option<String> {
        self.ci
            .command
            .as_ref()
            .map(|command| format!("---\nci.command: {}\n", Value::from(command.as_str())))
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<Layer> {
    doc.parse_json().or_else(|| doc.withhold_excerpts())?;
    read_dials(doc, "")
}

pub fn read_workflow(doc: &mut Document<'_>) -> Option<Layer> {
    let body = doc.parse_markdown(|_| &["gates", "autonomy", "ownership"])?.body;
    read_dials(doc, body)
}

fn read_dials(doc: &mut Document<'_>, body: &str) -> Option<Layer> {
    doc.conceal(crate::secret::split_off(&doc.value["secrets"]).1);
    let (config, strays) = doc.conform::<FlowConfig>(&SCHEMA, &[])?;
    // A misspelt cap or ownership rule would let more work start than was meant.
    doc.report_near_misses(Severity::Error, &strays);
    for stray in strays.iter().filter(|stray| stray.nearest.is_none() && stray.key != "$schema") {
        doc.warning(At::Key(&stray.pointer), "unknown-key", format!("unknown key `{}`", stray.key))
            .help("remove it: nothing reads it");
    }
    let secrets = [
        ("/secrets/trackerToken", &config.secrets.tracker_token, TOKEN_VARIABLE),
        ("/secrets/webhookSecret", &config.secrets.webhook_secret, WEBHOOK_VARIABLE),
    ];
    let (has_secret, is_local) = (
        secrets.iter().any(|(_, secret, _)| secret.is_some()),
        doc.path().ends_with("config.local.json"),
    );
    for (pointer, _, variable) in
        secrets.into_iter().filter(|(_, secret, _)| secret.is_some() && !is_local)
    {
        doc.error(
            At::Key(pointer),
            "secret-in-file",
            "this file is committed, and so every agent gets a copy of the secret",
        )
        .help(format!("put it in config.local.json, or set {variable}"));
    }
    if config.gates.review.on_conflict == OnConflict::NeverResolve {
        let message = "`never-resolve` does just what `always-bounce` does";
        doc.warning(At::Value("/gates/review/onConflict"), "no-effect", message)
            .help("either parks the item at any conflict");
    }
    doc.report_unused(UNUSED, &DEFAULTS);
    let turned = doc.departures(&[""], &DEFAULTS).into_iter().map(|pointer| {
        let message = format!("`{}` has no effect", dotted(&pointer));
        let warning = Diagnostic::new(Severity::Warning, doc.path(), "no-effect", message);
        let mut warning = warning.at(doc.text(), doc.span(&At::Key(&pointer)));
        // The line may also hold a secret.
        warning.excerpt.take_if(|_| has_secret);
        (pointer, warning)
    });
    Some(Layer {
        turned: turned.collect(),
        dials: doc.value.clone(),
        body: super::approved::normalised(body),
    })
}
