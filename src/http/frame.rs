//! The files of an extension's page. They are served into a sandbox with an origin of its own, so
//! nothing that they do counts as the person's.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::route::Call;
use super::{Access, Route};
use crate::extensions::{self, Extension};

pub(super) fn routes() -> Vec<Route> {
    vec![Route::new("GET /frames/{id}/{key}/{*file}", Access::Signed, "", serve)]
}

/// `None` unless it is on.
pub(super) fn address(extension: &Extension) -> Option<String> {
    Some(format!(
        "/frames/{}/{}/{}",
        extension.key,
        extension.page_key()?,
        crate::text::uri_path(extension.page_name()?)
    ))
}

fn serve(call: &Call) -> Result<Response> {
    let (all, name) = (call.daemon.list_extensions(&call.ctx, &call.store)?, call.param("file"));
    let Some(content) = extensions::find(&all, call.param("id"))
        .ok()
        .and_then(|one| one.page_file(call.param("key"), name))
    else {
        return Ok(StatusCode::UNAUTHORIZED.into_response());
    };
    // Not every browser lets `'self'` mean anything in a sandbox.
    let own = format!("'self' {}/frames/", call.knock.base_url(&call.ctx));
    let policy = format!(
        "default-src 'none'; sandbox allow-scripts allow-forms; script-src {own} 'unsafe-inline'; style-src {own} 'unsafe-inline'; \
         img-src {own} data:; font-src {own} data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
    );
    let media_type =
        format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_octet_stream());
    let headers = [
        ("content-type", &*media_type),
        ("content-security-policy", &policy),
        // To the browser, the sandbox is another site.
        ("access-control-allow-origin", "*"),
        ("cross-origin-resource-policy", "cross-origin"),
    ];
    Ok((headers, content).into_response())
}
