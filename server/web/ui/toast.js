// Short messages about what an action did.

/** @import { Tools } from "#contract" */
import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { call, messageOf } from "../core/rpc.js";
import { iconButton } from "./parts.js";

const LIFE_MS = { done: 4000, warning: 12_000, error: 20_000 };

/** @type {Set<{key: number, kind: string, text: string}>} */
const shown = new Set();
let lastKey = 0;

export function toasts() {
  return h(
    "div.toasts",
    { role: "status" },
    [...shown].map((each) =>
      h(
        "div.toast",
        { key: each.key, "data-kind": each.kind },
        h("span", each.text),
        iconButton("close", "Dismiss", () => dismiss(each)),
      ),
    ),
  );
}

/** @param {string} text @param {keyof typeof LIFE_MS} [kind] */
export function toast(text, kind = "done") {
  const each = { key: ++lastKey, kind, text };
  shown.add(each);
  setTimeout(() => dismiss(each), LIFE_MS[kind]);
  redraw();
}

/** @param {{key: number, kind: string, text: string}} each */
function dismiss(each) {
  shown.delete(each);
  redraw();
}

/**
 * Calls a tool for the person, and passes on the server's advice.
 * @template {keyof Tools} Name
 * @param {Name} tool @param {Tools[Name]["arguments"]} params
 */
export async function act(tool, params) {
  const reply = await call(tool, params);
  for (const warning of reply.warnings ?? []) toast(warning, "warning");
  return reply;
}

/** Runs an action that has no form in which to show its failure. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "error");
  }
}
