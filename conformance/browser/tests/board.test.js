import assert from "node:assert/strict";
import { step, until } from "../world.js";
import { button, cardIn, dialog, gone, press, region, scenario, sees } from "./fixture.js";

const titles = (page) => page.locator(".card .title").allTextContents();
const shows = (page, ...wanted) => until(`only ${wanted}`, async () => String(await titles(page)) === String(wanted));

scenario("another process's changes appear with no reload", async ({ world, page, open }) => {
  await open("board");
  await sees(page, "No cards yet");
  page.on("load", () => assert.fail("the page was loaded again"));
  const task_id = world.card("From outside");
  await cardIn(page, "Ready", "From outside").waitFor();
  world.call("kanban_claim", { task_id }, "coder");
  await cardIn(page, "Running", "From outside").waitFor();
  world.call("kanban_complete", { task_id, summary: "Done." }, "coder");
  await cardIn(page, "Done", "From outside").waitFor();
  await shows(page, "From outside");
});

scenario("search, labels and assignees filter the board", async ({ world, page, open }) => {
  world.card("Fix login", { labels: ["bug"], body: "로그인 오류" });
  world.card("Fix docs", { labels: ["docs"], assignee: "writer" });
  await open("board");
  await shows(page, "Fix login", "Fix docs");
  await page.keyboard.press("/");
  await page.keyboard.type("fix 오류");
  await shows(page, "Fix login");
  await page.getByLabel("Filter by label").selectOption("docs");
  await press(page, "Clear the filters");
  await shows(page, "Fix login", "Fix docs");
  assert.equal(await page.getByLabel("Search cards").inputValue(), "");
  await page.getByLabel("Filter by assignee").selectOption("writer");
  await shows(page, "Fix docs");
  await page.reload();
  await shows(page, "Fix docs");
});

scenario("boards are made, switched, paused and resumed", async ({ world, page, open }) => {
  world.card("In the shop");
  await open("board");
  await press(page, "New board");
  await page.getByLabel("Short name").fill("blog");
  await press(page, "Create board");
  await sees(page, "No cards yet");
  world.card("In the blog", { board: "blog" });
  await shows(page, "In the blog");
  await page.getByLabel("Board", { exact: true }).selectOption("shop");
  await shows(page, "In the shop");

  await press(page, "Pause this board");
  await sees(page, "shop is paused");
  assert.deepEqual(world.call("status").paused_boards, ["shop"]);
  await press(page, "Resume");
  await gone(page.getByText("shop is paused"));
});

scenario("a card is created and edited, and a refusal keeps what was typed", async ({ world, page, open }) => {
  await open("board");
  await sees(page, "No cards yet");
  await page.keyboard.press("c");
  await page.keyboard.type("Add search");
  await page.getByLabel("Background").fill("Titles first.");
  await page.getByLabel("Labels").fill("api, ui,");
  await page.getByLabel("Priority").fill("2");
  await page.getByLabel("Acceptance").fill("It finds\n\nIt is fast");
  await page.getByText("Gate and review").click();
  await page.getByLabel("Check that must pass").fill("npm 'test");
  await press(page, "Create card");
  await sees(dialog(page, "New card").getByRole("alert"), "verify");
  await page.getByLabel("Check that must pass").fill("npm test");
  await page.keyboard.press("Control+Enter");
  await cardIn(page, "Ready", "Add search").click();
  const [{ id }] = world.call("kanban_list").tasks;
  const { body, labels, priority, acceptance, verify } = world.show(id).task;
  assert.deepEqual(
    [body, labels, priority, acceptance, verify],
    ["Titles first.", ["api", "ui"], 2, ["It finds", "It is fast"], "npm test"],
  );

  await press(page, "Edit");
  await page.getByLabel("Title").fill("Add full search");
  await page.getByLabel("Labels").fill("");
  await page.getByLabel("Priority").fill("");
  await page.getByText("Gate and review").click();
  await page.getByLabel("Check that must pass").fill("");
  world.call("kanban_update", { task_id: id, body: "Changed meanwhile." });
  await press(page, "Save");
  await page.getByRole("heading", { name: "Add full search" }).waitFor();
  const { task } = world.show(id);
  assert.deepEqual(
    [task.body, task.acceptance, task.labels, task.priority, task.verify],
    ["Changed meanwhile.", acceptance, undefined, 0, undefined],
  );
});

