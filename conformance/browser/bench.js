// Times opening a board of 10,000 cards: from navigation, with an empty cache, to the frame after its cards are drawn.

import assert from "node:assert/strict";
import { cpus } from "node:os";
import { launch, newPage, signIn } from "./browser.js";
import { World } from "./world.js";

const CARDS = 10_000;
const BATCH = 100;
const OPENINGS = 11;

/** Of each ten cards: one in triage, one blocked, two behind another, two ready and four done. */
async function fill(world, token) {
  const call = async (method, params) => {
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const { result } = await (await fetch(`http://${world.address}/rpc`, { method: "POST", headers, body })).json();
    assert(result.ok, result.error);
    return result;
  };
  for (let first = 0; first < CARDS; first += BATCH) {
    const cards = Array.from({ length: BATCH }, (_, index) => ({
      key: `card${index}`,
      title: `Card ${first + index}: keep the cart when a guest signs in`,
      body: "Some background for the worker. ".repeat(10),
      labels: [`area-${index % 7}`],
      priority: index % 3,
      workspace_kind: "scratch",
      ...[{ triage: true }, { initial_status: "blocked" }, { parents: ["card0"] }, { parents: ["card1"] }][index % 10],
    }));
    const { task_ids } = await call("kanban_create", { cards });
    for (const { key } of cards.filter((_, index) => index % 10 >= 6)) {
      await call("kanban_complete", { task_id: task_ids[key], summary: "Done." });
    }
  }
  assert.equal((await call("kanban_list", {})).total, CARDS);
}

/** Runs in the page. A task queued from an animation frame runs after that frame's layout and paint. */
function watchForCards() {
  window.drawn = new Promise((resolve) => {
    const look = () =>
      document.querySelector(".card") ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
  });
}

const world = new World();
const browser = await launch();
try {
  await world.serve();
  const token = world.token("admin");
  await fill(world, token);
  const first = await newPage(browser);
  await signIn(first, world, token);
  const storageState = await first.context().storageState();
  await first.context().close();

  const times = [];
  for (let opening = 0; opening < OPENINGS; opening++) {
    const page = await newPage(browser, { storageState });
    await page.addInitScript(watchForCards);
    await page.goto(`http://${world.address}/#/board`);
    times.push(Math.round(await page.evaluate(() => window.drawn)));
    const counts = await page.locator(".column > header > span").allTextContents();
    assert.equal(
      counts.reduce((sum, count) => sum + Number(count.replace(",", "")), 0),
      CARDS,
    );
    await page.context().close();
  }
  times.sort((a, b) => a - b);
  console.log(
    `Opening a board of ${CARDS} cards, ${OPENINGS} times: median ${times[OPENINGS >> 1]} ms, slowest ${times.at(-1)} ms`,
  );
  console.log(`Chromium ${browser.version()} on ${cpus().length} × ${cpus()[0].model}`);
} finally {
  await browser.close();
  await world.close();
}
