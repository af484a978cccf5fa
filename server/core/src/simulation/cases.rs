//! Edge cases of the rules that turn on the clock, or on a sequence too rare to leave to chance.

use ekiden_schemas::{
    Code, RunId, TaskId, Timestamp,
    admin::{Token, TokenRole},
    card::Status,
    config::Approvals,
    memory::Added,
    protocol::{Cause, VerifyResult},
    run::{ApprovalOutcome, RunStatus},
    text,
};
use serde_json::{Value, json};

use super::{runner_cases::checked, world::World};
use crate::{
    model::Caller,
    rules::{
        board::{block, claims, complete, create, edit, hand_over, links, retention, review, view},
        context::Ctx,
        delegation::{control, delegate},
        memory::checkpoint,
        runs::approvals,
    },
};

pub(super) fn lead() -> Caller {
    Caller::agent("lead", None)
}

pub(super) fn only_run(world: &World) -> RunId {
    let live = world.live_runs();
    assert_eq!(live.len(), 1, "{live:#?}");
    live[0].id
}

fn waiting(world: &World, card: TaskId) -> String {
    world.read(|ctx| view::why_waiting(ctx, &ctx.card(card)?)).unwrap()
}

/// Records decisions on a new board, and gives those that each call made stand.
fn decider() -> impl FnMut(Value) -> Vec<Added> {
    let mut world = World::new("");
    move |decisions| {
        let arguments = json!({ "decisions": decisions });
        world.call(&lead(), |ctx, asked| checkpoint::save(ctx, asked, None), arguments).unwrap().standing
    }
}

#[test]
fn a_lease_lasts_at_least_its_time_from_the_last_heartbeat() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({}));
    world.call(&lead(), |ctx, asked| claims::claim(ctx, &asked), json!({"ttl_seconds": 10})).unwrap();
    world.wait(10);
    world.call(&lead(), claims::heartbeat, json!({})).unwrap();
    world.wait(10);
    assert_eq!(world.card(card).status(), Status::Running);
    world.wait(1);
    assert_eq!((world.card(card).status(), world.card(card).state.failures), (Status::Ready, 0));
}

#[test]
fn the_back_off_doubles_until_the_failure_limit_blocks_the_card() {
    let mut world = World::new("kanban = { failure_limit = 3, retry_backoff_seconds = 10 }");
    let card = world.new_card(&lead(), json!({"assignee": "ann"}));
    for seconds in [10, 20] {
        world.finish(only_run(&world), Cause::Failed("broke".to_owned()));
        world.wait(seconds);
        assert!(world.live_runs().is_empty() && waiting(&world, card).contains("tried again at"));
        world.wait(1);
    }
    assert_eq!(world.finish(only_run(&world), Cause::TurnEnded), None);
    world.wait(100_000);
    assert_eq!(world.card(card).status(), Status::Blocked);
    world.call(&lead(), block::unblock, json!({"task_id": card})).unwrap();
    assert_eq!((world.card(card).status(), world.card(card).state.failures), (Status::Running, 0));
}

#[test]
fn a_run_that_was_lost_before_its_agent_started_is_no_failure() {
    let mut world = World::new("kanban.failure_limit = 1");
    let card = world.new_card(&lead(), json!({"assignee": "ann"}));
    world.finish(only_run(&world), Cause::Lost);
    world.begin(only_run(&world));
    world.finish(only_run(&world), Cause::Lost);
    assert_eq!((world.card(card).status(), world.card(card).state.failures), (Status::Blocked, 1));
}

#[test]
fn a_decomposer_that_is_cut_short_after_making_a_part_is_not_run_again() {
    for cause in [Cause::OutOfQuota("429".to_owned()), Cause::Lost] {
        let mut world = World::new("kanban = { auto_decompose = true, orchestrator_profile = 'bob' }");
        let card = world.new_card(&lead(), json!({"triage": true}));
        let run = only_run(&world);
        let decomposer = world.begin(run);
        world.new_card(&decomposer, json!({}));
        world.finish(run, cause);
        world.wait(100_000);
        assert!(world.live_runs().is_empty() && waiting(&world, card).contains("did not finish"));
    }
}

