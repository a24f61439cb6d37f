// The steps of all agents in one list, of which only the rows in sight are on the page.

import { amend, go, here, isToggled, toggle, toggledFolds } from "./address.js";
import { STEPS_ON_A_PAGE, agentNamed, hasFailure, stepLink, titleOf, usePage } from "./agents.js";
import { stopNotice } from "./changes.js";
import { afterDrawing, find, h, memo } from "./dom.js";
import { duration } from "./format.js";
import { usePart } from "./source.js";
import { stepView } from "./step.js";
import { badges, icon, whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {{key: string, depth: number, agent: string, task?: string, child?: string, step?: number, line?: Json}} Row */

const ROW_HEIGHT = 30;
const SPARE_ROWS = 30;

/** What the list showed at the last drawing. */
const stepList = { node: /** @type {Element | null} */ (null), rows: /** @type {Row[]} */ ([]), selected: "" };

/** @param {Json} outline @param {string} agent @param {number} depth @param {boolean} isWhole It skips no closed sub-agent. @returns {Row[]} */
export function rowsOf(outline, agent, depth, isWhole) {
  const listed = new Set();
  return (outline[agent] ?? []).flatMap((/** @type {Json} */ line, /** @type {number} */ place) => {
    const key = `${agent} ${place + 1}`;
    const tasks = (depth && !place ? [] : line.tasks).map(
      (/** @type {string} */ task, /** @type {number} */ index) => ({ key: `${key} ${index}`, depth, agent, task }),
    );
    const children = line.calls
      .flatMap((/** @type {Json} */ call) => call.children)
      .filter((/** @type {string} */ child) => !listed.has(child) && listed.add(child));
    const nested = children.flatMap((/** @type {string} */ child) => [
      { key: child, depth: depth + 1, agent, child },
      ...(!isWhole && isToggled(`agent-${child}`) ? [] : rowsOf(outline, child, depth + 1, isWhole)),
    ]);
    return [...tasks, { key, depth, agent, step: place + 1, line }, ...nested];
  });
}

/** @param {Json} run @param {Row} row @param {number} place @param {string} selected */
function rowView(run, { key, depth, agent, task, child, step, line }, place, selected) {
  const attributes = { key, style: { top: `${place * ROW_HEIGHT}px`, "--depth": String(depth) } };
  if (child) {
    const known = agentNamed(run, child);
    const more = {
      title: known?.title,
      onclick: () => toggle(`agent-${child}`),
      "aria-expanded": String(!isToggled(`agent-${child}`)),
    };
    return h(
      "button.item.of-agent",
      { ...attributes, ...more },
      icon("chevron"),
      h("b", {}, known?.name),
      h("span.name", {}, known?.title),
      known && badges(known),
    );
  }
  if (!line || !step) return h("div.item.of-task", { ...attributes, title: task }, h("span.name", {}, task));
  const [tool, subject] = titleOf(line, true);
  const end = Math.max(line.reply?.end, ...line.calls.map((/** @type {Json} */ call) => call.end ?? 0));
  return h(
    `a.item.${hasFailure(line) ? "has-failure" : ""}`,
    {
      ...attributes,
      href: stepLink(run, agent, step),
      title: titleOf(line).join(" "),
      "aria-current": key === selected && "step",
    },
    h("span.ordinal", {}, step),
    h("span.name", {}, h("b", {}, tool), ` ${subject}`),
    h("small", {}, line.reply && duration(end - line.reply.start)),
  );
}

/** The list scrolls to a step when that is chosen, and otherwise keeps the same rows in sight. @param {Row[]} rows @param {string} selected */
function scrollList(rows, selected) {
  const [side, node] = [find(".side"), find(".steps")];
  if (!side || !node) return;
  const [top, place] = [node.offsetTop, rows.findIndex((row) => row.key === selected)];
  const isNew = node !== stepList.node;
  if (isNew) side.scrollTop = Number(here.query.side ?? 0);
  const first = Math.floor(side.scrollTop / ROW_HEIGHT);
  const moved = isNew || rows === stepList.rows ? -1 : rows.findIndex((row) => row.key === stepList.rows[first]?.key);
  if (moved >= 0 && moved !== first) side.scrollTop += (moved - first) * ROW_HEIGHT;
  if (place >= 0 && (isNew ? !here.query.side : selected !== stepList.selected)) {
    const above = place * ROW_HEIGHT - side.scrollTop;
    const below = top + above + ROW_HEIGHT - side.clientHeight;
    if (above < -ROW_HEIGHT || below > ROW_HEIGHT) side.scrollTop += above - side.clientHeight / 2;
    else side.scrollTop += Math.min(above, 0) + Math.max(below, 0);
  }
  Object.assign(stepList, { node, rows, selected });
}

/** @param {Json} run @param {Row[]} rows @param {string} selected */
function listView(run, rows, selected) {
  const first = Math.max(0, Math.floor((find(".side")?.scrollTop ?? 0) / ROW_HEIGHT) - SPARE_ROWS);
  const inSight = rows.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  afterDrawing(() => scrollList(rows, selected));
  const follow = {
    type: "checkbox",
    checked: Boolean(here.query.follow),
    onchange: () => amend({ follow: !here.query.follow }),
  };
  return [
    h(
      "div.line.side-head",
      { key: "head" },
      h("small", {}, h("kbd", {}, "j"), h("kbd", {}, "k"), " move, ", h("kbd", {}, "g"), " goes to any"),
      run.status === "running" && h("label", {}, h("input", follow), "Follow"),
    ),
    h(
      "nav.steps",
      { key: "steps", "aria-label": "Steps", style: { height: `${rows.length * ROW_HEIGHT}px` } },
      inSight.map((row, place) => rowView(run, row, first + place, selected)),
    ),
  ];
}

/** @param {Json} run @param {string} wanted A step's number, "steps" or "last". */
export function stepsTab(run, wanted) {
  const outline = usePart(run, "outline");
  if (!outline.value) return { side: [], main: whenLoaded(outline, () => null) };
  const agent = agentNamed(run, here.query.agent);
  const [lines, number] = [outline.value[agent?.id] ?? [], Number(wanted)];
  // The address names a step, so that a new one does not take its place unless the user follows.
  const target = wanted === "steps" && run.status !== "running" ? 1 : lines.length;
  if (agent && lines.length && (Number.isNaN(number) || (here.query.follow && number !== lines.length))) {
    afterDrawing(() => go(stepLink(run, agent.id, target, { follow: here.query.follow }), true));
  }
  const closed = toggledFolds().filter((fold) => fold.startsWith("agent-"));
  const rows = memo("rows", [outline.value, closed.join()], () => rowsOf(outline.value, run.id, 0, false));
  const side = listView(run, rows, `${agent?.id} ${number}`);
  if (!agent) return { side, main: h("p.card.nothing", {}, `This run has no sub-agent “${here.query.agent}”.`) };
  if (!lines[number - 1])
    return {
      side,
      main: [
        h(
          "p.card.nothing",
          {},
          lines.length ? `There is no step ${wanted}. The last is ${lines.length}.` : "There is no step yet.",
        ),
        stopNotice(run),
      ],
    };

  const page = usePage(run, agent.id, lines, Math.floor((number - 1) / STEPS_ON_A_PAGE));
  const step = page.value?.[(number - 1) % STEPS_ON_A_PAGE];
  const view = whenLoaded({ value: step, error: page.error }, () =>
    stepView(run, agent, number, lines[number - 1], step),
  );
  return { side, main: [view, agent === run && number === lines.length && step && stopNotice(run)] };
}

/** @param {Json} run @param {number} direction @param {(line: Json) => boolean} [isWanted] */
export function moveToStep(run, direction, isWanted) {
  const outline = usePart(run, "outline").value ?? {};
  const rows = rowsOf(outline, run.id, 0, Boolean(isWanted)).filter((row) => row.line);
  const place = rows.findIndex((row) => row.key === `${here.query.agent ?? run.id} ${here.path?.[2]}`);
  const next = isWanted
    ? [...rows.slice(place + 1), ...rows].find((row) => row.line && isWanted(row.line))
    : rows[place + direction];
  if (next?.step) go(stepLink(run, next.agent, next.step), place >= 0);
}
