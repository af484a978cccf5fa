//! Local git: a fixed list of subcommands, without the options that run programs or write elsewhere.

use ekiden_schemas::config::Toolset;

use super::{
    Judgement,
    commands::{Site, find_option, operands, without},
    gravest,
    paths::Access,
    shell::Word,
    unknown,
};

const READING: &[&str] = &[
    "blame",
    "cat-file",
    "check-ignore",
    "describe",
    "diff",
    "diff-tree",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "show-ref",
    "status",
];

const CHANGING: &[&str] = &[
    "add",
    "apply",
    "branch",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "mv",
    "rebase",
    "reset",
    "restore",
    "revert",
    "rm",
    "stash",
    "switch",
];

const NEVER: &[&str] = &["--output", "--ext-diff", "--no-index", "--strategy", "--help"];

pub(super) fn judge(arguments: &[Word], site: Site<'_>) -> Judgement {
    let arguments = &arguments[arguments.iter().take_while(|word| word.text == "--no-pager").count()..];
    match arguments {
        [option, folder, rest @ ..] if option.text == "-C" => subcommand(rest, site.inside(&site.enter(folder)?)),
        _ => subcommand(arguments, site),
    }
}

fn subcommand(arguments: &[Word], site: Site<'_>) -> Judgement {
    let Some((name, arguments)) = arguments.split_first() else { return Ok(()) };
    let name = name.text.as_str();
    let operands = operands(arguments);
    let first = operands.first().map(|word| word.text.as_str());
    let reads = match (name, first) {
        ("--version" | "branch" | "remote" | "tag" | "reflog", None)
        | ("stash" | "worktree", Some("list"))
        | ("stash" | "reflog", Some("show")) => true,
        _ if READING.contains(&name) => true,
        _ if CHANGING.contains(&name) => false,
        _ => return unknown(format!("`git {name}` is not among the local git commands that are known to be safe.")),
    };
    // Nothing may delete or move a branch but the run's own.
    let barred: &[&str] = match name {
        "apply" => &["--unsafe-paths", "--directory", "--build-fake-ancestor"],
        "branch" => &[
            "-d",
            "-D",
            "-m",
            "-M",
            "-C",
            "-f",
            "-u",
            "--delete",
            "--move",
            "--copy",
            "--force",
            "--set-upstream-to",
            "--unset-upstream",
            "--edit-description",
        ],
        "checkout" => &["-B", "--ignore-other-worktrees"],
        "switch" => &["-C", "--force-create", "--ignore-other-worktrees"],
        "grep" => &["-O", "--open-files-in-pager"],
        "merge" => &["-s"],
        "rebase" => &["-x", "-i", "-s", "--exec", "--interactive", "--edit-todo", "--update-refs"],
        "stash" => &["branch"],
        _ => &[],
    };
    let other_branch = match (name, first) {
        ("checkout" | "switch", Some(first)) if names_another_branch(name, first, arguments) => {
            unknown("Switching to another branch needs approval. To bring back a file, put `--` before its name.")
        }
        ("rebase", _) if operands.len() > 1 + usize::from(arguments.iter().any(|word| word.text == "--onto")) => {
            unknown("Rebasing another branch needs approval. Leave its name out to rebase your own.")
        }
        _ => Ok(()),
    };
    let program = format!("git {name}");
    let place =
        if reads { Ok(()) } else { site.bounds.policy.require(Toolset::Edit).and(site.bounds.within(site.folder)) };
    // Given a path outside the repository, `git diff` compares any two folders.
    let compared = operands.iter().copied().filter(|path| name == "diff" && path.text != ".");
    gravest([
        place,
        other_branch,
        without(&program, arguments, NEVER),
        without(&program, arguments, barred),
        site.read_arguments(&without_messages(name, arguments), Access::Read),
        site.touch(compared, Access::Search),
    ])
}

/// Whether a `checkout` or `switch` goes to a branch that it does not make.
fn names_another_branch(subcommand: &str, first: &str, arguments: &[Word]) -> bool {
    let names_files = arguments.iter().rev().skip(1).any(|word| word.text == "--")
        || first == "."
        || find_option(arguments, &["--ours", "--theirs"]).is_some();
    let makes_one = find_option(arguments, &["-b", "-c", "--create"]).is_some();
    !makes_one && (subcommand == "switch" || !names_files)
}

/// A commit's message is text, whatever it looks like.
fn without_messages(name: &str, arguments: &[Word]) -> Vec<Word> {
    let is_message =
        |index: usize| name == "commit" && index > 0 && matches!(&*arguments[index - 1].text, "-m" | "-am" | "-qm");
    arguments.iter().enumerate().filter(|(index, _)| !is_message(*index)).map(|(_, word)| word.clone()).collect()
}
