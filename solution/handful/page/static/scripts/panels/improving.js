// The dialog that starts improving, and that chooses between the two models afterwards.

import { $, $dialog, $input, element, redraw } from "../dom.js";
import { counted, percent } from "../numbers.js";
import { call } from "../server/api.js";
import { catchUp, state } from "../server/state.js";
import { answerOf } from "./questions.js";

/** While it is improving, this cancels that. */
export async function improve() {
  if (state.improving) await call("cancel_improving");
  else {
    $input("minutes").valueAsNumber = Number(((await call("tuning_seconds")) / 60).toFixed(2));
    const answer = await answerOf($dialog("improving"));
    if (answer === "start") await call("improve", { seconds: 60 * $input("minutes").valueAsNumber });
    if (answer === "switch") await call("use_model", { improved: $("switch").dataset.to === "improved" });
  }
  await catchUp();
}

$("switch").onclick = () => $dialog("improving").close("switch");

export function drawModels() {
  const { improved, can_switch, comparison } = state.model;
  redraw($("improve"), Boolean(state.improving), () => [state.improving ? "Cancel improving" : "Improve…"]);
  $("models").hidden = !comparison && !can_switch;
  $("switch").hidden = !can_switch;
  $("switch").dataset.to = improved ? "first" : "improved";
  redraw($("switch"), improved, () => [improved ? "Go back to the first model" : "Use the fine-tuned model"]);
  /** @type {(name: string, share: number | undefined, isUsed: boolean) => HTMLElement} */
  const model = (name, share, isUsed) =>
    element(
      "div",
      { className: isUsed ? "model used" : "model" },
      element("span", {}, name, isUsed && " (in use)"),
      share !== undefined && element("b", {}, percent(share)),
    );
  redraw($("comparison"), state.model, () => [
    model("First model", comparison?.first, !improved),
    model("Fine-tuned model", comparison?.improved, improved),
    comparison &&
      element(
        "p",
        {},
        `How much of a class each recognises on average, tested on ${counted(comparison.tested, "held-out label")}.`,
      ),
  ]);
}
