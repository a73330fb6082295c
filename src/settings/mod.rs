//! The settings in force: a flag, else the environment, else a `.env`, else config.json, else the default.

pub mod edit;
mod environment;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use environment::Environment;
use serde::Serialize;
use serde_json::Value;

use crate::context::Home;
use crate::diagnostic::{Diagnostic, Invalid};
use crate::secret;
use crate::source::{Scope, desired, files};
use crate::spec::config::{self, Config, LogLevel, ProjectEntry};
use crate::spec::document::{Document, child, dotted, is_under};
use crate::spec::{Loaded, json, schema};

/// The variables that give a setting. Of two for one setting, the later wins.
const VARIABLES: &[(&str, &str)] = &[
    ("DORKOS_PORT", "/server/port"),
    ("DORKOS_DEFAULT_CWD", "/server/cwd"),
    ("DORKOS_BOUNDARY", "/server/boundary"),
    ("DORKOS_OPEN", "/server/open"),
    ("DORKOS_TASKS_ENABLED", "/scheduler/enabled"),
    ("LOG_LEVEL", "/logging/level"),
    ("DORKOS_LOG_LEVEL", "/logging/level"),
    ("DORKOS_RELAY_ENABLED", "/relay/enabled"),
    ("DORKOS_A2A_ENABLED", "/a2a/enabled"),
    ("TUNNEL_ENABLED", "/tunnel/enabled"),
    ("TUNNEL_DOMAIN", "/tunnel/domain"),
    ("TUNNEL_AUTH", "/tunnel/auth"),
    ("NGROK_AUTHTOKEN", "/tunnel/authtoken"),
    ("MCP_API_KEY", "/mcp/apiKey"),
];

/// A setting given on the command line.
#[derive(Debug, Clone)]
pub struct Flag {
    pub name: &'static str,
    pub pointer: &'static str,
    pub value: Value,
}

/// What the settings are worked out from, besides the files.
#[derive(Clone, Default)]
pub struct Inputs {
    pub flags: Vec<Flag>,
    pub env: Environment,
    /// The folder whose `.env` may give ordinary settings.
    pub dotenv_folder: Option<PathBuf>,
}

/// Where a value came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "source", content = "from", rename_all = "lowercase")]
pub enum Origin {
    Flag(&'static str),
    Environment(&'static str),
    Dotenv(PathBuf),
    Config,
    Default,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Flag(name) => write!(f, "flag {name}"),
            Self::Environment(name) => write!(f, "environment {name}"),
            Self::Dotenv(path) => write!(f, "{}", path.display()),
            Self::Config => f.write_str("config.json"),
            Self::Default => f.write_str("default"),
        }
    }
}

/// One setting, as `dorkos config` lists it.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Setting")]
pub struct Entry {
    pub key: String,
    pub value: Value,
    #[serde(flatten)]
    pub origin: Origin,
    /// Whether this version does nothing with the setting.
    pub unused: bool,
}

pub struct Settings {
    pub config: Config,
    /// The process's variables, with those of the home folder's `.env` under them.
    pub env: Environment,
    /// The faults of config.json. With an error among them, none of the file is in force.
    pub diagnostics: Vec<Diagnostic>,
    /// What a `.env` asked for and did not get.
    pub notes: Vec<String>,
    pub inputs: Inputs,
    home: Home,
    file: Value,
    effective: Value,
    overrides: BTreeMap<&'static str, Origin>,
}

impl Settings {
    pub fn load(home: &Home, inputs: Inputs) -> Result<Self> {
        let Loaded { spec, diagnostics } = load_file(&home.config_file());
        let file = spec.unwrap_or_else(|| Value::Object(Default::default()));
        let mut effective = config::DEFAULTS.clone();
        json::merge(&mut effective, &file);
        let (config, env) = (Config::default(), inputs.env.clone());
        let mut settings = Self {
            config,
            env,
            diagnostics,
            notes: Vec::new(),
            inputs,
            home: home.clone(),
            file,
            effective,
            overrides: BTreeMap::new(),
        };

        settings.apply_home_dotenv(&home.root().join(".env"))?;
        if let Some(folder) =
            settings.inputs.dotenv_folder.clone().filter(|folder| folder != home.root())
        {
            settings.apply_project_dotenv(&folder.join(".env"))?;
        }
        let process = settings.inputs.env.clone();
        settings.apply(&process, Origin::Environment)?;
        for flag in settings.inputs.flags.clone() {
            settings.set(flag.pointer, flag.value, Origin::Flag(flag.name));
        }
        settings.config = serde_json::from_value(settings.effective.clone())?;
        Ok(settings)
    }

