// Describing the page, and changing only what differs, so that an update leaves the focus, the selection and the
// scroll alone. Text only ever becomes a text node, so nothing from a run can become markup.

/** @typedef {Record<string, any>} Json */
/** @typedef {{tag: string, attributes: Json, children: Map<string, View | string>}} View */
/** @typedef {View | string | number | false | null | undefined | any[]} Child */

const SVG_TAGS = ["svg", "path"];
/** Characters that cannot be seen, or that make a text read otherwise than it runs. */
const UNSEEN = /((?![\t\n])[\p{Cc}\u200b\u2028-\u202e\u2060\u2066-\u2069\ufeff\u{e0001}-\u{e007f}])/u;
/** @type {WeakMap<Node, {view: View | string, nodes: Map<string, ChildNode>}>} */
const shown = new WeakMap();

/**
 * `kind` is a tag and its classes, as in "td.number". A child is known by its `key`, or else by its place.
 * @param {string} kind
 * @param {Json} attributes
 * @param {...Child} children
 * @returns {View}
 */
export function h(kind, attributes, ...children) {
  const [tag, ...classes] = kind.split(".");
  const keyed = new Map();
  const add = (/** @type {Child} */ child, /** @type {string} */ place) => {
    if (Array.isArray(child)) child.forEach((inner, index) => add(inner, `${place}.${index}`));
    else if (child && typeof child === "object") keyed.set(`${child.tag} ${child.attributes.key ?? place}`, child);
    else if (typeof child === "string" && UNSEEN.test(child)) add(withUnseenNamed(child), place);
    else if (child || child === 0) keyed.set(place, String(child));
  };
  add(children, "#");
  return { tag, attributes: { ...attributes, class: classes.filter(Boolean).join(" ") || false }, children: keyed };
}

/** @param {string} text @returns {Child[]} */
function withUnseenNamed(text) {
  const name = (/** @type {string} */ letter) =>
    letter === "\r" ? "CR" : `U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((piece, place) => (place % 2 ? h("span.unseen", { "data-name": name(piece) }) : piece));
}

/** @param {Element} node @param {string} name @param {any} value @param {any} old */
function setAttribute(node, name, value, old) {
  const element = /** @type {any} */ (node);
  if (name === "onmount") {
    if (!old && value) queueMicrotask(() => value(node));
  } else if (name.startsWith("on")) {
    if (!old) node.addEventListener(name.slice(2), dispatch);
  } else if (name === "style") {
    for (const property in { ...old, ...value }) element.style.setProperty(property, value?.[property] ?? null);
  } else if (name === "value" || name === "checked") {
    if (element[name] !== value) element[name] = value;
  } else if (value === false || value === undefined || value === null) {
    node.removeAttribute(name);
  } else if (name !== "key") {
    node.setAttribute(name, value);
  }
}

/** @param {Event} event */
function dispatch(event) {
  const view = /** @type {View} */ (shown.get(/** @type {Node} */ (event.currentTarget))?.view);
  view.attributes[`on${event.type}`]?.(event);
}

/** @param {View | string} view */
function create(view) {
  if (typeof view === "string") return document.createTextNode("");
  return document.createElementNS(
    `http://www.w3.org/${SVG_TAGS.includes(view.tag) ? "2000/svg" : "1999/xhtml"}`,
    view.tag,
  );
}

/** What the user has selected, or has given the focus, or else is reading. */
function nodeInUse() {
  const selection = getSelection();
  if (selection?.type === "Range") return selection.anchorNode;
  return find("#page :focus") ?? document.elementFromPoint(innerWidth / 2, innerHeight / 4);
}

/** @param {Node} node @param {View | string} view */
function patch(node, view) {
  const before = shown.get(node);
  if (before?.view === view) return;
  const nodes = before?.nodes ?? new Map();
  shown.set(node, { view, nodes });
  if (typeof view === "string") {
    const text = /** @type {Text} */ (node);
    if (view.startsWith(text.data)) text.appendData(view.slice(text.length));
    else text.data = view;
    return;
  }
  for (const [key, child] of nodes) {
    if (!view.children.has(key) && nodes.delete(key)) child.remove();
  }
  let [next, inUse] = [node.firstChild, /** @type {Node | null} */ (null)];
  for (const [key, childView] of view.children) {
    const child = nodes.get(key) ?? create(childView);
    nodes.set(key, child);
    patch(child, childView);
    // A node that is moved loses the selection, the focus and the scroll, so the others move round the one in use.
    if (child === next || (child.parentNode && child.contains((inUse ??= nodeInUse())))) next = child.nextSibling;
    else node.insertBefore(child, next);
  }
  const old = /** @type {View | undefined} */ (before?.view)?.attributes ?? {};
  for (const name in { ...old, ...view.attributes }) {
    if (old[name] !== view.attributes[name])
      setAttribute(/** @type {Element} */ (node), name, view.attributes[name], old[name]);
  }
}

/** @typedef {Map<string, {inputs: unknown[], value: any}>} Memos */
const painter = {
  describe: /** @type {() => Child} */ (() => null),
  isDue: false,
  memos: /** @type {Memos} */ (new Map()),
  earlierMemos: /** @type {Memos} */ (new Map()),
  afterwards: /** @type {(() => void)[]} */ ([]),
};

/** @param {() => Child} describe Gives the whole page as it should be now. */
export function startDrawing(describe) {
  painter.describe = describe;
  redraw();
}

export function redraw() {
  if (painter.isDue) return;
  painter.isDue = true;
  queueMicrotask(() => {
    Object.assign(painter, { isDue: false, earlierMemos: painter.memos, memos: new Map(), afterwards: [] });
    patch(/** @type {Element} */ (find("#page")), h("div", {}, painter.describe()));
    painter.afterwards.forEach((work) => work());
  });
}

/** Runs `work` once the present drawing is on the page. @param {() => void} work */
export const afterDrawing = (work) => painter.afterwards.push(work);

/**
 * What `make` gave at the last drawing, unless an input has changed.
 * @template T
 * @param {string} key
 * @param {unknown[]} inputs
 * @param {() => T} make
 * @returns {T}
 */
export function memo(key, inputs, make) {
  const known = painter.memos.get(key) ?? painter.earlierMemos.get(key);
  const isSame =
    known?.inputs.length === inputs.length && known.inputs.every((input, place) => input === inputs[place]);
  const entry = isSame ? known : { inputs, value: make() };
  painter.memos.set(key, entry);
  return entry.value;
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

/** @param {string} selector */
export const findAll = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
