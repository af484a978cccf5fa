//! `ekiden approvals`: answering what agents ask permission for.

use clap::Subcommand;
use ekiden_schemas::admin::{ApprovalDecision, DecideApproval, ForgetApproval, ListApprovals, RememberedApproval};

use crate::{
    Result,
    commands::{approval::show_approval, console::Console, output::Tone},
};

#[derive(Subcommand, Default)]
pub(super) enum Approvals {
    /// List the requests that wait, and the answers that are remembered (the default)
    #[default]
    #[command(alias = "ls")]
    List,
    /// Let the agent go ahead
    Allow {
        /// The requests' numbers
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
        /// Also allow the same action on this board from now on, unasked
        #[arg(long)]
        always: bool,
    },
    /// Ask again about what was allowed with --always
    Forget {
        /// The remembered answers' numbers
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
    },
    /// Refuse the agent
    Deny {
        /// The requests' numbers
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
    },
}

impl Approvals {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let (ids, decision, always, done) = match self {
            Self::Allow { ids, always: true } => (ids, ApprovalDecision::Allow, Some(true), "Allowed and remembered"),
            Self::Allow { ids, .. } => (ids, ApprovalDecision::Allow, None, "Allowed"),
            Self::Deny { ids } => (ids, ApprovalDecision::Deny, None, "Denied"),
            Self::Forget { ids } => {
                return console.each(ids, |console, id| {
                    console.call_and_report(&ForgetApproval { id }, |out, _| out.line(format!("Forgot answer {id}.")))
                });
            }
            Self::List => {
                return console.call_and_report(&ListApprovals {}, |out, waiting| {
                    waiting.approvals.iter().for_each(|approval| show_approval(out, approval));
                    if waiting.approvals.is_empty() {
                        out.note("No agent is waiting for permission.");
                    }
                    for RememberedApproval { id, board, action } in &waiting.remembered {
                        out.styled(&[
                            (Tone::Good, "always    "),
                            (Tone::Faint, &format!("on {board}, until `ekiden approvals forget {id}`:")),
                        ]);
                        out.indented(10, action);
                    }
                });
            }
        };
        console.each(ids, |console, approval_id| {
            let said = format!("{done} request {approval_id}.");
            console.call_and_report(&DecideApproval { approval_id, decision, always }, |out, _| out.line(said))
        })
    }
}
