// A picture of a card between its prerequisites and the cards that wait for it. A click on one walks the graph.

/** @import { Task, Tools } from "#contract" */
import { h } from "../core/dom.js";
import { read, wantMore, wanted } from "../core/live.js";
import { href } from "../core/route.js";
import { may } from "../core/session.js";
import { ask } from "../ui/dialog.js";
import { suggesting } from "../ui/form.js";
import { icon, statusIcon } from "../ui/icons.js";
import { button, iconButton, section } from "../ui/parts.js";
import { act, attempt } from "../ui/toast.js";

/** @param {Task} task @param {Tools["kanban_show"]["reply"]} shown */
export function dependencies(task, shown) {
  const list = `dependencies ${task.id}`;
  const [parents, children] = [shown.parents, shown.children].map((ids) => ids.slice(0, wanted(list)));
  const hidden = shown.parents.length + shown.children.length - parents.length - children.length;
  const isLinked = parents.length + children.length > 0;
  if (!isLinked && !may("kanban_link")) return null;
  /** @param {string} parent */
  const unlink = (parent) => attempt(() => act("kanban_update", { task_id: task.id, unlink: [parent] }));
  return section(
    "Dependencies",
    isLinked &&
      h(
        "div.graph",
        parents.length > 0 && [
          side("Prerequisites", parents, may("kanban_update") ? unlink : undefined),
          edges(parents.length, 1),
        ],
        h("div.node.self", statusIcon(task.status), h("span", task.title)),
        children.length > 0 && [edges(1, children.length), side("Waiting for this card", children)],
      ),
    hidden > 0 && button(`Show more (${hidden})`, () => wantMore(list, wanted(list)), "quiet"),
    may("kanban_link") &&
      h(
        "div.row",
        button([icon("plus"), "Add a prerequisite"], () => addParent(task), "quiet"),
      ),
  );
}

/** @param {string} name @param {string[]} ids @param {(id: string) => unknown} [unlink] */
function side(name, ids, unlink) {
  const nodes = ids.map((id) => {
    const task = read("kanban_show", { task_id: id }, (event) => event.task_id === id && event.kind !== "run_acted")
      .data?.task;
    return h(
      "li.node",
      { key: id },
      task && statusIcon(task.status),
      h("a", { href: href({ card: id }) }, task?.title ?? id),
      unlink && iconButton("close", `Remove prerequisite ${id}`, () => unlink(id)),
    );
  });
  return h("ul", { "aria-label": name }, nodes);
}

/** Curves from each node on the left to each on the right. Nodes are one unit high, and centred. @param {number} left @param {number} right */
function edges(left, right) {
  const height = Math.max(left, right);
  /** @param {number} count */
  const centres = (count) => Array.from({ length: count }, (_, index) => (height - count) / 2 + index + 0.5);
  const curves = centres(left).flatMap((from) => centres(right).map((to) => `M0 ${from}C.5 ${from} .5 ${to} 1 ${to}`));
  const props = { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none", "aria-hidden": true };
  return h("div.edges", { style: { "--rows": height } }, h("svg", props, h("path", { d: curves.join("") })));
}

/** @param {Task} task */
function addParent({ id, title, board }) {
  const others = () => read("kanban_list", { board, limit: 200 }).data?.tasks.filter((row) => row.id !== id) ?? [];
  const options = () => others().map((row) => ({ value: row.id, label: row.title }));
  ask({
    title: "Add a prerequisite",
    about: title,
    verb: "Link",
    fields: () =>
      suggesting("Card that must be done first", "parent", options(), {
        required: true,
        placeholder: "Type a title or an id",
      }),
    send: ({ parent }) => act("kanban_link", { parent_id: parent, child_id: id }),
  });
}
