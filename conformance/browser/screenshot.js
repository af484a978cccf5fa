// Draws docs/dashboard.png.

import { join } from "node:path";
import { launch, newPage, visit } from "./browser.js";
import { seed } from "./demo.js";
import { World } from "./world.js";

const world = new World();
const browser = await launch();
try {
  await seed(world);
  const page = await newPage(browser, { viewport: { width: 1500, height: 700 } });
  await page.goto(await world.serve());
  await page.getByRole("navigation").waitFor();
  await visit(page, "board");
  await page.getByRole("region", { name: "Done" }).waitFor();
  await page.screenshot({ path: join(import.meta.dirname, "../../docs/dashboard.png") });
} finally {
  await browser.close();
  await world.close();
}
