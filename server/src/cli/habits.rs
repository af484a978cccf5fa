//! What to do instead of subcommands and flags that ekiden does not have: Hermes's, and common guesses.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue};

/// The word before, the words that are not known after it, and the advice.
const HABITS: &[(&str, &[&str], &str)] = &[
    ("boards", &["show"], "`ekiden kanban boards list` marks the current board"),
    ("boards", &["rename"], "`ekiden kanban boards create SLUG --name NAME` renames a board"),
    ("boards", &["set-default-workdir"], "use `ekiden kanban boards create SLUG --default-workdir DIR`"),
    (
        "create",
        &["--project"],
        "each repository has its own board; run this inside it, or give --workspace worktree:PATH",
    ),
    (
        "list",
        &["--session", "--workflow-template-id", "--step-key"],
        "cards have no such field; group them with --label",
    ),
    ("kanban", &["add", "new"], "use `ekiden kanban create TITLE`"),
    ("kanban", &["done", "close"], "use `ekiden kanban complete ID`"),
    ("kanban", &["rm", "delete"], "use `ekiden kanban archive ID`, and then `archive --rm ID` to delete it"),
    ("kanban", &["swarm"], "create the whole graph with `ekiden kanban create --plan FILE`"),
    ("kanban", &["runs"], "use `ekiden runs ID`"),
    ("kanban", &["context"], "use `ekiden kanban show ID --context`"),
    ("kanban", &["attachments"], "`ekiden kanban show ID` lists a card's attachments"),
    ("kanban", &["attach-rm"], "attachments are part of a card's record, and are kept"),
    ("kanban", &["tail"], "use `ekiden kanban watch ID`"),
    ("kanban", &["reassign"], "`ekiden kanban assign ID PROFILE` also takes over a running card"),
    (
        "kanban",
        &["reclaim"],
        "a lost claim lapses by itself; to end one now, use `ekiden kanban block ID`, then `unblock`",
    ),
    ("kanban", &["schedule"], "use `ekiden kanban edit ID --start-at TIME`, or `block` to hold a card with no end"),
    (
        "kanban",
        &["promote"],
        "cards are promoted by themselves; see `ekiden kanban unblock`, `unlink` and `edit --status todo`",
    ),
    ("kanban", &["specify"], "use `ekiden kanban decompose ID`, or `edit ID --body TEXT --status todo`"),
    ("kanban", &["dispatch", "daemon"], "ready cards start at once, with no daemon; `ekiden pause` holds them"),
    ("kanban", &["diagnostics", "diag"], "use `ekiden status` and `ekiden doctor`"),
    ("kanban", &["assignees"], "use `ekiden profiles list`"),
    (
        "kanban",
        &["notify-subscribe", "notify-unsubscribe", "notify-list"],
        "notifications are `[[notify]]` tables in config.toml",
    ),
];

/// Puts the advice, if there is any, in place of clap's guess at a misspelling.
pub(super) fn advise(error: &mut clap::Error, line: &[OsString]) {
    let unknown = error.get(ContextKind::InvalidSubcommand).or_else(|| error.get(ContextKind::InvalidArg));
    let Some(unknown) = unknown.map(ToString::to_string) else { return };
    let fits =
        |before: &str, words: &[&str]| words.contains(&unknown.as_str()) && line.iter().any(|word| word == before);
    if let Some((.., advice)) = HABITS.iter().find(|(before, words, _)| fits(before, words)) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![(*advice).into()]));
    }
}
