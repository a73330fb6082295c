//! The console's pages. maud escapes all that is put into them, so what an agent, a ticket or a
//! file wrote stays text.

mod activity;
mod agents;
mod app_cards;
mod apps;
mod chat;
mod connection;
mod connections;
mod extensions;
mod flow;
mod layout;
mod login;
mod mesh;
mod needs;
mod parts;
mod relay;
mod room_setup;
mod rooms;
mod security;
mod settings;
mod status;
mod tasks;
pub(super) mod transcript;

use anyhow::Result;
use axum::response::IntoResponse;

pub(super) use self::layout::failure;
use self::layout::{Page, SECTIONS};
pub(super) use self::settings::place_of_setting;
use super::route::Call;
use super::{Access, Route};
use crate::policy::Operation;

pub(super) fn routes() -> Vec<Route> {
    let page_for = |operation, line, render: fn(&Call) -> Result<Page>| {
        Route::new(line, Access::To(operation), "", move |call| {
            Ok(render(call)?.in_frame(call)?.into_response())
        })
    };
    let page = |line, render| page_for(Operation::Read, line, render);
    vec![
        page("GET /", needs::page),
        page("GET /status", status::page),
        page("GET /status/{project}", status::page),
        page("GET /tasks", tasks::list),
        page("GET /tasks/{task}", tasks::task),
        page("GET /runs/{run}", tasks::run),
        page("GET /flow", flow::board),
        page("GET /flow/{project}", flow::board),
        page("GET /flow/{project}/{item}", flow::item),
        page("GET /agents", agents::list),
        page("GET /agents/{agent}", agents::agent),
        page("GET /chat", chat::start),
        page("GET /chat/{chat}", chat::conversation),
        page("GET /mesh", mesh::page),
        page("GET /discover", mesh::discover),
        page("GET /rooms", rooms::list),
        page("GET /rooms/{room}", rooms::room),
        page("GET /rooms/{room}/members", room_setup::members),
        page("GET /rooms/{room}/files", room_setup::files),
        page_for(Operation::SeeAccounts, "GET /connections", connections::page),
        page_for(Operation::SeeAccounts, "GET /connections/{label}", connections::page),
        page("GET /apps", apps::list),
        page("GET /apps/{id}", apps::app),
        page("GET /relay", relay::page),
        page("GET /activity", activity::page),
        page("GET /settings", settings::page),
        page("GET /settings/{tab}", settings::page),
        Route::new("GET /login", Access::SignedOut, "", login::page),
    ]
}

/// Each page that needs no id, by its title.
pub(super) fn places() -> impl Iterator<Item = (String, String)> {
    let sections = SECTIONS.iter().map(|section| (section.title.into(), section.href.into()));
    let of_agents =
        mesh::TABS[1..].iter().map(|(title, href)| (format!("Agents: {title}"), (*href).into()));
    sections.chain([("Open Apps".into(), "/apps".into())]).chain(of_agents).chain(
        settings::TABS.iter().skip(1).map(|tab| (format!("Settings: {}", tab.title), tab.href())),
    )
}
