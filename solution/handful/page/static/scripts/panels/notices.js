// What has gone wrong or happened behind the user's back, and what they can do about it.

import { nameOf } from "../classes/marks.js";
import { $, $dialog, element } from "../dom.js";
import { draw } from "../drawing.js";
import { counted, number } from "../numbers.js";
import { call, imageAddress, LOST } from "../server/api.js";
import { change } from "../server/changes.js";
import { images } from "../server/images.js";
import { isLost, state } from "../server/state.js";
import { DISMISS, drawMessages } from "./messages.js";
import { answerOf } from "./questions.js";

/** @import { Change, Notice } from "../server/replies.js" */
/** @import { Message } from "./messages.js" */

export function drawNotices() {
  const problems = isLost ? [LOST] : state.problems;
  /** @type {Message[]} */
  const messages = problems.map((text) => ({ text, isError: true, buttons: [] }));
  if (images.refused.size) messages.push(refusal(problems));
  if (images.failure && !isLost) {
    const retry = () => {
      images.outdate();
      draw();
    };
    const text = `The labels and guesses on show may be out of date. ${images.failure}`;
    messages.push({ text, isError: true, buttons: [["Try again", retry]] });
  }
  drawMessages([...messages, ...(isLost ? [] : state.notices.map(notice).reverse())]);
}

/**
 * One message for all the labels that were refused, so that one answer settles them all.
 * @param {string[]} problems These are on show already.
 * @returns {Message}
 */
function refusal(problems) {
  const errors = [...images.refused.values()].map(({ error }) => error);
  const isConflict = errors.some((error) => error.isConflict);
  const conflict = "Images were changed in another tab or program since this list was made.";
  const causes = new Set(errors.map((error) => (error.isConflict ? conflict : error.message)));
  const why = [...causes].filter((own) => !problems.includes(own)).join(" ");
  const them = errors.length === 1 ? "it" : "them";
  const discard = () => {
    images.refused.clear();
    draw();
  };
  return {
    text: `${counted(errors.length, "label is", "labels are")} not saved. ${why}`,
    isError: true,
    buttons: [
      [isConflict ? `Overwrite ${them}` : "Try again", () => images.sendRefused(isConflict)],
      [`Discard ${them}`, discard],
    ],
  };
}

/** @type {(own: Notice) => Message} */
function notice([own, text, undo, listed]) {
  const dismiss = () => call("dismiss", { notice: own });
  const revision = undo ?? listed;
  const review = async () => revision !== null && (await showChanges(revision, undo !== null)) && dismiss();
  /** @type {Message["buttons"]} */
  const buttons = revision === null ? [] : [[undo === null ? "Show the changes" : "Put them back…", review]];
  return { text, number: own, isError: false, buttons: [...buttons, [DISMISS, dismiss]] };
}

/**
 * Lists what a revision changed. Resolves to whether any of it was put back.
 * @param {number} revision
 * @param {boolean} canRestore
 */
async function showChanges(revision, canRestore) {
  const { changes, count } = await call("explain", { revision });
  const canChoose = canRestore && count === changes.length;
  const kept = new Set();
  /** @param {Change} own */
  const row = ({ id, name, before, after }) => {
    const onchange = () => kept.delete(id) || kept.add(id);
    return element(
      "label",
      {},
      canChoose && element("input", { type: "checkbox", checked: true, onchange }),
      id < 0 ? element("i") : element("img", { src: imageAddress(id), alt: "", loading: "lazy" }),
      element("span", { className: "name", title: name }, name),
      element("span", {}, "was ", element("b", {}, nameOf(before)), ", now ", element("b", {}, nameOf(after))),
    );
  };
  $("changes-title").textContent = canRestore ? "Put labels back" : "What has changed";
  const cut = count > changes.length ? ` The first ${number(changes.length)} are listed.` : "";
  const advice = canChoose ? " Untick any that should stay as they are now." : "";
  $("changes-hint").textContent = `${counted(count, "label has", "labels have")} changed.${cut}${advice}`;
  $("changes-list").replaceChildren(...changes.map(row));
  $("restore").hidden = !canRestore;
  if (!(await answerOf($dialog("changes"))) || kept.size === count) return false;
  const chosen = changes.map(({ id }) => id).filter((id) => !kept.has(id));
  await change("undo", { revision, images: kept.size ? chosen : undefined });
  return true;
}
