// Dialogs that ask something.

import { $, $button, $dialog, $input, closest, element } from "../dom.js";
import { dropWaiting } from "../turns.js";

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", (event) => closest(event, "[data-close]") && dialog.close(""));
  // The key that opened it may still be down.
  dialog.addEventListener(
    "keydown",
    (event) => event.repeat && ["Enter", "/"].includes(event.key) && event.preventDefault(),
  );
}

/**
 * Opens a dialog, and resolves to the value that it is closed with: "" if it is cancelled.
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<string>}
 */
export function answerOf(dialog) {
  dropWaiting(); // They were pressed with no thought of a question.
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

/**
 * Resolves to one of the choices, or to null. Enter takes the first.
 * @param {string} title
 * @param {string} hint
 * @param {string[]} choices
 */
export async function ask(title, hint, choices) {
  $("question-title").textContent = title;
  $("question-hint").textContent = hint;
  const buttons = choices.map((value, place) =>
    element("button", { value, className: place ? "" : "primary", autofocus: !place }, value),
  );
  $("question-choices").replaceChildren(...buttons.reverse());
  return (await answerOf($dialog("question"))) || null;
}

/**
 * Asks for a line of text and passes it to `use`. If that fails, the dialog stays, and says why.
 * @template T
 * @param {{ title: string, hint: string, verb: string, value?: string, mayBeEmpty?: boolean }} question
 * @param {(text: string) => Promise<T>} use
 */
export async function askText({ title, hint, verb, value = "", mayBeEmpty = false }, use) {
  const [dialog, input, button] = [$dialog("asking"), $input("answer"), $button("asking-verb")];
  $("asking-title").textContent = title;
  $("asking-hint").textContent = hint;
  $("asking-error").textContent = "";
  button.textContent = verb;
  Object.assign(input, { value, required: !mayBeEmpty });
  /** @type {T | undefined} */
  let result;
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      result = await use(input.value.trim());
      dialog.close();
    } catch (error) {
      $("asking-error").textContent = /** @type {Error} */ (error).message;
      input.focus();
    }
    button.disabled = false;
  };
  const closed = answerOf(dialog);
  input.select();
  await closed;
  return result;
}
