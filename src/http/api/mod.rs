//! The JSON API. Each handler parses a request, calls one operation and gives its answer.

pub(super) mod agents;
pub(super) mod auth;
pub(super) mod chats;
pub(super) mod connections;
pub(super) mod devices;
pub(super) mod extensions;
pub(super) mod flow;
pub(super) mod inbox;
pub(super) mod mesh;
pub(super) mod relay;
pub(super) mod rooms;
pub(super) mod search;
pub(super) mod settings;
pub(super) mod status;
pub(super) mod tasks;

use std::path::{Path, PathBuf};

use anyhow::Result;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Call, Nothing};
use super::{Access, Route, events, openapi};
use crate::daemon::Live;
use crate::diagnostic::Missing;
use crate::policy::{Operation, View};
use crate::source::Scope;
use crate::text::Digest;

pub(super) fn routes() -> Vec<Route> {
    let own = vec![
        Route::json("GET /api/openapi.json", Operation::Read, "This document", |_, Nothing {}| {
            Ok(openapi::document())
        }),
        Route::new(
            "GET /api/events",
            Access::To(Operation::Read),
            "Server-sent events: `pulse` when anything may have changed, and `transcript`",
            events::stream,
        )
        .with_query::<events::Following>(),
    ];
    let parts = [
        inbox::routes,
        status::routes,
        tasks::routes,
        flow::routes,
        agents::routes,
        chats::routes,
        settings::routes,
        auth::routes,
        devices::routes,
        rooms::routes,
        mesh::routes,
        relay::routes,
        connections::routes,
        extensions::routes,
        search::routes,
    ];
    parts.into_iter().flat_map(|part| part()).chain(own).collect()
}

/// What a project or an agent goes by in a URL. Names need not be unique, and folders are.
pub(super) fn id_of(folder: &Path) -> String {
    Digest::of(folder.as_os_str().as_encoded_bytes()).short().into()
}

/// As much of the end of `folder` as tells it from the others.
pub(super) fn end_of_path(folder: &Path, all: &[PathBuf]) -> PathBuf {
    let names: Vec<_> = folder.iter().collect();
    let mut ends = (0..names.len()).rev().map(|from| PathBuf::from_iter(&names[from..]));
    ends.find(|end| !all.iter().any(|other| other != folder && other.ends_with(end)))
        .unwrap_or(folder.into())
}

/// What a project is shown as, among these.
fn label_of(scope: &Scope, projects: &[PathBuf]) -> String {
    if scope.is_project() {
        end_of_path(scope.root(), projects).display().to_string()
    } else {
        scope.name().into()
    }
}

/// What was done, in words, where there is more to say than that it was.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Done {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// What the next edit of the same thing has to give.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Digest>,
}

impl Done {
    fn noting(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), version: None }
    }
}

#[derive(Serialize, JsonSchema)]
struct Created {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Upload {
    /// The file's name. Its type is the request's `Content-Type`.
    name: String,
}

/// `keep` gets the file's name and type, and returns the id to attach it by.
fn upload_route(
    line: &'static str,
    summary: &'static str,
    keep: fn(&Call, (&str, &str)) -> Result<String>,
) -> Route {
    let upload = move |call: &Call| {
        let Upload { name } = call.query()?;
        let media_type = call.knock.header("content-type").unwrap_or("application/octet-stream");
        Ok(axum::Json(Created { id: keep(call, (&name, media_type))? }).into_response())
    };
    Route::new(line, Access::To(Operation::Attach), summary, upload)
        .described::<Nothing, Created>()
        .with_query::<Upload>()
        .with_largest_body(|ctx| ctx.config().uploads.max_file_size)
}

#[derive(Deserialize, JsonSchema)]
struct Switch {
    on: bool,
    /// The version that was seen. If given, the change is refused once there is a newer one.
    version: Option<Digest>,
}

fn view_of<'a>(live: &'a Live<'_>, id: &str) -> Result<&'a View> {
    let found = live.scopes().map(|(view, _)| view).find(|view| id_of(view.scope().root()) == id);
    Ok(found.ok_or_else(|| Missing(format!("project {id}")))?)
}

fn scopes(call: &Call) -> Result<Vec<Scope>> {
    call.daemon.scopes()
}
