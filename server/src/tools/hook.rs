//! What a client's hook tells its model.

use ekiden_core::prompts::hook_brief::{self, HookCause, HookMessage};
use ekiden_schemas::memory::DECISIONS_FILE;

use super::{
    LocalCaller, OpenHome,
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
        if !self.engine.exists() && !has_decisions() {
            return Ok(Some(hook_brief::IN_UNUSED_HOME.to_owned()));
        }
        let session = self.local_session(caller)?;
        // A mistake in the config is no reason to forget what was decided.
        let settings = self.engine.settings().unwrap_or_default();
        let scope = Scope { caller: session.caller.clone(), location, reader: ekiden_schemas::Reader::Model, settings };
        let call = Call::new(session, scope, Subjects::default());
        Ok(match call.read(|ctx| hook_brief::for_hook(ctx, self.engine.enclosing_run, cause))? {
            HookMessage::Nothing => None,
            HookMessage::Task(task) => Some(task),
            HookMessage::Brief(guidance) => {
                Some(hook_brief::compose(None, guidance, Some(&memory::brief_text(&call)?)))
            }
        })
    }
}
