//! Apps: the extensions that have a page.

use anyhow::Result;
use maud::{Markup, html};

use super::extensions::{Filter, decision, label};
use super::layout::Page;
use super::parts::{self, monogram, sentence};
use crate::extensions::{self, Extension, Standing};
use crate::http::api;
use crate::http::route::Call;
use crate::text::printable;

/// One that waits opens its card in Needs you, and one that is not working is tried again.
fn link(app: &Extension, class: &str, is_here: bool, content: Markup) -> Markup {
    let href = app
        .request
        .as_ref()
        .filter(|_| app.standing.waits())
        .map_or(format!("/apps/{}", app.key), |request| format!("/#answer-{}", request.id()));
    html! { a class=(class) href=(href) aria-current=[is_here.then_some("page")] data-retry=[(app.standing == Standing::NotWorking).then_some(&app.key)] { (content) } }
}

/// For the sidebar.
pub(super) fn pinned(call: &Call) -> Result<Markup> {
    let pins = &call.ctx.config().extensions.pinned;
    let all = if pins.is_empty() { Vec::new() } else { api::extensions::list(call)? };
    Ok(html! {
        @for app in pins.iter().flat_map(|id| all.iter().filter(move |app| app.id == *id && app.is_pinned)) {
            (link(app, "pinned", call.uri.path() == format!("/apps/{}", app.key), html! {
                span { (printable(&app.name)) }
                @if app.standing.waits() { span.dot.waiting role="img" aria-label=(app.standing.label()) {} }
                @else if app.standing.state().is_fault() { span.badge.bad role="img" aria-label=(app.standing.label()) { "!" } }
            }))
        }
    })
}

fn pin_button(app: &Extension) -> Markup {
    let word = if app.is_pinned { "Unpin" } else { "Pin" };
    html! {
        form method="post" id={"pin-" (app.key)} data-api={"PUT /api/extensions/" (app.key) "/pinned"} {
            button.quiet name="on" value=(!app.is_pinned) data-json aria-label={(word) " " (app.name)} { (word) }
        }
    }
}

pub(super) fn list(call: &Call) -> Result<Page> {
    let (mut apps, filter): (_, Filter) = (api::extensions::list(call)?, call.query()?);
    apps.retain(|one| one.has_page);
    apps.sort_by_cached_key(|app| (!app.is_pinned, app.name.to_lowercase()));
    let body = html! {
        @if apps.is_empty() {
            (parts::empty("No apps yet", html! { "An app is an " a href="/settings/extensions" { "extension" } " with a page. Put one in " code { "~/.dork/extensions/" } "." }))
        } @else { (filter.search("Search the apps")) }
        .tiles {
            @for app in apps.iter().filter(|app| filter.admits(app)) {
                .card.tile id={"app-" (app.key)} {
                    .row { (monogram(&app.name)) (link(app, "grow", false, html! { (printable(&app.name)) })) }
                    p.muted { (printable(&app.summary)) }
                    .heading { span { (label(app)) } (pin_button(app)) }
                }
            }
        }
    };
    Ok(Page::new("/apps", "Apps", body))
}

pub(super) fn app(call: &Call) -> Result<Page> {
    let all = api::extensions::list(call)?;
    let app = extensions::find(&all, call.param("id"))?;
    let body = match crate::http::frame::address(app).filter(|_| app.standing == Standing::On) {
        Some(address) => {
            html! { iframe #app title=(app.name) src=(address) sandbox="allow-scripts allow-forms" data-extension=(app.key) {} }
        }
        None => html! {
            section.card {
                .heading { h2 { (app.standing.label()) } }
                p { (sentence(app.reason.as_deref().unwrap_or(if app.has_page { "it is switched off" } else { "it has no page" }))) }
                (decision(call, app)?)
            }
        },
    };
    let actions = html! { @if app.has_page { (pin_button(app)) } a.button href={"/settings/extensions?open=" (app.key) "#extension-" (app.key)} { "Settings" } };
    Ok(Page::new(if app.is_pinned { "" } else { "/apps" }, printable(&app.name), body)
        .with_actions(actions))
}
