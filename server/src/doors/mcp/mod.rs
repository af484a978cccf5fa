//! MCP, in both protocol eras.

mod listing;
mod paging;

use std::sync::Arc;

use ekiden_adapters::agents::Vendor;
use ekiden_schemas::Code;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Map, Value};

use self::paging::Pages;
use crate::{
    Result, engine,
    tools::{Group, Reply, Session, Tool},
};

/// Codex in code mode first shows a model only some 250 characters of this, and no tool names.
const INSTRUCTIONS: &str = "Durable project memory, task board and delegation. Call handoff to resume; checkpoint to \
    save decisions and finished work; kanban_create, kanban_list, kanban_claim and kanban_complete for cards; \
    delegate_task to run other agents. Record a decision or a rejected option with its reason as soon as it is made.";

/// Serves one client on stdin and stdout, until it goes away.
pub(crate) fn serve_stdio(session: Arc<Session>, groups: Vec<Group>) -> Result<()> {
    let runtime = engine::runtime()?;
    let served = runtime.block_on(async {
        tokio::spawn(session.engine.clone().keep_time());
        tokio::spawn(session.clone().keep_claims());
        let door = Door { session, groups, pages: Pages::default() };
        let service = door.serve(rmcp::transport::io::stdio_pipes()).await.map_err(|error| error.to_string())?;
        service.waiting().await.map(drop).map_err(|error| error.to_string())
    });
    runtime.shutdown_background();
    served.map_err(|error| Code::Unavailable.because(format!("The MCP connection failed: {error}.")))
}

struct Door {
    session: Arc<Session>,
    groups: Vec<Group>,
    pages: Pages,
}

impl ServerHandler for Door {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ekiden", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(listing::list(
            self.session.tools().filter(|tool| self.groups.contains(&tool.group)),
        )))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = Tool::named(&request.name).filter(|tool| self.groups.contains(&tool.group)) else {
            let name = crate::text::headline(&request.name);
            return Err(ErrorData::invalid_params(format!("There is no tool `{name}`. tools/list names them."), None));
        };
        let arguments = request.arguments.unwrap_or_default();
        let owner = &self.session.caller.owner;
        let reply = if let Some(page) = self.pages.turn(owner, &arguments) {
            page.unwrap_or_else(|refusal| Reply::from(refusal).into_json())
        } else {
            let called = context.ct.run_until_cancelled(self.session.call(tool.name, arguments.into())).await;
            let reply = called.ok_or_else(|| ErrorData::invalid_request("The call was cancelled.", None))?;
            self.pages.first(owner, reply.into_json())
        };
        Ok(self.result(reply).into())
    }
}

impl Door {
    /// Hermes shows a model both forms of a result, and shuts a server off after three errors in a row.
    fn result(&self, reply: Map<String, Value>) -> CallToolResult {
        let (is_hermes, reply) = (self.session.client == Some(Vendor::Hermes), Value::from(reply));
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.to_string())]);
        result.is_error = Some(if is_hermes { reply["code"] == "internal" } else { reply["ok"] == false });
        result.structured_content = (!is_hermes).then_some(reply);
        result
    }
}
