// Gives each test a world and a page, and fails it if the page throws, breaks its policy or asks another host.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launch, newPage, visit } from "../browser.js";
import { World } from "../world.js";

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/** The browser reports these by itself, for a 401 and for a server that is down. */
const EXPECTED = /status of 401|ERR_CONNECTION_|WebSocket connection to/;

export function scenario(name, body, pageOptions) {
  test(name, async () => {
    const world = new World();
    const page = await newPage(browser, pageOptions);
    const faults = [];
    const checkHost = (request) => {
      if (new URL(request.url().replace(/^blob:/, "")).host !== world.address) faults.push(request.url());
    };
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (line) => line.type() === "error" && !EXPECTED.test(line.text()) && faults.push(line.text()));
    page.on("request", checkHost).on("websocket", checkHost);
    /** Starts the server, follows its link, and goes to a place. */
    const open = async (place) => {
      await page.goto(await world.serve());
      await page.getByRole("navigation").waitFor();
      if (place) await visit(page, place);
    };
    try {
      await body({ world, page, open });
    } catch (error) {
      faults.push(error.stack, await page.locator("body").ariaSnapshot());
    } finally {
      await page.context().close();
      await world.close();
    }
    assert(!faults.length, faults.join("\n"));
  });
}

export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const press = (scope, name) => button(scope, name).click();
export const dialog = (page, name) => page.getByRole("dialog", { name });
export const cardIn = (page, column, title) => region(page, column).getByRole("link", { name: title, exact: true });
export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const gone = (locator) => locator.waitFor({ state: "detached" });
