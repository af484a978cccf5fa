// One card, in a panel over whichever view is open.

/** @import { Run, Task, Tools } from "#contract" */
/** @import { Child } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { anyEvent, read } from "../core/live.js";
import { redraw } from "../core/redraw.js";
import { go, href, viewHref } from "../core/route.js";
import { may } from "../core/session.js";
import { diffOf } from "../ui/diff.js";
import { form, submitButton } from "../ui/form.js";
import { date, titled } from "../ui/format.js";
import { icon, runIcon } from "../ui/icons.js";
import { markdown } from "../ui/markdown.js";
import { age, button, callout, iconButton, label, person, section, statusName, whenLoaded } from "../ui/parts.js";
import { thread } from "../ui/thread.js";
import { act } from "../ui/toast.js";
import { attachments } from "./attachments.js";
import { acceptance, gate, lists, outcome } from "./brief.js";
import { dependencies } from "./dependencies.js";
import { editCard } from "./editor.js";
import { chooseMove, destinations } from "./moves.js";
import { landForm, reviewForm, unblockForm } from "./need-detail.js";
import { runDetail, runFigures } from "./run.js";

/** @typedef {Tools["kanban_show"]["reply"]} Shown */

/** The folds that are open on the card on show. Their content is loaded only then. @type {Set<string>} */
const unfolded = new Set();

export const closeCard = () => go(href({ card: "" }));

/** @param {string} id */
export function cardPanel(id) {
  const loaded = read("kanban_show", { task_id: id }, anyEvent);
  const task = loaded.data?.task;
  /** @param {HTMLElement} element */
  const mounted = (element) => {
    unfolded.clear();
    element.focus();
  };
  return h(
    "div.overlay",
    h("div.scrim", { onclick: closeCard }),
    h(
      "section.panel",
      { key: id, role: "dialog", "aria-modal": true, "aria-label": `Card ${id}`, tabindex: -1, mounted },
      h(
        "div.bar",
        h("div.row.faint.grow", task && h("span.clip", `${task.board} ›`), h("span.id", id)),
        task && destinations(task).length > 0 && button([icon("move"), "Move"], () => chooseMove(task)),
        task && may("kanban_update") && button([icon("edit"), "Edit"], () => editCard(task)),
        iconButton("close", "Close the card", closeCard),
      ),
      whenLoaded(loaded, (shown) => shown.task && content(shown.task, shown)),
    ),
  );
}

/** @param {Task} task @param {Shown} shown */
function content(task, shown) {
  const hasWork = task.workspace_kind !== "scratch" && task.workspace_path && !task.landed && may("kanban_diff");
  const canLand = hasWork && task.status === "done" && task.workspace_kind === "worktree";
  const runs = shown.runs.toSorted((a, b) => b.id - a.id);
  return h(
    "div.sheet",
    { tabindex: 0 },
    h("h2", task.title),
    properties(task),
    h(
      "div.sections",
      standing(task, shown),
      task.body && markdown(task.body),
      outcome(shown),
      acceptance(shown),
      gate(shown),
      lists(shown),
      hasWork && fold("changes", [icon("branch"), h("b", "Changes")], () => diffOf(task.id)),
      task.status === "review" && reviewForm(task.id),
      canLand && landForm(task.id),
      dependencies(task, shown),
      attachments(task.id),
      runs.length > 0 && section("Runs", runs.map(runFold)),
      section("Thread", thread(task.board, shown)),
    ),
  );
}

/** Why the card is not running, and the way on. @param {Task} task @param {Shown} shown */
function standing({ id, status, block_reason }, { waiting }) {
  if (status === "blocked") {
    return [
      callout("blocked", "blocked", markdown(block_reason ?? waiting ?? "")),
      unblockForm(id, "Answer and unblock"),
    ];
  }
  const split = form(
    () => act("kanban_decompose", { task_id: id }),
    null,
    submitButton("Have an agent split it up", { "data-kind": null }),
  );
  return waiting && callout(status, status, markdown(waiting), status === "triage" && may("kanban_decompose") && split);
}

/** @param {Task} task */
function properties(task) {
  /** @param {string} name */
  const filterLink = (name) => h("a", { href: viewHref("board", { board: task.board, label: name }) }, label(name));
  /** @type {[string, Child][]} */
  const rows = [
    ["Status", statusName(task.status)],
    ["Assignee", task.assignee ? person(task.assignee) : h("span.faint", "Nobody")],
    ["Reviewer", task.reviewer && person(task.reviewer)],
    ["Priority", task.priority !== 0 && String(task.priority)],
    ["Labels", task.labels?.map(filterLink)],
    ["Starts", task.start_at && date(task.start_at)],
    ["Workspace", h("span", { title: task.workspace_path }, titled(task.workspace_kind))],
    ["Branch", task.branch && h("code", task.branch)],
    ["Landed", task.landed && h("code", task.landed.slice(0, 8))],
    ["Created", [h("span", task.created_by), age(task.created_at)]],
    ["Completed", task.completed_at && age(task.completed_at)],
  ];
  return h(
    "dl.properties",
    rows.map(([name, value]) => (value ? h("div", h("dt", name), h("dd", value)) : null)),
  );
}

/** @param {Run} run */
function runFold(run) {
  const summary = [
    runIcon(run),
    h("b", run.profile),
    h("span.faint.clip.grow", `${titled(run.kind)} · ${titled(run.status)}`),
    runFigures(run),
  ];
  return fold(`run ${run.id}`, summary, () => runDetail(run));
}

/** @param {string} key @param {Child} summary @param {() => Child} view */
function fold(key, summary, view) {
  /** @param {Event} event */
  const ontoggle = (event) => {
    if (/** @type {HTMLDetailsElement} */ (event.target).open) unfolded.add(key);
    else unfolded.delete(key);
    redraw();
  };
  return h("details.fold", { key, ontoggle }, h("summary", summary), unfolded.has(key) && h("div.stack", view()));
}
