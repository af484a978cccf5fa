"""`ekiden acp` in front of each real agent."""

import shlex

import pytest

from harness import CLIENTS, AcpAgent, Call, Rule
from harness.memory import COMPLETE, SUMMARISER, compactions

WHY_NOT = COMPLETE["rejected"][0]["why"]


def door(machine, profile):
    return [machine.binary, "acp", "--as", "editor", "--profile", profile]


def first_request(model, prompt):
    return next(request.text for request in model.asked(prompt) if request.tools)


@pytest.mark.parametrize("profile", CLIENTS)
def test_acpx_drives_an_agent_that_has_our_tools(machine, model, profile):
    model.script(Rule("make-a-card", [Call("__kanban_create", {"title": "From acpx"})], answer="The card is made."))
    agent = shlex.join(door(machine, profile))
    done = machine.run("acpx", "--agent", agent, "--approve-all", "--format", "quiet", "exec", "make-a-card")

    assert "The card is made." in done.stdout
    [row] = machine.call("kanban_list")["tasks"]
    card = machine.call("kanban_show", task_id=row["id"])["task"]
    assert (card["title"], card["created_by"]) == ("From acpx", "editor")


@pytest.mark.parametrize("profile", CLIENTS)
def test_one_complete_checkpoint_causes_one_compaction_and_the_session_survives_a_restart(machine, model, profile):
    model.script(*SUMMARISER, Rule("we-finish", [Call("__checkpoint", COMPLETE)]), Rule("small-talk"))
    with AcpAgent(machine, door(machine, profile)) as agent:
        session = agent.new_session()
        # Hermes keeps the first three messages and at least the last eight through a compaction.
        for turn in range(6):
            agent.prompt(session, f"small-talk {turn}")
        assert compactions(model) == 0
        agent.prompt(session, "we-finish now")
        assert compactions(model) == 1
        agent.prompt(session, "small-talk afterwards")
        assert WHY_NOT in first_request(model, "small-talk afterwards").rpartition("<ekiden-brief>")[2]
        agent.prompt(session, "we-finish again")

    with AcpAgent(machine, door(machine, profile)) as agent:
        agent.request("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        agent.request("session/load", {"sessionId": session, "cwd": str(machine.cwd), "mcpServers": []})
        assert str(agent.received).count("small-talk afterwards") == 1
        agent.prompt(session, "small-talk at last")
    assert "we-finish again" in first_request(model, "small-talk at last")
    assert compactions(model) == 1
