//! The files people write, each defined once as a Rust type.
//!
//! serde reads a type, schemars turns it into the JSON Schema that every load is checked
//! against, and a `read` function beside it adds the checks that a schema cannot express.

/// Declares a group of keys that may each be left out: `name: Type = default`.
macro_rules! section {
    ($(
        $(#[$meta:meta])*
        $name:ident { $( $(#[$field_meta:meta])* $field:ident: $type:ty $(= $default:expr)? ),* $(,)? }
    )*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$meta])*
        pub struct $name { $( $(#[$field_meta])* pub $field: $type ),* }

        impl Default for $name {
            fn default() -> Self {
                Self { $( $field: section!(@default $($default)?) ),* }
            }
        }
    )*};
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

/// Declares a closed list of words, as an enum that reads, writes and displays as those words.
macro_rules! words {
    ($(
        $(#[$meta:meta])*
        $name:ident { $( $variant:ident = $word:literal ),* $(,)? }
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $( #[serde(rename = $word)] $variant ),* }

        impl $name {
            pub const ALL: &[Self] = &[$( Self::$variant ),*];

            pub fn as_str(self) -> &'static str {
                match self { $( Self::$variant => $word ),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|known| known.as_str() == word);
                found.ok_or_else(|| format!("expected one of {}", [$( $word ),*].join(", ")))
            }
        }
    )*};
}
pub(crate) use words;

pub mod access;
pub mod agent;
pub mod approved;
pub mod artifact;
pub mod cadence;
pub mod config;
pub mod connection;
pub mod document;
pub mod extension;
pub mod flow;
pub mod frontmatter;
pub mod item;
pub mod json;
pub mod manifest;
pub mod mcp;
pub mod mcp_form;
pub mod plugin;
pub mod relay;
pub mod room;
pub mod schema;
mod schema_faults;
pub mod skill;
pub mod startup;
pub mod suggest;
pub mod task;
mod yaml;

use std::path::Path;

use crate::diagnostic::Diagnostic;
use document::Document;

/// No declared file may be larger than this.
pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// What a file declares, which follows from where it lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Config,
    Skill,
    /// A SKILL.md under `tasks/`: a task even without a schedule.
    Task,
    Agent,
    Soul,
    Nope,
    Memory,
    Instructions,
    Artifact(artifact::ArtifactKind),
    McpServers,
    SharedServers,
    RelayAdapters,
    RelayBindings,
    Manifest,
    /// A harness file from which an agent CLI starts commands unasked.
    Startup,
    PluginManifest,
    PluginHooks,
    Extension,
    FlowConfig,
    /// Flow's dials as frontmatter, then words for every stage's prompt.
    Workflow,
    FlowItem,
    FlowProject,
    Room,
    /// A room's ROOM.md, while it has no files.
    RoomConventions,
    AccessRules,
    Connection,
    /// A skill that lies where nothing looks for it.
    Misplaced,
}

impl FileKind {
    /// What describes its keys, and whether they are YAML frontmatter rather than JSON.
    pub fn schema(self) -> Option<(&'static schema::Schema, bool)> {
        Some(match self {
            Self::Skill | Self::Task | Self::Misplaced => (&skill::SCHEMA, true),
            Self::Artifact(_) => (&artifact::SCHEMA, true),
            Self::FlowItem => (&item::ITEM_SCHEMA, true),
            Self::FlowProject => (&item::PROJECT_SCHEMA, true),
            Self::Config => (&config::SCHEMA, false),
            Self::Agent => (&agent::SCHEMA, false),
            Self::McpServers => (&mcp::SCHEMA, false),
            Self::SharedServers => (&mcp::SHARED_SCHEMA, false),
            Self::RelayAdapters => (&relay::ADAPTERS_SCHEMA, false),
            Self::RelayBindings => (&relay::BINDINGS_SCHEMA, false),
            Self::Manifest => (&manifest::SCHEMA, false),
            Self::PluginManifest => (&plugin::MANIFEST_SCHEMA, false),
            Self::PluginHooks => (&plugin::HOOKS_SCHEMA, false),
            Self::Extension => (&extension::SCHEMA, false),
            Self::Room => (&room::SCHEMA, false),
            Self::AccessRules => (&access::SCHEMA, false),
            Self::Connection => (&connection::SCHEMA, false),
            Self::FlowConfig => (&flow::SCHEMA, false),
            Self::Workflow => (&flow::SCHEMA, true),
            Self::Soul
            | Self::Nope
            | Self::Memory
            | Self::Instructions
            | Self::Startup
            | Self::RoomConventions => {
                return None;
            }
        })
    }
}

/// The meaning of a file that loaded.
#[derive(Debug, Clone)]
pub enum Spec {
    /// Known to exist, and not read, because the caller needs no more than that.
    Unread,
    Config(Box<config::Config>),
    Skill(skill::Skill),
    Agent(Box<agent::Agent>),
    /// SOUL.md, NOPE.md, MEMORY.md and AGENTS.md.
    Prose(String),
    Artifact(Box<artifact::Artifact>),
    McpServers(mcp::ServersFile),
    SharedServers(mcp::SharedFile),
    RelayAdapters(relay::AdaptersFile),
    RelayBindings(relay::BindingsFile),
    Manifest(manifest::Manifest),
    Startup(startup::Startup),
    PluginManifest(Box<plugin::PluginManifest>),
    PluginHooks(plugin::HooksFile),
    Extension(Box<extension::Manifest>),
    FlowConfig(flow::Layer),
    FlowItem(Box<item::Item>),
    FlowProject(item::Project),
    Room(Box<room::RoomFile>),
    AccessRules(access::AccessRules),
    Connection(Box<connection::ConnectionFile>),
}

/// A file after loading. It has a spec exactly when none of its diagnostics is an error.
#[derive(Debug, Clone)]
pub struct Loaded<T = Spec> {
    pub spec: Option<T>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<T> Loaded<T> {
    pub fn failed(diagnostic: Diagnostic) -> Self {
        Self { spec: None, diagnostics: vec![diagnostic] }
    }

    /// The first error, on one line.
    pub fn fault(&self) -> Option<String> {
        self.diagnostics.iter().find(|d| d.is_error()).map(Diagnostic::summary)
    }

    pub fn into_result(self) -> Result<T, crate::diagnostic::Invalid> {
        self.spec.ok_or(crate::diagnostic::Invalid(self.diagnostics))
    }
}

/// Reads and checks the text of one file.
pub fn load(kind: FileKind, path: &Path, text: &str) -> Loaded {
    Document::load(path, text, |doc| match kind {
        FileKind::Misplaced => {
            doc.warning(
                document::At::File,
                "misplaced-file",
                "dorkos looks for no skill or task here",
            )
            .help("move it to .agents/skills/NAME/SKILL.md");
            Some(Spec::Unread)
        }
        FileKind::Config => config::read(doc).map(|config| Spec::Config(config.into())),
        FileKind::Skill => skill::read(doc, skill::Place::Skills).map(Spec::Skill),
        FileKind::Task => skill::read(doc, skill::Place::Tasks).map(Spec::Skill),
        FileKind::Agent => agent::read(doc).map(|agent| Spec::Agent(agent.into())),
        FileKind::Soul => Some(Spec::Prose(agent::read_soul(doc))),
        FileKind::Nope => Some(Spec::Prose(agent::read_nope(doc))),
        FileKind::Memory => Some(Spec::Prose(agent::read_memory(doc))),
        FileKind::Instructions => Some(Spec::Prose(doc.text().to_owned())),
        FileKind::Artifact(kind) => {
            artifact::read(doc, kind).map(|found| Spec::Artifact(found.into()))
        }
        FileKind::McpServers => mcp::read(doc).map(Spec::McpServers),
        FileKind::SharedServers => mcp::read_shared(doc).map(Spec::SharedServers),
        FileKind::RelayAdapters => relay::read_adapters(doc).map(Spec::RelayAdapters),
        FileKind::RelayBindings => relay::read_bindings(doc).map(Spec::RelayBindings),
        FileKind::Manifest => manifest::read(doc).map(Spec::Manifest),
        FileKind::Startup => startup::read(doc).map(Spec::Startup),
        FileKind::PluginManifest => {
            plugin::read_manifest(doc).map(|found| Spec::PluginManifest(found.into()))
        }
        FileKind::PluginHooks => plugin::read_hooks(doc).map(Spec::PluginHooks),
        FileKind::Extension => extension::read(doc).map(|found| Spec::Extension(found.into())),
        FileKind::FlowConfig => flow::read(doc).map(Spec::FlowConfig),
        FileKind::Workflow => flow::read_workflow(doc).map(Spec::FlowConfig),
        FileKind::FlowItem => item::read_item(doc).map(|item| Spec::FlowItem(item.into())),
        FileKind::FlowProject => item::read_project(doc).map(Spec::FlowProject),
        FileKind::Room => room::read(doc).map(|room| Spec::Room(room.into())),
        FileKind::RoomConventions => Some(Spec::Unread),
        FileKind::Connection => connection::read(doc).map(|file| Spec::Connection(file.into())),
        FileKind::AccessRules => access::read(doc).map(Spec::AccessRules),
    })
}

/// Every schema that we publish.
pub static SCHEMAS: &[&schema::Schema] = &[
    &config::SCHEMA,
    &skill::SCHEMA,
    &agent::SCHEMA,
    &agent::SOUL_SCHEMA,
    &agent::NOPE_SCHEMA,
    &manifest::SCHEMA,
    &artifact::SCHEMA,
    &mcp::SCHEMA,
    &mcp::SHARED_SCHEMA,
    &relay::ADAPTERS_SCHEMA,
    &relay::BINDINGS_SCHEMA,
    &plugin::MANIFEST_SCHEMA,
    &plugin::HOOKS_SCHEMA,
    &extension::SCHEMA,
    &flow::SCHEMA,
    &item::ITEM_SCHEMA,
    &item::PROJECT_SCHEMA,
    &room::SCHEMA,
    &access::SCHEMA,
    &connection::SCHEMA,
];
