// How good the guesses are. Warnings come before any figure, and only a spot check gives an interval.

import { nameOf } from "../classes/marks.js";
import { $, $button, element, redraw } from "../dom.js";
import { open } from "../lists/list.js";
import { counted, number, percent } from "../numbers.js";
import { call } from "../server/api.js";
import { catchUp, state } from "../server/state.js";

/** @import { Estimate, SpotCheck } from "../server/replies.js" */

/** @param {number} share */
const figure = (share) => element("b", {}, percent(share));

export function drawAccuracy() {
  const { estimate, spot_check: spot } = state;
  const warnings = [...new Set([...(state.warnings ?? []), ...(estimate?.warnings ?? [])])];
  const title = estimate?.is_audited ? "Checked accuracy" : "Estimated accuracy";
  const action = spot?.left ? `Spot check: ${number(spot.left)} left` : spot ? "Check more" : "Spot check";
  redraw($("warnings"), warnings, () => warnings.map((text) => element("p", {}, text)));
  redraw($("accuracy-title"), title, () => [title]);
  const isComing = !state.is_settled && state.classes.filter((own) => own.count).length > 1;
  const wait = isComing ? "It is being worked out…" : "Label a few images of two classes or more.";
  redraw($("estimate"), estimate ?? wait, () => (estimate ? recalls(estimate) : [wait]));
  redraw($("spot-result"), [spot, Boolean(estimate)], () => checked(spot, Boolean(estimate)));
  redraw($("spot-check"), action, () => [action]);
  $button("spot-check").disabled = !state.has_guesses;
}

/** @param {Estimate} estimate */
function recalls({ accuracy, mean_recall = accuracy, worst }) {
  const isWorse = worst && percent(worst[1]) !== percent(mean_recall);
  return [
    figure(mean_recall),
    " of a class is recognised, on average.",
    isWorse && ` The worst is ${nameOf(worst[0])}, at ${percent(worst[1])}.`,
  ];
}

/** @type {(spot: SpotCheck | null, hasEstimate: boolean) => (Node | string | false)[]} */
function checked(spot, hasEstimate) {
  if (!spot?.interval) {
    return [hasEstimate && "That is estimated from your labels. A spot check measures it on the pile."];
  }
  const [low, high] = spot.interval.map(percent);
  return [
    figure(spot.accuracy ?? (spot.right ?? 0) / spot.tested),
    ` (${low} to ${high}) of guesses are right, by a spot check of ${counted(spot.tested, "image")}.`,
    Boolean(spot.more) && ` About ${number(spot.more ?? 0)} more would narrow that enough.`,
  ];
}

/** Goes on with the spot check, or draws images for one. */
export async function spotCheck() {
  if (!state.spot_check?.left) await call("start_spot_check");
  await catchUp();
  void open({ name: "spot" });
}
