//! An open session: its turns, its agent, and the compaction and brief between turns.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use agent_client_protocol::{
    Error,
    v1::schema::{ContentBlock, EmbeddedResourceResource, PromptCapabilities, PromptRequest},
};
use ekiden_adapters::agents::ClientOptions;
use ekiden_schemas::{Code, SessionId, text};
use serde_json::{Value, json};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    client::Client,
    failure::{Failure, Result},
    feed::Feed,
    slash,
};
use crate::tools::{AcpAgent, Compaction, Session};

/// How long an agent has to end a cancelled turn before its process is ended.
const CANCEL_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Conversation {
    id: SessionId,
    /// Whoever opened it, calling from its folder.
    pub(super) caller: Arc<Session>,
    pub(super) feed: Arc<Feed>,
    client_setup: ClientOptions,
    supervisors: TaskTracker,
    agent: tokio::sync::Mutex<Option<Arc<AcpAgent>>>,
    /// Held for a whole turn.
    turn: tokio::sync::Mutex<()>,
    /// Ends the prompts that have come so far, and is then replaced.
    cancellation: Mutex<CancellationToken>,
    _plan_updates: AbortOnDropHandle<()>,
}

impl Conversation {
    pub(super) fn new(
        id: SessionId,
        caller: Arc<Session>,
        client: Arc<Client>,
        client_setup: ClientOptions,
        supervisors: TaskTracker,
    ) -> Arc<Self> {
        let feed = Arc::new(Feed::new(id, caller.clone(), client));
        let plan_updates = AbortOnDropHandle::new(crate::tools::spawn(feed.clone().follow_board()));

        Arc::new(Self {
            id,
            caller,
            feed,
            client_setup,
            supervisors,
            agent: tokio::sync::Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            cancellation: Mutex::default(),
            _plan_updates: plan_updates,
        })
    }

    /// Starts the agent, and gives its modes and options. Without one the session still has its slash commands, and
    /// the first prompt that needs an agent says what is wrong.
    pub(super) async fn start(&self) -> Value {
        let Ok(agent) = self.agent().await else { return json!({}) };
        let opened = &agent.relay().opened;
        let offers = [("modes", json!(opened.modes)), ("configOptions", json!(opened.options))];
        offers.into_iter().filter(|(_, offer)| !offer.is_null()).collect()
    }

    pub(super) async fn prompt(&self, request: PromptRequest) -> Result<Value> {
        let cancellation = self.cancellation().clone();
        let _turn = self.turn.lock().await;
        // Every prompt is stored, and a caller that may start no agent has no use for more than a command's text.
        let is_long = || serde_json::to_vec(&request.prompt).is_ok_and(|prompt| prompt.len() > 1 << 20);
        if !self.caller.may_start_agent() && is_long() {
            return Err(Code::Limit.because("A prompt for no agent holds at most 1 MiB.").next("Shorten it.").into());
        }
        self.feed.save_prompt(&request.prompt).await;
        let mut response = match slash::find(&request.prompt) {
            Some(command) => {
                if let Some(output) = cancellation.run_until_cancelled(command.run(self.caller.clone())).await {
                    self.feed.say(&output).await;
                }
                Ok(json!({"stopReason": "end_turn"}))
            }
            None => self.ask_agent(request, &cancellation).await,
        };
        if response.is_ok()
            && let Err(error) = self.compact_if_due(&cancellation).await
        {
            tracing::warn!(%error, "a compaction was put off");
        }
        if cancellation.is_cancelled() {
            // Hermes answers a cancellation with an error.
            response = Ok(json!({"stopReason": "cancelled"}));
        }
        self.feed.end_turn().await;
        response
    }

    /// Passes on a request that is the agent's to answer.
    pub(super) async fn forward(&self, method: &str, params: Value) -> Result<Value> {
        Ok(self.agent().await?.request(method, params).await?)
    }

    pub(super) fn cancel(&self) {
        std::mem::take(&mut *self.cancellation()).cancel();
    }

    pub(super) async fn close(&self) {
        self.cancellation().cancel();
        if let Some(agent) = self.agent.lock().await.take() {
            agent.end();
        }
        self.feed.history.save().await;
    }

