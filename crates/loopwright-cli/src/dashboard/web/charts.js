// The timeline, and the charts by step.

import { addressOf, cost, count, duration, element, titleOf } from "./dom.js";
import { stepsOf } from "./fold.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./fold.js").Step} Step */
/** @typedef {{kind: string, start: number, end: number, label: string, address: string}} Bar */

/** A pause longer than this, such as the wait for the next message, is drawn as this long. */
const LONGEST_GAP = 1000;

/**
 * One lane for the model, as many as its calls need, and the same for each sub-agent.
 * @param {Json} run
 * @param {string} name
 * @returns {{name: string, bars: Bar[]}[]}
 */
function lanesOf(run, name) {
  /** @type {Bar[][]} */
  const [model, ...tools] = [[]];
  const now = run.status === "running" ? Date.now() : run.updated;
  for (const { number, reply, calls } of stepsOf(run).steps) {
    const address = `${addressOf(run.id)}/${number}`;
    model.push({ kind: "model", start: reply.at - reply.millis, end: reply.at, label: `Step ${number}`, address });
    for (const call of calls.filter((call) => call.start)) {
      const kind = (call.result?.status ?? "ok") === "ok" ? "tool" : "failed";
      const bar = { kind, start: call.start, end: call.end ?? now, label: titleOf(call), address };
      const free = tools.find((lane) => (lane.at(-1)?.end ?? 0) <= bar.start);
      if (free) free.push(bar);
      else tools.push([bar]);
    }
  }
  const children = run.children.flatMap((/** @type {Json} */ child) => lanesOf(child, child.agent));
  return [{ name, bars: model }, ...tools.map((bars, place) => ({ name: place ? "" : "↳ tools", bars })), ...children];
}

/**
 * @param {Json} run
 * @param {string} selected The address of the step that is shown.
 */
export function timeline(run, selected) {
  const lanes = lanesOf(run, "model");
  const bars = lanes.flatMap((lane) => lane.bars).sort((one, other) => one.start - other.start);
  const places = new Map();
  let [reached, skipped] = [bars[0]?.start ?? 0, bars[0]?.start ?? 0];
  for (const bar of bars) {
    skipped += Math.max(0, bar.start - reached - LONGEST_GAP);
    places.set(bar, bar.start - skipped);
    reached = Math.max(reached, bar.end);
  }
  const total = Math.max(reached - skipped, 1);
  const drawn = (/** @type {Bar} */ bar) =>
    element(`a.bar.${bar.kind}`, {
      href: bar.address,
      tabindex: -1,
      title: `${bar.label} · ${duration(bar.end - bar.start)}`,
      "aria-label": bar.label,
      "aria-current": bar.address === selected && "step",
      style: { left: `${(places.get(bar) / total) * 100}%`, width: `${((bar.end - bar.start) / total) * 100}%` },
    });
  const rows = lanes.flatMap(({ name, bars }) => [element("span", {}, name), element("div.lane", {}, bars.map(drawn))]);
  const axis = element("div.axis", {}, element("span", {}, "0"), element("span", {}, duration(total)));
  return element("section.card", {}, element("h2", {}, "Timeline"), element("div.timeline", {}, rows, element("span", {}), axis));
}

/**
 * @param {string} title
 * @param {Step[]} steps
 * @param {(reply: Json) => number | null} measure
 * @param {(value: number) => string} show
 * @param {number} [top] The value of a full bar; by default the greatest.
 */
function chart(title, steps, measure, show, top) {
  const values = steps.map((step) => measure(step.reply));
  const greatest = Math.max(0, ...values.map((value) => value ?? 0));
  const bars = values.map((value, place) => {
    const height = ((value ?? 0) / (top ?? (greatest || 1))) * 100;
    const tip = element("title", {}, `Step ${steps[place].number}: ${value === null ? "unknown" : show(value)}`);
    return element("rect", { x: place + 0.1, width: 0.8, y: 100 - height, height }, tip);
  });
  const peak = values.every((value) => value === null) ? "unknown" : `peak ${show(greatest)}`;
  const frame = { viewBox: `0 0 ${Math.max(steps.length, 12)} 100`, preserveAspectRatio: "none" };
  const drawing = element("svg", { ...frame, role: "img", "aria-label": `${title} by step, ${peak}` }, bars);
  return element("figure.card", {}, element("figcaption", {}, element("h2", {}, title), element("small", {}, peak)), drawing);
}

/** @param {Step[]} steps */
export function charts(steps) {
  const percent = (/** @type {number} */ share) => `${count(Math.round(share * 100))}%`;
  return element(
    "div.charts",
    {},
    chart("Window used", steps, ({ tokens, window }) => (tokens.input + tokens.output) / window, percent, 1),
    chart("Cache hits", steps, ({ tokens }) => (tokens.cache_read ?? 0) / (tokens.input || 1), percent, 1),
    chart("Cost", steps, (reply) => reply.cost_usd, cost),
  );
}
