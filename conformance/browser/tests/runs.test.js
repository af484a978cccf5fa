import assert from "node:assert/strict";
import { step, until } from "../world.js";
import { button, dialog, gone, press, scenario, sees } from "./fixture.js";

scenario(
  "the tree shows who delegated, with a live transcript, and cancels a subtree",
  async ({ world, page, open }) => {
    const reads = step.use("read", "Read cart.ts", { path: "cart.ts" });
    world.agent("child", "acp", [
      step.say("First words\n"),
      reads,
      step.hold("more"),
      step.say("Later words\n"),
      step.hold(),
    ]);
    world.agent("boss", "command", [
      step.call("delegate_task", { goal: "Survey the cart", profile: "child", wait_seconds: 0 }),
      step.hold(),
    ]);
    await open("runs");
    await sees(page, "No runs yet");
    const id = world.card("Lead the work", { assignee: "boss" });
    const top = page.getByRole("list", { name: "Delegation tree" }).locator("> li", { hasText: "Lead the work" });
    const child = top.getByRole("list").getByRole("link", { name: "Survey the cart" });
    await sees(child, "cart.ts");
    await child.click();
    await sees(page.getByRole("log"), "First words");
    world.release("more");
    await sees(page.getByRole("log"), "Later words");
    assert.equal((await page.getByRole("log").textContent()).split("First words").length, 2);

    await top.getByRole("link", { name: "Lead the work" }).click();
    await page.getByRole("heading", { name: "Lead the work" }).waitFor();
    await press(page, "Cancel run");
    await press(dialog(page, "Cancel run"), "Cancel run");
    await sees(child, "Cancelled");
    await world.reaches(id, "blocked");
    await gone(button(page.getByRole("article"), "Cancel run"));
  },
);

scenario("a child gets a message, and its cost and summary show", async ({ world, page, open }) => {
  const report = step.call("delegate_result", { summary: "Found three." });
  const second = { If: { test: { Turn: 1 }, then: { steps: [step.spend(1.25), report] } } };
  world.agent("child", "acp", [step.hold(), second]);
  world.call("delegate_task", { goal: "Count", profile: "child", wait_seconds: 0 }, "lead");
  await until("the child to start", () => world.records("child")[0]?.holding);
  await open("runs");
  await press(page, "Send a message");
  await page.getByLabel("A follow-up").fill("Count the tests too.");
  await press(page, "Send");
  await sees(page, "Sent");
  world.release("child");
  await sees(page.getByRole("article"), "Found three.");
  await sees(page.getByRole("article"), "$1.25");
  assert.match(world.records("child")[0].prompts[1], /Count the tests too\./);
});

scenario("a long transcript shows its end", async ({ world, page, open }) => {
  world.agent("loud", "command", [
    step.say("The start"),
    { Flood: 600_000 },
    step.say("\u001b[31mThe end\u001b[0m."),
    step.hold(),
  ]);
  world.card("Shout", { assignee: "loud" });
  await until("the flood", () => world.records("loud")[0]?.holding);
  await open("runs");
  await sees(page.locator("[role=log][data-note]"), "The end.");
  assert(!(await page.getByRole("log").textContent()).includes("The start"));
});
