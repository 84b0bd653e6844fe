// Sends this tab's changes one at a time, and keeps its undo history.

import { call } from "./api.js";
import { $ } from "./dom.js";
import { complain } from "./messages.js";

const CONFLICT = 409;
const tab = crypto.randomUUID();
const history = { undo: [], redo: [] };
let queue = Promise.resolve(), unsaved = 0, hasFailed = false, isLost = false;

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

function drawStatus() {
  const state = hasFailed || isLost ? "failed" : unsaved ? "saving" : "saved";
  $("saved").dataset.state = state;
  $("saved").textContent = isLost ? "No connection" : { failed: "Not saved", saving: "Saving…", saved: "✓ Saved" }[state];
  for (const way in history) $(way).disabled = !history[way].length;
}

export function setLost(lost) {
  isLost = lost;
  drawStatus();
}

/** Resolves to the new revision, or to null after telling the user why there is none. */
function enqueue(send, overwrite) {
  unsaved++;
  drawStatus();
  const saved = (revision) => {
    hasFailed = false;
    return revision;
  };
  const failed = (error) => {
    hasFailed = true;
    complain(`Not saved. ${error.message}`, error.status === CONFLICT && overwrite && ["Overwrite them", overwrite]);
    return null;
  };
  return (queue = queue.then(send).then(saved, failed).finally(() => (unsaved--, drawStatus())));
}

export function change(name, values, overwrite) {
  return enqueue(async () => {
    const revision = await call(name, { ...values, tab });
    history.undo.push(revision);
    history.redo = [];
    return revision;
  }, overwrite);
}

/** `way` is "undo" or "redo". */
export function step(way) {
  return enqueue(async () => {
    const revision = history[way].pop();
    if (revision === undefined) return null;
    const result = await call("undo", { revision, tab }).catch((error) => {
      if (error.status !== CONFLICT) history[way].push(revision); // That one would block all earlier steps.
      throw error;
    });
    history[way === "undo" ? "redo" : "undo"].push(result);
    return result;
  });
}
