//! MCP, in both protocol eras.

mod listing;
pub(super) mod network;
mod paging;
mod prompts;
mod resources;
mod tasks;
mod transport;

use std::{sync::Arc, time::Duration};

use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{Code, Refusal, Request, delegation::Delegate};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock,
        GetPromptRequestParams, GetPromptResponse, GetTaskParams, GetTaskResult, Implementation, ListPromptsResult,
        ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
        ServerCapabilities, ServerConfig, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
        UpdateTaskParams,
    },
    service::{RequestContext, SubscriptionContext},
};
use serde_json::{Map, Value};

use self::{
    paging::Pages,
    resources::{Address, Subscriptions, Watch},
};
use super::wire;
use crate::{
    Result, engine, text,
    tools::{Group, Reply, Session, Tool},
};

/// Codex in code mode first shows a model only some 250 characters of this, and no tool names.
const INSTRUCTIONS: &str = "Durable project memory, task board and delegation. Call handoff to resume; checkpoint to \
    save decisions and finished work; kanban_create, kanban_list, kanban_claim and kanban_complete for cards; \
    delegate_task to run other agents. Record a decision or a rejected option with its reason as soon as it is made.";

/// How long calls go on waiting once stdin has closed. Clients send SIGTERM after two seconds.
const LAST_WAIT: Duration = Duration::from_secs(1);
const PROGRESS_SECONDS: u32 = 2;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;
type Cursor = Option<PaginatedRequestParams>;

/// Serves one client on stdin and stdout, until it goes away.
pub(crate) fn serve_stdio(session: Arc<Session>, groups: Vec<Group>) -> Result<()> {
    let (runtime, closing) = (engine::runtime()?, session.engine.closing.clone());
    runtime.spawn(session.engine.clone().keep_time());
    runtime.spawn(session.clone().keep_claims());
    let end_waits = || {
        tokio::spawn(async move {
            tokio::time::sleep(LAST_WAIT).await;
            closing.cancel();
        });
    };
    runtime.block_on(wire::stdio(|wire| transport::serve(Door::new(session, groups, Arc::default()), wire, end_waits)));
    runtime.shutdown_background();
    Ok(())
}

struct Door {
    session: Arc<Session>,
    groups: Vec<Group>,
    pages: Arc<Pages>,
    subscriptions: Subscriptions,
}

impl ServerHandler for Door {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tasks();
        // Resources and prompts are for a person. A run has none, and Hermes would make four more tools of them.
        let capabilities = if self.session.client == Some(Vendor::Hermes) || self.session.caller.run().is_some() {
            capabilities.build()
        } else {
            capabilities.enable_prompts().enable_resources().enable_resources_subscribe().build()
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("ekiden", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(&self, _: Cursor, _: Context) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(listing::list(self.tools(), self.session.client)))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let Some(tool) = Tool::named(&request.name).filter(|tool| self.groups.contains(&tool.group)) else {
            let name = text::headline(&request.name);
            return Err(ErrorData::invalid_params(format!("There is no tool `{name}`. tools/list names them."), None));
        };
        let (mut arguments, owner) = (request.arguments.unwrap_or_default(), &self.session.caller.owner);
        if let Some(page) = self.pages.turn(owner, &arguments) {
            return Ok(self.result(page.unwrap_or_else(|refusal| Reply::from(refusal).into_json())).into());
        }
        let is_task = tool.name == Delegate::NAME && tasks::are_wanted(&context);
        if is_task {
            arguments.entry("wait_seconds").or_insert(0.into());
        }
        let reply = tokio::select! {
            biased;
            reply = self.session.call(tool.name, arguments.into()) => reply,
            () = context.ct.cancelled() => return Err(ErrorData::invalid_request("The call was cancelled.", None)),
            never = report_progress(&context, tool) => match never {},
        };
        if is_task && let Some(task) = tasks::start(&self.session, &reply).await {
            return Ok(CallToolResponse::Task(task));
        }
        Ok(self.result(self.pages.first(owner, reply.into_json())).into())
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Answer<GetTaskResult> {
        tasks::get(self, &request.task_id).await.map(GetTaskResult::new)
    }

    /// A delegation asks for no input, and answers that were not asked for are to be ignored.
    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Answer<()> {
        tasks::find(&self.session, &request.task_id).await.map(drop)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Answer<()> {
        tasks::cancel(&self.session, &request.task_id).await
    }

    async fn list_prompts(&self, _: Cursor, _: Context) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::list(|name| self.tools().any(|tool| tool.name == name))))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        prompts::get(&self.session, request).await.map(Into::into)
    }

    async fn list_resources(&self, _: Cursor, _: Context) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(resources::list()))
    }

    async fn list_resource_templates(&self, _: Cursor, _: Context) -> Answer<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        Ok(ReadResourceResult::new(vec![resources::read(&self.session, &request.uri).await?]).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        self.subscriptions.add(&self.session, request.uri, context.peer).await
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        self.subscriptions.remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let uris = requested.resource_subscriptions.iter().flatten().filter(|uri| Address::of(uri).is_some());
        let mut accepted = SubscriptionFilter::new();
        accepted.resource_subscriptions = Some(uris.take(resources::MAX_SUBSCRIPTIONS).cloned().collect());
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        tokio::select! {
            () = context.cancelled() => Ok(()),
            () = self.session.engine.closing.cancelled() => Ok(()),
            refusal = self.announce_changes(&context) => Err(error(refusal)),
        }
    }
}

