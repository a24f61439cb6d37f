// Going to any step or file, by its number or a few words.

import { go, here } from "./address.js";
import { agentNamed, fileLink, stepLink, titleOf } from "./agents.js";
import { h, redraw } from "./dom.js";
import { matcher } from "./format.js";
import { usePart, useRun } from "./source.js";
import { rowsOf } from "./steps.js";
import { dialog, showDialog } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const MOST_TARGETS = 12;

/** @param {Json} run @param {string} typed */
function targetsFor(run, typed) {
  const [outline, fits] = [usePart(run, "outline").value ?? {}, matcher(typed)];
  const target = (/** @type {string} */ agent, /** @type {number} */ step) => ({
    label: agent === run.id ? `step ${step}` : `${agentNamed(run, agent)?.name} · ${step}`,
    title: outline[agent]?.[step - 1] ? titleOf(outline[agent][step - 1]).join(" ") : "",
    address: () => stepLink(run, agent, step),
  });
  if (/^\d+$/.test(typed))
    return [...new Set([run.id, here.query.agent ?? run.id])].map((agent) => target(agent, Number(typed)));
  const files = /** @type {Json[]} */ (usePart(run, "changes").value?.files ?? []);
  return [
    ...files.map(({ path }) => ({ label: "file", title: path, address: () => fileLink(run, path) })),
    ...rowsOf(outline, run.id, 0, true).flatMap(({ agent, step }) => (step ? [target(agent, step)] : [])),
  ].filter(({ label, title }) => fits(`${label} ${title}`));
}

/** @param {Json} known @param {string} typed */
export function askWhereTo(known, typed) {
  let chosen = 0;
  showDialog(() => {
    const targets = targetsFor(useRun(known.id).value ?? known, typed.trim()).slice(0, MOST_TARGETS);
    const oninput = (/** @type {any} */ event) => {
      [typed, chosen] = [event.target.value, 0];
      redraw();
    };
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const direction = Number(event.key === "ArrowDown") - Number(event.key === "ArrowUp");
      if (event.isComposing || !targets.length || (!direction && event.key !== "Enter")) return;
      event.preventDefault();
      chosen = (chosen + direction + targets.length) % targets.length;
      if (direction) return redraw();
      showDialog(null);
      go(targets[chosen].address());
    };
    const row = (/** @type {Json} */ { label, title, address }, /** @type {number} */ place) =>
      h(
        "a.name",
        { href: address(), "aria-current": place === chosen && "true", onclick: () => showDialog(null) },
        h("b", {}, label),
        ` ${title}`,
      );
    const label = "A step's number, or words of a step or a file";
    return dialog(
      "Go to",
      h("input", {
        value: typed,
        placeholder: label,
        "aria-label": label,
        autofocus: "",
        autocomplete: "off",
        oninput,
        onkeydown,
      }),
      h("nav.targets", {}, targets.length ? targets.map(row) : h("p.notice", {}, "Nothing matches.")),
    );
  });
}
