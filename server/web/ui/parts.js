// Small pieces that several views share.

/** @import { Child, Children } from "../core/dom.js" */
/** @import { Loaded } from "../core/live.js" */
/** @import { IconName } from "./icons.js" */
/** @import { Status } from "#contract" */
import { h } from "../core/dom.js";
import { wantMore } from "../core/live.js";
import { href } from "../core/route.js";
import { ago, date, number, titled } from "./format.js";
import { icon, statusIcon } from "./icons.js";

/** @param {Child} label @param {() => unknown} onclick @param {"primary" | "danger" | "quiet"} [kind] */
export const button = (label, onclick, kind) =>
  h("button.button", { type: "button", onclick, "data-kind": kind }, label);

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
}

/** A steady colour for a name. @param {string} name */
const hue = (name) => ({ "--hue": [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7) });

/** @param {string} name */
export const avatar = (name) => h("span.avatar", { style: hue(name), "aria-hidden": true }, [...name][0]);

/** @param {string} name */
export const person = (name) => h("span.person", avatar(name), h("span.clip", name));

/** @param {string} name */
export const label = (name) => h("span.label", { style: hue(name) }, h("span.clip", name));

/** @param {Status} status */
export const statusName = (status) => h("span.status", statusIcon(status), titled(status));

/** @param {number} time */
export const age = (time) => h("time.faint", { onmouseenter: showDate(time) }, ago(time));

/** @param {number} time @returns {(event: Event) => void} */
const showDate = (time) => (event) => /** @type {Element} */ (event.target).setAttribute("title", date(time));

/** @param {string} id */
export const cardLink = (id) => h("a.id", { href: href({ card: id }) }, id);

/** A link to another site. Any scheme but http and https stays text. @param {string} url @param {Child} text */
export function outsideLink(url, text) {
  return /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text) : text;
}

/** @param {string} title @param {Children} content */
export const section = (title, ...content) => h("section.section", { "aria-label": title }, h("h3", title), content);

/** @param {string} tone @param {IconName} name @param {Children} content */
export function callout(tone, name, ...content) {
  return h("div.callout", { "data-tone": tone }, icon(name), h("div.stack", content));
}

/** @param {IconName} name @param {string} title @param {Child} advice @param {Child} [action] */
export function empty(name, title, advice, action) {
  return h("div.empty", h("div.badge", icon(name)), h("h2", title), h("p", advice), action);
}

/** @param {string} title @param {Children} tools */
export const header = (title, ...tools) => h("header.bar", h("h1", title), tools);

/** On a narrow screen a list and its detail take turns, and this leads back to the list. */
export const backToList = () => h("a.back", { href: href({ item: "" }) }, icon("back"), "Back");

/** @param {string} list @param {{rows: unknown[], total: number}} page */
export function showMore(list, { rows, total }) {
  const left = total - rows.length;
  return left > 0 && button(`Show more (${number(left)})`, () => wantMore(list, rows.length), "quiet");
}

/**
 * Shows data once it has come, or why it has not.
 * @template T
 * @param {Loaded<T>} loaded @param {(data: T) => Child} view
 */
export function whenLoaded({ data, error }, view) {
  if (data !== undefined) return view(data);
  return error ? h("p.problem", { role: "alert" }, error) : h("p.loading", "Loading…");
}
