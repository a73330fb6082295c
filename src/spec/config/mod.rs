//! `config.json` in the home folder.

mod keys;

use std::sync::LazyLock;

pub use keys::*;
use serde_json::Value;

use super::document::{At, Document, is_under};
use super::schema::Schema;

pub static SCHEMA: Schema = Schema::of::<Config>("config");

pub static DEFAULTS: LazyLock<Value> = LazyLock::new(|| serde_json::json!(Config::default()));

/// Settings that load and are checked, but that nothing acts on.
const UNUSED: &[&str] = &[
    "/relay/dataDir",
    "/memory",
    "/rooms/responseGate",
    "/cloud/previousLinkProof",
    "/telemetry/usage",
    "/providers",
    "/agents/defaultDirectory",
    "/harness/autoAdopt",
    "/runtimes/opencode/port",
    "/runtimes/opencode/provider",
];

/// Settings of the TypeScript DorkOS that restrict agents, choose who is billed or switch something on, with its defaults.
static FOREIGN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("foreign.json")).unwrap_or_default());

/// Settings that agents may not change, and that a project's `.env` may not give.
const OPERATOR_ONLY: &[&str] = &[
    "/projects",
    "/server/boundary",
    "/server/lanAccess",
    "/tunnel",
    "/remoteAccess",
    "/relay/dataDir",
    "/relay/maxAgentTurnsPerAgentPerHour",
    "/relay/maxAgentTurnsTotalPerHour",
    "/scheduler/maxConcurrentRuns",
    "/scheduler/labels",
    "/a2a",
    "/mesh",
    "/memory",
    "/rooms/turnLimitsEnabled",
    "/rooms/maxAgentDepth",
    "/rooms/maxTurnsPerAgentPerCascade",
    "/rooms/maxAutomaticTurnsPerRoomPerHour",
    "/rooms/maxAutomaticTurnsTotalPerHour",
    "/rooms/engagedWindowMinutes",
    "/rooms/engagedWindowPosts",
    "/rooms/collectDebounceMs",
    "/rooms/collectMaxEntries",
    "/rooms/responseGate",
    "/rooms/maxConcurrentTurnsPerAgent",
    "/rooms/repo/enabled",
    "/rooms/repo/worktreeReapDays",
    "/rooms/repo/maxFileBytes",
    "/rooms/repo/maxRepoBytes",
    "/rooms/repo/maxRoomMdBytes",
    "/welcomeBack",
    "/notifications",
    "/connectors",
    "/extensions",
    "/uploads",
    "/harness",
    "/auth",
    "/approvals",
    "/ui",
    "/permissions",
    "/cloud",
    "/telemetry",
    "/providers",
    "/mcp",
    "/agents",
    "/runtimes/default",
    "/runtimes/defaultTrustStop",
    "/runtimes/environment",
    "/runtimes/claudeCode/defaultTrustStop",
    "/runtimes/claudeCode/defaultAccount",
    "/runtimes/claudeCode/activeAccount",
    "/runtimes/claudeCode/accounts",
    "/runtimes/claudeCode/persistentSession",
    "/runtimes/claudeCode/maxWarmProcesses",
    "/runtimes/claudeCode/binaryPath",
    "/runtimes/codex/defaultTrustStop",
    "/runtimes/codex/binaryPath",
    "/runtimes/opencode/defaultTrustStop",
    "/runtimes/opencode/binaryPath",
    "/runtimes/opencode/provider",
    "/runtimes/opencode/baseURL",
];

/// The same, among keys that only other versions act on.
const FOREIGN_OPERATOR_ONLY: &[&str] = &[
    "/tasks/agentModeControl",
    "/profile/displayNameSource",
    "/workspace/rootPath",
    "/keepAwake",
    "/heartbeats",
    "/activity",
    "/network",
    "/spaces",
    "/onboarding",
    "/runtimes/maxAgentChats",
    "/runtimes/loadGate",
    "/runtimes/doe",
    "/runtimes/codex/credentialRef",
    "/runtimes/codex/transport",
];

/// Switches of features that are still being proved, each with what it is called. One is listed
/// to the person once something acts on it.
pub const EXPERIMENTS: &[(&str, &str)] = &[("a2a.enabled", "Let outside agents reach yours")];

/// Settings whose values are never shown.
pub const SECRET: &[&str] = &[
    "/tunnel/authtoken",
    "/tunnel/auth",
    "/mcp/apiKey",
    "/cloud/instanceToken",
    "/cloud/previousLinkProof",
    "/connectors/rawMcpServers",
];

pub fn holds_secret(pointer: &str) -> bool {
    SECRET.iter().any(|secret| is_under(secret, pointer))
}

pub fn is_unused(pointer: &str) -> bool {
    UNUSED.iter().any(|unused| is_under(pointer, unused))
}

