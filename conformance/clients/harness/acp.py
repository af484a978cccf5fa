"""A minimal blocking ACP client over stdio that keeps every message it sees."""

import contextlib
import json
import queue
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

from harness.machine import PATIENCE, Machine, end_group
from harness.script import Json


class AcpError(Exception):
    """The agent answered with an error, exited, or did not answer in time."""


class AcpAgent:
    """An agent's process, such as `machine.acp_command("hermes")` or `ekiden acp`, for use in a `with` block."""

    def __init__(self, machine: Machine, command: list[str], permission: str = "allow_once") -> None:
        self.cwd = machine.cwd
        self.permission = permission  # the kind of option to pick when asked
        self.received: list[Json] = []
        self._inbox: queue.Queue[str] = queue.Queue()
        self._next_id = 0
        with (machine.root / "acp.stderr").open("ab") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=machine.cwd,
                env=machine.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
                start_new_session=True,
            )
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self.process.stdin.close()
            self.process.wait(5)
        end_group(self.process)

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._inbox.put(line)
        self._inbox.put("")

    def send(self, message: Json) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message) + "\n")
        self.process.stdin.flush()

    def request(self, method: str, params: Json, timeout: float = PATIENCE) -> Any:
        self._next_id += 1
        self.send({"id": self._next_id, "method": method, "params": params})
        deadline = time.monotonic() + timeout
        while True:
            try:
                line = self._inbox.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise AcpError(f"no answer to {method} in {timeout} s") from None
            if not line:
                raise AcpError(f"the agent exited during {method}")
            message = json.loads(line)
            self.received.append(message)
            if "method" in message:
                if "id" in message:
                    self._answer(message)
            elif message["id"] == self._next_id:
                if "error" in message:
                    raise AcpError(json.dumps(message["error"]))
                return message["result"]

    def _answer(self, request: Json) -> None:
        if request["method"] != "session/request_permission":
            error = {"code": -32601, "message": "method not found"}
            return self.send({"id": request["id"], "error": error})
        outcome = {"outcome": "cancelled"}
        for option in request["params"]["options"]:
            if option["kind"] == self.permission:
                outcome = {"outcome": "selected", "optionId": option["optionId"]}
                break
        self.send({"id": request["id"], "result": {"outcome": outcome}})

    def new_session(self, servers: Sequence[Json] = ()) -> str:
        """Open a session, after the handshake if this is the first message."""
        if not self._next_id:
            self.request("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        return str(self.request("session/new", {"cwd": str(self.cwd), "mcpServers": list(servers)})["sessionId"])

    def prompt(self, session: str, text: str, timeout: float = PATIENCE) -> tuple[Json, str]:
        """Return the prompt's result and the text the agent streamed meanwhile."""
        start = len(self.received)
        params = {"sessionId": session, "prompt": [{"type": "text", "text": text}]}
        result = self.request("session/prompt", params, timeout)
        seen = self.received[start:]
        updates = [m["params"]["update"] for m in seen if m.get("method") == "session/update"]
        chunks = [u["content"] for u in updates if u["sessionUpdate"] == "agent_message_chunk"]
        return result, "".join(chunk.get("text", "") for chunk in chunks)
