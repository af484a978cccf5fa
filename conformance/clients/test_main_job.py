"""Each client, configured by `ekiden setup` alone, creates a card, delegates and checkpoints."""

import json

import pytest

from harness import CLIENTS, CODE_MODE_MODEL, AcpAgent, Call, Rule
from harness.memory import COMPLETE

SHOUTER = """
[agents.shouter]
kind = "command"
command = ["tr", "a-z", "A-Z"]
"""


@pytest.mark.parametrize(
    ("client", "flags"),
    [("hermes", []), ("codex", []), ("codex", ["-m", CODE_MODE_MODEL]), ("claude", [])],
    ids=["hermes", "codex", "codex-code-mode", "claude"],
)
def test_a_client_plans_delegates_and_checkpoints(machine, model, client, flags):
    machine.append(".ekiden/config.toml", SHOUTER)
    machine.ekiden("setup", client)
    calls = [
        Call("ekiden__kanban_create", {"title": "Keep carts"}),
        Call("ekiden__delegate_task", {"goal": "count the carts", "profile": "shouter"}),
        Call("ekiden__checkpoint", COMPLETE),
    ]
    model.script(Rule("do-the-job", calls))

    machine.turn(client, "do-the-job", *flags)

    requests = model.asked("do-the-job")
    assert any(tool.endswith("ekiden__kanban_create") for tool in requests[0].tools), "offered without a search"
    assert "delegate_task" not in requests[0].tools, "Hermes's twin is off"
    assert "call ekiden's `checkpoint`" in requests[0].text, "the hook ran"
    _, delegated, saved = next(request.results for request in requests if len(request.results) == len(calls))
    assert "COUNT THE CARTS" in delegated
    assert ("/compact" in saved) == (client != "hermes"), "the user is told when a client cannot be made to compact"
    [card] = machine.call("kanban_list")["tasks"]
    assert card["title"] == "Keep carts"
    [checkpoint] = machine.call("handoff", action="list")["checkpoints"]
    assert (checkpoint["created_by"], checkpoint["complete"]) == (client, True)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_full_brief_in_korean_reaches_a_new_conversation_whole(machine, model, client):
    machine.ekiden("setup", client)
    why = "세션을 외부 저장소에 두면 운영할 서비스가 하나 더 늘어나고 장애 지점도 함께 늘어난다"
    machine.call(
        "checkpoint", rejected=[{"option": f"방안 {number}", "why": f"{why} {number}"} for number in range(500)]
    )
    _heading_with_the_time, brief = machine.call("handoff")["brief"].split("\n", 1)
    assert len(brief) > 7000

    machine.turn(client, "good-morning")

    assert brief.strip() in model.asked("good-morning")[0].text


@pytest.mark.parametrize("client", CLIENTS)
def test_doctor_follows_setup_and_removal(machine, client):
    def findings():
        report = json.loads(machine.ekiden("doctor", "--json", check=False).stdout)
        return [(found["level"], found["text"]) for found in report["findings"] if found["subject"] == client]

    machine.ekiden("setup", client)
    assert [level for level, _ in findings()] == ["ok", "ok"]
    assert json.loads(machine.ekiden("setup", client, "--json").stdout)["changes"] == []

    machine.ekiden("setup", client, "--remove")
    assert findings() == [("note", f"It is not set up. Run `ekiden setup {client}`.")]


def test_codex_trusts_our_hook_alone_and_keeps_trusting_the_users_after_removal(machine, model):
    def hook(words):
        return f'\n[[hooks.SessionStart]]\nhooks = [{{ type = "command", command = "echo {words}" }}]\n'

    config = machine.home / ".codex/config.toml"
    machine.append(".codex/config.toml", hook("never-trusted"))
    machine.ekiden("setup", "codex")
    machine.append(".codex/config.toml", hook("trusted-later"))
    with AcpAgent(machine, ["codex", "app-server"]) as codex:
        codex.request("initialize", {"clientInfo": {"name": "test", "version": "0"}})
        theirs = codex.request("hooks/list", {})["data"][0]["hooks"][-1]
    trust = f'\n[hooks.state."{theirs["key"]}"]\ntrusted_hash = "{theirs["currentHash"]}"\n'
    machine.append(".codex/config.toml", trust)

    machine.turn("codex", "with-ekiden")
    machine.ekiden("setup", "codex", "--remove")
    machine.turn("codex", "without-ekiden")

    for prompt in ["with-ekiden", "without-ekiden"]:
        sent = model.asked(prompt)[0].text
        assert "trusted-later" in sent and "never-trusted" not in sent
        assert ("<ekiden-brief>" in sent) == (prompt == "with-ekiden")
    assert "[mcp_servers" not in config.read_text()
