//! The runner of checks and landings, over a repository that is only made up.

use std::collections::HashMap;

use ekiden_schemas::{
    RunId,
    protocol::{
        CardToLand, Cause, CheckFacts, CheckTask, CheckoutFacts, Facts, FailedCheck, Found, Inspection, LandingFacts,
        LandingResult, MergeFacts, MergeResult, MergedWork, Order, Report, Task, VerifyResult,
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
    moved: HashMap<RunId, Vec<CardToLand>>,
}

impl FakeGit {
    /// Does a check or a landing. `fault` picks what goes wrong.
    pub(super) fn work(&mut self, world: &mut World, ledger: &mut Ledger, run: &RunRecord, fault: Option<u8>) {
        let task = world.task(run.id);
        world.report(run.id, &Report::Starting);
        match task {
            Some(Task::Check(task)) => check(world, ledger, run, &task, fault),
            Some(Task::Land(_)) => {
                let cards = batch(world, run.id);
                for card in &cards {
                    ledger.check_may_land(&world.card(card.card));
                }
                match fault {
                    None => drop(self.moved.insert(run.id, cards)),
                    Some(fault) => drop(world.finish(run.id, failed_landing(world, &cards, fault))),
                }
            }
            _ => drop(world.finish(run.id, Cause::Ended)),
        }
    }

    /// Finishes a landing that has moved the branch, and tells whether this run was one.
    pub(super) fn report_moved_branch(&mut self, world: &mut World, run: &RunRecord) -> bool {
        let Some(cards) = self.moved.remove(&run.id) else { return false };
        let facts = landing(world, &cards, LandingResult::Landed, merged);
        world.tip = format!("{:040x}", run.id.0).parse().unwrap();
        world.finish(run.id, facts);
        for card in cards.iter().filter(|card| world.card(card.card).head() == Some(&card.work.head)) {
            assert!(world.card(card.card).state.landed.is_some(), "the branch moved, and that is not recorded");
        }
        true
    }
}

/// Whether the made-up fault breaks the card's gate is worked out here from the card, and not asked of the gate.
fn check(world: &mut World, ledger: &mut Ledger, run: &RunRecord, task: &CheckTask, fault: Option<u8>) {
    let card = world.card(run.card.unwrap());
    let spec = &card.spec;
    let mut checkout = CheckoutFacts {
        head: Some(format!("{:040x}", run.id.0).parse().unwrap()),
        has_own_work: true,
        has_own_changes: true,
        branch: Some("work".to_owned()),
        changed_files: vec!["src/a.rs".to_owned()],
        is_pushed: true,
        ..CheckoutFacts::default()
    };
    let mut verify = if task.checks.is_empty() { VerifyResult::NotRun } else { VerifyResult::Passed };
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
            spec.verify.is_some()
        }
    };
    let inspection = Inspection::Checkout(Box::new(checkout));
    if world.report(run.id, &Report::Inspected(inspection.clone())).order != Order::GoOn {
        verify = VerifyResult::NotRun;
    }
    world.finish(
        run.id,
        Facts {
            found: Some(Found::Check(Box::new(CheckFacts { verify, ..CheckFacts::new(inspection) }))),
            ..Facts::default()
        },
    );

    match world.read(|ctx| ctx.run(run.id)).status {
        RunStatus::Completed => {
            assert!(!breaks_gate, "{} passed its gate with fault {fault:?}", card.id);
            ledger.passed.insert(card.id);
        }
        RunStatus::Failed => assert!(breaks_gate, "{} failed its gate with fault {fault:?}", card.id),
        status => assert_eq!(status, RunStatus::Cancelled),
    }
}

fn failed_landing(world: &World, cards: &[CardToLand], fault: u8) -> Facts {
    let conflict = |_: &CardToLand| MergeResult::Conflicted { files: vec!["src/a.rs".to_owned()] };
    let result = match fault % 5 {
        0 => return landing(world, cards, LandingResult::Landed, conflict),
        1 => failed_check(true, true),
        2 => failed_check(false, true),
        3 => LandingResult::BranchKeptMoving { attempts: 5 },
        _ => LandingResult::Obstructed("Your changes are in the way.".to_owned()),
    };
    landing(world, cards, result, merged)
}

pub(super) fn failed_check(passes_on_tip: bool, passes_on_base: bool) -> LandingResult {
    LandingResult::CheckFailed(FailedCheck {
        line: "cargo test".to_owned(),
        failure: "1 test failed".to_owned(),
        install_failure: None,
        passes_on_tip: Some(passes_on_tip),
        passes_on_base: Some(passes_on_base),
    })
}

pub(super) fn batch(world: &mut World, run: RunId) -> Vec<CardToLand> {
    match world.report(run, &Report::Merging).order {
        Order::Batch(cards) => cards,
        other => panic!("{other:?} is no batch"),
    }
}

pub(super) fn merged(card: &CardToLand) -> MergeResult {
    MergeResult::Merged(vec![MergedWork { card: card.card, head: card.work.head.clone(), commit: commit('d') }])
}

pub(super) fn landing(
    world: &World,
    cards: &[CardToLand],
    result: LandingResult,
    merge: impl Fn(&CardToLand) -> MergeResult,
) -> Facts {
    let merges =
        cards.iter().map(|card| MergeFacts { run: card.run, result: merge(card), not_removed: None }).collect();
    let facts = LandingFacts {
        target: "main".to_owned(),
        tip: Some(world.tip.clone()),
        merges,
        result,
        flaky_checks: Vec::new(),
    };
    Facts { found: Some(Found::Landing(Box::new(facts))), ..Facts::default() }
}