/// Whether writing at `pointer` would write an operator-only setting, be it by way of a parent.
pub fn is_operator_only(pointer: &str) -> bool {
    OPERATOR_ONLY
        .iter()
        .chain(FOREIGN_OPERATOR_ONLY)
        .any(|key| is_under(pointer, key) || is_under(key, pointer))
}

fn check_project(doc: &mut Document<'_>, pointer: &str, project: &ProjectEntry) {
    let (path, url) = (project.path.as_ref(), project.url.as_ref());
    let leaves_repository = |folder: &std::path::PathBuf| {
        folder.is_absolute() || folder.iter().any(|name| name == "..")
    };
    let is_too_short = |text: &String| {
        !super::cadence::parse_duration(text).is_ok_and(|interval| interval.as_secs() >= 1)
    };
    let faults = [
        (
            "",
            path.is_some() == url.is_some(),
            "a project has either a `path` or a `url`",
            "give exactly one of the two",
        ),
        (
            "/path",
            path.is_some_and(|path| !path.is_absolute() && !path.starts_with("~")),
            "a project's path must be absolute",
            "write it in full, or let `dorkos project add` do it",
        ),
        (
            "/folder",
            project
                .folder
                .as_ref()
                .is_some_and(|folder| url.is_none() || leaves_repository(folder)),
            "`folder` is a place inside the repository at `url`",
            "write it from the top of the repository, such as `services/api`",
        ),
        (
            "/interval",
            project
                .interval
                .as_ref()
                .is_some_and(|interval| url.is_none() || is_too_short(interval)),
            "`interval` is how often `url` is fetched",
            "write a second or more, such as `30s` or `5m`",
        ),
        (
            "/requireSigned",
            project.require_signed && project.followed().is_none(),
            "only the commits of a followed ref can be required to be signed",
            "add `ref`",
        ),
    ];
    for (key, _, message, help) in faults.into_iter().filter(|(_, is_fault, ..)| *is_fault) {
        doc.error(At::Value(&format!("{pointer}{key}")), "invalid-value", message).help(help);
    }
    if project.trust && project.trusted_branch.is_none() && project.followed().is_none() {
        doc.warning(
            At::Key(&format!("{pointer}/trust")),
            "no-effect",
            "`trust` names no branch, so it approves nothing",
        )
        .help("add `trustedBranch`, or run `dorkos project add --trust` on that branch");
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<Config> {
    let config: Config = doc.read_json(&SCHEMA, &[])?;
    doc.report_unused(UNUSED, &DEFAULTS);
    doc.report_unused(&[""], &FOREIGN);
    if config.runtimes.default == DefaultRuntime::Doe {
        doc.warning(At::Value("/runtimes/default"), "no-effect", "`doe` does not run here")
            .help("choose `claude-code`, `codex` or `opencode`");
    }
    for (index, project) in config.projects.iter().enumerate() {
        check_project(doc, &format!("/projects/{index}"), project);
    }
    if config.a2a.enabled && !config.relay.enabled {
        doc.warning(At::Key("/a2a/enabled"), "no-effect", "the A2A gateway needs Relay")
            .help("set `relay.enabled` to true");
    }
    for (key, url) in [("/cloud/url", &config.cloud.url), ("/telemetry/url", &config.telemetry.url)]
    {
        if url.as_deref().is_some_and(|url| !crate::web::is_private(url)) {
            doc.error(At::Value(key), "invalid-value", "this must be an https:// address")
                .help("http:// is taken only for localhost");
        }
    }
    let claude = &config.runtimes.claude_code;
    let accounts = claude
        .accounts
        .iter()
        .enumerate()
        .map(|(index, account)| (format!("accounts/{index}/path"), &account.path));
    for (key, path) in
        accounts.chain(claude.default_account.iter().map(|path| ("defaultAccount".into(), path)))
    {
        if !path.is_absolute() {
            doc.error(
                At::Value(&format!("/runtimes/claudeCode/{key}")),
                "invalid-value",
                "a Claude account is the full path of its folder",
            )
            .help("write it in full, such as `/home/you/.claude2`");
        }
    }
    Some(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_key_exists() {
        for pointer in [UNUSED, OPERATOR_ONLY, SECRET].concat() {
            assert!(DEFAULTS.pointer(pointer).is_some(), "{pointer}");
        }
    }

    #[test]
    fn no_foreign_key_is_ours() {
        let foreign = crate::settings::leaves("", &FOREIGN);
        assert!(foreign.len() > 20);
        for pointer in foreign {
            assert!(DEFAULTS.pointer(&pointer).is_none(), "{pointer}");
        }
    }

    #[test]
    fn a_parent_of_an_operator_only_key_is_operator_only() {
        assert!(is_operator_only("/scheduler") && is_operator_only("/tunnel/enabled"));
        assert!(!is_operator_only("/scheduler/enabled"));
    }
}
