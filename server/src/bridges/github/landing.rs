//! Pushes a card's work, and opens its pull request. Each step first looks whether it has been taken.

use ekiden_adapters::{
    git,
    github::{self, NewPull, Repository, Trouble},
};
use ekiden_schemas::{
    Commit,
    github::{Landing, Publication},
};

use super::round::{self, Result, Round};

impl Round<'_, '_> {
    pub(super) fn land(&mut self, landing: &Landing) -> Result {
        let repository = self.api.repository(&round::checkout(&landing.work.repository)?)?;
        let outcome = self.publish(&repository, landing)?;
        self.session.published(landing, outcome)?;
        self.session.remove_worktree_if_landed(landing.card);
        Ok(())
    }

    fn publish(&mut self, repository: &Repository, landing: &Landing) -> Result<Publication> {
        let Landing { work, target, .. } = landing;
        let (origin, address) = (&repository.origin, &repository.address);
        let checkout = origin.repository();
        let (branch, base, tip) = choose_branch(repository, landing)?;
        if let Some(pull) = self.api.ended_pull(address, &branch, &work.head, landing.earlier_pull)? {
            return Ok(Publication::Published { pull, branch, replaced: None });
        }
        let Some(base) = base else { return Ok(Publication::NoTarget) };
        // A card may be there only to land its parents' work.
        let unlanded = landing.parents.iter().filter(|parent| parent.landed.is_none()).map(|parent| &parent.work);
        let has_work = |all: bool, work| Ok::<_, Trouble>(all && checkout.has_work(&base, work)?);
        if [work].into_iter().chain(unlanded).try_fold(true, has_work)? {
            return Ok(Publication::AlreadyThere(base));
        }
        let known: Vec<_> = [&base].into_iter().chain(&tip).chain(&landing.replaceable).cloned().collect();
        let checked = landing.parents.iter().filter(|parent| parent.is_checked).map(|parent| &parent.work);
        let works: Vec<_> = checked.chain([work]).collect();
        let foreign = checkout.foreign_commits(&work.head, &known, &works)?;
        if !foreign.is_empty() {
            return Ok(Publication::ForeignCommits(foreign));
        }
        match works.iter().try_for_each(|work| checkout.refuse_secrets_in(work)) {
            Err(withheld @ git::Error::Withheld { .. }) => return Ok(Publication::Withheld(withheld.to_string())),
            searched => searched?,
        }
        let is_ours = |tip: &Commit| landing.replaceable.contains(tip);
        let replaced = match tip {
            Some(tip) if tip == work.head => None,
            // Someone has built on it.
            Some(tip) if !is_ours(&tip) && checkout.contains(&tip, &work.head)? => None,
            Some(tip) if !is_ours(&tip) && !checkout.contains(&work.head, &tip)? => {
                return Ok(Publication::Diverged(tip));
            }
            tip => origin.push(&work.head, &branch, tip.as_ref()).map(|()| tip)?,
        };
        let body = describe(landing, repository);
        let new = NewPull {
            branch: &branch,
            head: &work.head,
            base: target,
            title: &landing.title,
            key: &landing.key,
            body: &body,
        };
        match self.api.open_pull(address, &new) {
            // A list that lagged behind did not have it yet.
            Err(Trouble::Rejected(why)) if why.contains("already exists") => Err(Trouble::Failed(why)),
            Err(Trouble::Rejected(why)) => Ok(Publication::Rejected(why)),
            opened => Ok(Publication::Published { pull: opened?, branch, replaced }),
        }
    }
}

/// Gives the branch to push to, the target's tip, and that branch's. A name that the card gives is used only while
/// GitHub has no such branch, since pushing to one would land the work there with no review.
fn choose_branch(repository: &Repository, landing: &Landing) -> Result<(String, Option<Commit>, Option<Commit>)> {
    let usual = format!("ekiden/{}", landing.card);
    let wanted = landing.earlier_branch.as_ref().or(landing.own_branch.as_ref()).unwrap_or(&usual);
    let [base, tip] = repository.origin.fetch([&landing.target, wanted])?;
    let is_own = landing.earlier_branch.is_some() || wanted.ends_with(&landing.card.to_string());
    if *wanted != landing.target && (is_own || tip.as_ref().is_none_or(|tip| *tip == landing.work.head)) {
        return Ok((wanted.clone(), base, tip));
    }
    let [tip] = repository.origin.fetch([&usual])?;
    Ok((usual, base, tip))
}

fn describe(landing: &Landing, repository: &Repository) -> String {
    let issue = landing.issue.as_ref().filter(|issue| issue.address == repository.address);
    let closes = issue.map(|issue| format!(" Closes #{}.", issue.number)).unwrap_or_default();
    let summary = if landing.summary.is_empty() { String::new() } else { github::literal(&landing.summary) };
    format!("The work of the card `{}`, as of {}.{closes}\n\n{summary}", landing.card, landing.work.head)
}
