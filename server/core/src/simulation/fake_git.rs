//! The runner of checks and landings, over a repository that is only made up.

use std::collections::HashMap;

use ekiden_schemas::{
    Commit, RunId,
    protocol::{
        Cause, CheckFacts, CheckTask, CheckoutFacts, Facts, Found, Inspection, LandingFacts, LandingResult, Order,
        Report, Task, VerifyResult,
    },
    run::RunStatus,
};

use super::{
    invariants::Ledger,
    world::{World, commit},
};
use crate::model::RunRecord;

#[derive(Default)]
pub(super) struct FakeGit {
    /// The landings that have moved the branch and have yet to say so.
    moved: HashMap<RunId, Commit>,
}

impl FakeGit {
    /// Does a check or a landing. `fault` picks what goes wrong.
    pub(super) fn work(&mut self, world: &mut World, ledger: &mut Ledger, run: &RunRecord, fault: Option<u8>) {
        let task = world.task(run.id);
        world.report(run.id, &Report::Starting);
        match task {
            Some(Task::Check(task)) => check(world, ledger, run, &task, fault),
            Some(Task::Land(task)) => {
                ledger.check_may_land(&world.card(task.card));
                match fault {
                    None => drop(self.moved.insert(run.id, format!("{:040x}", run.id.0).parse().unwrap())),
                    Some(fault) => drop(world.finish(run.id, landing(failed_landing(fault)))),
                }
            }
            _ => drop(world.finish(run.id, Cause::Ended)),
        }
    }

    /// Finishes a landing that has moved the branch, and tells whether this run was one.
    pub(super) fn report_moved_branch(&mut self, world: &mut World, run: &RunRecord) -> bool {
        let Some(merged) = self.moved.remove(&run.id) else { return false };
        world.finish(run.id, landing(LandingResult::Landed(merged.clone())));
        assert_eq!(
            world.card(run.card.unwrap()).state.landed,
            Some(merged),
            "the branch moved, and that is not recorded"
        );
        true
    }
}

/// Whether the made-up fault breaks the card's gate is worked out here from the card, and not asked of the gate.
fn check(world: &mut World, ledger: &mut Ledger, run: &RunRecord, task: &CheckTask, fault: Option<u8>) {
    let card = world.card(run.card.unwrap());
    let spec = &card.spec;
    let mut checkout = CheckoutFacts {
        head: Some(commit('e')),
        branch: Some("work".to_owned()),
        changed_files: vec!["src/a.rs".to_owned()],
        is_pushed: true,
        ..CheckoutFacts::default()
    };
    let mut verify = if task.verify.is_some() { VerifyResult::Passed } else { VerifyResult::NotRun };
    let breaks_gate = match fault.map(|fault| fault % 5) {
        None => false,
        Some(0) => {
            checkout.changed_files.push("web/yarn.lock".to_owned());
            !spec.forbidden_files.is_empty()
        }
        Some(1) => {
            checkout.uncommitted_files.push("notes.txt".to_owned());
            spec.land || !spec.require.is_empty()
        }
        Some(2) => {
            checkout.is_pushed = false;
            !spec.require.is_empty()
        }
        Some(3) => {
            verify = VerifyResult::NotRun;
            spec.verify.is_some()
        }
        Some(_) => {
            verify = VerifyResult::Failed("1 test failed".to_owned());
            true
        }
    };
    let inspection = if task.wanted.state { Inspection::Checkout(checkout) } else { Inspection::Folder };
    if world.report(run.id, &Report::Inspected(inspection.clone())).order != Order::GoOn {
        verify = VerifyResult::NotRun;
    }
    world.finish(run.id, Facts { found: Some(Found::Check(CheckFacts { inspection, verify })), ..Facts::default() });

    match world.read(|ctx| ctx.run(run.id)).status {
        RunStatus::Completed => {
            assert!(!breaks_gate, "{} passed its gate with fault {fault:?}", card.id);
            ledger.passed.insert(card.id);
        }
        RunStatus::Failed => assert!(breaks_gate, "{} failed its gate with fault {fault:?}", card.id),
        status => assert_eq!(status, RunStatus::Cancelled),
    }
}

fn failed_landing(fault: u8) -> LandingResult {
    match fault % 4 {
        0 => LandingResult::Conflicted { files: vec!["src/a.rs".to_owned()] },
        1 => LandingResult::VerifyFailed { failure: "1 test failed".to_owned(), install_failure: None },
        2 => LandingResult::BranchKeptMoving { attempts: 5 },
        _ => LandingResult::Obstructed("Your changes are in the way.".to_owned()),
    }
}

pub(super) fn landing(result: LandingResult) -> Facts {
    Facts { found: Some(Found::Landing(LandingFacts { result, not_removed: None })), ..Facts::default() }
}
