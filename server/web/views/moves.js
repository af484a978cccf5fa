// A status is never just set: each move is a tool call, and some need a word from the person first.

/** @import { Row, Status, Tools } from "#contract" */
import { h } from "../core/dom.js";
import { read } from "../core/live.js";
import { may } from "../core/session.js";
import { ask, closeDialog, openDialog } from "../ui/dialog.js";
import { checkbox, input, suggesting, textArea } from "../ui/form.js";
import { titled } from "../ui/format.js";
import { statusName } from "../ui/parts.js";
import { act, attempt, toast } from "../ui/toast.js";
import { profileOptions } from "./editor.js";

/** @type {Status[]} */
export const STATUSES = ["triage", "todo", "scheduled", "ready", "running", "blocked", "review", "done", "archived"];

/** @typedef {Pick<Row, "id" | "title" | "status">} Card */
/** @typedef {{from: Status[], to: Status[], name: string, tool: keyof Tools, make: (card: Card) => unknown}} Move */

/** @type {Move[]} */
const MOVES = [
  { from: ["triage"], to: ["todo", "ready"], name: "Release it", tool: "kanban_update", make: release },
  { from: ["done", "archived"], to: ["todo", "ready"], name: "Reopen it", tool: "kanban_update", make: release },
  {
    from: ["blocked", "scheduled"],
    to: ["todo", "ready"],
    name: "Let it go on",
    tool: "kanban_unblock",
    make: unblock,
  },
  { from: ["review"], to: ["todo", "ready"], name: "Request changes", tool: "kanban_review", make: sendBack },
  { from: ["todo", "ready"], to: ["scheduled"], name: "Start it later", tool: "kanban_update", make: schedule },
  { from: ["ready"], to: ["running"], name: "Give it to an agent", tool: "kanban_update", make: start },
  { from: ["todo", "ready", "running"], to: ["blocked"], name: "Stop work on it", tool: "kanban_block", make: block },
  { from: ["review"], to: ["done"], name: "Approve it", tool: "kanban_review", make: approve },
  { from: ["ready", "running", "blocked"], to: ["done"], name: "Complete it", tool: "kanban_complete", make: complete },
  { from: STATUSES.slice(0, -1), to: ["archived"], name: "Put it away", tool: "kanban_update", make: archive },
];

/** @param {Card} card */
const movesOf = ({ status }) => MOVES.filter(({ from, tool }) => from.includes(status) && may(tool));

/** @param {Card} card */
export const destinations = (card) => movesOf(card).flatMap(({ to }) => to);

/** @param {Card} card @param {Status} status */
export function move(card, status) {
  return attempt(() =>
    movesOf(card)
      .find(({ to }) => to.includes(status))
      ?.make(card),
  );
}

/** @param {Card} card */
export function chooseMove(card) {
  const choices = movesOf(card).map(({ name, to }) => {
    const status = to[to.length - 1];
    const onclick = () => {
      closeDialog();
      move(card, status);
    };
    return h("button", { onclick }, statusName(status), h("span.faint", name));
  });
  if (choices.length) openDialog({ title: "Move to", about: card.title, content: () => h("div.menu", choices) });
}

/** Says where the card came to rest, which its prerequisites decide. @param {{task_id: string, status: Status}} moved */
function report({ task_id, status }) {
  toast(`${task_id} is in ${titled(status)}${status === "todo" ? " until its prerequisites are done" : ""}`);
}

/** @param {Card} card */
function release({ id }) {
  return act("kanban_update", { task_id: id, status: "todo" }).then(report);
}

/** @param {Card} card */
function unblock({ id }) {
  return act("kanban_unblock", { task_id: id }).then(report);
}

/** @param {Card} card */
function archive({ id, title, status }) {
  const send = () => act("kanban_update", { task_id: id, status: "archived" }).then(report);
  if (status !== "running") return send();
  const fields = () => h("p", "Its worker will be ended.");
  return ask({ title: "Archive a running card", about: title, verb: "Archive", isDangerous: true, fields, send });
}

/** @param {Card} card */
function approve({ id, title }) {
  ask({
    title: "Approve",
    about: title,
    verb: "Approve",
    fields: () => textArea("Note (optional)", "note"),
    send: ({ note }) => act("kanban_review", { task_id: id, verdict: "approve", note }).then(report),
  });
}

/** @param {Card} card */
function sendBack({ id, title }) {
  ask({
    title: "Request changes",
    about: title,
    verb: "Send back",
    fields: () => textArea("What should change?", "note", { required: true }),
    send: ({ note }) => act("kanban_review", { task_id: id, verdict: "request_changes", note }).then(report),
  });
}

/** @param {Card} card */
function schedule({ id, title }) {
  ask({
    title: "Schedule",
    about: title,
    verb: "Schedule",
    fields: () => input("Start at", "at", { type: "datetime-local", required: true }),
    send: ({ at }) => act("kanban_update", { task_id: id, start_at: new Date(at).toISOString() }).then(report),
  });
}

/** @param {Card} card */
function start({ id, title }) {
  ask({
    title: "Give to an agent",
    about: title,
    verb: "Assign",
    fields: () => [
      suggesting("Profile", "assignee", profileOptions(), { required: true, placeholder: "coder" }),
      h("p.faint", "Its worker starts as soon as there is a free slot."),
    ],
    send: ({ assignee }) => act("kanban_update", { task_id: id, assignee }),
  });
}

/** @param {Card} card */
function block({ id, title }) {
  ask({
    title: "Block",
    about: title,
    verb: "Block",
    fields: () => textArea("What does it wait for?", "reason", { required: true }),
    send: ({ reason }) => act("kanban_block", { task_id: id, reason }).then(report),
  });
}

/** @param {Card} card */
function complete({ id, title }) {
  const items = () => read("kanban_show", { task_id: id }).data?.task?.acceptance ?? [];
  ask({
    title: "Complete",
    about: title,
    verb: "Complete",
    fields: () => [
      textArea("What was done?", "summary", { required: true }),
      items().map((item, index) => input(`Evidence: ${item}`, `evidence-${index}`)),
      checkbox("Skip the gate", "force"),
    ],
    send: async ({ summary, force, ...proofs }) => {
      const evidence = Object.values(proofs).filter(Boolean);
      const reply = await act("kanban_complete", { task_id: id, summary, evidence, force: Boolean(force) });
      if (reply.gate) toast(`The server is still ${reply.gate} ${id}, and will move it by itself.`);
      else report(reply);
    },
  });
}
