//! The files that pages load, built into the binary.

use std::sync::LazyLock;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::{Access, Route};

macro_rules! assets {
    ($($name:literal),* $(,)?) => { [$((concat!("GET /", $name), include_bytes!(concat!("assets/", $name)))),*] };
}

// The service worker has to lie at the top to cover every page, so they all do.
static ASSETS: &[(&str, &[u8])] = &assets![
    "console.css",
    "console.js",
    "dom.js",
    "forms.js",
    "api.js",
    "apps.js",
    "attach.js",
    "drafts.js",
    "faults.js",
    "stream.js",
    "live.js",
    "bell.js",
    "palette.js",
    "devices.js",
    "rooms.js",
    "worker.js",
    "manifest.json",
    "icon.svg",
    "icon-192.png",
    "icon-512.png",
];

static TAG: LazyLock<String> =
    LazyLock::new(|| format!("\"{:x}\"", crate::text::fingerprint(ASSETS)));

/// The scripts that a page imports, so that it can ask for them all at once.
pub(super) fn modules() -> impl Iterator<Item = &'static str> {
    let paths = ASSETS.iter().filter_map(|(line, _)| line.strip_prefix("GET "));
    paths.filter(|path| path.ends_with(".js") && *path != "/worker.js")
}

pub(super) fn routes() -> Vec<Route> {
    let route = |(line, content): &(&'static str, &'static [u8])| {
        let content = *content;
        let media_type = match line.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("json") => "application/manifest+json",
            Some("svg") => "image/svg+xml",
            _ => "image/png",
        };
        Route::new(line, Access::SignedOut, "", move |call| {
            let headers = [
                (header::CONTENT_TYPE, media_type),
                (header::CACHE_CONTROL, "no-cache"),
                (header::ETAG, &TAG),
            ];
            let is_known = call.knock.header("if-none-match") == Some(&TAG);
            Ok(if is_known {
                (StatusCode::NOT_MODIFIED, headers).into_response()
            } else {
                (headers, content).into_response()
            })
        })
    };
    ASSETS.iter().map(route).collect()
}
