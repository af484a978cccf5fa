// What a person needs in order to decide, and the buttons to do it, for each kind of need.

/** @import { Approval, Need, Tools } from "#contract" */
import { h } from "../core/dom.js";
import { read } from "../core/live.js";
import { may } from "../core/session.js";
import { diffOf } from "../ui/diff.js";
import { form, submitButton, textArea } from "../ui/form.js";
import { duration, now } from "../ui/format.js";
import { markdown } from "../ui/markdown.js";
import { callout, section, whenLoaded } from "../ui/parts.js";
import { thread } from "../ui/thread.js";
import { act, toast } from "../ui/toast.js";
import { transcript } from "../ui/transcript.js";
import { acceptance, gate, outcome } from "./brief.js";

/** @param {Approval} approval */
export function approvalDetail({ approval_id, run_id, action, folder, expires_at }) {
  const deadline = h("p.faint", `With no answer, this is denied in ${duration(expires_at - now())}.`);
  const decide = form(
    async ({ answer }) => {
      const isAllowed = answer === "allow" || answer === "always";
      await act("approvals_decide", {
        approval_id,
        decision: isAllowed ? "allow" : "deny",
        always: answer === "always",
      });
      toast(isAllowed ? "Allowed" : "Denied");
    },
    null,
    deadline,
    submitButton("Deny", { name: "answer", value: "deny", "data-kind": null }),
    submitButton("Always on this board", { name: "answer", value: "always", "data-kind": null }),
    submitButton("Allow", { name: "answer", value: "allow" }),
  );
  return h(
    "div.sections.narrow",
    h(
      "div.stack",
      h("pre.code", action),
      folder && h("p.faint", `In ${folder}`),
      may("approvals_decide") ? decide : deadline,
    ),
    may("runs_transcript") && section("What led to it", transcript(run_id)),
  );
}

/** @param {Need} need */
export function needDetail({ kind, board, task, detail }) {
  if (!task && kind !== "brake") return h("pre.code", detail);
  const id = task?.id ?? "main";
  return whenLoaded(read("kanban_show", { task_id: id, board }), (shown) => {
    const brief = shown.task?.body && section("Brief", markdown(shown.task.body));
    if (kind === "review" || kind === "land") {
      return h(
        "div.beside",
        h(
          "div.sections",
          outcome(shown),
          acceptance(shown),
          gate(shown),
          kind === "land" ? landForm(id) : reviewForm(id),
          brief,
        ),
        may("kanban_diff") && section("Changes", diffOf(id)),
      );
    }
    return h(
      "div.sections.narrow",
      kind === "question" && [callout("ready", "question", markdown(detail)), unblockForm(id, "Answer and unblock")],
      ["agent", "red", "budget", "stranded", "mistake"].includes(kind) && h("pre.code", detail),
      kind === "failure" && [h("pre.code", detail), unblockForm(id, "Try again")],
      kind === "brake" && callout("running", "loop", markdown(detail)),
      brief,
      section("Thread", thread(board, shown)),
    );
  });
}

/** @param {string} id @param {string} verb */
export function unblockForm(id, verb) {
  if (!may("kanban_unblock")) return null;
  return form(
    async ({ reason }) => {
      await act("kanban_unblock", { task_id: id, reason });
      toast("Unblocked");
    },
    textArea("Your answer", "reason", { placeholder: "The next worker reads this first." }),
    submitButton(verb),
  );
}

/** @param {string} id */
export function reviewForm(id) {
  if (!may("kanban_review")) return null;
  return form(
    async ({ verdict, note }) => {
      const given = /** @type {Tools["kanban_review"]["arguments"]["verdict"]} */ (verdict);
      await act("kanban_review", { task_id: id, verdict: given, note });
      toast(given === "approve" ? "Approved" : "Sent back with your note");
    },
    textArea("Review note", "note", { placeholder: "What should change, if anything?" }),
    submitButton("Request changes", { name: "verdict", value: "request_changes", "data-kind": null }),
    submitButton("Approve", { name: "verdict", value: "approve" }),
  );
}

/** @param {string} id */
export function landForm(id) {
  if (!may("kanban_land")) return null;
  return form(
    async () => {
      const { branch, commit } = await act("kanban_land", { task_id: id });
      toast(
        commit
          ? `Landed on ${branch} as ${commit.slice(0, 8)}`
          : "The landing goes on. Its result will be on the card.",
      );
    },
    h("p.faint", "Landing merges the work aside, runs the card's check on the result, and then moves the branch."),
    submitButton("Land"),
  );
}
