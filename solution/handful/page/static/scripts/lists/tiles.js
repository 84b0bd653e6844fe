// Draws the list: its title, its sections and its tiles.

import { badge, captions } from "../classes/captions.js";
import { currentMark, looks, SKIPPED, same } from "../classes/marks.js";
import { $, element, redraw } from "../dom.js";
import { counted, number } from "../numbers.js";
import { REJECTED } from "../panels/finds.js";
import { images } from "../server/images.js";
import { state } from "../server/state.js";
import { grid, isOld, list, selection, showGuess, view } from "./list.js";
import { emptyText, titleOf, VIEWS } from "./views.js";

/** @import { Placed, Tile } from "./grid.js" */

export function drawList() {
  drawBar();
  grid.node.ariaBusy = String(!list);
  const { length } = grid.images;
  $("empty").hidden = !list || length > 0;
  if (!list) return;
  if (!length) {
    $("empty").textContent = list.empty ?? emptyText(view, state);
    $("empty").classList.toggle("error", list.hasFailed || state.pile !== "ok");
  }
  grid.node.classList.toggle("selecting", selection.places.size > 0);
  grid.node.setAttribute("aria-activedescendant", `tile-${selection.cursor}`);
  grid.update();
  for (const [section, { node }] of grid.headers) redraw(node, looks, () => header(section));
  for (const [place, tile] of grid.tiles) drawTile(tile, place);
}

function drawBar() {
  const { name, subject } = view;
  const early = "Handful is still reading the pile. You can start on these meanwhile.";
  const [title, hint] = [titleOf(view), list?.is_early ? early : VIEWS[name].hint];
  const earlier = list?.earlier && `← ${titleOf(list.earlier.list.view)}`;
  redraw($("view-title"), title, () => [title]);
  redraw($("view-hint"), hint, () => [hint]);
  redraw($("back"), earlier ?? null, () => [
    element("span", { className: "name" }, earlier),
    element("kbd", {}, "Esc"),
  ]);
  $("back").hidden = !earlier;
  $("class-tools").hidden = !subject || same(subject, SKIPPED);
  $("rename").hidden = $("change-key").hidden = $("delete").hidden = !subject?.[0];
  for (const own of ["guessed", "marked"]) $(`show-${own}`).ariaPressed = String(name === own);
  $("places").hidden = $("heat").hidden = !state.has_heat;
  $("places").ariaPressed = String(grid.showsPlaces);
  $("refresh").classList.toggle("due", isOld() || Boolean(list?.hasFailed));
}

/** @type {(action: string, className: string, text: string) => HTMLElement} */
function button(action, className, text) {
  const node = element("button", { className, tabIndex: -1 }, text);
  node.dataset.action = action;
  return node;
}

/** @param {Placed} section */
function header({ guess, mark, number: index, images: ids, first }) {
  const own = guess ?? mark;
  const title = own ? badge(currentMark(own) ?? own) : [element("span", { className: "name" }, `Group ${index + 1}`)];
  const select = button("select", "", `Select ${number(ids.length)}`);
  select.dataset.place = String(first);
  return [...title, select];
}

/** @param {number} copies */
const sameAs = (copies) => `${counted(copies, "other file is", "other files are")} the same, and labelled with it.`;

/** @type {(tile: Tile, place: number) => void} */
function drawTile({ id, node, text }, place) {
  const image = images.get(id);
  node.ariaSelected = String(selection.places.has(place));
  node.classList.toggle("cursor", place === selection.cursor);
  node.dataset.fresh = String(images.isFresh(id));
  if (!image) return;
  const guess = showGuess(image, place);
  node.classList.toggle("wrong", Boolean(guess?.isCrossed));
  const marks = image.boxes.filter((box) => box[4] !== REJECTED).length;
  redraw(text, [image, guess, looks, images.refused.get(id)?.mark], () => [
    ...captions(image, guess),
    marks > 0 && element("small", { className: "boxed" }, counted(marks, "mark")),
    image.copies > 0 && element("small", { className: "copies", title: sameAs(image.copies) }, `×${image.copies + 1}`),
  ]);
  if (node.title) return; // Replacing a button during a press would lose the click.
  node.title = image.name;
  node.append(button("enlarge", "enlarge", "View"));
  if (grid.sectionAt(place)?.guess) node.append(button("accept", "down primary", "Accept to here"));
}
