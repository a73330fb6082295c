//! The variables that an agent is given. The rest of the daemon's, other services' tokens among
//! them, stay behind.

use super::Engine;
use crate::context::Context;
use crate::settings::Environment;
use crate::source::files;
use crate::source::toml_edit::TomlFile;
use crate::spec::agent::RuntimeId;
use crate::spec::mcp::Server;

/// What shells, toolchains and networks need. A trailing `*` matches any ending.
const COMMON: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "XDG_*",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "npm_config_offline",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    "DO_NOT_TRACK",
];

/// A runtime's switches, but not what ties a process to the session that started us.
fn switches(runtime: RuntimeId) -> &'static [&'static str] {
    match runtime {
        RuntimeId::ClaudeCode => &[
            "ANTHROPIC_*",
            "CLAUDE_CONFIG_DIR",
            "CLAUDE_CODE_USE_*",
            "CLAUDE_CODE_DISABLE_*",
            "CLAUDE_CODE_MAX_*",
            "DISABLE_*",
            "API_TIMEOUT_MS",
        ],
        RuntimeId::Codex => &["CODEX_HOME", "OPENAI_*"],
        RuntimeId::OpenCode => {
            &["OPENCODE_CONFIG*", "OPENCODE_DISABLE_*", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"]
        }
    }
}

/// The keys that a runtime can be paid with, first to win first.
fn keys(runtime: RuntimeId) -> &'static [&'static str] {
    match runtime {
        RuntimeId::ClaudeCode => {
            &["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]
        }
        RuntimeId::Codex => &["CODEX_API_KEY", "OPENAI_API_KEY"],
        RuntimeId::OpenCode => &[
            "OPENCODE_API_KEY",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "OPENROUTER_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
        ],
    }
}

fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| {
        pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start))
    })
}

/// For someone else's program, which gets no key and counts as an outsider if it calls dorkos.
pub fn for_outsider(ctx: &Context, name: &str) -> Environment {
    let mut env: Environment =
        ctx.env().iter().filter(|(name, _)| is_among(COMMON, name)).collect();
    env.set(crate::policy::OUTSIDER, name);
    env
}

pub fn for_agent<'a>(
    ctx: &Context,
    engine: &Engine,
    servers: impl Iterator<Item = &'a Server>,
) -> Environment {
    let inherit = &ctx.config().runtimes.environment.inherit;
    let mut named = match engine.runtime {
        RuntimeId::ClaudeCode => inherit.claude_code.clone(),
        RuntimeId::Codex => {
            inherit.codex.iter().cloned().chain(codex_provider_key(ctx.env())).collect()
        }
        RuntimeId::OpenCode => inherit.opencode.clone(),
    };
    named.extend(servers.flat_map(Server::variables));
    let is_passed = |name: &str| {
        // A key wins over an account's sign-in, and would be billed in its place.
        let is_chosen = if keys(engine.runtime).contains(&name) {
            engine.account.is_none()
        } else {
            is_among(COMMON, name) || is_among(switches(engine.runtime), name)
        };
        (is_chosen || named.iter().any(|listed| listed == name))
            && !crate::spec::flow::SECRET_VARIABLES.contains(&name)
            && !engine.withheld.iter().any(|withheld| withheld == name)
    };
    let mut env: Environment = ctx.env().iter().filter(|(name, _)| is_passed(name)).collect();
    env.set("DORK_HOME", ctx.home.root().to_string_lossy());
    engine
        .account
        .iter()
        .for_each(|account| env.set("CLAUDE_CONFIG_DIR", account.to_string_lossy()));
    ctx.config()
        .runtimes
        .opencode
        .base_url
        .iter()
        .filter(|_| engine.runtime == RuntimeId::OpenCode)
        .for_each(|url| env.set("OPENAI_BASE_URL", url));
    env
}

/// The variable that the person's own Codex config takes its provider's key from.
fn codex_provider_key(env: &Environment) -> Option<String> {
    let folder = env
        .get("CODEX_HOME")
        .map(Into::into)
        .or(env.user_home().map(|home| home.join(".codex")))?;
    let config =
        TomlFile::parse(&files::read_text(&folder.join("config.toml")).ok()??).ok()?.get(&[])?;
    config["model_providers"][config["model_provider"].as_str()?]["env_key"]
        .as_str()
        .map(Into::into)
}

/// Which login pays for a run in this environment: a variable's name, or a folder.
pub fn account_in_use(runtime: RuntimeId, env: &Environment) -> String {
    let first_set =
        |names: &[&'static str]| names.iter().copied().find(|name| env.get(name).is_some());
    match runtime {
        RuntimeId::ClaudeCode => {
            let key = first_set(&["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"])
                .or(first_set(keys(runtime)));
            key.or(env.get("CLAUDE_CONFIG_DIR")).unwrap_or("~/.claude").into()
        }
        RuntimeId::Codex => {
            codex_provider_key(env).unwrap_or(env.get("CODEX_HOME").unwrap_or("~/.codex").into())
        }
        RuntimeId::OpenCode => {
            format!("{}/opencode", env.get("XDG_DATA_HOME").unwrap_or("~/.local/share"))
        }
    }
}
