// One changed file: its diff, and the steps that touched it.

import { amend, here, isToggled, stored, toggle, toggledFolds } from "./address.js";
import { stepLink } from "./agents.js";
import { diffRows, linesOf } from "./diff.js";
import { h, memo, redraw } from "./dom.js";
import { count, folderOf, plural, shortName } from "./format.js";
import { beginNote, noteField, notesOf } from "./notes.js";
import { canRewind, rewindButtons } from "./rewind.js";
import { orTheLast, usePart } from "./source.js";
import { copyButton, iconButton, whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */
/** @typedef {import("./diff.js").Line} Line */
/** @typedef {{agent?: string, from?: number | string, to?: number | string}} Scope Some steps; by default all. */

/** Lines are counted and searched in this many files. */
export const FILES_READ = 300;
const LINES_AT_FIRST = 1000;
const LINES_IN_THE_FIRST_FRAME = 60;
const LINE_HEIGHT = 20;
const KIND_LETTERS = /** @type {Json} */ ({ added: "A", removed: "D", modified: "M", moved: "R", reverted: "=" });

/** The files that have come near the window. Only their diffs are fetched. */
const nearFiles = new Set();
const nearness = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearFiles.add(/** @type {HTMLElement} */ (target).dataset.file);
      nearness.unobserve(target);
      redraw();
    }
  },
  { rootMargin: "1500px" },
);

/** @type {Map<string, boolean>} */
const paintedFiles = new Map();

/** A long diff shows its start a frame before the rest, which takes longer to lay out. @param {string} name */
function hasBeenPainted(name) {
  if (!paintedFiles.has(name)) {
    paintedFiles.set(name, false);
    requestAnimationFrame(() => setTimeout(() => paintedFiles.set(name, true) && redraw()));
  }
  return paintedFiles.get(name);
}

/** @param {number} lines */
const roomFor = (lines) => h("div", { style: { height: `${Math.min(lines, LINES_AT_FIRST) * LINE_HEIGHT}px` } });

/** A file stays viewed until it changes again. @param {Json} run @returns {Json} */
const viewedFiles = (run) =>
  memo(`viewed ${run.id}`, [stored(`viewed ${run.id}`)], () => JSON.parse(stored(`viewed ${run.id}`) ?? "{}"));

/** @param {Json} run @param {Json} file */
export const isViewed = (run, file) => viewedFiles(run)[file.path] === file.version;

/** @param {Json} run @param {Json} file @param {string} name @param {HTMLElement} checkbox */
function markViewed(run, file, name, checkbox) {
  stored(
    `viewed ${run.id}`,
    JSON.stringify({ ...viewedFiles(run), [file.path]: isViewed(run, file) ? undefined : file.version }),
  );
  // When the card folds, the files after it would otherwise move up out of sight.
  const card = checkbox.closest(".file");
  if (card && card.getBoundingClientRect().top < 0) card.scrollIntoView();
  amend({
    open: toggledFolds()
      .filter((fold) => ![`closed:${name}`, `opened:${name}`].includes(fold))
      .join(","),
  });
}

/** @param {Json} file */
export const kindMark = ({ kind }) => h(`span.kind.${kind}-file`, { title: kind }, KIND_LETTERS[kind]);

/** @param {number[] | null} counts */
export const lineCounts = (counts) =>
  counts &&
  h(
    "span.counts",
    {},
    counts[0] > 0 && h("span.plus", {}, `+${count(counts[0])}`),
    counts[1] > 0 && h("span.minus", {}, `−${count(counts[1])}`),
  );

/** @param {Json} touch */
const touchName = (touch) => (touch.name ? `${touch.name} · ${touch.step}` : `step ${touch.step}`);

/** @param {Json} run @param {Json} touch @param {string} path */
const touchAttributes = (run, touch, path) => ({
  href: stepLink(run, touch.agent, touch.step, { at: `file:${path}@0` }),
  title: `${touch.tool} ${touch.subject}`,
});

