// The board: a column for each status, each paged by itself, so that its size does not matter.

/** @import { Row, Status, Tools } from "#contract" */
/** @import { Props } from "../core/dom.js" */
import { h, valueOf } from "../core/dom.js";
import { live, pages, wanted } from "../core/live.js";
import { adjust, href, route } from "../core/route.js";
import { call } from "../core/rpc.js";
import { may } from "../core/session.js";
import { counted, number, titled } from "../ui/format.js";
import { icon, statusIcon } from "../ui/icons.js";
import { button, empty, header, iconButton, label, person, showMore, whenLoaded } from "../ui/parts.js";
import { act, attempt } from "../ui/toast.js";
import { draggable, dropTarget, onCardKey } from "./board-input.js";
import { createCard } from "./editor.js";
import { STATUSES, chooseMove, destinations } from "./moves.js";

/** @typedef {{status: Status, rows: Row[], total: number}} Column */

/** The labels and assignees met so far on each board, which the filters offer. @type {Map<string, Set<string>>} */
const met = new Map();

/** @param {string} board @param {Tools["status"]["reply"]} [overview] */
export function boardView(board, overview) {
  const { q: query, label, assignee, archived } = route();
  const filter = { board, query, label, assignee };
  const statuses = STATUSES.filter((status) => status !== "archived" || archived);
  const lengths = statuses.map((status) => wanted(`${board} ${status}`));
  const loaded = live(`board ${board}`, [filter, lengths], () =>
    Promise.all(
      statuses.map(async (status, index) => {
        const listed = await pages(lengths[index], async (page) => {
          const order = status === "done" ? "completed" : "priority";
          const reply = await call("kanban_list", { ...filter, status, order, ...page });
          return { ...reply, rows: reply.tasks };
        });
        return { status, ...listed };
      }),
    ),
  );
  const rows = loaded.data?.flatMap((column) => column.rows) ?? [];
  const notes = notesOf(overview);
  const isFiltered = Boolean(query || label || assignee);
  return [
    toolbar(board, rows),
    whenLoaded(loaded, (columns) => {
      if (!rows.length) return isFiltered ? nothingMatches() : noCards(board);
      return h(
        "div.columns",
        columns.map((each) => column(board, each, notes)),
      );
    }),
  ];
}

/** A line for each card that has one: why it is blocked, or what its agent did last. @param {Tools["status"]["reply"]} [overview] */
function notesOf(overview) {
  /** @type {Map<string | null | undefined, string | null | undefined>} */
  const notes = new Map();
  for (const { kind, task, detail } of overview?.needs_you ?? []) {
    if (kind === "question" || kind === "failure") notes.set(task?.id, detail.slice(0, 200));
  }
  for (const run of overview?.runs ?? []) if (!run.parent_run_id) notes.set(run.task_id, run.last_action);
  return notes;
}

/** @param {string} board @param {Row[]} rows */
function toolbar(board, rows) {
  const { q = "", archived } = route();
  /** @type {Props} */
  const search = { id: "search", type: "search", "aria-label": "Search cards", placeholder: "Search", value: q };
  const labels = rows.flatMap((row) => row.labels ?? []);
  const assignees = rows.flatMap((row) => row.assignee ?? []);
  /** @type {Props} */
  const archive = { "aria-pressed": Boolean(archived), onclick: () => adjust({ archived: archived ? "" : "1" }) };
  return header(
    "Board",
    h("div.search", icon("search"), h("input", { ...search, oninput: (event) => adjust({ q: valueOf(event) }) })),
    filterBy(board, "label", labels),
    filterBy(board, "assignee", assignees),
    h("button.icon-button", { ...archive, "aria-label": "Show archived", title: "Show archived" }, icon("archived")),
    may("pause") && iconButton("pause", "Pause this board", () => attempt(() => act("pause", { board }))),
    may("kanban_create") && button([icon("plus"), "New card"], () => createCard(board), "primary"),
  );
}

/** @param {string} board @param {"label" | "assignee"} name @param {string[]} onShow */
function filterBy(board, name, onShow) {
  const value = route()[name] ?? "";
  const known = new Set([...(met.get(`${board} ${name}`) ?? []), ...onShow, value].filter(Boolean).sort());
  met.set(`${board} ${name}`, known);
  return h(
    "select",
    { "aria-label": `Filter by ${name}`, value, onchange: (event) => adjust({ [name]: valueOf(event) }) },
    h("option", { value: "" }, `Any ${name}`),
    [...known].map((each) => h("option", { key: each, value: each }, each)),
  );
}

/** @param {string} board @param {Column} column @param {ReturnType<typeof notesOf>} notes */
function column(board, { status, rows, total }, notes) {
  return h(
    "section.column",
    { key: status, "aria-label": titled(status), "data-empty": !rows.length, ...dropTarget(status) },
    h("header", statusIcon(status), h("h2", titled(status)), h("span.faint", number(total))),
    h(
      "div.cards",
      h(
        "ul",
        rows.map((row) => card(row, notes.get(row.id))),
      ),
      showMore(`${board} ${status}`, { rows, total }),
    ),
  );
}

/** @param {Row} row @param {string | null} [note] */
function card(row, note) {
  const { id, title, assignee, priority = 0, labels = [], parents = [] } = row;
  const canMove = destinations(row).length > 0;
  return h(
    "li.card",
    { key: id, ...(canMove && draggable(row)) },
    h(
      "div.row.faint",
      h("span.id", id),
      priority !== 0 && h("span.mark", { title: `Priority ${priority}` }, icon(priority > 0 ? "up" : "down"), priority),
      parents.length > 0 &&
        h("span.mark", { title: counted(parents.length, "prerequisite") }, icon("link"), parents.length),
      canMove &&
        h("button.icon-button", { tabindex: -1, "aria-label": "Move", onclick: () => chooseMove(row) }, icon("move")),
    ),
    h(
      "a.title",
      { id, href: href({ card: id }), draggable: "false", onkeydown: (event) => onCardKey(event, row) },
      title,
    ),
    note && h("p.doing.clip", note),
    (labels.length > 0 || assignee) && h("div.row.tags", labels.map(label), assignee && person(assignee)),
  );
}

function nothingMatches() {
  const clear = button("Clear the filters", () => adjust({ q: "", label: "", assignee: "" }));
  return empty("search", "No card matches", "Search looks for every word in a card's title and body.", clear);
}

/** @param {string} board */
function noCards(board) {
  const advice =
    "Ask your agent to plan its work here, or add a card. One assigned to a profile gets a worker at once.";
  return empty("board", "No cards yet", advice, may("kanban_create") && button("Add a card", () => createCard(board)));
}
