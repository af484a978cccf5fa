"""Times Hermes Agent's Kanban handlers, with no transport: `seed|calls|write COUNT BODY`. Prints one line of JSON."""

import importlib
import json
import logging
import random
import sys
import time
from collections import defaultdict
from typing import Any

logging.disable(logging.CRITICAL)
kanban = importlib.import_module("hermes_cli.kanban_db")
importlib.import_module("tools.kanban_tools")  # registers the handlers
registry = importlib.import_module("tools.registry").registry


def timed(millis: list[float], tool: str, **arguments: object) -> Any:
    handler = registry.get_entry(f"kanban_{tool}").handler
    start = time.perf_counter()
    reply = handler(arguments)
    millis.append((time.perf_counter() - start) * 1000)
    return json.loads(reply)


def seed(count: int, body: str) -> object:
    """Makes the same mix of cards as ekiden gets, and gives one's id."""
    done, ready = count // 2, count * 3 // 10
    ids: list[str] = []
    with kanban.connect_closing() as database:
        database.execute("PRAGMA synchronous=OFF")  # for this connection alone
        for number in range(count):
            parents = [ids[done + number % ready]] if number >= done + ready else []
            fields = {"title": f"Batch {number}", "assignee": f"lane{number % 5}", "priority": number % 3}
            ids.append(kanban.create_task(database, body=body, parents=parents, **fields))
            if number < done:
                kanban.add_comment(database, ids[-1], "seeder", "Counted twice.")
                kanban.complete_task(database, ids[-1], summary="Totals match.")
    return ids[0]


def calls(samples: int, body: str) -> object:
    took: dict[str, list[float]] = defaultdict(list)

    def call(tool: str, **arguments: object) -> Any:
        reply = timed(took[tool], tool, **arguments)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply

    with kanban.connect_closing() as database:
        ids = [row[0] for row in database.execute("SELECT id FROM tasks")]
    choice = random.Random(1).choice
    for _ in range(samples):
        card = call("create", title="Probe", assignee="lane0", body=body)["task_id"]
        call("show", task_id=choice(ids))
        call("list")
        call("comment", task_id=choice(ids), body="A short note.")
        with kanban.connect_closing() as database:  # Hermes has no tool for this
            kanban.claim_task(database, card)
        call("complete", task_id=card, summary="Finished.", metadata={"checked": True})
    return took


def write(rounds: int, body: str) -> object:
    print("ready", flush=True)
    input()
    took: list[float] = []
    errors = 0
    for _ in range(rounds):
        replies = [timed(took, "create", title="Raced", assignee="lane0", body=body)]
        if card := replies[0].get("task_id"):
            replies.append(timed(took, "comment", task_id=card, body="A short note."))
            replies.append(timed(took, "complete", task_id=card, summary="Finished."))
        errors += sum("error" in reply for reply in replies)
    return {"took": took, "errors": errors}


if __name__ == "__main__":
    job = {"seed": seed, "calls": calls, "write": write}[sys.argv[1]]
    print(json.dumps(job(int(sys.argv[2]), sys.argv[3])), flush=True)
