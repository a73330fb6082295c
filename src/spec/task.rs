//! The schedule keys of a SKILL.md. Anything here that could start a job by mistake is an error.

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::agent::{Effort, RuntimeId};
use super::cadence::{self, Cadence, CronLine, Rejected};
use super::config::TrustStop;
use super::document::{At, Document};
use super::schema::Stray;
use super::skill::{Frontmatter, TextList};
use super::suggest;
use crate::diagnostic::Severity;
use crate::text::Digest;

/// Top-level keys that belong to a schedule. The first two make a skill a task.
pub(super) const KEYS: &[&str] = &[
    "cron",
    "schedule",
    "enabled",
    "timezone",
    "max-runtime",
    "permissions",
    "catch-up",
    "network",
    "workspace",
    "budget",
    "runs-on",
    "when",
];
/// Those that prose is unlikely to hold before a colon, as it does "Use when:".
pub(super) const TELLING_KEYS: &[&str] = KEYS.split_at(KEYS.len() - 1).0;
pub(super) const STARTING_KEYS: &[&str] = KEYS.split_at(2).0;
const COMMIT_KEYS: [&str; 3] = ["on", "branches", "paths"];

/// Words that people reach for in place of one of ours.
const SYNONYMS: &[(&str, &str)] = &[
    ("disabled", "enabled"),
    ("disable", "enabled"),
    ("active", "enabled"),
    ("paused", "enabled"),
    ("tz", "timezone"),
    ("timeout", "max-runtime"),
    ("permission-mode", "permissions"),
];

pub const DEFAULT_MAX_RUNTIME: SignedDuration = SignedDuration::from_hours(1);

words! {
    /// How much a run may do without asking.
    PermissionMode {
        Plan = "plan",
        Default = "default",
        DontAsk = "dontAsk",
        AcceptEdits = "acceptEdits",
        Auto = "auto",
        BypassPermissions = "bypassPermissions",
    }

    /// Where a run works.
    Workspace { Project = "project", Worktree = "worktree" }
/// What starts a run, besides a cron.
Occasion { Commit = "commit" }
}

impl From<TrustStop> for PermissionMode {
    fn from(stop: TrustStop) -> Self {
        match stop {
            TrustStop::Ask => Self::Default,
            TrustStop::Act => Self::AcceptEdits,
            TrustStop::Autonomy => Self::BypassPermissions,
        }
    }
}

/// The keys that may stand at the top level or under `schedule:`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ScheduleKeys {
    /// When to run: minute, hour, day of month, month and day of week, or `@daily` and its kin.
    pub cron: Option<String>,
    /// The IANA time zone that `cron` is read in. UTC unless given.
    pub timezone: Option<String>,
    /// Whether the schedule fires. On unless given.
    pub enabled: Option<bool>,
    /// The longest that a run may take, such as `30m` or `2h30m`. An hour unless given.
    pub max_runtime: Option<String>,
    /// How much a run may do without asking. `acceptEdits` unless given.
    pub permissions: Option<PermissionMode>,
    /// How late a missed slot may still run. An hour, or half the interval if less, unless given.
    pub catch_up: Option<String>,
    /// Whether a run may use the network.
    pub network: Option<bool>,
    /// `worktree` runs the task on a branch of its own, away from your checkout.
    pub workspace: Option<Workspace>,
    /// The most tokens that a run may use, cached ones included.
    #[schemars(range(min = 1))]
    pub budget: Option<u64>,
    /// A shell command that runs first. Exit 0 starts the agent, and 1 skips the run.
    #[schemars(length(min = 1))]
    pub when: Option<String>,
    /// Fire only on machines whose `scheduler.labels` hold this label.
    #[schemars(length(min = 1))]
    pub runs_on: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[serde(rename_all = "kebab-case")]
pub struct ScheduleBlock {
    #[serde(flatten)]
    pub keys: ScheduleKeys,
    /// `commit` runs the task when commits land, once for each burst of them.
    pub on: Option<Occasion>,
    /// With `on: commit`, the branches to watch; `*` matches within one part of a name. The followed or checked-out one unless given.
    pub branches: Option<TextList>,
    /// With `on: commit`, the files that a commit must change, from the project's folder, such as `src/**`.
    pub paths: Option<TextList>,
    /// What to send to the agent in place of the body.
    #[schemars(length(min = 1))]
    pub prompt: Option<String>,
    /// The agent CLI to run. The agent's unless given.
    pub runtime: Option<RuntimeId>,
    /// The model to use. The agent's unless given.
    #[schemars(length(min = 1))]
    pub model: Option<String>,
    /// How hard the model should think. The agent's unless given.
    pub effort: Option<Effort>,
    /// The id of the Claude account to run on. The agent's unless given.
    pub account: Option<String>,
    /// Whether all runs share one conversation.
    pub sticky: Option<bool>,
    /// Where an installed task came from: `shape` or `plugin`.
    pub origin: Option<String>,
    /// The package that installed the task.
    pub shape: Option<String>,
    /// `project` marks a template for per-project copies.
    pub scope: Option<String>,
    /// With `scope: project`, the file that a project must hold.
    #[serde(rename = "projectFile")]
    pub project_file: Option<String>,
}

