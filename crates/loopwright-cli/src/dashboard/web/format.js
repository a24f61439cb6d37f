// Figures and words, as people read them.

const WHOLE = new Intl.NumberFormat("en-US");

/** @param {number} number */
export const count = (number) => WHOLE.format(number);

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number | null} dollars */
export function cost(dollars) {
  if (dollars === null) return "cost unknown";
  if (dollars > 0 && dollars < 0.0001) return "<$0.0001";
  return dollars === 0 ? "$0" : `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`;
}

/** @param {number} millis */
export function duration(millis) {
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 120_000) return `${(millis / 1000).toFixed(1)} s`;
  return millis < 7_200_000 ? `${Math.round(millis / 60_000)} min` : `${(millis / 3_600_000).toFixed(1)} h`;
}

/** @param {number} at */
export const moment = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} at */
export function age(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 24 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : new Date(at).toLocaleDateString([], { dateStyle: "medium" });
}

/** A name such as `openai-chat` keeps its small letter. @param {string} text */
export const asSentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

/** With its last slash. @param {string} path */
export const folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);

/** @param {...unknown} facts */
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

/**
 * By way of the capitals, so that ß is ss, ς is σ, and the Turkish İ and ı are i.
 * @param {string} text
 */
export const caseless = (text) =>
  text.normalize().toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ").replaceAll("\u0307", "");

/**
 * Words, and phrases in quotes.
 * @param {string} search
 */
export const termsOf = (search) =>
  search
    .split('"')
    .flatMap((piece, place) => (place % 2 ? piece : piece.split(/\s+/)))
    .filter(Boolean);

/** @param {string} search @returns {(text: string) => boolean} Whether a text has all its terms. */
export function matcher(search) {
  const terms = termsOf(caseless(search));
  return (text) => {
    const searched = terms.length ? caseless(text) : "";
    return terms.every((term) => searched.includes(term));
  };
}

/**
 * A short name for a text, to stand in the address.
 * @param {string} text
 */
export function shortName(text) {
  let hash = 0;
  for (const letter of text) hash = (Math.imul(hash, 31) + (letter.codePointAt(0) ?? 0)) >>> 0;
  return hash.toString(36);
}
