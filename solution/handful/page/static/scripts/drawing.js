// The page is drawn from what it knows. Whatever changes that calls `draw`.

/** @type {(() => void)[]} */
const painters = [];
let isDue = false;

/** @param {(() => void)[]} added */
export function drawWith(...added) {
  painters.push(...added);
}

/** Once the running code has ended, however often it asks: one key changes several things. */
export function draw() {
  if (!isDue) queueMicrotask(drawIfDue);
  isDue = true;
}

export function drawIfDue() {
  if (!isDue) return;
  isDue = false;
  for (const paint of painters) paint();
}
