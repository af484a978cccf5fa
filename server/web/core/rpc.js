// The one WebSocket to `/rpc`: tool calls go out, and events come in.

/** @import { Event, Tools } from "#contract" */
import { redraw } from "./redraw.js";
import { identify, session, token } from "./session.js";

const RETRY_MS = { first: 250, longest: 3000 };
const PING_MS = 20_000;

export const connection = {
  isLive: false,
  /** Why the connection was last lost or refused. */
  problem: "",
};

/** @type {WebSocket | undefined} */
let socket;
let lastId = 0;
/** @type {Map<number, {resolve: (result: unknown) => void, reject: (error: Error) => void}>} */
const pending = new Map();

/**
 * Calls a tool. A refusal is thrown, with the server's own words.
 * @template {keyof Tools} Name
 * @param {Name} tool
 * @param {Tools[Name]["arguments"]} params
 * @returns {Promise<Tools[Name]["reply"]>}
 */
export async function call(tool, params) {
  const reply = /** @type {Tools[Name]["reply"] & {error?: string}} */ (await request(tool, params));
  if (!reply.ok) throw new Error(reply.error);
  return reply;
}

/**
 * Connects, and connects again whenever the connection is lost, until the server wants another token.
 * @param {(event?: Event) => void} onChange Gets each event, and nothing after a gap in which anything may have changed.
 */
export async function stayConnected(onChange) {
  for (let wait = RETRY_MS.first; ; wait = Math.min(wait * 2, RETRY_MS.longest)) {
    try {
      await identify();
      if (!session.caller) return;
      await listen(onChange);
    } catch (error) {
      if (connection.isLive) wait = RETRY_MS.first;
      Object.assign(connection, { isLive: false, problem: messageOf(error) });
      redraw();
    }
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

/** Lasts as long as one connection does, and throws when it ends. @param {(event?: Event) => void} onChange */
async function listen(onChange) {
  const address = new URL("rpc", location.href.replace(/^http/, "ws"));
  const current = (socket = new WebSocket(address, token() ? [`bearer.${token()}`] : []));
  let ping;
  try {
    await new Promise((_, reject) => {
      const lose = () => reject(new Error("The connection to the server was lost."));
      current.onclose = lose;
      current.onmessage = ({ data }) => receive(JSON.parse(data), onChange, lose);
      current.onopen = () => subscribe(onChange).catch(reject);
      // A sleeping laptop or a dropped route closes nothing, so silence counts as a loss too.
      let isAnswered = true;
      ping = setInterval(() => {
        if (!isAnswered) lose();
        isAnswered = false;
        call("events_list", {}).then(() => (isAnswered = true), reject);
      }, PING_MS);
    });
  } finally {
    clearInterval(ping);
    current.close();
    const lost = new Error("The connection was lost before the server answered. Check whether the change was made.");
    for (const { reject } of pending.values()) reject(lost);
    pending.clear();
  }
}

/** @param {() => void} onChange */
async function subscribe(onChange) {
  const { last_id } = await call("events_list", {});
  await request("events_subscribe", { after: last_id });
  Object.assign(connection, { isLive: true, problem: "" });
  onChange();
}

/**
 * @param {{id?: number, result: unknown, error?: {message: string}, params?: {result?: Event}}} message
 * @param {(event: Event) => void} onEvent
 * @param {() => void} lose
 */
function receive({ id, result, error, params }, onEvent, lose) {
  if (params?.result) return onEvent(params.result);
  // The subscription has ended, or the server could not read a request and so cannot say which.
  if (!id) return lose();
  if (error) pending.get(id)?.reject(new Error(error.message));
  else pending.get(id)?.resolve(result);
  pending.delete(id);
}

/** @param {string} method @param {object} params @returns {Promise<unknown>} */
function request(method, params) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) {
      throw new Error("Not connected to the server, so nothing was changed. Try again when it is back.");
    }
    pending.set(++lastId, { resolve, reject });
    socket.send(JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params }));
  });
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
