// Numbers, times and words, as people read them.

/** @import { Usage } from "#contract" */

export const now = () => Date.now() / 1000;

/** `timed_out` becomes "Timed out". @param {string} word */
export const titled = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("_", " ");

const plain = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {number} value */
export const number = (value) => plain.format(value);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

/** @param {number} time */
export function ago(time) {
  const minutes = Math.floor((now() - time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/** @param {number} time */
export const date = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** Empty when nothing was used. @param {Partial<Usage>} [usage] */
export function cost({ cost_usd: dollars, unpriced_tokens: unpriced } = {}) {
  if (typeof dollars !== "number") return unpriced ? "no price" : "";
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.01 ? 4 : 2)}${unpriced ? ", and some with no price" : ""}`;
}

/** Empty when the agent reported none. @param {Partial<Usage>} [usage] */
export function tokens({ input_tokens = 0, output_tokens = 0 } = {}) {
  return input_tokens + output_tokens ? `${compact.format(input_tokens + output_tokens)} tokens` : "";
}

/** Joins those parts that say something. @param {(string | false | null | undefined)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
