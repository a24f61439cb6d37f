// Searching inside a run: the changed lines of its files, and all that its agents were told, said and did.

import { amend, go, here, wholeNumber } from "./address.js";
import { STEPS_ON_A_PAGE, agentsOf, fileLink, stepLink, titleOf, usePage } from "./agents.js";
import { withoutEscapes } from "./ansi.js";
import { argumentText } from "./call.js";
import { findAll, h, memo } from "./dom.js";
import { FILES_READ } from "./file.js";
import { caseless, count, termsOf } from "./format.js";
import { wordsOf } from "./markdown.js";
import { usePart } from "./source.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {{anchor: string, text: string, caseless: string}} Passage */
/** @typedef {{key: string, label: string, title: string, excerpt: string, link: (query: Json) => string}} Hit */

const HITS_AT_FIRST = 200;
const MOST_HIGHLIGHTS = 2000;

/** @type {WeakMap<object, Passage[]>} */
const passages = new WeakMap();

/** @param {object} source @param {() => string[][]} read Gives anchors and texts. */
function passagesOf(source, read) {
  const known = passages.get(source) ?? read().map(([anchor, text]) => ({ anchor, text, caseless: caseless(text) }));
  passages.set(source, known);
  return known;
}

/** @param {Json} step */
const stepTexts = ({ before, reply, calls, endings }) => [
  ...before.map((/** @type {Json} */ note, /** @type {number} */ place) => [`note:${place}`, note.text]),
  ["reply", `${wordsOf(reply?.text)}\n${wordsOf(reply?.thought)}`],
  ...calls.map((/** @type {Json} */ call, /** @type {number} */ place) => [
    `call:${place}`,
    withoutEscapes([call.tool, ...Object.values(call.arguments).map(argumentText), call.result?.text].join("\n")),
  ]),
  ...endings.map((/** @type {Json} */ { problem, text }, /** @type {number} */ place) => [
    `end:${place}`,
    `${problem ?? ""}\n${wordsOf(text)}`,
  ]),
];

/** Where the first term is, if these passages have them all. @param {Passage[]} own @param {string[]} terms */
function firstMatch(own, terms) {
  if (!terms.every((term) => own.some((passage) => passage.caseless.includes(term)))) return undefined;
  const { anchor, text, caseless: searched } = own.find((passage) => passage.caseless.includes(terms[0])) ?? own[0];
  const found = searched.indexOf(terms[0]);
  const start = Math.max(text.lastIndexOf("\n", found) + 1, found - 24);
  return {
    anchor,
    excerpt: text
      .slice(start, found + 120)
      .split("\n")[0]
      .trim(),
  };
}

/** @param {Json} run @param {Json} file @param {Json[] | undefined} parts Of its diff. @param {string[]} terms @returns {Hit[]} */
function hitInFile(run, file, parts, terms) {
  const texts = () => {
    const changed = (parts ?? []).flatMap((part) => part.lines ?? []).filter((line) => /^[+-]/.test(line));
    return [changed.map((line) => line.slice(1)).join("\n"), file.path].map((text) => ["", text]);
  };
  const match = firstMatch(passagesOf(parts ?? file, texts), terms);
  const link = (/** @type {Json} */ query) => fileLink(run, file.path, "match", query);
  return match ? [{ key: file.path, label: "diff", title: file.path, excerpt: match.excerpt, link }] : [];
}

/**
 * @param {Json} run @param {Json} agent @param {number} number
 * @param {Json | undefined} line The step's, in the outline.
 * @param {Json} step @param {string[]} terms
 * @returns {Hit[]}
 */
function hitInStep(run, agent, number, line, step, terms) {
  const texts = () => stepTexts(step);
  const match = firstMatch(passagesOf(step, texts), terms);
  if (!match || !line) return [];
  const label = `${agent === run ? "step" : `${agent.name} ·`} ${number}`;
  const link = (/** @type {Json} */ query) =>
    stepLink(run, agent.id, number, { at: `${match.anchor}@match`, ...query });
  return [{ key: `${agent.id} ${number}`, label, title: titleOf(line).join(" "), excerpt: match.excerpt, link }];
}

