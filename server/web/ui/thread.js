// A thread: its comments, what happened between them, and a box to write in.

/** @import { Event, Tools } from "#contract" */
import { h } from "../core/dom.js";
import { wantMore, wanted } from "../core/live.js";
import { may } from "../core/session.js";
import { form, submitButton } from "./form.js";
import { counted } from "./format.js";
import { markdown, spans } from "./markdown.js";
import { age, avatar, button } from "./parts.js";
import { act, toast } from "./toast.js";

/** @param {string} board @param {Tools["kanban_show"]["reply"]} shown */
export function thread(board, { task, comments, events }) {
  const id = task?.id ?? "main";
  const list = `thread ${board} ${id}`;
  const happenings = events.filter(describe);
  /** @type {Map<number, number>} */
  const places = new Map(events.flatMap((e) => (e.kind === "commented" ? [[e.payload.comment_id, e.id]] : [])));
  const entries = [
    ...comments.map((each) => ({ at: each.created_at, place: places.get(each.id) ?? 0, view: () => comment(each) })),
    ...happenings.map((each) => ({ at: each.created_at, place: each.id, view: () => happening(each) })),
  ].sort((a, b) => a.at - b.at || a.place - b.place);
  const latest = entries.slice(-wanted(list));
  const hidden = entries.length - latest.length;
  return h(
    "div.stack",
    { key: list },
    hidden > 0 && button(`Show earlier (${hidden})`, () => wantMore(list, latest.length), "quiet"),
    h(
      "ol.thread",
      latest.map(({ view }) => view()),
    ),
    may("kanban_comment") && composer(board, id),
  );
}

/** @param {Tools["kanban_show"]["reply"]["comments"][number]} comment */
function comment({ id, author, body, created_at }) {
  return h("li.comment", { key: id }, h("div.row", avatar(author), h("b", author), age(created_at)), markdown(body));
}

/** @param {Event} event */
function happening(event) {
  const text = h("span", h("b", event.actor), " ", spans(describe(event) ?? ""), " · ", age(event.created_at));
  return h("li.happening", { key: event.id }, text);
}

/** The events that a person would want in a card's history, in words. @param {Event} event */
function describe({ kind, payload, actor }) {
  switch (kind) {
    case "created":
      return "created the card";
    case "edited":
      return `edited ${Object.keys(payload.old).join(", ").replaceAll("_", " ")}`;
    case "assigned":
      return payload.assignee ? `assigned it to ${payload.assignee}` : "removed the assignee";
    case "claimed":
      return payload.holder === actor ? "claimed it" : `gave it to ${payload.holder}`;
    case "heartbeat":
      return payload.note ? `noted: ${payload.note}` : undefined;
    case "gate_failed":
      return "did not pass the gate";
    case "review_requested":
      return `asked ${payload.needs_person ? "a person" : payload.reviewer} for a review`;
    case "reviewed":
      return `${payload.verdict === "approve" ? "approved" : "requested changes"}${payload.note ? `: ${payload.note}` : ""}`;
    case "blocked":
      return `blocked it: ${payload.reason.split("\n")[0]}`;
    case "landed":
      return `landed it on ${payload.branch}`;
    case "landing_failed":
      return `could not land it: ${payload.reason.split("\n")[0]}`;
    case "loop_braked":
      return `tripped the loop brake after ${counted(payload.exchanges, "exchange")}`;
    case "completed":
    case "unblocked":
    case "archived":
      return `${kind} it`;
    default:
      return undefined;
  }
}

/** @param {string} board @param {string} id */
function composer(board, id) {
  const placeholder = "Write a comment. Mention @profile to wake that agent.";
  return form(
    async ({ body }) => {
      const { woke } = await act("kanban_comment", { task_id: id, board, body });
      if (woke.length) toast(`Woke ${woke.join(", ")}`);
    },
    h("textarea", { name: "body", rows: 2, required: true, "aria-label": "Comment", placeholder }),
    submitButton("Send", { "data-kind": null }),
  );
}