impl Door {
    fn new(session: Arc<Session>, groups: Vec<Group>, pages: Arc<Pages>) -> Self {
        Self { session, groups, pages, subscriptions: Subscriptions::default() }
    }

    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        self.session.tools().filter(|tool| self.groups.contains(&tool.group))
    }

    /// Hermes shows a model both forms of a result, and shuts a server off after three errors in a row.
    fn result(&self, reply: Map<String, Value>) -> CallToolResult {
        let (is_hermes, reply) = (self.session.client == Some(Vendor::Hermes), Value::from(reply));
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.to_string())]);
        result.is_error = Some(if is_hermes { reply["code"] == "internal" } else { reply["ok"] == false });
        result.structured_content = (!is_hermes).then_some(reply);
        result
    }

    /// Returns only if it cannot begin.
    async fn announce_changes(&self, context: &SubscriptionContext) -> Refusal {
        let mut changed = context.accepted().resource_subscriptions.clone().unwrap_or_default();
        if changed.is_empty() {
            return std::future::pending().await;
        }
        let mut watch = match Watch::new(self.session.clone(), changed.clone()).await {
            Ok(watch) => watch,
            Err(refusal) => return refusal,
        };
        // rmcp has acknowledged already, and anything may have changed since, so each is announced once to begin with.
        loop {
            for uri in changed {
                context.sink().notify_resource_updated(uri).await.ok();
            }
            changed = watch.changed().await;
        }
    }
}

/// Counts the seconds that a call has waited, if the client asked for progress.
async fn report_progress(context: &Context, tool: &Tool) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in (1..u32::MAX / PROGRESS_SECONDS).map(|step| step * PROGRESS_SECONDS) {
            tokio::time::sleep(Duration::from_secs(PROGRESS_SECONDS.into())).await;
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            context
                .peer
                .notify_progress(progress.with_message(format!("{} has waited {seconds} s", tool.name)))
                .await
                .ok();
        }
    }
    std::future::pending().await
}

/// Clients in some languages send null for no arguments, and rmcp refuses that.
fn without_null_arguments(message: String) -> String {
    let is_suspect = [r#""arguments":null"#, r#""arguments": null"#].iter().any(|form| message.contains(form));
    let Some(mut parsed) = is_suspect.then(|| message.parse::<Value>().ok()).flatten() else { return message };
    if let Some(params) = parsed.get_mut("params").and_then(Value::as_object_mut) {
        params.retain(|name, value| name != "arguments" || !value.is_null());
    }
    parsed.to_string()
}

/// For the requests that are no tool call, and so have no reply object to refuse in.
fn error(refusal: Refusal) -> ErrorData {
    match refusal.code() {
        Code::Internal | Code::Unavailable => ErrorData::internal_error(refusal.to_string(), None),
        _ => ErrorData::invalid_params(refusal.to_string(), None),
    }
}
