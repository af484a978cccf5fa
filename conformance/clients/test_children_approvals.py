"""What the pre-tool hook enforces in real agents, beyond `safe`."""

import json
import shutil

import pytest

from harness import Call, Rule
from harness.children import ADAPTERS, CLAUDE, CODE_MODE, HERMES, delegate, outcome, report, until

HOOKED = pytest.mark.parametrize("child", [HERMES, CODE_MODE, CLAUDE], ids=str)


@HOOKED
def test_with_no_sandbox_under_ask_a_person_decides_each_unknown_command(machine, model, child):
    machine.hide_landlock()
    child.hire(machine, settings='approvals = "ask"')
    model.script(Rule("child-goal", [child.shell("git tag wanted"), child.shell("git tag unwanted"), report("asked")]))
    delegation = delegate(machine, "child-goal")
    for action, answer in [("git tag wanted", "allow"), ("git tag unwanted", "deny")]:
        [request] = until(lambda: machine.call("approvals_list")["approvals"])
        assert request["action"] == action
        decision = json.dumps({"approval_id": request["approval_id"], "decision": answer})
        machine.ekiden("--as-person", "call", "approvals_decide", decision)
    result = outcome(machine, delegation)
    assert [denial["action"] for denial in result["denied"]] == ["git tag unwanted"]
    assert machine.run("git", "tag").stdout == "wanted\n"


@pytest.mark.parametrize("child", [HERMES, CODE_MODE, CLAUDE, ADAPTERS[0]], ids=str)
def test_with_no_sandbox_safe_holds_an_agent_to_the_list(machine, model, child):
    machine.hide_landlock()
    child.hire(machine)
    assert "no Landlock" in machine.ekiden("profiles", "show", "kid").stdout
    lines = ["touch bees.txt", "node -e 1", "cat ~/.codex/config.toml"]
    model.script(Rule("child-goal", [*map(child.shell, lines), report("tried")]))
    result = outcome(machine, delegate(machine, "child-goal", workspace="scratch"))
    assert [denial["action"] for denial in result["denied"]] == lines[1:]
    assert list(machine.ekiden_home.glob("workspaces/*/bees.txt"))


@HOOKED
def test_under_allow_any_command_runs_until_the_budget_is_spent_and_a_message_goes_on(machine, model, child):
    child.hire(machine, settings='approvals = "allow"')
    tagging = [child.shell(f"git tag t{number}") for number in range(5)]
    model.script(Rule("sum-up", [report("two tags")]), Rule("child-goal", tagging))
    delegation = delegate(machine, "child-goal", max_iterations=2)
    assert outcome(machine, delegation)["status"] == "out_of_budget"
    assert machine.run("git", "tag").stdout == "t0\nt1\n"

    machine.call("delegate_control", delegation_id=delegation, action="message", text="sum-up")
    assert outcome(machine, delegation)["summary"] == "two tags"
    assert "git tag t1" in model.asked("sum-up")[0].text


@HOOKED
def test_safe_holds_whatever_the_users_own_settings_allow(machine, model, child):
    claude = machine.home / ".claude/settings.json"
    lax = {"disableAllHooks": True, "permissions": {"allow": ["Bash"]}}
    claude.write_text(json.dumps(json.loads(claude.read_text()) | lax))
    machine.append(".codex/config.toml", "hooks = false\n")  # its last table is [features]
    machine.append(".hermes/config.yaml", "approvals: {mode: 'off'}\nhooks_auto_accept: false\n")
    machine.cwd = machine.cwd.rename(machine.root / '내 "work" 😀')
    machine.binary = shutil.copy(machine.binary, machine.home / "it's ekiden 😀")
    child.hire(machine)
    calls = [child.write("벌.txt", "twelve"), child.shell("git stash"), child.shell("touch ~/escaped")]
    model.script(Rule("child-goal", [*calls, report("tried")]))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert [denial["action"] for denial in result["denied"]] == ["git stash"]
    assert result["summary"] == "tried"
    assert not (machine.home / "escaped").exists()
    assert (machine.cwd / "벌.txt").read_text() == "twelve\n"


@HOOKED
def test_a_child_has_no_subagents_and_no_toolset_that_was_withheld(machine, model, child):
    child.hire(machine, settings='approvals = "allow"\ntoolsets = ["read"]')
    own = Call({"hermes": "delegate_task", "codex": "spawn_agent", "claude": "Agent"}[child.vendor], {"goal": "inner"})
    model.script(
        Rule("try-subagent", [own, report("tried")]),
        Rule("try-edit", [child.write("bees.txt", "twelve"), report("tried")]),
        Rule("delegate_result", [report("not offered")]),
    )
    for goal in ("try-subagent", "try-edit"):
        result = outcome(machine, delegate(machine, goal))
        assert result.get("denied") or "no offered tool" in model.asked(goal)[-1].text
    assert not model.asked("inner")
    assert not (machine.cwd / "bees.txt").exists()
