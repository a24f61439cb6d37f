// Elements from the server's reading of Markdown.

import { coloured } from "./ansi.js";
import { h } from "./dom.js";
import { code } from "./syntax.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {(string | Json | null)[]} Tokens A text, a tag that opens, or null to close one. */

const DEEPEST = 32;

/** @param {string} text @param {string} language */
const codeBlock = (text, language) => h("pre", {}, text.includes("\x1b") ? coloured(text) : code(text, language));

/** @param {Json} opening @param {any[]} content */
function markdownElement({ tag, href, start, language }, content) {
  if (tag === "pre") return codeBlock(content.join("").replace(/\n$/, ""), language ?? "");
  const children = content.map((child) => (typeof child === "string" ? coloured(child) : child));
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
