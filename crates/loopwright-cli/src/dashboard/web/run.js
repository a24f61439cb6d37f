// The frame round one run: its figures, its tabs, and what can be done to it.

import { go, here, link } from "./address.js";
import { agentsOf, tabLink } from "./agents.js";
import { changesTab } from "./changes.js";
import { timelineTab } from "./charts.js";
import { h, redraw } from "./dom.js";
import { asSentence, cost, count, dotted, plural } from "./format.js";
import { notesButton } from "./notes.js";
import { questionDock } from "./question.js";
import { hitsView, isSearching, moveToHit } from "./search.js";
import { exported, pathOf, post, usePart, useRun } from "./source.js";
import { stepsTab } from "./steps.js";
import { badges, deadEnd, dialog, icon, searchField, showDialog, topBar } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

/** @param {string | undefined} part Of the address, after the run's id. */
export function tabOf(part) {
  if (part === undefined || part === "timeline") return part ?? "changes";
  return /^(\d+|steps|last)$/.test(part) ? "steps" : undefined;
}

/** Where the user was in each tab of each run. */
const lastPlaces = new Map();

/** @param {Json} run @param {string} tab */
export function lastPlaceIn(run, tab) {
  const last = lastPlaces.get(`${run.id} ${tab}`);
  return last
    ? link(last.path, { ...last.query, q: here.query.q, theme: here.query.theme, follow: false })
    : tabLink(run, tab === "changes" ? undefined : tab);
}

/** @param {Json} run */
function runActions(run) {
  if (exported) return null;
  const stop = () =>
    post(run.id, "stop", {}).catch((error) => showDialog(() => dialog("Stop", h("p.problem", {}, error.message))));
  const download = (/** @type {string} */ label, /** @type {string} */ resource, /** @type {string} */ ending) =>
    h(
      "a.button.wide-only",
      { href: pathOf(run.id, resource), download: `${run.id}.${ending}` },
      icon("download"),
      label,
    );
  const onchange = (/** @type {any} */ { target }) => go(link(["compare", run.id, target.value]));
  const forks = (run.forks ?? []).map((/** @type {string} */ id) => h("option", { key: id, value: id }, id));
  return [
    run.status === "running" && !run.parent && h("button", { onclick: stop }, "Stop"),
    forks.length > 0 &&
      h(
        "select",
        { "aria-label": "Compare with a fork", onchange },
        h("option", { value: "" }, "Compare with…"),
        forks,
      ),
    download("Patch", "patch", "patch"),
    download("Page", "export", "html"),
  ];
}

/** @param {Json} run */
function runFacts(run) {
  const origin = (/** @type {string} */ id, /** @type {string} */ text) => [
    " · ",
    exported ? text : h("a", { href: link(["run", id]) }, text),
  ];
  const helpers = agentsOf(run).length - 1;
  const title = dotted(run.id, run.workspace, helpers > 0 && `The figures include ${plural(helpers, "sub-agent")}.`);
  return h(
    "p.facts.name",
    { title },
    h("b", {}, cost(run.cost_usd)),
    ` · ${dotted(plural(run.tokens, "token"), run.models.join(", "), run.id)}`,
    run.parent && origin(run.parent, `sub-agent of ${run.parent}`),
    run.forked_from && origin(run.forked_from.id, `fork of ${run.forked_from.id} at step ${run.forked_from.step}`),
  );
}

/** @param {string} id @param {string | undefined} part */
export function runPage(id, part) {
  const [{ value: run, error }, tab] = [useRun(id), tabOf(part)];
  if (error)
    return deadEnd(
      exported || error.includes("no run named") ? "There is no such run" : "The run cannot be read",
      asSentence(error),
    );
  if (!tab)
    return deadEnd(
      "There is no such page",
      `A run has its changes, its steps and its timeline, and nothing named “${part}”.`,
    );
  if (!run) return [topBar(null), h("main.list", { key: "loading" }, h("p.notice.loading", {}, "Loading…"))];
  document.title = `${run.waiting.length ? "● " : ""}${run.title || run.id} · loopwright`;
  lastPlaces.set(`${id} ${tab}`, { ...here });

  const content =
    tab === "changes" ? changesTab(run) : tab === "timeline" ? timelineTab(run) : stepsTab(run, part ?? "");
  const side = isSearching() ? hitsView(run) : content.side;
  const tabView = (/** @type {string} */ label, /** @type {number | undefined} */ number) =>
    h(
      "a",
      { href: lastPlaceIn(run, label.toLowerCase()), "aria-current": tab === label.toLowerCase() && "page" },
      label,
      number !== undefined && h("span.count", {}, count(number)),
    );
  const onkeydown = (/** @type {KeyboardEvent} */ event) =>
    event.key === "Enter" && !event.isComposing && moveToHit(run, event.shiftKey ? -1 : 1);
  const tabs = h(
    "nav.tabs",
    { "aria-label": "Views" },
    tabView("Changes", usePart(run, "changes").value?.files.length),
    tabView("Steps", run.steps),
    tabView("Timeline", undefined),
  );
  return [
    topBar(
      [h("h1.name", { title: run.title }, run.title || run.id), badges({ ...run, is_waiting: run.waiting.length > 0 })],
      [notesButton(run), runActions(run)],
      h("div.bar.second", {}, tabs, runFacts(run), searchField("q", "Search this run", { onkeydown })),
    ),
    h(
      `div.panes.${side ? "" : "single"}.${run.waiting.length ? "has-question" : ""}`,
      { key: `run ${id}` },
      side &&
        h(
          "aside.side",
          {
            key: isSearching() ? "hits" : tab,
            onscroll: redraw,
            onmount: (/** @type {Element} */ node) => (node.scrollTop ||= Number(here.query.side ?? 0)),
          },
          side,
        ),
      h("main", { key: tab }, content.main),
    ),
    questionDock(run),
  ];
}
