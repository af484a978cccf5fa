"""A user's machine in a scratch folder: one home with all three clients and ekiden, and a repository to work in."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import configs
from harness.model import Model
from harness.script import Json

CLIENTS = ("hermes", "codex", "claude")
# Under this name Codex offers tools as it does to real users: to a script that the model writes.
CODE_MODE_MODEL = "gpt-6.2-sol"
PATIENCE = 300  # seconds for any one program
BINARY = Path(os.environ.get("EKIDEN") or Path(__file__).parents[3] / "target/debug/ekiden").absolute()

Done = subprocess.CompletedProcess[str]


@dataclass(frozen=True)
class Turn:
    """A headless client's finished turn."""

    session: str
    output: str


class Machine:
    """Its programs inherit PATH and nothing else."""

    def __init__(self, root: Path, model: Model) -> None:
        self.root, self.model, self.binary = root.resolve(), model, str(BINARY)
        self.home, self.cwd, tmp = self.root / "home", self.root / "work", self.root / "tmp"
        self.launcher: list[str] = []
        self.ekiden_home = self.home / ".ekiden"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(tmp),
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "NO_BROWSER": "1",
            # codex-acp's own default has a model review approvals; this mode asks the ACP client.
            "INITIAL_AGENT_MODE": "workspace-write",
        }
        for path, text in configs.files(model.url).items():
            self.append(path, text)
        self.cwd.mkdir()
        tmp.mkdir()
        self.run("git", "init")
        self.run("git", "commit", "--allow-empty", "-m", "Start")

    def append(self, path: str, text: str) -> None:
        """Add to a file in the user's home, such as ".ekiden/config.toml"."""
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a", encoding="utf-8") as opened:
            opened.write(text)

    def hide_landlock(self) -> None:
        """From now on, ekiden and all that it starts see a kernel without Landlock."""
        self.launcher = [sys.executable, str(Path(__file__).with_name("no_landlock.py"))]

    def ekiden(self, *arguments: str, stdin: str = "", check: bool = True) -> Done:
        return self.run(*self.launcher, self.binary, *arguments, stdin=stdin, check=check)

    def call(self, tool: str, **arguments: Any) -> Json:
        """The reply to one tool call, which must not be refused."""
        reply: Json = json.loads(self.ekiden("call", tool, "-", stdin=json.dumps(arguments)).stdout)
        return reply

    def turn(self, client: str, prompt: str, *flags: str, resume: str | None = None) -> Turn:
        """Run a client's headless command line for one prompt, in a new conversation or in `resume`."""
        again = ["resume" if client == "codex" else "--resume", resume] if resume else []
        arguments = {
            "hermes": ["chat", "-Q", *flags, *again, "-q", prompt],
            "codex": ["exec", "--json", *flags, *again, "--", prompt],
            "claude": ["-p", "--output-format", "stream-json", "--verbose", *flags, *again, "--", prompt],
        }
        done = self.run(client, *arguments[client])
        session = re.search(r'(?:session|thread)_id"?: ?"?([\w-]+)', done.stderr if client == "hermes" else done.stdout)
        assert session, f"{client} named no session:\n{done.stdout}\n{done.stderr}"
        return Turn(session[1], done.stdout)

    @staticmethod
    def acp_command(client: str) -> list[str]:
        return {"hermes": ["hermes", "acp"], "codex": ["codex-acp"], "claude": ["claude-agent-acp"]}[client]

    def run(self, *command: str, stdin: str = "", check: bool = True) -> Done:
        """Run a command in the repository, then end whatever is left of its process group."""
        # Files, because a pipe would stay open for as long as any descendant lives.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            child = subprocess.Popen(
                command,
                cwd=self.cwd,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            try:
                child.communicate(stdin.encode(), PATIENCE)
            finally:
                end_group(child)
            out.seek(0)
            err.seek(0)
            stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
        assert not (check and child.returncode), f"{command} exited with {child.returncode}:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def end_group(child: subprocess.Popen[Any]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
