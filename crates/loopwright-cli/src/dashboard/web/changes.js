// The page that a run opens on: what was asked, what was answered, and every file that changed.

import { amend, here, link, wholeNumber } from "./address.js";
import { output } from "./ansi.js";
import { agentCard, agentsOf, tabLink } from "./agents.js";
import { afterDrawing, findAll, h, memo } from "./dom.js";
import { FILES_READ, fileCard, isViewed, kindMark, lineCounts } from "./file.js";
import { asSentence, count, folderOf, matcher, plural } from "./format.js";
import { markdown } from "./markdown.js";
import { rewindButton } from "./rewind.js";
import { partAtTheTop } from "./scroll.js";
import { exported, usePart } from "./source.js";
import { commandLine, fold, icon, searchField, whenLoaded } from "./widgets.js";

/** @typedef {import("./dom.js").Json} Json */

const FILES_AT_FIRST = 200;
/** The diffs that have this many changed lines above them are fetched only when the user comes near. */
const LINES_AT_ONCE = 100;

const STOPS = /** @type {Json} */ ({
  failed: "The run failed",
  limit: "The run stopped at a limit",
  interrupted: "The run was interrupted",
  unfinished: "The run is not finished, and no process is working on it",
});

/** Why a run has stopped, and how to go on. @param {Json} run */
export function stopNotice(run) {
  if (!STOPS[run.status] && !run.is_rewound) return null;
  const lastStep = run.status === "failed" && h("a", { href: tabLink(run, "last") }, "See the request");
  return h(
    `section.card.stop.${run.is_rewound ? "rewound" : run.status}`,
    { key: "stop" },
    h(
      "div.line",
      {},
      h(
        "h2",
        {},
        run.is_rewound ? `The run was rewound to ${run.steps ? `step ${run.steps}` : "its start"}` : STOPS[run.status],
      ),
      lastStep,
      run.is_rewound && rewindButton(run, null, "Undo"),
    ),
    run.problem && run.status !== "interrupted" && h("p", {}, asSentence(run.problem)),
    run.go_on && [h("small", {}, "To go on:"), commandLine(run.go_on)],
  );
}

/** @param {Json} run @param {Json} task */
export const taskView = (run, task) =>
  h(
    "div.task",
    { key: `${task.from} ${task.title}` },
    h("div.prompt", {}, output(`prompt:${run.id}:${task.from}`, task.prompt)),
    task.answer && memo(`answer ${run.id} ${task.from}`, [task.answer], () => markdown(task.answer)),
  );

/** The last test or build. It is asked for after the files, because finding it can be slow. @param {Json} run */
function lastCheck(run) {
  const check = run.status !== "running" && usePart(run, "check").value;
  const verdict = check?.outdated || check?.passed === null ? "warning" : check?.passed ? "passed" : "problem";
  const ending = check && `${check.ending}${check.outdated ? ", but code has changed since" : ""}`;
  return (
    check &&
    h(
      "p.check",
      { title: check.command },
      h(`span.${verdict}`, {}, icon(check.passed === false ? "failed" : "ok"), " Last check"),
      h("code", {}, check.command),
      h("span.quiet", {}, ending),
    )
  );
}

/** By run. Earlier tasks start folded, but one that the user has seen must not fold when the next comes. */
const firstShownTask = new Map();

/** @param {Json} run @param {Json[]} tasks @param {boolean} isReady */
function conversation(run, tasks, isReady) {
  const chosen = tasks.filter((task) => String(task.from) === here.query.from);
  const first = Math.min(firstShownTask.get(run.id) ?? Infinity, Math.max(0, tasks.length - 1));
  firstShownTask.set(run.id, first);
  const [earlier, children] = [tasks.slice(0, first), agentsOf(run).slice(1)];
  return h(
    "section.card.conversation",
    { key: "conversation", "data-anchor": "conversation" },
    !chosen.length &&
      first > 0 &&
      fold("tasks", plural(first, "earlier task"), () => earlier.map((task) => taskView(run, task))),
    (chosen.length ? chosen : tasks.slice(first)).map((task) => taskView(run, task)),
    children.length > 0 &&
      fold("subagents", plural(children.length, "sub-agent"), () => children.map((child) => agentCard(run, child))),
    isReady && lastCheck(run),
  );
}

/** @param {Json} run @param {Json[]} files */
function fileTree(run, files) {
  const folders = files.map((file) => folderOf(file.path));
  const entry = (/** @type {Json} */ file, /** @type {number} */ place) => [
    folders[place] !== (folders[place - 1] ?? "") &&
      h("div.folder", { key: `in ${file.path}`, title: folders[place] }, h("bdi", {}, folders[place] || "./")),
    h(
      `a.entry.${isViewed(run, file) ? "is-viewed" : ""}`,
      {
        key: file.path,
        href: link(here.path ?? [], { ...here.query, at: `file:${file.path}@0` }),
        title: file.path,
        "data-for": `file:${file.path}`,
      },
      kindMark(file),
      h("span.name", {}, file.path.slice(folders[place].length)),
      lineCounts(file.counts),
    ),
  ];
  return h("nav.tree", { "aria-label": "Files" }, files.map(entry));
}

