"""The files of a user who has logged in to each client, with the scripted model as the provider.

The address and the key are in the clients' own files, as a login would be, so they also reach a child whose environment
was stripped. Nothing here mentions ekiden.
"""

import json

from harness.model import CONTEXT_LENGTH, MODEL

API_KEY = "made-up-key"


def files(url: str) -> dict[str, str]:
    """The text of each file, by its path in the user's home."""
    return {
        ".hermes/config.yaml": hermes(url),
        ".codex/config.toml": codex(url),
        ".claude/settings.json": claude(url),
        ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
    }


def hermes(url: str) -> str:
    return f"""\
model:
  provider: custom
  default: {MODEL}
  base_url: {url}/v1
  api_key: {API_KEY}
  context_length: {CONTEXT_LENGTH}
model_catalog:
  enabled: false
security:
  allow_lazy_installs: false
  tirith_enabled: false
"""


def codex(url: str) -> str:
    return f"""\
model = "{MODEL}"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
experimental_bearer_token = "{API_KEY}"
wire_api = "responses"

[features]
apps = false
plugins = false
daemon_auto_start = false
unbounded_connection_retries = false
"""


def claude(url: str) -> str:
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    # The default mode has a model review each call, which the scripted one cannot do.
    return json.dumps({"env": env, "permissions": {"defaultMode": "default"}}, indent=2) + "\n"
