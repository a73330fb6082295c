//! SKILL.md: frontmatter, then the prompt.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::document::{At, Document};
use super::frontmatter::Parts;
use super::schema::Schema;
use super::task::{self, ScheduleBlock, ScheduleKeys, TaskSpec};
use crate::diagnostic::Severity;

pub static SCHEMA: Schema = Schema::of::<Frontmatter>("skill");

const MAX_DESCRIPTION_CHARS: usize = 1024;

/// A bad value in these counts as absent, as it does in Claude Code. The first three decide what
/// a run may do, so in a task they are errors.
const LENIENT: &[&str] = &[
    "/allowed-tools",
    "/disallowed-tools",
    "/model",
    "/name",
    "/description",
    "/license",
    "/compatibility",
    "/display-name",
    "/kind",
    "/paths",
    "/arguments",
    "/argument-hint",
    "/user-invocable",
    "/disable-model-invocation",
    "/background",
    "/effort",
    "/context",
    "/agent",
    "/shell",
];

/// Which folder a SKILL.md lies in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Skills,
    Tasks,
}

/// What is kept of a skill. Its body is not: a run reads that afresh.
#[derive(Debug, Clone)]
pub struct Skill {
    /// Its `name` key, if that differs from its folder's name.
    pub other_name: Option<String>,
    pub description: Option<String>,
    pub task: Option<std::sync::Arc<TaskSpec>>,
}

/// The frontmatter of a SKILL.md. Keys of other tools are kept and skipped.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(title = "SKILL.md frontmatter")]
pub struct Frontmatter {
    /// The skill's name, which should be that of its folder.
    pub name: Option<String>,
    /// What the skill does and when to use it, in up to 1,024 characters.
    pub description: Option<String>,
    /// The licence that the skill is under.
    pub license: Option<String>,
    /// What the skill needs in order to work.
    pub compatibility: Option<String>,
    /// A name to show to people.
    pub display_name: Option<String>,
    /// What sort of thing this is: `skill`, `task` or `command`.
    pub kind: Option<String>,
    /// Anything else that you want to record.
    pub metadata: Option<Value>,
    /// Tools that may be used without asking, such as `Bash(npm outdated:*)`.
    pub allowed_tools: Option<TextList>,
    /// Tools that may not be used.
    pub disallowed_tools: Option<TextList>,
    /// Claude Code: the files that the skill applies to.
    pub paths: Option<TextList>,
    /// Claude Code: names for the skill's arguments.
    pub arguments: Option<TextList>,
    /// Claude Code: the hint shown while typing arguments.
    pub argument_hint: Option<TextList>,
    /// Claude Code: whether the skill is in the slash menu.
    pub user_invocable: Option<bool>,
    /// Claude Code: whether only a person may start the skill.
    pub disable_model_invocation: Option<bool>,
    /// Claude Code: whether the skill runs in the background.
    pub background: Option<bool>,
    /// Claude Code: the model to use. A scheduled run there falls back on it.
    pub model: Option<String>,
    /// Claude Code: how hard to think.
    pub effort: Option<String>,
    /// Claude Code: `fork` runs the skill in a subagent.
    pub context: Option<String>,
    /// Claude Code: the subagent to run the skill in.
    pub agent: Option<String>,
    /// Claude Code: the shell for inline commands.
    pub shell: Option<String>,
    /// Makes the skill a task. Without a `cron` it runs only on demand.
    pub schedule: Option<ScheduleBlock>,
    #[serde(flatten)]
    pub flat_schedule: ScheduleKeys,
}

/// A list, or one string of entries parted by commas or spaces.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged)]
pub enum TextList {
    One(String),
    Many(Vec<String>),
}

impl JsonSchema for TextList {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "TextList".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}

impl TextList {
    /// The items of a list as they are, or the entries of a string.
    pub fn into_items(self) -> Vec<String> {
        match self {
            Self::Many(items) => items,
            Self::One(_) => self.entries(),
        }
    }

