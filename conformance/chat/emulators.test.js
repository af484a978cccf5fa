// Each bridge, through the real binary, against an emulator that somebody else wrote.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

import { startDiscordServer, startTelegramServer } from "@openclaw/crabline";
import { createEmulator } from "emulate";
import { WebSocketServer } from "ws";

const host = "127.0.0.1";

async function until(what, probe) {
  for (const start = Date.now(); Date.now() - start < 60_000; await setTimeout(100)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`gave up waiting for ${what}`);
}

async function send(url, headers, body) {
  const request = { method: "POST", headers: { "content-type": "application/json", ...headers } };
  const response = await fetch(url, { ...request, body: JSON.stringify(body) });
  const answer = await response.json();
  assert.ok(response.ok && answer.ok !== false, JSON.stringify(answer));
  return answer;
}

function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "ekiden-chat-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Comments both ways, a thread, buttons, long text, a command and a restart. */
async function converse(home, service) {
  const table = Object.entries(service.table).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
  writeFileSync(join(home, "config.toml"), `[[chat]]\ntoken_env = "BOT"\n${table.join("")}`);
  writeFileSync(join(home, ".env"), `BOT=${service.token}\nAPP=xapp-stand-in\n`);
  // With no PATH, no agent can be started.
  const options = { cwd: home, env: { HOME: home, EKIDEN_HOME: home, PATH: "" } };
  const call = async (tool, fields = {}) => {
    const words = ["--as-person", "call", tool, JSON.stringify(fields)];
    return JSON.parse((await promisify(execFile)(process.env.EKIDEN, words, options)).stdout);
  };
  const comments = async (task_id) => (await call("kanban_show", { task_id })).comments.map(({ body }) => body);
  const posted = (words) => until(words, async () => (await service.posts()).find(({ text }) => text.includes(words)));
  const serving = async (work) => {
    const stdio = ["ignore", "ignore", "inherit"];
    const server = spawn(process.env.EKIDEN, ["serve", "--listen", `${host}:0`], { ...options, stdio });
    const exit = once(server, "exit");
    try {
      await until("the bridge", async () => (await call("status")).bridges[0].heard_at);
      await work();
      assert.deepEqual((await call("status")).bridges[0].problems, []);
    } finally {
      server.kill();
      await exit;
    }
  };

  const { task_id } = await call("kanban_create", { title: "Wire the pump" });
  await serving(async () => {
    await service.say("Hello");
    await until("the comment", async () => (await comments("main")).includes("Hello"));
    await call("kanban_comment", { task_id, body: `${"A long line\n".repeat(400)}End` });
    const { thread } = await posted("End");
    assert.ok(thread);
    if (service.routesThreads) {
      await service.say("In the thread", thread);
      await until("the thread's comment", async () => (await comments(task_id)).includes("In the thread"));
    }
    await call("kanban_block", { task_id, reason: "Not today" });
    await posted("Not today");
    await service.say("/status");
    await posted("Needs you (1)");
  });
  await service.say("While it was down");
  await serving(() => until("the catch-up", async () => (await comments("main")).includes("While it was down")));
  assert.deepEqual(await comments("main"), ["Hello", "While it was down"]);
  assert.equal((await service.posts()).filter(({ text }) => text.includes("Needs you")).length, 1);
}

const inject = ({ endpoints, adminToken }, body) =>
  send(endpoints.adminInboundUrl, { "x-crabline-admin-token": adminToken }, body);

test("Telegram", async (t) => {
  const [home, posts, chatId] = [scratch(t), [], -1001234567890];
  const onEvent = ({ path, body }) => {
    if (path?.endsWith("/sendMessage")) posts.push({ text: body.text, thread: body.message_thread_id });
  };
  const { manifest, close } = await startTelegramServer({ host, onEvent, recorderPath: join(home, "record") });
  try {
    await converse(home, {
      token: manifest.botToken,
      table: { kind: "telegram", channel: chatId, allowed_users: [11], api_url: manifest.baseUrl },
      // The emulator never sets `is_topic_message`.
      routesThreads: false,
      say: (text) => inject(manifest, { chatId, chatType: "supergroup", isForum: true, fromId: 11, text }),
      posts: () => posts,
    });
  } finally {
    await close();
  }
});

