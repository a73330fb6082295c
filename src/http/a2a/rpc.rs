//! One JSON-RPC request.

use anyhow::Result;
use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::stream::Follower;
use crate::a2a::{self, Caller, Task};
use crate::diagnostic::Refusal;
use crate::http::route::Call;
use crate::mesh::Roster;

const TASK_NOT_FOUND: i32 = -32001;
const NOT_CANCELABLE: i32 = -32002;
const NO_PUSHES: i32 = -32003;
const UNSUPPORTED: i32 = -32004;
const CONTENT_TYPE: i32 = -32005;
const WRONG_VERSION: i32 = -32009;
const INVALID_REQUEST: i32 = -32600;
const NO_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL: i32 = -32603;
const NOT_JSON: i32 = -32700;

struct Fault(i32, String);

impl From<anyhow::Error> for Fault {
    /// Only a refusal is in words that an outsider may read.
    fn from(error: anyhow::Error) -> Self {
        if error.is::<Refusal>() {
            return Self(INVALID_PARAMS, error.to_string());
        }
        tracing::error!("an A2A call failed: {error:#}");
        Self(INTERNAL, "dorkos hit a fault".into())
    }
}

fn fault<T>(code: i32, why: &str) -> Result<T, Fault> {
    Err(Fault(code, why.into()))
}

pub(super) fn result(id: &Value, result: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub(super) fn answer(call: &Call, caller: Caller) -> Result<Response> {
    let request = serde_json::from_slice::<Value>(&call.body);
    let id = request.as_ref().map(|request| request["id"].clone()).unwrap_or_default();
    let answered = request
        .or(fault(NOT_JSON, "the body is not JSON"))
        .and_then(|request| dispatch(call, caller, &request));
    Ok(answered.unwrap_or_else(|Fault(code, message)| {
        Json(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}))
            .into_response()
    }))
}

fn dispatch(call: &Call, caller: Caller, request: &Value) -> Result<Response, Fault> {
    let (id, params) = (&request["id"], &request["params"]);
    let Some(method) = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0") else {
        return fault(INVALID_REQUEST, "that is no JSON-RPC 2.0 request");
    };
    if method.contains('/')
        || call
            .knock
            .header("a2a-version")
            .is_some_and(|version| !version.starts_with("1.") && version != "1")
    {
        return fault(WRONG_VERSION, &format!("this gateway speaks A2A {}", a2a::VERSION));
    }
    let task = || {
        Task::find(&call.store, &caller, params["id"].as_str().unwrap_or_default())?
            .ok_or(Fault(TASK_NOT_FOUND, "there is no such task".into()))
    };
    let with_history =
        params["historyLength"] != 0 && params["configuration"]["historyLength"] != 0;
    let (at_once, follow) = (
        |answer: Value| Ok(Json(result(id, &answer)).into_response()),
        |task| Follower::new(call, caller.clone(), task, id.clone(), with_history),
    );
    match method {
        "SendMessage" if params["configuration"]["returnImmediately"] == true => {
            at_once(json!({"task": send(call, &caller, params)?.to_json(with_history)}))
        }
        "SendMessage" => Ok(follow(send(call, &caller, params)?)?.until_done()),
        "SendStreamingMessage" => Ok(follow(send(call, &caller, params)?)?.into_events()),
        "SubscribeToTask" if task()?.has_ended() => fault(UNSUPPORTED, "that task has ended"),
        "SubscribeToTask" => Ok(follow(task()?)?.into_events()),
        "GetTask" => at_once(task()?.to_json(with_history)),
        "CancelTask" => match task()?.cancel(&call.store, &call.daemon.chats)? {
            task if task.has_ended() && !task.is_cancelled() => {
                fault(NOT_CANCELABLE, "that task has ended")
            }
            task => at_once(task.to_json(with_history)),
        },
        "ListTasks" | "GetExtendedAgentCard" => fault(UNSUPPORTED, "this gateway does not do that"),
        _ if method.contains("PushNotificationConfig") => {
            fault(NO_PUSHES, "this gateway sends no pushes")
        }
        _ => fault(NO_METHOD, "there is no such method"),
    }
}

fn send(call: &Call, caller: &Caller, params: &Value) -> Result<Task, Fault> {
    let (message, roster) = (&params["message"], Roster::load(&call.ctx));
    if params["configuration"]["taskPushNotificationConfig"].is_object() {
        return fault(NO_PUSHES, "this gateway sends no pushes");
    }
    if message["role"] == "ROLE_AGENT" {
        return fault(INVALID_PARAMS, "a caller's message has the role ROLE_USER");
    }
    if let Some(id) = message["taskId"].as_str().filter(|id| !id.is_empty()) {
        let is_known = Task::find(&call.store, caller, id)?.is_some();
        return if is_known {
            fault(UNSUPPORTED, "a task takes one message; go on with its contextId")
        } else {
            fault(TASK_NOT_FOUND, "there is no such task")
        };
    }
    let names = [
        Some(call.param("agent")),
        message["metadata"]["agentId"].as_str(),
        params["metadata"]["agentId"].as_str(),
    ];
    let Some(agent) = names
        .into_iter()
        .flatten()
        .find(|name| !name.is_empty())
        .and_then(|name| roster.named(name).ok())
    else {
        return fault(
            INVALID_PARAMS,
            "name one of the card's agents, in the address or as `agentId` in the metadata",
        );
    };
    let text = |part: &Value| {
        part["text"].as_str().map(Into::into).or(part.get("data").map(Value::to_string))
    };
    let Some(parts) = message["parts"]
        .as_array()
        .into_iter()
        .flatten()
        .map(text)
        .collect::<Option<Vec<String>>>()
    else {
        return fault(CONTENT_TYPE, "only text and data reach an agent");
    };
    let ids = ["contextId", "messageId"].map(|key| message[key].as_str().map(Into::into));
    Ok(a2a::send(&call.ctx, &call.store, caller, agent, ids, parts.join("\n\n"))?)
}
