// One step: what led up to it, the reply, its calls, what they changed, and the request that the model saw.

import { agentsOf, stepLink, titleOf } from "./agents.js";
import { hasASoughtTerm, output } from "./ansi.js";
import { callView } from "./call.js";
import { h } from "./dom.js";
import { fileCard } from "./file.js";
import { cost, count, dotted, duration, moment, percent, plural } from "./format.js";
import { markdown, wordsOf } from "./markdown.js";
import { requestFold } from "./request.js";
import { canRewind, rewindButtons } from "./rewind.js";
import { usePart } from "./source.js";
import { badges, copyButton, fold, icon, pictures } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const FILES_IN_A_STEP = 50;
const FINISHES = /** @type {Json} */ ({
  cut_off: "The reply ran out of room.",
  refused: "The model or a filter declined.",
});

/** @param {Json} run @param {Json} agent */
function agentBanner(run, agent) {
  const parent = agentsOf(run).find((other) => other.children.includes(agent)) ?? run;
  const origin = `step ${agent.step}${parent === run ? "" : ` of ${parent.name}`}`;
  return h(
    "p.line.banner",
    {},
    icon("agent"),
    h("b", {}, agent.name),
    badges(agent),
    h("span.name", {}, agent.title),
    h("a", { href: stepLink(run, parent.id, agent.step) }, `Started in ${origin}`),
  );
}

/** @param {Json} reply */
function replyFigures({ model, tokens, cost_usd, millis, window, at }) {
  const about = tokens.estimated ? "~" : "";
  const cached = tokens.cache_read ? ` (${percent(tokens.cache_read / tokens.input)} cached)` : "";
  const sizes = `${about}${count(tokens.input)} tokens in${cached}, ${about}${count(tokens.output)} out`;
  return h(
    "p.quiet",
    {},
    dotted(
      model,
      sizes,
      `${percent((tokens.input + tokens.output) / window)} of the window`,
      cost(cost_usd),
      duration(millis),
      moment(at),
    ),
  );
}

/** @param {Json} run @param {Json} agent @param {number} number @param {Json} line */
function stepChanges(run, agent, number, line) {
  const scope = { agent: agent.id, from: number, to: number };
  const hasChildren = line.calls.some((/** @type {Json} */ call) => call.children.length);
  const files = usePart(run, "changes", scope, hasChildren ? run.version : line.version).value?.files ?? [];
  return (
    files.length > 0 && [
      h("h2.section", { key: "changed" }, `${plural(files.length, "file")} changed in this step`),
      files
        .slice(0, FILES_IN_A_STEP)
        .map((/** @type {Json} */ file, /** @type {number} */ place) =>
          fileCard(run, scope, file, { isEager: place < 3 }),
        ),
      files.length > FILES_IN_A_STEP &&
        h(
          "p.notice",
          { key: "rest" },
          `The other ${count(files.length - FILES_IN_A_STEP)} are among the run's changes.`,
        ),
    ]
  );
}

/**
 * @param {Json} run @param {Json} agent @param {number} number
 * @param {Json} line The step's, in the outline.
 * @param {Json} step
 */
export function stepView(run, agent, number, line, { before, reply, calls, endings }) {
  const [tool, subject] = titleOf(line);
  const isMain = agent === run && reply;
  const noteView = (/** @type {Json} */ { kind, label, text, images, place }, /** @type {number} */ index) =>
    h(
      `section.card.note.${kind}`,
      { key: `note ${index}`, "data-anchor": `note:${index}` },
      h("h4", {}, label),
      output(`note:${index}`, text),
      pictures(images),
      place !== undefined && requestFold(run, agent.id, place, line.failures[0]?.end ?? line.version, `asked:${place}`),
    );
  const endingView = (/** @type {Json} */ { status, problem, text }, /** @type {number} */ index) =>
    (problem || text) &&
    h(
      `section.card.stop.${status}`,
      { key: `end ${index}`, "data-anchor": `end:${index}` },
      h("h2", {}, problem ? `The task stopped: ${problem}` : "The answer"),
      text && markdown(text),
    );
  const thought = wordsOf(reply?.thought);
  const said = reply && [
    thought &&
      fold(
        `thought:${number}`,
        h("span.name", {}, "Reasoning ", h("span.quiet", {}, thought.slice(0, 200))),
        () => markdown(reply.thought),
        hasASoughtTerm(thought),
      ),
    markdown(reply.text),
    [FINISHES[reply.finish], ...reply.repairs.map((/** @type {string} */ repair) => `Repaired: ${repair}`)].map(
      (text) => text && h("p.warning", {}, text),
    ),
  ];
  return h(
    "article.step",
    { key: `${agent.id} ${number}` },
    agent !== run && agentBanner(run, agent),
    h(
      "div.toolbar",
      {},
      h("h2.name", {}, `Step ${number}`, h("span.title", {}, ` ${tool} ${calls.length ? subject : ""}`)),
      isMain && rewindButtons(run, number),
      isMain &&
        canRewind(run) &&
        copyButton(`loopwright fork ${run.id} --at ${number}`, "Copy the command that forks the run here"),
    ),
    reply && replyFigures(reply),
    before.map(noteView),
    !reply &&
      h(
        "p.notice",
        { key: "no reply" },
        agent.status === "running" ? "Waiting for the model…" : "The model has not replied.",
      ),
    said?.flat().some(Boolean) && h("section.card.reply", { key: "reply", "data-anchor": "reply" }, said),
    calls.map((/** @type {Json} */ call, /** @type {number} */ place) => callView(run, agent, call, place)),
    calls.length > 0 && stepChanges(run, agent, number, line),
    endings.map(endingView),
    reply &&
      h(
        "section.card.request",
        { key: "request", "data-anchor": "request" },
        requestFold(run, agent.id, reply.place, reply.at, "request"),
      ),
  );
}
