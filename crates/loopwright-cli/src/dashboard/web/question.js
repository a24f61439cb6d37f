// The questions that wait. An answer names the one that was shown, and no click can be taken for another's.

import { afterDrawing, find, h, redraw } from "./dom.js";
import { exported, post } from "./source.js";
import { iconButton } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

/** A question takes no answer until it has been in sight for this long, and stays as long after one. */
const READING_MILLIS = 700;

const dock = {
  /** The question that is shown. @type {Json | undefined} */
  pending: undefined,
  run: "",
  isArmed: false,
  isSmall: false,
  /** How far its buttons are raised, to be clear of the pointer. */
  lift: 0,
  /** What the user answered to it. */
  verdict: "",
  /** The last answer that was taken, with its question. */
  receipt: "",
  isSending: false,
  error: "",
  /** Questions that were answered here, which a poll that is under way may still list. */
  answered: new Set(),
};
const pointer = { x: -1, y: -1, pressedAt: 0, armedAt: 0 };

export function watchPointer() {
  document.addEventListener("visibilitychange", presentAnew);
  for (const type of ["pointermove", "pointerdown"]) {
    const remember = (/** @type {any} */ { clientX, clientY }) =>
      Object.assign(pointer, { x: clientX, y: clientY }, type === "pointerdown" && { pressedAt: performance.now() });
    addEventListener(type, remember, { capture: true, passive: true });
  }
}

/** @param {Json | undefined} pending */
const questionKey = (pending) => pending && `${pending.run} ${pending.call} ${pending.question.action}`;

/** @param {Json | undefined} pending */
function present(pending) {
  Object.assign(dock, { pending, isArmed: false, isSmall: false, lift: 0, verdict: "", error: "" });
  setTimeout(() => {
    if (dock.pending !== pending) return;
    [dock.isArmed, pointer.armedAt] = [true, performance.now()];
    redraw();
  }, READING_MILLIS);
}

/** A question that comes back into sight may be under the pointer, so it is treated as new. */
function presentAnew() {
  if (dock.pending && dock.isArmed && !dock.verdict) present({ ...dock.pending });
  redraw();
}

function keepClearOfThePointer() {
  const box =
    dock.isArmed || dock.lift || dock.verdict ? undefined : find(".question .choices")?.getBoundingClientRect();
  if (box && pointer.x >= box.left && pointer.x <= box.right && pointer.y >= box.top && pointer.y <= box.bottom) {
    dock.lift = box.height + 8;
    redraw();
  }
}

/** @param {Json} pending @param {string} answer @param {string} verdict @param {string} words */
async function sendAnswer(pending, answer, verdict, words) {
  Object.assign(dock, { verdict, isSending: true, error: "" });
  redraw();
  const pause = new Promise((resolve) => setTimeout(resolve, READING_MILLIS));
  try {
    await post(pending.run, "answer", { call: pending.call, action: pending.question.action, answer, words });
    dock.answered.add(questionKey(pending));
    dock.receipt = `${verdict}: ${pending.question.action}`;
    await pause;
  } catch (error) {
    Object.assign(dock, { verdict: "", error: /** @type {Error} */ (error).message });
  }
  dock.isSending = false;
  redraw();
}

