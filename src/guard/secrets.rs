//! Which files hold secrets.

use std::path::Path;

use super::places::{Places, lies_in};
use crate::source::{files, layout};

/// Keys and sign-ins, wherever they lie.
const KEYS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".oci",
    ".config/gcloud",
    ".kube/config",
    ".docker/config.json",
    ".config/gh/hosts.yml",
    ".netrc",
    ".git-credentials",
    ".pypirc",
    ".pgpass",
    ".vault-token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".terraform.d/credentials.tfrc.json",
    ".credentials.json",
    ".codex/auth.json",
    "opencode/auth.json",
    ".gemini/oauth_creds.json",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_ecdsa_sk",
    "id_ed25519_sk",
];
const PUBLIC_ENDINGS: [&str; 2] = [".pub", "/known_hosts"];
const TEMPLATE_ENDINGS: [&str; 10] = [
    ".example",
    ".sample",
    ".template",
    ".dist",
    ".defaults",
    ".schema",
    ".ts",
    ".js",
    ".mjs",
    ".md",
];
/// In the home folder.
const OURS: [&str; 8] =
    [".env", "api-key", layout::CONNECTIONS, "secrets", "mcp", "relay", "backups", "state.db"];
/// Names that are a secret's only if such a file is there, and in some cases only if it holds this.
const BY_CONTENT: [(&str, &str); 7] = [
    ("/config.local.json", "trackerToken"),
    ("/config.local.json", "webhookSecret"),
    (".env", ""),
    (".envrc", ""),
    (".pem", "PRIVATE KEY"),
    (".key", "PRIVATE KEY"),
    (".npmrc", "_auth"),
];

fn lower(path: &Path) -> String {
    path.to_string_lossy().to_ascii_lowercase()
}

pub(super) fn is_dotenv(path: &Path) -> bool {
    let name = lower(path.file_name().unwrap_or_default().as_ref());
    name == ".env"
        || (name.starts_with(".env.")
            && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

fn is_key(name: &str) -> bool {
    (KEYS.iter().any(|pattern| lies_in(name, pattern))
        && !PUBLIC_ENDINGS.iter().any(|ending| name.ends_with(ending)))
        || (name.starts_with("/proc/") && name.ends_with("/environ"))
}

/// Without looking at the disk.
pub(super) fn may_be_secret(path: &Path) -> bool {
    let name = lower(path);
    is_dotenv(path) || is_key(&name) || BY_CONTENT.iter().any(|(ending, _)| name.ends_with(ending))
}

/// The MCP servers that every agent gets, or a run's copy of them.
pub(super) fn is_shared_servers(places: &Places, path: &Path) -> bool {
    places.in_home(path).is_some_and(|place| {
        place == layout::SHARED_SERVERS
            || (place.ends_with("mcp.json")
                && ["runs", "chats"].iter().any(|folder| place.starts_with(folder)))
    })
}

pub(super) fn is_secret(places: &Places, path: &Path) -> bool {
    let name = lower(path);
    let holds = |mark: &str| {
        files::read_text(path).is_ok_and(|text| text.is_some_and(|text| text.contains(mark)))
    };
    let is_ours = |place: &Path| match place.to_str() {
        Some("config.json") => {
            places.settings().is_none_or(|settings| settings.file_holds_secret())
        }
        _ => OURS.iter().any(|ours| place.starts_with(ours)),
    };
    // A virtual environment may be called `.env` too.
    (is_dotenv(path) && !path.is_dir())
        || is_key(&name)
        || is_shared_servers(places, path)
        || places.in_home(path).is_some_and(is_ours)
        || BY_CONTENT.iter().any(|(ending, mark)| name.ends_with(ending) && holds(mark))
}