/** @param {Json} run @param {Json} file @param {Json[]} touches */
function touchList(run, file, touches) {
  const row = (/** @type {Json} */ touch) =>
    h(
      "li",
      {},
      h(
        "a",
        touchAttributes(run, touch, file.path),
        h("b", {}, touchName(touch)),
        h("code", {}, `${touch.tool} ${touch.subject}`),
      ),
      rewindButtons(run, touch.main_step),
    );
  return h("ol.touches", {}, touches.map(row));
}

/** @param {Json} file */
function fileName({ path, from }) {
  const folder = folderOf(path);
  return h("h3", {}, from && h("span.quiet", {}, from, " → "), h("span.quiet", {}, folder), path.slice(folder.length));
}

/** @param {Json} run @param {Json} file @param {string} name */
function viewedBox(run, file, name) {
  const onchange = (/** @type {any} */ event) => markViewed(run, file, name, event.target);
  return h("label.viewed", {}, h("input", { type: "checkbox", checked: isViewed(run, file), onchange }), "Viewed");
}

/** A link to each of the latest steps that touched the file. @param {Json} run @param {Json} file */
function touchChips(run, { path, touches, touch_count }) {
  const byStep = new Map(touches.map((/** @type {Json} */ touch) => [touchName(touch), touch]));
  const chip = (/** @type {Json} */ touch) =>
    h(
      `a.chip.${touch.name ? "by-agent" : ""}`,
      touchAttributes(run, touch, path),
      touchName(touch),
      h("span.quiet", {}, touch.tool),
    );
  const unlisted = touch_count - touches.length;
  return [unlisted > 0 && h("span.quiet", {}, `${count(unlisted)} earlier, and`), [...byStep.values()].map(chip)];
}

/** What a diff cannot show. @param {Json} file */
const fileNotices = ({ modes, is_link, is_uncertain }) => [
  modes && h("p.notice", {}, `The mode changed from ${modes[0].toString(8)} to ${modes[1].toString(8)}.`),
  is_link && h("p.notice", {}, "A symbolic link. Its text is where it leads."),
  is_uncertain && h("p.notice.warning", {}, "This change was not seen as it happened, and may be someone else's."),
];

/**
 * @param {Json} run
 * @param {Scope} scope
 * @param {Json} file
 * @param {{isEager?: boolean, isReview?: boolean, isUnified?: boolean}} options A review has authors and notes.
 */
export function fileCard(run, scope, file, { isEager, isReview, isUnified }) {
  // The card outlasts a rename, and with it the selection and the scroll.
  const name = shortName(JSON.stringify([run.id, scope, file.first_path]));
  const isTicked = Boolean(isReview) && isViewed(run, file);
  // With one fold for both, a viewed file that the user has opened would close when it changes again.
  const fold = `${isTicked ? "opened" : "closed"}:${name}`;
  const isClosed = isToggled(fold) !== isTicked && here.query.hit !== file.path;
  const part = { ...scope, path: file.path };
  const isWanted = !isClosed && (isEager || nearFiles.has(name));
  const diff = isWanted ? orTheLast(`diff of ${name}`, usePart(run, "diff", part, file.version)) : undefined;
  const listsTouches = isToggled(`touches:${name}`);
  const needsHistory = isReview && (listsTouches || (diff?.value && file.touch_count > 1));
  const history = needsHistory ? usePart(run, "history", part, file.version) : isReview ? {} : undefined;
  const isSplit = Boolean(here.query.split) && !isUnified && !["added", "removed"].includes(file.kind);

  const header = h(
    "header",
    {},
    iconButton("chevron", isClosed ? "Show the diff" : "Hide the diff", {
      onclick: () => toggle(fold),
      "aria-expanded": String(!isClosed),
    }),
    kindMark(file),
    fileName(file),
    copyButton(file.path, "Copy the path"),
    lineCounts(file.counts),
    isReview && viewedBox(run, file, name),
  );
  const historyButton = h(
    "button.text",
    { onclick: () => toggle(`touches:${name}`), "aria-expanded": String(listsTouches) },
    canRewind(run) ? "History and rewind" : "History",
  );
  const isByASubagent = file.touches.some((/** @type {Json} */ touch) => touch.name && touch.agent !== scope.agent);
  const namesItsSteps = isReview || scope.from !== scope.to || isByASubagent;
  const isLoaded = diff?.value || diff?.error;
  const body = () => [
    namesItsSteps && h("div.touched", {}, touchChips(run, file), isReview && historyButton),
    listsTouches && history && whenLoaded(history, ({ touches }) => touchList(run, file, touches)),
    fileNotices(file),
    isLoaded
      ? whenLoaded(diff, (parts) => diffParts(run, file, name, parts, history, isSplit))
      : roomFor((file.counts?.[0] ?? 0) + (file.counts?.[1] ?? 0) + 4),
  ];
  const attributes = {
    key: name,
    "data-anchor": `file:${file.path}`,
    "data-file": name,
    onmount: (/** @type {Element} */ node) => nearness.observe(node),
  };
  return h("section.card.file", attributes, header, !isClosed && body());
}

