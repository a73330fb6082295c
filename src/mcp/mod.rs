//! `dorkos mcp`: our own tools, served over stdio to the agent of one run or chat.

mod relay;
mod team;
mod tools;

use anyhow::{Context as _, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tools::Caller;
pub use tools::TOOLS;

use crate::context::Context;
use crate::policy::{self, Actor, Asked, Identity, RUN_TOKEN};
use crate::source::Scope;
use crate::store::Store;

struct Tools {
    ctx: Context,
    /// The project that we were started in, for an agent that dorkos did not start.
    project: Option<Scope>,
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

fn describe(tool: &tools::Tool) -> Tool {
    let mut schema = (tool.schema)().as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "$schema" && key != "title");
    schema.entry("properties").or_insert(json!({}));
    Tool::new(tool.name, tool.description, schema)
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
        let is_in_stage = self.caller().is_ok_and(|caller| {
            crate::flow::tools::is_in_stage(caller.ctx, &caller.store, &caller.scope)
        });
        let offered = TOOLS
            .iter()
            .filter(|tool| is_in_stage || tool.operation != policy::Operation::ReportStage);
        Ok(ListToolsResult::with_all_items(offered.map(describe).collect()))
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
    /// Whoever calls a tool is an agent at best, whatever the environment says.
    fn actor(&self) -> Actor {
        match Actor::of(self.ctx.env()) {
            Actor::Person => Actor::Agent("its use of MCP"),
            other => other,
        }
    }

    fn caller(&self) -> Result<Caller<'_>> {
        let (ctx, store, actor) = (&self.ctx, Store::open(&self.ctx)?, self.actor());
        let Some(token) = ctx.env().get(RUN_TOKEN) else {
            let scope = self
                .project
                .clone()
                .context("this was started outside any project; run `dorkos init` in one")?;
            return Ok(Caller {
                ctx,
                store,
                actor,
                folder: scope.root().into(),
                scope,
                place: "a session".into(),
            });
        };
        let Identity { folder, place, .. } = Identity::of(&store, token)?
            .context("the run or chat that this belongs to has ended")?;
        let scope = if folder.starts_with(ctx.home.root().join("agents")) {
            ctx.home.scope()
        } else {
            Scope::project(&folder)
        };
        Ok(Caller { ctx, store, actor, folder, scope, place })
    }

    fn call(&self, name: &str, input: Value) -> Result<String> {
        let tool = TOOLS
            .iter()
            .find(|tool| tool.name == name)
            .with_context(|| format!("there is no tool `{name}`"))?;
        // Of a setting only the key is shown, since its value may be a secret.
        let words =
            [Some(name), input["key"].as_str()].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let folder = self.project.as_ref().map_or(self.ctx.home.root(), Scope::root);
        let asked = Asked { actor: self.actor(), operation: tool.operation, words: &words, folder };
        policy::operate(|| Ok(&self.ctx), &asked, || (tool.call)(&self.caller()?, input))
    }
}