    fn apply_home_dotenv(&mut self, path: &Path) -> Result<()> {
        let text = files::read_text(path)
            .map_err(|error| Invalid(vec![desired::unreadable(path, &error)]))?;
        let variables = self.parse_dotenv(path, &text.unwrap_or_default(), |_| true);
        for (name, value) in
            variables.iter().filter(|(name, _)| self.inputs.env.get(name).is_none())
        {
            self.env.set(name, value);
        }
        self.apply(&variables, |_| Origin::Dotenv(path.to_owned()))
    }

    /// This file is the app's own, so its keys are not ours to bill and it may open nothing.
    fn apply_project_dotenv(&mut self, path: &Path) -> Result<()> {
        // It may as well be a virtual environment or a password manager's pipe.
        let Ok(Some(text)) = files::read_text(path) else { return Ok(()) };
        let setting = |name: &str| {
            VARIABLES.iter().find(|(variable, _)| *variable == name).map(|(_, pointer)| *pointer)
        };
        let is_ours = |name: &str| {
            setting(name).is_some()
                || ["ANTHROPIC_", "OPENAI_", "CLAUDE_", "DORK_HOME"]
                    .iter()
                    .any(|start| name.starts_with(start))
        };
        let variables = self.parse_dotenv(path, &text, is_ours);
        let (ordinary, skipped): (Vec<_>, Vec<_>) = variables.iter().partition(|(name, _)| {
            setting(name).is_some_and(|pointer| !config::is_operator_only(pointer))
        });
        if !skipped.is_empty() {
            let names: Vec<_> = skipped.iter().map(|(name, _)| *name).collect();
            self.notes.push(format!(
                "skipped {} in {}: keys and operator-only settings come from the environment or the home folder's .env",
                names.join(", "),
                path.display()
            ));
        }
        self.apply(&ordinary.into_iter().collect(), |_| Origin::Dotenv(path.to_owned()))
    }

    fn parse_dotenv(
        &mut self,
        path: &Path,
        text: &str,
        is_ours: impl Fn(&str) -> bool,
    ) -> Environment {
        // Each line is tried alone, since one stray quote would swallow the rest. Those that parse
        // are then read together, as one may refer to another.
        let mut parsed = String::new();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, number) in lines.zip(1..) {
            let name = line
                .split('=')
                .next()
                .unwrap_or_default()
                .trim()
                .trim_start_matches("export ")
                .trim();
            if !is_ours(name) || name.is_empty() || name.starts_with('#') {
                continue;
            }
            match dotenvy::from_read_iter(format!("{line}\n").as_bytes()).collect::<Result<Vec<_>, _>>() {
                Ok(_) => parsed.extend([line, "\n"]),
                // The error quotes the line, which may hold a secret.
                Err(_) => self.notes.push(format!("skipped line {number} of {}: write NAME=value on one line, with quotes around spaces", path.display())),
            }
        }
        let (mut variables, mut bytes) = (Environment::default(), 0);
        for (name, value) in dotenvy::from_read_iter(parsed.as_bytes()).flatten() {
            // Values that refer to each other can double with every line.
            bytes += value.len() as u64;
            if bytes > crate::spec::MAX_FILE_BYTES {
                self.notes.push(format!(
                    "skipped {name} and the rest of {}: its values come to more than 4 MiB",
                    path.display()
                ));
                break;
            }
            variables.set(&name, value);
        }
        variables
    }

    fn apply(
        &mut self,
        variables: &Environment,
        origin: impl Fn(&'static str) -> Origin,
    ) -> Result<()> {
        for (name, pointer) in VARIABLES {
            let Some(written) = variables.get(name) else { continue };
            let origin = origin(name);
            let place = if let Origin::Dotenv(path) = &origin {
                format!(" in {}", path.display())
            } else {
                String::new()
            };
            match parse_variable(pointer, written) {
                Ok(value) => self.set(pointer, value, origin),
                // Other programs use this name too, with words of their own.
                Err(expected) if *name == "LOG_LEVEL" => {
                    self.notes.push(format!("skipped {name}{place}: it must be {expected}"))
                }
                Err(expected) => bail!("{name}{place} must be {expected}, but is `{written}`"),
            }
        }
        Ok(())
    }

    fn set(&mut self, pointer: &'static str, value: Value, origin: Origin) {
        *self.effective.pointer_mut(pointer).expect("every setting has a default") = value;
        self.overrides.insert(pointer, origin);
    }

    /// Fails if config.json does not load.
    pub fn require_valid(&self) -> Result<(), Invalid> {
        if self.diagnostics.iter().any(Diagnostic::is_error) {
            Err(Invalid(self.diagnostics.clone()))
        } else {
            Ok(())
        }
    }

    pub fn origin(&self, pointer: &str) -> Origin {
        let from_file =
            || if self.file.pointer(pointer).is_some() { Origin::Config } else { Origin::Default };
        self.overrides.get(pointer).cloned().unwrap_or_else(from_file)
    }

    /// Every value in force, with secrets masked.
    pub fn masked(&self) -> Value {
        let mut all = self.effective.clone();
        for pointer in config::SECRET {
            if let Some(secret) = all
                .pointer_mut(pointer)
                .filter(|value| Some(&**value) != config::DEFAULTS.pointer(pointer))
            {
                *secret = secret::MASK.into();
            }
        }
        // Keys that we do not know are kept, and may be another version's secrets.
        secret::masked(&all)
    }

    pub fn file_holds_secret(&self) -> bool {
        let is_set = |pointer: &&str| {
            self.file
                .pointer(pointer)
                .is_some_and(|value| Some(value) != config::DEFAULTS.pointer(pointer))
        };
        config::SECRET.iter().any(is_set) || !secret::split_off(&self.file).1.is_empty()
    }

    /// The secrets in the settings and in the environment.
    pub fn secrets(&self) -> secret::Known {
        let mut known = secret::Known::of_variables(self.env.iter());
        known.extend(secret::split_off(&self.effective).1);
        known
    }

    /// Every setting that we know, with secrets masked.
    pub fn entries(&self) -> Vec<Entry> {
        let masked = self.masked();
        let entry = |pointer: String| Entry {
            key: dotted(&pointer),
            value: masked.pointer(&pointer).cloned().unwrap_or_default(),
            origin: self.origin(&pointer),
            unused: config::is_unused(&pointer),
        };
        leaves("", &config::DEFAULTS).into_iter().map(entry).collect()
    }

    /// The keys whose values differ from those in `other`.
    pub fn keys_changed_from(&self, other: &Self) -> Vec<String> {
        let pointers = leaves("", &config::DEFAULTS).into_iter();
        pointers
            .filter(|at| self.effective.pointer(at) != other.effective.pointer(at))
            .map(|at| dotted(&at))
            .collect()
    }

    /// Each flag or variable that gives a setting which this version does nothing with.
    pub fn unused_overrides(&self) -> impl Iterator<Item = &Origin> {
        self.overrides
            .iter()
            .filter(|(pointer, _)| config::is_unused(pointer))
            .map(|(_, origin)| origin)
    }

    /// What wins over config.json for the setting at `pointer`, or for one inside it.
    pub fn overridden_by(&self, pointer: &str) -> Option<&Origin> {
        self.overrides
            .iter()
            .find(|(overridden, _)| is_under(overridden, pointer))
            .map(|(_, origin)| origin)
    }

    /// The registered projects.
    pub fn projects(&self) -> impl Iterator<Item = (Scope, &ProjectEntry)> {
        self.config.projects.iter().map(|entry| (self.scope_of(entry), entry))
    }

    pub fn project(&self, scope: &Scope) -> Option<&ProjectEntry> {
        self.projects().find(|(listed, _)| listed == scope).map(|(_, entry)| entry)
    }

    pub fn scope_of(&self, entry: &ProjectEntry) -> Scope {
        Scope::project(&match self.home.checkout_of(entry) {
            Some(top) => top.iter().chain(entry.folder.iter().flatten()).collect(),
            None => files::resolve(&self.env.expand(entry.path.as_deref().unwrap_or("".as_ref()))),
        })
    }
}

