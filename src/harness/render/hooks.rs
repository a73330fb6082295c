//! Hooks, from Claude Code's form. Events and tools are renamed; commands run as they are.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::catalog::Harness;
use crate::spec::plugin::Hook;

/// Events whose matcher is a pattern for tools.
const TOOL_EVENTS: &[&str] =
    &["PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookForm {
    /// As written.
    Claude,
    /// `{EVENT: [{matcher, hooks: [{type, command, timeout}]}]}` under `wrapper`.
    Grouped {
        wrapper: &'static [&'static str],
        millis: bool,
    },
    /// Grouped, under `hooks` for the user and under nothing in a project.
    GroupedBareInProject,
    /// `{hooks: {EVENT: [{type, COMMAND, TIMEOUT, matcher}]}}`
    Flat {
        command: &'static str,
        timeout: &'static str,
    },
    Kiro,
    /// A plugin that runs the commands; this is its part that is particular to the harness.
    Script(&'static str),
    /// One executable file for each event.
    ScriptPerEvent,
}

/// One command, and when it runs, in Claude Code's words.
#[derive(Debug, Clone)]
pub struct Trigger {
    pub event: String,
    pub matcher: Option<String>,
    pub hook: Hook,
}

/// The same in a harness's words.
pub struct Translated {
    pub event: String,
    matcher: Option<String>,
    command: String,
    seconds: Option<u64>,
    original: Trigger,
    /// What was lost on the way.
    pub caveat: Option<String>,
}

pub fn translate(
    harness: &Harness,
    trigger: &Trigger,
    is_global: bool,
) -> Result<Translated, String> {
    let Trigger { event, hook, .. } = trigger;
    let mut translated = Translated {
        event: event.clone(),
        matcher: trigger
            .matcher
            .clone()
            .filter(|matcher| !["", "*", ".*"].contains(&matcher.trim())),
        command: hook.command.clone().unwrap_or_default(),
        seconds: hook
            .timeout
            .as_ref()
            .and_then(|seconds| seconds.as_f64())
            .map(|seconds| seconds.ceil() as u64),
        original: trigger.clone(),
        caveat: None,
    };
    if harness.hooks == HookForm::Claude {
        return Ok(translated);
    }
    translated.event =
        lookup(harness.events, event).ok_or_else(|| format!("it has no {event} event"))?.into();
    if hook.kind != "command" {
        return Err(format!("it has no hooks of type `{}`", hook.kind));
    }
    if translated.command.is_empty() {
        return Err(format!("a {event} hook has no `command`"));
    }
    // Without its condition or arguments, the command would do something else than it was meant to.
    if let Some(key) = ["if", "args"].into_iter().find(|key| hook.rest.contains_key(*key)) {
        return Err(format!("its hooks have no `{key}`"));
    }
    if matches!(harness.hooks, HookForm::Grouped { millis: true, .. }) {
        // Gemini CLI sets the variable, but pastes a quoted path over its bare form, which breaks inside quotes.
        translated.command =
            translated.command.replace("$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}");
    } else if translated.command.contains("CLAUDE_PROJECT_DIR") {
        let root = if is_global {
            "$PWD"
        } else {
            r#"$(until [ -d .agents ] || [ -d .dork ] || [ "$PWD" = / ]; do cd ..; done; pwd)"#
        };
        translated.command =
            format!("export CLAUDE_PROJECT_DIR=\"{root}\"; {}", translated.command);
    }
    let is_about_tools = TOOL_EVENTS.contains(&event.as_str());
    match &translated.matcher {
        Some(_) if !is_about_tools && matches!(harness.hooks, HookForm::Grouped { .. }) => {}
        Some(matcher) if !is_about_tools => {
            return Err(format!("it cannot limit {event} to `{matcher}`"));
        }
        // The script names tools as Claude Code does, so the matcher holds as it is.
        Some(_) if matches!(harness.hooks, HookForm::Script(_)) => {}
        Some(matcher) => {
            let (known, unknown) = rename_tools(harness, matcher);
            let lost = format!("it has no tool known to match `{}`", unknown.join("|"));
            if known.is_empty() {
                return Err(lost);
            }
            translated.caveat = (!unknown.is_empty()).then_some(lost);
            translated.matcher = Some(format!("^({})$", known.join("|")));
        }
        None => {}
    }
    Ok(translated)
}

fn lookup(pairs: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    pairs.iter().find(|(claude, _)| *claude == name).map(|(_, own)| *own)
}

