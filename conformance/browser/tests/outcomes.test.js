// Every action shows what really came of it.

import assert from "node:assert/strict";
import { visit } from "../browser.js";
import { step, until } from "../world.js";
import {
  button,
  cardIn,
  chooseMove,
  dialog,
  gone,
  onBothScreens,
  press,
  region,
  scenario,
  sees,
  toasts,
} from "./fixture.js";

scenario(
  "a card that is moved to Done is held to its check, unless the gate is skipped",
  async ({ world, page, open }) => {
    const id = world.card("Gated", { verify: "false" });
    await open(`board?card=${id}`);
    await chooseMove(page, "Complete it");
    await page.getByLabel("What was done?").fill("Nothing.");
    await press(page, "Complete");
    await sees(dialog(page, "Complete").getByRole("alert"), "`false`");
    assert.equal(world.show(id).task.status, "ready");
    await page.getByLabel("Skip the gate").check();
    await press(page, "Complete");
    await sees(toasts(page), "it was not checked, reviewed or landed");
  },
);

scenario("completing a card that another holds says that its gate is skipped", async ({ world, page, open }) => {
  const task_id = world.card("Held", { verify: "false" });
  world.call("kanban_claim", { task_id }, "coder");
  await open(`board?card=${task_id}`);
  await chooseMove(page, "Complete it");
  await sees(dialog(page, "Complete"), "skips the gate");
  await button(page, "Complete unchecked").waitFor();
});

for (const [fault, change, reason] of [
  ["conflicts", ["mine.txt", "Theirs\n"], "conflicts with main in mine.txt"],
  ["fails its merged check", ["veto.txt", ""], "its check fails once it is merged"],
]) {
  scenario(`a landing that ${fault} says so, and where the card went`, async ({ world, page, open }) => {
    world.commit("check.sh", "! [ -e mine.txt ] || ! [ -e veto.txt ]\n");
    world.agent("writer", "command", [
      step.onStart(0, step.commit("mine.txt", "Mine\n")),
      step.onStart(1, step.hold()),
    ]);
    const id = world.card("Land me", { assignee: "writer", verify: "sh check.sh" });
    await world.reaches(id, "done");
    world.commit(...change);
    await open();
    await press(page, "Land");
    const failure = toasts(page).locator("[data-kind=error]");
    await sees(failure, `${id} was not landed, and is in`);
    await sees(failure, reason);
    await sees(page.getByRole("main"), "could not land it");
  });
}

onBothScreens(
  "an approved card that cannot land says why, and lands once the way is clear",
  async ({ world, page, open }) => {
    world.agent("writer", "command", [step.commit("README.md", "# Theirs\n")]);
    const id = world.card("Rename", { assignee: "writer", reviewer: "person", land: true });
    await world.reaches(id, "review");
    world.write("README.md", "# My unsaved edit\n");
    await open(`needs?item=review-${id}`);
    await sees(page, /Approving lands \w{10} on main\./);
    await press(page, "Approve");
    await sees(toasts(page), `${id} was not landed, and is in Review`);
    await sees(page.getByRole("article").locator(".callout"), "README.md");

    world.git("checkout", "README.md");
    await press(toasts(page).locator("[data-kind=error]"), "Dismiss");
    await press(page, "Approve");
    await sees(toasts(page), `Landed ${id} on main as ${(await world.reaches(id, "done")).task.landed.slice(0, 10)}`);
  },
);

scenario("on a board with pull requests, Approve does not promise a merge", async ({ world, page, open }) => {
  world.configure("boards.shop", { landing: "pr" });
  world.agent("writer", "command", [step.commit("README.md", "# Theirs\n")]);
  const id = world.card("Rename", { assignee: "writer", reviewer: "person", land: true });
  await world.reaches(id, "review");
  await open(`needs?item=review-${id}`);
  await sees(page, /Approving pushes \w{10} to GitHub, and opens a pull request into main\./);
});

scenario("a person's request for changes is never the one too many", async ({ world, page, open }) => {
  const task_id = world.card("Again", { reviewer: "person", workspace_kind: "scratch" });
  await open(`board?card=${task_id}`);
  for (const round of [1, 2, 3]) {
    world.call("kanban_claim", { task_id }, "coder");
    world.call("kanban_complete", { task_id, summary: "Here." }, "coder");
    await page.getByLabel("Review note").fill(`Round ${round}`);
    await press(page, "Request changes");
    await gone(page.getByLabel("Review note"));
    assert.equal(world.show(task_id).task.status, "ready");
  }
  await sees(toasts(page), `Sent back ${task_id}. It is in Ready.`);
});

