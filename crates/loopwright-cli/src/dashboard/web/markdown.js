// Elements from the server's reading of Markdown.

import { h } from "./dom.js";
import { code } from "./syntax.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {(string | Json | null)[]} Tokens A text, a tag that opens, or null to close one. */

const DEEPEST = 32;

/** @param {Json} opening @param {any[]} children */
function markdownElement({ tag, href, start, language }, children) {
  if (tag === "pre") return h("pre", {}, code(children.join("").replace(/\n$/, ""), language ?? ""));
  if (tag === "table") return h("div.scrolls", {}, h("table", {}, children));
  if (tag !== "a") return h(tag, { start }, children);
  const isSafe = /^(https?:\/\/|mailto:)/i.test(href);
  return h(
    isSafe ? "a" : "span",
    { href: isSafe && href, title: href, target: "_blank", rel: "noreferrer" },
    children.length ? children : href,
  );
}

/** @param {Tokens} tokens */
export function markdown(tokens) {
  const open = [{ opening: /** @type {Json} */ ({}), children: /** @type {any[]} */ ([]) }];
  let tooDeep = 0;
  for (const token of tokens) {
    const inner = open[open.length - 1];
    if (typeof token === "string") inner.children.push(token);
    else if (token ? open.length > DEEPEST : tooDeep) tooDeep += token ? 1 : -1;
    else if (token) open.push({ opening: token, children: [] });
    else if (open.pop()) open[open.length - 1].children.push(markdownElement(inner.opening, inner.children));
  }
  return tokens.length > 0 && h("div.markdown", {}, open[0].children);
}

/** @param {Tokens | null | undefined} tokens */
export function wordsOf(tokens) {
  const isBlock = (/** @type {Json | null} */ token) => /^(p|pre|li|td|h\d)$/.test(token?.tag);
  return (tokens ?? [])
    .map((token) => (typeof token === "string" ? token : isBlock(token) ? "\n" : ""))
    .join("")
    .trim();
}
