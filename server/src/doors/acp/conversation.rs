//! An open session: its turns, its agent, and save, compact, resume.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use agent_client_protocol::{
    Error,
    v1::schema::{ContentBlock, EmbeddedResourceResource, PromptCapabilities, PromptRequest},
};
use ekiden_adapters::agents::{Vendor, Wishes};
use ekiden_schemas::{
    Code, SessionId,
    memory::{HandedOff, Handoff},
};
use serde_json::{Value, json};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{client::Client, commands, feed::Feed, read, refused, write};
use crate::{
    memory::brief::GUIDANCE,
    runs::session,
    supervisor::session::{Commission, SessionAgent},
    text,
    tools::Session,
};

/// How long an agent has to end a cancelled turn before its process is ended.
const CANCEL_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Conversation {
    id: SessionId,
    /// Whoever opened it, calling from its folder.
    pub(super) caller: Arc<Session>,
    pub(super) feed: Arc<Feed>,
    wishes: Wishes,
    supervisors: TaskTracker,
    agent: tokio::sync::Mutex<Option<Arc<SessionAgent>>>,
    /// Held for a whole turn.
    turn: tokio::sync::Mutex<()>,
    /// Ends the prompts that have come so far, and is then replaced.
    cancellation: Mutex<CancellationToken>,
    _planner: AbortOnDropHandle<()>,
}

impl Conversation {
    pub(super) fn new(
        id: SessionId,
        caller: Arc<Session>,
        client: Arc<Client>,
        wishes: Wishes,
        supervisors: TaskTracker,
    ) -> Arc<Self> {
        let feed = Arc::new(Feed::new(id, caller.clone(), client));
        let planner = AbortOnDropHandle::new(tokio::spawn(feed.clone().follow_board()));
        let (agent, turn, cancellation) = Default::default();
        Arc::new(Self { id, caller, feed, wishes, supervisors, agent, turn, cancellation, _planner: planner })
    }

    /// Starts the agent, and gives its modes and options. Without one the session still has its slash commands, and
    /// the first prompt that needs an agent says what is wrong.
    pub(super) async fn greet(&self) -> Value {
        let Ok(agent) = self.agent().await else { return json!({}) };
        let opened = &agent.relay.opened;
        let offers = [("modes", json!(opened.modes)), ("configOptions", json!(opened.options))];
        offers.into_iter().filter(|(_, offer)| !offer.is_null()).collect()
    }