/// The harness's names for the tools in `A|B`, and those of them that it has no name for.
fn rename_tools<'a>(harness: &Harness, matcher: &'a str) -> (Vec<String>, Vec<&'a str>) {
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for tool in matcher
        .trim_start_matches(['^', '('])
        .trim_end_matches(['$', ')'])
        .split('|')
        .map(str::trim)
    {
        let renamed = match tool.strip_prefix("mcp__").filter(|rest| !rest.contains(['(', ')'])) {
            Some(rest) => lookup(harness.tools, "mcp").map(|pattern| {
                let (server, tool) = rest.split_once("__").unwrap_or((rest, ".*"));
                pattern.replacen("{}", server, 1).replacen("{}", tool, 1)
            }),
            None => lookup(harness.tools, tool).map(str::to_owned),
        };
        match renamed {
            Some(name) if known.contains(&name) => {}
            Some(name) => known.push(name),
            None => unknown.push(tool),
        }
    }
    (known, unknown)
}

impl Translated {
    /// The keys of the list that it goes into, and its item there; `None` for a script.
    pub fn entry(&self, form: HookForm, is_global: bool) -> Option<(Vec<String>, Value)> {
        let Self { event, matcher, command, seconds, .. } = self;
        let under = |wrapper: &[&str]| {
            wrapper.iter().map(|key| key.to_string()).chain([event.clone()]).collect()
        };
        let group = |timeout: Option<u64>| json!({ "matcher": matcher, "hooks": [given(json!({ "type": "command", "command": command, "timeout": timeout }))] });
        let (keys, item) = match form {
            HookForm::Claude => (
                under(&["hooks"]),
                json!({ "matcher": self.original.matcher, "hooks": [self.original.hook] }),
            ),
            HookForm::Grouped { wrapper, millis } => (
                under(wrapper),
                group(seconds.map(|seconds| seconds.saturating_mul(if millis { 1000 } else { 1 }))),
            ),
            HookForm::GroupedBareInProject => {
                (under(if is_global { &["hooks"] } else { &[] }), group(*seconds))
            }
            HookForm::Flat { command: key, timeout } => (
                under(&["hooks"]),
                json!({ "type": "command", key: command, "matcher": matcher, timeout: seconds }),
            ),
            HookForm::Kiro => {
                let name = format!(
                    "{event}-{}",
                    crate::text::Digest::of(format!("{matcher:?}{command}")).short()
                );
                let action = json!({ "type": "command", "command": command });
                (
                    vec!["hooks".into()],
                    json!({ "name": name, "trigger": event, "matcher": matcher, "action": action, "timeout": seconds, "enabled": true }),
                )
            }
            HookForm::Script(_) | HookForm::ScriptPerEvent => return None,
        };
        Some((keys, given(item)))
    }
}

fn given(mut keys: Value) -> Value {
    keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    keys
}

/// The scripts that run these hooks, each with what stands for `{}` in its path.
pub fn scripts(harness: &Harness, hooks: &[Translated]) -> BTreeMap<String, String> {
    let mut scripts = BTreeMap::new();
    if let HookForm::Script(glue) = harness.hooks {
        let listed = hooks.iter().map(|hook| json!({ "on": hook.event, "event": hook.original.event, "matcher": hook.matcher, "command": hook.command, "seconds": hook.seconds.unwrap_or(60) }));
        let tools: BTreeMap<_, _> =
            harness.tools.iter().map(|(claude, own)| (own, claude)).collect();
        let settings = json!({ "hooks": listed.collect::<Vec<_>>(), "tools": tools });
        // The two files import and export for the type checker's sake; a harness wants one, with one export.
        let runner = include_str!("scripts/run-hooks.js").replace("export ", "").replacen(
            "{ hooks: [], tools: {} }",
            &format!("{settings:#}"),
            1,
        );
        let glue: String =
            glue.split_inclusive('\n').filter(|line| !line.contains("./run-hooks.js")).collect();
        scripts.extend((!hooks.is_empty()).then(|| (String::new(), runner + &glue)));
    } else if harness.hooks == HookForm::ScriptPerEvent {
        for hook in hooks {
            let script = scripts
                .entry(hook.event.clone())
                .or_insert_with(|| include_str!("scripts/cline.sh").to_owned());
            *script += &format!("run {}\n", quoted(&hook.command));
        }
        scripts.values_mut().for_each(|script| *script += "echo '{\"cancel\": false}'\n");
    }
    scripts
}

/// The text as one word for the shell.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
