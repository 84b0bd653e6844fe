// What is always on show: progress, whether all is saved, the views and the classes.

import { badge } from "../classes/captions.js";
import { looks, markNamed, NONE, SKIPPED, same } from "../classes/marks.js";
import { $, $button, element, redraw } from "../dom.js";
import { open, view } from "../lists/list.js";
import { LISTED, VIEWS } from "../lists/views.js";
import { counted, number, percent } from "../numbers.js";
import { history, unsaved } from "../server/changes.js";
import { images } from "../server/images.js";
import { isLost, state } from "../server/state.js";
import { drawMeter, exportProgress } from "./exports.js";
import { hasUnsaved } from "./messages.js";

/** @import { View } from "../lists/views.js" */
/** @import { Counts, Mark } from "../server/replies.js" */
/** @typedef {{ view: View, figures?: [labelled: number, guessed?: number] }} Row */

const JOBS = {
  tuning: "Improving: fine-tuning",
  comparing: "Improving: comparing",
  applying: "Improving: reading the pile",
  switching: "Changing the model",
};

export function drawStatus() {
  const status = isLost || images.refused.size || hasUnsaved() ? "failed" : unsaved ? "saving" : "saved";
  const text = isLost ? "No connection" : { failed: "Not saved", saving: "Saving…", saved: "✓ Saved" }[status];
  if ($("saved").dataset.state !== status) $("saved").dataset.state = status;
  redraw($("saved"), text, () => [text]);
  $button("undo").disabled = !history.undo.length;
  $button("redo").disabled = !history.redo.length;
}

export function drawProgress() {
  const { title, table, marked, images: count, embedded, improving, exporting, problems, missing, reread } = state;
  const [done, total] = embedded;
  document.title = `${title} · Handful`;
  $("title").textContent = $("title").title = title;
  $("table").textContent = table.split(/[/\\]/).pop() ?? "";
  $("table").title = `Labels are saved in ${table}`;
  drawMeter("labelled", [`${number(marked)} of ${number(count)} labelled`, marked / (count || 1)]);
  $("working").hidden = !improving && !exporting && ((done === total && !reread) || problems.length > 0);
  if (improving) drawMeter("working", [`${JOBS[improving[0]]}, ${percent(improving[1])}`, improving[1]]);
  else if (reread) drawMeter("working", [`Looking closely: ${reread.map(number).join(" of ")}`, reread[0] / reread[1]]);
  else if (exporting && done === total) drawMeter("working", exportProgress(exporting));
  else if (done) drawMeter("working", [`Reading: ${number(done)} of ${number(total)}`, done / total]);
  else drawMeter("working", ["Loading the model…", 0]);
  $("missing").hidden = !missing;
  $("missing").textContent =
    `${counted(missing, "labelled file is", "labelled files are")} not found. The table keeps ${missing === 1 ? "its label" : "their labels"}.`;
}

/** @returns {Record<"views" | "classes" | "others", Row[]>} */
function rows() {
  /** @type {(subject: Mark, counts: Counts) => Row} */
  const ofClass = (subject, { here, guessed }) => ({
    view: { name: guessed ? "guessed" : "marked", subject },
    figures: [here, guessed],
  });
  /** @type {(name: "elsewhere" | "unreadable") => Row[]} */
  const ifAny = (name) => (state[name] ? [{ view: { name }, figures: [state[name]] }] : []);
  return {
    views: LISTED.map((name) => ({ view: { name } })),
    classes: state.classes.map((own) => ofClass(markNamed(own.name), own)),
    others: [
      ofClass(NONE, state.none),
      { view: { name: "marked", subject: SKIPPED }, figures: [state.skipped] },
      ...ifAny("elsewhere"),
      ...ifAny("unreadable"),
    ],
  };
}

/** @param {View} own */
const isOnShow = ({ name, subject }) => (subject ? same(subject, view.subject) : name === view.name);

export function drawRows() {
  for (const part of /** @type {const} */ (["views", "classes", "others"])) {
    const own = rows()[part];
    /** @type {(row: Row, place: number) => HTMLElement} */
    const button = ({ view: { name, subject } }, place) =>
      element(
        "button",
        { className: "row", onclick: () => open(rows()[part][place]?.view ?? view) },
        ...(subject ? badge(subject) : [element("span", { className: "name" }, VIEWS[name].title)]),
        element("span", { className: "counts" }),
      );
    // Counts change all the time, and replacing a row during a press would lose the click.
    redraw($(part), [looks, own.map((row) => row.view.subject ?? row.view.name)], () => own.map(button));
    own.forEach(({ view: shown, figures = [] }, place) => {
      const [node, [labelled, guessed]] = [$(part).children[place], figures];
      if (!node?.lastElementChild) return;
      if (isOnShow(shown) && node.ariaCurrent !== "true") node.scrollIntoView({ block: "nearest" });
      node.ariaCurrent = String(isOnShow(shown));
      redraw(node.lastElementChild, figures, () => [
        labelled !== undefined && number(labelled),
        guessed !== undefined && element("i", {}, ` · ${number(guessed)}`),
      ]);
    });
  }
}

/**
 * Goes to the next or previous row's view.
 * @param {1 | -1} by
 */
export function turn(by) {
  const all = Object.values(rows()).flat();
  const next = all.at((all.findIndex((row) => isOnShow(row.view)) + by) % all.length);
  if (next) void open(next.view);
}
