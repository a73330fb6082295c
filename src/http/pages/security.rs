//! The parts of Settings that are not settings: login, keys, standing permissions and devices.

use anyhow::Result;
use maud::{Markup, html};

use super::parts::{self, Tone, action, badge, sentence, when};
use crate::http::api::devices;
use crate::http::api::settings::Settings;
use crate::http::route::Call;
use crate::policy::{login, standing, trust};
use crate::spec::agent::RuntimeId;
use crate::spec::config::TrustStop;
use crate::text::count;

/// A quiet note for as long as new chats start with nobody asked.
pub(super) fn autonomy_note(call: &Call) -> Markup {
    let is_unasked = |runtime: &RuntimeId| {
        trust::default_stop(&call.ctx, None, *runtime) == Some(TrustStop::Autonomy)
    };
    html! {
        @if RuntimeId::ALL.iter().any(is_unasked) {
            p.banner.waiting { "New chats start at Full autonomy. " a href="/settings/runtimes#runtimes.defaultTrustStop" { "Change that" } }
        }
    }
}

pub(super) fn sections(call: &Call, all: &Settings) -> Result<Markup> {
    let (status, permissions) =
        (login::status(&call.ctx, &call.store)?, standing::list(&call.ctx, &call.store)?);
    let (console, version) = (call.daemon.info().console, parts::version(Some(&all.version)));
    Ok(html! {
        (autonomy_note(call))
        section #sign-in {
            h2 { "Login" }
            .card {
                @match (&status.owner, status.enabled) {
                    (Some(owner), true) => {
                        p { (badge(Tone::Good, "on")) " " (owner) " is the owner, signed in on " (count(status.browsers as usize, "browser")) "." }
                        .actions {
                            form method="post" data-api="POST /api/auth/sign-out-everywhere" data-goto="/login" { button { "Sign out everywhere" } }
                            form method="post" data-api="PUT /api/settings/auth.enabled" data-goto="/settings/security"
                                data-confirm="Turn login off? The console closes to other devices, and every standing permission ends." {
                                (version) button.danger name="value" value="false" data-json { "Turn login off" }
                            }
                        }
                    }
                    (owner, _) => {
                        p { (badge(Tone::Plain, "off")) " The console is open to this machine alone. A phone, a tunnel and standing permissions need login." }
                        @if owner.is_none() { (super::login::form(true, "/settings/security")) } @else {
                            form.actions method="post" data-api="PUT /api/settings/auth.enabled" data-goto="/settings/security" {
                                (version) button.primary name="value" value="true" data-json { "Turn login on" }
                            }
                        }
                    }
                }
                @for url in console.network.iter().chain(&console.tunnel) { p { "Other devices reach it at " code { (url) } "." } }
                @if let Some(fault) = &console.fault { p.banner.waiting { (sentence(fault)) } }
            }
        }
        section #keys {
            h2 { "API keys" }
            p.muted { "For your scripts. A key can approve and chat, and never change a protected setting. " a href="/api/openapi.json" { "The API" } }
            .card.list {
                @for key in &status.keys {
                    .row id={"key-" (key.name)} {
                        p.grow { strong { (key.name) } " " span.muted { "made " (when(call, key.created_at)) } @if key.is_outsiders { " " (badge(Tone::Plain, "A2A only")) } }
                        (action(&format!("DELETE /api/keys/{}", key.name), "danger", "Revoke"))
                    }
                }
                #new-key {
                    form.inline method="post" data-api="POST /api/keys" data-clears data-reveals="revealed" {
                        input.grow type="text" name="name" required autocapitalize="none" placeholder="Name, such as deploy-script" aria-label="The key’s name";
                        @if call.ctx.config().a2a.enabled { label.check { input type="checkbox" name="a2a"; " Only for A2A" } }
                        button { "Create a key" }
                    }
                    #revealed data-keep hidden { p { "Copy it now. It is not shown again." } pre {} }
                }
            }
        }
        section #permissions {
            h2 { "Standing permissions" }
            @if permissions.is_empty() {
                p.muted { "None. With login and their switch below on, an agent’s request offers to allow that one action for a while." }
            } @else {
                ul.card.list {
                    @for permission in &permissions {
                        li.row {
                            .grow { p { strong { (permission.agent) } " " code { (permission.action) } } p.muted { "Ends " (when(call, permission.ends_at)) } }
                            (action(&format!("DELETE /api/permissions/{}", permission.id), "danger", "End it"))
                        }
                    }
                }
            }
        }
        section #acknowledged {
            h2 { "Full autonomy" }
            @if let Some(at) = &call.ctx.config().ui.autonomy_acknowledged_at {
                form.card.row method="post" data-api="PUT /api/settings/ui.autonomyAcknowledgedAt" {
                    p.grow { "You confirmed what it means on " (at) ". A reset brings the question back, and ends the defaults and grants that it allowed." }
                    (version) button { "Reset" }
                }
            } @else { p.muted { "You are asked to confirm each time that you choose a level which does not stop to ask." } }
        }
    })
}

pub(super) fn devices(call: &Call) -> Result<Markup> {
    let devices::Devices { devices, public_key } = devices::list(call)?;
    Ok(html! {
        section #devices {
            h2 { "Devices" }
            p.muted {
                "They are told when something has been blocked on you for a while, and never of mere news. On a phone, open the console at its "
                "https address and choose Add to Home Screen first."
            }
            .card.list {
                @for device in &devices {
                    .row id={"device-" (device.id)} {
                        .grow {
                            p { strong { (device.name) } " " span.muted { "added " (when(call, device.added_at)) } }
                            @if let Some(fault) = &device.fault { p { (badge(Tone::Bad, "not reached")) " " (sentence(fault)) } }
                        }
                        (action(&format!("DELETE /api/devices/{}", device.id), "danger", "Remove"))
                    }
                }
                #new-device.actions {
                    button #add-device type="button" data-key=(public_key) { "Add this device" }
                    @if !devices.is_empty() { (action("POST /api/test-push", "", "Send a test")) }
                }
            }
        }
    })
}
