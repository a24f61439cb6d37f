// From a run's events to its steps.

/** @typedef {import("./dom.js").Json} Json */

/**
 * @typedef {object} Step
 * @property {number} number
 * @property {Json} reply
 * @property {Json[]} before What happened since the step before: tasks, retries and notes.
 * @property {Json[]} calls Each with its start, end and result.
 */

/**
 * The steps, and what has happened since the last one.
 * @param {Json} run
 */
export function stepsOf(run) {
  /** @type {Step[]} */
  const steps = [];
  /** @type {Json[]} */
  let before = [];
  const first = run.steps - run.records.filter((/** @type {Json} */ event) => event.type === "model_replied").length;
  for (const event of run.records) {
    if (event.type === "model_replied") {
      steps.push({ number: first + steps.length + 1, reply: event, before, calls: run.calls[steps.length] });
      before = [];
    } else if (noteOf(event)) {
      before.push(event);
    }
  }
  return { steps, after: before };
}

/**
 * An event between steps as a label and its text, if it is worth showing.
 * @param {Json} event
 * @returns {[string, string] | undefined}
 */
export function noteOf(event) {
  if (event.type === "task_started") return ["Task", event.text];
  if (event.type === "model_failed") return [`Failed attempt on ${event.model}`, event.message];
  if (event.type === "summarized") return ["Summary", event.summary ?? "It was of no use."];
  if (event.verdict === "say") return [`Told the model: ${event.about}`, event.text];
  if (event.verdict === "compact") return ["Compaction", "The conversation was shortened."];
  return undefined;
}

/**
 * @param {Json[]} parts
 * @param {"text" | "thought"} type
 */
export const wordsOf = (parts, type) => parts.map((part) => (part.type === type ? part.text : "")).join("");

/**
 * The whole request of a step, from a list in which each adds to the one before.
 * @param {Json[]} additions
 * @param {number} step
 */
export function requestOf(additions, step) {
  const messages = /** @type {Json[]} */ ([]);
  const request = { head: {}, messages: async () => messages };
  for (const { head, kept, added, diffs } of additions.slice(0, step)) {
    messages.length = kept;
    messages.push(...added);
    Object.assign(request, { head: head ?? request.head, isNewHead: Boolean(head), kept, added, diffs });
  }
  return request;
}
