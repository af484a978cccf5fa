//! MCP, in both protocol eras.

mod listing;
mod paging;
mod prompts;
mod resources;
pub(super) mod route;
mod tasks;
mod transport;

use std::{sync::Arc, time::Duration};

use ekiden_adapters::agents::Vendor;
use ekiden_schemas::{Code, Reader, Refusal, Request, delegation::Delegate};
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
use serde_json::Value;

use self::{
    paging::Pages,
    resources::{Address, Subscriptions, Watch},
};
use super::wire;
use crate::{
    Result,
    tools::{self, Group, Reply, Session, Tool},
};

/// Codex in code mode first shows a model only some 250 characters of this, and no tool names.
const INSTRUCTIONS: &str = "Durable project memory, task board and delegation. Call handoff to resume; checkpoint to \
    save decisions and finished work; kanban_create, kanban_list, kanban_claim and kanban_complete for cards; \
    delegate_task to run other agents. Record a decision or a rejected option with its reason as soon as it is made. \
    After a compaction, call handoff unless its brief is before you.";

/// How long calls go on waiting once stdin has closed. Clients send SIGTERM after two seconds.
const WAIT_AFTER_INPUT_ENDS: Duration = Duration::from_secs(1);
const PROGRESS_SECONDS: u32 = 2;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;
type Cursor = Option<PaginatedRequestParams>;

/// Serves one client on stdin and stdout, until it goes away.
pub(crate) fn serve_stdio(session: &Session, groups: Vec<Group>) -> Result<()> {
    let runtime = tools::runtime()?;
    let session = session.read_by_model().on_new_connection(true);
    let shutdown = session.shutdown().clone();
    runtime.spawn(session.clone().run_in_background());
    let end_waits = || {
        crate::tools::spawn(async move {
            tokio::time::sleep(WAIT_AFTER_INPUT_ENDS).await;
            shutdown.cancel();
        });
    };
    let door = Door::new(session, groups, Arc::default(), Carrier::Wire);
    runtime.block_on(wire::stdio(Reader::Model, |wire| transport::serve(door, wire, end_waits)));
    runtime.shutdown_background();
    Ok(())
}

struct Door {
    session: Arc<Session>,
    /// Whose pages this door may give.
    caller_id: String,
    groups: Vec<Group>,
    pages: Arc<Pages>,
    subscriptions: Subscriptions,
    carrier: Carrier,
}

/// What carries a door's messages.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Carrier {
    /// Our own transport, which copies a result's text into `structuredContent` without parsing it.
    Wire,
    /// rmcp's Streamable HTTP, which needs `structuredContent` as a parsed value.
    Http,
}

/// rmcp makes one future of all of these, and copies it to start each request. So all but a tool call box theirs.
impl ServerHandler for Door {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tasks();
        // Resources and prompts are for a person. A run has none, and Hermes would make four more tools of them.
        let capabilities = if self.session.client() == Some(Vendor::Hermes) || self.session.is_run() {
            capabilities.build()
        } else {
            capabilities.enable_prompts().enable_resources().enable_resources_subscribe().build()
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("ekiden", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(&self, _: Cursor, _: Context) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(listing::list(self.tools(), self.session.client())))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let Some(tool) = Tool::named(&request.name).filter(|tool| self.groups.contains(&tool.group)) else {
            let mut listed = self.tools().filter(|tool| tools::is_listed(tool.arguments(), self.session.client()));
            return Err(error(Tool::unknown(&request.name, &mut listed)));
        };
        let mut arguments = request.arguments.unwrap_or_default();
        if let Some(page) = self.pages.later(&self.caller_id, &arguments) {
            return Ok(self
                .result(page.unwrap_or_else(|refusal| Reply::from(refusal).into_json(self.session.reader())))
                .into());
        }
        let is_task = tool.name == Delegate::NAME && tasks::are_wanted(&context) && !self.session.is_through_server();
        if is_task {
            arguments.entry("wait_seconds").or_insert(0.into());
        }
        let reply = tokio::select! {
            biased;
            reply = self.session.call(tool.name, arguments.into()) => reply,
            () = context.ct.cancelled() => return Err(ErrorData::invalid_request("The call was cancelled.", None)),
            never = report_progress(&context, tool) => match never {},
        };
        if is_task && let Some(task) = Box::pin(tasks::start(&self.session, &reply)).await {
            return Ok(CallToolResponse::Task(task));
        }
        Ok(self.result(self.first_page(reply)).into())
    }

