//! Handing work to fresh agents, and waiting for what they report.

use clap::Args;
use ekiden_schemas::{
    DelegationId,
    delegation::{self, AskStatus, ChildOptions, ChildResult, ChildTask, Control, ControlAction, Delegation, Role},
    run::RunStatus,
};

use super::{
    approval, cells,
    console::Console,
    flags,
    output::{Output, Tone},
    progress::Progress,
    table::Cell,
};
use crate::Result;

const EXAMPLES: &str = "\
The exit code is 1 unless every child completed. Ctrl-C stops the waiting, and not the work.

Examples:
  ekiden delegate 'Find out why the cart test is flaky' --profile research
  ekiden delegate --task 'Review src/api' --task 'Review src/db' --profile reviewer
  ekiden delegate --follow-up d_1a2b3c4d 'Look at the migrations too'";

/// Hand a goal to a fresh agent, or several goals to several, and wait for the results
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Delegate {
    /// What the child is to do
    #[arg(required_unless_present = "tasks")]
    goal: Vec<String>,
    /// The goal of one of several children that work at once; repeat it
    #[arg(long = "task", value_name = "GOAL", conflicts_with = "goal")]
    tasks: Vec<String>,
    /// All that a child must know: paths, errors, constraints
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    /// The role or agent that does the work
    #[arg(long)]
    profile: Option<String>,
    /// The model, instead of the profile's
    #[arg(long)]
    model: Option<String>,
    /// Whether a child may delegate in turn
    #[arg(long, ignore_case = true, value_parser = flags::word::<Role>())]
    role: Option<Role>,
    /// Where a child works: dir:PATH, worktree or scratch [default: this folder]
    #[arg(long, value_name = "KIND")]
    workspace: Option<String>,
    /// The most tool calls that a child may make
    #[arg(long, value_name = "N")]
    max_iterations: Option<u32>,
    /// End a child after this long, such as 90 or 10m
    #[arg(long, value_name = "SPAN", value_parser = flags::seconds)]
    timeout: Option<u32>,
    /// A JSON Schema that each summary must fit
    #[arg(long, value_name = "JSON", value_parser = flags::object)]
    output_schema: Option<serde_json::Map<String, serde_json::Value>>,
    /// Repeating a key gives the first call's delegation
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Send the words as a follow-up to this delegation's children instead
    #[arg(long, value_name = "ID")]
    #[arg(conflicts_with_all = ["tasks", "context", "profile", "model", "role", "workspace"])]
    #[arg(conflicts_with_all = ["max_iterations", "timeout", "output_schema", "idempotency_key"])]
    follow_up: Option<DelegationId>,
    /// Return at once
    #[arg(long)]
    no_wait: bool,
}

impl Delegate {
    pub(crate) fn run(self, console: &mut Console) -> Result<()> {
        let goal = flags::sentence(&self.goal);
        let waits = !self.no_wait;
        if let Some(delegation_id) = self.follow_up {
            let message = Control { delegation_id, action: ControlAction::Message, task_index: None, text: goal };
            let mut delegation = console.call(&message)?;
            if waits {
                delegation = wait(console, delegation)?;
            }
            report(console, &delegation);
            return Ok(());
        }
        let Self {
            tasks,
            context,
            profile,
            model,
            role,
            workspace,
            max_iterations,
            timeout,
            output_schema,
            idempotency_key,
            ..
        } = self;
        let task = |goal| ChildTask { goal, context: context.clone(), options: ChildOptions::default() };
        let mut delegated = spawn(
            console,
            &delegation::Delegate {
                tasks: flags::given(tasks.into_iter().map(task).collect()),
                context: context.clone().filter(|_| goal.is_some()),
                goal,
                options: ChildOptions {
                    profile,
                    model,
                    role,
                    workspace,
                    max_iterations,
                    timeout_seconds: timeout,
                    output_schema,
                },
                idempotency_key,
                wait_seconds: Some(0),
                ..delegation::Delegate::default()
            },
        )?;
        if waits {
            delegated.delegation = wait(console, delegated.delegation)?;
        }
        console.out.report(&delegated, |out| show(out, &delegated.delegation));
        Ok(())
    }
}