    async fn ask_agent(&self, mut request: PromptRequest, cancellation: &CancellationToken) -> Result<Value> {
        let agent = cancellation.run_until_cancelled(self.agent()).await.ok_or_else(Error::request_cancelled)??;
        self.compact_if_due(cancellation).await?;
        let first_text = slash::first_text(&request.prompt).to_owned();
        request.prompt = adapt_prompt(request.prompt, &agent.relay().opened.prompt_capabilities)?;

        let agents_id = agent.relay().opened.session.to_string();
        let title = text::filled(Some(text::headline(&first_text)));
        self.caller.record_acp_prompt(self.id, agents_id, title).await?;

        // The brief rides on a prompt, since one of its own would set the agent to work. A command must come alone.
        let is_briefed = !self.feed.is_agents_command(&first_text) && self.feed.take_brief_due();
        if is_briefed {
            request.prompt.insert(0, self.brief(&agent).await.into());
        }
        let response = run_turn(&agent, json!(request), cancellation).await;
        let may_be_lost = is_briefed && (response.is_err() || cancellation.is_cancelled());
        if may_be_lost || first_text.split_whitespace().next() == Some("/compact") {
            self.feed.mark_brief_due();
        }
        response
    }

    async fn compact_if_due(&self, cancellation: &CancellationToken) -> Result<()> {
        let Some(agent) = self.agent.lock().await.clone().filter(|agent| !agent.is_gone()) else { return Ok(()) };
        if cancellation.is_cancelled() {
            return Ok(());
        }
        match self.caller.take_due_compaction(self.id, self.feed.compact_command()).await? {
            Compaction::NotDue => {}
            Compaction::BriefOnly => self.feed.mark_brief_due(),
            Compaction::CompactThenBrief => {
                let prompt = json!({"prompt": [ContentBlock::from("/compact")]});
                self.feed.show_compaction(run_turn(&agent, prompt, cancellation)).await;
                self.feed.mark_brief_due();
            }
        }
        Ok(())
    }

    /// The brief, as the first block of a prompt.
    async fn brief(&self, agent: &AcpAgent) -> String {
        let brief = self.caller.acp_brief(agent).await;
        if !brief.is_complete {
            self.feed.mark_brief_due();
        }
        ekiden_adapters::clients::hook::framed(&brief.text) + "\n\n"
    }

    /// The agent, started if it is not running.
    async fn agent(&self) -> Result<Arc<AcpAgent>> {
        let mut running = self.agent.lock().await;
        if let Some(agent) = running.clone().filter(|agent| !agent.is_gone()) {
            return Ok(agent);
        }
        let start =
            self.caller.start_acp_agent(self.id, self.client_setup.clone(), self.feed.clone(), &self.supervisors);
        // As it loads its conversation, an agent replays what the client has seen already.
        let agent = Arc::new(self.feed.muted(start).await?);
        if agent.has_lost_conversation() {
            self.feed.say("The agent could not load its earlier conversation, and goes on from the brief.\n\n").await;
        }
        self.feed.mark_brief_due();
        Ok(running.insert(agent).clone())
    }

    fn cancellation(&self) -> MutexGuard<'_, CancellationToken> {
        self.cancellation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sends the agent a prompt. An agent that does not heed a cancellation in time is ended.
async fn run_turn(agent: &AcpAgent, prompt: Value, cancellation: &CancellationToken) -> Result<Value> {
    if cancellation.is_cancelled() {
        return Err(Error::request_cancelled().into());
    }
    let mut response = pin!(agent.request("session/prompt", prompt));
    if let Some(response) = cancellation.run_until_cancelled(&mut response).await {
        return Ok(response?);
    }
    agent.relay().cancel();
    let Ok(response) = tokio::time::timeout(CANCEL_GRACE, response).await else {
        agent.end();
        return Err(Error::request_cancelled().into());
    };
    Ok(response?)
}

/// Adapts a prompt to what the agent takes, which may be less than the client was told before any agent started.
fn adapt_prompt(prompt: Vec<ContentBlock>, takes: &PromptCapabilities) -> Result<Vec<ContentBlock>> {
    let refuse = |what| {
        Err(Failure::from(Code::Invalid.because(format!("This agent takes no {what}.")).next("Send text instead.")))
    };
    let adapt = |block| match block {
        ContentBlock::Image(_) if !takes.image => refuse("images"),
        ContentBlock::Audio(_) if !takes.audio => refuse("audio"),
        ContentBlock::Resource(embedded) if !takes.embedded_context => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                Ok(format!("\n{}\n{}", file.uri, slash::fenced(&file.text)).into())
            }
            _ => refuse("binary files"),
        },
        block => Ok(block),
    };
    prompt.into_iter().map(adapt).collect()
}
