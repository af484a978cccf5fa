//! In a folder that ekiden did not make: the commands that would discard the user's work, or change their branches,
//! stash or git config.
//!
//! The kernel cannot tell these from an edit or a commit, so they are known by their text. That stops what a careless
//! agent types. For the rest, there is the save that was made before the agent started.

use std::path::{Path, PathBuf};

use super::{
    Judgement,
    commands::{find_option, operands},
    gravest,
    paths::{Bounds, matcher},
    shell::{self, Word},
    unknown, users_keys,
};

/// Words that only lead up to the real program.
const LEAD_INS: &[&str] = &[
    "!", "{", "command", "do", "elif", "else", "env", "exec", "if", "nice", "nohup", "then", "time", "timeout",
    "while", "xargs",
];

/// Git's own options that take the next word as their value.
const VALUED: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

const MAX_SHELLS: u8 = 3;

/// Judges a line that starts in `folder`.
pub(super) fn judge(line: &str, folder: &Path, bounds: &Bounds<'_>) -> Judgement {
    judge_within(line, Some(folder.to_owned()), bounds, MAX_SHELLS)
}

/// `folder` is none while the line is in a temporary folder.
fn judge_within(line: &str, mut folder: Option<PathBuf>, bounds: &Bounds<'_>, shells: u8) -> Judgement {
    let mut judgements = Vec::new();
    for command in shell::skim(line) {
        let is_lead_in = |word: &&Word| {
            let text = word.text.as_str();
            LEAD_INS.contains(&text)
                || text.contains('=')
                || text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        };
        let words = &command.words[command.words.iter().take_while(is_lead_in).count()..];
        let Some((program, arguments)) = words.split_first() else { continue };
        judgements.push(match (program.text.rsplit('/').next().unwrap_or_default(), &folder) {
            ("cd" | "pushd", _) => {
                folder =
                    operands(arguments).first().map_or(folder.clone(), |to| entered(folder.as_deref(), to, bounds));
                Ok(())
            }
            ("sh" | "bash" | "zsh" | "eval", _) if shells > 0 => {
                let inner = operands(arguments).iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
                judge_within(&inner, folder.clone(), bounds, shells - 1)
            }
            ("git", _) => git(arguments, folder.clone(), bounds),
            ("rm" | "unlink" | "shred", Some(folder)) => {
                gravest(operands(arguments).into_iter().map(|word| removal(word, folder, bounds)))
            }
            (name, Some(folder)) => users_keys::command(name, arguments, folder, bounds),
            _ => Ok(()),
        });
        if let Some(folder) = &folder {
            judgements.extend(command.writes.iter().map(|word| users_keys::file_use(word, folder, bounds)));
            let places = command.writes.iter().filter_map(|word| bounds.locate(folder, Path::new(&word.text)).ok());
            judgements.extend(
                places.filter(|place| place.starts_with(bounds.workspace())).map(|place| bounds.editable(&place)),
            );
        }
    }
    gravest(judgements)
}

fn entered(from: Option<&Path>, to: &Word, bounds: &Bounds<'_>) -> Option<PathBuf> {
    let is_temporary = ["$TMPDIR", "${TMPDIR", "$(mktemp"].iter().any(|start| to.text.starts_with(start));
    match from {
        _ if is_temporary => None,
        // Any other variable may lead back.
        _ if to.text.contains('$') => Some(bounds.workspace().to_owned()),
        None if !to.text.starts_with(['/', '~']) => None,
        _ => bounds.locate(from.unwrap_or(Path::new("/")), Path::new(&to.text)).ok(),
    }
}

fn removal(word: &Word, folder: &Path, bounds: &Bounds<'_>) -> Judgement {
    let Ok(place) = bounds.locate_entry(folder, Path::new(&word.text)) else { return Ok(()) };
    if !word.glob {
        return deletion(&place, bounds);
    }
    let Some(matcher) = matcher(&place) else { return Ok(()) };
    let theirs = bounds.policy.uncommitted;
    let named = theirs.iter().flat_map(|path| path.ancestors()).find(|path| matcher.is_match(path));
    // Within a folder of the user's, nothing here says which files a glob would match.
    let around = || theirs.iter().find(|folder| place.starts_with(folder)).map(PathBuf::as_path);
    named.or_else(around).map_or(Ok(()), |path| deletion(path, bounds))
}

/// Judges the removal of a file or a folder.
pub(super) fn deletion(place: &Path, bounds: &Bounds<'_>) -> Judgement {
    // A file within an untracked folder may be the agent's own.
    let is_lost =
        |work: &PathBuf| work.starts_with(place) || (place.starts_with(work) && (bounds.policy.was_there)(place));
    let holds_work = bounds.policy.uncommitted.iter().any(is_lost);
    let is_everything = bounds.workspace().starts_with(place) || place == bounds.workspace().join(".git");
    if holds_work || is_everything {
        return unknown(format!(
            "{} holds work that the user has not committed. Leave it where it is.",
            place.display()
        ));
    }
    Ok(())
}

