"""Reasons survive compaction, and in Hermes a finished unit of work is followed by exactly one."""

import json
import shutil

import pytest

from harness import CLIENTS, AcpAgent, Call, Rule
from harness.memory import COMPLETE, SUMMARISER, SUMMARY, compactions

DECISIONS = [{"decision": f"Use design {n}", "why": f"it alone passed load test {n} of the shop"} for n in range(10)]
REJECTED = [{"option": f"Use vendor {n}", "why": f"it lost orders in outage {n} of last year"} for n in range(10)]
RULES = [f"Module {n} never grows a plugin system" for n in range(15)]
NEXT_STEP = "Write to both suppliers"
REASONS = [item["why"] for item in DECISIONS + REJECTED]
KEPT = [NEXT_STEP, *RULES, *REASONS]
CROWD = [{"option": f"Keep the logs in place {n}", "why": "nobody here can operate it"} for n in range(2000)]
WHY_NOT = COMPLETE["rejected"][0]["why"]
# Hermes keeps the first three messages and at least the last eight through a compaction.
TURNS_TO_BURY = 6


class Chat:
    """One conversation with a client over ACP, the one way to have all three compact on demand."""

    def __init__(self, agent, model):
        self.agent, self.model, self.session, self.turns = agent, model, agent.new_session(), 0

    def say(self, words="small-talk"):
        """Take a turn, and return what its first request to the model held."""
        self.turns += 1
        prompt = f"{words} ({self.session}, turn {self.turns})"
        self.agent.prompt(self.session, prompt)
        return next(request.text for request in self.model.asked(prompt) if request.tools)

    def chatter(self):
        for _ in range(TURNS_TO_BURY):
            self.say()


def start(machine, model, client, *rules):
    model.script(*SUMMARISER, *rules, Rule("small-talk"))
    # The adapters would otherwise run copies of their own, of other versions.
    machine.env |= {"CODEX_PATH": shutil.which("codex"), "CLAUDE_CODE_EXECUTABLE": shutil.which("claude")}
    return AcpAgent(machine, machine.acp_command(client))


def disconnect_hook(machine, client):
    for name in [".claude/settings.json", ".codex/config.toml", ".hermes/config.yaml"]:
        file = machine.home / name
        file.write_text(file.read_text().replace(f"{machine.binary} hook {client}", "true"))
    shutil.rmtree(machine.home / ".hermes/plugins", ignore_errors=True)


@pytest.mark.parametrize("hooked", [True, False], ids=["hook", "control"])
@pytest.mark.parametrize("client", CLIENTS)
def test_twenty_reasons_among_two_thousand_through_three_compactions(machine, model, client, hooked):
    machine.ekiden("setup", client)
    if not hooked:
        disconnect_hook(machine, client)
    card = machine.call("kanban_create", title="Settle the design and the vendor")["task_id"]
    notes = {
        "title": "feat: begin",
        "next_steps": [NEXT_STEP],
        "rules": RULES,
        "decisions": DECISIONS,
        "rejected": REJECTED,
    }
    decide = Rule("we-decide", [Call("ekiden__kanban_claim", {"task_id": card}), Call("ekiden__checkpoint", notes)])

    def count(sent):
        return sum(words in sent for words in KEPT)

    with start(machine, model, client, decide) as agent:
        chat = Chat(agent, model)
        chat.chatter()
        chat.say("we-decide")
        assert count(chat.say()) == len(KEPT), "the conversation holds them until it is compacted"
        machine.ekiden("call", "checkpoint", "-", stdin=json.dumps({"rejected": CROWD}))
        counts = []
        for _ in range(3):
            chat.chatter()
            agent.prompt(chat.session, "/compact")
            counts.append(count(chat.say()))

    assert compactions(model) == 3
    assert counts == [len(KEPT) if hooked else 0] * 3
    assert count(machine.call("handoff", task_id=card)["brief"]) == len(KEPT)


