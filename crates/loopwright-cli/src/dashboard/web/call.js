// One tool call: what was asked for, who allowed it, and what came of it.

import { agentCard, agentNamed } from "./agents.js";
import { hasASoughtTerm, labelled, output } from "./ansi.js";
import { h } from "./dom.js";
import { duration, shortName } from "./format.js";
import { markdown } from "./markdown.js";
import { code } from "./syntax.js";
import { badge, copyButton, fold, icon, pictures } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const LONGEST_INLINE = 60;

/** @param {unknown} value */
export const argumentText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** @param {Json} call @param {string} name */
function argumentsView(call, name) {
  const command = typeof call.arguments.command === "string" ? call.arguments.command : undefined;
  const given = Object.entries(call.arguments).map(([key, value]) => [key, argumentText(value)]);
  const all = given.filter(([, text]) => text !== call.subject && text !== command);
  const isShort = (/** @type {string[]} */ [, text]) => text.length <= LONGEST_INLINE && !text.includes("\n");
  const inline = (/** @type {string[]} */ [key, text]) => h("div", {}, h("dt", {}, key), h("dd", {}, text));
  const block = (/** @type {string[]} */ [key, text]) => labelled(`${name}:${shortName(key)}`, key, text);
  return [
    command !== undefined && h("div.command.shell", {}, h("code", {}, code(command, "sh")), copyButton(command)),
    all.some(isShort) && h("dl.arguments", {}, all.filter(isShort).map(inline)),
    all.filter((argument) => !isShort(argument)).map(block),
    call.requested &&
      fold(`${name}:requested`, "The model's own arguments, which a hook or the user changed", () =>
        output(`${name}:own`, argumentText(call.requested)),
      ),
  ];
}

/** The step's diff shows an edit best, so all but the remarks of its result are folded. @param {Json} call @param {string} name */
function editView(call, name) {
  const { text } = call.result;
  const remarks = text.split("\n").filter((/** @type {string} */ line) => !/^\s*(\d|\W*$)/.test(line));
  const isSought = hasASoughtTerm([text, ...Object.values(call.arguments)].join("\n"));
  return fold(
    `${name}:edit`,
    remarks.join(" ") || "Details",
    () => [argumentsView(call, name), output(name, text)],
    isSought,
  );
}

/** @param {Json} call */
function approvalView({ question, receipt, result }) {
  if (!question) return null;
  const reasons = (question.reasons ?? []).map((/** @type {string} */ why) => ` Asked because ${why}.`);
  const verb = question.is_open ? "Answered" : result?.status === "denied" ? "Declined" : "Approved";
  return h(
    "small",
    {},
    receipt
      ? `${verb}${receipt.by ? ` by ${receipt.by}` : ""}.`
      : result
        ? "Its question was never answered."
        : "It waits for an answer.",
    reasons,
  );
}

/** @param {Json} run @param {Json} agent @param {Json} call @param {number} place */
export function callView(run, agent, call, place) {
  const [name, { result }] = [`call:${shortName(call.id)}`, call];
  const status =
    result?.status ??
    (call.question && !call.receipt ? "waiting" : agent.status === "running" ? "running" : "unfinished");
  const children = call.children.map((/** @type {string} */ id) => agentNamed(run, id)).filter(Boolean);
  // An edit that was asked about is not folded, since the user may be reading it when its result comes.
  const isAnEdit = ["edit_file", "write_file"].includes(call.tool) && status === "ok" && !call.question;
  return h(
    "section.card.call",
    { key: call.id, "data-anchor": `call:${place}` },
    h(
      "header",
      {},
      status === "ok" ? h("span.passed", { title: "ok" }, icon("ok")) : badge(status),
      h("b", {}, call.tool),
      h("code", { title: call.subject }, typeof call.arguments.command !== "string" && call.subject),
      call.millis !== null && h("small", {}, duration(call.millis)),
    ),
    h(
      "div.content",
      {},
      isAnEdit ? editView(call, name) : argumentsView(call, name),
      approvalView(call),
      children.map((/** @type {Json} */ child) => agentCard(run, child)),
      result && !isAnEdit && (call.answer ? markdown(call.answer) : output(name, call.coloured ?? result.text)),
      pictures(result?.images),
      (call.warnings ?? []).map((/** @type {string} */ warning) => h("p.warning", {}, warning)),
    ),
  );
}
