// When each agent waited for its model and for its tools, over the whole run.

import { amend, go, here } from "./address.js";
import { agentsOf, stepLink } from "./agents.js";
import { find, h, memo, redraw } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {{kind: string, start: number, end: number, label: string, agent: string, step: number}} Bar */

/** A pause longer than this, such as the wait for the next message, is drawn as this long. */
const LONGEST_GAP = 1000;
const MOST_TOOL_LANES = 4;
const WIDTH = 1000;

/** What the pointer is over, and where a drag began. */
const pointed = { text: "", x: 0, y: 0, dragStart: /** @type {number | null} */ (null), dragEnd: 0 };

/** @param {MouseEvent} event @param {string} text */
export function pointAt(event, text) {
  Object.assign(pointed, { text, x: event.clientX, y: event.clientY });
  redraw();
}

export function tooltip() {
  const style = { left: `${Math.max(8, Math.min(pointed.x + 12, innerWidth - 330))}px`, top: `${pointed.y + 16}px` };
  return pointed.text && h("div.tooltip", { key: "tooltip", role: "tooltip", style }, pointed.text);
}

/** How far along an element the pointer is, from 0 to 1. @param {MouseEvent} event @param {Element | null} [element] */
export function shareAt(event, element = /** @type {Element} */ (event.currentTarget)) {
  const { left, width } = element?.getBoundingClientRect() ?? { left: 0, width: 1 };
  return Math.min(1, Math.max(0, (event.clientX - left) / width));
}

/** One lane for an agent's model, and as many as its calls need. @param {Json} agent @param {Json[]} lines @param {number} now */
function lanesOf(agent, lines, now) {
  const [model, tools] = [/** @type {Bar[]} */ ([]), /** @type {Bar[][]} */ ([])];
  lines.forEach(({ reply, failures, calls }, place) => {
    const bar = (/** @type {string} */ kind, /** @type {Json} */ { start, end }, /** @type {string} */ label) => ({
      kind,
      start,
      end: end ?? Math.max(start, now),
      label,
      agent: agent.id,
      step: place + 1,
    });
    model.push(...failures.map((/** @type {Json} */ failure) => bar("failure", failure, failure.text)));
    if (reply) model.push(bar("model", reply, "the model"));
    for (const call of calls.filter((/** @type {Json} */ call) => call.start)) {
      const kind = (call.status ?? "ok") !== "ok" ? "failure" : call.children.length ? "delegated" : "tool";
      const free = tools.find((lane) => lane[lane.length - 1].end <= call.start) ?? tools[MOST_TOOL_LANES - 1];
      (free ?? tools[tools.push([]) - 1]).push(bar(kind, call, `${call.tool} ${call.subject}`));
    }
  });
  return [model, ...tools];
}

/** Counts each bar's time from the start, without the pauses, and gives the whole. @param {Bar[]} bars */
function closeGaps(bars) {
  bars.sort((one, other) => one.start - other.start);
  let [reached, skipped] = [bars[0]?.start ?? 0, bars[0]?.start ?? 0];
  for (const bar of bars) {
    skipped += Math.max(0, bar.start - reached - LONGEST_GAP);
    reached = Math.max(reached, bar.end);
    [bar.start, bar.end] = [bar.start - skipped, bar.end - skipped];
  }
  return Math.max(reached - skipped, 1);
}

