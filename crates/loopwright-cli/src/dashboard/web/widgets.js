// The small parts that every page is made of.

import { amend, here, isToggled, link, switchTheme, toggle } from "./address.js";
import { h, redraw } from "./dom.js";
import { whyStale } from "./source.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./dom.js").Child} Child */

const ICONS = {
  logo: "M13.5 8A5.5 5.5 0 1 1 11.6 3.8M12.5 1v3.5H9",
  chevron: "M6 3.5 10.5 8 6 12.5",
  up: "M3.5 10 8 5.5l4.5 4.5",
  down: "M3.5 6 8 10.5 12.5 6",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9Zm3.3 7.8L14 14",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7Z",
  keys: "M1.5 4h13v8h-13ZM4.5 6.7h.01M8 6.7h.01M11.5 6.7h.01M5 9.5h6",
  rewind: "M2.5 8A5.5 5.5 0 1 0 4.4 3.8M3.5 1.5v3.2h3.2",
  copy: "M5.5 5.5h8v8h-8ZM10.5 3V2.5h-8v8H3",
  ok: "M3 8.5 6.5 12 13 4.5",
  failed: "M4 4l8 8M12 4l-8 8",
  agent: "M4 2v6a3 3 0 0 0 3 3h6m-3-3 3 3-3 3",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
};

/** @param {keyof ICONS} name */
export const icon = (name) =>
  h(`svg.icon.is-${name}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

/** @param {keyof ICONS} name @param {string} label @param {Json} attributes */
export const iconButton = (name, label, attributes) =>
  h("button.plain", { title: label, "aria-label": label, ...attributes }, icon(name));

/** @param {string} status */
export const badge = (status) => h(`span.badge.${status}`, {}, status);

/** A question can wait while a run goes on. @param {Json} run */
export const badges = (run) => [badge(run.status), run.is_waiting && run.status !== "waiting" && badge("waiting")];

/**
 * Its content is described only while it is open.
 * @param {string} name What the address knows it by.
 * @param {Child} label
 * @param {() => Child} content
 * @param {boolean} [startsOpen]
 */
export function fold(name, label, content, startsOpen = false) {
  const isOpen = isToggled(name) !== startsOpen;
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault();
    toggle(name);
  };
  const summary = h("summary", { onclick }, icon("chevron"), label);
  return h("details", { key: name, open: isOpen && "" }, summary, isOpen && h("div.folded", {}, content()));
}

/**
 * @param {import("./source.js").Loaded} loaded
 * @param {(value: any) => Child} content
 */
export function whenLoaded({ value, error }, content) {
  if (value !== undefined) return content(value);
  return error ? h("p.notice", {}, error) : h("p.notice.loading", {}, "Loading…");
}

/**
 * A field whose words are in the address. Those that an input method is still composing are not searched for.
 * @param {string} name
 * @param {string} label
 * @param {Json} [attributes]
 */
export function searchField(name, label, attributes = {}) {
  const take = (/** @type {any} */ event) => event.isComposing || amend({ [name]: event.target.value, hit: false });
  const field = { type: "search", id: name, value: here.query[name] ?? "", placeholder: label, "aria-label": label };
  const input = h("input", {
    ...field,
    autocomplete: "off",
    spellcheck: "false",
    oninput: take,
    oncompositionend: take,
    ...attributes,
  });
  return h("label.search", {}, icon("search"), input, name === "q" && h("kbd", {}, "/"));
}

const clipboard = { last: "" };

/** @param {string} text @param {string} [label] */
export function copyButton(text, label = "Copy") {
  const copied = (/** @type {string} */ last) => {
    clipboard.last = last;
    redraw();
  };
  const onclick = async () => {
    await navigator.clipboard.writeText(text);
    copied(text);
    setTimeout(copied, 1500, "");
  };
  return iconButton(text && clipboard.last === text ? "ok" : "copy", label, { onclick });
}

/** @param {string} command */
export const commandLine = (command) => h("div.command", {}, h("code", {}, command), copyButton(command));

/** @param {Json[] | undefined} images */
export const pictures = (images) =>
  (images ?? []).map((image) => h("img", { src: `data:${image.media_type};base64,${image.data}`, alt: "An image" }));

/** The dialog that is open, if one is. */
export const modal = { describe: /** @type {(() => Child) | null} */ (null) };

/** @param {(() => Child) | null} describe */
export function showDialog(describe) {
  modal.describe = describe;
  redraw();
}

/** @param {string} label @param {...Child} content */
export function dialog(label, ...content) {
  const close = () => showDialog(null);
  const onmount = (/** @type {HTMLDialogElement} */ node) => node.showModal();
  // The second click of a double click lands on the backdrop that the first has brought up.
  const onclick = (/** @type {MouseEvent} */ event) =>
    event.target === event.currentTarget && event.detail < 2 && close();
  return h("dialog", { key: label, "aria-label": label, onmount, oncancel: close, onclick }, h("div", {}, content));
}

const KEYS = [
  ["/", "Search"],
  ["j k", "Next or previous step, file or run"],
  ["g", "Go to a step or a file; or just type a step's number"],
  ["G", "Last step"],
  ["e", "Next step with a failure"],
  ["n N", "Next or previous match"],
  ["c s t", "Changes, steps, timeline"],
  ["v", "Mark the file as viewed"],
  ["?", "These keys"],
];

export function showKeys() {
  const row = (/** @type {string[]} */ [keys, what]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, what),
  ];
  showDialog(() => dialog("Keys", h("h2", {}, "Keys"), h("dl.keys", {}, KEYS.map(row))));
}

/** @param {Child} title @param {Child} [actions] @param {Child} [below] */
export function topBar(title, actions, below) {
  const stale = whyStale();
  return h(
    "header.top",
    {},
    h(
      "div.bar",
      {},
      h("a.brand", { href: link([]), "aria-label": "All runs" }, icon("logo"), h("span", {}, "loopwright")),
      h("div.heading", {}, title),
      stale && h("span.away.name", { role: "alert", title: stale }, stale),
      h(
        "div.actions",
        {},
        actions,
        iconButton("keys", "Keys", { onclick: showKeys }),
        iconButton("theme", "Light or dark", { onclick: switchTheme }),
      ),
    ),
    below,
  );
}

/** @param {string} title @param {Child} why */
export function deadEnd(title, why) {
  document.title = `${title} · loopwright`;
  return [
    topBar(null),
    h(
      "main.empty",
      { key: "dead end" },
      h("h1", {}, title),
      h("p", {}, why),
      h("a.button", { href: link([]) }, "Back to the start"),
    ),
  ];
}
