// Two runs side by side, from where they part.

import { link } from "./address.js";
import { STEPS_ON_A_PAGE, hasFailure, stepLink, titleOf, usePage } from "./agents.js";
import { output } from "./ansi.js";
import { stopNotice, taskView } from "./changes.js";
import { h, memo } from "./dom.js";
import { fileCard } from "./file.js";
import { cost, dotted, plural } from "./format.js";
import { useRequest } from "./request.js";
import { usePart, useRun } from "./source.js";
import { badges, deadEnd, fold, topBar } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./dom.js").Child} Child */

const MOST_COMPARED = 200;

/** The system prompt of the first request after the shared steps. @param {Json} run @param {Json[]} lines @param {number} shared */
function useSystemPrompt(run, lines, shared) {
  const step =
    lines[shared] &&
    usePage(run, run.id, lines, Math.floor(shared / STEPS_ON_A_PAGE)).value?.[shared % STEPS_ON_A_PAGE];
  const place = step?.reply?.place ?? step?.before.find((/** @type {Json} */ note) => note.place)?.place;
  return place && useRequest(run, run.id, place, lines[shared].version).value?.head.system;
}

/** @param {Json} run @param {Json[]} lines @param {number} shared */
function stepsAfter(run, lines, shared) {
  const row = (/** @type {Json} */ line, /** @type {number} */ place) => [
    h(
      `a.item.${hasFailure(line) ? "has-failure" : ""}`,
      { href: stepLink(run, run.id, shared + place + 1) },
      h("span.ordinal", {}, shared + place + 1),
      h("span.name", {}, h("b", {}, titleOf(line)[0]), ` ${titleOf(line)[1]}`),
    ),
    line.reply && line.failures.map((/** @type {Json} */ failure) => h("small.problem", {}, failure.text)),
  ];
  const rest = lines.length - shared - MOST_COMPARED;
  return h(
    "nav.card.listed",
    {},
    lines.slice(shared, shared + MOST_COMPARED).map(row),
    rest > 0 && h("p.notice", {}, `And ${plural(rest, "step")} more.`),
    lines.length === shared && h("p.notice", {}, "It has no further step."),
  );
}

/** @param {Json[]} runs @param {Json[][]} outlines */
function comparison(runs, outlines) {
  const shared = memo("shared steps", outlines, () => {
    const differs = outlines[0].findIndex(
      (line, place) => !line.reply || JSON.stringify(line.reply) !== JSON.stringify(outlines[1][place]?.reply),
    );
    return differs < 0 ? outlines[0].length : differs;
  });
  const pair = (/** @type {string} */ key, /** @type {(run: Json, side: number) => Child} */ content) =>
    h(
      "div.pair",
      { key, "data-anchor": key },
      runs.map((run, side) => h("div", { "data-run": run.id }, content(run, side))),
    );
  const haveParted = outlines.some((lines) => lines.length > shared);
  const scope = { from: shared + 1 };
  const files = runs.map((run) => /** @type {Json[]} */ (usePart(run, "changes", scope).value?.files ?? []));
  const paths = [...new Set(files.flat().map((file) => file.path))];
  const systems = runs.map((run, side) => useSystemPrompt(run, outlines[side], shared));
  const facts = (/** @type {Json} */ run, /** @type {number} */ side) =>
    h(
      "section.card.padded",
      {},
      h("div.line", {}, h("a", { href: link(["run", run.id]) }, h("b", {}, run.id)), badges(run)),
      h("p", {}, run.models.join(", ")),
      h(
        "p.quiet",
        {},
        dotted(
          plural(run.steps, "step"),
          plural(run.tokens, "token"),
          cost(run.cost_usd),
          run.forked_from && "the cost leaves out the shared steps",
        ),
      ),
      systems[side] &&
        fold("system", systems[0] === systems[1] ? "System prompt, the same in both" : "System prompt", () =>
          output(`system:${side}`, systems[side]),
        ),
    );
  const tasks = (/** @type {Json} */ run) => {
    const own = (usePart(run, "tasks").value ?? []).filter(
      (/** @type {Json} */ task) => Math.max(task.from, task.to) > shared,
    );
    return [
      own.length > 0 &&
        h(
          "section.card.conversation",
          {},
          own.map((/** @type {Json} */ task) => taskView(run, task)),
        ),
      stopNotice(run),
    ];
  };
  const changed = (/** @type {string} */ path) =>
    pair(`both:${path}`, (run, side) => {
      const file = files[side].find((file) => file.path === path);
      return file
        ? fileCard(run, scope, file, { isUnified: true })
        : h("p.card.nothing", {}, `It did not change ${path}.`);
    });
  return [
    h(
      "h1",
      {},
      !shared ? "They share no step" : haveParted ? `They part after step ${shared}` : "They have the same steps",
    ),
    pair("facts", facts),
    h("h2.section", {}, "Prompts and answers"),
    pair("tasks", tasks),
    h("h2.section", {}, "Steps"),
    pair("steps", (run, side) => stepsAfter(run, outlines[side], shared)),
    h("h2.section", {}, `${plural(paths.length, "file")} changed${shared ? " since then" : ""}`),
    paths.slice(0, MOST_COMPARED).map(changed),
  ];
}

/** @param {string[]} ids Two. */
export function comparePage(ids) {
  const loaded = ids.map(useRun);
  const error = loaded.find((run) => run.error)?.error;
  if (error) return deadEnd("These runs cannot be compared", error);
  document.title = `${ids.join(" and ")} · loopwright`;
  const runs = loaded.map((run) => run.value);
  const outlines = runs.map((run) => run && usePart(run, "outline").value?.[run.id]);
  return [
    topBar(h("span.name", {}, `${ids[0]} and ${ids[1]}`)),
    h(
      "main.comparison",
      { key: "compare" },
      outlines.every(Boolean) ? comparison(runs, outlines) : h("p.notice.loading", {}, "Loading…"),
    ),
  ];
}
