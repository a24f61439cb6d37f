// All runs.

import { amend, here, link, wholeNumber } from "./address.js";
import { h } from "./dom.js";
import { age, cost, count, dotted, moment } from "./format.js";
import { orTheLast, pathOf, server, use } from "./source.js";
import { badges, commandLine, searchField, topBar, whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const RUNS_AT_FIRST = 50;
const STATUSES = ["running", "waiting", "answered", "failed", "limit", "interrupted", "unfinished"];

const pickedRuns = () => here.query.pick?.split(",") ?? [];

/** @param {Json} run */
function runRow(run) {
  const others = pickedRuns().filter((id) => id !== run.id);
  const isPicked = pickedRuns().includes(run.id);
  const onchange = () => amend({ pick: (isPicked ? others : [...others.slice(-1), run.id]).join(",") });
  // The server starts to read a long run while the pointer is still on its way to the click.
  const onpointerenter = () => use(pathOf(run.id), "soon");
  return h(
    "tr",
    { key: run.id, "data-anchor": `run:${run.id}` },
    h(
      "td.pick",
      {},
      h("input", { type: "checkbox", checked: isPicked, onchange, tabindex: -1, "aria-label": `Compare ${run.id}` }),
    ),
    h(
      "td.about",
      {},
      h("a.name", { href: link(["run", run.id]), onpointerenter }, run.title || run.id),
      h("small.name", {}, dotted(run.id, run.workspace)),
      run.excerpt && h("small.name.excerpt", {}, run.excerpt),
    ),
    h("td.status", {}, badges(run)),
    [count(run.steps), count(run.tokens), run.cost_usd === null ? "unknown" : cost(run.cost_usd)].map((text) =>
      h("td.figure.wide-only", {}, text),
    ),
    h("td.figure.quiet.wide-only", { title: moment(run.updated) }, age(run.updated)),
  );
}

/** Runs that are at work come first and by id, or they would change places at each step. @param {Json[]} runs */
function inSteadyOrder(runs) {
  const running = runs.filter((run) => run.status === "running").sort((one, other) => one.id.localeCompare(other.id));
  return [...running, ...runs.filter((run) => run.status !== "running")];
}

/** @param {Json[]} runs @param {boolean} isFiltered */
function runTable(runs, isFiltered) {
  if (runs.length === 0)
    return h(
      "div.card.nothing",
      {},
      isFiltered
        ? "No run matches."
        : ["There are no runs yet. Start one with", commandLine("loopwright run 'Your task'")],
    );
  const figures = ["Steps", "Tokens", "Cost", "Updated"].map((name) => h("th.figure.wide-only", {}, name));
  const heads = h(
    "tr",
    {},
    h("th.pick", { "aria-label": "Compare" }),
    h("th", {}, "Task"),
    h("th", {}, "Status"),
    figures,
  );
  return h("table.card.runs", {}, h("thead", {}, heads), h("tbody", {}, inSteadyOrder(runs).map(runRow)));
}

export function listPage() {
  const { q = "", status } = here.query;
  const wanted = {
    count: String(wholeNumber("count") ?? RUNS_AT_FIRST),
    search: `${status ? `status:${status} ` : ""}${q}`,
  };
  const found = use(`runs?${new URLSearchParams(wanted)}`, server.polls);
  const shown = orTheLast("runs", found);
  const runs = shown.value;
  document.title = `${runs?.some((/** @type {Json} */ run) => run.is_waiting) ? "● " : ""}loopwright`;
  const filter = (/** @type {string} */ name) =>
    h(
      "button.chip",
      { "aria-pressed": String(name === status), onclick: () => amend({ status: name !== status && name }) },
      name,
    );
  const picked = pickedRuns();
  return [
    topBar(
      null,
      picked.length === 2
        ? h("a.button.primary", { href: link(["compare", ...picked]) }, "Compare")
        : picked.length > 0 && h("small", {}, "Tick another to compare"),
    ),
    h(
      "main.list",
      { key: "list", "aria-busy": String(!found.value && !found.error) },
      h(
        "div.toolbar",
        {},
        h("h1", {}, "Runs"),
        searchField("q", "Search prompts, errors, models, folders and statuses"),
      ),
      h("div.filters", {}, STATUSES.map(filter)),
      whenLoaded(shown, () => runTable(runs, Boolean(wanted.search))),
      runs?.length === Number(wanted.count) &&
        h("button", { onclick: () => amend({ count: runs.length * 2 }) }, "Show more"),
    ),
  ];
}