/** @param {Json} run */
function useHits(run) {
  const [outline, changes] = [usePart(run, "outline"), usePart(run, "changes")];
  const files = /** @type {Json[]} */ (changes.value?.files ?? []).map((file, place) => ({
    file,
    diff: place < FILES_READ ? usePart(run, "diff", { path: file.path }, file.version) : { value: null },
  }));
  const pages = agentsOf(run).flatMap((agent) => {
    const lines = outline.value?.[agent.id] ?? [];
    return Array.from({ length: Math.ceil(lines.length / STEPS_ON_A_PAGE) }, (_, page) => ({
      agent,
      lines,
      page,
      steps: usePage(run, agent.id, lines, page),
    }));
  });
  const sources = /** @type {import("./source.js").Loaded[]} */ ([
    outline,
    changes,
    ...files.map(({ diff }) => diff),
    ...pages.map(({ steps }) => steps),
  ]);
  const hits = memo("hits", [here.query.q, ...sources.map((source) => source.value)], () => {
    const terms = termsOf(caseless(here.query.q));
    const inSteps = pages.flatMap(({ agent, lines, page, steps }) =>
      /** @type {Json[]} */ (steps.value ?? []).flatMap((step, place) => {
        const number = page * STEPS_ON_A_PAGE + place + 1;
        return hitInStep(run, agent, number, lines[number - 1], step, terms);
      }),
    );
    return [...files.flatMap(({ file, diff }) => hitInFile(run, file, diff.value, terms)), ...inSteps];
  });
  return { hits, isLoading: sources.some(({ value, error }) => value === undefined && !error) };
}

export const isSearching = () => termsOf(here.query.q ?? "").length > 0;

/** @param {Json} run */
export function hitsView(run) {
  const { hits, isLoading } = useHits(run);
  const chosen = hits.findIndex((hit) => hit.key === here.query.hit);
  const shown = hits.slice(0, Math.max(wholeNumber("hits") ?? HITS_AT_FIRST, chosen + 20));
  const row = (/** @type {Hit} */ { key, label, title, excerpt, link }) =>
    h(
      "a.hit",
      { key, href: link({ hit: key }), "aria-current": key === here.query.hit && "true" },
      h("span.name", {}, h("b", {}, label), ` ${title}`),
      h("code.name", {}, excerpt),
    );
  return [
    h(
      "div.line.side-head",
      { key: "found", role: "status" },
      h("small", {}, isLoading ? "Searching…" : hits.length === 1 ? "1 match" : `${count(hits.length)} matches`),
      h("button.text", { onclick: () => amend({ q: false, hit: false }) }, "Clear"),
    ),
    h("nav.hits", { key: "hits", "aria-label": "Matches" }, shown.map(row)),
    shown.length < hits.length &&
      h("button.more", { onclick: () => amend({ hits: shown.length + HITS_AT_FIRST }) }, "Show more"),
  ];
}

/** @param {Json} run @param {number} direction */
export function moveToHit(run, direction) {
  const hits = isSearching() ? useHits(run).hits : [];
  const place = hits.findIndex((hit) => hit.key === here.query.hit);
  const next = hits.at((place < 0 ? Math.min(direction, 0) : place + direction) % hits.length);
  if (!next) return;
  go(next.link({ hit: next.key }), place >= 0);
  queueMicrotask(() => findAll(".hit[aria-current]").forEach((hit) => hit.scrollIntoView({ block: "nearest" })));
}

/** The start and end of each match in `text`. @param {string} text @param {RegExp} pattern Of caseless terms. */
function matchesIn(text, pattern) {
  const matches = [...caseless(text).matchAll(pattern)].slice(0, MOST_HIGHLIGHTS);
  // A letter such as ß has another length when it is caseless, so the two texts are walked side by side.
  const letters = text.matchAll(/\P{M}\p{M}*/gu);
  let [inText, inCaseless] = [0, 0];
  const placeOf = (/** @type {number} */ offset) => {
    for (let letter; inCaseless < offset && (letter = letters.next().value);)
      [inText, inCaseless] = [letter.index + letter[0].length, inCaseless + caseless(letter[0]).length];
    return inText;
  };
  return matches.map((match) => [placeOf(match.index), placeOf(match.index + match[0].length)]);
}

/** Marks the terms without touching the page's elements, also where colours cut a word in two. */
export function highlightTerms() {
  const terms = termsOf(caseless(here.query.q ?? "")).map((term) => term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const ranges = /** @type {Range[]} */ ([]);
  for (const block of terms.length
    ? findAll("main :is(.diff code, pre, .command, .markdown, h3, dd, header code, td.about), .hits code")
    : []) {
    const matches = matchesIn(block.textContent ?? "", new RegExp(terms.join("|"), "gu"));
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    let [node, passed] = [/** @type {Text} */ (walker.nextNode()), 0];
    const reach = (/** @type {number} */ offset) => {
      while (passed + node.length < offset)
        [passed, node] = [passed + node.length, /** @type {Text} */ (walker.nextNode())];
      return /** @type {[Text, number]} */ ([node, offset - passed]);
    };
    for (const [start, end] of matches.slice(0, MOST_HIGHLIGHTS - ranges.length)) {
      const range = new Range();
      range.setStart(...reach(start));
      range.setEnd(...reach(end));
      ranges.push(range);
    }
  }
  CSS.highlights?.set("match", new Highlight(...ranges));
}
