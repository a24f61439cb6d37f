// Where the data comes from: the server, or the page itself if `show --html` wrote it.

import { find, redraw } from "./dom.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {{value?: any, error?: string, text?: string, version?: unknown, isLoading?: boolean, used?: number}} Loaded */

const POLL_MILLIS = 700;
const POLLS_KEPT = 200;

/** @type {Json | null} */
export const exported = JSON.parse(find("#exported")?.textContent ?? "null");
/** `polls` is the version of what may change at any time. */
export const server = { polls: 0, isAway: false };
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
  if (entry.version !== version && !entry.isLoading) load(path, entry, version);
  return entry;
}

/** @param {string} path @param {Loaded} entry @param {unknown} version */
async function load(path, entry, version) {
  entry.isLoading = true;
  const [wasAway, response] = [server.isAway, await fetch(path).catch(() => null)];
  const text = await response?.text().catch(() => undefined);
  entry.isLoading = false;
  server.isAway = text === undefined;
  const isNew = text !== undefined && text !== entry.text;
  if (isNew)
    Object.assign(entry, {
      text,
      value: response?.ok ? JSON.parse(text) : undefined,
      error: response?.ok ? undefined : text,
    });
  if (text !== undefined) entry.version = version;
  // What failed is tried again at the next poll, not at once.
  if (isNew || wasAway !== server.isAway) redraw();
}

/** @param {Json} run @param {string} resource @param {Json} [part] @param {unknown} [version] */
export const usePart = (run, resource, part, version = run.version) => use(pathOf(run.id, resource, part), version);

/** @param {string} id */
export const useRun = (id) => use(pathOf(id), server.polls);

/** @param {string} run @param {string} action @param {Json} body */
export async function post(run, action, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(pathOf(run, action), request).catch(() => {
    throw new Error("The dashboard's server is not answering.");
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
