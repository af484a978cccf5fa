//! Decides an agent's tool call, for the pre-tool hook and for ACP's permission requests alike.

use std::{
    io::Read,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, SystemTime},
};

use ekiden_adapters::agents::{Action, HookEvent, Preset, Vendor, Verdict};
use ekiden_schemas::{
    Code, Home, Reader, Refusal, RunId,
    config::{Approvals, Toolset},
    protocol::{Order, Permissions, Question, Reading, Report},
    run::Denial,
};

use crate::{
    Link, Result,
    confinement::{self, Limits},
    home, link,
    policy::{self, Decision, Policy},
    rollout, saves,
};
use ekiden_adapters::sandbox::follow_links;

/// A hook's input holds whole files that are about to be written.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// A supervisor ends its agent within milliseconds, unless it is itself stopped.
const MAX_WAIT_FOR_END: Duration = Duration::from_secs(3);

/// The run whose agent makes the calls.
pub struct CallingRun {
    pub home: Home,
    pub id: RunId,
    pub link: Arc<dyn Link>,
}

/// The hook that Claude Code, Codex and Hermes run before each tool call of a run, and after one or after a model
/// request. Gives what to print. Every failure before a call is an answer, and a denial.
pub fn pre_tool_hook(vendor: Vendor, input: impl Read, find_run: impl FnOnce() -> Result<CallingRun>) -> String {
    let answer = AssertUnwindSafe(|| {
        let mut bytes = Vec::new();
        let read = input.take(MAX_INPUT_BYTES).read_to_end(&mut bytes).map_err(serde_json::Error::io);
        let event = read.and_then(|_| vendor.event(&bytes));
        let event =
            event.map_err(|error| Code::Invalid.because(format!("The hook's input could not be read: {error}.")))?;
        let nothing = || "{}".to_owned();
        match event {
            HookEvent::BeforeTool(action) => find_run()?.answer_hook(vendor, &action),
            // There is nothing to deny after the fact, and what fails here is made up for when the turn ends.
            HookEvent::AfterTool { name } => {
                let news = find_run().and_then(|run| link::take_news(&*run.link)).ok().flatten();
                Ok(news.map_or_else(nothing, |news| Vendor::answer_with_news(&name, &news)))
            }
            HookEvent::AfterRequest(request) => {
                find_run().and_then(|run| run.report_use(request.into())).ok();
                Ok(nothing())
            }
        }
    });
    let answer = catch_unwind(answer).unwrap_or_else(|_| Err(Refusal::after_panic()));
    answer.unwrap_or_else(|refusal| vendor.answer(&Verdict::Deny(refusal.words(Reader::Model))))
}

