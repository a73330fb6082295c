//! Settings, drawn from the schema of config.json.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::Value;

use super::layout::Page;
use super::parts::{self, Tone, badge, sentence};
use super::security;
use crate::diagnostic::Missing;
use crate::http::api::settings::{self, ACCOUNTS, Settings};
use crate::http::route::Call;
use crate::settings::edit::Key;
use crate::settings::{Entry, Origin};
use crate::spec::{config, schema};

pub(super) struct Tab {
    pub title: &'static str,
    /// How its settings' keys begin. The first tab has all the others.
    keys: &'static [&'static str],
}

pub(super) const TABS: [Tab; 8] = [
    Tab { title: "General", keys: &[] },
    Tab { title: "Runtimes", keys: &["runtimes."] },
    Tab { title: "Rooms", keys: &["rooms.", "welcomeBack.", "mesh.", "relay."] },
    Tab { title: "Notifications", keys: &["notifications."] },
    Tab {
        title: "Security",
        keys: &[
            "auth.",
            "ui.",
            "approvals.",
            "permissions.",
            "tunnel.",
            "remoteAccess.",
            "server.lanAccess",
            "server.boundary",
        ],
    },
    Tab { title: "Extensions", keys: &[] },
    Tab { title: "Privacy", keys: &["telemetry."] },
    Tab { title: "Experiments", keys: &[] },
];

/// Those that dorkos writes itself, or that have a command or a control of their own.
const UNLISTED: &[&str] = &[
    "extensions.",
    "cloud.",
    "telemetry.userHasDecided",
    "mcp.apiKey",
    "version",
    "projects",
    "auth.enabled",
    "ui.autonomyAcknowledgedAt",
    "approvals.standingGrantsVoidBefore",
    "profile.rolePromptDismissedAt",
    "notifications.browserPermissionPrimerDismissed",
    "runtimes.claudeCode.activeAccount",
];

const QUICK: [(&str, &str); 5] = [
    ("scheduler.enabled", "Scheduled tasks"),
    ("runtimes.claudeCode.persistentSession", "Warm agents"),
    ("harness.autoSync", "Sync harnesses on save"),
    ("notifications.sounds.knock", "Knock"),
    ("runtimes.defaultTrustStop", "New chats start at"),
];

impl Tab {
    pub(super) fn href(&self) -> String {
        format!("/settings/{}", self.title.to_lowercase())
    }

    fn of(entry: &Entry) -> Option<&'static Self> {
        let [general, .., experiments] = &TABS;
        let tab = TABS
            .iter()
            .find(|tab| tab.keys.iter().any(|start| entry.key.starts_with(start)))
            .unwrap_or(general);
        let tab = if config::EXPERIMENTS.iter().any(|(key, _)| *key == entry.key) {
            experiments
        } else {
            tab
        };
        Some(tab)
            .filter(|_| !entry.unused && !UNLISTED.iter().any(|start| entry.key.starts_with(start)))
    }
}

pub(in crate::http) fn place_of_setting(entry: &Entry) -> Option<String> {
    Some(format!("{}#{}", Tab::of(entry)?.href(), entry.key))
}

/// Its title in the schema, else `maxLogFiles` as "Max log files".
fn title_of(key: &str) -> String {
    let described = Key::parse(key).ok().and_then(|key| key.described["title"].as_str());
    if let Some(title) = config::EXPERIMENTS
        .iter()
        .find(|(own, _)| *own == key)
        .map(|(_, title)| *title)
        .or(described)
    {
        return title.into();
    }
    let name = key.rsplit('.').next().unwrap_or_default();
    let mut words = String::new();
    for (c, before) in name.chars().zip(std::iter::once(None).chain(name.chars().map(Some))) {
        match before {
            None => words.push(c.to_ascii_uppercase()),
            Some(before) if c.is_ascii_uppercase() && before.is_ascii_lowercase() => {
                words.extend([' ', c.to_ascii_lowercase()])
            }
            Some(_) => words.push(c),
        }
    }
    words
}

