// Sends this tab's changes one at a time, and keeps its undo history.

import { draw } from "../drawing.js";
import { call } from "./api.js";

/** @import { Refusal } from "./api.js" */
/** @import { Edit } from "./replies.js" */
/** @typedef {"undo" | "redo"} Way */
/** @typedef {{ revision: number, onStep?: ((way: Way) => boolean) | undefined }} Step */

const tab = crypto.randomUUID();
/** @type {Record<Way, Step[]>} */
export const history = { undo: [], redo: [] };
/** How many changes are on their way. */
export let unsaved = 0;
/** The revision that this tab's last change made. */
export let lastRevision = 0;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * @template T
 * @param {() => Promise<T>} send
 */
function enqueue(send) {
  unsaved++;
  draw();
  const sent = queue.then(send).finally(() => unsaved--);
  // A task later, so that whoever asked has taken in the result.
  queue = sent.catch(() => {}).then(() => setTimeout(draw));
  return sent;
}

/** The server remembers what can be undone, also from earlier days. */
export function resumeHistory() {
  const resumed = queue.then(async () => {
    const { undo, redo } = await call("history");
    history.undo = undo.map((revision) => ({ revision }));
    history.redo = redo.map((revision) => ({ revision }));
    draw();
  });
  queue = resumed.catch(() => {});
  return resumed;
}

/**
 * Rejects with a `Refusal` if it is not saved.
 * @param {Edit} name
 * @param {object} values
 * @param {Step["onStep"]} [onStep] Puts the cursor where it was, and says whether it could.
 */
export function change(name, values, onStep) {
  return enqueue(async () => {
    lastRevision = await call(name, { ...values, tab });
    history.undo.push({ revision: lastRevision, onStep });
    history.redo = [];
  });
}

/**
 * Resolves to the step that was taken, if there was one.
 * @param {Way} way
 */
export function step(way) {
  return enqueue(async () => {
    const last = history[way].pop();
    if (!last) return null;
    lastRevision = await call("undo", { revision: last.revision, tab }).catch((/** @type {Refusal} */ error) => {
      if (!error.isConflict) history[way].push(last); // One in conflict would block all earlier steps.
      throw error;
    });
    const taken = { ...last, revision: lastRevision };
    history[way === "undo" ? "redo" : "undo"].push(taken);
    return taken;
  });
}
