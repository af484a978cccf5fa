//! `ekiden token`: the tokens of network callers.

use clap::Subcommand;
use ekiden_schemas::{
    BoardName,
    admin::{CreateToken, ListTokens, RevokeToken, TokenRole},
    text,
};

use crate::{
    Result,
    commands::{cells, console::Console, flags, table::Table},
};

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

impl Token {
    pub(super) fn run(self, boards: Vec<BoardName>, console: &mut Console) -> Result<()> {
        match self {
            Self::Create { name, role } => {
                let remark =
                    format!("This {role} token is for {}, and is shown only this once.", boards_in_words(&boards));
                console.call_and_report(&CreateToken { name, role, boards: flags::given(boards) }, |out, made| {
                    out.line(&made.token);
                    out.note(remark);
                })
            }
            Self::List => console.call_and_report(&ListTokens {}, |out, listed| {
                if listed.tokens.is_empty() {
                    return out.note("There are no tokens. `ekiden token create NAME --role ROLE` makes one.");
                }
                let mut table = Table::new(&["name", "role", "created", "boards"]);
                for token in &listed.tokens {
                    let age = cells::age(token.created_at);
                    table.row([
                        (&token.name).into(),
                        token.role.into(),
                        age.into(),
                        boards_in_words(&token.boards).into(),
                    ]);
                }
                out.table(table);
            }),
            Self::Revoke { name } => console
                .call_and_report(&RevokeToken { name: name.clone() }, |out, _| out.line(format!("Revoked {name}."))),
        }
    }
}

fn boards_in_words(boards: &[BoardName]) -> String {
    if boards.is_empty() { "every board".to_owned() } else { text::list(boards) }
}
