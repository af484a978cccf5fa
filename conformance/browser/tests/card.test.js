import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { visit } from "../browser.js";
import { step } from "../world.js";
import { button, dialog, gone, press, region, scenario, sees } from "./fixture.js";

scenario("a card shows its brief, and a gate that fails and then passes", async ({ world, page, open }) => {
  const task_id = world.card("Gated", {
    body: "# Why\n\n- because `this` is **slow**",
    acceptance: ["It is fast"],
    constraints: ["No new dependency"],
    verify: "cat proof.txt",
  });
  world.call("kanban_claim", { task_id }, "coder");
  const complete = () =>
    world.attempt("kanban_complete", { task_id, summary: "Sped up.", evidence: ["3 ms"] }, "coder");
  assert.equal(complete().code, "gate_failed");
  await open(`board?card=${task_id}`);
  await page.getByRole("heading", { name: "Why" }).waitFor();
  await sees(page.locator("strong"), "slow");
  await sees(region(page, "Constraints"), "No new dependency");
  await sees(region(page, "Gate"), "No such file");

  world.write("proof.txt", "");
  assert(complete().ok);
  await sees(region(page, "Gate"), "Passed");
  await sees(region(page, "Acceptance"), "3 ms");
  await sees(region(page, "Result"), "Sped up.");
});

scenario("a mention in the thread wakes a profile, whose reply appears", async ({ world, page, open }) => {
  world.agent("helper", "command", [step.say("It is in src/cart.")]);
  await open();
  for (const place of [`board?card=${world.card("Talk")}`, "channel"]) {
    await visit(page, place);
    await sees(page, place === "channel" ? "No messages yet" : "created the card");
    await page.getByLabel("Comment").fill("@helper where is the cart?");
    await press(page, "Send");
    await sees(page.locator(".comment"), "It is in src/cart.");
    assert.equal(await page.getByLabel("Comment").inputValue(), "");
  }
});

scenario("a card's runs unfold to their transcripts, and its changes to a diff", async ({ world, page, open }) => {
  world.agent("writer", "command", [step.say("Thinking aloud"), step.commit("new.txt", "A new line\n"), step.hold()]);
  await open(`board?card=${world.card("Work", { assignee: "writer" })}`);
  await region(page, "Runs").getByText("writer").click();
  await sees(page.getByRole("log"), "Thinking aloud");
  world.release("writer");
  await button(page, "Land").waitFor();
  await page.getByText("Changes", { exact: true }).click();
  await sees(page, "+A new line");
});

scenario("files and links are attached, and a file comes back byte for byte", async ({ world, page, open }) => {
  await open(`board?card=${world.card("Files")}`);
  const buffer = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  await page.getByLabel("Attach a file").setInputFiles({ name: "bytes.bin", mimeType: "application/x-bytes", buffer });
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "bytes.bin")]);
  assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path())], ["bytes.bin", buffer]);

  await press(page, "Add a link");
  await page.getByLabel("Address").fill("https://example.com/spec");
  await press(page, "Add");
  assert.equal(await region(page, "Attachments").getByRole("link").getAttribute("href"), "https://example.com/spec");
});

scenario("the picture of dependencies is walked, added to and cut", async ({ world, page, open }) => {
  const [first, other] = [world.card("First"), world.card("Other")];
  const middle = world.card("Middle", { parents: [first] });
  const last = world.card("Last", { parents: [middle] });
  await open(`board?card=${middle}`);
  const side = (name) => page.getByRole("list", { name });
  await sees(side("Prerequisites"), "First");
  await side("Waiting for this card").getByText("Last").click();
  await dialog(page, `Card ${last}`).waitFor();

  await press(page, "Add a prerequisite");
  await page.getByLabel("Card that must be done first").fill(other);
  await press(page, "Link");
  await sees(side("Prerequisites"), "Other");
  await press(page, `Remove prerequisite ${middle}`);
  await gone(side("Prerequisites").getByText("Middle"));
  assert.deepEqual(world.show(last).parents, [other]);
});

scenario("a card that does not exist says so", async ({ page, open }) => {
  await open("board?card=t_00000000");
  await sees(page.getByRole("alert"), "t_00000000");
});

scenario("a card in review is sent back and approved from the Move menu", async ({ world, page, open }) => {
  const task_id = world.card("Judge me", { reviewer: "person", workspace_kind: "scratch" });
  const handIn = () => {
    const { run_id } = world.call("kanban_claim", { task_id }, "coder");
    world.call("kanban_complete", { task_id, run_id, summary: "Here." }, "coder");
    return page.getByLabel("Review note").waitFor();
  };
  const choose = async (move) => {
    await press(dialog(page, `Card ${task_id}`), "Move");
    await dialog(page, "Move to").getByRole("button", { name: move }).click();
  };
  await open(`board?card=${task_id}`);
  await handIn();
  await choose("Request changes");
  await page.getByLabel("What should change?").fill("Shorter.");
  await press(page, "Send back");
  await sees(region(page, "Thread"), "requested changes: Shorter.");
  await handIn();
  await choose("Approve it");
  await press(dialog(page, "Approve"), "Approve");
  await world.reaches(task_id, "done");
});

scenario("a triage card is handed to an agent to split up", async ({ world, page, open }) => {
  world.agent("splitter", "command", [step.hold()]);
  world.configure("profiles.orchestrator", { agent: "splitter" });
  await open(`board?card=${world.card("Big idea", { triage: true })}`);
  await press(page, "Have an agent split it up");
  await sees(region(page, "Runs"), "Decompose · Running");
});
