// What the marks on other images suggest for the one in the large view.

import { draw } from "../drawing.js";
import { call } from "../server/api.js";
import { state } from "../server/state.js";

/** @import { Box, Find } from "../server/replies.js" */

/** The label of a mark that only says that a find was wrong. */
export const REJECTED = "None of them";
const [SAME_PLACE, SAME_SIZE] = [0.35, 2];

/** @type {{ id: number, revision: number, finds: Find[], failure: string } | null} */
let latest = null;
let isAsking = false;

/**
 * Those that no mark has settled yet, or null until they are known. It asks again after any change.
 * @param {number} id
 * @param {Box[]} marks
 */
export function openFinds(id, marks) {
  if (!isAsking && !(latest?.id === id && latest.revision === state.revision)) void ask(id, state.revision);
  if (latest?.id !== id) return null;
  return { ...latest, finds: latest.finds.filter(([box]) => !marks.some((mark) => settles(mark, box))) };
}

/** @type {(id: number, revision: number) => Promise<void>} */
async function ask(id, revision) {
  isAsking = true;
  latest = await call("finds", { image: id }).then(
    (finds) => ({ id, revision, finds, failure: "" }),
    (/** @type {Error} */ { message }) => ({ id, revision, finds: [], failure: message }),
  );
  isAsking = false;
  draw();
}

/** @type {(mark: Box, find: Box) => boolean} Whether they are of one thing. */
function settles([x, y, width, height], [left, top, across, down]) {
  const gap = Math.hypot((x + width / 2 - left) / across - 0.5, (y + height / 2 - top) / down - 0.5);
  const ratio = width ? Math.sqrt((width * height) / (across * down)) : 1;
  return gap < SAME_PLACE && ratio < SAME_SIZE && ratio > 1 / SAME_SIZE;
}
