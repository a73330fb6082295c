//! `dorkos mcp`: our own tools, served over stdio to the agent of one run or chat.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::{chat, memory};
use crate::context::Context;
use crate::policy::{Actor, RUN_TOKEN, View};
use crate::runtime::persona;
use crate::schedule::{self, Draft, runs};
use crate::source::{RelPath, Scope};
use crate::store::Store;

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// One fact, in a sentence or two.
    note: String,
}

#[derive(Deserialize, JsonSchema)]
struct OldNote {
    /// A part of the note's text that no other note has.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Proposal {
    /// Lower-case letters, digits and hyphens.
    name: String,
    /// What the task is for, in a sentence.
    description: String,
    /// What the agent is told on each run.
    prompt: String,
    /// Five-field cron. Without one, the task runs only on demand.
    cron: Option<String>,
    /// An IANA time zone. The person's own unless given.
    timezone: Option<String>,
}

struct Tools {
    ctx: Context,
    /// The project that we were started in, for an agent that dorkos did not start.
    project: Option<Scope>,
}

/// Whose tools these are.
struct Caller {
    folder: PathBuf,
    scope: Scope,
    place: String,
}

/// Serves until the client hangs up.
pub fn serve(ctx: Context, project: Option<Scope>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        Ok(Tools { ctx, project }
            .serve(rmcp::transport::stdio())
            .await?
            .waiting()
            .await
            .map(drop)?)
    });
    // Otherwise it would wait for the thread that reads stdin.
    runtime.shutdown_background();
    served
}

fn tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    let mut schema = schemars::schema_for!(T).as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "$schema" && key != "title");
    schema.entry("properties").or_insert(json!({}));
    Tool::new(name, description, schema)
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("dorkos", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![
            tool::<Note>(
                "memory_add",
                "Keep a note that you will be shown at the start of every later conversation.",
            ),
            tool::<OldNote>("memory_remove", "Remove one of your notes that no longer holds."),
            tool::<Nothing>("task_list", "List this project's scheduled tasks, with their state."),
            tool::<Proposal>(
                "task_propose",
                "Propose a scheduled task. It does not run until the person approves it.",
            ),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(match self.call(&request.name, request.arguments.unwrap_or_default().into()) {
            Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}

impl Tools {
    fn caller(&self, store: &Store) -> Result<Caller> {
        let ctx = &self.ctx;
        let Some(token) = ctx.env().get(RUN_TOKEN) else {
            let scope = self
                .project
                .clone()
                .context("this was started outside any project; run `dorkos init` in one")?;
            return Ok(Caller { folder: scope.root().into(), scope, place: "a session".into() });
        };
        if let Some(run) = runs::by_token(store, token)? {
            let scope = run.scope(ctx);
            return Ok(Caller {
                folder: persona::folder(ctx, &scope),
                scope,
                place: format!("task {}", run.task),
            });
        }
        let folder = chat::folder_by_token(store, token)?
            .context("the run or chat that this belongs to has ended")?;
        let scope = if folder.starts_with(ctx.home.root()) {
            ctx.home.scope()
        } else {
            Scope::project(&folder)
        };
        Ok(Caller { folder, scope, place: "a chat".into() })
    }

    fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let (ctx, store) = (&self.ctx, Store::open(&self.ctx)?);
        let Caller { folder, scope, place } = self.caller(&store)?;
        match tool {
            "memory_add" => memory::add(ctx, &folder, &Note::deserialize(arguments)?.note, &place)
                .map(|()| "Noted.".into()),
            "memory_remove" => memory::remove(&folder, &OldNote::deserialize(arguments)?.text)
                .map(|()| "Removed.".into()),
            "task_list" => {
                let plan = schedule::Plan::new(
                    ctx,
                    &store,
                    &View::load(ctx, &scope, schedule::wants),
                    RelPath::EVERYTHING,
                )?;
                let listed = plan.tasks().map(|task| json!({ "name": task.name(), "state": task.state, "reason": task.reason, "schedule": task.schedule_in_words() }));
                Ok(listed.collect::<Value>().to_string())
            }
            "task_propose" => {
                let Proposal { name, description, prompt, cron, timezone } =
                    Proposal::deserialize(arguments)?;
                let schedule = json!({ "cron": cron, "timezone": timezone.unwrap_or_else(crate::spec::cadence::local_zone) });
                let draft =
                    Draft { name, description, prompt, allowed_tools: Vec::new(), schedule };
                let task = schedule::create(ctx, &store, Actor::Agent(RUN_TOKEN), &scope, &draft)?;
                Ok(format!(
                    "Proposed `{}`: {}. It waits for the person's approval, which you cannot give.",
                    task.name(),
                    task.schedule_in_words()
                ))
            }
            _ => bail!("there is no tool `{tool}`"),
        }
    }
}