pub(crate) fn spawn(console: &mut Console, asked: &delegation::Delegate) -> Result<delegation::Delegated> {
    match console.call(asked)? {
        delegation::DelegateReply::Spawned(delegated) => Ok(delegated),
        _ => Err(ekiden_schemas::Code::Internal.because("No delegation came for a goal.")),
    }
}

pub(crate) fn report(console: &mut Console, delegation: &Delegation) {
    console.out.report(delegation, |out| show(out, delegation));
}

pub(crate) fn status(console: &mut Console, id: DelegationId, seconds: u32) -> Result<Delegation> {
    let asked = AskStatus { delegation_id: Some(id), wait_seconds: Some(seconds), ..AskStatus::default() };
    match console.call(&asked)? {
        delegation::StatusReply::One(delegation) => Ok(delegation),
        delegation::StatusReply::Recent(_) => Err(ekiden_schemas::Code::Internal.because("A list came for one id.")),
    }
}

/// Waits until every child has ended, and makes the command fail unless all completed.
pub(crate) fn wait(console: &mut Console, mut delegation: Delegation) -> Result<Delegation> {
    let id = delegation.delegation_id;
    if console.out.shows_progress() {
        console.out.note(format!("Ctrl-C stops only the waiting. `ekiden cancel {id}` ends the work."));
    }
    if !console.out.shows_progress() {
        for child in &delegation.results {
            child.waiting.iter().for_each(|why| console.out.note(format!("Run {} waits. {why}", child.run_id)));
        }
    }
    let progress = Progress::start(console.out, "");
    while delegation.status == delegation::Progress::Running {
        progress.say(&activity(&delegation));
        delegation = status(console, id, progress.wait_seconds())?;
    }
    if delegation.results.iter().any(|child| child.status != RunStatus::Completed || child.schema_valid == Some(false))
    {
        console.out.fail();
    }
    Ok(delegation)
}

fn activity(delegation: &Delegation) -> String {
    let doing = |child: &ChildResult| {
        let asking =
            child.approvals.first().map(|asked| format!("needs `ekiden approvals allow {}`", asked.approval_id));
        let doing = asking.or_else(|| child.waiting.clone()).or_else(|| child.last_action.clone());
        format!("{} {}: {}", child.profile, child.run_id, doing.unwrap_or_else(|| child.status.to_string()))
    };
    let open: Vec<_> = delegation.results.iter().filter(|child| child.status.is_open()).map(doing).collect();
    let all = delegation.results.len();
    format!("{} of {all} ended · {}", all - open.len(), open.join(" · "))
}

pub(crate) fn show(out: &mut Output, delegation: &Delegation) {
    let id = delegation.delegation_id;
    out.styled(&[(Tone::Strong, &id.to_string()), (Tone::Plain, &format!("  {}", delegation.status))]);
    for child in &delegation.results {
        let Cell { tone, text: status } = cells::run_status(child.status);
        let facts = [format!("run {}", child.run_id), child.profile.clone(), cells::duration(child.duration_seconds)];
        let facts = format!("  {}  {}", facts.join("  "), cells::cost(child.usage));
        out.line("");
        out.styled(&[(tone, &status), (Tone::Faint, facts.trim_end())]);
        let why = child.exit_reason.as_ref().filter(|_| child.status != RunStatus::Completed);
        [why, child.waiting.as_ref(), child.summary.as_ref()]
            .into_iter()
            .flatten()
            .for_each(|text| out.indented(2, text));
        let denied = child.denied.iter().map(|denial| format!("denied: {} ({})", denial.action, denial.reason));
        let branch = child.branch.iter().map(|branch| format!("branch: {branch}"));
        let folder = child.workspace.iter().map(|folder| format!("folder: {}", folder.display()));
        let misfits = child.schema_errors.iter().map(|error| format!("does not fit the schema: {error}"));
        misfits
            .chain(denied)
            .chain(branch)
            .chain(folder)
            .for_each(|fact| out.styled(&[(Tone::Plain, "  "), (Tone::Faint, &fact)]));
        child.approvals.iter().for_each(|approval| approval::show_approval(out, approval));
    }
    if delegation.status == delegation::Progress::Running {
        out.note(format!("`ekiden runs {id} --wait` waits for the results."));
    }
}
