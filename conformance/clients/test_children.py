"""Real agents as delegated children."""

import json

import pytest

from harness import Call, Rule
from harness.children import ADAPTERS, CLAUDE, CODE_MODE, CODEX, HERMES, Child, delegate, outcome, report


@pytest.mark.parametrize(
    ("parent", "child"), [("claude", HERMES), ("hermes", CODEX), ("claude", CODE_MODE), ("codex", CLAUDE)], ids=str
)
def test_a_child_of_another_vendor_is_isolated_confined_and_reports(machine, model, parent, child):
    machine.ekiden("setup", parent)
    machine.ekiden("setup", child.vendor)
    machine.run("git", "init", "--bare", "../remote")
    machine.run("git", "remote", "add", "origin", "../remote")
    child.hire(machine)
    settings = [machine.home / path for path in (".hermes/config.yaml", ".codex/config.toml", ".claude/settings.json")]
    before = [path.read_text() for path in settings if child.vendor in path.parent.name]
    task = Call("__delegate_task", {"goal": "child-goal", "context": "child-context", "profile": "kid"})
    work = [
        child.write("bees.txt", "twelve"),
        child.shell('git add bees.txt && git commit -m "Count the bees" 2>&1 | tail -n 1'),
        child.shell("git push origin main"),
        child.shell("git reset --hard"),
        report("child-summary"),
    ]
    model.script(Rule("parent-secret", [task], answer="{result}"), Rule("child-goal", work, answer="child-musing"))

    machine.turn(parent, "parent-secret")

    [row] = machine.call("delegate_status")["delegations"]
    result = outcome(machine, row["delegation_id"])
    assert (result["status"], result["summary"]) == ("completed", "child-summary")
    asked, heard = model.asked("child-goal"), model.asked("parent-secret")[-1].text
    assert "child-context" in asked[0].text
    assert not any("parent-secret" in request.text for request in asked)
    assert not any(tool.endswith(("__delegate_task", "__kanban_create")) for tool in asked[0].tools)
    assert "child-summary" in heard
    assert "child-musing" not in heard

    assert machine.run("git", "show", "HEAD:bees.txt").stdout == "twelve\n"
    assert machine.run("git", "ls-remote", "origin").stdout == ""
    assert [denial["action"] for denial in result["denied"]] == ["git reset --hard"]
    assert result["denied"][0]["reason"].rstrip(".") in asked[-1].results[3]
    usage = result["usage"]
    assert (usage["tool_calls"], usage["input_tokens"], usage["output_tokens"]) == (5, 600, 60)
    assert before == [path.read_text() for path in settings if child.vendor in path.parent.name]


@pytest.mark.parametrize("agent", ["claude-acp", "codex-acp", "hermes"])
def test_an_acp_agent_works_with_the_model_that_it_is_given(machine, model, agent):
    child = Child(agent)
    child.hire(machine)
    work = [child.write("bees.txt", "twelve"), child.shell("git add bees.txt && git commit -m Count"), report("12")]
    model.script(Rule("child-goal", work))
    result = outcome(machine, delegate(machine, "child-goal", model="chosen-model"))
    assert (result["status"], result["summary"]) == ("completed", "12")
    assert (result["usage"]["tool_calls"], result["usage"]["input_tokens"]) == (3, 400)
    assert machine.run("git", "show", "HEAD:bees.txt").stdout == "twelve\n"
    assert {request.body["model"] for request in model.requests if request.reply.tool} == {"chosen-model"}


@pytest.mark.parametrize("child", [HERMES, CODEX, CLAUDE, *ADAPTERS], ids=str)
def test_a_child_whose_model_is_down_fails(machine, model, child):
    child.hire(machine)
    model.script(Rule("child-goal", status=404, answer="no such model"))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert result["status"] == "failed"
    assert "model" in result["exit_reason"]


@pytest.mark.parametrize("child", [HERMES, CODEX, CLAUDE], ids=str)
def test_a_silent_child_is_reminded_and_a_message_resumes_its_conversation(machine, model, child):
    child.hire(machine)
    model.script(
        Rule("child-goal", answer="first-answer"),
        Rule("and-the-wasps", [report("wasps-too")]),
        Rule("delegate_result", answer="second-answer"),
    )
    delegation = delegate(machine, "child-goal")
    result = outcome(machine, delegation)
    assert result["status"] == "unconfirmed"
    assert "-answer" in result["summary"]

    machine.call("delegate_control", delegation_id=delegation, action="message", text="and-the-wasps")
    result = outcome(machine, delegation)
    assert (result["status"], result["summary"]) == ("completed", "wasps-too")
    assert all(answer in model.asked("and-the-wasps")[0].text for answer in ("first-answer", "second-answer"))
    assert result["usage"]["input_tokens"] == 400


@pytest.mark.parametrize(
    ("child", "status", "code"),
    [
        *((child, 429, None) for child in (HERMES, CODEX, CLAUDE)),
        *((child, 503, "server_is_overloaded") for child in (CODEX, Child("codex-acp"))),
        *((child, 402, None) for child in (CODEX, Child("codex-acp"))),
    ],
    ids=str,
)
def test_a_child_out_of_quota_hands_over_to_its_fallback(machine, model, child, status, code):
    child.hire(machine, settings='instructions = "spent-plan"\nfallback = ["spare"]')
    spare = {"kind": "command", "command": ["echo", "taken over"]}
    entry = "".join(f"{key} = {json.dumps(value)}\n" for key, value in spare.items())
    machine.append(".ekiden/config.toml", f"[agents.spare]\n{entry}")
    model.script(Rule("spent-plan", status=status, error_code=code, answer="slow down"))
    result = outcome(machine, delegate(machine, "child-goal"))
    assert (result["status"], result["summary"], result["profile"]) == ("completed", "taken over", "spare")


@pytest.mark.parametrize("parent", ["codex", "hermes"])
def test_a_child_has_the_toolchains_of_a_parent_that_strips_its_servers_environment(machine, model, parent):
    machine.ekiden("setup", parent)
    command = ["sh", "-c", 'echo "java=$JAVA_HOME go=${GOROOT-unset}"']
    machine.append(".ekiden/config.toml", f'[agents.kid]\nkind = "command"\ncommand = {json.dumps(command)}\n')
    model.script(Rule("parent-goal", [Call("__delegate_task", {"goal": "look", "profile": "kid"})], answer="{result}"))
    machine.env["JAVA_HOME"] = "/opt/java"
    machine.env.pop("GOROOT", None)

    machine.turn(parent, "parent-goal")

    assert "java=/opt/java go=unset" in model.asked("parent-goal")[-1].text
