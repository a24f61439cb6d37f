// Colours for code. It knows comments, strings, numbers and keywords, which is enough to read a diff by.

import { h } from "./dom.js";

/** @typedef {{start: number, end: number, kind: string, style?: Record<string, string>}} Span */

const QUOTED = String.raw`"(?:\\.|[^"\\\n])*"`;
const BOTH_QUOTES = String.raw`${QUOTED}|'(?:\\.|[^'\\\n])*'`;
const SLASHES = String.raw`//.*|/\*[^]*?\*/`;
const HASH = String.raw`(?<!\S)#.*`;
const COMMON = "break continue else false for if in return true while";

/** The names of some languages, their comments, their strings and their keywords. */
const LANGUAGES = [
  [
    "rs rust",
    SLASHES,
    String.raw`r(#+)"[^]*?"\3|"(?:\\[^]|[^"\\])*"|'(?:\\[^']+|[^'\\])'`,
    "as async await const crate dyn enum fn impl let loop match mod move mut pub ref self static struct super trait type unsafe use where",
  ],
  [
    "js jsx mjs cjs ts tsx javascript typescript vue svelte json jsonc jsonl",
    SLASHES,
    `${BOTH_QUOTES}|\`(?:\\\\[^]|[^\`\\\\])*\``,
    "as async await case catch class const default delete do enum export extends finally from function implements import instanceof interface let new null of static switch this throw try type typeof undefined var void yield",
  ],
  [
    "py pyi python",
    "#.*",
    `"""[^]*?"""|'''[^]*?'''|${BOTH_QUOTES}`,
    "False None True and as assert async await class def del elif except finally from global import is lambda nonlocal not or pass raise self try with yield",
  ],
  [
    "go",
    SLASHES,
    `${BOTH_QUOTES}|\`[^\`]*\``,
    "case chan const default defer func go import interface map nil package range select struct switch type var",
  ],
  [
    "c h cc cpp cxx hpp cs java kt swift scala dart php zig proto",
    SLASHES,
    BOTH_QUOTES,
    "auto bool case catch char class const default define do double enum extends final float fun func function implements import include int interface let long namespace new null nullptr override package private protected public static struct switch template this throw try typedef unsigned using val var void",
  ],
  [
    "sh bash zsh shell console dockerfile makefile",
    HASH,
    `${QUOTED}|'[^'\\n]*'`,
    "case do done elif esac export fi function local then until",
  ],
  [
    "rb ruby ex exs pl r",
    HASH,
    BOTH_QUOTES,
    "begin case class def defmodule do elsif end module my nil require rescue self sub unless when yield",
  ],
  ["toml yaml yml ini cfg conf tf", HASH, `${QUOTED}|(?<!\\w)'[^'\\n]*'`, "null"],
  [
    "sql lua hs",
    "--.*",
    BOTH_QUOTES,
    "AND AS BY CREATE DELETE FROM GROUP INSERT INTO JOIN NOT NULL ON OR ORDER SELECT SET TABLE UPDATE VALUES WHERE and end from function local nil not or select then where",
  ],
  ["css scss", String.raw`/\*[^]*?\*/`, BOTH_QUOTES, "important media"],
  ["html htm xml svg", "<!--[^]*?-->", QUOTED, ""],
].map(([names, comment, string, keywords]) => ({
  names: names.split(" "),
  source: String.raw`(${comment})|(${string})|(?<number>\b\d[\w.]*)|(?<word>[A-Za-z_]\w*)`,
  keywords: new Set(keywords && `${COMMON} ${keywords}`.split(" ")),
}));

/**
 * The spans of each line.
 * @param {string[]} lines
 * @param {string} name A path, or a language's name.
 */
export function highlight(lines, name) {
  const ending = name.toLowerCase().split(/[./]/).at(-1) ?? "";
  const language = LANGUAGES.find(({ names }) => names.includes(ending));
  const spans = lines.map(() => /** @type {Span[]} */ ([]));
  if (!language) return spans;
  const text = lines.join("\n");
  let [line, lineStart] = [0, 0];
  for (const match of text.matchAll(new RegExp(language.source, "g"))) {
    const [start, end] = [match.index, match.index + match[0].length];
    const kind = kindOf(match, language.keywords, text[end]);
    while (kind) {
      const lineEnd = lineStart + lines[line].length;
      if (start <= lineEnd)
        spans[line].push({ start: Math.max(0, start - lineStart), end: Math.min(end, lineEnd) - lineStart, kind });
      if (end <= lineEnd || line + 1 === lines.length) break;
      [line, lineStart] = [line + 1, lineEnd + 1];
    }
  }
  return spans;
}

/** @param {RegExpExecArray} match @param {Set<string>} keywords @param {string | undefined} next */
function kindOf([token, comment, string, ...rest], keywords, next) {
  if (comment || string) return comment ? "comment" : "string";
  if (!rest.at(-1)) return "number";
  if (keywords.has(token)) return "keyword";
  return /^[A-Z]\w*[a-z]/.test(token) ? "type" : next === "(" ? "function" : "";
}

/**
 * @param {string} text
 * @param {Span[]} spans They may overlap.
 */
export function painted(text, spans) {
  // A minified line has thousands of spans, which are slow to draw and help nobody.
  if (spans.length === 0 || spans.length > 400) return text;
  const cuts = [...new Set([0, text.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort(
    (one, other) => one - other,
  );
  return cuts.slice(1).map((end, place) => {
    const over = spans.filter((span) => span.start <= cuts[place] && end <= span.end);
    const piece = text.slice(cuts[place], end);
    return over.length ? h(`span.${over.map((span) => span.kind).join(".")}`, { style: over[0].style }, piece) : piece;
  });
}

/** @param {string} text @param {string} language */
export function code(text, language) {
  const lines = text.split("\n");
  const spans = highlight(lines, language);
  return lines.map((line, place) => [place > 0 && "\n", painted(line, spans[place])]);
}
