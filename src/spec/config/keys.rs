//! Every setting, with its bounds and default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::spec::agent::Effort;
use crate::spec::manifest::HarnessId;

words! {
    LogLevel { Fatal = "fatal", Error = "error", Warn = "warn", Info = "info", Debug = "debug", Trace = "trace" }
    /// How much an agent may do before it checks with you.
    TrustStop { Ask = "ask", Act = "act", Autonomy = "autonomy" }
    Preset { Careful = "careful", Balanced = "balanced", Trusted = "trusted", Full = "full" }
    ResponseGate { Off = "off", Routing = "routing" }
    DefaultRuntime { ClaudeCode = "claude-code", Codex = "codex", OpenCode = "opencode", Doe = "doe" }
}

/// A project that the daemon watches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProjectEntry {
    /// The project's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// In place of `path`, a git repository to keep a checkout of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// With `url`, the project's folder inside the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// The branch or tag whose commit is applied, whatever is checked out.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub reference: Option<String>,
    /// With `url`, how often to fetch. `1m` unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// Whether only commits that `git verify-commit` accepts are applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_signed: bool,
    /// Whether whatever its files say on `ref`, or else on `trustedBranch`, counts as approved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trust: bool,
    /// Without `ref`, the one branch that `trust` covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_branch: Option<String>,
}

impl ProjectEntry {
    /// The name that is followed. A repository with none given is followed on its default branch.
    pub fn followed(&self) -> Option<&str> {
        self.reference.as_deref().or(self.url.as_ref().map(|_| "HEAD"))
    }
}

/// A remote MCP server that can be connected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferedApp {
    /// What agents ask for it by.
    pub slug: String,
    pub display_name: Option<String>,
    pub url: String,
    pub transport: Option<crate::spec::mcp::Transport>,
}

/// A folder that holds one Claude sign-in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaudeAccount {
    /// What agents and tasks call it. Made from the label or the folder unless given.
    pub id: Option<String>,
    /// The folder's full path.
    pub path: PathBuf,
    /// A name that you will recognise.
    pub label: Option<String>,
}

