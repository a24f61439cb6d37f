// A request: as the loop held it, and as it went on the wire.

import { isToggled, toggle } from "./address.js";
import { labelled } from "./ansi.js";
import { h, memo } from "./dom.js";
import { count, plural } from "./format.js";
import { exported, usePart } from "./source.js";
import { code } from "./syntax.js";
import { copyButton, fold, pictures, whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const MESSAGES_AT_FIRST = 100;
const LONGEST_COLOURED = 300_000;

/**
 * An export holds each request as what it adds to the one before.
 * @param {Json} run @param {string} agent @param {number} place @param {unknown} version
 * @returns {import("./source.js").Loaded}
 */
export function useRequest(run, agent, place, version) {
  const additions = exported?.requests[agent];
  if (!additions) return usePart(run, "request", { agent, place }, version);
  return memo(`request ${agent} ${place}`, [], () => {
    const value = { head: {}, kept: 0, messages: /** @type {Json[]} */ ([]) };
    for (const { head, kept, added } of additions.filter((/** @type {Json} */ addition) => addition.place <= place)) {
      value.messages.length = kept;
      added.forEach((/** @type {Json} */ message) => value.messages.push(message));
      Object.assign(value, { head: head ?? value.head, kept });
    }
    return { value };
  });
}

/** @param {Json} message @param {string} name */
function messageView(message, name) {
  if (message.role === "assistant") {
    const said = message.parts.map((/** @type {Json} */ part) =>
      part.type === "call" ? `${part.name} ${JSON.stringify(part.arguments)}` : part.text,
    );
    return labelled(name, "Assistant", said.filter(Boolean).join("\n"));
  }
  const result = (/** @type {Json} */ { tool, text, images }, /** @type {number} */ place) => [
    labelled(`${name}:${place}`, `Result of ${tool}`, text),
    pictures(images),
  ];
  return [message.results.map(result), labelled(name, "User", message.text), pictures(message.images)];
}

/** @param {Json} request @param {number} place */
function asMessages({ head, kept, messages }, place) {
  const some = (/** @type {number} */ from, /** @type {number} */ to) =>
    messages
      .slice(from, to)
      .map((/** @type {Json} */ message, /** @type {number} */ offset) =>
        messageView(message, `message:${place}:${from + offset}`),
      );
  const first = isToggled("request-all") ? 0 : Math.max(0, kept - MESSAGES_AT_FIRST);
  const tool = (/** @type {Json} */ { name, description, parameters }) =>
    labelled(`tool:${place}:${name}`, name, `${description}\n${JSON.stringify(parameters)}`);
  return [
    fold("request-system", "System prompt", () => h("pre.output", {}, head.system.replaceAll("\r\n", "\n"))),
    fold("request-tools", plural(head.tools.length, "tool"), () => head.tools.map(tool)),
    kept > 0 &&
      fold("request-kept", `${plural(kept, "message")} as in the request before`, () => [
        first > 0 && h("button.more", { onclick: () => toggle("request-all") }, `Show the first ${count(first)}`),
        some(first, kept),
      ]),
    h("div.fresh", {}, some(kept, messages.length)),
  ];
}

/** Only spaces are added, so numbers and escapes stay as they were sent. @param {string} body */
function indented(body) {
  let depth = 0;
  return body.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token.length > 1) return token;
    depth += Number("{[".includes(token)) - Number("}]".includes(token));
    const margin = `\n${"  ".repeat(depth)}`;
    return token === ":" ? ": " : "}]".includes(token) ? margin + token : token + margin;
  });
}

/** @param {Json} wire @param {number} place */
function asSent({ url, headers, body }, place) {
  const text = memo(`wire ${place}`, [body], () =>
    h("pre.output.body", {}, body.length > LONGEST_COLOURED ? indented(body) : code(indented(body), "json")),
  );
  return [
    h(
      "pre.output",
      {},
      [`POST ${url}`, ...headers.map((/** @type {string[]} */ header) => header.join(": "))].join("\n"),
    ),
    h(
      "div.line",
      {},
      h("small", {}, `${plural(new Blob([body]).size, "byte")}, built again from the journal and indented here`),
      copyButton(body, "Copy the exact body"),
    ),
    text,
  ];
}

/**
 * @param {Json} run @param {string} agent
 * @param {number} place That of the event that came of the request.
 * @param {unknown} version
 * @param {string} name What the address knows its fold by.
 */
export function requestFold(run, agent, place, version, name) {
  const isWire = isToggled("request-wire") && !exported;
  const choice = (/** @type {string} */ label, /** @type {boolean} */ wire) =>
    h(
      "button",
      { "aria-pressed": String(wire === isWire), onclick: () => wire === isWire || toggle("request-wire") },
      label,
    );
  return fold(name, "Request", () => [
    !exported && h("div.choice", {}, choice("Messages", false), choice("On the wire", true)),
    isWire
      ? whenLoaded(usePart(run, "wire", { agent, place }, version), (wire) => asSent(wire, place))
      : whenLoaded(useRequest(run, agent, place, version), (request) => asMessages(request, place)),
  ]);
}
