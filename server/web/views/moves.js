// A status is never just set: each move is a tool call, and some need a word from the person first.

/** @import { Row, Status, Tools } from "#contract" */
import { h } from "../core/dom.js";
import { go, href } from "../core/route.js";
import { call } from "../core/rpc.js";
import { may, session } from "../core/session.js";
import { ask, closeDialog, openDialog } from "../ui/dialog.js";
import { checkbox, input, suggesting, textArea } from "../ui/form.js";
import { follow, report } from "../ui/outcome.js";
import { callout, firstClick, statusName } from "../ui/parts.js";
import { act, attempt } from "../ui/toast.js";
import { profileOptions } from "./editor.js";

/** @type {Status[]} */
export const STATUSES = ["triage", "todo", "scheduled", "ready", "running", "blocked", "review", "done", "archived"];

/** A card as it was shown. A move is refused if it has changed since. @typedef {Pick<Row, "id" | "title" | "status"> & {if_unchanged_since?: number}} Card */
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
  { from: ["review"], to: ["todo", "ready"], name: "Review and send back", tool: "kanban_review", make: review },
  { from: ["ready"], to: ["scheduled"], name: "Start it later", tool: "kanban_update", make: schedule },
  { from: ["ready"], to: ["running"], name: "Give it to an agent", tool: "kanban_update", make: start },
  { from: ["todo", "ready", "running"], to: ["blocked"], name: "Stop work on it", tool: "kanban_block", make: block },
  { from: ["review"], to: ["done"], name: "Review and approve", tool: "kanban_review", make: review },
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
    const onclick = firstClick(() => {
      closeDialog();
      move(card, status);
    });
    return h("button", { onclick }, statusName(status), h("span.faint", name));
  });
  if (choices.length) openDialog({ title: "Move to", about: card.title, content: () => h("div.menu", choices) });
}

/** @param {Card} card */
const named = ({ id, if_unchanged_since }) => ({ task_id: id, if_unchanged_since });

/** @param {string} deed @param {Card} card @param {Partial<Tools["kanban_update"]["arguments"]>} change */
async function update(deed, card, change) {
  await act("kanban_update", { ...named(card), ...change });
  report(deed, card.id);
}

/** @param {Card} card */
function release(card) {
  return update(card.status === "triage" ? "Released" : "Reopened", card, { status: "todo" });
}

/** @param {Card} card */
function unblock(card) {
  return act("kanban_unblock", named(card)).then(() => report("Unblocked", card.id));
}

/** @param {Card} card */
async function archive(card) {
  const send = () => update("Archived", card, { status: "archived" });
  const { task } = await call("kanban_show", { task_id: card.id });
  if (card.status !== "running" && !task?.is_plan) return send();
  const [title, effect] = task?.is_plan
    ? ["Archive a plan", "Its cards will be archived with it, and their workers ended."]
    : ["Archive a running card", "Its worker will be ended."];
  return ask({ title, about: card.title, verb: "Archive", isDangerous: true, fields: () => h("p", effect), send });
}

/** A verdict is given beside the work. @param {Card} card */
function review({ id }) {
  go(href({ card: id }));
  // If the card is open already, its note is the next thing to fill in.
  requestAnimationFrame(() =>
    /** @type {HTMLElement | null} */ (document.querySelector(".panel .decision textarea"))?.focus(),
  );
}

/** @param {Card} card */
function schedule(card) {
  ask({
    title: "Schedule",
    about: card.title,
    draft: `schedule ${card.id}`,
    verb: "Schedule",
    fields: () => input("Start at", "at", { type: "datetime-local", required: true }),
    send: async ({ at }) => {
      if (new Date(at) <= new Date()) throw new Error("That time has passed. Choose a later one.");
      await update("Scheduled", card, { start_at: new Date(at).toISOString() });
    },
  });
}

/** @param {Card} card */
function start(card) {
  ask({
    title: "Give to an agent",
    about: card.title,
    draft: `assign ${card.id}`,
    verb: "Assign",
    fields: () => [
      suggesting("Profile", "assignee", profileOptions(), { required: true, placeholder: "coder" }),
      h("p.faint", "Its worker starts as soon as there is a free slot."),
    ],
    send: ({ assignee }) => update("Assigned", card, { assignee }),
  });
}

/** @param {Card} card */
function block(card) {
  ask({
    title: "Block",
    about: card.title,
    draft: `block ${card.id}`,
    verb: "Block",
    fields: () => [
      textArea("What does it wait for?", "reason", { required: true }),
      card.status === "running" && h("p.faint", "Its worker will be ended."),
    ],
    send: ({ reason }) => act("kanban_block", { ...named(card), reason }).then(() => report("Blocked", card.id)),
  });
}

/** @param {Card} card */
async function complete(card) {
  const { task, runs } = await call("kanban_show", { task_id: card.id });
  const items = task?.acceptance ?? [];
  const holder = runs.find(({ id }) => id === task?.current_run_id);
  const overrides =
    Boolean(task?.current_run_id) && !(holder?.kind === "claim" && holder.profile === session.caller?.name);
  const warning =
    "Another run holds this card. Completing it ends that run, and skips the gate, the review and the landing.";
  ask({
    title: "Complete",
    about: card.title,
    draft: `complete ${card.id}`,
    verb: overrides ? "Complete unchecked" : "Complete",
    isDangerous: overrides,
    fields: () => [
      textArea("What was done?", "summary", { required: true }),
      items.map((item, index) => input(`Evidence: ${item}`, `evidence-${index}`)),
      overrides ? callout("running", "alert", warning) : checkbox("Skip the gate", "force"),
    ],
    send: async (values) => {
      // Evidence goes by position, so a blank box keeps its place.
      const evidence = items.map((_, index) => values[`evidence-${index}`]);
      const force = overrides || Boolean(values.force);
      const { gate } = await act("kanban_complete", { ...named(card), summary: values.summary, evidence, force });
      if (gate) follow(`The server is ${gate} ${card.id}…`, card.id);
      else report("Completed", card.id);
    },
  });
}
