// Creating and editing a card.

/** @import { Task } from "#contract" */
/** @import { Values } from "../ui/form.js" */
import { h } from "../core/dom.js";
import { read } from "../core/live.js";
import { may } from "../core/session.js";
import { ask } from "../ui/dialog.js";
import { checkbox, input, suggesting, textArea } from "../ui/form.js";
import { act, toast } from "../ui/toast.js";

/** @typedef {{show: (value: unknown) => string, parse: (text: string) => unknown}} Shape How a field looks in its box. */

/** @type {Shape} */
const TEXT = { show: (value) => String(value ?? ""), parse: (text) => text };
/** @type {Shape} */
const NUMBER = { show: (value) => String(value || ""), parse: Number };
/** @type {Shape} */
const TICK = { show: (value) => (value ? "on" : ""), parse: Boolean };
/** @param {string} separator @returns {Shape} */
const list = (separator) => ({
  show: (value) => (Array.isArray(value) ? value.join(separator) : ""),
  parse: (text) => text.split(separator[0]).flatMap((item) => item.trim() || []),
});
const LINES = list("\n");

const SHAPES = {
  title: TEXT,
  body: TEXT,
  assignee: TEXT,
  priority: NUMBER,
  labels: list(", "),
  acceptance: LINES,
  constraints: LINES,
  deliverables: LINES,
  references: LINES,
  files: LINES,
  verify: TEXT,
  forbidden_files: LINES,
  reviewer: TEXT,
  land: TICK,
};

/** @param {string} board */
export function createCard(board) {
  // Sending again after a lost reply must not make a second card.
  const idempotency_key = `dashboard-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  ask({
    title: "New card",
    about: board,
    verb: "Create card",
    fields: () => [fields({}), checkbox("Keep as a draft in Triage", "triage")],
    send: async (values) => {
      const triage = Boolean(values.triage);
      const { task_id } = await act("kanban_create", { ...changes({}, values).set, triage, board, idempotency_key });
      toast(`Created ${task_id}`);
    },
  });
}

/** Only what the person changes is sent, so others' edits to other fields stay. @param {Task} task */
export function editCard(task) {
  const before = Object.fromEntries(
    Object.entries(SHAPES).map(([name, { show }]) => [name, show(Reflect.get(task, name))]),
  );
  ask({
    title: "Edit card",
    about: task.id,
    verb: "Save",
    fields: () => fields(before),
    send: async (values) => {
      const { set, clear } = changes(before, values);
      if (clear.length || Object.keys(set).length) await act("kanban_update", { task_id: task.id, ...set, clear });
    },
  });
}

/** @param {Values} before @param {Values} after */
function changes(before, after) {
  const changed = Object.entries(SHAPES).filter(([name]) => (after[name] ?? "") !== (before[name] ?? "").trim());
  /** An empty string means "leave it", so emptied text goes in `clear`. @param {[string, Shape]} entry */
  const isEmptied = ([name, shape]) => !after[name] && shape === TEXT;
  const kept = changed.filter((entry) => !isEmptied(entry));
  return {
    set: Object.fromEntries(kept.map(([name, { parse }]) => [name, parse(after[name] ?? "")])),
    clear: changed.filter(isEmptied).map(([name]) => name),
  };
}

/** @param {Values} now */
function fields(now) {
  /** @param {string} caption @param {string} name */
  const lines = (caption, name) =>
    textArea(caption, name, { value: now[name], rows: 2, placeholder: "One on each line" });
  const reviewers = [{ value: "person" }, ...profileOptions()];
  return [
    input("Title", "title", { value: now.title, required: true }),
    textArea("Background", "body", {
      value: now.body,
      rows: 4,
      placeholder: "A worker knows only what the card says.",
    }),
    h(
      "div.grid",
      suggesting("Assignee", "assignee", profileOptions(), { value: now.assignee, placeholder: "Nobody" }),
      input("Labels", "labels", { value: now.labels, placeholder: "bug, api" }),
      input("Priority", "priority", { value: now.priority, type: "number", placeholder: "0; higher goes first" }),
    ),
    lines("Acceptance", "acceptance"),
    h(
      "details.more",
      h("summary", "Gate and review"),
      h(
        "div.grid.two",
        input("Check that must pass", "verify", { value: now.verify, placeholder: "npm test" }),
        suggesting("Reviewer", "reviewer", reviewers, { value: now.reviewer, placeholder: "person, or a profile" }),
        lines("Files that must not change", "forbidden_files"),
        checkbox("Land before it is done", "land", Boolean(now.land)),
      ),
    ),
    h(
      "details.more",
      h("summary", "More of the brief"),
      h(
        "div.grid.two",
        lines("Constraints", "constraints"),
        lines("Deliverables", "deliverables"),
        lines("References", "references"),
        lines("Files it will edit", "files"),
      ),
    ),
  ];
}

export function profileOptions() {
  const profiles = may("profiles_list") ? read("profiles_list", {}).data?.profiles : [];
  return (profiles ?? []).map(({ name }) => ({ value: name }));
}
