// The page is drawn from what it knows. Whatever changes that calls `draw`.

/** @type {(() => void)[]} */
const painters = [];

/** @param {(() => void)[]} added */
export function drawWith(...added) {
  painters.push(...added);
}

export function draw() {
  for (const paint of painters) paint();
}
