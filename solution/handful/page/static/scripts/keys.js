// Turns key presses into the page's actions.

import { actions } from "./actions.js";
import { markWithKey } from "./classes/marks.js";
import { closest, isAsking } from "./dom.js";
import { label } from "./lists/labelling.js";
import { goBack, grid, selection } from "./lists/list.js";
import { range } from "./numbers.js";
import { isMarking } from "./panels/boxes.js";
import { forgoWaitingKeys } from "./panels/messages.js";
import { picture } from "./panels/picture.js";
import { turn } from "./panels/summary.js";
import { viewer } from "./panels/viewer.js";
import { inTurn } from "./turns.js";

/** @import { Action } from "./turns.js" */

const PAN = 120;
const pageOf = () => grid.columns * Math.max(1, Math.floor(grid.node.clientHeight / grid.rowHeight));

/** @type {Record<string, (place: number) => number>} */
const MOVES = {
  ArrowLeft: (place) => place - 1,
  ArrowRight: (place) => place + 1,
  ArrowUp: (place) => grid.nextRow(place, -1),
  ArrowDown: (place) => grid.nextRow(place, 1),
  PageUp: (place) => place - pageOf(),
  PageDown: (place) => place + pageOf(),
  Home: () => 0,
  End: () => Infinity,
};
/** @type {Record<string, [x: number, y: number]>} */
const PANS = { ArrowLeft: [PAN, 0], ArrowRight: [-PAN, 0], ArrowUp: [0, PAN], ArrowDown: [0, -PAN] };
/** @type {Record<string, Action>} */
const PLAIN = {
  "/": actions.name,
  ",": actions.disagree,
  "-": actions.none,
  ".": actions.skip,
  Backspace: actions.clear,
  Delete: actions.clear,
  v: actions.enlarge,
  m: actions.like,
  r: actions.refresh,
  "?": actions.help,
  "[": () => turn(-1),
  "]": () => turn(1),
};
/** @type {Record<string, Action>} */
const VIEWING = {
  ";": actions.marking,
  i: actions["zoom-in"],
  o: actions["zoom-out"],
  l: actions.levels,
  " ": actions["zoom-full"],
};

/** @type {(key: string, shift: boolean) => void} */
function move(key, shift) {
  const pan = viewer.isOpen ? PANS[key] : undefined;
  viewer.focus();
  if (pan && shift) picture.panBy(...pan);
  else if (pan?.[1]) viewer.stepInBurst(key === "ArrowUp" ? -1 : 1);
  else selection.moveTo(MOVES[key]?.(selection.cursor) ?? 0, shift && !viewer.isOpen);
}

/** @param {boolean} isWhole */
function select(isWhole) {
  const section = grid.sectionAt(selection.cursor);
  if (!isWhole) selection.toggle(selection.cursor);
  else if (section) selection.selectSection(section);
}

function leave() {
  forgoWaitingKeys();
  if (isMarking()) actions.marking();
  else if (viewer.isOpen) viewer.set(false);
  else if (selection.places.size) selection.set([]);
  else goBack();
}

/** @type {(event: KeyboardEvent, key: string) => Action | undefined} */
function actionFor(event, key) {
  const { shiftKey } = event;
  // Many keyboards type [ and ] with AltGr, which Windows reports as Ctrl and Alt.
  if ((event.ctrlKey && !event.altKey) || event.metaKey) {
    const selectAll = () => viewer.isOpen || selection.set(range(0, grid.images.length - 1));
    return { a: selectAll, z: shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
  }
  if (event.altKey && !"[]".includes(key)) return undefined;
  if (key in MOVES) return closest(event, "input") ? undefined : () => move(key, shiftKey);
  if ((key === "Enter" || key === " ") && closest(event, "button")) return undefined;
  if (key === "Enter") return shiftKey ? actions["accept-down"] : actions.accept;
  if (viewer.isOpen && key in VIEWING) return VIEWING[key];
  if (key === " ") return () => select(shiftKey);
  if (key.length > 1 || key in PLAIN) return PLAIN[key];
  // Looked up in its turn, since the key before it may make the class.
  return () => {
    const mark = markWithKey(key);
    return mark && label(mark);
  };
}

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    if (isAsking() || event.defaultPrevented) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (key === "Escape") return event.repeat || leave();
    const action = actionFor(event, key);
    // Enter that is held on a button would press it again and again.
    if (action || (event.repeat && key === "Enter")) event.preventDefault();
    const mayRepeat = key in MOVES || (viewer.isOpen && "io".includes(key));
    if (action && (!event.repeat || mayRepeat)) inTurn(action);
  });
}
