//! What only a person grants: approvals and tokens.

use clap::Subcommand;
use ekiden_schemas::{
    BoardName,
    admin::{
        Approval, ApprovalDecision, CreateToken, DecideApproval, ForgetApproval, ListApprovals, ListTokens,
        RememberedApproval, RevokeToken, TokenRole,
    },
};

use super::{Console, Output, cells, flags, output::Tone, table::Table};
use crate::{Result, machine, text};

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

#[derive(Subcommand)]
pub(super) enum Token {
    /// Print a new token, which sees each --board that you give, or else every board
    #[command(after_help = "Examples:\n  ekiden token create ci --role worker --board shop --board docs")]
    Create {
        /// The name under which its bearer acts
        name: String,
        /// What it may do
        #[arg(long, ignore_case = true, value_parser = flags::word::<TokenRole>())]
        role: TokenRole,
    },
    /// List the tokens
    #[command(alias = "ls")]
    List,
    /// Revoke a token, and end its open connections
    Revoke {
        /// The token's name
        name: String,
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
                    console.answer(&ForgetApproval { id }, |out, _| out.line(format!("Forgot answer {id}.")))
                });
            }
            Self::List => {
                return console.answer(&ListApprovals {}, |out, waiting| {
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
            console.answer(&DecideApproval { approval_id, decision, always }, |out, _| out.line(said))
        })
    }
}

/// The action is never cut, since a person is about to allow all of it.
pub(super) fn show_approval(out: &mut Output, approval: &Approval) {
    let Approval { approval_id: id, run_id, profile, board, .. } = approval;
    let card = cells::optional(approval.task_id.map(|card| format!(", on {card}")));
    let asker = format!("{id}  {profile} (run {run_id}{card}, board {board}) asks for:");
    out.styled(&[(Tone::Warn, "approval  "), (Tone::Plain, &asker)]);
    out.indented(10, &approval.action);
    if let Some(folder) = &approval.folder {
        out.indented(10, &format!("in {}", folder.display()));
    }
    let left = text::span(approval.expires_at.since(machine::now()));
    out.styled(&[(
        Tone::Faint,
        &format!("{:10}ekiden approvals allow {id}  (with --always, or deny; denied in {left})", ""),
    )]);
}

impl Token {
    pub(super) fn run(self, boards: Vec<BoardName>, console: &mut Console) -> Result<()> {
        match self {
            Self::Create { name, role } => {
                let remark = format!("This {role} token is for {}, and is shown only this once.", reach(&boards));
                console.answer(&CreateToken { name, role, boards: flags::given(boards) }, |out, made| {
                    out.line(&made.token);
                    out.note(remark);
                })
            }
            Self::List => console.answer(&ListTokens {}, |out, listed| {
                if listed.tokens.is_empty() {
                    return out.note("There are no tokens. `ekiden token create NAME --role ROLE` makes one.");
                }
                let mut table = Table::new(&["name", "role", "created", "boards"]);
                for token in &listed.tokens {
                    let age = cells::age(token.created_at);
                    table.row([(&token.name).into(), token.role.into(), age.into(), reach(&token.boards).into()]);
                }
                out.table(table);
            }),
            Self::Revoke { name } => {
                console.answer(&RevokeToken { name: name.clone() }, |out, _| out.line(format!("Revoked {name}.")))
            }
        }
    }
}

fn reach(boards: &[BoardName]) -> String {
    if boards.is_empty() { "every board".to_owned() } else { text::list(boards) }
}
