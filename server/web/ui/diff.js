// A card's work, as a unified diff by file.

import { h, memo } from "../core/dom.js";
import { read } from "../core/live.js";
import { may } from "../core/session.js";
import { counted } from "./format.js";
import { whenLoaded } from "./parts.js";

const MOST_LINES = 5000;

/** @param {string} id */
export function diffOf(id) {
  if (!may("kanban_diff")) return null;
  const loaded = read("kanban_diff", { task_id: id }, ({ task_id, kind }) => task_id === id && kind !== "run_acted");
  // A card that works outside a repository has no diff, which is no fault.
  return loaded.error ? h("p.faint", loaded.error) : whenLoaded(loaded, diffView);
}

const diffView = memo((/** @type {{task_id: string, diff: string}} */ { task_id, diff }) => {
  if (!diff) return h("p.faint", "No file differs from where the card started.");
  const lines = diff.replace(/\n$/, "").split("\n");
  const left = lines.length - MOST_LINES;
  return h(
    "div.stack",
    parse(lines.slice(0, MOST_LINES)).map(fileView),
    left > 0 && h("p.problem", `${counted(left, "more line")} not shown. See all with: ekiden kanban diff ${task_id}`),
  );
});

/** @typedef {{kind: "added" | "removed" | "same" | "note", text: string, number?: number}} Line */

/** @param {string[]} lines */
function parse(lines) {
  /** @type {{name: string, lines: Line[]}[]} */
  const files = [];
  /** The next line's number on each side, inside a hunk. @type {{old: number, now: number} | undefined} */
  let next;
  for (const text of lines) {
    const file = files.at(-1);
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (text.startsWith("diff --git ") || !file) {
      files.push({ name: text.replace(/^.* "?b\//, ""), lines: [] });
      next = undefined;
    } else if (hunk) {
      next = { old: Number(hunk[1]), now: Number(hunk[2]) };
      file.lines.push({ kind: "note", text });
    } else if (!next || text.startsWith("\\")) {
      if (!/^(index|---|\+\+\+) /.test(text)) file.lines.push({ kind: "note", text });
    } else if (text.startsWith("+")) file.lines.push({ kind: "added", text, number: next.now++ });
    else if (text.startsWith("-")) file.lines.push({ kind: "removed", text, number: next.old++ });
    else {
      next.old++;
      file.lines.push({ kind: "same", text, number: next.now++ });
    }
  }
  return files;
}

/** @param {{name: string, lines: Line[]}} file */
function fileView({ name, lines }) {
  /** @param {Line["kind"]} kind */
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  return h(
    "details.diff",
    { open: true },
    h("summary", h("span.clip", name), h("ins", `+${count("added")}`), h("del", `−${count("removed")}`)),
    h(
      "div.lines",
      lines.map(({ kind, text, number }) => h("div", { "data-kind": kind, "data-number": number }, text)),
    ),
  );
}
