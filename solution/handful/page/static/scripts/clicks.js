// Turns clicks into the page's actions.

import { actions, decisions } from "./actions.js";
import { markNamed } from "./classes/marks.js";
import { $, $input, closest, isAsking } from "./dom.js";
import { acceptDownTo, label, toggleCross } from "./lists/labelling.js";
import { grid, selection } from "./lists/list.js";
import { forgoWaitingKeys, say } from "./panels/messages.js";
import { viewer } from "./panels/viewer.js";
import { inTurn } from "./turns.js";

/** @import { Action } from "./turns.js" */

/** @type {HTMLElement | null} The tile or button of the last click that was not the second of two. */
let firstClicked = null;

/** @type {(event: MouseEvent, action: Action) => void} */
function once(event, action) {
  if (event.detail > 1) say("A double click counts once.");
  else inTurn(action);
}

/** @param {number} place */
function enlarge(place) {
  selection.set(selection.places, place);
  viewer.set(true);
}

/** @param {MouseEvent} event */
function onGrid(event) {
  const holder = closest(event, "[data-place]");
  const place = Number(holder?.dataset.place);
  const section = grid.sectionAt(place);
  // The second half of a double click that began elsewhere, such as on a dialog that has closed, is nobody's.
  if (!section || selection.wasDragged || (event.detail > 1 && holder !== firstClicked)) return;
  const action = closest(event, "button")?.dataset.action;
  if (action === "accept") return once(event, () => acceptDownTo(place));
  if (action === "select") return selection.selectSection(section);
  if (action === "enlarge") return enlarge(place);
  if (event.shiftKey) return selection.extendTo(place);
  // Once some are selected, clicks go on selecting.
  const isSelecting = !section.guess || event.ctrlKey || event.metaKey || selection.places.size > 0;
  if (isSelecting) selection.toggle(place);
  else inTurn(() => toggleCross(place));
  if (event.detail === 2) enlarge(place); // The second click has taken back the first.
}

export function listenToClicks() {
  for (const [name, action] of Object.entries(actions)) {
    $(name).onclick = (event) => (name in decisions ? once(event, action) : inTurn(action));
  }
  grid.node.addEventListener("pointerdown", forgoWaitingKeys);
  grid.node.onclick = onGrid;
  $input("tile-size").oninput = () => grid.resize($input("tile-size").valueAsNumber);
  addEventListener("click", (event) => {
    if (event.detail < 2) firstClicked = closest(event, "[data-place]");
    const name = closest(event, "[data-label]")?.dataset.label;
    if (name) once(event, () => label(markNamed(name)));
    // Keys should now act on the images, and not press that button once more.
    if (event.detail && !isAsking()) viewer.focus();
  });
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.addEventListener("close", () => isAsking() || viewer.focus());
  }
}