scenario("a card moves by drag, to where it may go", async ({ world, page, open }) => {
  const id = world.card("Drag me", { triage: true, acceptance: ["It moves"] });
  await open("board");
  const drag = async (from, to) => {
    await cardIn(page, from, "Drag me").hover();
    await page.mouse.down();
    for (const y of [60, 70]) await region(page, to).hover({ position: { x: 18, y } });
    await page.mouse.up();
  };
  await drag("Triage", "Review");
  await drag("Triage", "Ready");
  await drag("Ready", "Blocked");
  await page.getByLabel("What does it wait for?").fill("A decision");
  await press(page, "Block");
  assert.equal((await world.reaches(id, "blocked")).task.block_reason, "A decision");
  await drag("Blocked", "Done");
  await page.getByLabel("What was done?").fill("Moved.");
  await page.getByLabel("Evidence: It moves").waitFor();
  await press(page, "Complete");
  await sees(dialog(page, "Complete").getByRole("alert"), "evidence");
  await page.getByLabel("Evidence: It moves").fill("Seen.");
  await press(page, "Complete");
  await drag("Done", "Ready");
  await drag("Ready", "Scheduled");
  await page.getByLabel("Start at").fill("2099-01-01T09:00");
  await press(page, "Schedule");
  await cardIn(page, "Scheduled", "Drag me").waitFor();
});

scenario("cards are reached, moved and opened by keyboard alone", async ({ world, page, open }) => {
  world.agent("worker", "command", [step.hold()]);
  world.card("Stay", { triage: true });
  const id = world.card("Go", { triage: true });
  await open("board");
  const hasFocus = (column, title) => cardIn(page, column, title).and(page.locator(":focus")).waitFor();
  await cardIn(page, "Triage", "Stay").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Shift+ArrowRight");
  await hasFocus("Ready", "Go");
  await page.keyboard.press("ArrowLeft");
  await hasFocus("Triage", "Stay");
  await page.keyboard.press("ArrowRight");

  for (const key of ["m", "Tab", "Enter"]) await page.keyboard.press(key);
  await dialog(page, "Give to an agent").waitFor();
  await page.keyboard.type("worker\n");
  await hasFocus("Running", "Go");
  await page.keyboard.press("Enter");
  await dialog(page, `Card ${id}`).waitFor();
  await page.keyboard.press("Escape");
  await hasFocus("Running", "Go");

  await page.keyboard.press("m");
  await page.getByRole("button", { name: "Put it away" }).press("Enter");
  await button(page, "Archive").press("Enter");
  await shows(page, "Stay");
  await button(page, "Show archived").press("Enter");
  await cardIn(page, "Archived", "Go").waitFor();
});

scenario("a long column is loaded a page at a time", async ({ world, page, open }) => {
  for (const batch of [0, 1, 2]) {
    world.call("kanban_create", {
      cards: Array.from({ length: 70 }, (_, index) => ({ title: `Card ${batch * 70 + index}` })),
    });
  }
  await open("board");
  await sees(region(page, "Ready"), /^210$/);
  assert.equal((await titles(page)).length, 40);
  for (const left of [170, 130, 90, 50, 10]) await press(page, `Show more (${left})`);
  await shows(page, ...Array.from({ length: 210 }, (_, index) => `Card ${index}`));
});

scenario("the card that was finished last tops Done, which is paged too", async ({ world, page, open }) => {
  const late = world.card("Late", { priority: -1 });
  const { task_ids } = world.call("kanban_create", {
    cards: Array.from({ length: 41 }, (_, index) => ({ title: `Early ${index}` })),
  });
  for (const task_id of Object.values(task_ids)) world.call("kanban_complete", { task_id, summary: "Done." });
  const finished = Date.now();
  await open("board");
  await until("the clock's next second", () => Date.now() > finished + 1000);
  world.call("kanban_complete", { task_id: late, summary: "Done." });
  await press(page, "Show more (2)");
  await until("every card", async () => new Set(await titles(page)).size === 42);
  assert.equal((await titles(page))[0], "Late");
});