/**
 * @param {Json} run @param {Json} file @param {string} name @param {Json[]} parts
 * @param {import("./source.js").Loaded | undefined} history Only a review has one.
 * @param {boolean} isSplit
 */
function diffParts(run, file, name, parts, history, isSplit) {
  const lines = memo(`lines ${name}`, [parts], () => parts.map((part) => linesOf(part.lines ?? [], file.path)));
  const folds = toggledFolds().filter((fold) => fold.startsWith(name));
  const isWhole = folds.includes(`${name}:all`) || here.query.hit === file.path;
  const most = !hasBeenPainted(name) ? LINES_IN_THE_FIRST_FRAME : isWhole ? Infinity : LINES_AT_FIRST;
  const { authors, touches } = history?.value ?? {};
  const notes = history ? notesOf(run).filter((note) => note.path === file.path) : [];
  const inputs = [
    lines,
    authors,
    folds.join(),
    isSplit,
    most,
    here.query.theme,
    here.query.q,
    notes.map((note) => note.key).join(),
  ];
  return memo(`diff ${name}`, inputs, () =>
    parts.map(({ problem }, place) => {
      const note = (/** @type {Line | undefined} */ line) =>
        notes.filter(({ key }) => key === line?.key).map((note) => noteField(run, note));
      const onNumber = history && ((/** @type {Line} */ line) => beginNote(run, file.path, line));
      const author = (/** @type {number} */ line) => {
        const [own, above] = [1, 2].map((back) => authors?.[place]?.[line - back]);
        const label = touches?.[own] && touchName(touches[own]);
        return (
          label &&
          h(`a.${own === above ? "again" : ""}`, {
            ...touchAttributes(run, touches[own], file.path),
            tabindex: -1,
            "aria-label": label,
          })
        );
      };
      const changed = lines[place].filter((line) => "+-".includes(line.sign)).length;
      const same =
        file.kind === "reverted"
          ? "It was changed, and is again as it was."
          : lines[place].length
            ? "Its text is the same."
            : "It is empty.";
      return [
        place > 0 &&
          h("p.notice.warning", {}, "Someone else changed the file here. What follows is against their version."),
        changed
          ? diffRows(lines[place], { name: `${name}:${place}`, isSplit, most, author, note, onNumber })
          : h("p.notice", {}, problem ? `There is no diff to show: ${problem}.` : same),
        changed > most &&
          (most < LINES_AT_FIRST
            ? roomFor(changed - most)
            : h(
                "button.more",
                { onclick: () => toggle(`${name}:all`) },
                `Show ${plural(changed - most, "more changed line")}`,
              )),
      ];
    }),
  );
}
