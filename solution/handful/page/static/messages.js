// Errors and notices. They float over the grid, so that they push nothing aside.

import { call } from "./api.js";
import { $, element, redraw } from "./dom.js";

let lasting = [];
let own = null;

/** Shows this tab's latest error until it is dismissed or replaced. `remedy` is [text, action]. */
export function complain(text, remedy) {
  own = text && { text, isError: true, remedy, dismiss: () => complain(null) };
  draw();
}

/** The server's problems and notices. `restore(revision)` takes back what a notice tells of. */
export function showLasting(problems, notices, restore) {
  lasting = [
    ...problems.map((text) => ({ text, isError: true })),
    ...notices.map(([notice, text, revision]) => ({
      text,
      notice,
      remedy: revision !== null && ["Put them back", () => restore(revision)],
      dismiss: () => call("dismiss", { notice }).catch((error) => complain(error.message)),
    })),
  ];
  draw();
}

function draw() {
  const isRepeat = own && lasting.some(({ text }) => own.text.endsWith(text));
  const messages = own && !isRepeat ? [...lasting, own] : lasting;
  redraw($("messages"), messages.map(({ text, notice }) => [text, notice]), () => messages.map(box));
}

function box({ text, isError, remedy, dismiss }) {
  return element(
    "div",
    { className: isError ? "message error" : "message" },
    element("span", {}, text),
    remedy && element("button", { onclick: () => (dismiss(), remedy[1]()) }, remedy[0]),
    dismiss && element("button", { onclick: dismiss, ariaLabel: "Dismiss" }, "✕"),
  );
}
