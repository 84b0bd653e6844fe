// Runs the user's actions in the order they were asked for. A key that is pressed while an undo or a picture is on its
// way waits, and so acts on the image that it was meant for.

import { drawIfDue } from "./drawing.js";

/** @typedef {() => unknown} Action If it returns a promise, later actions wait for that. */

/** @type {Action[]} */
const waiting = [];
let isBusy = false;

/** @param {Action} action */
export function inTurn(action) {
  waiting.push(action);
  if (!isBusy) void work();
}

/** For when the user has turned to other images than the waiting keys were meant for. Returns their number. */
export const dropWaiting = () => waiting.splice(0).length;

async function work() {
  isBusy = document.body.toggleAttribute("data-busy", true);
  for (let action = waiting.shift(); action; action = waiting.shift()) {
    try {
      drawIfDue(); // An action acts on what is shown.
      const result = action();
      if (result instanceof Promise) await result;
    } catch (error) {
      dropWaiting();
      reportError(error);
    }
  }
  isBusy = document.body.toggleAttribute("data-busy", false);
}