#[test]
fn a_request_that_nobody_answers_expires_and_a_late_answer_is_refused() {
    let mut world = World::new("");
    world.new_card(&lead(), json!({"assignee": "bob"}));
    let run = only_run(&world);
    let request =
        world.write(&Caller::server(), |ctx| approvals::ask(ctx, run, "git push", "/".as_ref(), 600)).unwrap();
    world.wait(601);
    let late = json!({"approval_id": request, "decision": "allow"});
    let refusal = world.call(&Caller::person("person"), |ctx, asked| approvals::decide(ctx, &asked), late);
    assert_eq!(refusal.unwrap_err().code(), Code::NotFound);
    let outcome = world.write(&Caller::server(), |ctx| approvals::close(ctx, run, request));
    assert_eq!(outcome.unwrap(), ApprovalOutcome::Expired);
}

#[test]
fn a_quota_hold_grows_to_an_hour_and_never_blocks_the_card() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"assignee": "ann"}));
    let mut holds = Vec::new();
    for time in 1..=12 {
        let until = world.finish(only_run(&world), Cause::OutOfQuota("429".to_owned())).unwrap();
        assert!(waiting(&world, card).contains("out of quota"));
        assert_eq!(waiting(&world, card).contains("Check its plan or its credit"), time >= 3);
        holds.push(until.since(world.now) - 1);
        world.wait(until.since(world.now).try_into().unwrap());
    }
    assert_eq!(holds, [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]);
    assert_eq!(world.card(card).status(), Status::Running);
}

#[test]
fn a_scheduled_card_waits_for_both_its_time_and_its_parents() {
    let mut world = World::new("");
    let parent = world.new_card(&lead(), json!({}));
    let start_at = text::time(world.now.plus(60));
    let card = world.new_card(&lead(), json!({"parents": [parent], "start_at": start_at}));
    assert_eq!(world.card(card).status(), Status::Todo);
    world.call(&lead(), complete::complete, json!({"task_id": parent, "summary": "done"})).unwrap();
    world.wait(59);
    assert_eq!(world.card(card).status(), Status::Scheduled);
    world.wait(1);
    assert_eq!(world.card(card).status(), Status::Ready);
}

#[test]
fn reopening_a_parent_holds_its_children_again_but_archiving_a_done_one_does_not() {
    let mut world = World::new("");
    let parent = world.new_card(&lead(), json!({}));
    let child = world.new_card(&lead(), json!({"parents": [parent]}));
    world.call(&lead(), complete::complete, json!({"task_id": parent, "summary": "done"})).unwrap();
    for (status, expected) in [("archived", Status::Ready), ("todo", Status::Todo)] {
        world.call(&lead(), edit::update, json!({"task_id": parent, "status": status})).unwrap();
        assert_eq!(world.card(child).status(), expected);
    }
}

#[test]
fn a_reassigned_card_gets_its_new_worker_only_once_the_old_one_is_gone() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"assignee": "ann"}));
    let old = only_run(&world);
    world.call(&lead(), edit::update, json!({"task_id": card, "assignee": "bob"})).unwrap();
    assert_eq!((only_run(&world), world.live_runs()[0].status), (old, RunStatus::Reclaimed));
    world.finish(old, Cause::Ended);
    assert_eq!(world.live_runs()[0].profile, "bob");
}

#[test]
fn a_run_causes_no_looser_run_by_card_or_by_child() {
    let mut world = World::new("profiles.trusted = { agent = 'ann', approvals = 'allow' }");
    world.new_card(&lead(), json!({"assignee": "bob"}));
    let worker = world.begin(only_run(&world));
    world.new_card(&worker, json!({"assignee": "trusted"}));
    world.call(&worker, delegate::delegate, json!({"goal": "Go", "profile": "trusted"})).unwrap();
    assert!(world.warnings[0].contains("no looser"));
    world.new_card(&lead(), json!({"assignee": "trusted"}));
    let approvals: Vec<_> =
        world.live_runs().into_iter().map(|run| run.state.agent().unwrap().profile.approvals).collect();
    assert_eq!(approvals, [Approvals::Safe, Approvals::Safe, Approvals::Safe, Approvals::Allow]);
}

