import { render } from "./core/dom.js";
import { invalidate, settle } from "./core/live.js";
import { drawWith, redraw } from "./core/redraw.js";
import { stayConnected } from "./core/rpc.js";
import { redeemLink, session } from "./core/session.js";
import { dialog } from "./ui/dialog.js";
import { toasts } from "./ui/toast.js";
import { shell, shortcut } from "./views/shell.js";
import { signInPage, waitingPage } from "./views/sign-in.js";

/** The ids of the elements that last had the focus, to give it back to after a move or when a layer closes. @type {string[]} */
let focused = [];

function page() {
  if (session.caller === undefined) return waitingPage();
  return session.caller ? shell(session.caller) : signInPage();
}

drawWith(() => {
  const before = document.activeElement;
  render(document.body, [page(), dialog(), toasts()]);
  settle();
  if (before?.isConnected) return;
  for (const id of focused) {
    if (document.activeElement === document.body) document.getElementById(id)?.focus();
  }
});

addEventListener("focusin", ({ target }) => {
  const { id } = /** @type {Element} */ (target);
  if (id) focused = [...new Set([id, ...focused])].slice(0, 5);
});
addEventListener("keydown", shortcut);
addEventListener("hashchange", () => (location.hash.startsWith("#code=") ? location.reload() : redraw()));
// Ages and durations move on by themselves.
setInterval(() => document.hidden || redraw(), 1000);

await redeemLink();
stayConnected(invalidate);
