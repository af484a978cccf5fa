//! Parsing a command's words, with hints for the subcommands and flags that Hermes has or people guess.

use std::ffi::OsString;

use clap::{
    Parser,
    error::{ContextKind, ContextValue},
};

/// What to do in place of words that ekiden does not have.
struct Hint {
    /// The subcommand after which they were typed.
    after: &'static str,
    unknown: &'static [&'static str],
    advice: &'static str,
}

const HINTS: &[Hint] = &[
    Hint { after: "boards", unknown: &["show"], advice: "`ekiden kanban boards list` marks the current board" },
    Hint {
        after: "boards",
        unknown: &["rename"],
        advice: "`ekiden kanban boards create SLUG --name NAME` renames a board",
    },
    Hint {
        after: "boards",
        unknown: &["set-default-workdir"],
        advice: "use `ekiden kanban boards create SLUG --default-workdir DIR`",
    },
    Hint {
        after: "create",
        unknown: &["--project"],
        advice: "each repository has its own board; run this inside it, or give --workspace worktree:PATH",
    },
    Hint {
        after: "list",
        unknown: &["--session", "--workflow-template-id", "--step-key"],
        advice: "cards have no such field; group them with --label",
    },
    Hint { after: "kanban", unknown: &["add", "new"], advice: "use `ekiden kanban create TITLE`" },
    Hint { after: "kanban", unknown: &["done", "close"], advice: "use `ekiden kanban complete ID`" },
    Hint {
        after: "kanban",
        unknown: &["rm", "delete"],
        advice: "use `ekiden kanban archive ID`, and then `archive --rm ID` to delete it",
    },
    Hint {
        after: "kanban",
        unknown: &["swarm"],
        advice: "create the whole graph with `ekiden kanban create --plan FILE`",
    },
    Hint { after: "kanban", unknown: &["runs"], advice: "use `ekiden runs ID`" },
    Hint { after: "kanban", unknown: &["context"], advice: "use `ekiden kanban show ID --context`" },
    Hint { after: "kanban", unknown: &["attachments"], advice: "`ekiden kanban show ID` lists a card's attachments" },
    Hint { after: "kanban", unknown: &["attach-rm"], advice: "attachments are part of a card's record, and are kept" },
    Hint { after: "kanban", unknown: &["tail"], advice: "use `ekiden kanban watch ID`" },
    Hint {
        after: "kanban",
        unknown: &["reassign"],
        advice: "`ekiden kanban assign ID PROFILE` also takes over a running card",
    },
    Hint {
        after: "kanban",
        unknown: &["reclaim"],
        advice: "a lost claim lapses by itself; to end one now, use `ekiden kanban block ID`, then `unblock`",
    },
    Hint {
        after: "kanban",
        unknown: &["schedule"],
        advice: "use `ekiden kanban edit ID --start-at TIME`, or `block` to hold a card with no end",
    },
    Hint {
        after: "kanban",
        unknown: &["promote"],
        advice: "cards are promoted by themselves; see `ekiden kanban unblock`, `unlink` and `edit --status todo`",
    },
    Hint {
        after: "kanban",
        unknown: &["specify"],
        advice: "use `ekiden kanban decompose ID`, or `edit ID --body TEXT --status todo`",
    },
    Hint {
        after: "kanban",
        unknown: &["dispatch", "daemon"],
        advice: "ready cards start at once, with no daemon; `ekiden pause` holds them",
    },
    Hint { after: "kanban", unknown: &["diagnostics", "diag"], advice: "use `ekiden status` and `ekiden doctor`" },
    Hint { after: "kanban", unknown: &["assignees"], advice: "use `ekiden profiles list`" },
    Hint {
        after: "kanban",
        unknown: &["notify-subscribe", "notify-unsubscribe", "notify-list"],
        advice: "notifications are `[[notify]]` tables in config.toml",
    },
];

/// Only the command that is named is built, which saves each process time and memory. Help needs them all.
pub(crate) fn parse<P: Parser>(words: &[OsString]) -> Result<P, clap::Error> {
    let parsed = P::try_parse_from(words).or_else(|_| {
        let mut whole = P::command();
        whole.build();
        P::from_arg_matches(&whole.try_get_matches_from(words)?)
    });
    parsed.map_err(|error| with_hint(error, words))
}

/// Puts a hint, if there is one, in place of clap's guess at a misspelling.
fn with_hint(mut error: clap::Error, words: &[OsString]) -> clap::Error {
    let unknown = error.get(ContextKind::InvalidSubcommand).or_else(|| error.get(ContextKind::InvalidArg));
    let Some(unknown) = unknown.map(ToString::to_string) else { return error };
    let applies =
        |hint: &&Hint| hint.unknown.contains(&unknown.as_str()) && words.iter().any(|word| word == hint.after);
    if let Some(hint) = HINTS.iter().find(applies) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.advice.into()]));
    }
    error
}
