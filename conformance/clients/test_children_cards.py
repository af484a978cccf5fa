"""Real agents as card workers."""

import pytest

from harness import Call, Rule
from harness.children import CLAUDE, CODE_MODE, CODEX, HERMES
from harness.machine import PATIENCE
from harness.model import Model


@pytest.mark.parametrize("child", [HERMES, CODEX, CODE_MODE, CLAUDE], ids=str)
def test_a_worker_commits_in_its_worktree_is_refused_by_the_gate_and_fixes_it(machine, model, child):
    child.hire(machine, settings='[kanban]\nallowed_checks = ["test *"]')
    commit = child.shell('git add -A && git commit -m "feat: count more"')
    complete = Call("__kanban_complete", {"summary": "counted"})
    work = [child.write("bees.txt", "twelve"), commit, complete, child.write("wasps.txt", "three"), commit, complete]
    model.script(Rule("card-title", work))

    gate = {"verify": "test -f wasps.txt", "require": ["commit"]}
    card = machine.call("kanban_create", title="card-title", assignee="kid", **gate)["task_id"]
    [row] = machine.call("kanban_wait", task_ids=[card], wait_seconds=PATIENCE - 20)["tasks"]

    assert row["status"] == "done"
    assert "gate_failed" in model.asked("card-title")[-1].results[2]
    assert machine.run("git", "log", "--all", "--format=%s", "--", "*.txt").stdout == "feat: count more\n" * 2
    assert not (machine.cwd / "bees.txt").exists()


def test_a_hermes_worker_uses_its_cards_model_and_provider_and_asks_for_a_review(machine, model, tmp_path):
    HERMES.hire(machine)
    with Model(tmp_path / "other.jsonl") as other:
        provider = f"custom_providers:\n  - name: other\n    base_url: {other.url}/v1\n    api_key: made-up\n"
        machine.append(".hermes/config.yaml", provider)
        other.script(Rule("card-title", [Call("__kanban_request_review", {"summary": "counted"})]))

        choice = {"model": "cards-own", "provider": "custom:other"}
        card = machine.call("kanban_create", title="card-title", assignee="kid", **choice)["task_id"]
        [row] = machine.call("kanban_wait", task_ids=[card], wait_seconds=PATIENCE - 20)["tasks"]
        other.shutdown()

    assert row["status"] == "review"
    assert other.asked("card-title")[0].body["model"] == "cards-own"
    assert not model.asked("card-title")
