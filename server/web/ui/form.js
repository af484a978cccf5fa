// Forms. A refusal is shown in the form that caused it, and what was typed stays.

/** @import { Child, Children, Props } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { messageOf } from "../core/rpc.js";

/** A form's text by the name of its control, trimmed. A box that is not ticked is absent. @typedef {Record<string, string>} Values */

/** @param {(values: Values) => Promise<unknown>} send @param {Child} fields @param {Children} buttons */
export function form(send, fields, ...buttons) {
  return h(
    "form.form",
    { onsubmit: (event) => submit(event, send), onkeydown: submitOnChord },
    h("div.fields", fields),
    h("p.problem", { role: "alert" }),
    h("div.buttons", buttons),
  );
}

/** @param {SubmitEvent} event @param {(values: Values) => Promise<unknown>} send */
async function submit(event, send) {
  event.preventDefault();
  const element = /** @type {HTMLFormElement} */ (event.target);
  const problem = /** @type {Element} */ (element.querySelector(":scope > .problem"));
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  problem.textContent = "";
  try {
    const entries = [...new FormData(element, event.submitter)];
    await send(Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()])));
    element.reset();
  } catch (error) {
    problem.textContent = messageOf(error);
  }
  element.ariaBusy = null;
}

/** Ctrl+Enter sends a form that has only one way to be sent. @param {KeyboardEvent} event */
function submitOnChord(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  const element = /** @type {HTMLFormElement} */ (event.currentTarget);
  if (element.querySelectorAll("[type=submit]").length === 1) element.requestSubmit();
}

/** @param {string} text @param {Props} [props] */
export function submitButton(text, props) {
  return h("button.button", { type: "submit", "data-kind": "primary", onclick: ignoreRepeat, ...props }, text);
}

/** By the second half of a double click, the next request's button may be in this one's place. @param {MouseEvent} event */
function ignoreRepeat(event) {
  if (event.detail > 1) event.preventDefault();
}

/** @param {string} caption @param {Child} control */
export const field = (caption, control) => h("label.field", h("span", caption), control);

/** @param {string} caption @param {string} name @param {Props} [props] */
export const input = (caption, name, props) => field(caption, h("input", { name, autocomplete: "off", ...props }));

/** @param {string} caption @param {string} name @param {Props} [props] */
export const textArea = (caption, name, props) => field(caption, h("textarea", { name, rows: 3, ...props }));

/** @param {string} caption @param {string} name @param {boolean} [checked] */
export function checkbox(caption, name, checked) {
  return h("label.check", h("input", { type: "checkbox", name, checked }), caption);
}

/**
 * A text box that suggests values.
 * @param {string} caption @param {string} name @param {{value: string, label?: string}[]} options @param {Props} [props]
 */
export function suggesting(caption, name, options, props) {
  const list = `${name}-options`;
  const suggestions = options.map(({ value, label }) => h("option", { value }, label));
  return [input(caption, name, { list, ...props }), h("datalist", { id: list }, suggestions)];
}