section! {
    /// The settings of dorkos. Every key may be left out; unknown keys are kept and skipped.
    #[schemars(title = "config.json")]
    Config {
        /// The format of this file.
        #[schemars(extend("enum" = [1]))]
        version: u8 = 1,
        /// The projects that the daemon watches.
        projects: Vec<ProjectEntry>,
        server: Server,
        logging: Logging,
        scheduler: Scheduler,
        harness: Harness,
        runtimes: Runtimes,
        profile: Profile,
        agents: Agents,
        memory: Memory,
        ui: Ui,
        permissions: Permissions,
        approvals: Approvals,
        auth: Auth,
        tunnel: Tunnel,
        remote_access: RemoteAccess,
        relay: Relay,
        a2a: A2a,
        mesh: Mesh,
        rooms: Rooms,
        welcome_back: WelcomeBack,
        notifications: Notifications,
        connectors: Connectors,
        extensions: Extensions,
        uploads: Uploads,
        mcp: Mcp,
        cloud: Cloud,
        telemetry: Telemetry,
        /// A credential reference for each model provider.
        providers: BTreeMap<String, String>,
    }

    Server {
        /// The console's port.
        #[schemars(range(min = 1024, max = 65535))]
        port: u16 = 4242,
        /// The project to use when `--dir` names none.
        #[schemars(title = "Default project")]
        cwd: Option<PathBuf>,
        /// The folder that projects must lie in for their tasks to run. No limit unless given.
        boundary: Option<PathBuf>,
        /// Whether the console opens in a browser at start.
        #[schemars(title = "Open a browser")]
        open: bool = true,
        /// Whether the console is reachable from the local network.
        #[schemars(title = "Local network")]
        lan_access: bool,
    }

    Logging {
        /// The least important kind of entry that is logged.
        level: LogLevel = LogLevel::Info,
        /// The size at which the log is rotated, in KiB.
        #[schemars(range(min = 100, max = 10240))]
        #[schemars(title = "Log size")]
        max_log_size_kb: usize = 500,
        /// How many rotated logs are kept.
        #[schemars(range(min = 1, max = 30))]
        max_log_files: usize = 14,
    }

    Scheduler {
        /// Whether the daemon runs tasks at all.
        enabled: bool = true,
        /// How many runs may go at once. The rest queue.
        #[schemars(range(min = 1, max = 10))]
        max_concurrent_runs: usize = 1,
        /// How many runs of each task are kept.
        #[schemars(range(min = 1))]
        retention_count: u32 = 100,
/// This machine's labels. A task with `runs-on` fires only where its label is listed.
labels: Vec<String>,
    }

    Harness {
        /// Whether projections follow edits by themselves. If not, run `dorkos harness sync`.
        auto_sync: bool = true,
        /// Whether skills found in harness folders are moved into the sources by themselves.
        auto_adopt: bool,
        #[schemars(title = "Global harnesses")]
        global: GlobalHarness,
    }

    GlobalHarness {
        /// The harnesses that `harness sync --global` projects to. Those with a folder in your home unless given.
        harnesses: Vec<HarnessId>,
    }

    Runtimes {
        /// The agent CLI for agents and tasks that name none.
        default: DefaultRuntime = DefaultRuntime::ClaudeCode,
        /// How much a new chat may do before it checks with you.
        default_trust_stop: Option<TrustStop>,
        #[schemars(title = "Claude Code")]
        claude_code: ClaudeCode,
        codex: Codex,
        #[schemars(title = "OpenCode")]
        opencode: OpenCode,
        environment: RuntimeEnvironment,
    }

    ClaudeCode {
        /// The `claude` program. Looked up on PATH unless given.
        binary_path: Option<PathBuf>,
        /// The model for runs that name none.
        #[schemars(length(min = 1))]
        default_model: Option<String>,
        /// The effort for runs that name none.
        default_effort: Option<Effort>,
        /// Replaces `runtimes.defaultTrustStop` for this runtime.
        default_trust_stop: Option<TrustStop>,
        /// The full path of the account folder for runs that name none.
        default_account: Option<PathBuf>,
        /// Another spelling of `defaultAccount`, used when that is null.
        active_account: Option<PathBuf>,
        /// The accounts that agents and tasks can name.
        accounts: Vec<ClaudeAccount>,
        /// Whether a chat's agent stays running between messages.
        #[schemars(title = "Warm agents")]
        persistent_session: bool = true,
        /// The most agents that stay running. Twelve unless given.
        #[schemars(range(min = 1, max = 128))]
        max_warm_processes: Option<usize>,
    }

    Codex {
        /// Whether Codex may be used.
        enabled: bool = true,
        /// The `codex` program. Looked up on PATH unless given.
        binary_path: Option<PathBuf>,
        /// The model for runs that name none.
        #[schemars(length(min = 1))]
        default_model: Option<String>,
        /// The effort for runs that name none.
        default_effort: Option<Effort>,
        /// Replaces `runtimes.defaultTrustStop` for this runtime.
        default_trust_stop: Option<TrustStop>,
    }

    OpenCode {
        /// Whether OpenCode may be used.
        enabled: bool = true,
        /// The `opencode` program. Looked up on PATH unless given.
        binary_path: Option<PathBuf>,
        /// The model for runs that name none, as `provider/model`.
        #[schemars(length(min = 1))]
        default_model: Option<String>,
        /// Replaces `runtimes.defaultTrustStop` for this runtime.
        default_trust_stop: Option<TrustStop>,
        /// The port of OpenCode's server; 0 is any free one.
        port: u16,
        /// A key of `providers`.
        provider: Option<String>,
        /// Passed to OpenCode as `OPENAI_BASE_URL`.
        #[serde(rename = "baseURL")]
        #[schemars(title = "Base URL")]
        base_url: Option<String>,
    }

    RuntimeEnvironment {
        /// Names of further environment variables that runs are given.
        #[schemars(title = "Variables passed on")]
        inherit: Inherit,
    }

    Inherit {
        #[schemars(length(max = 128))]
        #[schemars(title = "Claude Code")]
        claude_code: Vec<String>,
        #[schemars(length(max = 128))]
        codex: Vec<String>,
        #[schemars(length(max = 128))]
        #[schemars(title = "OpenCode")]
        opencode: Vec<String>,
    }

    Profile {
        /// What your agents call you.
        #[schemars(length(min = 1, max = 80))]
        display_name: Option<String>,
        /// The kinds of work that you do.
        #[schemars(length(max = 10), inner(length(min = 1, max = 60)))]
        roles: Vec<String>,
        /// The tools that you use.
        #[schemars(length(max = 50), inner(length(min = 1, max = 60)))]
        tools: Vec<String>,
        /// When you were asked what kind of work you do.
        role_prompt_dismissed_at: Option<String>,
    }

    Agents {
        /// Where new agents are made. The default means `agents` in the home folder.
        default_directory: String = "~/.dork/agents".into(),
        /// The agent for chats and tasks outside any project.
        default_agent: String = "dorkbot".into(),
    }

    Memory {
        /// Where agents keep notes.
        #[schemars(length(min = 1))]
        provider: String = "builtin".into(),
    }

    Ui {
        /// When you confirmed what Full autonomy means. Set by `dorkos config acknowledge-autonomy`.
        autonomy_acknowledged_at: Option<String>,
    }

    Permissions {
        /// Whether a high-risk action in a connected app asks you (`careful`), or waits 60 seconds in a chat at Full autonomy (`trusted`).
        preset: Option<Preset> = Some(Preset::Careful),
    }

    Approvals {
        /// Whether one answer can cover an action for some hours.
        #[schemars(title = "Standing permissions")]
        standing_grants: bool,
        /// How long such an answer lasts, in minutes.
        #[schemars(range(min = 5, max = 1440))]
        trust_window_minutes: u32 = 480,
        /// Standing permissions older than this are void.
        standing_grants_void_before: Option<String>,
    }

    Auth {
        /// Whether the console needs a login.
        enabled: bool,
    }

    Tunnel {
        /// Whether the console is reachable through ngrok.
        enabled: bool,
        /// A reserved ngrok domain.
        domain: Option<String>,
        /// Your ngrok token.
        #[schemars(title = "ngrok token")]
        authtoken: Option<String>,
        /// Basic authentication for the tunnel, as `user:pass`.
        auth: Option<String>,
    }

    RemoteAccess {
        /// Whether the console may be reached from other devices.
        enabled: bool = true,
    }

    Relay {
        /// Whether agents can send and receive messages.
        enabled: bool = true,
        /// Where Relay keeps its files.
        data_dir: Option<PathBuf>,
        /// The most turns that messages may start for one agent in an hour; null is no limit.
        #[schemars(range(max = 100_000))]
        max_agent_turns_per_agent_per_hour: Option<u32> = Some(1000),
        /// The most turns that messages may start in an hour; null is no limit.
        #[schemars(range(max = 100_000))]
        max_agent_turns_total_per_hour: Option<u32> = Some(5000),
    }

    A2a {
        /// Agents on other systems can send work to yours, with a key from `dorkos auth key create NAME --a2a`. Each message costs a turn, in which the agent can read its project. It needs Relay.
        enabled: bool,
    }

    Mesh {
        /// The folders that are searched for agents. Your home unless given.
        scan_roots: Vec<PathBuf>,
    }

    Rooms {
        /// Whether the four limits on automatic replies apply. A room's own limits hold either way.
        turn_limits_enabled: bool = true,
        /// The longest chain of agents answering agents.
        #[schemars(range(max = 100))]
        max_agent_depth: u32 = 30,
        /// The most turns of one agent in one chain.
        #[schemars(range(min = 1, max = 100))]
        max_turns_per_agent_per_cascade: u32 = 10,
        /// The most automatic turns in one room in an hour.
        #[schemars(range(max = 10_000))]
        max_automatic_turns_per_room_per_hour: u32 = 1000,
        /// The most automatic turns in all rooms in an hour.
        #[schemars(range(max = 100_000))]
        max_automatic_turns_total_per_hour: u32 = 5000,
        /// How long `room post --wait` waits for the answers, in minutes.
        #[schemars(range(min = 1, max = 120))]
        reply_wait_minutes: u32 = 10,
        /// How long a turn may wait to start, and how long it may take, in minutes.
        #[schemars(range(min = 1, max = 1440))]
        late_reply_ceiling_minutes: u32 = 60,
        /// How long an agent stays engaged, in minutes.
        #[schemars(range(max = 1440))]
        engaged_window_minutes: u32 = 60,
        /// How long an agent stays engaged, in posts.
        #[schemars(range(max = 100))]
        engaged_window_posts: u32 = 15,
        /// How long posts are gathered into one turn, in milliseconds.
        #[schemars(range(max = 10_000))]
        collect_debounce_ms: u32 = 500,
        /// The most posts gathered into one turn.
        #[schemars(range(min = 1, max = 200))]
        collect_max_entries: u32 = 20,
        /// Whether posts are routed before agents answer.
        response_gate: ResponseGate = ResponseGate::Routing,
        /// The most turns of one agent at once.
        #[schemars(range(min = 1, max = 8))]
        max_concurrent_turns_per_agent: u32 = 3,
        repo: RoomFiles,
    }

    RoomFiles {
        /// Whether rooms may have files.
        enabled: bool = true,
        /// How long an untouched copy is kept, in days.
        #[schemars(range(min = 1, max = 365))]
        worktree_reap_days: u32 = 14,
        /// The largest file, in bytes.
        #[schemars(range(min = 1))]
        max_file_bytes: u64 = 5_242_880,
        /// The most that one room holds, in bytes.
        #[schemars(range(min = 1))]
        max_repo_bytes: u64 = 524_288_000,
        /// The largest ROOM.md, in bytes.
        #[schemars(range(min = 1))]
        max_room_md_bytes: u64 = 24_576,
        /// How long a merge waits its turn, in milliseconds.
        #[schemars(range(min = 1000, max = 600_000))]
        merge_queue_wait_ms: u32 = 30_000,
    }

    WelcomeBack {
        /// Whether agents leave a note after you were away.
        enabled: bool = true,
        /// Whether each agent that left a note is asked, once, for a next step. That runs it for a turn, and is all that this costs.
        offers_enabled: bool = true,
        /// How long counts as away, in minutes.
        #[schemars(range(min = 15, max = 10_080))]
        absence_threshold_minutes: u32 = 240,
        /// The most notes.
        #[schemars(range(max = 10))]
        max_posts: u32 = 3,
    }

    Notifications {
        sounds: Sounds,
        /// Whether a finished turn notifies you while you are away.
        notify_on_turn_complete_while_away: bool = true,
        /// Whether the card that asks for browser permission was answered.
        browser_permission_primer_dismissed: bool,
        escalation: Escalation,
    }

    Sounds {
        /// Whether a knock sounds when an agent waits for you.
        knock: bool = true,
        /// Whether a chime sounds when nothing waits any more.
        all_clear: bool = true,
        /// Whether a chime sounds after every turn.
        turn_end: bool,
    }

    Escalation {
        /// After how many minutes of waiting your phone is told.
        #[schemars(extend("enum" = [1, 2, 5, 15, "never"]))]
        phone_after_minutes: Value = 2.into(),
    }

    Connectors {
        /// Remote MCP servers on offer as connections.
        #[schemars(title = "Apps on offer")]
        raw_mcp_servers: Vec<OfferedApp>,
    }

    Extensions {
        /// Extensions that ship off and are switched on.
        enabled: Vec<String>,
        /// Extensions that ship on and are switched off.
        disabled: Vec<String>,
        /// Extensions that are allowed to run.
        approved_to_run: Vec<String>,
        /// The apps that stand in the sidebar.
        #[schemars(length(max = 5))]
        pinned: Vec<String>,
    }

    Uploads {
        /// The largest upload, in bytes.
        #[schemars(range(min = 1))]
        max_file_size: u64 = 10_485_760,
        /// The most files in one upload.
        #[schemars(range(min = 1, max = 50))]
        max_files: u32 = 10,
        /// The MIME types that may be uploaded.
        allowed_types: Vec<String> = vec!["*/*".into()],
    }

    Mcp {
        /// One more key that opens the A2A gateway.
        api_key: Option<String>,
    }

    Cloud {
        /// The cloud that gave the token, which is sent nowhere else. Set by `dorkos cloud login`.
        url: Option<String>,
        /// The token of the cloud link.
        instance_token: Option<String>,
        /// This machine's name in the cloud.
        instance_name: Option<String>,
        /// The linked account.
        linked_account_label: Option<String>,
        /// Proof of an earlier link.
        previous_link_proof: Option<String>,
    }

    Telemetry {
        /// Where telemetry is sent. Without an address, none is.
        #[schemars(title = "Address")]
        url: Option<String>,
        /// Whether a daily heartbeat is sent.
        heartbeat: bool,
        /// Whether each install of a plugin is counted.
        #[schemars(title = "Install counts")]
        install: bool,
        /// Whether usage counts are sent.
        usage: bool,
        /// Whether crash reports are sent.
        #[schemars(title = "Crash reports")]
        error_reporting: bool,
        /// Whether you have made a choice.
        user_has_decided: bool,
    }
}
