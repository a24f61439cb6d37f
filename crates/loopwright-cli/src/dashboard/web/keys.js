// The keyboard. No key answers a question.

import { go, here, link } from "./address.js";
import { hasFailure, tabLink } from "./agents.js";
import { find, findAll } from "./dom.js";
import { askWhereTo } from "./jump.js";
import { lastPlaceIn, tabOf } from "./run.js";
import { partAtTheTop } from "./scroll.js";
import { moveToHit } from "./search.js";
import { useRun } from "./source.js";
import { moveToStep } from "./steps.js";
import { modal, showKeys } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

/** The file that the address names comes first, because the last files cannot scroll to the top. */
function currentFile() {
  return (
    findAll("main .file").find((file) => here.query.at === `${file.dataset.anchor}@0`) ?? partAtTheTop("main .file")
  );
}

/** @param {number} direction */
function moveToFile(direction) {
  const [files, current] = [findAll("main .file"), currentFile()];
  const next = files[(current ? files.indexOf(current) : -1) + direction];
  go(
    link(here.path ?? [], { ...here.query, at: next ? `${next.dataset.anchor}@0` : direction > 0 && here.query.at }),
    true,
  );
}

/** @param {number} direction */
function moveToRun(direction) {
  const links = findAll("td.about a");
  links[links.findIndex((link) => link === document.activeElement) + direction]?.focus();
}

/** @param {Json} run @param {string} key @returns {Record<string, () => unknown>} */
function keysOfARun(run, key) {
  const move = (/** @type {number} */ direction) =>
    tabOf(here.path?.[2]) === "changes" ? moveToFile(direction) : moveToStep(run, direction);
  return {
    j: () => move(1),
    k: () => move(-1),
    g: () => askWhereTo(run, ""),
    G: () => go(tabLink(run, "last")),
    e: () => moveToStep(run, 1, hasFailure),
    n: () => moveToHit(run, 1),
    N: () => moveToHit(run, -1),
    c: () => go(lastPlaceIn(run, "changes")),
    s: () => go(lastPlaceIn(run, "steps")),
    t: () => go(lastPlaceIn(run, "timeline")),
    v: () =>
      /** @type {HTMLElement | null | undefined} */ (
        (currentFile() ?? find("main .file"))?.querySelector(".viewed input")
      )?.click(),
    ...(/^[1-9]$/.test(key) && { [key]: () => askWhereTo(run, key) }),
  };
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || modal.describe) return;
  const target = /** @type {HTMLElement} */ (event.target);
  if (target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key !== "Escape") return;
    event.preventDefault();
    return target.blur();
  }
  const run = here.path?.[0] === "run" && here.path[1] && useRun(here.path[1]).value;
  /** @type {Record<string, () => unknown>} */
  const keys = {
    "/": () => find("#q")?.focus(),
    "?": showKeys,
    ...(run ? keysOfARun(run, event.key) : { j: () => moveToRun(1), k: () => moveToRun(-1) }),
  };
  if (Object.hasOwn(keys, event.key)) {
    event.preventDefault();
    keys[event.key]();
  }
}
