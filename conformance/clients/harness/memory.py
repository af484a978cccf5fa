"""What the tests of memory share: a complete checkpoint, and a summariser that forgets everything."""

from harness.model import Model
from harness.script import Json, Rule

COMPLETE: Json = {
    "title": "feat(cart): keep carts",
    "goal": "Carts outlive a restart",
    "changes": ["Carts are stored"],
    "verification": ["The cart tests pass"],
    "rejected": [{"option": "Keep carts in Redis", "why": "Nobody here can run a second service"}],
    "risks": [],
    "open_questions": [],
    "next_steps": ["Expire old carts"],
}

SUMMARY = "<summary>They talked about a shop.</summary>"  # Claude Code asks again if the tags are missing
# Words by which Claude Code, Codex and Hermes ask for a summary. These rules go first, as such a request quotes prompts.
SUMMARISER = [
    Rule(words, answer=SUMMARY)
    for words in ("create a detailed summary", "CONTEXT CHECKPOINT COMPACTION", "You are a summarization agent")
]


def compactions(model: Model) -> int:
    """How many summaries the model has written."""
    return sum(request.reply.text == SUMMARY for request in model.requests)
