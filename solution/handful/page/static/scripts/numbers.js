// Small sums, and numbers as people read them.

// Made once, since that takes as long as drawing a tile.
export const number = new Intl.NumberFormat("en").format;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * "1 image", "2 images".
 * @param {number} count
 * @param {string} one
 */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @type {(from: number, to: number) => number[]} */
export const range = (from, to) => Array.from({ length: to - from + 1 }, (_, step) => from + step);

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