pub(super) fn page(call: &Call) -> Result<Page> {
    let (all, name) = (settings::all(call)?, call.param("tab"));
    let tab = TABS
        .iter()
        .find(|tab| name.is_empty() || tab.title.eq_ignore_ascii_case(name))
        .ok_or(Missing("such page".into()))?;
    let listed: Vec<_> = all
        .settings
        .iter()
        .filter(|entry| Tab::of(entry).is_some_and(|own| own.title == tab.title))
        .collect();
    let group =
        |entry: &Entry| entry.key.rsplit_once('.').map_or(String::new(), |(group, _)| group.into());
    let mut groups: Vec<_> = Vec::new();
    listed
        .iter()
        .map(|entry| group(entry))
        .for_each(|group| groups.extend((!groups.contains(&group)).then_some(group)));
    let body = html! {
        (parts::tabs("Settings", TABS.iter().map(|one| (one.title, one.href(), one.title == tab.title))))
        @if let Some(fault) = &all.fault { p.banner.bad { "The last good settings are in force, and none can be changed here until you mend " (parts::words(fault)) } }
        @match tab.title {
            "Security" => (security::sections(call, &all)?),
            "Notifications" => (security::devices(call)?),
            "Runtimes" => (security::autonomy_note(call)),
            "Extensions" => (super::extensions::section(call)?),
            "Privacy" => (privacy(call)?),
            "Experiments" => p.muted { "These are still being proved, and are off until you turn them on." },
            _ => {}
        }
        @for name in groups {
            section id={"group-" (name)} {
                h2 { @if name == "a2a" { "A2A gateway" } @else { (title_of(&name)) } }
                .card.list {
                    @for entry in listed.iter().filter(|entry| group(entry) == name) {
                        @if entry.key == ACCOUNTS { (accounts(&all, entry)) } @else { (setting(&all, entry, &title_of(&entry.key), "")) }
                    }
                }
            }
        }
    };
    Ok(Page::new("/settings", "Settings", body)
        .with_actions(html! { span.muted { (parts::path(call, &call.ctx.home.config_file())) } }))
}

fn privacy(call: &Call) -> Result<Markup> {
    let telemetry = crate::telemetry::Status::of(&call.ctx, &call.store)?;
    Ok(html! {
        section.card {
            p { (parts::words(&crate::cloud::Status::of(&call.ctx, &call.store)?.to_string())) }
            p { "Telemetry never holds your profile, a path or a prompt." @if let Some(why) = &telemetry.silenced { " None is sent, since " (why) "." } }
            details {
                summary { "Exactly what each channel would send" }
                .stack { @for one in &telemetry.channels { (parts::verbatim(&format!("{}: {:#}", one.channel, one.payload))) } }
            }
        }
    })
}

/// Each button sends the whole list as it should become.
fn accounts(all: &Settings, entry: &Entry) -> Markup {
    let (listed, version) =
        (entry.value.as_array().map_or(&[][..], Vec::as_slice), parts::version(Some(&all.version)));
    html! {
        .finding id=(entry.key) {
            p { strong { "Accounts" } " " span.path { (entry.key) } }
            p.muted { "Each is the folder of one Claude sign-in. A new chat, an agent or a task can name one." }
            @for (index, account) in listed.iter().enumerate() {
                @let others: Value = [&listed[..index], &listed[index + 1..]].concat().into();
                form.row method="post" data-api={"PUT /api/settings/" (ACCOUNTS)} {
                    p.grow { (account["label"].as_str().unwrap_or_default()) " " span.path { (account["path"].as_str().unwrap_or_default()) } }
                    (version) button.danger name="value" value=(others) data-json { "Remove" }
                }
            }
            form #new-account.inline method="post" data-api="POST /api/accounts" data-clears {
                input type="text" name="label" required placeholder="Name, such as Acme" aria-label="The account’s name";
                input.grow type="text" name="path" required autocapitalize="none" placeholder="Its folder’s full path" aria-label="The account’s folder";
                button { "Add" }
            }
        }
    }
}