    /// The entries. A comma or space inside brackets does not part them.
    pub fn entries(&self) -> Vec<String> {
        let written = match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(items) => items,
        };
        let split = |text: &String| {
            let mut depth = 0_u32;
            let parts_entries = |c: char| {
                match c {
                    '(' | '{' => depth += 1,
                    ')' | '}' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                depth == 0 && (c == ',' || c.is_whitespace())
            };
            text.split(parts_entries)
                .filter(|entry| !entry.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        written.iter().flat_map(split).collect()
    }
}

/// A skill with the texts that a run or an approval needs.
pub struct FullSkill {
    pub skill: Skill,
    pub prompt: String,
    /// What an approval covers; see [`super::approved::approved_text`].
    pub approved_text: String,
}

pub fn read(doc: &mut Document<'_>, place: Place) -> Option<Skill> {
    read_parts(doc, place).map(|(skill, ..)| skill)
}

pub fn read_full(doc: &mut Document<'_>, place: Place) -> Option<FullSkill> {
    let (skill, file, body) = read_parts(doc, place)?;
    let prompt = file
        .schedule
        .and_then(|block| block.prompt)
        .unwrap_or_else(|| super::approved::normalised(body));
    Some(FullSkill {
        skill,
        prompt,
        approved_text: super::approved::approved_text(&doc.value, body),
    })
}

fn read_parts<'a>(doc: &mut Document<'a>, place: Place) -> Option<(Skill, Frontmatter, &'a str)> {
    let is_task = |keys: &Value| {
        place == Place::Tasks || keys.get("cron").is_some() || !keys["schedule"].is_null()
    };
    let parts =
        doc.parse_markdown(
            |keys| if is_task(keys) { task::TELLING_KEYS } else { task::STARTING_KEYS },
        )?;
    task::nest_commit_keys(&mut doc.value);
    let is_task = is_task(&doc.value);
    task::check_occasion(doc, is_task);
    if is_task {
        task::reject_half_made_values(doc);
    } else if let Some(keys) = doc.value.as_object_mut() {
        // In a plain skill, a key such as `permissions` belongs to some other tool.
        keys.retain(|key, _| !task::KEYS.contains(&key.as_str()));
    }
    let (file, mut strays) =
        doc.conform::<Frontmatter>(&SCHEMA, &LENIENT[if is_task { 3 } else { 0 }..])?;
    check_identity(doc, &file, &parts);
    let task = if is_task { task::read(doc, &file, parts.body, &mut strays) } else { None };
    // `tools` and `agents` are real keys of other tools, however near they are to ours.
    strays.retain(|stray| {
        stray.key != "agents"
            && stray
                .nearest
                .as_deref()
                .is_none_or(|near| is_task || !task::KEYS[2..].contains(&near))
    });
    doc.report_near_misses(Severity::Warning, &strays);
    let description = file
        .description
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(str::to_owned);
    let other_name = file
        .name
        .clone()
        .filter(|name| !doc.path().parent().is_some_and(|folder| folder.ends_with(name)));
    Some((Skill { other_name, description, task: task.map(Into::into) }, file, parts.body))
}

/// Warns of what makes other agents skip or misread a skill.
fn check_identity(doc: &mut Document<'_>, file: &Frontmatter, parts: &Parts<'_>) {
    let folder = doc
        .path()
        .parent()
        .and_then(|folder| folder.file_name())
        .unwrap_or_default()
        .to_string_lossy();
    if parts.block.is_none() {
        doc.warning(At::File, "no-frontmatter", "this skill has no frontmatter, so some agents skip it")
            .help(format!("start the file with `---`, `name: {folder}`, a `description:` and `---`, each on its own line"));
        return;
    }
    if !doc.text().starts_with("---") {
        doc.warning(
            At::File,
            "late-frontmatter",
            "the frontmatter does not start on line 1, so agents miss it",
        )
        .help("remove the blank lines above it");
    }
    match &file.name {
        None => {
            doc.warning(
                At::File,
                "missing-name",
                "this skill has no `name`, which some agents need",
            )
            .help(format!("add `name: {folder}`"));
        }
        Some(name) if *name != folder => {
            doc.warning(At::Value("/name"), "name-mismatch", format!("`name` differs from the folder, `{folder}`"))
                .help("make them the same: dorkos and Claude Code go by the folder, other agents by `name`");
        }
        Some(name) if name.len() > 64 || *name != crate::text::slug(name) => {
            doc.warning(
                At::Value("/name"),
                "name-style",
                "stricter agents skip a skill with this name",
            )
            .help("use up to 64 lower-case letters, digits and single hyphens");
        }
        Some(_) => {}
    }
    match file.description.as_deref().map_or(0, |text| text.trim().chars().count()) {
        0 => {
            doc.warning(
                At::Key("/description"),
                "missing-description",
                "this skill has no `description`, so agents cannot tell when to use it",
            )
            .help("add one sentence on what it does and when to use it");
        }
        length if length > MAX_DESCRIPTION_CHARS => {
            doc.warning(
                At::Value("/description"),
                "long-description",
                format!("`description` has {length} characters"),
            )
            .help("shorten it to 1,024: stricter agents skip the skill");
        }
        _ => {}
    }
    doc.warn_if_cut("description", file.description.as_deref().unwrap_or_default());
}

/// Whether a SKILL.md that does not load was meant to be a task.
pub fn mentions_schedule(text: &str) -> bool {
    let keys = text.lines().skip(1).take_while(|line| line.trim_end() != "---");
    keys.filter_map(|line| line.split_once(':')).any(|(key, value)| {
        task::STARTING_KEYS.contains(&key.trim()) || (key, value.trim()) == ("on", "commit")
    })
}