impl CallingRun {
    fn answer_hook(&self, vendor: Vendor, action: &Action) -> Result<String> {
        rollout::report(&self.home, self.id, &*self.link)?;
        if let Order::Deny { reason } = self.link.report(Report::ToolCalled { action: action.to_string() })? {
            self.report_use(Reading::default())?;
            return Ok(vendor.answer(&Verdict::Deny(reason)));
        }
        let permissions = self.permissions()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Code::Unavailable.because(format!("The hook cannot start: {error}.")))?;
        let verdict = runtime.block_on(self.judge(action, &permissions, vendor.max_approval_wait()))?;
        if verdict != Verdict::Allow || !permissions.is_confined {
            return Ok(vendor.answer(&verdict));
        }
        vendor
            .answer_confined(action, &confinement::wrappers(&self.home, self.id))
            .or_else(|reason| self.deny(action, reason).map(|verdict| vendor.answer(&verdict)))
    }

    /// If the run is being ended, this holds the agent up until it is, since any answer would cause one more request.
    fn report_use(&self, reading: Reading) -> Result<()> {
        if let Order::Stop { .. } = self.link.report(Report::Used(reading))? {
            std::thread::sleep(MAX_WAIT_FOR_END);
        }
        Ok(())
    }

    /// Decides a call that has been reported, waiting for a person for as long as the engine does.
    pub(crate) async fn permit(&self, action: &Action) -> Verdict {
        let judged = async { self.judge(action, &self.permissions()?, Duration::MAX).await };
        judged.await.unwrap_or_else(|refusal| Verdict::Deny(refusal.words(Reader::Model)))
    }

    fn permissions(&self) -> Result<Permissions> {
        match self.link.report(Report::JudgingCall)? {
            Order::JudgeBy(permissions) => Ok(permissions),
            Order::Deny { reason } => Err(Code::Superseded.because(reason)),
            other => Err(link::unexpected(&other)),
        }
    }

    async fn judge(&self, action: &Action, permissions: &Permissions, max_wait: Duration) -> Result<Verdict> {
        let verdict = self.decide_or_ask(action, permissions, max_wait).await?;
        let may_write = matches!(action, Action::Edit(_) | Action::Shell { .. })
            && (permissions.toolsets.contains(&Toolset::Edit) || !permissions.is_confined);
        // The call goes ahead without it, since it may be the one that frees the disk.
        if verdict == Verdict::Allow
            && may_write
            && let Err(refusal) = saves::keep_later_versions(&self.home, self.id, &permissions.workspace)
        {
            tracing::warn!(%refusal, "the newest work in the user's folder is not saved");
        }
        Ok(verdict)
    }

    async fn decide_or_ask(&self, action: &Action, permissions: &Permissions, max_wait: Duration) -> Result<Verdict> {
        // Hermes's file tools go through its shell, so the kernel would refuse them whatever a person said.
        let is_final = permissions.is_confined
            && permissions.agent.parse() == Ok(Preset::Hermes)
            && matches!(action, Action::Read(_) | Action::Edit(_));
        match self.decide(action, permissions)? {
            Decision::Allow => Ok(Verdict::Allow),
            Decision::Unknown(_) if permissions.approvals == Approvals::Ask && !is_final => {
                let folder = match action {
                    Action::Shell { folder: Some(named), .. } => permissions.work_folder.join(named),
                    _ => permissions.work_folder.clone(),
                };
                let seconds = u32::try_from(max_wait.as_secs()).unwrap_or(u32::MAX);
                match self.link.ask(Question::NeedsApproval { action: action.in_full(), folder, seconds }).await? {
                    Order::GoOn => Ok(Verdict::Allow),
                    Order::Deny { reason } => self.deny(action, reason),
                    other => Err(link::unexpected(&other)),
                }
            }
            Decision::Deny(reason) | Decision::Unknown(reason) => self.deny(action, reason),
        }
    }

    fn decide(&self, action: &Action, permissions: &Permissions) -> Result<Decision> {
        let is_judged = permissions.approvals != Approvals::Allow;
        let is_users_folder = is_judged && !home::has_workspace(&self.home, &permissions.workspace);
        let limits = if is_judged { Limits::load(&self.home, self.id)? } else { Limits::default() };
        let (uncommitted, listed_at) = if is_users_folder {
            confinement::load_users_work_list(&self.home, self.id)?
        } else {
            (Vec::new(), SystemTime::UNIX_EPOCH)
        };
        let user_home = std::env::home_dir();
        let policy = Policy {
            approvals: permissions.approvals,
            toolsets: &permissions.toolsets,
            workspace: &permissions.workspace,
            work_folder: &permissions.work_folder,
            is_users_folder,
            uncommitted: &uncommitted,
            sandbox: &limits.sandbox,
            lacks_covers: limits.lacks_covers,
            is_confined: permissions.is_confined,
            user_home: user_home.as_deref(),
            allowed_checks: &permissions.allowed_checks,
            resolve: &follow_links,
            was_there: &|path| {
                let made = path.symlink_metadata().and_then(|found| found.created().or_else(|_| found.modified()));
                made.is_ok_and(|made| made <= listed_at)
            },
        };
        Ok(policy::decide(action, &policy))
    }

    fn deny(&self, action: &Action, reason: String) -> Result<Verdict> {
        let denial = Denial { action: action.to_string(), reason: reason.clone() };
        self.link.report(Report::CallDenied(denial)).map(|_| Verdict::Deny(reason))
    }
}