/** @param {Json} pending */
function choices(pending) {
  const { is_open, options = [], rules } = pending.question;
  const isOff = !dock.isArmed || Boolean(dock.verdict);
  const typed = () => /** @type {HTMLInputElement} */ (find("#words")).value;
  const button = (
    /** @type {string} */ label,
    /** @type {string} */ answer,
    /** @type {string} */ verdict,
    words = typed,
  ) => {
    // Not the second of a double click, nor one whose press began before the question could be read.
    const isDeliberate = (/** @type {MouseEvent} */ { detail }) =>
      detail === 0 || (detail === 1 && pointer.pressedAt > pointer.armedAt);
    const onclick = (/** @type {MouseEvent} */ event) =>
      isDeliberate(event) && !dock.verdict && sendAnswer(pending, answer, verdict, words());
    return h(answer === "yes" ? "button.primary" : "button", { onclick, disabled: isOff && "" }, label);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ { key, isComposing, repeat }) =>
    is_open &&
    key === "Enter" &&
    !isComposing &&
    !repeat &&
    !isOff &&
    typed().trim() &&
    sendAnswer(pending, "reply", "Answered", typed());
  const label = is_open ? "Your own answer" : "Why not, or what to do instead";
  const field = h("input", { id: "words", placeholder: label, "aria-label": label, autocomplete: "off", onkeydown });
  const buttons = is_open
    ? [
        options.map((/** @type {string} */ option) => button(option, "reply", "Answered", () => option)),
        field,
        button("Answer", "reply", "Answered"),
      ]
    : [
        button("Allow once", "yes", "Allowed"),
        rules && button(`Always allow ${rules.join(" and ")}`, "always", "Always allowed"),
        field,
        button("Deny", "no", "Denied"),
      ];
  return h("div.choices", {}, buttons);
}

/** @param {string} action */
function actionView(action) {
  const sign = (/** @type {string} */ line) =>
    (action.startsWith("change ") ? { "+": "added", "-": "removed" }[line[0]] : "") ?? "";
  return h(
    "pre.action",
    { tabindex: 0 },
    action.split("\n").map((line) => h(`div.${sign(line)}`, {}, line, "\n")),
  );
}

/** @param {Json} run */
export function questionDock(run) {
  const listed = run.waiting.map(questionKey);
  dock.answered.forEach((key) => listed.includes(key) || dock.answered.delete(key));
  const waiting = run.waiting.filter((/** @type {Json} */ pending) => !dock.answered.has(questionKey(pending)));
  const place = waiting.findIndex((/** @type {Json} */ pending) => questionKey(pending) === questionKey(dock.pending));
  const isHeld = dock.run === run.id && (dock.isSending || dock.error);
  if (place < 0 && !isHeld && (dock.pending || waiting.length)) present(waiting[0]);
  dock.run = run.id;
  const { pending, verdict, error, lift, isSmall } = dock;
  if (!pending) return null;
  afterDrawing(keepClearOfThePointer);

  const { action, reasons = [], is_open } = pending.question;
  const change = (/** @type {() => unknown} */ how) => () => {
    how();
    redraw();
  };
  const isOver = place < 0 && Boolean(error);
  return h(
    `aside.question.${isSmall ? "small" : ""}`,
    { key: questionKey(pending), role: "region", "aria-label": "Question", onmount: presentAnew },
    h(
      "div.line",
      {},
      h(
        "h2",
        { role: "status" },
        verdict || `${pending.asker ? `The sub-agent ${pending.asker}` : "The agent"} ${is_open ? "asks" : "wants to"}`,
      ),
      h(
        "small.spacer",
        {},
        pending.is_deferred
          ? "The conversation has gone on without it"
          : pending.is_live && "Also open where the run was started",
      ),
      waiting.length > 1 &&
        !verdict &&
        h(
          "button.text",
          { onclick: change(() => present(waiting[(place + 1) % waiting.length])) },
          `${place + 1} of ${waiting.length}: next`,
        ),
      iconButton(isSmall ? "up" : "down", isSmall ? "Show the question" : "Put the question aside", {
        onclick: change(() => (isSmall ? present({ ...pending }) : (dock.isSmall = true))),
      }),
    ),
    actionView(action),
    reasons.map((/** @type {string} */ why) => h("small", {}, `Asked because ${why}.`)),
    error &&
      h(
        "p.problem",
        { role: "alert" },
        error,
        isOver && h("button.text", { onclick: change(() => (dock.error = "")) }, "Dismiss"),
      ),
    !exported && !isOver && choices(pending),
    lift > 0 && h("small.receipt.name", { style: { height: `${lift}px` } }, dock.receipt),
  );
}