scenario("a card that a reviewing agent has sent back too often shows its diff", async ({ world, page, open }) => {
  world.agent("writer", "command", [step.onStart(0, step.commit("new.txt", "A new line\n"))]);
  world.agent("judge", "command", [step.call("kanban_review", { verdict: "request_changes", note: "No." })]);
  world.card("Disputed", { assignee: "writer", reviewer: "judge", goal_mode: true, goal_max_turns: 1 });
  await open();
  await sees(page.getByRole("article"), "Sent back 1 times");
  await sees(region(page, "Changes"), "+A new line");
});

scenario("the channel shows the loop brake, and whom a comment woke", async ({ world, page, open }) => {
  world.configure("threads", { max_bot_exchanges: 1 });
  world.agent("echo", "command", [step.say("Heard.")]);
  for (const number of [1, 2])
    world.call("kanban_comment", { task_id: "main", body: `[request] @echo ${number}` }, "lead");
  await open("channel");
  await sees(page.locator(".callout"), "one that mentions a @profile wakes it");
  await page.getByLabel("Comment").fill("Go on.");
  await press(page, "Send");
  await sees(toasts(page), "It woke nobody");
  await gone(page.getByText("Loop brake"));
});

scenario("only a ready card is scheduled, for a time to come, which can be removed", async ({ world, page, open }) => {
  const first = world.card("First");
  world.card("Second", { parents: [first] });
  await open("board");
  await cardIn(page, "Todo", "Second").press("m");
  assert.doesNotMatch(await dialog(page, "Move to").textContent(), /Scheduled/);
  await page.keyboard.press("Escape");

  await cardIn(page, "Ready", "First").click();
  await chooseMove(page, "Start it later");
  await page.getByLabel("Start at").fill("2001-01-01T09:00");
  await press(page, "Schedule");
  await sees(dialog(page, "Schedule"), "That time has passed");
  await page.getByLabel("Start at").fill("2099-01-01T09:00");
  await press(page, "Schedule");
  await sees(page.locator(".properties"), "Scheduled");
  await press(page, "Remove the start time");
  assert.equal((await world.reaches(first, "ready")).task.start_at, undefined);
});

scenario("a message is offered only to a child that can take one", async ({ world, page, open }) => {
  world.agent("plain", "command", [step.hold()]);
  world.agent("talker", "acp", [step.hold()]);
  const tasks = ["talker", "plain"].map((profile) => ({ goal: `Be ${profile}`, profile }));
  world.call("delegate_task", { tasks, wait_seconds: 0 }, "lead");
  await open("runs");
  await page.getByRole("link", { name: "Be talker" }).click();
  await button(page, "Send a message").waitFor();
  await page.getByRole("link", { name: "Be plain" }).click();
  await page.getByRole("log").and(page.locator("[data-empty]")).waitFor();
  await page.getByRole("heading", { name: "Be plain" }).waitFor();
  assert.equal(await button(page, "Send a message").count(), 0);
  const [{ id: run_id }] = world.call("runs_list").runs;
  assert.equal(world.call("runs_show", { run_id }).takes_messages, false);
});

scenario("an answer is neither empty nor cut", async ({ world, page, open }) => {
  world.agent("asker", "command", [step.onStart(0, step.call("kanban_block", { reason: "Which?" }))]);
  world.card("Ask", { assignee: "asker", workspace_kind: "scratch" });
  await open();
  await press(page, "Answer and unblock");
  await sees(page, "Write an answer");
  const answer = `${"word ".repeat(1199)}Last.`;
  await page.getByLabel("Your answer").fill(`${answer}!`);
  await press(page, "Answer and unblock");
  await sees(page, "The answer has 6001 characters, and a worker is given at most 6000");
  await page.getByLabel("Your answer").fill(answer);
  await press(page, "Answer and unblock");
  assert((await until("its next worker", () => world.records("asker")[1]?.brief)).includes(answer));
});

scenario("a run that was cancelled comes back as stopped, and as no question", async ({ world, page, open }) => {
  world.agent("worker", "command", [step.hold()]);
  const id = world.card("Stop me", { assignee: "worker", workspace_kind: "scratch" });
  await open("runs");
  await press(page, "Cancel run");
  await press(dialog(page, "Cancel run"), "Cancel run");
  await sees(toasts(page), `of ${id}. It is in Blocked.`);
  await visit(page, "needs");
  await sees(page.getByRole("article"), "Stopped");
  await button(page, "Let it go on").waitFor();
  assert.equal(await page.getByText("Question").count(), 0);
});
