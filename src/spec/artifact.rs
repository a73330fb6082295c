//! Rules, commands and subagents: Markdown files in Claude Code's form, which other harnesses get
//! in theirs.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::document::{At, Document};
use super::manifest::HarnessId;
use super::schema::Schema;
use super::skill::TextList;
use crate::diagnostic::Severity;

pub static SCHEMA: Schema = Schema::of::<Frontmatter>("rule-command-subagent");

words! {
    ArtifactKind { Rule = "rule", Command = "command", Subagent = "subagent" }
}

impl ArtifactKind {
    /// The name of the folder that holds this kind.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Rule => "rules",
            Self::Command => "commands",
            Self::Subagent => "agents",
        }
    }
}

/// The frontmatter of a file in `.agents/rules`, `commands` or `agents`. Other keys reach Claude Code alone.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "Rule, command or subagent frontmatter")]
struct Frontmatter {
    /// What it is for. A subagent needs one.
    description: Option<String>,
    /// For a rule, globs for the files that it applies to. Without any, it always applies.
    paths: Option<TextList>,
    /// Another name for `paths`.
    globs: Option<TextList>,
    /// For a rule, `true` applies it whatever `paths` says, and `false` with no `paths` leaves it to the agent to ask for it.
    always_apply: Option<bool>,
    /// The harnesses that get it. All of them unless given.
    harnesses: Option<Vec<HarnessId>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Applies {
    Always,
    To(Vec<String>),
    OnRequest,
}

#[derive(Debug, Clone)]
pub struct Artifact {
    pub description: Option<String>,
    pub applies: Applies,
    pub harnesses: Option<Vec<HarnessId>>,
    /// The frontmatter keys that are not listed above.
    pub other_keys: Map<String, Value>,
    pub body: String,
}

pub fn read(doc: &mut Document<'_>, kind: ArtifactKind) -> Option<Artifact> {
    let parts = doc.parse_markdown(|_| &["paths", "globs", "harnesses"])?;
    doc.value.as_object_mut()?.retain(|_, value| !value.is_null());
    let (file, strays) = doc.conform::<Frontmatter>(&SCHEMA, &["/description"])?;
    doc.report_near_misses(Severity::Warning, &strays);
    let description =
        file.description.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    if kind == ArtifactKind::Subagent && description.is_none() {
        doc.warning(
            At::File,
            "missing-description",
            "this subagent has no `description`, so no agent can tell when to use it",
        )
        .help("add one sentence on what it is for");
    }
    let paths: Vec<_> =
        [file.paths, file.globs].into_iter().flatten().flat_map(TextList::into_items).collect();
    let applies = match file.always_apply {
        Some(true) => Applies::Always,
        _ if !paths.is_empty() => Applies::To(paths),
        Some(false) => Applies::OnRequest,
        None => Applies::Always,
    };
    let mut other_keys = doc.value.as_object()?.clone();
    other_keys.retain(|key, _| {
        !["description", "paths", "globs", "alwaysApply", "harnesses"].contains(&key.as_str())
    });
    let body = parts.body.replace("\r\n", "\n").trim_start_matches('\n').trim_end().to_owned();
    Some(Artifact { description, applies, harnesses: file.harnesses, other_keys, body })
}
