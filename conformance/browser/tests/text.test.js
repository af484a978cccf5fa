import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { visit } from "../browser.js";
import { step } from "../world.js";
import { press, region, scenario, sees } from "./fixture.js";

const MARKUP = `<img id=made src=x onerror="window.ran=1"><script id=made>window.ran=1</script>`;

async function staysText(page, ...scopes) {
  for (const scope of scopes) await sees(scope, MARKUP);
  assert.equal(await page.locator("#made, a:not([href^='#/'], [href^=http])").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
}

// The policy is switched off here, so that it is the page's own care that is tested.
scenario(
  "HTML in a title, comment, transcript, diff or memory stays text",
  async ({ world, page, open }) => {
    world.agent("writer", "command", [step.commit("page.html", `${MARKUP}\n`), step.say(MARKUP)]);
    const body = `${MARKUP}\n[a link](javascript:window.ran=1)`;
    const task_id = world.card(MARKUP, { body, acceptance: [MARKUP], assignee: "writer", reviewer: "person" });
    for (const thread of [task_id, "main"]) world.call("kanban_comment", { task_id: thread, body });
    world.call("checkpoint", { title: `feat: ${MARKUP}`, decisions: [{ decision: MARKUP, why: MARKUP }] });

    await open();
    await staysText(page, page.getByRole("heading"), region(page, "Changes"), region(page, "Result"));
    await visit(page, "board");
    await staysText(page, region(page, "Review"));
    await visit(page, `board?card=${task_id}`);
    await staysText(page, region(page, "Thread"), region(page, "Acceptance"));
    await visit(page, "runs");
    await staysText(page, page.getByRole("log"));
    await visit(page, "channel");
    await staysText(page, page.locator(".comment"));
    await visit(page, "memory");
    await staysText(page, region(page, "What stands"), region(page, "Checkpoints"));
  },
  { bypassCSP: true },
);

scenario(
  "an HTML attachment is only ever downloaded",
  async ({ world, page, open }) => {
    const task_id = world.card("Files");
    const filename = "<img id=made src=x>.html";
    world.call("kanban_attach", { task_id, filename, content_type: "text/html", content_base64: btoa(MARKUP) });
    const stored = world.call("kanban_attachments", { task_id }).attachments[0].filename;
    await open(`board?card=${task_id}`);
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, stored)]);
    assert.equal(readFileSync(await download.path(), "utf8"), MARKUP);
    assert.equal(
      await page.evaluate(async (url) => (await fetch(url)).headers.get("Content-Type"), download.url()),
      "application/octet-stream",
    );
    await staysText(page);
  },
  { bypassCSP: true },
);

scenario("only an http or https address becomes a link", async ({ page, open }) => {
  await open();
  const addresses = [
    "https://example.com",
    "HTTP://example.com",
    "javascript:1",
    " javascript:1//https://",
    "data:,1",
    "//example.com",
  ];
  const linked = await page.evaluate(async (all) => {
    const { outsideLink } = await import("./ui/parts.js");
    return all.filter((address) => outsideLink(address, "text") !== "text");
  }, addresses);
  assert.deepEqual(linked, addresses.slice(0, 2));
});

scenario("every file is served with its type and the policy", async ({ world }) => {
  await world.serve();
  for (const [path, type] of [
    ["", "html"],
    ["main.js", "javascript"],
    ["css/base.css", "css"],
    ["icon.svg", "svg"],
  ]) {
    const { headers } = await fetch(`http://${world.address}/${path}`);
    assert.match(headers.get("Content-Type"), new RegExp(type));
    assert.match(
      headers.get("Content-Security-Policy"),
      /^default-src 'none'; script-src 'self';.*trusted-types 'none'$/,
    );
  }
});
