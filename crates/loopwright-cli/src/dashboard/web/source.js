// Where the data comes from: the server, or the page itself if `show --html` wrote it.

import { find, memo, redraw } from "./dom.js";

/** @typedef {import("./dom.js").Json} Json */
/**
 * @typedef {object} Loaded
 * @property {any} [value]
 * @property {string} [error] Why there is no value.
 * @property {string} [trouble] Why the value could not be brought up to date.
 * @property {string} [text] The reply that gave the value or the error.
 * @property {unknown} [version]
 * @property {boolean} [isLoading]
 * @property {number} [asked] The poll at which it was last fetched.
 * @property {number} [used] The poll at which it was last drawn.
 */

const POLL_MILLIS = 700;
const POLLS_KEPT = 200;
const POLLS_OF_PATIENCE = 10;
const NOT_ANSWERING = "The dashboard's server is not answering";

/** @type {Json | null} */
export const exported = JSON.parse(find("#exported")?.textContent ?? "null");
/** `polls` is the version of what may change at any time. */
export const server = { polls: 0 };
/** @type {Map<string, Loaded>} */
const loaded = new Map();

/** @param {string} run @param {string} [resource] @param {Json} [part] */
export function pathOf(run, resource, part = {}) {
  const given = Object.entries(part).filter(([, value]) => value !== undefined && value !== null);
  const query = given.length ? `?${new URLSearchParams(given.sort())}` : "";
  return `runs/${encodeURIComponent(run)}${resource ? `/${resource}` : ""}${query}`;
}

if (exported) {
  loaded.set(pathOf(exported.run.id), { value: exported.run });
  for (const [resource, part, value] of exported.answers)
    loaded.set(pathOf(exported.run.id, resource, part), { value });
}

/**
 * What is known of `path`. If that is not of this `version` it is fetched, and the old value stands meanwhile.
 * @param {string} path
 * @param {unknown} version
 * @returns {Loaded}
 */
export function use(path, version) {
  if (exported) return loaded.get(path) ?? { error: "This export does not hold that." };
  const entry = loaded.get(path) ?? {};
  loaded.set(path, Object.assign(entry, { used: server.polls }));
  // What failed is tried again at the next poll, not at once.
  const hasJustFailed = entry.trouble && entry.asked === server.polls;
  if (entry.version !== version && !entry.isLoading && !hasJustFailed) load(path, entry, version);
  return entry;
}

/** @param {string} path @param {Loaded} entry @param {unknown} version */
async function load(path, entry, version) {
  Object.assign(entry, { isLoading: true, asked: server.polls });
  const response = await fetch(path).catch(() => null);
  const text = await response?.text().catch(() => undefined);
  const before = { ...entry };
  Object.assign(entry, { isLoading: false, trouble: undefined });
  if (!response || text === undefined) entry.trouble = NOT_ANSWERING;
  // A journal that is away for a while must not close what the user is reading.
  else if (response.status >= 500 && entry.value !== undefined) entry.trouble = text;
  else if (text === entry.text) entry.version = version;
  else if (response.ok) Object.assign(entry, { version, text, value: JSON.parse(text), error: undefined });
  else Object.assign(entry, { version, text, value: undefined, error: text });
  if (entry.text !== before.text || entry.trouble !== before.trouble) redraw();
}

/**
 * While `wanted` loads, what was drawn in its place stays, though that came from another path.
 * @param {string} place @param {Loaded} wanted
 */
export function orTheLast(place, wanted) {
  const last = memo(place, [], () => ({ shown: wanted }));
  if (wanted.value !== undefined || wanted.error) last.shown = wanted;
  return last.shown;
}

/** Why what the page shows may be out of date. */
export function whyStale() {
  const shown = [...loaded.values()].filter(({ used }) => used === server.polls);
  const isOverdue = (/** @type {Loaded} */ { isLoading, value, asked = 0 }) =>
    isLoading && value !== undefined && server.polls - asked > POLLS_OF_PATIENCE;
  return shown.find(({ trouble }) => trouble)?.trouble ?? (shown.some(isOverdue) && NOT_ANSWERING);
}

/** @param {Json} run @param {string} resource @param {Json} [part] @param {unknown} [version] */
export const usePart = (run, resource, part, version = run.version) => use(pathOf(run.id, resource, part), version);

/** In a path, the browser would take `.` and `..` for folders. @param {string} id @returns {Loaded} */
export const useRun = (id) =>
  /^\.\.?$/.test(id) ? { error: `there is no run named "${id}"` } : use(pathOf(id), server.polls);

/** @param {string} run @param {string} action @param {Json} body */
export async function post(run, action, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(pathOf(run, action), request).catch(() => {
    throw new Error(`${NOT_ANSWERING}.`);
  });
  poll();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function poll() {
  server.polls += 1;
  for (const [path, { used }] of loaded) {
    if ((used ?? 0) < server.polls - POLLS_KEPT) loaded.delete(path);
  }
  redraw();
}

export function keepUpToDate() {
  if (!exported) setInterval(poll, POLL_MILLIS);
}
