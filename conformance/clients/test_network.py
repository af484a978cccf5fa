"""Real clients of `ekiden serve`, each with a token and configured as the manual says."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import CLIENTS, Call, Rule

# The SDK's transport takes only a URL, so the token goes in as a subprotocol.
SDK_CLIENT = """
const [modules, url, token] = process.argv.slice(1);
const load = require("node:module").createRequire(modules + "/");
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { WebSocketClientTransport } = load("@modelcontextprotocol/sdk/client/websocket.js");
const { ResourceUpdatedNotificationSchema } = load("@modelcontextprotocol/sdk/types.js");
globalThis.WebSocket = class extends WebSocket {
  constructor(address, protocol) { super(address, [protocol, `bearer.${token}`]); }
};
(async () => {
  const client = new Client({ name: "sdk", version: "0" });
  const updated = new Promise((resolve) => client.setNotificationHandler(ResourceUpdatedNotificationSchema, resolve));
  await client.connect(new WebSocketClientTransport(new URL(url)));
  await client.subscribeResource({ uri: "ekiden://board" });
  const { tools } = await client.listTools();
  const made = await client.callTool({ name: "kanban_create", arguments: { title: "From the SDK" } });
  const board = await client.readResource({ uri: (await updated).params.uri });
  const prompt = await client.getPrompt({ name: "resume" });
  console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), made, board, prompt }));
  await client.close();
})();
"""


@pytest.fixture
def address(machine):
    command = [machine.binary, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=machine.cwd, env=machine.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip().removeprefix("http://")
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture
def token(machine):
    return machine.ekiden("--as-person", "token", "create", "laptop", "--role", "orchestrator").stdout.strip()


def connect(machine, client, address, token):
    """Configures a client, and gives the flags that its turn needs."""
    url = f"{address}/mcp?client={client}"
    if client == "hermes":
        entry = {"url": f"http://{url}", "headers": {"Authorization": f"Bearer {token}"}}
        machine.append(
            ".hermes/config.yaml", f"mcp_discovery_timeout: 60\nmcp_servers:\n  ekiden: {json.dumps(entry)}\n"
        )
    elif client == "codex":
        entry = f'url = "http://{url}"\nhttp_headers = {{ Authorization = "Bearer {token}" }}\nrequired = true\n'
        machine.append(".codex/config.toml", f'[mcp_servers.ekiden]\n{entry}default_tools_approval_mode = "approve"\n')
    else:
        entry = {"type": "ws", "url": f"ws://{url}", "headers": {"Authorization": f"Bearer {token}"}}
        return ["--mcp-config", json.dumps({"mcpServers": {"ekiden": entry}}), "--allowedTools", "mcp__ekiden"]
    return []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_with_a_token_creates_a_card_and_delegates(machine, model, address, token, client):
    # Slow enough for progress to be reported.
    machine.append(
        ".ekiden/config.toml", '[agents.kid]\nkind = "command"\ncommand = ["sh", "-c", "sleep 3; echo 12 bees"]\n'
    )
    calls = [
        Call("__kanban_create", {"title": "From afar"}),
        Call("__delegate_task", {"goal": "Count", "profile": "kid"}),
    ]
    model.script(Rule("the-prompt", calls))

    machine.turn(client, "the-prompt", *connect(machine, client, address, token))

    [row] = machine.call("kanban_list")["tasks"]
    assert machine.call("kanban_show", task_id=row["id"])["task"]["created_by"] == "laptop"
    results = model.asked("the-prompt")[-1].results
    assert row["id"] in results[0]
    assert "12 bees" in results[1]


def test_the_typescript_sdk_on_websocket(machine, address, token):
    modules = Path(shutil.which("acpx")).parents[1]
    done = machine.run("node", "--experimental-websocket", "-e", SDK_CLIENT, str(modules), f"ws://{address}/mcp", token)
    seen = json.loads(done.stdout)
    assert "delegate_task" in seen["tools"]
    assert seen["made"]["structuredContent"]["task_id"] in seen["board"]["contents"][0]["text"]
    assert "From the SDK" in seen["prompt"]["messages"][1]["content"]["resource"]["text"]