pub(crate) fn leaves(pointer: &str, value: &Value) -> Vec<String> {
    match value.as_object().filter(|keys| !keys.is_empty()) {
        Some(keys) => {
            keys.iter().flat_map(|(key, value)| leaves(&child(pointer, key), value)).collect()
        }
        None => vec![pointer.to_owned()],
    }
}

fn load_file(path: &Path) -> Loaded<Value> {
    match files::read_text(path) {
        Ok(Some(text)) => check(path, &text),
        Ok(None) => {
            Loaded { spec: Some(Value::Object(Default::default())), diagnostics: Vec::new() }
        }
        Err(error) => Loaded::failed(desired::unreadable(path, &error)),
    }
}

fn check(path: &Path, text: &str) -> Loaded<Value> {
    Document::load(path, text, |doc| config::read(doc).map(|_| doc.value.take()))
}

/// A variable's value as the setting's type, or what was expected.
fn parse_variable(pointer: &str, written: &str) -> Result<Value, &'static str> {
    let written = written.trim();
    if pointer == "/logging/level" {
        let by_number =
            written.parse::<usize>().ok().and_then(|number| LogLevel::ALL.get(number).copied());
        let level = by_number.or(written.to_lowercase().parse().ok());
        return level
            .map(|level| level.as_str().into())
            .ok_or("fatal, error, warn, info, debug, trace, or 0 to 5");
    }
    match config::DEFAULTS.pointer(pointer) {
        Some(Value::Bool(_)) => schema::switch(written).map(Value::from).ok_or("true or false"),
        Some(Value::Number(_)) => written
            .parse::<std::num::NonZeroU16>()
            .map(|port| port.get().into())
            .or(Err("a port from 1 to 65535")),
        _ => Ok(written.into()),
    }
}
