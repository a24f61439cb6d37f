// A file's lines, with their numbers, the words that differ, and the unchanged ones folded.

import { toggle, toggledFolds } from "./address.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { highlight, painted } from "./syntax.js";

/** @typedef {import("./syntax.js").Span} Span */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{sign: string, text: string, old: number, new: number, key: string, spans: Span[], leftOut?: number}} Line */

const CONTEXT = 3;
const LONGEST_LINE = 2000;
const MOST_WORDS = 200;
/** A removed line is compared with so many of the added ones. */
const NEARBY = 6;

/**
 * @param {(string | number)[]} given Each after its sign, or a number of lines that are left out.
 * @param {string} path
 */
export function linesOf(given, path) {
  const at = { old: 0, new: 0 };
  const seen = new Map();
  const lines = given.map((line) => {
    const [sign, text, lines] = typeof line === "string" ? [line[0], line.slice(1), 1] : ["…", "", line];
    if (" -…".includes(sign)) at.old += lines;
    if (" +…".includes(sign)) at.new += lines;
    // A key must outlast changes elsewhere in the file, and only the old text's numbers do.
    const times = "+\\".includes(sign) && seen.set(line, (seen.get(line) ?? 0) + 1).get(line);
    const key = times ? `${times} ${line}` : `${sign}${at.old}`;
    return /** @type {Line} */ ({ sign, text, key, ...at, spans: [], leftOut: sign === "…" ? lines : undefined });
  });
  // A carriage return is worth showing only where the two texts differ in that.
  const changed = lines.filter((line) => "+-".includes(line.sign));
  const showsReturns = changed.some((line) => !line.text.endsWith("\r"));
  for (const line of lines) {
    if (line.sign === " " || !showsReturns) line.text = line.text.replace(/\r$/, "");
  }
  // So is a byte-order mark.
  const firsts = lines.filter(({ sign, ...at }) => (sign === "+" ? at.new : sign !== "\\" && at.old) === 1);
  if (firsts.every(({ text }) => text.startsWith("\ufeff"))) firsts.forEach((line) => (line.text = line.text.slice(1)));
  for (const sign of "-+") {
    const side = lines.filter((line) => line.sign === sign || line.sign === " ");
    highlight(
      side.map((line) => line.text),
      path,
    ).forEach((spans, place) => (side[place].spans = spans));
  }
  return lines;
}

