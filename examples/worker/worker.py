"""A worker on another machine: it claims cards over /rpc, and gives each to a command until none is ready.

    EKIDEN_TOKEN=... python3 worker.py http://127.0.0.1:7421 my-agent --some-flag

The command gets the card as JSON on stdin. What it prints is the summary, and if it fails the card is blocked.
This needs a `worker` token and Python's standard library.
"""

import json
import os
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

Json = dict[str, Any]

LEASE_SECONDS = 120
SUMMARY_CHARS = 4000


class RefusedError(Exception):
    """A reply whose `ok` is false."""


def call(url: str, tool: str, **params: Any) -> Json:
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": tool, "params": params}).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['EKIDEN_TOKEN']}"}
    with urllib.request.urlopen(urllib.request.Request(f"{url}/rpc", message, headers), timeout=60) as response:
        reply: Json = json.load(response)["result"]
    for notice in reply.get("notices", []):
        print(f"Notice: {notice!r}")
    if not reply["ok"]:
        raise RefusedError(reply["code"], reply["error"])
    return reply


def work(url: str, claim: Json, command: list[str]) -> str:
    """Runs the command on a claimed card, and gives the card's new status."""
    # With the run's id, the server refuses our writes once the card has passed to someone else.
    held = {"task_id": claim["task_id"], "run_id": claim["run_id"]}
    card = json.dumps({"task": claim["task"], "worker_context": claim["worker_context"]})
    env = {name: value for name, value in os.environ.items() if name != "EKIDEN_TOKEN"}
    with ThreadPoolExecutor() as pool:
        job = pool.submit(subprocess.run, command, input=card, env=env, stdout=subprocess.PIPE, text=True)
        while wait([job], timeout=LEASE_SECONDS / 3).not_done:
            call(url, "kanban_heartbeat", **held)
    done = job.result()
    output = done.stdout.strip()[-SUMMARY_CHARS:]
    if done.returncode:
        call(url, "kanban_block", **held, reason=f"{command[0]} exited with {done.returncode}. {output}")
        return "blocked"
    return str(call(url, "kanban_complete", **held, summary=output or "Done.")["status"])


def main(url: str, command: list[str]) -> None:
    while (claim := call(url, "kanban_claim", ttl_seconds=LEASE_SECONDS))["task_id"]:
        try:
            print(claim["task_id"], work(url, claim, command))
        except RefusedError as refusal:
            # The claim lapses, and the card is then ready for whoever can do better.
            print(claim["task_id"], *refusal.args)


if __name__ == "__main__":
    if len(sys.argv) < 3 or "EKIDEN_TOKEN" not in os.environ:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