def test_hermes_compacts_once_after_a_complete_checkpoint_and_at_no_other_time(machine, model):
    machine.ekiden("setup", "hermes")
    finish = Rule("we-finish", [Call("ekiden__checkpoint", COMPLETE)])
    pause = Rule("we-pause", [Call("ekiden__checkpoint", {"title": "wip: half", "goal": "Half of it"})])

    with start(machine, model, "hermes", finish, pause) as agent:
        chat, other = Chat(agent, model), Chat(agent, model)
        chat.chatter()
        other.chatter()
        chat.say("we-pause")
        assert chat.say().count("<ekiden-brief>") == 1, "only the first turn's"
        assert compactions(model) == 0, "after an incomplete checkpoint"

        chat.say("we-finish")
        other.say()
        assert compactions(model) == 0, "in mid-turn, or in another conversation"

        briefed = chat.say()
        assert compactions(model) == 1
        assert WHY_NOT in briefed.rpartition("<ekiden-brief>")[2]
        assert chat.say().count("<ekiden-brief>") == briefed.count("<ekiden-brief>") == 2

        chat.chatter()
        chat.say("we-finish")
        chat.say()
        other.say()
        assert compactions(model) == 1, "after a repeated checkpoint"


def test_a_compaction_by_hand_stands_for_the_one_after_a_checkpoint(machine, model):
    machine.ekiden("setup", "hermes")
    with start(machine, model, "hermes", Rule("we-finish", [Call("ekiden__checkpoint", COMPLETE)])) as agent:
        chat = Chat(agent, model)
        chat.chatter()
        chat.say("we-finish")
        agent.prompt(chat.session, "/compact")
        assert WHY_NOT in chat.say().rpartition("<ekiden-brief>")[2]
    assert compactions(model) == 1


def test_hermes_compacts_once_when_each_turn_is_a_new_process(machine, model):
    machine.ekiden("setup", "hermes")
    work = [Call("ekiden__kanban_create", {"title": f"Step {n}"}) for n in range(8)]
    model.script(*SUMMARISER, Rule("we-finish", [*work, Call("ekiden__checkpoint", COMPLETE)]), Rule("turn-"))

    session = machine.turn("hermes", "we-finish").session
    for prompt in ["turn-two", "turn-three"]:
        session = machine.turn("hermes", prompt, resume=session).session
        sent = next(request.text for request in model.asked(prompt) if request.tools)
        assert compactions(model) == 1
        assert sent.count("<ekiden-brief>") == 2
        assert WHY_NOT in sent.rpartition("<ekiden-brief>")[2]


def test_a_hermes_conversation_too_short_to_compact_gets_only_the_brief(machine, model):
    machine.ekiden("setup", "hermes")
    with start(machine, model, "hermes", Rule("we-finish", [Call("ekiden__checkpoint", COMPLETE)])) as agent:
        chat = Chat(agent, model)
        chat.say("we-finish")
        assert WHY_NOT in chat.say().rpartition("<ekiden-brief>")[2]
    assert compactions(model) == 0


@pytest.mark.parametrize("client", CLIENTS)
def test_the_request_after_an_automatic_compaction_in_mid_turn_has_the_reasons(machine, model, client):
    machine.ekiden("setup", client)
    fill = Rule("fill-the-context", [Call("ekiden__kanban_list")], input_tokens=990_000)
    # Codex keeps the prompt beside the summary, so the summary must select a rule of its own.
    with start(machine, model, client, Rule(SUMMARY), fill) as agent:
        chat = Chat(agent, model)
        chat.chatter()
        # From outside, so that no part of the conversation holds them.
        machine.call("checkpoint", decisions=DECISIONS, rejected=REJECTED)
        assert REASONS[0] not in chat.say("fill-the-context")

    summarised = next(index for index, request in enumerate(model.requests) if request.reply.text == SUMMARY)
    sent = next(request.text for request in model.requests[summarised + 1 :] if request.tools)
    assert [reason for reason in REASONS if reason not in sent] == []
