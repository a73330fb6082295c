//! The variables that a run is given. The rest of the daemon's, other services' tokens among
//! them, stay behind.

use super::Engine;
use crate::context::Context;
use crate::settings::Environment;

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

/// Claude Code's login and switches, but not what ties a process to the session that started us.
const CLAUDE_CODE: &[&str] = &[
    "ANTHROPIC_*",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_MAX_*",
    "DISABLE_*",
    "API_TIMEOUT_MS",
];

/// These win over an account folder's sign-in, and would be billed in its place.
const CLAUDE_KEYS: &[&str] =
    &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

pub(super) fn for_run(ctx: &Context, engine: &Engine) -> Environment {
    let inherited = &ctx.config().runtimes.environment.inherit.claude_code;
    let is_passed = |name: &str| {
        let matches = |pattern: &&str| {
            pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start))
        };
        let is_other_login = engine.account.is_some() && CLAUDE_KEYS.contains(&name);
        (COMMON.iter().chain(CLAUDE_CODE).any(matches) && !is_other_login)
            || inherited.iter().any(|listed| listed == name)
    };
    let mut env: Environment = ctx.env().iter().filter(|(name, _)| is_passed(name)).collect();
    env.set("DORK_HOME", ctx.home.root().to_string_lossy());
    if let Some(account) = &engine.account {
        env.set("CLAUDE_CONFIG_DIR", account.to_string_lossy());
    }
    env
}
