//! What is around every page: the navigation, the palette and the dialogs.

use anyhow::Result;
use axum::http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::parts::{icon, words};
use crate::http::api;
use crate::http::route::Call;
use crate::policy::trust;

pub(super) struct Section {
    pub title: &'static str,
    pub href: &'static str,
    icon: &'static str,
}

pub(super) const SECTIONS: [Section; 12] = [
    Section { title: "Needs you", href: "/", icon: "M6 16v-5a6 6 0 0 1 12 0v5l2 2H4zM10 21h4" },
    Section { title: "Status", href: "/status", icon: "M3 12h4l3-7 4 14 3-7h4" },
    Section {
        title: "Tasks",
        href: "/tasks",
        icon: "M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
    },
    Section { title: "Flow", href: "/flow", icon: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z" },
    Section { title: "Agents", href: "/agents", icon: "M5 8h14v11H5zM12 8V4M9 13v1M15 13v1" },
    Section { title: "Chat", href: "/chat", icon: "M4 5h16v11h-9l-5 4v-4H4z" },
    Section { title: "Rooms", href: "/rooms", icon: "M10 4 8 20M16 4l-2 16M4 9h17M3 15h17" },
    Section {
        title: "Apps",
        href: "/apps",
        icon: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
    },
    Section {
        title: "Connections",
        href: "/connections",
        icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
    },
    Section { title: "Relay", href: "/relay", icon: "M21 3 3 10l7 4 4 7zM10 14 21 3" },
    Section {
        title: "Activity",
        href: "/activity",
        icon: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
    },
    Section {
        title: "Settings",
        href: "/settings",
        icon: "M4 7h9m4 0h3M4 17h3m4 0h9M15 4v6M9 14v6",
    },
];

pub(super) struct Page {
    /// The `href` of its section.
    pub section: &'static str,
    pub title: String,
    /// Beside the title.
    pub actions: Markup,
    pub body: Markup,
}

impl Page {
    pub(super) fn new(section: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { section, title: title.into(), actions: html! {}, body }
    }

    pub(super) fn with_actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    pub(super) fn in_frame(self, call: &Call) -> Result<Markup> {
        let waiting = call.daemon.needs()?.iter().filter(|need| need.is_pressing()).count();
        let settings = api::settings::all(call)?;
        let is_mac = call.knock.header("user-agent").is_some_and(|agent| agent.contains("Mac"));
        let (search_keys, control_keys) =
            if is_mac { ("⌘K", "⌘⇧L") } else { ("Ctrl K", "Ctrl ⇧L") };
        let title =
            if waiting > 0 { format!("({waiting}) {}", self.title) } else { self.title.clone() };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header #frame data-live {
                a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "dorkos" }
                nav aria-label="Sections" {
                    @for section in &SECTIONS {
                        a href=(section.href) aria-current=[(section.href == self.section).then_some("page")] {
                            (icon(section.icon)) span { (section.title) }
                            @if section.href == "/" && waiting > 0 { span.count { (waiting) } }
                        }
                        @if section.href == "/apps" { (super::apps::pinned(call)?) }
                    }
                }
                .tools {
                    button.quiet type="button" data-open="palette" aria-label="Search" aria-keyshortcuts="Meta+K Control+K" {
                        (icon("M20 20l-4-4M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0")) span { "Search" } kbd { (search_keys) }
                    }
                    button.quiet type="button" data-open="control" aria-label="Control Center" aria-keyshortcuts="Meta+Shift+L Control+Shift+L" {
                        (icon("M8 7h8a5 5 0 0 1 0 10H8A5 5 0 0 1 8 7M16 11v2")) span { "Control Center" } kbd { (control_keys) }
                    }
                    @if call.ctx.config().auth.enabled {
                        form method="post" data-api="POST /api/auth/sign-out" data-goto="/login" {
                            button.quiet aria-label="Sign out" { (icon("M10 5H5v14h5M15 8l4 4-4 4M9 12h10")) span { "Sign out" } }
                        }
                    }
                }
            }
            .sheet {
                p #offline.banner.waiting hidden role="status" { "The daemon does not answer, so this page may be out of date. It tries again by itself." }
                (primer())
                main #main data-live tabindex="-1" {
                    .heading { h1 { (self.title) } .actions { (self.actions) } }
                    (self.body)
                }
            }
            dialog #control data-live aria-labelledby="control-title" {
                .heading { h2 #control-title { "Control Center" } form method="dialog" { button.quiet { "Close" } } }
                (super::settings::quick_switches(&settings))
            }
            (dialogs(call))
        };
        Ok(document(&title, "console", body))
    }
}

fn primer() -> Markup {
    html! {
        section #primer.card.primer hidden aria-label="Notifications" {
            p { strong { "Be told when an agent needs you?" } " Your browser can say so while you are in another window. This is asked once." }
            .actions {
                button.primary type="button" value="allow" { "Turn on notifications" }
                button type="button" value="dismiss" { "No thanks" }
            }
        }
    }
}

fn dialogs(call: &Call) -> Markup {
    html! {
        dialog #palette aria-label="Search" {
            input type="text" role="combobox" aria-expanded="true" aria-controls="hits" aria-label="Go to" autocomplete="off" placeholder="Go to a page, task, agent, chat, room or setting";
            #hits role="listbox" aria-label="Results" {}
        }
        dialog #autonomy aria-labelledby="autonomy-title" {
            form method="dialog" {
                h2 #autonomy-title { "Go on without asking?" }
                p { (words(&trust::to_confirm(&call.ctx))) }
                label.check #autonomy-once { input type="checkbox"; " Don’t show this again" }
                p #autonomy-kept.muted { "Your answer is recorded. Settings → Security can reset it." }
                .actions { button value="" autofocus { "Cancel" } button.danger value="yes" { "I understand" } }
            }
        }
        dialog #confirm aria-label="Confirm" {
            form method="dialog" { p {} .actions { button value="" autofocus { "Cancel" } button.danger value="yes" { "Go ahead" } } }
        }
        #toast role="status" {}
    }
}

pub(super) fn document(title: &str, class: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover";
                meta name="color-scheme" content="light dark";
                title { (title) " · dorkos" }
                link rel="stylesheet" href="/console.css";
                link rel="icon" href="/icon.svg";
                link rel="apple-touch-icon" href="/icon-192.png";
                link rel="manifest" href="/manifest.json" crossorigin="use-credentials";
                @for module in crate::http::assets::modules() { link rel="modulepreload" href=(module); }
                script type="module" src="/console.js" blocking="render" {}
            }
            body class=(class) {
                noscript { p.banner.waiting { "Without JavaScript this page can be read, and its buttons do nothing." } }
                (body)
            }
        }
    }
}

pub(in crate::http) fn failure(status: StatusCode, message: &str) -> Markup {
    let title = status.canonical_reason().unwrap_or("Error");
    let body = html! { main.card { h1 { (title) } p { (super::parts::sentence(message)) } a href="/" { "Back to the console" } } };
    document(title, "alone", body)
}
