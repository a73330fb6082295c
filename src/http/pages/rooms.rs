//! Rooms: the list, and one room's posts.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded, sentence};
use crate::agent::uploads;
use crate::http::api::rooms::{self, RoomDetail, Stretch};
use crate::http::route::Call;
use crate::mesh::Roster;
use crate::policy::standing;
use crate::rooms::Listed;
use crate::rooms::posts::{Post, PostKind};
use crate::text::{count, one_line, printable};

pub(super) fn list(call: &Call) -> Result<Page> {
    let body = html! {
        .tiles {
            @for room in rooms::list(call)? {
                a.card.tile href={"/rooms/" (encoded(&room.name))} {
                    .heading { strong { "#" (room.name) } @if room.problem.is_some() { (badge(Tone::Bad, "look")) } }
                    @if let Some(problem) = &room.problem { p { (sentence(problem)) } }
                    @else if let Some(post) = &room.last_post { p { (post.author) ": " (printable(&one_line(&post.text, 80))) } }
                    @else { p { (printable(&room.description)) } }
                    p.muted { (count(room.members.len(), "agent")) @if let Some(post) = &room.last_post { " · " (parts::when(call, post.at)) } }
                }
            }
        }
        section {
            h2 { "A new room" }
            form #new-room.card method="post" data-api="POST /api/rooms" data-goto="/rooms/{id}" {
                .inline {
                    input type="text" name="name" required autocapitalize="none" placeholder="Name, such as launch" aria-label="Name";
                    input.grow type="text" name="description" placeholder="What it is for" aria-label="Description";
                }
                .chips role="group" aria-label="Members" {
                    @for agent in Roster::load(&call.ctx).0 {
                        label.check { input type="checkbox" name="members" value=(agent.handle) data-list; " @" (agent.handle) }
                    }
                }
                .actions { button { "Create" } }
            }
        }
    };
    Ok(Page::new("/rooms", "Rooms", body))
}

/// One of a room's pages, by the end of its address.
pub(super) fn page_of(room: &Listed, here: &str, body: Markup) -> Page {
    let tabs = [("Posts", ""), ("Members", "/members"), ("Conventions and files", "/files")];
    let body = html! {
        @if !room.description.is_empty() { p.muted { (printable(&room.description)) } }
        (parts::tabs("This room", tabs.into_iter().map(|(title, end)| (title, format!("/rooms/{}{end}", room.name), end == here))))
        @if let Some(problem) = &room.problem { p.banner.bad { (sentence(problem)) } }
        (body)
    };
    Page::new("/rooms", format!("#{}", room.name), body)
}

pub(super) fn room(call: &Call) -> Result<Page> {
    let (room, stretch): (_, Stretch) = (rooms::open(call)?, call.query()?);
    let (RoomDetail { listed, turns, .. }, posts) =
        (rooms::detail(call, &room)?, rooms::read(call, &room, &stretch)?);
    let (here, window) =
        (format!("/rooms/{}", room.name), standing::window(&call.ctx, &call.store)?);
    let purpose = format!("{} {}", crate::agent::errands::Cause::Room, room.name);
    let is_here = |chat| {
        crate::agent::chat::get(&call.store, chat)
            .is_ok_and(|chat| chat.purpose.as_ref() == Some(&purpose))
    };
    let handles: Vec<_> = room.seats.iter().map(|seat| seat.member.handle.as_str()).collect();
    let body = html! {
        #posts.transcript role="log" {
            @match posts.first() {
                Some(first) => @if posts.len() == stretch.limit() as usize { p.muted { a href={(here) "?before=" (first.id)} { "Earlier posts" } } },
                None if stretch.before.is_some() => { p.muted { "There are no earlier posts." } }
                None if handles.is_empty() => (parts::empty("Nobody is here yet", html! { "Add an agent under " a href={(here) "/members"} { "Members" } "." })),
                None => (parts::empty("Nothing has been said yet", html! { "Mention an agent, such as @" (handles[0]) ", or all of them with @all." })),
            }
            @for post in &posts { (self::post(call, &here, post)) }
        }
        @if stretch.before.is_some() { p { a href=(here) { "Back to the latest" } } } @else {
            #moment.transcript {
                (super::app_cards::in_chats(call, is_here)?)
                @for turn in &turns {
                    @match (turn.chat, &turn.question) {
                        (Some(chat), Some(asked)) => { section.card.asks { h2 { "@" (turn.agent) " asks" } (super::needs::question(chat, asked, window)) } }
                        (Some(chat), None) => { p.working role="status" { "@" (turn.agent) " is " a href={"/chat/" (chat)} { "at work" } } }
                        (None, _) => { p.working role="status" { "@" (turn.agent) " is about to answer" } }
                    }
                }
            }
            #dock.dock {
                form #say.card.composer method="post" data-api={"POST /api" (here) "/posts"} data-clears {
                    (super::chat::composer(call, &format!("Post in #{}", room.name), &format!("/api{here}/attachments"), html! { button #send.primary { "Post" } }))
                    @if !handles.is_empty() {
                        .chips role="group" aria-label="Mention" {
                            @for handle in ["all"].iter().chain(handles.iter().take(12)) { button.quiet type="button" data-mention { "@" (handle) } }
                        }
                    }
                }
            }
        }
    };
    Ok(page_of(&listed, "", body))
}

fn post(call: &Call, room: &str, post: &Post) -> Markup {
    html! {
        article.post id={"post-" (post.id)} {
            @if post.kind == PostKind::Notice { p.banner.plain { (printable(&post.text)) } } @else {
                p { strong.own[post.kind == PostKind::Person] { @if post.kind == PostKind::Agent { "@" } (printable(&post.author)) } " " span.muted { (parts::when(call, post.at)) } }
                (super::transcript::markdown(&post.text))
                @for file in &post.attachments { p { a href={"/api" (room) "/attachments/" (encoded(file))} download { (uploads::name_of(file)) } } }
            }
        }
    }
}
