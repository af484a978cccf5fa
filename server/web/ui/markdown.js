// The Markdown that agents mostly write: headings, lists, code, bold and links. The rest, HTML included, stays text.

/** @import { Child, Children } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { cardLink, outsideLink } from "./parts.js";

/** Beyond this a text is more log than prose, and is shown as it is. */
const LONGEST = 50_000;
const BULLET = /^ {0,8}[-*] /;
const NUMBERED = /^ {0,8}\d{1,9}[.)] /;
const HEADING = /^#{1,6} /;

/** @type {[RegExp, (text: string) => Child][]} */
const SPANS = [
  [/`[^`\n]{1,500}`/, (text) => h("code", text.slice(1, -1))],
  [/\*\*[^*\n]{1,500}\*\*/, (text) => h("strong", text.slice(2, -2))],
  [/\[[^[\]\n]{1,200}\]\(https?:\/\/[^\s)]{1,2000}\)/, namedLink],
  [/https?:\/\/[^\s<>"]{0,2000}[^\s<>".,;:!?)]/, (url) => outsideLink(url, url)],
  [/\bt_[0-9a-f]{8}\b/, cardLink],
  [/\B@[\w-]+/, (name) => h("span.mention", name)],
  [
    /\[(?:request|question|progress|done|info|ack|작업 요청|질문|작업 진행|작업 완료|정보)\]/,
    (prefix) => h("span.kind", prefix.slice(1, -1)),
  ],
];
const ANY_SPAN = new RegExp(SPANS.map(([pattern]) => `(${pattern.source})`).join("|"), "g");

/** @param {string} text */
export function markdown(text) {
  if (text.length > LONGEST) return h("pre.code", text);
  const lines = text.split(/\r?\n/);
  /** @type {Children} */
  const blocks = [];
  let at = 0;
  /** @param {(line: string) => boolean} belongs */
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  /** @param {RegExp} marker */
  const items = (marker) => take((line) => marker.test(line)).map((line) => h("li", spans(line.replace(marker, ""))));
  while (at < lines.length) {
    const line = lines[at];
    if (isFence(line)) {
      at++;
      blocks.push(h("pre.code", take((next) => !isFence(next)).join("\n")));
      at++;
    } else if (HEADING.test(line)) blocks.push(h("h4", spans(lines[at++].replace(HEADING, ""))));
    else if (BULLET.test(line)) blocks.push(h("ul", items(BULLET)));
    else if (NUMBERED.test(line)) blocks.push(h("ol", { start: parseInt(line) }, items(NUMBERED)));
    else if (isProse(line)) blocks.push(h("p", spans(take(isProse).join("\n"))));
    else at++;
  }
  return h("div.prose", blocks);
}

/** @param {string} line */
const isFence = (line) => line.trimStart().startsWith("```");

/** @param {string} line */
const isProse = (line) => /\S/.test(line) && !isFence(line) && ![HEADING, BULLET, NUMBERED].some((re) => re.test(line));

/** @param {string} text */
export function spans(text) {
  /** @type {Children} */
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(ANY_SPAN)) {
    const [, view] = SPANS[match.slice(1).findIndex(Boolean)];
    parts.push(text.slice(at, match.index), view(match[0]));
    at = match.index + match[0].length;
  }
  return [parts, text.slice(at)];
}

/** @param {string} text */
function namedLink(text) {
  const end = text.indexOf("](");
  return outsideLink(text.slice(end + 2, -1), text.slice(1, end));
}