    pub(super) async fn prompt(&self, request: PromptRequest) -> Result<Value, Error> {
        let cancellation = self.cancellation().clone();
        let _turn = self.turn.lock().await;
        // A prompt is stored, and such a caller has no use for more than a command's text.
        let is_long = || serde_json::to_vec(&request.prompt).is_ok_and(|prompt| prompt.len() > 1 << 20);
        if !session::may_start_agent(&self.caller.caller) && is_long() {
            return Err(refused(Code::Limit.because("A prompt for no agent holds at most 1 MiB. Shorten it.")));
        }
        self.feed.note_prompt(&request.prompt).await;
        let mut response = match commands::find(&request.prompt) {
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
    pub(super) async fn forward(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.agent().await?.request(method, params).await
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

    async fn ask_agent(&self, mut request: PromptRequest, cancellation: &CancellationToken) -> Result<Value, Error> {
        let agent = cancellation.run_until_cancelled(self.agent()).await.ok_or_else(Error::request_cancelled)??;
        self.compact_if_due(cancellation).await?;
        let opening = commands::opening(&request.prompt).to_owned();
        request.prompt = fit(request.prompt, &agent.relay.opened.takes)?;

        let (id, conversation) = (self.id, agent.relay.opened.session.to_string());
        let title = text::filled(Some(text::headline(&opening)));
        write(&self.caller, move |ctx| {
            session::note_conversation(ctx, id, conversation)?;
            session::update(ctx, id, |state| state.title = state.title.take().or(title))
        })
        .await?;

        // The brief rides on a prompt, since one of its own would set the agent to work. A command must come alone.
        let is_briefed = !self.feed.is_agents_command(&opening) && self.feed.take_brief_due();
        if is_briefed {
            request.prompt.insert(0, self.brief(&agent).await.into());
        }
        let response = turn(&agent, json!(request), cancellation).await;
        let may_be_lost = is_briefed && (response.is_err() || cancellation.is_cancelled());
        if may_be_lost || opening.split_whitespace().next() == Some("/compact") {
            self.feed.owe_brief();
        }
        response
    }

    /// Has the agent compact, once, if this session has saved a complete checkpoint since the last time.
    async fn compact_if_due(&self, cancellation: &CancellationToken) -> Result<(), Error> {
        let id = self.id;
        let Some(agent) = self.agent.lock().await.clone().filter(|agent| !agent.is_gone()) else { return Ok(()) };
        let state = read(&self.caller, move |ctx| session::find(ctx, id)).await?.state;
        let can_compact = self.feed.agent_offers("compact").unwrap_or(state.can_compact);
        if cancellation.is_cancelled() || (!state.compaction_due && can_compact == state.can_compact) {
            return Ok(());
        }
        let take = move |state: &mut crate::model::SessionState| {
            state.can_compact = can_compact;
            std::mem::take(&mut state.compaction_due)
        };
        if write(&self.caller, move |ctx| session::update(ctx, id, take)).await? {
            if can_compact {
                let prompt = json!({"prompt": [ContentBlock::from("/compact")]});
                self.feed.show_compaction(turn(&agent, prompt, cancellation)).await;
            }
            self.feed.owe_brief();
        }
        Ok(())
    }

    /// The profile's instructions, and the brief.
    async fn brief(&self, agent: &SessionAgent) -> String {
        let mut parts = Vec::from_iter(agent.instructions.clone());
        parts.extend((agent.vendor == Some(Vendor::Hermes)).then(|| GUIDANCE.to_owned()));
        match self.caller.look(Handoff::default()).await {
            Ok(HandedOff::Brief { brief, .. }) => parts.push(brief),
            _ => self.feed.owe_brief(),
        }
        ekiden_adapters::clients::hook::framed(&parts.join("\n\n")) + "\n\n"
    }

    /// The agent, started if it is not running.
    async fn agent(&self) -> Result<Arc<SessionAgent>, Error> {
        let mut running = self.agent.lock().await;
        if let Some(agent) = running.clone().filter(|agent| !agent.is_gone()) {
            return Ok(agent);
        }
        let (scope, wishes) = (self.caller.scope().map_err(refused)?, self.wishes.clone());
        let commission = Commission { session: self.id, scope, wishes, audience: self.feed.clone() };
        let start = SessionAgent::start(&self.caller.engine, commission, &self.supervisors);
        // As it loads its conversation, an agent replays what the client has seen already.
        let agent = Arc::new(self.feed.muted(start).await.map_err(refused)?);
        if agent.has_forgotten {
            self.feed.say("The agent could not load its earlier conversation, and goes on from the brief.\n\n").await;
        }
        self.feed.owe_brief();
        Ok(running.insert(agent).clone())
    }

    fn cancellation(&self) -> MutexGuard<'_, CancellationToken> {
        self.cancellation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn turn(agent: &SessionAgent, prompt: Value, cancellation: &CancellationToken) -> Result<Value, Error> {
    if cancellation.is_cancelled() {
        return Err(Error::request_cancelled());
    }
    let mut response = pin!(agent.request("session/prompt", prompt));
    if let Some(response) = cancellation.run_until_cancelled(&mut response).await {
        return response;
    }
    agent.relay.cancel();
    tokio::time::timeout(CANCEL_GRACE, response).await.unwrap_or_else(|_| {
        agent.end();
        Err(Error::request_cancelled())
    })
}

/// A client is told what a prompt may hold before any agent has started, so this one may take less.
fn fit(prompt: Vec<ContentBlock>, takes: &PromptCapabilities) -> Result<Vec<ContentBlock>, Error> {
    let refuse = |what| Err(refused(Code::Invalid.because(format!("This agent takes no {what}. Send text instead."))));
    let fit = |block| match block {
        ContentBlock::Image(_) if !takes.image => refuse("images"),
        ContentBlock::Audio(_) if !takes.audio => refuse("audio"),
        ContentBlock::Resource(embedded) if !takes.embedded_context => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                Ok(format!("\n{}\n{}", file.uri, commands::fenced(&file.text)).into())
            }
            _ => refuse("binary files"),
        },
        block => Ok(block),
    };
    prompt.into_iter().map(fit).collect()
}