/** @param {Json} run @param {Bar[]} bars @param {number} from @param {number} to */
function laneView(run, bars, from, to) {
  const scale = WIDTH / (to - from);
  const shape = (/** @type {Bar} */ { start, end }) =>
    `M${((start - from) * scale).toFixed(1)} 0h${Math.max((end - start) * scale - 0.6, 1.5).toFixed(1)}v1H${((start - from) * scale).toFixed(1)}z`;
  const kinds = Map.groupBy(
    bars.filter((bar) => bar.end >= from && bar.start <= to),
    (bar) => bar.kind,
  );
  const barAt = (/** @type {MouseEvent} */ event) => {
    const time = from + shareAt(event) * (to - from);
    const distance = (/** @type {Bar} */ bar) => Math.max(bar.start - time, time - bar.end, 0);
    return bars.filter((bar) => distance(bar) * scale < 5).sort((one, other) => distance(one) - distance(other))[0];
  };
  const onpointermove = (/** @type {MouseEvent} */ event) => {
    const bar = barAt(event);
    pointAt(event, bar ? `Step ${bar.step} · ${duration(bar.end - bar.start)}\n${bar.label}` : "");
  };
  const onpointerup = (/** @type {MouseEvent} */ event) => {
    const bar = barAt(event);
    if (bar && !isDragging()) go(stepLink(run, bar.agent, bar.step));
  };
  const paths = ["model", "tool", "delegated", "failure"].map((kind) =>
    h(`path.${kind}`, { d: (kinds.get(kind) ?? []).map(shape).join("") }),
  );
  return h("svg.lane", { viewBox: `0 0 ${WIDTH} 1`, preserveAspectRatio: "none", onpointermove, onpointerup }, paths);
}

const isDragging = () => pointed.dragStart !== null && Math.abs(pointed.dragEnd - pointed.dragStart) > 0.01;

/** @param {Json} run @param {Json} outline */
export function timeline(run, outline) {
  const now = run.status === "running" ? Date.now() - (Date.now() % 1000) : 0;
  const { groups, total } = memo("lanes", [run, outline, now], () => {
    const groups = agentsOf(run).map((agent) => ({ agent, lanes: lanesOf(agent, outline[agent.id] ?? [], now) }));
    return { groups, total: closeGaps(groups.flatMap((group) => group.lanes.flat())) };
  });
  const zoom = (here.query.zoom ?? "").split("-").map(Number);
  const [from, to] = zoom[1] > zoom[0] ? zoom : [0, total];
  const rows = memo("timeline", [groups, from, to], () =>
    groups.map(({ agent, lanes }) => [
      h(
        "a.name",
        { key: agent.id, href: stepLink(run, agent.id, 1), title: agent.title },
        agent === run ? "main agent" : agent.name,
      ),
      h(
        "div.lanes",
        { key: agent.id },
        lanes.map((bars) => laneView(run, bars, from, to)),
      ),
    ]),
  );

  const along = (/** @type {MouseEvent} */ event) => shareAt(event, find(".lanes"));
  const [left, right] = [pointed.dragStart ?? 0, pointed.dragEnd].sort((one, other) => one - other);
  const endDrag = (/** @type {MouseEvent} */ event) => {
    if (isDragging()) amend({ zoom: [left, right].map((share) => Math.round(from + share * (to - from))).join("-") });
    pointed.dragStart = null;
    pointAt(event, "");
  };
  const drags = {
    onpointerdown: (/** @type {MouseEvent} */ event) => (pointed.dragStart = pointed.dragEnd = along(event)),
    onpointermove: (/** @type {MouseEvent} */ event) => {
      pointed.dragEnd = along(event);
      redraw();
    },
    onpointerup: endDrag,
    onpointerleave: endDrag,
  };
  const legend = Object.entries({ model: "model", tool: "tool", delegated: "sub-agent", failure: "failure" });
  return h(
    "section.card.padded",
    { "data-anchor": "timeline" },
    h(
      "div.toolbar",
      {},
      h("h2", {}, "Timeline"),
      legend.map(([kind, label]) => h(`small.legend.${kind}`, {}, label)),
      h("span.spacer", {}),
      here.query.zoom
        ? h("button.text", { onclick: () => amend({ zoom: false }) }, "Show the whole run")
        : h("small", {}, "Drag to zoom. Pauses are left out."),
    ),
    h(
      "div.timeline",
      drags,
      rows,
      h(
        "div.axis",
        { key: "axis" },
        [0, 0.25, 0.5, 0.75, 1].map((share) => h("small", {}, duration(from + share * (to - from)))),
      ),
      isDragging() &&
        h("div.dragged", { key: "drag", style: { "--left": String(left), "--width": String(right - left) } }),
    ),
  );
}