pub(super) fn quick_switches(all: &Settings) -> Markup {
    let entry = |key| all.settings.iter().find(|entry| entry.key == key);
    html! { .list { @for (key, title) in QUICK { @if let Some(entry) = entry(key) { (setting(all, entry, title, "quick-")) } } } }
}

/// `prefix` keeps its ids apart from those of the same setting elsewhere on the page.
fn setting(all: &Settings, entry: &Entry, title: &str, prefix: &str) -> Markup {
    let Ok(key) = Key::parse(&entry.key) else { return html! {} };
    let (id, api) = (format!("{prefix}{}", entry.key), format!("PUT /api/settings/{}", entry.key));
    let is_overridden = !matches!(entry.origin, Origin::Config | Origin::Default);
    html! {
        .row.setting id=(id) {
            .grow {
                p { label for={(id) "-value"} { strong { (title) } } @if prefix.is_empty() { " " span.path { (entry.key) } } }
                @if let Some(about) = key.described["description"].as_str() { p.muted { (parts::words(about)) } }
                @if is_overridden { p { (badge(Tone::Waiting, "overridden")) " " (sentence(&format!("the value from {} wins over config.json", entry.origin))) } }
            }
            .actions {
                @if entry.origin == Origin::Config && prefix.is_empty() {
                    form method="post" id={(id) "-reset"} data-api=(api) { (parts::version(Some(&all.version))) button.quiet aria-label={"Reset " (title)} { "Reset" } }
                }
                form method="post" id={(id) "-form"} data-api=(api) data-auto data-saved="Saved." {
                    (parts::version(Some(&all.version)))
                    fieldset disabled[is_overridden || all.fault.is_some()] { (control(&key, &entry.value, &format!("{id}-value"))) }
                }
            }
        }
    }
}

fn control(key: &Key<'_>, value: &Value, id: &str) -> Markup {
    let described = key.described;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_list_of_words =
        schema::allows(described, "array") && schema::allows(&described["items"], "string");
    let typed = match value {
        Value::Null => String::new(),
        Value::Array(items) if is_list_of_words => {
            items.iter().map(text).collect::<Vec<_>>().join(", ")
        }
        value => text(value),
    };
    html! {
        @if let Some(choices) = described["enum"].as_array() {
            select id=(id) name="value" data-json {
                @for choice in choices.iter().filter(|choice| *choice == value || **choice != config::DefaultRuntime::Doe.as_str()) { option value=(choice) selected[choice == value] { @if choice.is_null() { "not set" } @else { (text(choice)) } } }
            }
        } @else if schema::allows(described, "boolean") {
            input id=(id) type="checkbox" role="switch" name="value" checked[*value == true];
        } @else if config::holds_secret(&key.pointer) {
            input id=(id) type="password" name="typed" autocomplete="new-password" placeholder=(if value.is_null() { "not set" } else { "set, and never shown" });
        } @else if schema::allows(described, "integer") {
            input id=(id) type="number" name="typed" value=(typed) min=[described.get("minimum")] max=[described.get("maximum")] placeholder="not set";
        } @else if schema::allows(described, "string") || is_list_of_words {
            input id=(id) type="text" name="typed" value=(typed) autocapitalize="none" placeholder=(if is_list_of_words { "none; separate by commas" } else { "not set" });
        } @else {
            @let keys: Vec<_> = schema::known_keys(&described["items"]).map(|key| format!("\"{key}\": …")).collect();
            textarea id=(id) name="typed" rows="3" placeholder={"[{" (keys.join(", ")) "}]"} { @if value.as_array().is_none_or(|items| !items.is_empty()) { (typed) } }
        }
    }
}
