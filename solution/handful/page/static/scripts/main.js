// Joins the parts of the page.

import { setClasses } from "./classes/marks.js";
import { listenToClicks } from "./clicks.js";
import { draw, drawWith } from "./drawing.js";
import { listenToKeys } from "./keys.js";
import { followClass, grid, open, refreshIfIdle, rememberedView, view } from "./lists/list.js";
import { drawList } from "./lists/tiles.js";
import { drawAccuracy } from "./panels/accuracy.js";
import { drawBoxes } from "./panels/boxes.js";
import { drawExports } from "./panels/exports.js";
import { drawFooter } from "./panels/footer.js";
import { drawModels } from "./panels/improving.js";
import { complain, drawMessages } from "./panels/messages.js";
import { drawNotices } from "./panels/notices.js";
import { drawProgress, drawRows, drawStatus } from "./panels/summary.js";
import { viewer } from "./panels/viewer.js";
import { LOST, Refusal } from "./server/api.js";
import { resumeHistory, unsaved } from "./server/changes.js";
import { images } from "./server/images.js";
import { follow, isLost, state } from "./server/state.js";

/** @type {unknown[]} What the panels were last drawn from. Scrolling changes none of it. */
let drawn = [];
let hasBegun = false;

function drawPage() {
  if (drawn[0] !== state || drawn[1] !== view) {
    drawn = [state, view];
    drawProgress();
    drawRows();
    drawAccuracy();
    drawModels();
  }
  drawList();
  drawStatus();
  drawNotices();
  drawFooter();
  drawExports();
  viewer.draw();
  drawBoxes();
  void images.watch([...viewer.ids, ...[...grid.tiles.values()].map(({ id }) => id)]);
  refreshIfIdle();
}

/**
 * No failure goes unseen, whoever forgot to catch it.
 * @param {Event} event
 * @param {unknown} error
 */
function report(event, error) {
  if (error instanceof Refusal) event.preventDefault();
  complain(error instanceof Refusal ? error.message : `The page has failed: ${error}. Reload it to go on.`);
}

function begin() {
  hasBegun = true;
  addEventListener("error", (event) => event.error && report(event, event.error));
  addEventListener("unhandledrejection", (event) => report(event, event.reason));
  addEventListener("beforeunload", (event) => (unsaved || (images.refused.size && !isLost)) && event.preventDefault());
  listenToClicks();
  listenToKeys();
  drawWith(drawPage);
  void resumeHistory();
  const hasLabels = state.classes.filter((own) => own.count).length > 1;
  void open(rememberedView() ?? { name: state.is_inspection ? "unfamiliar" : hasLabels ? "next" : "groups" });
}

void follow(() => {
  if (!state) return drawMessages([{ text: LOST, isError: true, buttons: [] }]);
  setClasses(state.classes);
  images.outdate();
  grid.retry();
  if (!hasBegun) begin();
  followClass();
  draw();
  document.body.dataset.guesses = state.is_answered ? "current" : "behind";
  document.body.dataset.version = String(state.version);
});
