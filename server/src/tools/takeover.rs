//! Taking a card over from its worker, and opening that worker's conversation.

use ekiden_core::rules::board::takeover;
use ekiden_runner::environment::{self, Variables};
use ekiden_schemas::{
    Code, TaskId,
    admin::{TakeOver, TakenOver},
    config::Approvals,
};

use super::{
    Session,
    call::{Call, Step},
};
use crate::Result;

/// Ending a worker's processes takes seconds. Its board's `teardown` may take longer.
const STOP_SECONDS: u32 = 600;

#[expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]
pub(super) fn take_over(call: &Call, asked: TakeOver) -> Result<Step<TakenOver>> {
    let id = asked.task_id;
    call.write(|ctx| takeover::stop_work(ctx, id))?;
    call.wait(Some(STOP_SECONDS), move |call, time| {
        if !call.read(|ctx| takeover::has_stopped(ctx, id))? {
            let late = || {
                Code::Conflict
                    .because(format!("The worker of {id} has not exited yet, and the card is blocked."))
                    .next("Try again.")
            };
            return if time.is_up() { Err(late()) } else { Ok(None) };
        }
        let takeover::TakenOver { claim, folder } = call.write(|ctx| takeover::claim(ctx, id))?;
        let conversation = call.read(|ctx| takeover::conversation(ctx, id))?;
        let command = conversation.zip(folder.as_ref()).and_then(|(conversation, folder)| {
            let agent = call.scope.settings.agent(&conversation.profile.agent).ok()?;
            agent.interactive(&conversation.id, folder, conversation.profile.approvals == Approvals::Allow)
        });
        Ok(Some(TakenOver { task_id: id, run_id: claim, folder, command: command.unwrap_or_default() }))
    })
}

impl Session {
    /// The variables with which a card's worker found its account, and so its conversation. They hold keys, so no tool
    /// gives them.
    pub(crate) fn worker_variables(&self, card: TaskId) -> Result<Variables> {
        self.check_is_person("opens a worker's conversation")?;
        let scope = self.scope()?;
        let Some(conversation) = self.engine.read(&scope, |ctx| takeover::conversation(ctx, card))? else {
            return Ok(Variables::new());
        };
        let agent = scope.settings.agent(&conversation.profile.agent)?;
        Ok(environment::of_agent(&agent, &scope.settings, &conversation.account))
    }
}
