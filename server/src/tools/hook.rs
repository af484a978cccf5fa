//! What a client's hook tells its model.

use std::sync::Arc;

use ekiden_core::{
    prompts::hook_brief::{self, HookCause, HookMessage},
    rules::context::Location,
};
use ekiden_schemas::{memory::DECISIONS_FILE, protocol::RunRequest};

use super::{
    LocalCaller, OpenHome, Session,
    call::{Call, Subjects},
    memory,
};
use crate::{
    Result,
    engine::{Scope, machine},
};

impl OpenHome {
    /// This is no tool call: it uses up no notice and none of a run's iterations.
    pub(crate) fn hook_message(&self, caller: LocalCaller, cause: HookCause) -> Result<Option<String>> {
        let location = machine::locate(caller.folder.as_deref(), caller.board.clone());
        let has_decisions = || location.repository.as_ref().is_some_and(|root| root.join(DECISIONS_FILE).exists());
        if !self.engine.exists() && !self.engine.is_on_worker && !has_decisions() {
            return Ok(Some(hook_brief::IN_UNUSED_HOME.to_owned()));
        }
        self.local_session(caller)?.hook_message(location, cause)
    }
}

impl Session {
    pub(super) fn hook_message(self: Arc<Self>, location: Location, cause: HookCause) -> Result<Option<String>> {
        if let Some(forwarder) = &self.forwarder {
            return forwarder
                .link
                .call_blocking(RunRequest::Hook { follows_compaction: cause == HookCause::Compacted });
        }
        // A mistake in the config is no reason to forget what was decided.
        let settings = self.engine.settings().unwrap_or_default();
        let scope = Scope {
            caller: self.caller.clone(),
            location,
            checkout: None,
            reader: ekiden_schemas::Reader::Model,
            settings,
        };
        let run = self.calling_run();
        let call = Call::new(self, scope, Subjects::default());
        Ok(match call.read(|ctx| hook_brief::for_hook(ctx, run, cause))? {
            HookMessage::Nothing => None,
            HookMessage::Task(task) => Some(task),
            HookMessage::Brief(guidance) => {
                Some(hook_brief::compose(None, guidance, Some(&memory::brief_text(&call)?)))
            }
        })
    }
}
