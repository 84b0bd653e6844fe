// How good the guesses are. Warnings come before any figure, and only a spot check gives an interval.

import { currentMark, nameOf } from "../classes/marks.js";
import { $, $button, element, redraw } from "../dom.js";
import { open, view } from "../lists/list.js";
import { counted, number, percent } from "../numbers.js";
import { call } from "../server/api.js";
import { catchUp, state } from "../server/state.js";

/** @import { Child } from "../dom.js" */
/** @import { Estimate } from "../server/replies.js" */

/** @param {number} share */
const figure = (share) => element("b", {}, percent(share));

/** Too many skipped images leave a spot check unused. */
const isUnfinished = ({ spot_check, estimate } = state) =>
  spot_check.left > 0 || (spot_check.skipped > 0 && !estimate?.checks);

export function drawAccuracy() {
  const { estimate, warnings, spot_check: spot } = state;
  const title = estimate?.checks ? "Checked accuracy" : "Estimated accuracy";
  const isComing = !state.is_settled && state.classes.filter((own) => own.count).length > 1;
  const wait = isComing
    ? "It is being worked out…"
    : !state.has_guesses && "Label a few images of two classes or more.";
  const another = `${estimate?.checks ? "Check another" : "Spot check"} ${counted(spot.next, "image")}`;
  const action = isUnfinished() ? `Spot check: ${number(spot.left || spot.skipped)} left` : another;
  redraw($("warnings"), warnings, () => warnings.map((text) => element("p", {}, text)));
  redraw($("accuracy-title"), title, () => [title]);
  redraw($("estimate"), estimate ?? wait, () => (estimate ? recalls(estimate) : [wait]));
  redraw($("spot-result"), estimate, () => (estimate ? basis(estimate) : []));
  redraw($("accepted"), estimate, () => [estimate && acceptance(estimate)]);
  redraw($("spot-check"), action, () => [action]);
  const [read, total] = state.embedded;
  const canDraw = state.has_guesses && read === total && state.marked + state.skipped < state.images;
  $button("spot-check").disabled = !isUnfinished() && !canDraw;
  $("cancel-spot-check").hidden = view.name !== "spot" || !isUnfinished();
}

/** @type {(estimate: Estimate) => Child[]} */
function recalls({ mean_recall, worst: [mark, recall] }) {
  const isWorse = percent(recall) !== percent(mean_recall);
  return [
    figure(mean_recall),
    " of a class is recognised, on average.",
    isWorse && ` Worst: ${nameOf(currentMark(mark) ?? mark)}, ${percent(recall)}.`,
  ];
}

/** @type {(estimate: Estimate) => Child[]} */
function basis({ accuracy, interval, checks }) {
  if (!interval) return ["From your labels alone."];
  const [low, high] = interval.map(percent);
  return [
    figure(accuracy),
    ` (${low} to ${high}) of guesses are right, by a spot check of ${counted(checks, "image")}.`,
  ];
}

/** @param {Estimate} estimate */
function acceptance({ accepted, guessed, more_checks }) {
  if (!guessed) return "";
  const more = more_checks ? ` About ${counted(more_checks, "more check")} would raise that.` : "";
  return `${number(accepted)} of ${counted(guessed, "guess", "guesses")} can be accepted unseen.${more}`;
}

/** Goes on with the spot check, or draws images for one. */
export async function spotCheck() {
  if (!isUnfinished()) await call("start_spot_check", { size: state.spot_check.next });
  await catchUp();
  void open({ name: "spot" });
}

export async function cancelSpotCheck() {
  await call("cancel_spot_check");
  await catchUp();
  void open({ name: "next" });
}
