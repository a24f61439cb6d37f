// Which page the address names.

import { go, here, link, readAddress } from "./address.js";
import { markFileAtTheTop } from "./changes.js";
import { comparePage } from "./compare.js";
import { afterDrawing, redraw, startDrawing } from "./dom.js";
import { onKey } from "./keys.js";
import { listPage } from "./list.js";
import { watchPointer } from "./question.js";
import { runPage } from "./run.js";
import { holdScroll, restoreScroll, watchScroll } from "./scroll.js";
import { highlightTerms } from "./search.js";
import { exported, keepUpToDate } from "./source.js";
import { deadEnd, modal } from "./widgets.js";

function route() {
  if (!here.path)
    return deadEnd("This address cannot be read", "It has a % that stands for no character. Was the link cut short?");
  const [page, ...rest] = here.path;
  if (page === "run" && rest.length > 0 && rest.length <= 2) return runPage(rest[0], rest[1]);
  if (page === "compare" && rest.length === 2) return comparePage(rest);
  if (page) return deadEnd("There is no such page", "The address names neither a run nor a comparison.");
  if (!exported) return listPage();
  const { id } = exported.run;
  afterDrawing(() => go(link(["run", id], here.query), true));
  return null;
}

function arrive() {
  readAddress();
  restoreScroll();
}

addEventListener("popstate", arrive);
addEventListener("keydown", onKey);
addEventListener("resize", redraw);
addEventListener("scroll", markFileAtTheTop, { passive: true });
watchScroll();
watchPointer();
startDrawing(() => {
  document.documentElement.style.colorScheme = here.query.theme ?? "";
  const page = [route(), modal.describe?.()];
  afterDrawing(highlightTerms);
  afterDrawing(holdScroll);
  return page;
});
arrive();
keepUpToDate();
