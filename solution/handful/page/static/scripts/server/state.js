// The server's latest state, which this keeps up with.

import { fetchState } from "./api.js";

/** @import { State } from "./replies.js" */

/** @type {State} Nothing reads it before `follow` has had the first. */
export let state;
export let isLost = false;
let onNews = () => {};

/** @param {State | null} latest */
function take(latest) {
  // Two requests can be under way, and the older answer can come last.
  const isNew = latest && latest.version !== state?.version && latest.revision >= (state?.revision ?? 0);
  if (!isNew && isLost === !latest) return;
  isLost = !latest;
  if (isNew) state = latest;
  onNews();
}

/**
 * Calls `listener` for each new state, and when the server is lost or found again.
 * @param {() => void} listener
 */
export async function follow(listener) {
  onNews = listener;
  for (;;) {
    take(await fetchState(isLost ? 0 : (state?.version ?? 0)));
    await new Promise((resolve) => setTimeout(resolve, isLost ? 1000 : 30));
  }
}

/** For an action whose next key needs the classes as it left them. */
export async function catchUp() {
  take(await fetchState(0));
}
