//! Edge cases of the runner's protocol, and of what is deleted with a card or a board.

use std::path::Path;

use ekiden_schemas::{
    BoardName, EventId, RunId, TaskId,
    card::Status,
    protocol::{
        Cause, CheckFacts, CheckoutFacts, Facts, Found, Inspection, LandingResult, Order, Question, Report,
        VerifyResult,
    },
    run::RunStatus,
};
use serde_json::json;

use super::{
    cases::{lead, only_run},
    fake_git::{batch, failed_check, landing, merged},
    world::{World, commit},
};
use crate::{
    model::Caller,
    rules::{
        a2a::{send, view},
        board::{block, complete, deletion, edit, retention},
        delegation::{control, delegate},
        lifecycle::cancel,
        memory::checkpoint,
    },
};

fn message(order: Option<Order>) -> String {
    match order {
        Some(Order::Message { text, .. }) => text,
        other => panic!("{other:?} is no message"),
    }
}

pub(super) fn checked(verify: VerifyResult) -> Facts {
    let checkout = CheckoutFacts {
        head: Some(commit('e')),
        has_own_work: true,
        has_own_changes: true,
        ..CheckoutFacts::default()
    };
    let facts = CheckFacts { verify, ..CheckFacts::new(Inspection::Checkout(Box::new(checkout))) };
    Facts { found: Some(Found::Check(Box::new(facts))), ..Facts::default() }
}

fn newest_run(world: &World) -> RunId {
    world.live_runs().last().unwrap().id
}

#[test]
fn an_agent_is_reminded_once_after_each_prompt() {
    let mut world = World::new("");
    let (id, _) = world.call(&lead(), delegate::delegate, json!({"goal": "Go", "profile": "bob"})).unwrap();
    let run = only_run(&world);
    world.begin(run);
    assert!(message(world.ask(run, &Question::TurnEnded)).starts_with("You have not reported."));
    world.call(&lead(), control::control, json!({"delegation_id": id, "action": "message", "text": "More"})).unwrap();
    assert_eq!(message(world.ask(run, &Question::TurnEnded)), "More");
    assert!(message(world.ask(run, &Question::TurnEnded)).starts_with("You have not reported."));
    assert_eq!(world.ask(run, &Question::TurnEnded), Some(Order::Stop { reason: None }));
}

#[test]
fn a_worker_hears_nothing_during_its_check_and_is_then_reminded_of_the_fault() {
    let mut world = World::new("");
    world.new_card(&lead(), json!({"assignee": "bob", "verify": "cargo test"}));
    let run = only_run(&world);
    let worker = world.begin(run);
    world.call(&worker, complete::complete, json!({"summary": "done"})).unwrap();
    assert_eq!(world.ask(run, &Question::TurnEnded), None);
    world.finish(newest_run(&world), checked(VerifyResult::Failed("1 test failed".to_owned())));
    assert!(message(world.ask(run, &Question::TurnEnded)).ends_with("The gate last refused it:\n1 test failed"));
}

#[test]
fn an_a2a_task_that_has_asked_its_question_does_not_change_when_its_agent_exits() {
    let mut world = World::new("");
    let asked = send::Message { profile: "bob".to_owned(), text: "Paint".to_owned(), ..send::Message::default() };
    let task = world.write(&lead(), |ctx| send::send(ctx, asked, Vec::new())).unwrap().task;
    let run = only_run(&world);
    let worker = world.begin(run);
    world.call(&worker, |ctx, asked| block::block(ctx, &asked), json!({"reason": "Which colour?"})).unwrap();
    let before = world.write(&lead(), |ctx| view::task(ctx, task)).unwrap();
    world.wait(1);
    world.finish(run, Cause::Ended);
    assert_eq!(world.write(&lead(), |ctx| view::task(ctx, task)).unwrap(), before);
}

#[test]
fn a_check_that_finishes_with_no_facts_passes_nothing() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"verify": "cargo test"}));
    world.call(&lead(), complete::complete, json!({"task_id": card, "summary": "done"})).unwrap();
    let check = only_run(&world);
    world.finish(check, Cause::Ended);
    assert_eq!(world.read(|ctx| ctx.run(check)).status, RunStatus::Failed);
    assert_eq!(world.card(card).status(), Status::Ready);
}

#[test]
fn a_landing_that_is_cancelled_after_it_moved_the_branch_is_recorded() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"land": true, "workspace_kind": "dir"}));
    world.call(&lead(), complete::complete, json!({"task_id": card, "summary": "done"})).unwrap();
    world.finish(only_run(&world), checked(VerifyResult::NotRun));
    let land = only_run(&world);
    let cards = batch(&mut world, land);
    world.write(&lead(), |ctx| cancel::cancel(ctx, land)).unwrap();
    world.finish(land, landing(&world, &cards, LandingResult::Landed, merged));
    assert_eq!(world.card(card).state.landed, Some(commit('d')));
    assert_eq!(world.card(card).status(), Status::Done);
}

/// Cards that have passed their gates. The landing of the first is at work, and has not asked for its batch.
fn queue_of<const N: usize>(world: &mut World) -> [TaskId; N] {
    [(); N].map(|()| {
        let card = world.new_card(&lead(), json!({"land": true, "workspace_kind": "dir"}));
        world.call(&lead(), complete::complete, json!({"task_id": card, "summary": "done"})).unwrap();
        world.finish(newest_run(world), checked(VerifyResult::NotRun));
        card
    })
}