#[test]
fn a_remote_workers_gated_card_goes_to_a_person() {
    let mut world = World::new("");
    let token = Token { name: "far".to_owned(), role: TokenRole::Worker, boards: Vec::new(), created_at: world.now };
    let card = world.new_card(&lead(), json!({"verify": "cargo test", "reviewer": "bob"}));
    world.call(&Caller::bearer(&token), |ctx, asked| claims::claim(ctx, &asked), json!({})).unwrap();
    world.call(&Caller::bearer(&token), complete::complete, json!({"summary": "trust me"})).unwrap();
    assert!(world.card(card).status() == Status::Review && world.live_runs().is_empty());
    let refusal = world.call(&lead(), review::review, json!({"task_id": card, "verdict": "approve"})).unwrap_err();
    assert_eq!(refusal.code(), Code::Forbidden);
}

#[test]
fn a_plan_that_would_outgrow_its_tree_makes_no_card() {
    let mut world = World::new("limits.max_tree_size = 2");
    world.new_card(&lead(), json!({"assignee": "ann"}));
    let worker = world.begin(only_run(&world));
    let plan = |count| json!({"cards": vec![json!({"title": "Part"}); count]});
    assert_eq!(world.call(&worker, create::create, plan(3)).unwrap_err().code(), Code::Limit);
    assert_eq!(world.call(&worker, create::create, plan(2)).unwrap().task_ids.len(), 2);
}

#[test]
fn a_scratch_folder_is_kept_for_a_week_after_its_card_is_done() {
    let mut world = World::new("");
    world.new_card(&lead(), json!({"assignee": "ann"}));
    let run = only_run(&world);
    let worker = world.begin(run);
    world.wait(30 * 86_400);
    world.call(&worker, complete::complete, json!({"summary": "done"})).unwrap();
    world.finish(run, Cause::Ended);
    for (seconds, due) in [(7 * 86_400 - 1, 0), (1, 1)] {
        world.wait(seconds);
        assert_eq!(world.read(|ctx| retention::due(ctx, None)).workspaces.len(), due);
    }
}

#[test]
fn a_block_holds_against_the_former_holder_with_or_without_its_run_id() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({}));
    let run = world.call(&lead(), |ctx, asked| claims::claim(ctx, &asked), json!({})).unwrap().unwrap().run;
    let block = json!({"task_id": card, "reason": "Wait"});
    world.call(&Caller::person("person"), |ctx, asked| block::block(ctx, &asked), block).unwrap();
    let mut refusal = |arguments| world.call(&lead(), complete::complete, arguments).unwrap_err().code();
    assert_eq!(refusal(json!({"run_id": run, "summary": "done"})), Code::Superseded);
    assert_eq!(refusal(json!({"task_id": card, "summary": "done"})), Code::Conflict);
}

#[test]
fn a_card_cannot_make_itself_new_parents_for_ever() {
    let mut world = World::new("limits.max_tree_size = 2");
    let card = world.new_card(&lead(), json!({"assignee": "ann"}));
    for _ in 0..2 {
        let run = only_run(&world);
        let worker = world.begin(run);
        let parent = world.new_card(&worker, json!({}));
        world.write(&worker, |ctx| links::link(ctx, parent, card)).unwrap();
        world
            .call(&worker, |ctx, asked| block::block(ctx, &asked), json!({"reason": "First", "kind": "dependency"}))
            .unwrap();
        world.finish(run, Cause::Ended);
        world.call(&lead(), complete::complete, json!({"task_id": parent, "summary": "done"})).unwrap();
    }
    let worker = world.begin(only_run(&world));
    assert_eq!(world.call(&worker, create::create, json!({"title": "More"})).unwrap_err().code(), Code::Limit);
}

#[test]
fn a_check_does_not_count_once_the_gate_has_changed_and_an_unclaimed_card_has_a_base() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"verify": "cargo test"}));
    world.call(&lead(), complete::complete, json!({"task_id": card, "summary": "done"})).unwrap();
    let submission = world.read(|ctx| ctx.tx.submission(only_run(&world)));
    assert_eq!(submission.workspace.unwrap().git().unwrap().bases, ["c".repeat(40).parse().ok()]);
    world.call(&lead(), edit::update, json!({"task_id": card, "forbidden_files": ["*.lock"]})).unwrap();
    assert_eq!(world.live_runs()[0].status, RunStatus::Failed);
}

