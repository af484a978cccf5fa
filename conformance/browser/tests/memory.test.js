import assert from "node:assert/strict";
import { dialog, gone, press, region, scenario, sees } from "./fixture.js";

scenario("memory shows checkpoints and what stands, and retires an item", async ({ world, page, open }) => {
  await open("memory");
  await sees(page, "No checkpoints yet");
  const [timeline, standing] = [region(page, "Checkpoints"), region(page, "What stands")];
  const rejected = [{ option: "Keep carts in Redis", why: "One more service to run" }];
  world.call("checkpoint", { title: "feat(cart): keep carts", goal: "Carts outlive a session", rejected }, "coder");
  world.call("checkpoint", { title: "fix(tax): round once", rules: ["Money is cents"] }, "coder");
  await sees(standing, "One more service to run");
  await sees(timeline, "fix(tax)");
  assert.deepEqual(await timeline.getByRole("link").allTextContents(), [
    "fix(tax): round once",
    "feat(cart): keep carts",
  ]);
  await timeline.getByText("feat(cart)").click();
  await sees(timeline, "Carts outlive a session");

  await page.getByLabel("Search memory").fill("redis");
  await gone(timeline.getByText("fix(tax)"));
  await gone(standing.getByText("Money is cents"));
  await press(standing, "Retire");
  await page.getByLabel("Why does it no longer hold?").fill("We run Redis now");
  await press(dialog(page, "Retire"), "Retire");
  await gone(standing.getByText("Keep carts in Redis"));
  assert.doesNotMatch(world.call("handoff").brief, /Redis/);
  await page.getByLabel("Show ended").check();
  await sees(standing, "We run Redis now");
});
