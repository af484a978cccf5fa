"""Real workers are steered while they run, go on in their conversations, and are paid for exactly."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import Call, Rule
from harness.apis import OUTPUT_TOKENS
from harness.children import ADAPTERS, CLAUDE, CODEX, HERMES, settle, until
from harness.script import INPUT_TOKENS

each_agent = pytest.mark.parametrize("child", [CLAUDE, CODEX, HERMES, *ADAPTERS], ids=str)
COMPLETE = Call("__kanban_complete", {"summary": "counted"})


def as_person(machine, tool, **arguments):
    return json.loads(machine.ekiden("--as-person", "call", tool, "-", stdin=json.dumps(arguments)).stdout)


def pause(child):
    """A command that says that it has begun, and lasts until it is let go."""
    return child.shell("touch begun; until test -f go; do sleep 0.1; done")


def paused_in(machine, card):
    folder = Path(until(lambda: machine.call("kanban_show", task_id=card)["task"]["workspace_path"]))
    until((folder / "begun").exists)
    return folder


def work_requests(model):
    """Those of the conversation itself. An adapter may also ask for a title."""
    return [request for request in model.requests if not request.reply.text.startswith("MOCK")]


def first_after(model, words):
    """The text of the conversation's first request after it was told `words`."""
    return next(request.text for request in model.asked(words) if request in work_requests(model))


def assert_ledger_has_every_request(machine, model):
    until(lambda: not machine.call("runs_list", active=True)["runs"])
    total, count = machine.call("spend")["total"], len(work_requests(model))
    assert (total["input_tokens"], total["output_tokens"]) == (count * INPUT_TOKENS, count * OUTPUT_TOKENS)


@each_agent
def test_news_is_in_the_very_next_request_and_a_review_goes_on_in_the_conversation(machine, model, child):
    child.hire(machine)
    model.script(Rule("card-title", [pause(child), COMPLETE]), Rule("review-note", [COMPLETE]))
    made = machine.call("kanban_create", title="card-title", body="card-body", assignee="kid", reviewer="person")
    card = made["task_id"]
    folder = paused_in(machine, card)
    before = len(work_requests(model))
    as_person(machine, "kanban_comment", task_id=card, body="a-comment")
    as_person(machine, "kanban_update", task_id=card, constraints=["an-edit"])
    as_person(machine, "checkpoint", rules=["a-rule"])
    (folder / "go").touch()
    assert settle(machine, card)["status"] == "review"
    assert all(news in work_requests(model)[before].text for news in ["a-comment", "an-edit", "a-rule"])
    assert "not completed yet" not in work_requests(model)[-1].text

    as_person(machine, "kanban_review", task_id=card, verdict="request_changes", note="review-note")
    assert settle(machine, card)["status"] == "review"
    resumed = first_after(model, "review-note")
    assert "touch begun" in resumed
    assert [resumed.count(words) for words in ["card-body", "a-comment", "a-rule"]] == [1, 1, 1]
    assert_ledger_has_every_request(machine, model)


def kill_supervisor(machine):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text().split("\0")
        except OSError:
            continue
        if words[1:4] == ["--home", str(machine.ekiden_home), "supervise"]:
            return os.kill(int(process.name), signal.SIGKILL)
    raise AssertionError("no supervisor is running")


@each_agent
def test_a_killed_run_is_counted_once_and_its_worker_goes_on(machine, model, child):
    child.hire(machine, settings="[kanban]\nretry_backoff_seconds = 0")
    model.script(
        Rule("card-title", [child.shell("echo first-step"), pause(child)]), Rule("Go on with card", [COMPLETE])
    )
    card = machine.call("kanban_create", title="card-title", assignee="kid")["task_id"]
    paused_in(machine, card)
    kill_supervisor(machine)
    assert settle(machine, card)["status"] == "done"
    assert "first-step" in first_after(model, "Go on with card")
    assert_ledger_has_every_request(machine, model)


@each_agent
def test_a_worker_that_never_stops_is_ended_at_its_cap_and_goes_on_once_that_is_raised(machine, model, child):
    cap = 3 * (INPUT_TOKENS + OUTPUT_TOKENS)
    child.hire(machine, settings=f"[budget]\nrun_tokens = {cap}")
    model.script(
        Rule("card-title", [child.shell(f"echo step-{n}") for n in range(40)]), Rule("Go on with card", [COMPLETE])
    )
    card = machine.call("kanban_create", title="card-title", assignee="kid")["task_id"]
    assert f"of {cap} tokens" in settle(machine, card)["block_reason"]
    until(lambda: not machine.call("runs_list", active=True)["runs"])
    assert len(work_requests(model)) in (3, 4)

    config = machine.ekiden_home / "config.toml"
    config.write_text(config.read_text().replace(f"run_tokens = {cap}", "run_tokens = 0"))
    assert settle(machine, card)["status"] == "done"
    assert "step-1" in first_after(model, "Go on with card")


@pytest.mark.parametrize("child", [CLAUDE, CODEX, HERMES], ids=str)
def test_a_lapsed_login_holds_the_profile_and_the_worker_then_has_its_brief(machine, model, child):
    child.hire(machine, settings="[kanban]\nretry_backoff_seconds = 600")
    model.script(Rule("card-title", status=401, answer="expired"))
    card = machine.call("kanban_create", title="card-title", body="card-body", assignee="kid")["task_id"]
    assert settle(machine, card)["status"] == "ready"
    assert "Log in" in machine.call("status")["needs_you"][0]["detail"]

    model.rules[:] = [Rule("card-title", [COMPLETE]), Rule("Go on with card", [COMPLETE])]
    before = len(model.requests)
    as_person(machine, "unpause")
    assert settle(machine, card)["status"] == "done"
    assert "card-body" in model.requests[before].text