/// A task as its file declares it.
#[derive(Debug, Clone)]
pub struct TaskSpec {
    /// Absent for a task that runs only on demand.
    pub cron: Option<CronLine>,
    pub zone: TimeZone,
    pub enabled: bool,
    pub max_runtime: SignedDuration,
    pub catch_up: Option<SignedDuration>,
    pub permissions: PermissionMode,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub network: bool,
    pub workspace: Workspace,
    pub budget: Option<u64>,
    pub when: Option<String>,
    pub runs_on: Option<String>,
    pub on_commit: Option<Box<CommitFilter>>,
    pub sticky: bool,
    pub choice: EngineChoice,
    pub digest: Digest,
}

/// Which commits start a task. An empty list leaves nothing out.
#[derive(Debug, Clone, PartialEq)]
pub struct CommitFilter {
    pub branches: Vec<glob::Pattern>,
    pub paths: Vec<glob::Pattern>,
}

impl std::fmt::Display for CommitFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("On commits")?;
        [("to", &self.branches), ("that change", &self.paths)]
            .into_iter()
            .filter(|(_, patterns)| !patterns.is_empty())
            .try_for_each(|(word, patterns)| {
                write!(
                    f,
                    " {word} {}",
                    patterns.iter().map(glob::Pattern::as_str).collect::<Vec<_>>().join(", ")
                )
            })
    }
}

/// What a task or a chat wants to run on. The agent and the settings fill in the rest.
#[derive(Debug, Clone, Default)]
pub struct EngineChoice {
    pub runtime: Option<RuntimeId>,
    pub model: Option<String>,
    /// A skill's own `model`, which only Claude Code understands.
    pub claude_model: Option<String>,
    pub effort: Option<Effort>,
    pub account: Option<String>,
}

impl TaskSpec {
    /// When it runs.
    pub fn in_words(&self) -> String {
        let timed = self.cadence().map(|cadence| {
            format!("{} ({})", cadence.cron.in_words(), cadence::zone_name(&cadence.zone))
        });
        timed
            .into_iter()
            .chain(self.on_commit.iter().map(ToString::to_string))
            .reduce(|time, commits| format!("{time}. {commits}"))
            .unwrap_or("On demand".into())
    }

    /// Whether it asks for what no file gives itself.
    pub fn asks_for_full(&self) -> bool {
        self.permissions == PermissionMode::BypassPermissions
            || self.allowed_tools.iter().any(|tool| is_unrestricted_shell(tool))
    }

    pub fn cadence(&self) -> Option<Cadence> {
        self.cron.clone().map(|cron| Cadence { cron, zone: self.zone.clone() })
    }
}

/// Whether an `allowed-tools` entry lets any command at all run.
pub fn is_unrestricted_shell(tool: &str) -> bool {
    let (name, rule) = tool.split_once('(').unwrap_or((tool, ""));
    let names_shell =
        ["bash", "powershell", "monitor"].contains(&name.trim().to_ascii_lowercase().as_str());
    let rule = rule.trim_start_matches([' ', ':', ')']);
    (name.contains('*') && !name.starts_with("mcp__"))
        || (names_shell && (rule.is_empty() || rule.starts_with('*')))
}

/// `enabled:` with nothing after it is a half-made edit, not a wish for the default.
/// And a cron straight after `schedule:` deserves better advice than its schema has.
pub(super) fn reject_half_made_values(doc: &mut Document<'_>) {
    if doc.value["schedule"].is_string() {
        doc.error(At::Value("/schedule"), "invalid-value", "`schedule` holds keys, not a time")
            .help("write `cron: \"0 9 * * *\"`, at the top level or indented under `schedule:`");
        doc.value["schedule"] = Value::Null;
    }
    for key in KEYS.iter().filter(|key| **key != "schedule") {
        for pointer in [format!("/{key}"), format!("/schedule/{key}")] {
            if doc.value.pointer(&pointer).is_some_and(Value::is_null) {
                doc.error(At::Key(&pointer), "invalid-value", format!("`{key}` has no value"))
                    .help("give it one, or remove the line");
            }
        }
    }
}

