// Work that waits for a verdict or a landing: its diff, and the bar that decides on that very commit.

/** @import { Task, Tools } from "#contract" */
/** @import { Child } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { dropDraft } from "../core/drafts.js";
import { may } from "../core/session.js";
import { diffOf, workOf } from "../ui/diff.js";
import { form, submitButton } from "../ui/form.js";
import { counted, dotted, shortCommit } from "../ui/format.js";
import { historyOf } from "../ui/history.js";
import { linesDraft, notesOnLines } from "../ui/line-comments.js";
import { markdown } from "../ui/markdown.js";
import { follow, isOpen, report } from "../ui/outcome.js";
import { button, callout, section } from "../ui/parts.js";
import { act } from "../ui/toast.js";
import { delivery } from "./brief.js";
import { asShown, land, noticeIfReplaced, runsOf } from "./decisions.js";

/** @typedef {Tools["kanban_show"]["reply"]} Shown */

/** @param {Task} task */
export const canLand = ({ status, workspace_kind, workspace_path, landed }) =>
  status === "done" && workspace_kind === "worktree" && Boolean(workspace_path) && !landed;

/** @param {Task} task */
export function changes({ id, status }) {
  const takesComments = status === "review" && may("kanban_review");
  return section("Changes", diffOf(id, { takesComments }));
}

/** What the last reviewer asked for, so that it can be held against the new work. @param {Task} task */
export function lastNote({ id }) {
  const last = historyOf(id).findLast(({ kind }) => kind === "reviewed");
  if (last?.kind !== "reviewed" || last.payload.verdict !== "request_changes") return null;
  return section(`Last requested by ${last.actor}`, markdown(last.payload.note ?? ""));
}

/** Why the last landing of a done card left it where it was. @param {Task} task */
export function lastLanding({ id, status }) {
  const [run] = runsOf(id);
  if (status !== "done" || run?.kind !== "land" || !run.error) return null;
  return callout("blocked", "alert", h("b", "It was not landed"), markdown(run.error));
}

/** On a phone the bar comes after the diff, and this leads there. @param {Task} task */
export function skipToDecision(task) {
  const skip = () => document.querySelector(".panel .decision, .shell:not([inert]) .decision")?.scrollIntoView();
  return (
    may(task.status === "review" ? "kanban_review" : "kanban_land") && h("div.skip", button("Go to the decision", skip))
  );
}

/** @param {Task} task @param {Shown} shown */
export function decisionBar(task, shown) {
  const isReview = task.status === "review";
  if (!may(isReview ? "kanban_review" : "kanban_land")) return null;
  const { data: work, error } = workOf(task.id);
  const replaced = noticeIfReplaced(
    `work ${task.id}`,
    delivery(shown)?.id,
    "It was handed in again while you were reading.",
  );
  // Nothing is decided before the diff is there.
  const obstacle = replaced || (!work && !error && h("p.faint", "Loading the changes…"));
  const view = isReview ? reviewForm : landForm;
  return h("div.decision", view(task, shown, work?.commit ?? undefined, obstacle));
}

/** @param {Task} task @param {Shown} shown @param {string | undefined} commit @param {Child} obstacle */
function reviewForm({ id, land: lands, target }, shown, commit, obstacle) {
  const onLines = notesOnLines(id);
  /** @param {Record<string, string>} values */
  const send = async ({ verdict: pressed, note: general }) => {
    const verdict = pressed === "approve" ? "approve" : "request_changes";
    const note = [general, ...onLines].filter(Boolean).join("\n\n");
    if (verdict === "request_changes" && !note)
      throw new Error("Say what should change: write a note, or comment on a line.");
    const { status } = await act("kanban_review", { task_id: id, verdict, note, commit, ...asShown(shown) });
    // The person may have typed on while it was being sent.
    if (String(notesOnLines(id)) === String(onLines)) dropDraft(linesDraft(id));
    if (verdict === "approve" && status === "running") follow(`Approved ${id}. Landing it on ${target}…`, id);
    else report(verdict === "approve" ? "Approved" : "Sent back", id);
  };
  const work = commit ? shortCommit(commit) : "it";
  const landing = shown.lands_by_pull_request ? byPullRequest(work, target) : `lands ${work} on ${target}`;
  const effect =
    lands && commit ? `Approving ${landing}.${alsoLands(shown)}` : `Approving marks ${work} done, and lands nothing.`;
  const placeholder = `What should change, if anything?${commit ? " To comment on a line, press its number." : ""}`;
  return form(
    { draft: `review ${id}`, send },
    h("textarea", { name: "note", rows: 2, "aria-label": "Review note", placeholder }),
    obstacle || [
      h("p.faint", dotted(onLines.length > 0 && counted(onLines.length, "line comment"), effect)),
      submitButton("Request changes", { name: "verdict", value: "request_changes", "data-kind": null }),
      submitButton("Approve", { name: "verdict", value: "approve" }),
    ],
  );
}

/** @param {Task} task @param {Shown} shown @param {string | undefined} commit @param {Child} obstacle */
function landForm({ id, target }, shown, commit, obstacle) {
  const isUnderWay = runsOf(id).some((run) => run.kind === "land" && isOpen(run));
  const work = commit ? shortCommit(commit) : "the work";
  const landing = shown.lands_by_pull_request
    ? byPullRequest(work, target)
    : `merges ${work} with ${target}, runs the card's check on the result, and then moves ${target}`;
  const effect = `Landing ${landing}.${alsoLands(shown)}`;
  return form(
    { send: () => land(id, commit) },
    null,
    obstacle ||
      (isUnderWay ? h("p.faint", `It is in the queue for ${target}.`) : [h("p.faint", effect), submitButton("Land")]),
  );
}

/** @param {string} work @param {Task["target"]} target */
const byPullRequest = (work, target) => `pushes ${work} to GitHub, and opens a pull request into ${target}`;

/** The diff has only the card's own commits. @param {Shown} shown */
const alsoLands = ({ parents }) =>
  parents.length ? " Any work of its prerequisites that has not landed goes first." : "";
