// A run's agents and their steps: finding them, naming them and linking to them.

import { here, link, toggledFolds } from "./address.js";
import { h } from "./dom.js";
import { cost, dotted, plural } from "./format.js";
import { usePart } from "./source.js";
import { badges, icon } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

export const STEPS_ON_A_PAGE = 50;

/** The run itself, and then all its sub-agents. @param {Json} run @returns {Json[]} */
export const agentsOf = (run) => [run, ...run.children.flatMap(agentsOf)];

/** @param {Json} run @param {string | undefined} id */
export const agentNamed = (run, id) => agentsOf(run).find((agent) => agent.id === (id ?? run.id));

/** @param {Json} run @param {string} [tab] @param {Json} [query] */
export const tabLink = (run, tab, query) => link(["run", run.id, ...(tab ? [tab] : [])], { q: here.query.q, ...query });

/**
 * The link keeps the folds of the request and of the list of steps as they are.
 * @param {Json} run @param {string} agent @param {number} step @param {Json} [query]
 */
export function stepLink(run, agent, step, query) {
  const open =
    here.path?.[1] === run.id &&
    toggledFolds()
      .filter((fold) => /^(request|agent-)/.test(fold))
      .join(",");
  return tabLink(run, String(step), { agent: agent !== run.id && agent, open, ...query });
}

/** @param {Json} run @param {string} path @param {string} [offset] @param {Json} [query] */
export const fileLink = (run, path, offset = "0", query = {}) =>
  tabLink(run, undefined, { at: `file:${path}@${offset}`, ...query });

/** @param {Json} line A step's, in the outline. */
export const hasFailure = (line) =>
  line.failures.length > 0 || line.calls.some((/** @type {Json} */ call) => call.status && call.status !== "ok");

/**
 * What a step did: the tool, and its file or command.
 * @param {Json} line
 * @param {boolean} [isBrief] A file is named without its folder.
 * @returns {[string, string]}
 */
export function titleOf({ calls, reply, failures }, isBrief) {
  if (!reply) return failures.length ? ["failed request", failures.at(-1).text] : ["", "No reply"];
  if (calls.length === 0) return ["reply", reply.text.replace(/`|\*\*|^#+ /g, "")];
  const named = (/** @type {Json} */ { tool, subject }) =>
    `${tool === calls[0].tool ? "" : `${tool} `}${isBrief && tool.endsWith("_file") ? subject.split("/").at(-1) : subject}`;
  return [calls[0].tool, [...new Set(calls.map(named))].join(", ")];
}

/**
 * One page of an agent's steps. It is fetched again only if one of them has changed.
 * @param {Json} run @param {string} agent @param {Json[]} lines @param {number} page
 */
export function usePage(run, agent, lines, page) {
  const own = lines.slice(page * STEPS_ON_A_PAGE, (page + 1) * STEPS_ON_A_PAGE);
  const children = own.flatMap((line) => line.calls.flatMap((/** @type {Json} */ call) => call.children));
  return usePart(run, "steps", { agent, page }, `${own.map((line) => line.version)} ${children}`);
}

/** @param {Json} run @param {Json} agent */
export const agentCard = (run, agent) =>
  h(
    "a.subagent",
    { key: agent.id, href: stepLink(run, agent.id, 1) },
    h(
      "span.line",
      {},
      icon("agent"),
      h("b", {}, agent.name),
      badges(agent),
      h("small", {}, dotted(plural(agent.steps, "step"), plural(agent.tokens, "token"), cost(agent.cost_usd))),
    ),
    h("span", {}, agent.title),
    agent.problem && h("span.problem", {}, agent.problem),
  );