    async fn get_task(&self, request: GetTaskParams, _: Context) -> Answer<GetTaskResult> {
        Box::pin(tasks::get(self, &request.task_id)).await.map(GetTaskResult::new)
    }

    /// A delegation asks for no input, and answers that were not asked for are to be ignored.
    async fn update_task(&self, request: UpdateTaskParams, _: Context) -> Answer<()> {
        Box::pin(tasks::find(&self.session, &request.task_id)).await.map(drop)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Answer<()> {
        Box::pin(tasks::cancel(&self.session, &request.task_id)).await
    }

    async fn list_prompts(&self, _: Cursor, _: Context) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::list(|name| self.tools().any(|tool| tool.name == name))))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        Box::pin(prompts::get(&self.session, request)).await.map(Into::into)
    }

    async fn list_resources(&self, _: Cursor, _: Context) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(resources::list()))
    }

    async fn list_resource_templates(&self, _: Cursor, _: Context) -> Answer<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        Ok(ReadResourceResult::new(vec![Box::pin(resources::read(&self.session, &request.uri)).await?]).into())
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        Box::pin(self.subscriptions.add(&self.session, request.uri, context.peer)).await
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
            () = self.session.shutdown().cancelled() => Ok(()),
            refusal = Box::pin(self.announce_changes(&context)) => Err(error(refusal)),
        }
    }
}

impl Door {
    fn new(session: Arc<Session>, groups: Vec<Group>, pages: Arc<Pages>, carrier: Carrier) -> Self {
        Self {
            caller_id: session.caller_id(),
            session,
            groups,
            pages,
            subscriptions: Subscriptions::default(),
            carrier,
        }
    }

    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        self.session.tools().filter(|tool| self.groups.contains(&tool.group))
    }

    fn first_page(&self, reply: Reply) -> String {
        self.pages.first(&self.caller_id, reply.into_json(self.session.reader()))
    }

    /// Hermes would show its model both forms of a result.
    fn gives_structured_content(&self) -> bool {
        self.session.client() != Some(Vendor::Hermes)
    }

    /// The result of `tools/call` for a page of a reply.
    fn result(&self, page: String) -> CallToolResult {
        let mut is_error = paging::is_refusal(&page);
        // Hermes shuts a server off after three errors in a row, so only a bug of ours counts as one.
        if is_error && self.session.client() == Some(Vendor::Hermes) {
            is_error = page.parse::<Value>().is_ok_and(|refusal| refusal["code"] == "internal");
        }
        let needs_value = self.gives_structured_content() && self.carrier == Carrier::Http;
        let structured_content = if needs_value { page.parse().ok() } else { None };
        let mut result = CallToolResult::success(vec![ContentBlock::text(page)]);
        result.is_error = Some(is_error);
        result.structured_content = structured_content;
        result
    }

    /// Returns only if it cannot begin.
    async fn announce_changes(&self, context: &SubscriptionContext) -> Refusal {
        let uris = context.accepted().resource_subscriptions.clone().unwrap_or_default();
        if uris.is_empty() {
            return std::future::pending().await;
        }
        let announce = |uri| async { _ = context.sink().notify_resource_updated(uri).await };
        let watch = Watch::new(self.session.clone(), &uris).await;
        // rmcp has acknowledged already, and anything may have changed since, so each is announced once to begin with.
        for uri in uris {
            announce(uri).await;
        }
        watch.announce_changes(announce).await
    }
}

/// Counts the seconds that a call has waited, if the client asked for progress.
async fn report_progress(context: &Context, tool: &Tool) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in (1..u32::MAX / PROGRESS_SECONDS).map(|step| step * PROGRESS_SECONDS) {
            tokio::time::sleep(Duration::from_secs(PROGRESS_SECONDS.into())).await;
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            let progress = progress.with_message(format!("{} has waited {seconds} s", tool.name));
            Box::pin(context.peer.notify_progress(progress)).await.ok();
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
#[expect(clippy::needless_pass_by_value, reason = "it is given to map_err")]
fn error(refusal: Refusal) -> ErrorData {
    match refusal.code() {
        Code::Internal | Code::Unavailable => ErrorData::internal_error(refusal.words(Reader::Model), None),
        _ => ErrorData::invalid_params(refusal.words(Reader::Model), None),
    }
}
