// The timeline's page: with it, charts by step and the bill.

import { go } from "./address.js";
import { stepLink } from "./agents.js";
import { h, memo } from "./dom.js";
import { cost, count, duration, percent } from "./format.js";
import { usePart } from "./source.js";
import { pointAt, shareAt, timeline, tooltip } from "./timeline.js";
import { whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

/** With more steps than this, a bar stands for the greatest of several. */
const MOST_BARS = 150;
const FEWEST_BARS = 16;

/**
 * @param {Json} run
 * @param {string} title
 * @param {(number | null)[]} values By step.
 * @param {(value: number) => string} show
 */
function chart(run, title, values, show) {
  const size = Math.ceil(values.length / MOST_BARS);
  const steps = Array.from({ length: Math.ceil(values.length / size) }, (_, bar) => {
    const own = values.slice(bar * size, (bar + 1) * size).map((value) => value ?? 0);
    return bar * size + own.indexOf(Math.max(...own));
  });
  const greatest = Math.max(0, ...steps.map((step) => values[step] ?? 0));
  const [slots, peak] = [
    Math.max(steps.length, FEWEST_BARS),
    values.some((value) => value !== null) ? `peak ${show(greatest)}` : "unknown",
  ];
  const shape = (/** @type {number} */ step, /** @type {number} */ bar) =>
    `M${bar + 0.1} 100v${(-100 * (values[step] ?? 0)) / (greatest || 1)}h0.8V100z`;
  const stepAt = (/** @type {MouseEvent} */ event) => steps[Math.floor(shareAt(event) * slots)];
  const label = (/** @type {number} */ step) =>
    step === undefined ? "" : `Step ${step + 1}: ${values[step] === null ? "unknown" : show(values[step])}`;
  const pointing = {
    onpointermove: (/** @type {MouseEvent} */ event) => pointAt(event, label(stepAt(event))),
    onpointerleave: (/** @type {MouseEvent} */ event) => pointAt(event, ""),
    onclick: (/** @type {MouseEvent} */ event) => {
      pointAt(event, "");
      if (stepAt(event) !== undefined) go(stepLink(run, run.id, stepAt(event) + 1));
    },
  };
  const frame = {
    viewBox: `0 0 ${slots} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} in steps 1 to ${values.length}, ${peak}`,
  };
  return h(
    "figure.card.padded",
    {},
    h("figcaption.toolbar", {}, h("h2", {}, title), h("span.spacer", {}), h("small", {}, peak)),
    h("svg.chart", { ...frame, ...pointing }, h("path", { d: steps.map(shape).join("") })),
    h(
      "div.axis",
      { style: { width: percent(steps.length / slots) } },
      h("small", {}, "1"),
      values.length > 1 && h("small", {}, count(values.length)),
    ),
  );
}

/** @param {Json} run @param {Json[]} lines */
function charts(run, lines) {
  const replies = lines.filter((line) => line.reply).map((line) => line.reply);
  const costs = replies.map((reply) => reply.cost_usd);
  for (const { step, cost_usd } of run.children) {
    if (step <= costs.length)
      costs[step - 1] = costs[step - 1] === null || cost_usd === null ? null : costs[step - 1] + cost_usd;
  }
  const window = replies.at(-1)?.window;
  return (
    replies.length > 0 &&
    h(
      "div.charts",
      { "data-anchor": "charts" },
      chart(
        run,
        "Context",
        replies.map(({ tokens }) => tokens.input + tokens.output),
        (tokens) => `${count(tokens)} tokens, ${percent(tokens / window)} of the window`,
      ),
      chart(run, run.children.length ? "Cost, with sub-agents" : "Cost", costs, cost),
      chart(
        run,
        "Cache hits",
        replies.map(({ tokens }) => (tokens.cache_read ?? 0) / (tokens.input || 1)),
        percent,
      ),
      chart(
        run,
        "The model's time",
        replies.map(({ start, end }) => end - start),
        duration,
      ),
    )
  );
}

/** @param {Json} run @param {Json[]} lines */
function billView(run, lines) {
  const row = (/** @type {string[]} */ ...cells) =>
    h(
      "tr",
      {},
      cells.map((cell, place) => h(place > 1 ? "td.figure" : "td", {}, cell)),
    );
  const heads = ["Agent", "Model", "In", "Cached", "Out", "Cost"].map((head, place) =>
    h(place > 1 ? "th.figure" : "th", {}, head),
  );
  const takenBack = lines.reduce((rest, { tokens }) => rest - tokens.input - tokens.output, run.tokens);
  return h(
    "section.card.scrolls",
    { "data-anchor": "bill" },
    h(
      "table.bill",
      {},
      h("thead", {}, h("tr", {}, heads)),
      h(
        "tbody",
        {},
        lines.map(({ agent, model, tokens, cost_usd }) =>
          row(
            agent ?? "main agent",
            model,
            count(tokens.input),
            count(tokens.cache_read ?? 0),
            count(tokens.output),
            cost(cost_usd),
          ),
        ),
      ),
      h(
        "tfoot",
        {},
        row(
          "All",
          takenBack > 0
            ? `with ${count(takenBack)} tokens of steps that were rewound`
            : run.forked_from
              ? "without the shared steps"
              : "",
          "",
          "",
          "",
          cost(run.cost_usd),
        ),
      ),
    ),
  );
}

/** @param {Json} run */
export function timelineTab(run) {
  const content = (/** @type {Json} */ outline) => [
    timeline(run, outline),
    memo("charts", [run, outline], () => charts(run, outline[run.id])),
    whenLoaded(usePart(run, "bill"), (lines) => billView(run, lines)),
    tooltip(),
  ];
  return { side: null, main: whenLoaded(usePart(run, "outline"), content) };
}
