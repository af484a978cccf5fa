"""ekiden's context engine. `ekiden setup hermes` writes this file, and overwrites any change to it.

Hermes's own compressor does all the summarising. This adds one compaction as the turn after a complete checkpoint
starts, and puts ekiden's brief into the very next request after any compaction.
"""

import json
import logging
import os
import re
import subprocess
import threading
from pathlib import Path
from typing import Any

from agent.context_compressor import COMPRESSED_SUMMARY_METADATA_KEY, ContextCompressor
from hermes_cli.config import load_config

Message = dict[str, Any]

TOOL = "mcp__ekiden__checkpoint"
# Hermes wraps the reply in JSON of its own, which escapes the quotes.
COMPLETE = re.compile(r'"checkpoint_id\\*":\s*\\*"(\w+).*"compress\\*":\s*true', re.DOTALL)
# Left in the summary, so that a checkpoint which survives a compaction does not cause another.
COMPACTED = "[Compacted after checkpoint {}]"

# The session whose turn is to start with a compaction. Hermes's background review runs the hooks on another thread,
# under the same session id.
due = threading.local()


def register(ctx: Any) -> None:
    ctx.register_context_engine(Engine(load_config()))
    ctx.register_hook("pre_llm_call", before_turn)


def before_turn(session_id: str, conversation_history: list[Message], **_: Any) -> dict[str, str] | None:
    due.session = None
    # Inside a run, ekiden itself decides when to compact.
    if "EKIDEN_RUN" in os.environ or not finished_checkpoint(conversation_history[:-1]):
        return None
    due.session = session_id
    return {"context": brief()}


class Engine(ContextCompressor):  # type: ignore[misc]
    abort_on_summary_failure: bool
    _ineffective_compression_count: int

    def __init__(self, config: dict[str, Any]) -> None:
        # Hermes hands a plugin none of the user's settings. It does call `update_model` with the real model.
        settings, model = config.get("compression") or {}, config.get("model")
        super().__init__(
            model="",
            config_context_length=200_000,
            quiet_mode=True,
            threshold_percent=float(settings.get("threshold", 0.5)),
            summary_target_ratio=float(settings.get("target_ratio", 0.2)),
            protect_first_n=max(0, int(settings.get("protect_first_n", 3))),
            protect_last_n=int(settings.get("protect_last_n", 20)),
            abort_on_summary_failure=str(settings.get("abort_on_summary_failure")).lower() in {"true", "1", "yes"},
            max_tokens=model.get("max_tokens") if isinstance(model, dict) else None,
        )
        self._by_choice = False

    @property
    def name(self) -> str:
        return "ekiden"

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        is_due = getattr(due, "session", None) == self._session_id
        if is_due:
            due.session = None
        needed = bool(super().should_compress(prompt_tokens))
        self._by_choice = is_due and not needed and not self._automatic_compression_blocked()
        return needed or self._by_choice

    def compress(self, messages: list[Message], *args: Any, **kwargs: Any) -> list[Message]:
        by_choice, self._by_choice = self._by_choice, False
        checkpoint = finished_checkpoint(messages) or finished_checkpoint(messages[:-1])
        count = self.compression_count
        compressed: list[Message]
        if by_choice:
            compressed = self._compress_if_harmless(messages, *args, **kwargs)
        else:
            compressed = super().compress(messages, *args, **kwargs)
        if self.compression_count == count:
            return messages if by_choice else compressed
        additions = [COMPACTED.format(checkpoint)] if checkpoint else []
        # After a checkpoint, this turn's message has the brief already.
        if not (by_choice and compressed[-1].get("api_content")):
            additions.append(brief())
        append_to_summary(compressed, "\n\n".join(["", *additions]))
        return compressed

    def _compress_if_harmless(self, messages: list[Message], *args: Any, **kwargs: Any) -> list[Message]:
        """Drop nothing when the summariser fails, and do not let a short conversation count against later ones."""
        abort, ineffective = self.abort_on_summary_failure, self._ineffective_compression_count
        self.abort_on_summary_failure = True
        try:
            return list(super().compress(messages, *args, **kwargs))
        finally:
            self.abort_on_summary_failure, self._ineffective_compression_count = abort, ineffective


def finished_checkpoint(messages: list[Message]) -> str | None:
    """The id of the last turn's last complete checkpoint, unless a compaction has followed it."""
    start = max((index for index, message in enumerate(messages) if message.get("role") == "user"), default=0)
    turn = messages[start:]
    calls = {call.get("id") for message in turn for call in message.get("tool_calls") or [] if TOOL in str(call)}
    results = [str(message.get("content")) for message in turn if message.get("tool_call_id") in calls]
    ids: list[str] = [found[1] for result in results if (found := COMPLETE.search(result))]
    if not ids or any(COMPACTED.format(ids[-1]) in str(message.get("content")) for message in messages):
        return None
    return ids[-1]


def append_to_summary(messages: list[Message], text: str) -> None:
    """A message of its own would be lost when Hermes merges neighbours of one role."""
    for message in messages:
        if message.get(COMPRESSED_SUMMARY_METADATA_KEY):
            is_text = isinstance(message["content"], str)
            message["content"] += text if is_text else [{"type": "text", "text": text}]
            return


def brief() -> str:
    try:
        hook = json.loads(Path(__file__).with_name("setup.json").read_bytes())["hook"]
        event = json.dumps({"hook_event_name": "compaction"}).encode()
        done = subprocess.run(hook, input=event, capture_output=True, timeout=30, check=True)
        return str(json.loads(done.stdout)["context"])
    except (OSError, ValueError, KeyError, subprocess.SubprocessError) as error:
        logging.getLogger(__name__).warning("ekiden gave no brief (%r). Run `ekiden doctor`.", error)
        return ""
