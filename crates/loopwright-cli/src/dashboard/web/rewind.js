// Rewinding from the page: first what it would do, and only then the deed.

import { go, link } from "./address.js";
import { h, redraw } from "./dom.js";
import { plural } from "./format.js";
import { exported, post } from "./source.js";
import { dialog, icon, showDialog } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const MOST_NAMED = 200;

/** A sub-agent's run is rewound with its parent. @param {Json} run */
export const canRewind = (run) => !exported && !run.parent;

/** @param {Json} run @param {number | null} step Null undoes the latest rewind. @param {...import("./dom.js").Child} label */
export function rewindButton(run, step, ...label) {
  const title = run.status === "running" ? "Stop the run first" : false;
  return canRewind(run) && h("button", { onclick: () => askToRewind(run, step), disabled: title && "", title }, label);
}

/** @param {Json} run @param {number} step */
export const rewindButtons = (run, step) =>
  canRewind(run) &&
  h(
    "div.choice",
    {},
    rewindButton(run, step - 1, icon("rewind"), `Rewind to before step ${step}`),
    rewindButton(run, step, "after"),
  );

/** @param {Json} run @param {number | null} step */
function askToRewind(run, step) {
  const state = /** @type {{plan?: Json, done?: Json, error?: string, isBusy?: boolean}} */ ({});
  const ask = async (/** @type {"plan" | "done"} */ stage) => {
    state.isBusy = true;
    redraw();
    try {
      state[stage] = await post(run.id, "rewind", { step, agreed: state.plan });
      if (stage === "done") go(link(["run", run.id]));
    } catch (error) {
      state.error = /** @type {Error} */ (error).message;
    }
    state.isBusy = false;
    redraw();
  };
  const title =
    step === null ? "Undo the rewind" : step ? `Rewind to the end of step ${step}` : "Rewind to before the run";
  const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && ask("done");
  showDialog(() => {
    const { plan, done, error, isBusy } = state;
    const isAsking = !done && !error;
    return dialog(
      "Rewind",
      h("h2", {}, title),
      error
        ? h("p.problem", { role: "alert" }, error)
        : plan
          ? rewindAccount(done ?? plan, Boolean(done))
          : h("p.notice", {}, "Working out what it would do…"),
      h(
        "div.buttons",
        {},
        h("button", { onclick: () => showDialog(null), autofocus: "" }, isAsking ? "Cancel" : "Close"),
        isAsking && h("button.primary", { onclick, disabled: isBusy && "" }, step === null ? "Undo" : "Rewind"),
      ),
    );
  });
  ask("plan");
}

/** @param {Json} account @param {boolean} isDone */
function rewindAccount({ steps, steps_before, restored, removed, uncertain, conflicts, gaps }, isDone) {
  const item = (/** @type {string} */ path) =>
    h("li", {}, h("code", {}, path), uncertain.includes(path) && h("small", {}, " may be someone else's work"));
  const group = (/** @type {string} */ label, /** @type {string[]} */ paths) =>
    paths.length > 0 && [h("h3", {}, `${label} (${paths.length})`), h("ul", {}, paths.slice(0, MOST_NAMED).map(item))];
  return h(
    "div.account",
    {},
    h(
      "p",
      {},
      isDone
        ? `The run now has ${plural(steps, "step")}.`
        : `The run would go from ${plural(steps_before, "step")} to ${steps}. All that is replaced is saved first.`,
    ),
    restored.length + removed.length === 0 && h("p", {}, isDone ? "No file was changed." : "No file would change."),
    group(isDone ? "Restored" : "To restore", restored),
    group(isDone ? "Removed" : "To remove", removed),
    group("Not put back", conflicts),
    gaps.map((/** @type {string} */ gap) => h("p.warning", {}, gap)),
  );
}
