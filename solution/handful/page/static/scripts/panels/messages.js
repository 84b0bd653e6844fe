// Errors and notices, which have a row of their own under the images, and the line that says what a key did.

import { $, element, redraw } from "../dom.js";
import { draw } from "../drawing.js";
import { counted } from "../numbers.js";
import { dropWaiting } from "../turns.js";

/**
 * @typedef {object} Message
 * @property {string} text
 * @property {boolean} isError
 * @property {[text: string, action: () => unknown][]} buttons
 * @property {number} [number] Tells apart notices of the same text.
 */

export const DISMISS = "✕";
/** @type {Set<string>} This tab's errors, until each is dismissed. */
const complaints = new Set();

/** @param {string} text */
export function complain(text) {
  complaints.add(text);
  draw();
}

/** Whether a change of this tab's has failed, and the user has yet to dismiss that. */
export const hasUnsaved = () => [...complaints].some((text) => text.startsWith("Not saved."));

/**
 * Says what an action did or, with `isRefusal`, why it did nothing.
 * @param {string} text
 */
export function say(text, isRefusal = false) {
  // A new element, so that the same words are announced and lit up again.
  $("said").replaceChildren(element("span", { className: isRefusal ? "refusal" : "", title: text }, text));
}

export function forgoWaitingKeys() {
  const count = dropWaiting();
  say(count ? `${counted(count, "key was", "keys were")} still waiting, and did nothing.` : "", true);
}

/** @param {Message[]} lasting Those that the state of things gives. */
export function drawMessages(lasting) {
  /** @type {(text: string) => Message} */
  const ofComplaint = (text) => {
    const dismiss = () => complaints.delete(text) && draw();
    return { text, isError: true, buttons: [[DISMISS, dismiss]] };
  };
  const isRepeat = (/** @type {string} */ text) => lasting.some((own) => own.text === text);
  const messages = [...[...complaints].filter((text) => !isRepeat(text)).map(ofComplaint), ...lasting];
  redraw($("messages"), messages, () => messages.map(box));
}

/** @param {Message} message */
function box({ text, isError, buttons }) {
  return element(
    "div",
    { className: isError ? "message error" : "message" },
    element("span", {}, text),
    ...buttons.map(([own, action]) =>
      element("button", { onclick: () => void action(), ariaLabel: own === DISMISS ? "Dismiss" : own }, own),
    ),
  );
}
