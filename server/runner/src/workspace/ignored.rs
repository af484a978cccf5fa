//! The ignored files that a card forbids, or names as its deliverables.

use std::path::{Path, PathBuf};

use ekiden_adapters::{
    git::Checkout,
    projects::{BUILD_OUTPUT, NEVER_A_RESULT},
};
use ekiden_schemas::{Code, PathPatterns, protocol::IgnoredFiles, text};

use crate::Result;

/// They are stored with the card.
const MAX_FORBIDDEN: usize = 2000;

/// The ignored files around `folder` that these patterns match. None if it is in no repository.
pub fn forbidden_ignored_files(folder: &Path, patterns: &[String]) -> Result<Option<IgnoredFiles>> {
    let Some(checkout) = Checkout::discover(folder).filter(|_| !patterns.is_empty()) else { return Ok(None) };
    let forbidden = PathPatterns::new(patterns)?.also_from(&subfolder_of(&checkout, folder));
    let mut files = checkout.ignored_files(&unnamed(BUILD_OUTPUT, patterns))?;
    files.retain(|file| forbidden.matches(file));
    if files.len() > MAX_FORBIDDEN {
        return Err(Code::Limit
            .because(format!(
                "`forbidden_files` matches more than {MAX_FORBIDDEN} ignored files, such as {}.",
                files[0]
            ))
            .next("Name fewer."));
    }
    let digests = files.into_iter().map(|file| (file.clone(), checkout.fingerprint(&file))).collect();
    Ok(Some(IgnoredFiles { patterns: patterns.to_vec(), digests }))
}

/// Those that have been made, changed or deleted since.
pub(crate) fn changed_since(folder: &Path, before: &IgnoredFiles) -> Result<Vec<String>> {
    let now = forbidden_ignored_files(folder, &before.patterns)?.unwrap_or_default();
    let all: std::collections::BTreeSet<_> = before.digests.keys().chain(now.digests.keys()).collect();
    Ok(all.into_iter().filter(|file| before.digests.get(*file) != now.digests.get(*file)).cloned().collect())
}

pub(crate) fn subfolder_of(checkout: &Checkout, folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or_default().strip_prefix(checkout.root()).map(Path::to_owned).unwrap_or_default()
}

/// The folder names that none of these texts has as part of a path.
fn unnamed<'a>(names: &[&'a str], texts: &[String]) -> Vec<&'a str> {
    let is_named =
        |name: &str| texts.iter().any(|text| words(text).any(|word| word.split('/').any(|part| part == name)));
    names.iter().copied().filter(|name| !is_named(name)).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "`'\"(),;:<>".contains(c));
    parts.map(|word| word.trim_end_matches(['.', '!', '?'])).filter(|word| !word.is_empty())
}

/// The ignored files that the deliverables mention: by a path, a name or a glob, alone or in a sentence.
pub(super) fn deliverables_in(worktree: &Checkout, subfolder: &Path, deliverables: &[String]) -> Result<Vec<String>> {
    if deliverables.is_empty() {
        return Ok(Vec::new());
    }
    let usable = |word: &String| PathPatterns::new(std::slice::from_ref(word)).is_ok();
    let mentioned: Vec<_> =
        deliverables.iter().flat_map(|text| words(text)).map(str::to_owned).filter(usable).collect();
    let patterns = PathPatterns::new(&mentioned)?.also_from(subfolder);
    let sentences = text::fold(&deliverables.join("\n"));
    // This finds a name with a space in it, and the end of an absolute path.
    let is_spelled = |file: &str| {
        let name = text::fold(file.rsplit('/').next().unwrap_or(file));
        sentences.contains(&text::fold(file)) || (name.contains(' ') && sentences.contains(&name))
    };
    let mut files = worktree.ignored_files(&unnamed(NEVER_A_RESULT, deliverables))?;
    files.retain(|file| patterns.matches(file) || is_spelled(file));
    Ok(files)
}