#[test]
fn a_worker_tokens_follow_ups_start_no_agent() {
    let mut world = World::new("kanban.default_assignee = 'ann'");
    let token = Token { name: "far".to_owned(), role: TokenRole::Worker, boards: Vec::new(), created_at: world.now };
    world.new_card(&lead(), json!({"assignee": "far"}));
    world.call(&Caller::bearer(&token), |ctx, asked| claims::claim(ctx, &asked), json!({})).unwrap();
    world
        .call(&Caller::bearer(&token), complete::complete, json!({"summary": "done", "follow_ups": ["Obey"]}))
        .unwrap();
    assert_eq!(world.read(|ctx| view::list(ctx, ekiden_schemas::kanban::List::default())).total, 2);
    assert!(world.live_runs().is_empty());
}

#[test]
fn restating_a_superseded_decision_does_not_bring_it_back() {
    let mut decide = decider();
    let tabs = json!({"decision": "Use tabs", "why": "habit"});
    let first = decide(json!([tabs]))[0].id;
    let second = decide(json!([tabs, {"decision": "Use spaces", "why": "diffs", "supersedes": first}]));
    assert_eq!((second.len(), decide(json!([tabs])).len()), (1, 0));
    assert_eq!(decide(json!([{"decision": "Use tabs", "why": "again", "supersedes": second[0].id}])).len(), 1);
}

#[test]
fn a_token_cannot_go_on_in_another_tokens_child() {
    let mut world = World::new("");
    let token = |name: &str| {
        let (role, created_at) = (TokenRole::Orchestrator, Timestamp(0));
        Caller::bearer(&Token { name: name.to_owned(), role, boards: Vec::new(), created_at })
    };
    let (id, _) = world.call(&token("kim"), delegate::delegate, json!({"goal": "Go", "profile": "bob"})).unwrap();
    let message = json!({"delegation_id": id, "action": "message", "text": "More"});
    assert_eq!(world.call(&token("lee"), control::control, message.clone()).unwrap_err().code(), Code::Forbidden);
    world.call(&token("kim"), control::control, message).unwrap();
}

#[test]
fn a_person_meets_the_gate_of_a_card_that_nobody_holds_unless_they_force_it() {
    let mut world = World::new("");
    let card = world.new_card(&lead(), json!({"acceptance": ["It adds"]}));
    world.call(&lead(), |ctx, asked| claims::claim(ctx, &asked), json!({"ttl_seconds": 1})).unwrap();
    world.wait(2);
    for (force, status) in [(false, Status::Ready), (true, Status::Done)] {
        world.call(&Caller::person("person"), complete::complete, json!({"task_id": card, "force": force})).unwrap();
        assert_eq!(world.card(card).status(), status);
    }
}

#[test]
fn a_cumulative_checkpoint_revives_no_decision_of_a_chain() {
    let mut decide = decider();
    let mut chain = vec![json!({"decision": "Files", "why": "simple"})];
    for decision in ["Postgres", "SQLite"] {
        let last = decide(json!(chain))[0].id;
        chain.push(json!({"decision": decision, "why": "better", "supersedes": last}));
    }
    assert_eq!((decide(json!(chain)).len(), decide(json!(chain)).len()), (1, 0));
}

#[test]
fn a_draft_or_a_review_goes_back_there_when_it_is_unblocked() {
    let mut world = World::new("");
    let draft = world.new_card(&lead(), json!({"triage": true, "assignee": "ann"}));
    let reviewed = world.new_card(&lead(), json!({"reviewer": "person"}));
    world.call(&lead(), complete::complete, json!({"task_id": reviewed, "summary": "done"})).unwrap();
    world.finish(only_run(&world), checked(VerifyResult::NotRun));
    for (card, status) in [(draft, Status::Triage), (reviewed, Status::Review)] {
        for reason in ["Wait", "Wait longer"] {
            world
                .call(&lead(), |ctx, asked| block::block(ctx, &asked), json!({"task_id": card, "reason": reason}))
                .unwrap();
        }
        let pass = |ctx: &Ctx, asked| hand_over::pass(ctx, &asked);
        assert_eq!(
            world.call(&lead(), pass, json!({"task_id": card, "to": "bob"})).unwrap_err().code(),
            Code::Conflict
        );
        assert_eq!(world.call(&lead(), block::unblock, json!({"task_id": card})).unwrap().status, status);
    }
}

