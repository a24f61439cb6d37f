// The pages: all runs, one run, and two forks side by side.

import { charts, timeline } from "./charts.js";
import { addressOf, badge, cost, count, duration, element, titleOf } from "./dom.js";
import { stepsOf, wordsOf } from "./fold.js";
import { block, notes, reply } from "./step.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./fold.js").Step} Step */

/** @param {Json[]} runs */
export function runsTable(runs) {
  if (runs.length === 0) return element("p", {}, "No runs here. Start one with `loopwright run PROMPT`.");
  const row = (/** @type {Json} */ run) =>
    element(
      "tr",
      {},
      element("td.title", {}, element("a", { href: addressOf(run.id), id: `run-${run.id}` }, run.title || run.id), element("small", {}, `${run.id} · ${run.workspace}`)),
      element("td", {}, badge(run.status)),
      [count(run.steps), count(run.tokens), cost(run.cost_usd), new Date(run.updated).toLocaleString([], { dateStyle: "short", timeStyle: "short" })].map((text) => element("td.number", {}, text)),
    );
  const heads = ["Task", "Status", "Steps", "Tokens", "Cost", "Updated"].map((name, place) => element(place > 1 ? "th.number" : "th", {}, name));
  return element("table.card", {}, element("thead", {}, element("tr", {}, heads)), element("tbody", {}, runs.map(row)));
}

/**
 * @param {Json} pending
 * @param {((answer: string, pending: Json) => void) | null} send
 */
function approval(pending, send) {
  const { question } = pending;
  const [label, placeholder] = question.is_open ? ["Answer", "Your own answer"] : ["Reason", "Reason for a no (optional)"];
  const reason = /** @type {HTMLInputElement} */ (element("input", { id: "reason", "aria-label": label, placeholder }));
  const button = (/** @type {string} */ label, /** @type {() => string} */ answer) => element("button", { onclick: () => send?.(answer(), pending) }, label);
  const choices = question.is_open
    ? [(question.options ?? []).map((/** @type {string} */ option) => button(option, () => option)), reason, button("Answer", () => reason.value)]
    : [
        button("Allow once", () => "yes"),
        question.rules && button(`Always allow ${question.rules.join(" and ")}`, () => "always"),
        button("Deny", () => (reason.value.trim() ? `No. ${reason.value}` : "no")),
        reason,
      ];
  return element(
    "section.card.question",
    {},
    element("h2", {}, `${question.asker?.agent ?? "The agent"} ${question.is_open ? "asks" : "wants to"}`),
    element("pre", {}, question.action),
    (question.reasons ?? []).map((/** @type {string} */ why) => element("small", {}, `Asked because ${why}.`)),
    send && element("div.choices", {}, ...choices),
  );
}

/**
 * @param {Json} run
 * @param {number} selected
 * @param {Element | null} detail
 * @param {{more: () => void, answer: ((answer: string, question: Json) => void) | null}} actions
 */
export function runPage(run, selected, detail, actions) {
  const { steps, after } = stepsOf(run);
  const ended = run.status !== "running" && run.records.findLast((/** @type {Json} */ event) => event.type === "task_ended");
  const item = (/** @type {Step} */ { number, reply, calls }) =>
    element(
      "a",
      { href: `${addressOf(run.id)}/${number}`, id: `step-${number}`, "aria-current": number === selected && "step" },
      element("b", {}, number),
      element(calls.some((call) => call.result && call.result.status !== "ok") ? "span.failed" : "span", {}, calls.map(titleOf).join(", ") || wordsOf(reply.parts, "text").slice(0, 200)),
      element("small", {}, duration(reply.millis)),
    );
  const links = [
    run.parent && element("a", { href: addressOf(run.parent) }, "Its parent"),
    ...run.children.map((/** @type {Json} */ child) => element("a", { href: addressOf(child.id) }, child.agent)),
    ...(actions.answer ? (run.forks ?? []) : []).map((/** @type {string} */ fork) => element("a", { href: `#/compare/${encodeURIComponent(run.id)}/${encodeURIComponent(fork)}` }, `Compare with ${fork}`)),
  ];
  const earlier = steps[0]?.number > 1 && element("button", { id: "more", onclick: actions.more }, "Show earlier steps");
  return [
    element("h1", {}, run.title || run.id),
    element("p.facts", {}, badge(run.status), element("span", {}, `${run.id} · ${count(run.steps)} ${run.steps === 1 ? "step" : "steps"} · ${count(run.tokens)} tokens · cost ${cost(run.cost_usd)}`), links),
    ...(run.waiting ?? []).map((/** @type {Json} */ pending) => approval(pending, run.parent ? null : actions.answer)),
    ended && run.status !== "waiting" && element("section.card", {}, block(run.status === "answered" ? "Answer" : "Stopped", [ended.ending.reason, ended.text].filter(Boolean).join("\n") || run.status, "prose")),
    timeline(run, `${addressOf(run.id)}/${selected}`),
    charts(steps),
    element("div.split", {}, element("nav.card.steps", { "aria-label": "Steps" }, element("h2", {}, "Steps ", element("small", {}, "j and k move")), earlier, steps.map(item), notes(after)), detail),
  ];
}

/** @param {Json[]} runs Two. */
export function comparison(runs) {
  const [ours, theirs] = runs.map((run) => stepsOf(run).steps);
  const differs = ours.findIndex((step, place) => JSON.stringify(step.reply) !== JSON.stringify(theirs[place]?.reply));
  const shared = differs < 0 ? ours.length : differs;
  const column = (/** @type {Json} */ run) =>
    element(
      "section.card",
      {},
      element("p.facts", {}, element("a", { href: addressOf(run.id) }, run.id), badge(run.status), `${count(run.tokens)} tokens · cost ${cost(run.cost_usd)}`),
      stepsOf(run).steps.slice(shared).flatMap((step) => [element("h2.request", {}, `Step ${step.number}`), ...reply(step, {})]),
    );
  return [element("h1", {}, shared ? `They part after step ${shared}` : "They share no step"), element("div.pair", {}, runs.map(column))];
}
