// The reviewer's notes on lines. They stay in this browser, and together make the next prompt.

import { stored } from "./address.js";
import { h, memo, redraw } from "./dom.js";
import { plural } from "./format.js";
import { commandLine, copyButton, dialog, iconButton, showDialog } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./diff.js").Line} Line */
/** @typedef {{path: string, key: string, where: string, quote: string, text: string}} Note */

/** The note that was just begun, which gets the focus. */
const begun = { path: "", key: "" };

/** @param {Json} run @returns {Note[]} */
export const notesOf = (run) =>
  memo(`notes ${run.id}`, [stored(`notes ${run.id}`)], () => JSON.parse(stored(`notes ${run.id}`) ?? "[]"));

/** @param {Json} run @param {Note[]} notes */
function saveNotes(run, notes) {
  stored(`notes ${run.id}`, JSON.stringify(notes));
  redraw();
}

/** @param {Json} run @param {string} path @param {Line} line */
export function beginNote(run, path, { key, sign, text, ...at }) {
  if (notesOf(run).some((note) => note.path === path && note.key === key)) return;
  Object.assign(begun, { path, key });
  const where = sign === "-" ? `${path}, the removed line ${at.old}` : `${path}:${at.new}`;
  saveNotes(run, [...notesOf(run), { path, key, where, quote: text.trim(), text: "" }]);
}

/** @param {Json} run @param {Note} note */
export function noteField(run, { path, key, where, text }) {
  const isIt = (/** @type {{path: string, key: string}} */ other) => other.path === path && other.key === key;
  const remove = () =>
    saveNotes(
      run,
      notesOf(run).filter((note) => !isIt(note)),
    );
  const oninput = (/** @type {any} */ { target }) =>
    saveNotes(
      run,
      notesOf(run).map((note) => (isIt(note) ? { ...note, text: target.value } : note)),
    );
  const onmount = (/** @type {HTMLElement} */ field) => {
    if (isIt(begun)) field.focus();
    begun.key = isIt(begun) ? "" : begun.key;
  };
  const field = h("textarea", {
    value: text,
    placeholder: "What should change here?",
    "aria-label": `Note on ${where}`,
    oninput,
    onmount,
  });
  return h(
    "div.line-note",
    { key: `note ${key}` },
    field,
    iconButton("failed", "Remove the note", { onclick: remove }),
  );
}

/** @param {Json} run */
export function notesButton(run) {
  const notes = notesOf(run).filter((note) => note.text.trim());
  const show = () => {
    const items = notes.map(({ where, quote, text }) => `${where}\n> ${quote}\n${text.trim()}`);
    const prompt = ["I have reviewed your changes. Deal with each of these notes.", ...items].join("\n\n");
    const clear = () => {
      saveNotes(run, []);
      showDialog(null);
    };
    showDialog(() =>
      dialog(
        "Notes",
        h("div.line", {}, h("h2.spacer", {}, "Your notes, as a prompt"), copyButton(prompt, "Copy the prompt")),
        h("pre.output", {}, prompt),
        h("small", {}, "Paste it into the run's chat, or into this command and end with Ctrl-D:"),
        commandLine(`loopwright resume ${run.id} -`),
        h(
          "div.buttons",
          {},
          h("button", { onclick: clear }, "Remove all notes"),
          h("button", { onclick: () => showDialog(null), autofocus: "" }, "Close"),
        ),
      ),
    );
  };
  return notes.length > 0 && h("button.primary", { onclick: show }, plural(notes.length, "note"));
}
