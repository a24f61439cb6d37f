// One step: what the model saw, what it replied, and what came of it.

import { badge, cost, count, duration, element, titleOf } from "./dom.js";
import { noteOf, wordsOf } from "./fold.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./fold.js").Step} Step */

/**
 * @param {string} label
 * @param {string} text
 * @param {string} [kind]
 */
export function block(label, text, kind = "") {
  return text ? element(`div.block.${kind}`, {}, element("h4", {}, label), element("pre", { tabindex: 0 }, text)) : null;
}

/** @param {Json[]} events */
export const notes = (events) => events.map((event) => block(...(noteOf(event) ?? ["", ""]), event.type));

/** @param {Json[] | undefined} images */
const pictures = (images) =>
  (images ?? []).map((image) => element("img", { src: `data:${image.media_type};base64,${image.data}`, alt: "An image" }));

/** @param {Json} change */
function diff({ path, diff }) {
  const kinds = /** @type {Json} */ ({ "+": "added", "-": "removed", "@": "hunk" });
  const lines = diff.trimEnd().split("\n").map((/** @type {string} */ line) => element(`span.${kinds[line[0]] ?? ""}`, {}, line));
  return element("div.block", {}, element("h4", {}, path), diff && element("pre.diff", { tabindex: 0 }, lines));
}

/**
 * @param {Step} step
 * @param {Json} diffs By call.
 */
export function reply({ reply, calls, before }, diffs) {
  const call = (/** @type {Json} */ call) =>
    element(
      "div.call",
      {},
      element("h3", {}, badge(call.result?.status ?? "open"), element("code", {}, titleOf(call)), call.end && element("small", {}, duration(call.end - call.start))),
      call.requested && block("The model's arguments, which a hook changed", JSON.stringify(call.requested, null, 2)),
      block("Arguments", JSON.stringify(call.arguments, null, 2)),
      block("Result", call.result?.text),
      pictures(call.result?.images),
      (diffs[call.id] ?? []).map(diff),
    );
  return [
    ...notes(before),
    block("Thought", wordsOf(reply.parts, "thought"), "thought"),
    block("Reply", wordsOf(reply.parts, "text"), "prose"),
    block("Repairs", (reply.repairs ?? []).join("\n"), "model_failed"),
    ...calls.map(call),
  ];
}

/** @param {Json} message */
function turn(message) {
  if (message.role === "assistant") {
    const said = message.parts.map((/** @type {Json} */ part) => (part.type === "call" ? `${part.name} ${JSON.stringify(part.arguments)}` : part.text));
    return [block("Assistant", said.filter(Boolean).join("\n"))];
  }
  const results = message.results.flatMap((/** @type {Json} */ result) => [block(`Result of ${result.tool}`, result.text), ...pictures(result.images)]);
  return [...results, block("User", message.text), ...pictures(message.images)];
}

/**
 * It is fetched and drawn only while it is open, because it can be very long.
 * @param {string} label
 * @param {() => Promise<(Element | null)[]>} content
 */
function folded(label, content) {
  const inside = element("div", {});
  const details = element("details", {}, element("summary", {}, label), inside);
  details.addEventListener("toggle", async () => {
    const nodes = details.hasAttribute("open") ? await content().catch((error) => [block("It could not be loaded", error.message, "model_failed")]) : [];
    inside.replaceChildren(...nodes.filter((node) => node !== null));
  });
  return details;
}

/**
 * @param {Step} step
 * @param {Json} request
 */
export function stepView(step, { head, isNewHead, kept, added, messages, diffs }) {
  const { model, tokens, cost_usd, millis } = step.reply;
  const figures = `${model} · ${count(tokens.input)} tokens in (${count(tokens.cache_read ?? 0)} cached), ${count(tokens.output)} out · cost ${cost(cost_usd)} · ${duration(millis)}`;
  const changed = isNewHead ? " (new)" : "";
  return element(
    "section.card.step",
    {},
    element("h2", {}, `Step ${step.number}`),
    element("small", {}, figures),
    reply(step, diffs),
    element("h2.request", {}, "The request that the model saw"),
    folded(`System prompt${changed}`, async () => [block("System", head.system)]),
    folded(`${head.tools.length} tools${changed}`, async () => head.tools.map((/** @type {Json} */ tool) => block(tool.name, `${tool.description}\n${JSON.stringify(tool.parameters)}`))),
    kept > 0 && folded(`${count(kept)} ${kept === 1 ? "message" : "messages"} as in the step before`, async () => (await messages()).slice(0, kept).flatMap(turn)),
    element("div.new", {}, element("small", {}, "New since the step before"), added.flatMap(turn)),
  );
}