fn git(mut arguments: &[Word], mut folder: Option<PathBuf>, bounds: &Bounds<'_>) -> Judgement {
    while let [option, rest @ ..] = arguments
        && option.text.starts_with('-')
    {
        if let ("-C", Some(to)) = (option.text.as_str(), rest.first()) {
            folder = entered(folder.as_deref(), to, bounds);
        }
        arguments = rest.get(usize::from(VALUED.contains(&option.text.as_str()))..).unwrap_or_default();
    }
    let is_theirs =
        folder.is_some_and(|folder| folder.starts_with(bounds.workspace()) || bounds.workspace().starts_with(&folder));
    let Some((name, arguments)) = arguments.split_first().filter(|_| is_theirs) else { return Ok(()) };
    let Some(harm) = harm(&name.text, arguments, bounds) else { return Ok(()) };
    unknown(format!(
        "This is the user's own folder, where `git {}` could {harm}. Undo your own edits by editing, and compare with \
         `git diff` and `git show`.",
        name.text
    ))
}

fn harm(subcommand: &str, arguments: &[Word], bounds: &Bounds<'_>) -> Option<&'static str> {
    const DISCARD: &str = "discard their uncommitted work";
    const REWRITE: &str = "move or delete their branches";
    let has = |options: &[&str]| find_option(arguments, options).is_some();
    let operands: Vec<_> = operands(arguments).into_iter().map(|word| word.text.as_str()).collect();
    let first = operands.first().copied();
    let (harm, is_harmful) = match subcommand {
        "checkout" | "switch" => {
            let only_branches_off = has(&["-b", "-c", "--create"]) && operands.len() == 1;
            (
                "discard their uncommitted work or change their branch",
                !only_branches_off || has(&["-f", "--force", "--discard-changes"]),
            )
        }
        "restore" => (DISCARD, !has(&["-S", "--staged"]) || has(&["-W", "--worktree"])),
        "reset" if has(&["--hard", "--merge", "--keep"]) => (DISCARD, true),
        "reset" => {
            let names_paths = operands.len() > 1 || arguments.iter().any(|word| word.text == "--");
            let is_commit = |word: &str| word != "HEAD" && !(bounds.policy.was_there)(&bounds.workspace().join(word));
            (REWRITE, !names_paths && first.is_some_and(is_commit))
        }
        "clean" => (DISCARD, !has(&["-n", "--dry-run"])),
        "rm" => (DISCARD, has(&["-f", "--force"]) && !has(&["--cached"])),
        "apply" => (DISCARD, has(&["-R", "--reverse"]) && !has(&["--check"])),
        "merge" | "cherry-pick" | "revert" | "am" => (DISCARD, has(&["--abort", "--skip"])),
        "submodule" => (DISCARD, first == Some("deinit") || has(&["-f", "--force"])),
        "read-tree" | "checkout-index" => (DISCARD, true),
        "stash" => {
            ("take their work into the stash, or lose what they keep there", !matches!(first, Some("list" | "show")))
        }
        "commit" => (REWRITE, arguments.iter().any(|word| word.text == "--amend")),
        "pull" => (REWRITE, has(&["-r", "--rebase"])),
        "branch" | "tag" => (
            REWRITE,
            has(&["-d", "-D", "-f", "-m", "-M", "-C", "--delete", "--force", "--move"])
                && (subcommand == "branch" || !has(&["-m"])),
        ),
        "push" | "fetch" => (
            REWRITE,
            first == Some(".") || operands.iter().any(|word| subcommand == "fetch" && word.contains(":refs/heads/")),
        ),
        "reflog" => (REWRITE, matches!(first, Some("expire" | "delete" | "drop"))),
        "worktree" => (REWRITE, first != Some("list")),
        "symbolic-ref" => (REWRITE, operands.len() > 1),
        "rebase" | "update-ref" | "filter-branch" | "filter-repo" | "gc" | "prune" | "bisect" => (REWRITE, true),
        "config" => {
            let reads = matches!(first, Some("get" | "list")) || has(&["--get", "--get-all", "--get-regexp"]);
            (
                "change their settings",
                !reads && (operands.len() > 1 || has(&["--unset", "--unset-all", "--remove-section"])),
            )
        }
        "remote" => ("change their settings", !matches!(first, None | Some("show" | "get-url" | "update"))),
        _ => return None,
    };
    is_harmful.then_some(harm)
}
