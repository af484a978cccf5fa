// "Needs you": all that waits for a person, on every board, and below it who is at work.

/** @import { Need, Run, Tools } from "#contract" */
/** @import { Child } from "../core/dom.js" */
/** @import { Loaded } from "../core/live.js" */
/** @import { IconName } from "../ui/icons.js" */
import { h } from "../core/dom.js";
import { href, route, viewHref } from "../core/route.js";
import { dotted } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { backToList, cardLink, empty, header, whenLoaded } from "../ui/parts.js";
import { approvalDetail, needDetail } from "./need-detail.js";
import { runRow } from "./run.js";

/**
 * @typedef {object} Entry
 * @property {string} key
 * @property {{name: string, icon: IconName, tone: string}} look
 * @property {string} title
 * @property {string} text
 * @property {string} board
 * @property {string | null} [card]
 * @property {() => Child} detail
 */

/** In order of urgency. @type {Record<Need["kind"] | "approval" | "notify", Entry["look"]>} */
const LOOKS = {
  approval: { name: "Permission", icon: "shield", tone: "running" },
  question: { name: "Question", icon: "question", tone: "ready" },
  review: { name: "Review", icon: "eye", tone: "review" },
  agent: { name: "No agent", icon: "alert", tone: "blocked" },
  failure: { name: "Failure", icon: "alert", tone: "blocked" },
  budget: { name: "Budget", icon: "alert", tone: "blocked" },
  stranded: { name: "Stranded", icon: "alert", tone: "blocked" },
  mistake: { name: "Mistake in a file", icon: "alert", tone: "blocked" },
  red: { name: "Red branch", icon: "branch", tone: "blocked" },
  notify: { name: "Notifications", icon: "alert", tone: "blocked" },
  brake: { name: "Loop brake", icon: "loop", tone: "running" },
  land: { name: "Ready to land", icon: "branch", tone: "done" },
};

/** The entry on show stays there when a more urgent one arrives, so that a click never lands on another's button. */
let shownKey = "";

/** @param {Loaded<Tools["status"]["reply"]>} overview */
export function needsView(overview) {
  return [
    header("Needs you"),
    whenLoaded(overview, (status) => {
      const entries = entriesOf(status);
      const working = status.runs.length > 0 && atWork(status.runs);
      if (!entries.length) {
        const advice = "Questions, permissions, reviews and work to land appear here the moment an agent needs you.";
        const onward = h("a.button", { href: viewHref("board") }, "Open the board");
        return h("div.page", h("div.narrow", empty("done", "Nothing needs you", advice, onward), working));
      }
      const chosen = entries.find(({ key }) => key === route().item);
      const shown = chosen ?? entries.find(({ key }) => key === shownKey) ?? entries[0];
      shownKey = shown.key;
      const rows = entries.map((entry) => row(entry, entry === shown));
      return h(
        "div.panes",
        { "data-chosen": Boolean(chosen) },
        h("div.list", h("ul", { "aria-label": "Waiting for you" }, rows), working),
        detail(shown),
      );
    }),
  ];
}

/** @param {Tools["status"]["reply"]} status @returns {Entry[]} */
function entriesOf({ approvals, needs_you, failing_targets = [] }) {
  const order = Object.values(LOOKS);
  return [
    ...approvals.map((approval) => ({
      key: `approval-${approval.approval_id}`,
      look: LOOKS.approval,
      title: `${approval.profile} asks for permission`,
      text: approval.action,
      board: approval.board,
      card: approval.task_id,
      detail: () => approvalDetail(approval),
    })),
    ...needs_you.map((need) => ({
      key: `${need.kind}-${need.task?.id ?? (need.kind === "brake" ? need.board : need.detail.slice(0, 30))}`,
      look: LOOKS[need.kind],
      title: need.task?.title ?? (need.kind === "brake" ? "Main channel" : "Agents cannot start"),
      text: need.detail,
      board: need.board,
      card: need.task?.id,
      detail: () => needDetail(need),
    })),
    ...failing_targets.map((target) => ({
      key: `notify-${target.number}`,
      look: LOOKS.notify,
      title: "Notifications do not arrive",
      text: target.detail,
      board: "All boards",
      detail: () => h("div.stack", h("p", target.detail), h("p", target.next_step)),
    })),
  ].sort((a, b) => order.indexOf(a.look) - order.indexOf(b.look));
}

/** @param {Entry} entry @param {boolean} isShown */
function row({ key, look, title, text, board }, isShown) {
  return h(
    "li",
    { key },
    h(
      "a.entry",
      { href: href({ item: key }), "aria-current": isShown },
      icon(look.icon, look.tone),
      h("b.clip", title),
      h("span.faint", board),
      h("span.clip.faint.wide", dotted(look.name, text.slice(0, 200))),
    ),
  );
}

/** @param {Entry} entry */
function detail({ key, look, title, board, card, detail }) {
  return h(
    "article.detail",
    { key, tabindex: 0, "aria-label": title },
    backToList(),
    h(
      "header.stack",
      h(
        "div.row.faint",
        h("span.status", icon(look.icon, look.tone), look.name),
        "·",
        h("span", board),
        card && cardLink(card),
      ),
      h("h2", title),
    ),
    detail(),
  );
}

/** @param {Run[]} runs */
function atWork(runs) {
  const rows = runs.map((run) =>
    h("li", { key: run.id }, runRow(run, viewHref("runs", { board: run.board, item: String(run.id) }))),
  );
  return h("section", { "aria-label": "At work" }, h("h2.group", "At work"), h("ul", rows));
}