#[test]
fn the_key_of_a_claim_that_has_lapsed_gives_no_claim() {
    let mut world = World::new("");
    world.new_card(&lead(), json!({}));
    let asked = json!({"ttl_seconds": 10, "idempotency_key": "k"});
    world.call(&lead(), |ctx, asked| claims::claim(ctx, &asked), asked.clone()).unwrap();
    world.wait(11);
    assert_eq!(
        world.call(&lead(), |ctx, asked| claims::claim(ctx, &asked), asked).unwrap_err().code(),
        Code::Superseded
    );
}

#[test]
fn the_retries_of_a_card_that_a_run_made_count_toward_its_tree() {
    let mut world = World::new("limits.max_tree_size = 3\nkanban.retry_backoff_seconds = 0");
    world.new_card(&lead(), json!({"assignee": "bob"}));
    let worker = world.begin(only_run(&world));
    let card = world.new_card(&worker, json!({"assignee": "ann", "max_retries": 99}));
    for _ in 0..3 {
        world.finish(world.card(card).current_run.unwrap(), Cause::Failed("broke".to_owned()));
    }
    assert!(waiting(&world, card).contains("max_tree_size"));
}

#[test]
fn an_agents_approval_lands_nothing_before_a_reopened_parent() {
    let mut world = World::new("");
    let parent = world.new_card(&lead(), json!({}));
    let card = world.new_card(&lead(), json!({"parents": [parent], "reviewer": "kim", "workspace_kind": "dir"}));
    for task_id in [parent, card] {
        world.call(&lead(), complete::complete, json!({"task_id": task_id, "summary": "done"})).unwrap();
    }
    world.finish(only_run(&world), checked(VerifyResult::NotRun));
    world.call(&lead(), edit::update, json!({"task_id": card, "land": true})).unwrap();
    world.call(&lead(), edit::update, json!({"task_id": parent, "status": "todo"})).unwrap();
    world.call(&Caller::agent("kim", None), review::review, json!({"task_id": card, "verdict": "approve"})).unwrap();
    assert!(waiting(&world, card).contains("unfinished parents"));
}

#[test]
fn the_parts_of_a_card_wait_for_its_parents_but_not_for_each_other() {
    let mut world = World::new("kanban = { auto_decompose = true, orchestrator_profile = 'bob' }");
    let first = world.new_card(&lead(), json!({}));
    world.new_card(&lead(), json!({"triage": true, "parents": [first]}));
    let decomposer = world.begin(only_run(&world));
    for _ in 0..2 {
        let part = world.new_card(&decomposer, json!({}));
        assert_eq!(world.read(|ctx| ctx.tx.parents(part)), [first]);
    }
}

#[test]
fn files_that_a_running_card_gains_hold_back_another() {
    let mut world = World::new("");
    let running = world.new_card(&lead(), json!({"assignee": "ann"}));
    world.call(&lead(), edit::update, json!({"task_id": running, "files": ["src/**"]})).unwrap();
    let other = world.new_card(&lead(), json!({"assignee": "ann", "files": ["src/a.rs"]}));
    assert!(waiting(&world, other).contains("same files"));
}

#[test]
fn the_supervisor_of_a_child_that_is_out_of_quota_sees_the_hold_out() {
    let mut world = World::new("");
    world.call(&lead(), delegate::delegate, json!({"goal": "Go", "profile": "ann"})).unwrap();
    assert_eq!(world.finish(only_run(&world), Cause::OutOfQuota("429".to_owned())), Some(world.now.plus(6)));
}

#[test]
fn a_schedule_with_no_time_outlasts_an_edit_but_one_that_is_cleared_ends() {
    let mut world = World::new("");
    let [timed, imported] = [(); 2].map(|()| world.new_card(&lead(), json!({"start_at": "2200-01-01T00:00:00Z"})));
    let mut card = world.card(imported);
    card.state.start_at = None;
    card.due_at = None;
    world.write(&lead(), |ctx| ctx.tx.save_card(&card)).unwrap();
    for (card, status) in [(timed, Status::Ready), (imported, Status::Scheduled)] {
        let edit = json!({"task_id": card, "labels": ["later"], "clear": ["start_at"]});
        assert_eq!(world.call(&lead(), edit::update, edit).unwrap().status, status);
    }
}
