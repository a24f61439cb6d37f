// Elements and figures. Text only ever becomes a text node, so nothing from a run can become markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, any>} Json */

/**
 * `kind` is a tag and its classes, as in "td.number".
 * @param {string} kind
 * @param {Json} attributes
 * @param {...(Child | Child[])} children
 */
export function element(kind, attributes, ...children) {
  const [tag, ...classes] = kind.split(".");
  const isDrawing = ["svg", "rect", "line", "title"].includes(tag);
  const node = isDrawing ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    if (child || child === 0) node.append(child instanceof Node ? child : String(child));
  }
  return node;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number | null} dollars */
export function cost(dollars) {
  if (dollars === null) return "unknown";
  return dollars === 0 ? "$0" : `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`;
}

/** @param {number} millis */
export function duration(millis) {
  if (millis < 1000) return `${millis} ms`;
  return millis < 120000 ? `${(millis / 1000).toFixed(1)} s` : `${Math.round(millis / 60000)} min`;
}

/** @param {string} status */
export const badge = (status) => element(`span.badge.${status}`, {}, status);

/** @param {string} id */
export const addressOf = (id) => `#/run/${encodeURIComponent(id)}`;

/** @param {Json} call */
export function titleOf(call) {
  const main = Object.values(call.arguments).find((value) => typeof value === "string") ?? "";
  return `${call.name} ${main}`.slice(0, 200);
}
