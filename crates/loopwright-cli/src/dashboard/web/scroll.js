// Keeping the scroll in the address, as a distance from a named part of the page, which may load only later.

import { here, writeAddress } from "./address.js";
import { find, findAll } from "./dom.js";

const SETTLE_MILLIS = 100;

/** `wanted` is held to until the user scrolls, because what loads above it would push it away. */
const scrolling = { wanted: /** @type {string | null} */ (null), reached: 0, timer: 0 };

/** The first line that the header does not cover. */
export const topEdge = () => Math.max(0, find("header.top")?.getBoundingClientRect().bottom ?? 0);

/** @param {string} name */
const anchored = (name) => findAll("[data-anchor]").find((part) => part.dataset.anchor === name);

/** @returns {Range[]} */
const matchRanges = () => [.../** @type {any} */ (CSS.highlights?.get("match") ?? [])];

/** Where the page must scroll to, or undefined while that part is not there. @param {string} wanted */
function distanceTo(wanted) {
  const [, name, offset] = /^(.*)@(-?\d+|match)$/s.exec(wanted) ?? ["", "", "0"];
  const part = anchored(name);
  if (!name) return Number(offset);
  if (!part) return undefined;
  const match = offset === "match" && matchRanges().find((range) => part.contains(range.startContainer));
  const top = match ? match.getBoundingClientRect().top - innerHeight / 4 : part.getBoundingClientRect().top;
  const header = find("header.top");
  const covered = header && getComputedStyle(header).position === "sticky" ? header.offsetHeight : 0;
  return scrollY + top - covered + (Number(offset) || 0);
}

export function holdScroll() {
  const distance = scrolling.wanted === null ? undefined : distanceTo(scrolling.wanted);
  if (distance !== undefined && Math.abs(distance - scrollY) >= 1) scrollTo(0, distance);
  scrolling.reached = scrollY;
  // The part that the address names can go with no scroll, as when a file is renamed.
  if (scrolling.wanted === null && here.query.at && distanceTo(here.query.at) === undefined) saveScroll();
}

/** The address has changed, and says where to be. */
export function restoreScroll() {
  clearTimeout(scrolling.timer);
  Object.assign(scrolling, { wanted: here.query.at ?? "@0", timer: 0 });
}

/** The part of the page that is being read. @param {string} selector */
export const partAtTheTop = (selector) =>
  findAll(selector).findLast((part) => part.getBoundingClientRect().top <= topEdge() + 16);

function saveScroll() {
  clearTimeout(scrolling.timer);
  scrolling.timer = 0;
  const part = partAtTheTop("[data-anchor]");
  const offset = Math.round(part ? topEdge() - part.getBoundingClientRect().top : scrollY);
  const at = scrolling.wanted === null ? scrollY > 0 && `${part?.dataset.anchor ?? ""}@${offset}` : here.query.at;
  writeAddress({ at, side: Math.round(find(".side")?.scrollTop ?? 0) || false });
}

export function watchScroll() {
  history.scrollRestoration = "manual";
  const onScroll = (/** @type {Event} */ event) => {
    if (event.target === document && Math.abs(scrollY - scrolling.reached) > 1) scrolling.wanted = null;
    clearTimeout(scrolling.timer);
    scrolling.timer = setTimeout(saveScroll, SETTLE_MILLIS);
  };
  addEventListener("scroll", onScroll, { capture: true, passive: true });
  // A click or a key can lead away from the page before the scroll has settled.
  const beforeAction = () => {
    if (scrolling.timer) saveScroll();
    scrolling.wanted = null;
  };
  for (const action of ["click", "keydown"]) addEventListener(action, beforeAction, { capture: true });
}
