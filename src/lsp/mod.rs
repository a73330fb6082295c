//! `dorkos lsp`: diagnostics, completion, hover and quick fixes for every file that we read.

mod complete;
mod cursor;
mod fixes;
mod hover;
mod position;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, json};

use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::reconcile::validate;
use crate::source::{Scope, files};
use crate::spec::FileKind;

/// A file of ours that is open in the editor.
struct Open {
    path: PathBuf,
    kind: FileKind,
    text: String,
    diagnostics: Vec<Diagnostic>,
}

struct Server {
    ctx: Context,
    /// By URI.
    open: HashMap<String, Open>,
}

/// Serves on stdio until the editor says to end, or goes.
pub fn serve(ctx: Context) -> Result<()> {
    let (connection, threads) = Connection::stdio();
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": 1, "save": true },
        "completionProvider": { "triggerCharacters": ["\"", "/", " "] },
        "hoverProvider": true,
        "codeActionProvider": { "codeActionKinds": ["quickfix"] },
    });
    let (id, _) = connection.initialize_start()?;
    connection.initialize_finish(id, json!({ "capabilities": capabilities, "serverInfo": { "name": "dorkos", "version": env!("CARGO_PKG_VERSION") } }))?;
    let mut server = Server { ctx, open: HashMap::new() };
    for message in &connection.receiver {
        let replies = match message {
            Message::Request(request) if connection.handle_shutdown(&request)? => break,
            Message::Request(request) => vec![server.answer(request).into()],
            Message::Notification(notification) => server.note(&notification),
            Message::Response(_) => Vec::new(),
        };
        for reply in replies {
            connection.sender.send(reply)?;
        }
    }
    drop(connection);
    Ok(threads.join()?)
}

/// The folders on the way are resolved as far as the project's, which is known by its real path.
/// Below that, a link's own name says what a file is.
fn path_of(uri: &str) -> Option<PathBuf> {
    let encoded = uri.strip_prefix("file://")?.trim_start_matches("localhost");
    let path = PathBuf::from(&*percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?);
    let root = path
        .ancestors()
        .skip(1)
        .find(|folder| Scope::project(folder).is_present())
        .or(path.parent())?;
    Some(files::resolve(root).join(path.strip_prefix(root).ok()?))
}

impl Server {
    fn note(&mut self, Notification { method, params }: &Notification) -> Vec<Message> {
        let uri = params["textDocument"]["uri"].as_str().unwrap_or_default();
        let newest = params["contentChanges"]
            .as_array()
            .and_then(|changes| changes.last())
            .unwrap_or(&params["textDocument"]);
        match (method.as_str(), newest["text"].as_str()) {
            ("textDocument/didOpen" | "textDocument/didChange", Some(text)) => {
                self.check(uri, text).into_iter().collect()
            }
            // A new file may settle what another one said of it.
            ("textDocument/didSave", _) => {
                let all: Vec<_> =
                    self.open.iter().map(|(uri, file)| (uri.clone(), file.text.clone())).collect();
                all.iter().filter_map(|(uri, text)| self.check(uri, text)).collect()
            }
            ("textDocument/didClose", _) => {
                self.open.remove(uri).map(|_| published(uri, json!([]))).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    fn check(&mut self, uri: &str, text: &str) -> Option<Message> {
        let path = path_of(uri)?;
        let (kind, diagnostics) = validate::unsaved(&self.ctx.home, &path, text)?;
        let file = Open { path, kind, text: text.into(), diagnostics };
        let message =
            published(uri, file.diagnostics.iter().map(|found| file.describe(found)).collect());
        self.open.insert(uri.into(), file);
        Some(message)
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let uri = params["textDocument"]["uri"].as_str().unwrap_or_default();
        let at = |position: &Value| {
            self.open.get(uri).map(|file| (file, position::offset(&file.text, position)))
        };
        let result = match method.as_str() {
            "textDocument/completion" => {
                at(&params["position"]).and_then(|(file, at)| complete::items(file, at))
            }
            "textDocument/hover" => {
                at(&params["position"]).and_then(|(file, at)| hover::at(&self.ctx, file, at))
            }
            "textDocument/codeAction" => {
                self.open.get(uri).map(|file| fixes::within(file, uri, &params["range"]))
            }
            _ => {
                return Response::new_err(
                    id,
                    ErrorCode::MethodNotFound as i32,
                    format!("{method} is not offered"),
                );
            }
        };
        Response::new_ok(id, result)
    }
}

fn published(uri: &str, diagnostics: Value) -> Message {
    Notification::new(
        "textDocument/publishDiagnostics".into(),
        json!({ "uri": uri, "diagnostics": diagnostics }),
    )
    .into()
}

impl Open {
    fn describe(&self, found: &Diagnostic) -> Value {
        json!({
            "range": position::range(&self.text, position::span_of(&self.text, found)),
            "severity": if found.is_error() { 1 } else { 2 },
            "code": found.code,
            "source": "dorkos",
            "message": found.with_help(),
        })
    }
}
