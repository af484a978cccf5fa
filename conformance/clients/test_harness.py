"""The other tests rest on this: each client finds the scripted model from its own files, and keeps a conversation."""

import pytest

from harness import CLIENTS, Rule


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_talks_to_the_scripted_model_and_resumes(machine, model, client):
    model.script(Rule("first-prompt", answer="first-answer"), Rule("second-prompt", answer="second-answer"))
    first = machine.turn(client, "first-prompt")
    second = machine.turn(client, "second-prompt", resume=first.session)
    assert "first-answer" in first.output
    assert "second-answer" in second.output
    assert "first-answer" in model.asked("second-prompt")[0].text
