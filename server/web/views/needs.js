// "Needs you": all that waits for a person, on every board, and below it who is at work and what has finished.

/** @import { Need, Run, Tools } from "#contract" */
/** @import { Child } from "../core/dom.js" */
/** @import { Loaded } from "../core/live.js" */
/** @import { IconName } from "../ui/icons.js" */
import { h } from "../core/dom.js";
import { invalidate, whileShown } from "../core/live.js";
import { href, route, viewHref } from "../core/route.js";
import { call } from "../core/rpc.js";
import { bridgeName, counted, dotted, hash, spelledOut } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { markdown, plain } from "../ui/markdown.js";
import { age, backToList, button, callout, cardLink, empty, header, whenLoaded } from "../ui/parts.js";
import { attempt, toast } from "../ui/toast.js";
import { approvalDetail, needDetail, settledDetail } from "./need-detail.js";
import { runRow } from "./run.js";

/**
 * @typedef {object} Entry
 * @property {string} key
 * @property {{name: string, icon: IconName, tone: string}} look
 * @property {string} title
 * @property {() => string} text
 * @property {string} board
 * @property {string | null} [card]
 * @property {() => Child} detail
 */

/** In order of urgency. @type {Record<Need["kind"] | "approval" | "notify" | "bridge", Entry["look"]>} */
const LOOKS = {
  approval: { name: "Permission", icon: "shield", tone: "running" },
  question: { name: "Question", icon: "question", tone: "ready" },
  review: { name: "Review", icon: "eye", tone: "review" },
  merge: { name: "Pull request", icon: "branch", tone: "review" },
  agent: { name: "No agent", icon: "alert", tone: "blocked" },
  failure: { name: "Failure", icon: "alert", tone: "blocked" },
  budget: { name: "Budget", icon: "alert", tone: "blocked" },
  stranded: { name: "Stranded", icon: "alert", tone: "blocked" },
  mistake: { name: "Mistake in a file", icon: "alert", tone: "blocked" },
  red: { name: "Red branch", icon: "branch", tone: "blocked" },
  notify: { name: "Notifications", icon: "alert", tone: "blocked" },
  bridge: { name: "Bridge", icon: "link", tone: "blocked" },
  brake: { name: "Loop brake", icon: "loop", tone: "running" },
  stopped: { name: "Stopped", icon: "pause", tone: "todo" },
  land: { name: "Ready to land", icon: "branch", tone: "done" },
};

/** The titles of the needs that concern no card. @type {Partial<Record<Need["kind"], string>>} */
const TITLES = { brake: "Main channel", budget: "A budget is spent", mistake: "DECISIONS.toml" };

/** @param {Loaded<Tools["status"]["reply"]>} overview */
export function needsView(overview) {
  return [
    header("Needs you"),
    whenLoaded(overview, (status) => {
      const entries = entriesOf(status);
      const chosenKey = route().item;
      // What is on show stays there whatever arrives or ends, so that a click never lands on another's button.
      const pane = whileShown("needs", { key: "" });
      pane.key = chosenKey ?? (pane.key || (entries[0]?.key ?? ""));
      const shown = entries.find(({ key }) => key === pane.key);
      const rest = [limits(status), status.runs.length > 0 && atWork(status.runs), finished(status)];
      if (!entries.length) {
        const advice = "Questions, permissions, reviews and work to land appear here the moment an agent needs you.";
        const onward = h("a.button", { href: viewHref("board") }, "Open the board");
        const last = pane.key && callout("todo", "done", settledDetail(pane.key));
        return h("div.page", h("div.narrow", last, empty("done", "Nothing needs you", advice, onward), rest));
      }
      const rows = entries.map((entry) => row(entry, entry === shown));
      return h(
        "div.panes",
        { "data-chosen": Boolean(chosenKey) },
        h("div.list", h("ul", { "aria-label": "Waiting for you" }, rows), rest),
        shown ? detail(shown) : settled(pane.key, entries[0]),
      );
    }),
  ];
}

/** @param {Tools["status"]["reply"]} status @returns {Entry[]} */
export function entriesOf({ approvals, needs_you, failing_targets = [], bridges = [] }) {
  const order = Object.values(LOOKS);
  return [
    ...approvals.map((approval) => ({
      key: `approval-${approval.approval_id}`,
      look: LOOKS.approval,
      title: `${approval.profile} asks for permission`,
      text: () => spelledOut(approval.action.slice(0, 200)),
      board: approval.board,
      card: approval.task_id,
      detail: () => approvalDetail(approval),
    })),
    ...needs_you.map((need) => ({
      key: `${need.kind}-${need.task?.id ?? hash(need.board + need.detail, 1e9)}`,
      look: LOOKS[need.kind],
      title: need.task?.title ?? TITLES[need.kind] ?? "Agents cannot start",
      text: () => plain(need.detail),
      board: need.board,
      card: need.task?.id,
      detail: () => needDetail(need),
    })),
    ...failing_targets.map((target) => ({
      key: `notify-${target.number}`,
      look: LOOKS.notify,
      title: "Notifications do not arrive",
      text: () => plain(target.detail),
      board: "All boards",
      detail: () => h("div.stack", markdown(target.detail), markdown(target.next_step)),
    })),
    ...bridges
      .map(({ kind, board, problems }, index) => ({
        key: `bridge-${index}`,
        look: LOOKS.bridge,
        title: `The ${bridgeName(kind)} bridge has a problem`,
        text: () => plain(problems[0]),
        board,
        detail: () => h("div.stack", problems.map(markdown)),
      }))
      .filter((_, index) => bridges[index].problems.length),
  ].sort((a, b) => order.indexOf(a.look) - order.indexOf(b.look));
}

/** @param {string} key @param {Entry} next */
function settled(key, next) {
  return h(
    "article.detail",
    { key: `settled ${key}`, tabindex: 0, "aria-label": "Settled" },
    backToList(),
    h("div.narrow", callout("todo", "done", settledDetail(key))),
    h("a", { href: href({ item: next.key }) }, `Next: ${next.title}`),
  );
}

/** @param {Tools["status"]["reply"]} status */
function limits({ limits: sentences = [] }) {
  const notes = sentences.map((sentence) => callout("running", "alert", markdown(sentence)));
  return notes.length > 0 && h("section.stack", { "aria-label": "Near a limit" }, h("h2.group", "Near a limit"), notes);
}

/** @param {Tools["status"]["reply"]} status */
function finished({ finished: cards, more_finished }) {
  if (!cards.length) return null;
  const markSeen = async () => {
    const cleared = await call("status", {});
    const missed = cleared.finished.filter(({ task_id }) => !cards.some((card) => card.task_id === task_id));
    if (missed.length) toast(`Also finished just now: ${missed.map(({ task_id }) => task_id).join(", ")}`, "warning");
    invalidate();
  };
  const rows = cards.map(({ task_id, title, summary, board, completed_at }) =>
    h(
      "li",
      { key: task_id },
      h(
        "a.entry",
        { href: href({ card: task_id }) },
        icon("done", "done"),
        h("b.clip", title),
        age(completed_at),
        h("span.clip.faint.wide", dotted(board, plain(summary))),
      ),
    ),
  );
  const title = "Finished while you were away";
  return h(
    "section",
    { "aria-label": title },
    h(
      "div.group.row",
      h("h2.grow", title),
      button("Mark as seen", () => attempt(markSeen), "quiet"),
    ),
    h("ul", rows),
    more_finished > 0 && h("p.group", `And ${counted(more_finished, "more card")}, under Done on the board.`),
  );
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
      h("span.clip.faint.wide", dotted(look.name, text())),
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