/** The words of each line that the other lacks, and how alike the two are. @param {string} old @param {string} now */
function compareWords(old, now) {
  const [ours, theirs] = [old, now].map((text) => [...text.matchAll(/[A-Z]?[a-z]+|[A-Z]+|\d+|\s+|[^]/gu)]);
  if (Math.max(ours.length, theirs.length) > MOST_WORDS) return { likeness: 0, spans: [] };
  const common = Array.from({ length: ours.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let one = ours.length - 1; one >= 0; one--) {
    for (let other = theirs.length - 1; other >= 0; other--) {
      const isSame = ours[one][0] === theirs[other][0];
      common[one][other] = isSame
        ? common[one + 1][other + 1] + 1
        : Math.max(common[one + 1][other], common[one][other + 1]);
    }
  }
  const spans = /** @type {Span[][]} */ ([[], []]);
  let [one, other, same] = [0, 0, 0];
  while (one < ours.length || other < theirs.length) {
    if (ours[one]?.[0] === theirs[other]?.[0]) {
      [same, one, other] = [same + ours[one][0].trim().length, one + 1, other + 1];
      continue;
    }
    const isOurs = other === theirs.length || (one < ours.length && common[one + 1][other] >= common[one][other + 1]);
    const [word, side] = isOurs ? [ours[one++], spans[0]] : [theirs[other++], spans[1]];
    const start = side.at(-1)?.end === word.index ? (side.pop()?.start ?? 0) : word.index;
    side.push({ start, end: word.index + word[0].length, kind: "differs" });
  }
  return { likeness: (2 * same) / (old + now).replace(/\s/g, "").length || Number(!old.trim()), spans };
}

/** Marks what differs between each removed line and the added one that is most like it. @param {Line[]} changed */
function markWords(changed) {
  const [added, marks] = [changed.filter((line) => line.sign === "+"), /** @type {Map<Line, Span[]>} */ (new Map())];
  for (const line of changed.filter((line) => line.sign === "-")) {
    const tries = added.slice(0, NEARBY).map((other, place) => ({ place, ...compareWords(line.text, other.text) }));
    const best = tries.filter(({ likeness }) => likeness > 0.4).sort((one, other) => other.likeness - one.likeness)[0];
    if (best) marks.set(line, best.spans[0]).set(added.splice(0, best.place + 1)[best.place], best.spans[1]);
  }
  return marks;
}

/**
 * @typedef {object} Look
 * @property {string} name What the address knows its folds by.
 * @property {boolean} isSplit
 * @property {number} most The changed lines after these are left out.
 * @property {(line: number) => Child} author
 * @property {(line: Line | undefined) => Child} note What goes under a line.
 * @property {(line: Line) => void} [onNumber] For a click on a line's number.
 */

/** @param {Line[]} lines @param {Look} look */
export function diffRows(lines, look) {
  const rows = /** @type {Child[]} */ ([]);
  for (let start = 0, end = 0, budget = look.most; start < lines.length && budget > 0; start = end) {
    const kind = (/** @type {Line} */ line) => (" …".includes(line.sign) ? " " : "changed");
    while (end < lines.length && kind(lines[end]) === kind(lines[start])) end++;
    if (kind(lines[start]) === " ") {
      rows.push(unchangedRows(lines, start, end, look));
    } else {
      rows.push(changedRows(lines.slice(start, Math.min(end, start + budget)), look));
      budget -= end - start;
    }
  }
  const onclick = (/** @type {any} */ { target }) => {
    const line = lines.find(({ key }) => key === target.dataset.line);
    if (line) look.onNumber?.(line);
  };
  return h(`div.diff.${look.isSplit ? "split" : ""}.${look.onNumber ? "takes-notes" : ""}`, { onclick }, rows);
}

/** @param {Line[]} lines @param {number} start @param {number} end @param {Look} look */
function unchangedRows(lines, start, end, look) {
  const [first, last] = [start === 0 ? 0 : start + CONTEXT, end === lines.length ? end : end - CONTEXT];
  const row = (/** @type {Line} */ line) =>
    line.leftOut
      ? h("div.gap", { key: line.key }, plural(line.leftOut, "unchanged line"))
      : h(
          "div.row",
          { key: line.key },
          look.isSplit ? [half(line, "old", look), half(line, "new", look)] : cells(line, look),
        );
  const isWhole = lines.slice(start, end).every((line) => !line.leftOut);
  if (last - first < 4 || !isWhole) return lines.slice(start, end).map(row);
  // What was opened stays open when a new change cuts it in two.
  const [from, to] = [lines[first].old, lines[last - 1].old];
  const opened = toggledFolds()
    .filter((fold) => fold.startsWith(`${look.name}:`))
    .map((fold) => fold.split(":").slice(-2).map(Number));
  if (opened.some(([above, below]) => above <= to && from <= below)) return lines.slice(start, end).map(row);

  const name = `${look.name}:${from}:${to}`;
  const heading = lines.slice(0, last).findLast((line) => line.sign !== "-" && /^[A-Za-z_]/.test(line.text));
  const label = [`Show ${plural(last - first, "unchanged line")}`, end < lines.length && h("code", {}, heading?.text)];
  return [
    ...lines.slice(start, first).map(row),
    h("button.gap", { key: name, onclick: () => toggle(name) }, label),
    ...lines.slice(last, end).map(row),
  ];
}

/** @param {Line[]} changed @param {Look} look */
function changedRows(changed, look) {
  const marks = markWords(changed);
  const marked = changed.map((line) => ({ ...line, spans: [...line.spans, ...(marks.get(line) ?? [])] }));
  if (!look.isSplit) return marked.map((line) => h(`div.row.${signName(line)}`, { key: line.key }, cells(line, look)));
  const [removed, added] = ["-", "+"].map((sign) =>
    marked.filter((line, place) => marked[line.sign === "\\" ? place - 1 : place].sign === sign),
  );
  return Array.from({ length: Math.max(removed.length, added.length) }, (_, place) =>
    h(
      "div.row",
      { key: (added[place] ?? removed[place]).key },
      half(removed[place], "old", look),
      half(added[place], "new", look),
    ),
  );
}

/** @param {Line | undefined} line */
const signName = (line) =>
  ({ "+": "added", "-": "removed", "\\": "unended" })[line?.sign ?? ""] ?? (line ? "" : "blank");

/** The number is drawn by the style, so that it is not copied with the text. @param {Line | undefined} line @param {"old" | "new"} side */
const lineNumber = (line, side) =>
  h("span.at", {
    "data-line": line?.key,
    "data-at": line && ` ${side === "old" ? "-" : "+"}`.includes(line.sign) && line[side],
  });

/** @param {Line | undefined} line @param {Look} look */
const lineText = (line, look) => [
  h(line && line.text.length > LONGEST_LINE ? "code.minified" : "code", {}, line && painted(line.text, line.spans)),
  h("span.author", {}, line?.sign === "+" && look.author(line.new)),
  look.note(line),
];

/** @param {Line} line @param {Look} look */
const cells = (line, look) => [lineNumber(line, "old"), lineNumber(line, "new"), lineText(line, look)];

/** @param {Line | undefined} line @param {"old" | "new"} side @param {Look} look */
const half = (line, side, look) =>
  h(
    `div.half.${side}.${signName(line)}`,
    {},
    lineNumber(line, side),
    lineText(line, side === "old" && line?.sign === " " ? { ...look, note: () => null } : look),
  );
