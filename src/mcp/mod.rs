//! `dorkos mcp`: our own tools, served over stdio to the agent of one run or chat.

mod apps;
mod extensions;
mod relay;
mod team;
mod tools;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
pub use tools::TOOLS;
use tools::{Answer, Caller};

use crate::connections::Door;
use crate::connections::gateway::Gateway;
use crate::context::Context;
use crate::daemon::control::Outside;
use crate::policy::{self, Actor, Asked, Identity, Operation, RUN_TOKEN};
use crate::source::Scope;
use crate::store::Store;

struct Tools {
    ctx: Context,
    /// The project that we were started in, for an agent that dorkos did not start.
    project: Option<Scope>,
    gateway: Gateway,
    /// Those that no call is using. Opening one would take longer than the rest of a call.
    stores: Mutex<Vec<Store>>,
}

/// Each call has a thread, since one may wait for the person.
struct Server(Arc<Tools>);

/// Serves until the client hangs up.
pub fn serve(ctx: Context, project: Option<Scope>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        Ok(Server(
            Tools { ctx, project, gateway: Gateway::default(), stores: Mutex::default() }.into(),
        )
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

fn describe(tool: &tools::Tool, more: &str) -> Tool {
    let mut schema = (tool.schema)().as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "$schema" && key != "title");
    schema.entry("properties").or_insert(json!({}));
    Tool::new(tool.name, format!("{}{more}", tool.description), schema)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("dorkos", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = Arc::clone(&self.0);
        Ok(ListToolsResult::with_all_items(
            tokio::task::spawn_blocking(move || tools.list()).await.unwrap_or_default(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tools = Arc::clone(&self.0);
        let call = move || {
            let is_waiting = || !context.ct.is_cancelled() && !context.peer.is_transport_closed();
            let door = Outside { home: &tools.ctx.home, is_waiting: &is_waiting };
            tools.call(&door, &request.name, request.arguments.unwrap_or_default().into())
        };
        let answered =
            tokio::task::spawn_blocking(call).await.unwrap_or_else(|panic| Err(panic.into()));
        let Answer { text, media, is_error } = answered
            .unwrap_or_else(|error| Answer { is_error: true, ..format!("{error:#}").into() });
        let content = [ContentBlock::text(text)].into_iter().chain(media).collect();
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}

impl Tools {
    /// Whoever calls a tool is an agent at best, whatever the environment says.
    fn actor(&self, operation: Operation) -> Actor {
        match Actor::of(self.ctx.env()) {
            Actor::Person => Actor::Agent("its use of MCP"),
            // In an outsider's turn the agent keeps its apps, and is asked about more.
            Actor::Outsider
                if operation == Operation::UseApp && self.ctx.env().get(RUN_TOKEN).is_some() =>
            {
                Actor::Agent(RUN_TOKEN)
            }
            other => other,
        }
    }

    fn as_caller<T>(
        &self,
        door: &dyn Door,
        work: impl FnOnce(&Caller<'_>) -> Result<T>,
    ) -> Result<T> {
        let (ctx, stores) =
            (&self.ctx, || self.stores.lock().unwrap_or_else(PoisonError::into_inner));
        let idle = stores().pop();
        let store = idle.map_or_else(|| Store::open(ctx), Ok)?;
        let (folder, place) = match ctx.env().get(RUN_TOKEN) {
            Some(token) => {
                let identity = Identity::of(&store, token)?
                    .context("the run or chat that this belongs to has ended")?;
                (identity.folder, identity.place)
            }
            None => {
                let project = self
                    .project
                    .as_ref()
                    .context("this was started outside any project; run `dorkos init` in one")?;
                (project.root().into(), "a session".into())
            }
        };
        let scope = if folder.starts_with(ctx.home.root().join("agents")) {
            ctx.home.scope()
        } else {
            Scope::project(&folder)
        };
        let actor = self.actor(Operation::Read);
        let done = work(&Caller {
            ctx,
            store: &store,
            gateway: &self.gateway,
            door,
            actor,
            folder,
            scope,
            place,
        });
        stores().push(store);
        done
    }

    fn list(&self) -> Vec<Tool> {
        let door = Outside { home: &self.ctx.home, is_waiting: &|| false };
        let in_stage = |caller: &Caller<'_>| {
            Ok(crate::flow::tools::is_in_stage(caller.ctx, caller.store, &caller.scope))
        };
        let is_in_stage = self.as_caller(&door, in_stage).unwrap_or(false);
        let may_extend = self.actor(Operation::UseExtension) != Actor::Outsider;
        let (added, skills) = may_extend
            .then(|| self.as_caller(&door, extensions::list).ok())
            .flatten()
            .unwrap_or_default();
        let own = TOOLS.iter().filter_map(|tool| match tool.operation {
            Operation::ReportStage if !is_in_stage => None,
            Operation::UseExtension => (!skills.is_empty()).then(|| describe(tool, &skills)),
            _ => Some(describe(tool, "")),
        });
        own.chain(added).collect()
    }

    fn call(&self, door: &dyn Door, name: &str, input: Value) -> Result<Answer> {
        let tool = TOOLS.iter().find(|tool| tool.name == name);
        anyhow::ensure!(tool.is_some() || name.contains("__"), "there is no tool `{name}`");
        let operation = tool.map_or(Operation::UseExtension, |tool| tool.operation);
        // Of a setting only the key is shown, since its value may be a secret.
        let shown = ["key", "account", "action"].into_iter().filter_map(|key| input[key].as_str());
        let words = [name].into_iter().chain(shown).collect::<Vec<_>>().join(" ");
        let folder = self.project.as_ref().map_or(self.ctx.home.root(), Scope::root);
        let asked = Asked { actor: self.actor(operation), operation, words: &words, folder };
        let work = |caller: &Caller<'_>| {
            let answer = match tool {
                Some(tool) => (tool.call)(caller, input)?,
                None => extensions::call(caller, name, serde_json::from_value(input)?)?,
            };
            if answer.text.contains("<untrusted_") {
                caller.asker()?.note_outside_words(caller.ctx)?;
            }
            Ok(answer)
        };
        policy::operate(|| Ok(&self.ctx), &asked, || self.as_caller(door, work))
    }
}
