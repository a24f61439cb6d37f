// The address holds all of the user's place, so Back, a reload and a copied link bring it back.

import { redraw } from "./dom.js";

/** @typedef {import("./dom.js").Json} Json */

/** `path` is null if the address cannot be read. */
export const here = { path: /** @type {string[] | null} */ ([]), query: /** @type {Record<string, string>} */ ({}) };

/** Some browsers refuse storage to a page that was opened from a file. @param {string} name @param {string} [value] */
export function stored(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

/** @param {(string | number)[]} path @param {Json} [query] */
export function link(path, query = {}) {
  const given = Object.entries(/** @type {Json} */ ({ theme: here.query.theme, ...query })).filter(
    ([, value]) => value || value === 0,
  );
  return `#/${path.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function readAddress() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? ["", "", ""];
  const chosen = here.query.theme;
  here.query = Object.fromEntries(new URLSearchParams(query));
  // Back must not undo a change of theme, so the theme in the address counts only on the first visit to it.
  const theme = (history.state ? chosen : null) ?? here.query.theme ?? chosen ?? stored("theme") ?? "";
  try {
    here.path = path.split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    here.path = null;
  }
  amend({ theme: ["light", "dark"].includes(theme) && theme });
}

/** Changes the address with no new entry in the history. @param {Json} query */
export function writeAddress(query) {
  for (const [name, value] of Object.entries(query)) {
    if (value || value === 0) here.query[name] = String(value);
    else delete here.query[name];
  }
  try {
    if (here.path) history.replaceState({ isSeen: true }, "", link(here.path, here.query));
  } catch {
    // Safari allows only so many in a row. The next change writes this one too.
  }
}

/** Changes the address, and the page with it. @param {Json} query */
export function amend(query) {
  writeAddress(query);
  redraw();
}

/** @param {string} address @param {boolean} [replaces] It takes the place of the present one in the history. */
export function go(address, replaces) {
  history[replaces ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("popstate"));
}

/** A number in the address, unless it is none that could count anything. @param {string} name */
export const wholeNumber = (name) => (/^[1-9]\d{0,8}$/.test(here.query[name]) ? Number(here.query[name]) : undefined);

export const toggledFolds = () => here.query.open?.split(",") ?? [];

/** Whether the user has opened a fold, or closed one that starts open. @param {string} fold */
export const isToggled = (fold) => toggledFolds().includes(fold);

/** @param {string} fold */
export function toggle(fold) {
  const others = toggledFolds().filter((other) => other !== fold);
  amend({ open: (isToggled(fold) ? others : [...others, fold]).join(",") });
}

export function switchTheme() {
  const isDark = here.query.theme ? here.query.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = isDark ? "light" : "dark";
  stored("theme", theme);
  amend({ theme });
}