test("Discord", async (t) => {
  const [home, posts, senderId] = [scratch(t), [], "135000000000000011"];
  const onEvent = ({ method, path, body }) => {
    const [, to] = (method === "POST" && path?.match(/channels\/(\d+)\/messages$/)) || [];
    if (to) posts.push({ text: body.content, thread: to !== channelId && to });
  };
  const { manifest, close } = await startDiscordServer({ host, onEvent, recorderPath: join(home, "record") });
  const { guildId, channelId } = manifest.fixture;
  try {
    await converse(home, {
      token: manifest.botToken,
      table: { kind: "discord", channel: channelId, allowed_users: [senderId], api_url: `${manifest.baseUrl}/api/v10` },
      routesThreads: true,
      say: (content, thread) => inject(manifest, { guildId, senderId, content, channelId: thread ?? channelId }),
      posts: () => posts,
    });
  } finally {
    await close();
  }
});

async function listening(server) {
  await once(server.listen(0, host), "listening");
  return server.address().port;
}

test("Slack", async (t) => {
  const probe = createServer();
  const port = await listening(probe);
  await once(probe.close(), "close");
  const tokens = { "xoxb-of-the-bot": { login: "shop" }, "xoxp-of-ann": { login: "ann" } };
  const seed = { tokens, slack: { users: [{ name: "shop" }, { name: "ann" }] } };
  const emulator = await createEmulator({ service: "slack", hostname: host, port, seed });
  const api = `http://${host}:${port}`;
  const asAnn = (method, body = {}) => send(`${api}/api/${method}`, { authorization: "Bearer xoxp-of-ann" }, body);

  // The emulator has no Socket Mode, so this adds that, and passes all else on.
  const front = createServer(async (request, response) => {
    if (request.url.endsWith("apps.connections.open")) {
      return response.end(JSON.stringify({ ok: true, url: `ws://${host}:${front.address().port}/` }));
    }
    // Nor does it take the GETs that Slack does.
    const { pathname, searchParams } = new URL(request.url, api);
    const body = request.method === "GET" ? searchParams.toString() : await buffer(request);
    const type = request.headers["content-type"] ?? "application/x-www-form-urlencoded";
    const headers = { authorization: request.headers.authorization, "content-type": type };
    const answer = await fetch(api + pathname, { method: "POST", headers, body });
    response.writeHead(answer.status).end(await answer.text());
  });
  const sockets = new WebSocketServer({ server: front });
  sockets.on("connection", (socket) => socket.send(JSON.stringify({ type: "hello" })));
  try {
    const api_url = `http://${host}:${await listening(front)}/api`;
    const channel = (await asAnn("conversations.list")).channels[0].id;
    const { user_id } = await asAnn("auth.test");
    await converse(scratch(t), {
      token: "xoxb-of-the-bot",
      table: { kind: "slack", app_token_env: "APP", channel, allowed_users: [user_id], api_url },
      routesThreads: true,
      async say(text, thread_ts) {
        const { message, ts } = await asAnn("chat.postMessage", { channel, text, thread_ts });
        const envelope = { type: "events_api", envelope_id: ts, payload: { event: { ...message, channel } } };
        sockets.clients.forEach((socket) => socket.send(JSON.stringify(envelope)));
      },
      async posts() {
        const { messages } = await asAnn("conversations.history", { channel });
        const threads = await Promise.all(messages.map(({ ts }) => asAnn("conversations.replies", { channel, ts })));
        const all = new Map([...messages, ...threads.flatMap((page) => page.messages)].map((one) => [one.ts, one]));
        return [...all.values()].map(({ text, thread_ts }) => ({ text, thread: thread_ts }));
      },
    });
  } finally {
    front.close().closeAllConnections();
    await emulator.close();
  }
});
