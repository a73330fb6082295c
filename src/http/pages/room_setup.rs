//! How one room is set up: its members and limits, its conventions and files.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded};
use super::rooms::page_of;
use crate::http::api::rooms::{self, RoomDetail};
use crate::http::route::Call;
use crate::mesh::Roster;
use crate::rooms::Listed;
use crate::rooms::files::{Files, Overview};
use crate::spec::room::Mode;
use crate::text::{count, printable};

fn meaning(mode: Mode) -> &'static str {
    match mode {
        Mode::Always => "Answers every post",
        Mode::Engaged => "Answers once it takes part",
        Mode::DirectOnly => "Answers when addressed",
        Mode::MentionOnly => "Answers mentions alone",
        Mode::Silent => "Stays silent",
    }
}

pub(super) fn members(call: &Call) -> Result<Page> {
    let room = rooms::open(call)?;
    let RoomDetail { listed, limits, version, .. } = rooms::detail(call, &room)?;
    let (api, usual, seen) = (
        format!("/api/rooms/{}", room.name),
        &call.ctx.config().rooms,
        parts::version(Some(&version)),
    );
    let mut others = Roster::load(&call.ctx).0;
    others.retain(|agent| room.seat_of(&agent.path).is_err());
    let take_out = |agent: &str| {
        html! {
            form method="post" data-api={"DELETE " (api) "/members/" (encoded(agent))} { (seen) button aria-label={"Take " (agent) " out"} { "Take out" } }
        }
    };
    let numbers = [
        (
            "maxAgentDepth",
            "Turns in a row, after a post of yours",
            limits.max_agent_depth,
            usual.max_agent_depth,
        ),
        (
            "maxTurnsPerAgentPerCascade",
            "One agent’s turns among those",
            limits.max_turns_per_agent_per_cascade,
            usual.max_turns_per_agent_per_cascade,
        ),
        (
            "maxAutoTurnsPerHour",
            "Turns in an hour",
            limits.max_auto_turns_per_hour,
            usual.max_automatic_turns_per_room_per_hour,
        ),
    ];
    let body = html! {
        section {
            h2 { "Members" }
            @if room.has_every_agent() { p.muted { "Every agent is here by itself. Once you change a member, new agents no longer join." } }
            @if room.seats.len() + room.strangers.len() > 0 {
                ul.card.list {
                    @for seat in &room.seats {
                        li.row id={"member-" (seat.member.handle)} {
                            span.grow { strong { "@" (seat.member.handle) } " " span.muted { (printable(&seat.member.description)) } }
                            form method="post" data-api={"POST " (api) "/members"} data-auto {
                                (seen) input type="hidden" name="agent" value=(seat.member.handle);
                                select name="mode" aria-label={"When " (seat.member.handle) " answers"} {
                                    @for mode in Mode::ALL { option value=(mode) selected[*mode == seat.mode] { (meaning(*mode)) } }
                                }
                            }
                            (take_out(&seat.member.handle))
                        }
                    }
                    @for (name, _) in &room.strangers { li.row { span.grow { (printable(name)) " " (badge(Tone::Bad, "not registered")) } (take_out(name)) } }
                }
            }
            @if !others.is_empty() {
                form #add-member.inline method="post" data-api={"POST " (api) "/members"} {
                    (seen)
                    select name="agent" aria-label="An agent to add" { @for agent in &others { option value=(agent.handle) { "@" (agent.handle) } } }
                    button { "Add" }
                }
            }
        }
        section {
            h2 { "Automatic replies" }
            p.muted { "Where agents stop answering each other here. An empty field follows " a href="/settings/rooms" { "the settings" } "." }
            form #limits.fields method="post" data-api={"PUT " (api) "/limits"} data-saved="Saved." {
                (seen)
                @for (name, label, own, most) in numbers {
                    label { (label) input type="number" min="0" name=(name) value=[own] data-json placeholder=(if usual.turn_limits_enabled { most.to_string() } else { "No limit".into() }); }
                }
                .actions { button.primary { "Save" } }
            }
        }
    };
    Ok(page_of(&listed, "/members", body))
}

pub(super) fn files(call: &Call) -> Result<Page> {
    let room = rooms::open(call)?;
    let (api, conventions, settings) = (
        format!("/api/rooms/{}", room.name),
        rooms::conventions(call, &room)?,
        &call.ctx.config().rooms.repo,
    );
    let about = "Every member reads ROOM.md on each of its turns here.";
    let body = html! {
        @if let Some(files) = Files::of(&call.ctx, &room)? {
            section {
                h2 { "Conventions" }
                p.muted { (about) " It is one of the files, so an edit counts once you commit it." }
                @if !conventions.text.is_empty() { .card { (super::transcript::markdown(&conventions.text)) } }
            }
            (overview(call, &api, &files.overview()?))
        } @else {
            (parts::editor(&api, "conventions", about, &conventions, parts::Limit::Bytes(settings.max_room_md_bytes)))
            section {
                h2 { "Files" }
                @if settings.enabled {
                    p.muted { "A git repository that the members work on, each in a copy of its own. ROOM.md moves into it." }
                    form #give-files method="post" data-api={"POST " (api) "/files"} data-confirm="ROOM.md moves into git as it is saved now, and is edited there from then on." {
                        button { "Give this room files" }
                    }
                } @else { p.muted { "Rooms have no files while " code { "rooms.repo.enabled" } " is off." } }
            }
        }
    };
    Ok(page_of(&Listed::of(&call.ctx, &call.store, &room)?, "/files", body))
}

fn overview(call: &Call, api: &str, files: &Overview) -> Markup {
    html! {
        section {
            h2 { "Files" }
            p.muted { "Edit and commit in " (parts::path(call, &files.repo)) ". " (count(files.files.len(), "file")) " at " code { (crate::source::git::short(&files.commit)) } "." }
            @if !files.files.is_empty() { (parts::verbatim(&files.files.join("\n"))) }
        }
        @if !files.copies.is_empty() {
            section {
                h2 { "The agents’ copies" }
                ul.card.list {
                    @for copy in &files.copies {
                        li.row {
                            span.grow { @if let Some(agent) = &copy.agent { strong { "@" (agent) } " " } (parts::path(call, &copy.path)) }
                            (badge(if copy.is_clean && copy.is_merged { Tone::Good } else { Tone::Waiting }, copy.in_words()))
                            @if let Some(agent) = copy.agent.as_ref().filter(|_| copy.is_clean && !copy.is_merged) {
                                form method="post" data-api={"POST " (api) "/files/merge"} data-saved="Merged." { button name="agent" value=(agent) { "Merge" } }
                            }
                        }
                    }
                }
            }
        }
    }
}