/// Reads the schedule, and takes from `strays` those that it reports itself.
pub(super) fn read(
    doc: &mut Document<'_>,
    file: &Frontmatter,
    body: &str,
    strays: &mut Vec<Stray>,
) -> Option<TaskSpec> {
    strays.retain(|stray| !reject_slip(doc, stray));
    let no_block = ScheduleBlock::default();
    let block = file.schedule.as_ref().unwrap_or(&no_block);
    let (flat, nested) = (&file.flat_schedule, &block.keys);

    let written_cron =
        either(doc, "cron", &flat.cron, &nested.cron).filter(|(cron, _)| !cron.trim().is_empty());
    let cron = parse(doc, &written_cron, "invalid-cron", CronLine::parse);
    if let (Some(cron), Some((_, pointer))) = (&cron, &written_cron)
        && cron.sets_both_day_fields()
    {
        doc.warning(At::Value(pointer), "both-day-fields", "this fires on those days of the month and also on those weekdays")
            .help("for the first Monday of a month write `0 9 * * 1#1`; `dorkos task next` lists the coming runs");
    }
    let zone = either(doc, "timezone", &flat.timezone, &nested.timezone);
    let zone = parse(doc, &zone, "unknown-timezone", cadence::parse_zone);
    let max_runtime = either(doc, "max-runtime", &flat.max_runtime, &nested.max_runtime);
    let max_runtime = parse(doc, &max_runtime, "invalid-duration", |written| {
        match cadence::parse_duration(written)? {
            SignedDuration::ZERO => Err(Rejected {
                message: "`max-runtime` must be more than zero".into(),
                help: "write a limit such as `30m`".into(),
            }),
            limit => Ok(limit),
        }
    });
    let catch_up = either(doc, "catch-up", &flat.catch_up, &nested.catch_up);
    let catch_up = parse(doc, &catch_up, "invalid-duration", cadence::parse_duration);
    let enabled = either(doc, "enabled", &flat.enabled, &nested.enabled);
    let permissions = either(doc, "permissions", &flat.permissions, &nested.permissions);
    let tools = |list: &Option<TextList>| list.as_ref().map(TextList::entries).unwrap_or_default();

    if block.prompt.is_none() && body.trim().is_empty() {
        doc.warning(
            At::File,
            "empty-prompt",
            "this task has no prompt, so a run has nothing to do",
        )
        .help("write what the agent should do below the frontmatter");
    }
    doc.report_unused(&["/schedule/scope"], &serde_json::json!({"schedule": {"scope": null}}));
    let network = either(doc, "network", &flat.network, &nested.network);
    let workspace = either(doc, "workspace", &flat.workspace, &nested.workspace);
    let budget = either(doc, "budget", &flat.budget, &nested.budget);
    let when = either(doc, "when", &flat.when, &nested.when);
    Some(TaskSpec {
        cron,
        zone: zone.unwrap_or(TimeZone::UTC),
        enabled: enabled.is_none_or(|(enabled, _)| enabled),
        max_runtime: max_runtime.unwrap_or(DEFAULT_MAX_RUNTIME),
        catch_up,
        permissions: permissions.map_or(PermissionMode::AcceptEdits, |(mode, _)| mode),
        allowed_tools: tools(&file.allowed_tools),
        disallowed_tools: tools(&file.disallowed_tools),
        network: network.is_some_and(|(network, _)| network),
        workspace: workspace.map_or(Workspace::Project, |(workspace, _)| workspace),
        budget: budget.map(|(budget, _)| budget),
        when: when.map(|(check, _)| check),
        runs_on: either(doc, "runs-on", &flat.runs_on, &nested.runs_on).map(|(label, _)| label),
        on_commit: commit_filter(doc, block),
        sticky: block.sticky == Some(true),
        choice: EngineChoice {
            runtime: block.runtime,
            model: block.model.clone(),
            claude_model: file.model.clone().filter(|model| model != "inherit"),
            effort: block.effort,
            account: block.account.clone(),
        },
        digest: Digest::of(super::approved::approved_text(&doc.value, body)),
    })
}

fn commit_filter(doc: &mut Document<'_>, block: &ScheduleBlock) -> Option<Box<CommitFilter>> {
    let [branches, paths] =
        [("branches", &block.branches), ("paths", &block.paths)].map(|(key, list)| {
            let pointer = format!("/schedule/{key}");
            if list.is_some() && block.on.is_none() {
                doc.error(
                    At::Key(&pointer),
                    "invalid-value",
                    format!("`{key}` picks commits, and nothing here runs on them"),
                )
                .help("add `on: commit`");
            }
            let compile = |written: String| {
                let pattern =
                    glob::Pattern::new(written.trim_start_matches("./").trim_matches('/'))
                        .map_err(|error| error.msg);
                let pattern = pattern.and_then(|pattern| {
                    if written.contains('{') || written.starts_with('!') {
                        Err("braces and `!` are not supported")
                    } else {
                        Ok(pattern)
                    }
                });
                let report = |why| {
                    _ = doc
                        .error(
                            At::Value(&pointer),
                            "invalid-value",
                            format!("`{written}` is no pattern: {why}"),
                        )
                        .help("use `*`, `**` and `?`, and list each pattern by itself")
                };
                pattern.map_err(report).ok()
            };
            list.clone().into_iter().flat_map(TextList::into_items).filter_map(compile).collect()
        });
    block.on.map(|_| CommitFilter { branches, paths }.into())
}

