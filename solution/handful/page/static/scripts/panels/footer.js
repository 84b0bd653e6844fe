// The buttons that act on images, and what they would act on.

import { badge } from "../classes/captions.js";
import { classMarks, looks } from "../classes/marks.js";
import { $, $button, element, redraw } from "../dom.js";
import { grid, selection, view } from "../lists/list.js";
import { number } from "../numbers.js";
import { isMarking } from "./boxes.js";
import { viewer } from "./viewer.js";

export function drawFooter() {
  const count = viewer.isOpen ? 0 : selection.places.size;
  const isOnImage = selection.cursor < grid.images.length;
  const isSuspects = view.name === "suspects";
  const nothing = grid.images.length ? "End of the list" : "";
  const targets = isMarking() ? "Marking" : count ? `${number(count)} selected` : isOnImage ? "This image" : nothing;
  redraw($("targets"), targets, () => [targets]);
  for (const button of $("actions").querySelectorAll("button")) button.disabled = !grid.images.length;
  $("accept-down").hidden = viewer.isOpen || !grid.sections[0]?.guess;
  $("enlarge").hidden = viewer.isOpen;
  for (const id of ["accept", "disagree"]) $button(id).disabled ||= view.name === "spot";
  redraw($("accept-text"), isSuspects, () => [isSuspects ? "Accept suggestion" : "Accept guess"]);
  redraw($("disagree-text"), isSuspects, () => [isSuspects ? "Label is right" : "Not this class"]);
  for (const id of ["chips", "viewer-classes"]) redraw($(id), looks, chips);
}

function chips() {
  const buttons = classMarks().map((mark) => {
    const button = element("button", { title: mark[0] }, ...badge(mark));
    button.dataset.label = mark[0];
    return button;
  });
  const none = "No classes yet. Choose “Label as…” to name the class of an image, or of those that you select.";
  return buttons.length ? buttons : [element("p", {}, none)];
}
