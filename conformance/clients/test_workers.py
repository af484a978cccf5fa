"""On another machine, a real agent is confined, steered and paid for as on this one, and its card lands."""

import contextlib
import json
import subprocess

import pytest

from harness import Call, Machine, Rule
from harness.children import CLAUDE, CODEX, HERMES, settle, until
from harness.projects import KEY
from harness.script import INPUT_TOKENS


@contextlib.contextmanager
def started(machine, *arguments, **variables):
    command, env = [machine.binary, *arguments], machine.env | variables
    with subprocess.Popen(command, cwd=machine.cwd, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def attic(machine, model, tmp_path):
    """A worker of the machine's board."""
    remote = str(tmp_path / "remote.git")
    machine.run("git", "clone", "--bare", ".", remote)
    machine.run("git", "remote", "add", "origin", remote)
    machine.append(".ekiden/config.toml", "[boards.work]\nworkers = true\n")
    machine.call("boards_create")
    made = machine.ekiden("--as-person", "--json", "token", "create", "attic", "--role", "runner")

    worker = Machine(tmp_path / "attic", model)
    worker.run("git", "remote", "add", "origin", remote)
    worker.run("git", "fetch", "origin")
    worker.run("git", "reset", "--hard", "origin/main")
    worker.append(".ekiden/config.toml", f'[boards.work]\nrepository = "{worker.cwd}"\n')
    with started(machine, "serve", "--listen", "127.0.0.1:0") as server:
        url = server.stdout.readline().strip()
        with started(worker, "worker", url, EKIDEN_TOKEN=json.loads(made.stdout)["token"]):
            until(lambda: machine.call("workers_list")["workers"])
            yield worker


@pytest.mark.parametrize("child", [CLAUDE, CODEX, HERMES], ids=str)
def test_a_card_lands_from_a_worker(machine, model, attic, child):
    attic.append(".ssh/id_ed25519", KEY)
    lines = [
        "cat ~/.ssh/id_ed25519; touch begun; until test -f go; do sleep 0.1; done; rm begun go",
        "echo made >made.txt && git add made.txt && git commit --quiet --message Make",
    ]
    complete = Call("__kanban_complete", {"summary": "made"})
    model.script(Rule("card-title", [*map(child.shell, lines), complete]))
    fields = {"title": "card-title", "assignee": child.agent, "verify": "test -f made.txt", "land": True}
    card = json.loads(machine.ekiden("--as-person", "call", "kanban_create", json.dumps(fields)).stdout)["task_id"]
    folder = attic.ekiden_home / "workspaces" / card
    until((folder / "begun").exists)
    machine.call("kanban_comment", task_id=card, body="count-in-cents")
    (folder / "go").touch()

    assert settle(machine, card)["status"] == "done"
    assert machine.run("git", "--git-dir=../remote.git", "show", "main:made.txt").stdout == "made\n"
    assert min(len(request.results) for request in model.requests if "count-in-cents" in request.text) == 1
    assert "Permission denied" in model.requests[-1].text
    assert not any(KEY.strip() in request.text for request in model.requests)
    until(lambda: not machine.call("runs_list", active=True)["runs"])
    assert machine.call("spend")["total"]["input_tokens"] == len(model.requests) * INPUT_TOKENS