#[test]
fn a_failing_batch_is_halved_until_the_bad_card_is_alone() {
    let mut world = World::new("");
    let cards: [TaskId; 8] = queue_of(&mut world);
    let mut sizes = Vec::new();
    while let Some(run) = world.live_runs().pop() {
        let tried = batch(&mut world, run.id);
        let is_bad = tried.iter().any(|card| card.card == cards[2]);
        let result = if is_bad { failed_check(true, true) } else { LandingResult::Landed };
        world.finish(run.id, landing(&world, &tried, result, merged));
        sizes.push(tried.len());
    }
    assert_eq!(sizes, [8, 4, 2, 2, 1, 1, 4]);
    assert_eq!(cards.map(|card| world.card(card).state.rounds), [0, 0, 1, 0, 0, 0, 0, 0]);
    assert_eq!(cards.iter().filter(|card| world.card(**card).status() == Status::Done).count(), 7);
}

#[test]
fn a_card_waits_for_a_red_target_unless_its_check_fails_on_its_base_too() {
    for (passes_on_base, status, rounds) in [(true, Status::Running, 0), (false, Status::Ready, 1)] {
        let mut world = World::new("");
        let [card] = queue_of(&mut world);
        let run = only_run(&world);
        let tried = batch(&mut world, run);
        world.finish(run, landing(&world, &tried, failed_check(false, passes_on_base), merged));
        world.wait(3600);
        assert_eq!((world.card(card).status(), world.card(card).state.rounds), (status, rounds));
        assert_eq!(world.live_runs().len(), 0);
        world.tip = commit('f');
        world.wait(1);
        assert_eq!(world.live_runs().len(), usize::from(passes_on_base));
    }
}

#[test]
fn cards_that_overlap_start_in_order_of_priority_however_many_wait() {
    let mut world = World::new("limits.max_running = 2");
    let mut new_card =
        |priority: i32| world.new_card(&lead(), json!({"assignee": "ann", "files": ["src/**"], "priority": priority}));
    let cards = [0, 0, 0, 0, 1].map(&mut new_card);
    for index in [0, 4, 1, 2, 3] {
        let run = only_run(&world);
        assert_eq!(world.card(cards[index]).current_run, Some(run));
        let worker = world.begin(run);
        world.call(&worker, complete::complete, json!({"summary": "done"})).unwrap();
        world.finish(run, Cause::Ended);
    }
}

/// A done card whose worker called a tool, had a child with a checkpoint, and caused an announcement.
fn worked_card() -> (World, TaskId) {
    let mut world = World::new("notify = [{ kind = 'json', url = 'http://chat.test' }]");
    let card = world.new_card(&lead(), json!({"assignee": "bob", "labels": ["plum"], "idempotency_key": "plum"}));
    let run = only_run(&world);
    let worker = world.begin(run);
    world.report(run, &Report::ToolCalled { action: "cat plum".to_owned() });
    world
        .call(&worker, delegate::delegate, json!({"goal": "plum", "profile": "bob", "idempotency_key": "plum"}))
        .unwrap();
    let child = newest_run(&world);
    let caller = world.begin(child);
    world.report(child, &Report::ToolCalled { action: "cat plum".to_owned() });
    world.ask(child, &Question::NeedsApproval { action: "rm plum".to_owned(), folder: "/".into(), seconds: 9 });
    world.call(&caller, |ctx, asked| checkpoint::save(ctx, asked, None), json!({"title": "fix: plum"})).unwrap();
    world.finish(child, Cause::TurnEnded);
    world.call(&worker, complete::complete, json!({"summary": "plum"})).unwrap();
    world.finish(run, Cause::TurnEnded);
    (world, card)
}

/// The tables that have any row, but for those that an empty home has one in.
fn tables_with_rows(world: &World) -> Vec<(String, i64)> {
    let mut counts = std::collections::BTreeMap::new();
    for row in world.store.every_row() {
        *counts.entry(row.split(' ').next().unwrap().to_owned()).or_default() += 1;
    }
    counts.retain(|table, _| !["home", "boards", "card_counts", "sqlite_sequence"].contains(&table.as_str()));
    counts.into_iter().collect()
}

#[test]
fn a_deleted_card_leaves_only_the_event_of_its_deletion() {
    let (mut world, card) = worked_card();
    world.call(&lead(), edit::update, json!({"task_id": card, "status": "archived"})).unwrap();
    let removable = world.write(&lead(), |ctx| deletion::delete_card(ctx, card)).unwrap();
    assert_eq!(tables_with_rows(&world), [("events".to_owned(), 1)]);
    assert_eq!(removable.workspaces.into_keys().collect::<Vec<_>>(), [Path::new("/scratch").join(card.to_string())]);
}

#[test]
fn a_deleted_board_leaves_only_the_event_of_its_removal() {
    let (mut world, _) = worked_card();
    // The rules keep the default board, which is the only one here.
    let deleted = world.write(&lead(), |ctx| {
        ctx.log_board(None, &ekiden_schemas::event::Change::BoardRemoved { board: BoardName::default() })?;
        ctx.tx.delete_board(&BoardName::default())
    });
    deleted.unwrap();
    assert_eq!(tables_with_rows(&world), [("events".to_owned(), 1)]);
}

#[test]
fn pruning_a_done_cards_events_takes_those_of_its_runs_too() {
    let (mut world, _) = worked_card();
    world.new_card(&lead(), json!({}));
    world.write(&Caller::person("kim"), |ctx| retention::prune_events(ctx, 0)).unwrap();
    let left = world.read(|ctx| ctx.tx.events_after(EventId(0), None, &Vec::new(), 100));
    assert_eq!(left.iter().map(|event| event.change.kind()).collect::<Vec<_>>(), ["created"]);
}
