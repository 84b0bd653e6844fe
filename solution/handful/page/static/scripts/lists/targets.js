// Which images an action is for, and where the cursor goes after it. No image is a target unless it is in sight or selected.

import { say } from "../panels/messages.js";
import { viewer } from "../panels/viewer.js";
import { isLost } from "../server/state.js";
import { grid, list, selection } from "./list.js";

/** @import { Step } from "../server/changes.js" */
/** @import { List } from "./list.js" */
/** @typedef {{ id: number, place: number | null }} Target A burst's neighbour has no place. */

/** Once the list has jumped, keys that come without this pause, in ms, were meant for the images shown before. */
const TIME_TO_LOOK = 600;
let lookingUntil = 0;

/** @type {(places: number[]) => Target[]} */
export const targetsAt = (places) =>
  places.flatMap((place) => {
    const id = grid.images[place];
    return id === undefined ? [] : [{ id, place }];
  });

/**
 * Calls `act` with the image in the viewer, or else the selected ones, or else the one under the cursor. If there is
 * none that the user can see, it says why. A picture that is on its way is waited for.
 * @param {(targets: Target[], list: List) => unknown} act
 */
export function withTargets(act) {
  const own = list;
  if (!own) return say("The list is still loading, so that did nothing.", true);
  if (isLost) return say("Nothing can be saved until the server answers.", true);
  if (!viewer.isOpen && selection.places.size) return act(targetsAt(selection.sorted), own);
  const [target] = viewer.neighbour === null ? targetsAt([selection.cursor]) : [{ id: viewer.neighbour, place: null }];
  if (!target) return say(grid.images.length ? "That was the last image. R updates the list." : "", true);
  const unseen = () => say("This image is not on show, so nothing was done to it.", true);
  if (viewer.isOpen) {
    if (viewer.isShowing(target.id)) return act([target], own);
    return viewer.loaded.then(() => (viewer.isShowing(target.id) && list === own ? act([target], own) : unseen()));
  }
  if (grid.tiles.get(selection.cursor)?.node.classList.contains("broken")) return unseen();
  if (grid.isInSight(selection.cursor) && performance.now() > lookingUntil) return act([target], own);
  lookingUntil = performance.now() + TIME_TO_LOOK;
  selection.moveTo(selection.cursor);
  return say("The outlined image was out of sight, so nothing was done to it. Here it is.", true);
}

/**
 * Moves the cursor past the targets, scrolling only if it led. Returns what puts it back for an undo.
 * @param {Target[]} targets
 */
export function movePast(targets) {
  const place = targets.at(-1)?.place ?? null;
  const hasLed = viewer.isOpen || !selection.places.size;
  return remembering(() => {
    if (place === null) return viewer.look(null);
    if (hasLed) grid.reveal(place + 1);
    selection.set(hasLed ? selection.places : [], place + 1);
  });
}

/**
 * @param {() => void} move
 * @returns {Step["onStep"]}
 */
export function remembering(move) {
  const here = () => ({ places: selection.sorted, cursor: selection.cursor });
  const [own, undo] = [list, here()];
  move();
  const states = { undo, redo: here() };
  return (way) => {
    if (list !== own) return false;
    const { places, cursor } = states[way];
    if (!places.some((place) => grid.isInSight(place))) grid.reveal(places[0] ?? cursor);
    selection.set(places, cursor);
    return true;
  };
}
