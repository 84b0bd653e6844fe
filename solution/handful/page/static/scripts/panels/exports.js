// The dialog of exports. One that is under way goes on when the dialog is closed.

import { $, $dialog, find } from "../dom.js";
import { draw } from "../drawing.js";
import { number } from "../numbers.js";
import { call } from "../server/api.js";
import { state } from "../server/state.js";
import { complain, say } from "./messages.js";

/** @import { State } from "../server/replies.js" */

const dialog = $dialog("exports");
/** @type {string | null} The one that this tab has asked for. */
let asked = null;
let isCancelled = false;

const forms = [...dialog.querySelectorAll("form")].map((form) => {
  const name = form.dataset.export ?? "";
  const [input, output] = [find("input", HTMLInputElement, form), find("output", HTMLOutputElement, form)];
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (asked || state.exporting) return;
    [asked, isCancelled] = [name, false];
    Object.assign(output, { className: "", value: "" });
    draw();
    try {
      output.value = `✓ Written to ${await call("export", { name, path: input.value })}`;
      if (!dialog.open) say(output.value);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      Object.assign(output, { className: isCancelled ? "quiet" : "error", value: message });
      if (!dialog.open && !isCancelled) complain(`The export failed. ${message}`);
    }
    asked = null;
    draw();
  };
  return { name, form, button: find("button", HTMLButtonElement, form) };
});

$("cancel-export").onclick = () => {
  isCancelled = true;
  return call("cancel_export");
};

export function showExports() {
  $("exports-hint").textContent =
    `Your labels are already saved in ${state.table}. These go beside it, unless you give a whole path.`;
  dialog.showModal();
}

/**
 * What an export is doing, and the share that is done if that is known.
 * @param {State["exporting"]} exporting
 * @returns {[string, number | null]}
 */
export function exportProgress(exporting) {
  if (!exporting?.total) return ["Exporting…", null];
  const { stage, done, total } = exporting;
  const text = stage === "waiting" ? "The export waits for the pile to be read" : "Exporting";
  return [`${text}: ${number(done)} of ${number(total)}`, done / total];
}

/** @type {(id: string, progress: [text: string, share: number | null]) => void} */
export function drawMeter(id, [text, share]) {
  $(`${id}-text`).textContent = text;
  if (share === null) $(`${id}-bar`).removeAttribute("value");
  else $(`${id}-bar`).setAttribute("value", String(share));
}

export function drawExports() {
  const running = state.exporting?.name ?? asked;
  const progress = $("exporting");
  progress.hidden = !running;
  for (const { name, form, button } of forms) {
    button.ariaDisabled = String(Boolean(running));
    if (name === running && progress.parentElement !== form) form.append(progress);
  }
  if (running) drawMeter("exporting", exportProgress(state.exporting));
}
