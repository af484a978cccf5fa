//! Runs a card's checks again in a trial folder, on a mix of its work and what that builds on.

use std::slice;

use ekiden_schemas::{
    Commit,
    protocol::{CheckoutFacts, VerifyResult, Work},
};

use crate::{
    Result, command,
    run::Run,
    workspace::{self, Purpose, warm},
};

/// A commit, with some files taken from others.
struct Mix {
    start: Commit,
    taken: Vec<(Commit, Vec<String>)>,
}

/// Runs the checks on the commit that the card builds on, with only its changes to test files.
pub(crate) async fn tests_alone(
    run: &Run,
    checks: &[String],
    work: &Work,
    facts: &CheckoutFacts,
) -> Result<VerifyResult> {
    let own = {
        let work = work.clone();
        move || Ok(workspace::open_repository(&work.repository)?.own_commits(&work)?)
    };
    let Some(start) = run.blocking(own).await?.bases.pop() else { return Ok(VerifyResult::NotRun) };
    run.transcribe("[ekiden] Now with only the changes to test files, where the check must fail.\n");
    verify(run, checks, work, facts, Mix { start, taken: vec![(work.head.clone(), facts.changed_tests.clone())] }).await
}

/// Runs the checks on the card's work, with the tests that it may have weakened as they were.
pub(crate) async fn old_tests(
    run: &Run,
    checks: &[String],
    work: &Work,
    facts: &CheckoutFacts,
) -> Result<VerifyResult> {
    let taken = facts.weakened_tests.suspects.clone();
    // A trial folder would lack what is uncommitted, so a pass there would show nothing.
    if taken.is_empty() || !facts.uncommitted_files.is_empty() {
        return Ok(VerifyResult::NotRun);
    }
    run.transcribe("[ekiden] Now with the tests that were removed or switched off as they were.\n");
    verify(run, checks, work, facts, Mix { start: work.head.clone(), taken }).await
}

async fn verify(run: &Run, checks: &[String], work: &Work, facts: &CheckoutFacts, mix: Mix) -> Result<VerifyResult> {
    let repository = workspace::open_repository(&work.repository)?;
    let make = {
        let repository = repository.clone();
        let path = warm::tests_folder(&run.home, run.id);
        move || {
            let trial = repository.open_trial(&path, &mix.start)?;
            for (source, files) in &mix.taken {
                trial.take_files(source, files)?;
            }
            Ok(trial)
        }
    };
    let trial = run.blocking(make).await?;
    let purpose = Purpose { subfolders: slice::from_ref(&facts.folder), check: checks.last().map(String::as_str) };
    // A check that fails for want of its dependencies shows nothing.
    if workspace::set_up(run, &repository, &trial, purpose).await?.is_some() {
        return Ok(VerifyResult::NotRun);
    }
    Ok(command::verify(run, checks, &trial.root().join(&facts.folder)).await)
}
