// A program's output, with its colours. Every other escape sequence is dropped.

import { here, isToggled, toggle } from "./address.js";
import { h, memo } from "./dom.js";
import { caseless, plural, termsOf } from "./format.js";
import { painted } from "./syntax.js";

/** @typedef {import("./syntax.js").Span} Span */

// eslint-disable-next-line no-control-regex -- it is these that it looks for
const ESCAPE = /\x1b(?:\[([0-9;:]*)m|\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
const [FIRST_LINES, LAST_LINES] = [8, 16];

/** @type {Record<number, Record<string, string>>} */
const STYLES = {
  1: { "font-weight": "700" },
  2: { opacity: "0.7" },
  3: { "font-style": "italic" },
  4: { "text-decoration": "underline" },
  9: { "text-decoration": "line-through" },
  22: { "font-weight": "", opacity: "" },
  23: { "font-style": "" },
  24: { "text-decoration": "" },
  29: { "text-decoration": "" },
  39: { color: "" },
  49: { background: "" },
};

/** The colour that a code stands for. It takes those of the `rest` that belong to it. @param {number} code @param {number[]} rest */
function colourOf(code, rest) {
  if (code % 10 < 8) return `var(--ansi-${code % 10})`;
  if (rest.shift() === 2) return `rgb(${rest.splice(0, 3).join(" ")})`;
  const number = rest.shift() ?? 0;
  if (number < 16) return `var(--ansi-${number % 8})`;
  const level = (/** @type {number} */ weight) => [0, 95, 135, 175, 215, 255][Math.floor((number - 16) / weight) % 6];
  return `rgb(${[36, 6, 1].map((weight) => (number < 232 ? level(weight) : 8 + (number - 232) * 10)).join(" ")})`;
}

/** @param {Record<string, string>} style @param {string} parameters */
function restyled(style, parameters) {
  const codes = parameters
    .replace(/(?<=8:2):\d*(?=(:\d+){3})/g, "")
    .split(/[;:]/)
    .map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const tens = Math.floor(code / 10);
    if (code === 0) style = {};
    else if (code in STYLES) style = { ...style, ...STYLES[code] };
    // Each is mixed with the page's own, so that white on white, or black on black, can still be read.
    else if (tens === 3 || tens === 9)
      style = { ...style, color: `color-mix(in oklab, ${colourOf(code, codes)} 75%, var(--text))` };
    else if (tens === 4 || tens === 10)
      style = { ...style, background: `color-mix(in srgb, ${colourOf(code, codes)} 25%, transparent)` };
  }
  return style;
}

/** @param {string} text */
export const withoutEscapes = (text) => text.replace(ESCAPE, "");

/** @param {string} text */
function styledLines(text) {
  let style = /** @type {Record<string, string>} */ ({});
  return text
    .replace(/\r?\n$/, "")
    .split(/\r*\n/)
    .map((line) => {
      const [pieces, spans] = [line.split(ESCAPE), /** @type {Span[]} */ ([])];
      let plain = "";
      pieces.forEach((piece, place) => {
        if (place % 2) return void (style = piece === undefined ? style : restyled(style, piece));
        // A line that was drawn again shows its last state.
        if (piece.includes("\r")) [plain, piece, spans.length] = ["", piece.slice(piece.lastIndexOf("\r") + 1), 0];
        if (piece && Object.values(style).some(Boolean))
          spans.push({ start: plain.length, end: plain.length + piece.length, kind: "ansi", style });
        plain += piece;
      });
      return { plain, spans };
    });
}

/** A text in its colours, if it has any. @param {string} text */
export const coloured = (text) =>
  text.includes("\x1b")
    ? styledLines(text).map(({ plain, spans }, place) => [place > 0 && "\n", painted(plain, spans)])
    : text;

/** @param {string} text */
export const hasASoughtTerm = (text) =>
  termsOf(caseless(here.query.q ?? "")).some((term) => caseless(text).includes(term));

/**
 * The middle of a long text is folded, unless it has what the user is searching for.
 * @param {string} name What the address knows its fold by.
 * @param {string} text
 */
export function output(name, text) {
  return memo(`output ${name}`, [text, isToggled(name), here.query.q], () => {
    const lines = styledLines(text);
    const middle = lines.slice(FIRST_LINES, -LAST_LINES).map((line) => line.plain);
    const hidden = middle.length > 6 && !isToggled(name) && !hasASoughtTerm(middle.join("\n")) ? middle.length : 0;
    const more = h("button.more", { onclick: () => toggle(name) }, `Show ${plural(hidden, "more line")}`);
    const row = (/** @type {{plain: string, spans: Span[]}} */ { plain, spans }, /** @type {number} */ place) =>
      place < FIRST_LINES || place >= FIRST_LINES + hidden
        ? [painted(plain, spans), "\n"]
        : place === FIRST_LINES && more;
    return h("pre.output", {}, lines.map(row));
  });
}

/** @param {string} name What the address knows its fold by. @param {string} label @param {string} text */
export const labelled = (name, label, text) => text && h("div.block", {}, h("h4", {}, label), output(name, text));
