"""The presets as children: each one's own tools, and a delegation followed to its end."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.machine import CODE_MODE_MODEL, PATIENCE, Machine
from harness.script import Call, Json


@dataclass(frozen=True)
class Child:
    """A preset with a model."""

    agent: str
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.agent}-code-mode" if self.model == CODE_MODE_MODEL else self.agent

    @property
    def vendor(self) -> str:
        return self.agent.removesuffix("-acp")

    def hire(self, machine: Machine, name: str = "kid", settings: str = "") -> None:
        """Make it the profile `name`, with more lines of TOML."""
        model = f'model = "{self.model}"' if self.model else ""
        machine.append(".ekiden/config.toml", f'[profiles.{name}]\nagent = "{self.agent}"\n{model}\n{settings}\n')

    def shell(self, line: str) -> Call:
        tools = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd"), "hermes": ("terminal", "command")}
        tool, key = tools[self.vendor]
        # Each would otherwise stop waiting for an install or a build.
        patience = {"claude": {"timeout": 240_000}, "codex": {"yield_time_ms": 30_000}, "hermes": {"timeout": 240}}
        return Call(tool, {key: line} | patience[self.vendor])

    def read(self, path: str) -> Call:
        """Read a file with the agent's own tool. Codex has one only for images."""
        tools = {"claude": ("Read", "file_path"), "codex": ("view_image", "path"), "hermes": ("read_file", "path")}
        tool, key = tools[self.vendor]
        return Call(tool, {key: path})

    def write(self, path: str, line: str) -> Call:
        """Make a file of one line, with the tool that the agent has for it."""
        if self.vendor == "claude":
            return Call("Write", {"file_path": path, "content": f"{line}\n"})
        if self.vendor == "hermes":
            return Call("write_file", {"path": path, "content": f"{line}\n"})
        patch: Any = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        # Codex offers `apply_patch` only to models that it knows.
        return Call("apply_patch", patch) if self.model else self.shell(f"echo {line} > {path}")


HERMES, CODEX, CLAUDE = Child("hermes"), Child("codex"), Child("claude")
CODE_MODE = Child("codex", CODE_MODE_MODEL)
ADAPTERS = [Child("claude-acp"), Child("codex-acp")]


def report(summary: str) -> Call:
    return Call("__delegate_result", {"summary": summary})


def delegate(machine: Machine, goal: str, **arguments: Any) -> str:
    """Start the profile `kid` on a goal, and give the delegation's id."""
    return str(machine.call("delegate_task", goal=goal, profile="kid", wait_seconds=0, **arguments)["delegation_id"])


def outcome(machine: Machine, delegation: str) -> Json:
    """The result of a delegation's one child, once it has ended."""
    reply = machine.call("delegate_status", delegation_id=delegation, wait_seconds=PATIENCE - 20)
    assert reply["status"] == "finished", reply
    result: Json = reply["results"][0]
    return result


def settle(machine: Machine, card: str) -> Json:
    """A card, once it is done or waits for someone."""
    machine.call("kanban_wait", task_ids=[card], wait_seconds=PATIENCE - 20)
    task: Json = machine.call("kanban_show", task_id=card)["task"]
    return task


def transcripts(machine: Machine, kind: str) -> list[str]:
    """The transcript of every run of one kind."""
    runs = [run for run in machine.call("runs_list")["runs"] if run["kind"] == kind]
    return [(machine.ekiden_home / f"runs/{run['id']}/transcript.log").read_text() for run in runs]


def until(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return seen
