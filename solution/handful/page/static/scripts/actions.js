// Everything that a button or a key can ask for. A button's id is the name of its action.

import { addClass, changeKey, deleteClass, renameClass } from "./classes/editing.js";
import { NONE, OPEN, SKIPPED } from "./classes/marks.js";
import { $dialog } from "./dom.js";
import { draw } from "./drawing.js";
import { accept, acceptDown, disagree, findAlike, label, labelByName, takeStep } from "./lists/labelling.js";
import { goBack, grid, open, refresh, selection, view } from "./lists/list.js";
import { cancelSpotCheck, spotCheck } from "./panels/accuracy.js";
import { acceptFinds, isMarking, toggleMarking } from "./panels/boxes.js";
import { showExports } from "./panels/exports.js";
import { improve } from "./panels/improving.js";
import { picture } from "./panels/picture.js";
import { viewer } from "./panels/viewer.js";

const ZOOM_STEP = 1.6;

/** Each of these moves on to the next image, so a held key or a double click must count once. */
export const decisions = {
  name: labelByName,
  accept: () => (isMarking() ? acceptFinds() : accept()),
  "accept-finds": acceptFinds,
  "accept-down": acceptDown,
  disagree,
  none: () => label(NONE),
  skip: () => label(SKIPPED),
  clear: () => label(OPEN),
};

export const actions = {
  ...decisions,
  enlarge() {
    const isOnSelection = !selection.places.size || selection.places.has(selection.cursor);
    if (!viewer.isOpen) selection.moveTo(isOnSelection ? selection.cursor : (selection.sorted[0] ?? 0));
    viewer.set(!viewer.isOpen);
  },
  "close-viewer": () => viewer.set(false),
  "zoom-in": () => picture.zoomBy(ZOOM_STEP),
  "zoom-out": () => picture.zoomBy(1 / ZOOM_STEP),
  "zoom-full": () => picture.toggleZoom(),
  levels: () => picture.toggleLevels(),
  marking: toggleMarking,
  heat: () => picture.toggleHeat(),
  places() {
    grid.togglePlaces();
    draw();
  },
  like: findAlike,
  back: goBack,
  refresh: () => void refresh(),
  undo: () => takeStep("undo"),
  redo: () => takeStep("redo"),
  "show-guessed": () => void open({ ...view, name: "guessed" }),
  "show-marked": () => void open({ ...view, name: "marked" }),
  "add-class": addClass,
  rename: renameClass,
  "change-key": changeKey,
  delete: deleteClass,
  "spot-check": spotCheck,
  "cancel-spot-check": cancelSpotCheck,
  improve,
  export: showExports,
  help: () => $dialog("keys").showModal(),
};