export function markFileAtTheTop() {
  const name = partAtTheTop("main .file")?.dataset.anchor;
  for (const entry of findAll(".tree .entry")) entry.toggleAttribute("data-current", entry.dataset.for === name);
}

/** @param {Json} run @param {Json[]} tasks @param {Json[]} files */
function toolbar(run, tasks, files) {
  const total = (/** @type {number} */ side) => files.reduce((sum, file) => sum + (file.counts?.[side] ?? 0), 0);
  const viewed = files.filter((file) => isViewed(run, file)).length;
  const chosen = here.query.from ? `${here.query.from} ${here.query.to}` : "";
  const option = (/** @type {Json} */ { from, to, title }) =>
    to >= from && h("option", { value: `${from} ${to}` }, `Steps ${from}–${to}: ${title}`);
  const onchange = (/** @type {any} */ { target }) =>
    amend({ from: target.value.split(" ")[0], to: target.value.split(" ")[1] });
  const layout = (/** @type {string} */ label, /** @type {boolean} */ split) =>
    h(
      "button",
      { "aria-pressed": String(split === Boolean(here.query.split)), onclick: () => amend({ split }) },
      label,
    );
  return h(
    "div.toolbar",
    { key: "toolbar" },
    h("h2", {}, `${plural(files.length, "file")} changed`),
    lineCounts([total(0), total(1)]),
    files.length > FILES_READ && h("span.quiet", {}, `in the first ${FILES_READ}`),
    viewed > 0 && h("span.quiet", {}, `${count(viewed)} viewed`),
    h("span.spacer", {}),
    tasks.length > 1 &&
      !exported &&
      h(
        "select",
        { "aria-label": "Which changes", value: chosen, onchange },
        h("option", { value: "" }, "The whole run"),
        tasks.map(option),
      ),
    files.length > 0 && h("div.choice.wide-only", {}, layout("Unified", false), layout("Split", true)),
  );
}

/** As the tree shows them: a folder's own files come before its folders. @param {Json[]} files */
function inTreeOrder(files) {
  const folders = Map.groupBy(files, (file) => `${file.kind === "reverted"} ${folderOf(file.path)}`);
  const isAtTheTop = (/** @type {Json} */ file) => Number(!file.path.includes("/") && file.kind !== "reverted");
  return [...folders.values()].flat().sort((one, other) => isAtTheTop(other) - isAtTheTop(one));
}

/** @param {Json} run */
export function changesTab(run) {
  const scope = { from: wholeNumber("from"), to: wholeNumber("to") };
  const [changes, tasks] = [usePart(run, "changes", scope), usePart(run, "tasks").value ?? []];
  const all = memo("ordered files", [changes.value], () => inTreeOrder(changes.value?.files ?? []));
  const fits = matcher(here.query.files ?? "");
  const files = memo("files", [all, here.query.files], () => all.filter((file) => fits(file.path)));
  const sought = files.findIndex((file) => here.query.at?.startsWith(`file:${file.path}@`));
  const shown = files.slice(
    0,
    Math.max(wholeNumber("count") ?? FILES_AT_FIRST, Math.ceil((sought + 1) / FILES_AT_FIRST) * FILES_AT_FIRST),
  );
  afterDrawing(markFileAtTheTop);
  let linesAbove = 0;
  const isOnTheFirstScreens = (/** @type {Json} */ { counts }) => {
    const isNear = linesAbove < LINES_AT_ONCE;
    linesAbove += 10 + (counts ? counts[0] + counts[1] : 0);
    return isNear;
  };

  const review = (/** @type {Json} */ { doubts }) => [
    (all.length > 0 || scope.from) && toolbar(run, tasks, all),
    doubts.map((/** @type {string} */ doubt) => h("p.card.notice.warning", { key: doubt }, `Note: ${doubt}.`)),
    all.length === 0 &&
      h(
        "p.card.nothing",
        { key: "nothing" },
        doubts.length
          ? "No change to a file is on record. "
          : run.status === "running"
            ? "No file has changed yet. "
            : "No file was changed. ",
        h("a", { href: tabLink(run, "steps") }, "See the steps"),
      ),
    shown.map((file, place) =>
      fileCard(run, scope, file, { isEager: isOnTheFirstScreens(file) || place === sought, isReview: true }),
    ),
    shown.length < files.length &&
      h(
        "button",
        { key: "more", onclick: () => amend({ count: shown.length + FILES_AT_FIRST }) },
        `Show more of ${plural(files.length, "file")}`,
      ),
  ];
  return {
    side: (all.length > 0 || here.query.files) && [searchField("files", "Filter files"), fileTree(run, shown)],
    main: [
      stopNotice(run),
      tasks.length > 0 && conversation(run, tasks, Boolean(changes.value)),
      whenLoaded(changes, review),
    ],
  };
}