/// `on: commit` may stand at the top level like the other schedule keys, though there `on` and `paths` can be other tools' too.
pub(super) fn nest_commit_keys(keys: &mut Value) {
    if keys["on"] == "commit" && (keys["schedule"].is_null() || keys["schedule"].is_object()) {
        for key in COMMIT_KEYS {
            if let Some(value) = keys.as_object_mut().and_then(|keys| keys.shift_remove(key)) {
                keys["schedule"][key] = value;
            }
        }
    }
}

/// Where the schema describes the key at `pointer`, if that is a top-level one which it has only under `schedule:`.
pub fn nested_pointer(pointer: &str) -> Option<String> {
    let key = pointer.strip_prefix('/')?;
    COMMIT_KEYS[..2].contains(&key).then(|| format!("/schedule/{key}"))
}

/// Reports a top-level `on` that was probably meant as `on: commit`. One that holds keys is another tool's.
pub(super) fn check_occasion(doc: &mut Document<'_>, is_task: bool) {
    let Some(written) = doc.value.get("on").filter(|on| !on.is_object() && *on != "commit") else {
        return;
    };
    let is_near = written
        .as_str()
        .and_then(|word| suggest::nearest(word, ["commit", "push", "merge"]))
        .is_some();
    if is_task || is_near {
        let severity = if is_task { Severity::Error } else { Severity::Warning };
        let (at, help) = match written {
            Value::String(_) => (At::Value("/on"), suggest::did_you_mean("commit")),
            _ => (At::Key("/on"), "write `on: commit`, or remove the line".into()),
        };
        doc.report(
            severity,
            at,
            "invalid-value",
            "`on` can only be `commit`, so this starts no run",
        )
        .help(help);
    }
}

/// Reports a top-level key that was probably meant for the schedule.
fn reject_slip(doc: &mut Document<'_>, stray: &Stray) -> bool {
    let limits = |near: &&str| KEYS.contains(near) || *near == "disallowed-tools";
    let help = if let Some(meant) =
        stray.nearest.as_deref().filter(limits).or(suggest::synonym(&stray.key, SYNONYMS))
    {
        suggest::did_you_mean(meant)
    } else if ["prompt", "runtime", "account", "sticky"].contains(&stray.key.as_str()) {
        format!("move `{}` under `schedule:`", stray.key)
    } else {
        return false;
    };
    doc.error(
        At::Key(&stray.pointer),
        "unknown-key",
        format!("unknown key `{}` beside a schedule", stray.key),
    )
    .help(help);
    true
}

/// The value of a key that may be flat or nested, and the pointer to it.
fn either<T: Clone + PartialEq>(
    doc: &mut Document<'_>,
    key: &str,
    flat: &Option<T>,
    nested: &Option<T>,
) -> Option<(T, String)> {
    let flat = flat.clone().map(|value| (value, format!("/{key}")));
    let nested = nested.clone().map(|value| (value, format!("/schedule/{key}")));
    if let (Some((one, at_one)), Some((other, at_other))) = (&flat, &nested)
        && one != other
    {
        let later = std::cmp::max_by_key(
            doc.span(&At::Key(at_one)),
            doc.span(&At::Key(at_other)),
            |span| span.start,
        );
        doc.error(
            At::Bytes(later),
            "conflicting-keys",
            format!("`{key}` is set both at the top level and under `schedule:`, differently"),
        )
        .help("keep only the one you mean");
    }
    nested.or(flat)
}

fn parse<T>(
    doc: &mut Document<'_>,
    written: &Option<(String, String)>,
    code: &'static str,
    parse: impl Fn(&str) -> Result<T, Rejected>,
) -> Option<T> {
    let (text, pointer) = written.as_ref()?;
    parse(text)
        .map_err(|rejected| {
            _ = doc.error(At::Value(pointer), code, rejected.message).help(rejected.help)
        })
        .ok()
}

/// The task that a file with this text would be.
pub fn read_text(path: &std::path::Path, text: &str) -> Option<super::skill::FullSkill> {
    Document::load(path, text, |doc| super::skill::read_full(doc, super::skill::Place::Tasks)).spec
}
