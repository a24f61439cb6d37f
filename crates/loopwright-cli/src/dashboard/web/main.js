// Which page is shown, where its data comes from, and keeping it up to date.

import { addressOf, element } from "./dom.js";
import { requestOf, stepsOf } from "./fold.js";
import { comparison, runPage, runsTable } from "./run.js";
import { stepView } from "./step.js";

/** @typedef {import("./dom.js").Json} Json */

const PAGE = 50;
const ALL = 1e9;
const REFRESH_MILLIS = 1000;

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** A page that `show --html` wrote holds its run. */
const exported = JSON.parse(find("#exported").textContent ?? "null");
const view = { count: PAGE, shown: "", run: "", step: 0, steps: 0, turn: 0, request: { key: "", value: {} } };
const search = /** @type {HTMLInputElement} */ (element("input", { type: "search", id: "search", "aria-label": "Search", placeholder: "Search tasks, ids, folders and statuses ( / )", oninput: () => show() }));

/**
 * @param {string} path
 * @param {Json} [body]
 */
async function ask(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {Json} run
 * @param {string} id
 * @returns {Json | undefined}
 */
const within = (run, id) => (run.id === id ? run : run.children.map((/** @type {Json} */ child) => within(child, id)).find(Boolean));

/** @param {string} id @param {number} count */
const loadRun = async (id, count) => (exported ? within(exported.run, id) : ask(`runs/${encodeURIComponent(id)}?count=${count}`));

/** @param {Json} run @param {number} step */
async function loadRequest(run, step) {
  // An earlier step never changes, and the latest does only while its calls finish.
  const key = JSON.stringify([run.id, step, step === run.steps && run.updated]);
  if (view.request.key !== key) {
    const path = `runs/${encodeURIComponent(run.id)}/steps/${step}`;
    const value = exported ? requestOf(exported.steps[run.id], step) : { ...(await ask(path)), messages: () => ask(`${path}/messages`) };
    view.request = { key, value };
  }
  return view.request.value;
}

/**
 * Draws again only if something has changed, and keeps the focus where it was.
 * @param {number} turn
 * @param {unknown} data
 * @param {() => any[]} content
 */
function draw(turn, data, content) {
  const key = JSON.stringify([location.hash, data]);
  if (turn !== view.turn || key === view.shown) return false;
  const [focused, scrolled] = [document.activeElement?.id, document.querySelector(".steps")?.scrollTop];
  view.shown = key;
  find("main").replaceChildren(...content().filter(Boolean));
  document.querySelector(".steps")?.scrollTo(0, scrolled ?? ALL);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return true;
}

function more() {
  view.count *= 4;
  show();
}

/** @param {string} answer @param {Json} pending */
function answer(answer, { call, question }) {
  ask(`runs/${encodeURIComponent(view.run)}/answer`, { answer, call, question }).then(show, (error) => alert(error.message));
}

/** @param {number} turn @param {string} id @param {number} wanted */
async function showRun(turn, id, wanted) {
  let run = await loadRun(id, view.count);
  if (wanted && wanted <= run.steps - view.count) run = await loadRun(id, (view.count = run.steps - wanted + PAGE));
  Object.assign(view, { run: id, step: Math.min(wanted || run.steps, run.steps), steps: run.steps });
  const [selected, actions] = [view.step, { more, answer: exported ? null : answer }];
  document.title = `${run.title} · loopwright`;
  // The step comes second, because its request is folded from the whole run.
  const isDrawn = draw(turn, run, () => runPage(run, selected, element("div", { id: "step" }), actions));
  const step = isDrawn && stepsOf(run).steps.find((step) => step.number === selected);
  if (step) {
    const place = find("#step");
    place.replaceWith(stepView(step, await loadRequest(run, selected)));
  }
}

async function show() {
  const turn = ++view.turn;
  const [page, id, other] = location.hash.split("/").slice(1).map(decodeURIComponent);
  try {
    if (page === "run" || exported) {
      await showRun(turn, id ?? exported.run.id, Number(other ?? 0));
    } else if (page === "compare") {
      const runs = await Promise.all([id, other].map((id) => loadRun(id, ALL)));
      draw(turn, runs, () => comparison(runs));
    } else {
      const runs = await ask(`runs?count=${view.count}&search=${encodeURIComponent(search.value)}`);
      view.run = "";
      document.title = "loopwright";
      draw(turn, runs, () => [element("h1", {}, "Runs"), search, runsTable(runs), runs.length === view.count && element("button", { id: "more", onclick: more }, "Show more")]);
    }
    find("#problem").textContent = "";
  } catch (error) {
    find("#problem").textContent = error instanceof TypeError ? "The dashboard's server is not answering." : String(error);
  }
}

addEventListener("hashchange", () => {
  if (!location.hash.startsWith(`${addressOf(view.run)}/`)) view.count = PAGE;
  show();
});
addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = view.step + (Number(event.key === "j") - Number(event.key === "k"));
  if (view.run && step !== view.step && step >= 1 && step <= view.steps) location.hash = `${addressOf(view.run)}/${step}`;
  if (event.key === "/" && search.isConnected) {
    event.preventDefault();
    search.focus();
  }
});
find("#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

async function keepUpToDate() {
  await show();
  if (!exported) setTimeout(keepUpToDate, REFRESH_MILLIS);
}
keepUpToDate();
