// Errors and notices. They float over the grid, so that they push nothing aside.

import { call } from "./api.js";
import { $, element, redraw } from "./dom.js";

let lasting = [];
let own = null, complaints = 0;

/** Shows this tab's latest error until it is dismissed or replaced. `remedy` is [text, action]. */
export function complain(text, remedy) {
  const dismiss = () => complain(null);
  own = text && { text, isError: true, notice: `own ${complaints++}`, remedy, dismiss };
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
      outlastsFailure: true,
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

function box({ text, isError, remedy, dismiss, outlastsFailure }) {
  const onclick = async () => (outlastsFailure ? (await remedy[1]()) !== null && dismiss() : (dismiss(), remedy[1]()));
  return element(
    "div",
    { className: isError ? "message error" : "message" },
    element("span", {}, text),
    remedy && element("button", { onclick }, remedy[0]),
    dismiss && element("button", { onclick: dismiss, ariaLabel: "Dismiss" }, "✕"),
  );
}
