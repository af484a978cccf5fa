//! In a folder that ekiden did not make: the calls that would show the user's key files.
//!
//! Where nothing can be mounted, the kernel lets a command read those, so the usual ways are known by their text.

use std::path::Path;

use super::{
    Judgement, Objection,
    commands::{find_option, operands},
    gravest,
    paths::{Access, Bounds, matcher},
    shell::Word,
};

/// Programs that show or copy the files that they are given.
#[rustfmt::skip]
const PRINTERS: &[&str] = &[
    "base64", "bat", "cat", "cp", "cut", "diff", "head", "less", "more", "mv", "nl", "od", "sort", "strings", "tac", "tail", "xxd",
];
/// The same, for those that are first given a pattern or a script.
const FILTERS: &[&str] = &["awk", "egrep", "grep", "jq", "rg", "sed", "yq"];

pub(super) fn command(program: &str, arguments: &[Word], folder: &Path, bounds: &Bounds<'_>) -> Judgement {
    if !PRINTERS.contains(&program) && !FILTERS.contains(&program) {
        return Ok(());
    }
    let files: Vec<_> = operands(arguments).into_iter().skip(FILTERS.contains(&program).into()).collect();
    gravest(files.iter().map(|word| file_use(word, folder, bounds)))?;
    let has = |options: &[&str]| find_option(arguments, options).is_some();
    let searches_every_file = match program {
        "grep" | "egrep" => has(&["-r", "-R", "--recursive"]),
        "rg" => has(&["-u", "--no-ignore"]),
        _ => false,
    };
    if !bounds.policy.lacks_covers || !searches_every_file || has(&["-l", "-c", "-q", "--files"]) {
        return Ok(());
    }
    let named: Vec<_> = files.iter().filter_map(|word| bounds.locate(folder, Path::new(&word.text)).ok()).collect();
    let searched = if files.is_empty() { vec![folder.to_owned()] } else { named };
    let included = arguments.iter().filter_map(|word| matcher(Path::new(word.text.strip_prefix("--include=")?)));
    let included: Vec<_> = included.collect();
    let is_searched = |key: &&Path| {
        let name = key.file_name().unwrap_or_default();
        searched.iter().any(|top| key.starts_with(top))
            && (included.is_empty() || included.iter().any(|glob| glob.is_match(name)))
    };
    bounds.policy.sandbox.covered().find(is_searched).map_or(Ok(()), |key| {
        Err(Objection::Forbidden(format!(
            "That would also search {}, which holds the user's keys. Use `git grep --untracked`, give `--include=GLOB`, or \
             name the folders.",
            key.display()
        )))
    })
}

pub(super) fn file_use(word: &Word, folder: &Path, bounds: &Bounds<'_>) -> Judgement {
    let Ok(place) = bounds.locate(folder, Path::new(&word.text)) else { return Ok(()) };
    let matcher = matcher(&place).filter(|_| word.glob);
    // A shell's `*` passes over dotfiles.
    let is_dotfile = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_matched = |key: &Path| {
        matcher.as_ref().is_some_and(|matcher| matcher.is_match(key)) && (is_dotfile(&place) || !is_dotfile(key))
    };
    let named = bounds.policy.sandbox.covered().find(|key| place.starts_with(key) || is_matched(key));
    named.map_or(Ok(()), |key| bounds.check(folder, key, Access::Read))
}

/// Judges a file tool's search, whose path may be a glob.
pub(super) fn search(path: &Path, bounds: &Bounds<'_>) -> Judgement {
    let folder = bounds.policy.work_folder;
    let Some(matcher) = matcher(&bounds.locate(folder, path)?) else { return Ok(()) };
    let named = bounds.policy.sandbox.covered().find(|key| matcher.is_match(key));
    named.map_or(Ok(()), |key| bounds.check(folder, key, Access::Read))
}
