//! The user's other branches and their stash, which a script in their folder can delete where nothing can be mounted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::git::{
    Checkout, Commit, Result,
    command::{lines, split_at_byte, text},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedRefs {
    branches: BTreeMap<String, Commit>,
    /// Each entry with its message, from the newest.
    stash: Vec<(Commit, String)>,
}

impl SavedRefs {
    pub(super) fn of(checkout: &Checkout) -> Result<Self> {
        let listed =
            checkout.git("for-each-ref refs/heads refs/stash").arg("--format=%(objectname) %(refname)").run()?;
        let mut refs = Self::default();
        for (commit, name) in parse(&listed)? {
            match name.strip_prefix("refs/heads/") {
                // A card's branch goes when its work has landed.
                Some(branch) if branch.starts_with("ekiden/") => {}
                Some(branch) => drop(refs.branches.insert(branch.to_owned(), commit)),
                None => refs.stash = parse(&checkout.git("stash list").arg("--format=%H %gs").run()?)?,
            }
        }
        Ok(refs)
    }

    /// Brings back the stash entries that are gone, and the branches whose commits no branch has now. It moves and
    /// removes nothing.
    pub(super) fn bring_back(&self, checkout: &Checkout, own: Option<&str>, notes: &mut Vec<String>) -> Result<()> {
        let now = Self::of(checkout)?;
        let exists = |commit: &Commit| checkout.resolve(commit.as_str()).map(|found| found.is_some());
        for (branch, commit) in &self.branches {
            let (tip, short) = (now.branches.get(branch), commit.short());
            if Some(branch.as_str()) == own || tip == Some(commit) || !exists(commit)? {
                continue;
            }
            if checkout.is_held_by(commit, &["refs/heads"])? {
                if tip.is_none() {
                    notes.push(format!("the branch {branch} is gone. It was at {short}, which another branch has."));
                }
            } else if tip.is_some() {
                notes.push(format!("{branch} was at {short}, and now lacks that. `git branch NAME {short}` keeps it."));
            } else {
                checkout.git("branch --").arg(branch).arg(commit.as_str()).run()?;
                notes.push(format!("made the branch {branch} again, at {short}."));
            }
        }
        for (commit, message) in self.stash.iter().rev() {
            if now.stash.iter().all(|(kept, _)| kept != commit) && exists(commit)? {
                checkout.git("stash store --message").arg(message).arg(commit.as_str()).run()?;
                notes.push(format!("put \"{message}\" back in the stash."));
            }
        }
        Ok(())
    }
}

fn parse(listed: &[u8]) -> Result<Vec<(Commit, String)>> {
    let pairs = lines(listed).filter_map(|line| split_at_byte(line, b' '));
    pairs.map(|(id, rest)| Ok((text(id).try_into()?, text(rest)))).collect()
}
