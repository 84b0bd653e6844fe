// The classes as this tab knows them. A mark is [label, aside]: a class's name, or why an image is set aside.

import { splitNames } from "./names.js";

/** @import { Class, Mark } from "../server/replies.js" */
/** @import { Part } from "./names.js" */
/** @typedef {{ key: string, hue?: number, parts?: Part[] | undefined }} Look `parts` are those of its name. */

/** @type {Mark} */
export const OPEN = ["", ""];
/** @type {Mark} */
export const NONE = ["", "none"];
/** @type {Mark} */
export const SKIPPED = ["", "skipped"];

const ASIDE = {
  "": { name: "No label", key: "" },
  none: { name: "None of them", key: "-" },
  skipped: { name: "Skipped", key: "." },
};
const GOLDEN_ANGLE = 137.5;
/** @type {Map<string, Look & { mark: Mark }>} */
let classes = new Map();
/** @type {Map<string, string>} What became of the names that are no class's any more. */
const successors = new Map();
/** Changes whenever a class's look may have, for the signatures of what is drawn. */
export let looks = 0;
let described = "";

/** @type {(a: Mark | null | undefined, b: Mark | null | undefined) => boolean} */
export const same = (a, b) => Boolean(a && b && a[0] === b[0] && a[1] === b[1]);

/** @param {Mark} mark */
export const nameOf = ([label, aside]) => label || ASIDE[aside].name;

/** @type {(name: string) => Mark} */
export const markNamed = (name) => classes.get(name)?.mark ?? [name, ""];

export const classMarks = () => [...classes.values()].map(({ mark }) => mark);

/** @param {string} key */
export const markWithKey = (key) => [...classes.values()].find((own) => own.key === key)?.mark;

/** @type {(mark: Mark) => Look} */
export const lookOf = (mark) => classes.get(mark[0]) ?? { key: ASIDE[mark[1]].key };

/** @param {Class[]} list */
export function setClasses(list) {
  const latest = JSON.stringify(list.map(({ name, key }) => [name, key]));
  if (latest === described) return;
  [described, looks] = [latest, looks + 1];
  const names = list.map(({ name }) => name);
  [...classes.keys()].forEach((old, place) => {
    const heir = names[place]; // A renamed class keeps its place.
    if (heir && !names.includes(old) && !classes.has(heir)) successors.set(old, heir);
  });
  for (const name of names) if (!classes.has(name)) successors.delete(name);
  const parts = splitNames(names);
  classes = new Map(
    list.map(({ name, key }, place) => {
      const hue = (215 + GOLDEN_ANGLE * place) % 360;
      return [name, { key, hue, parts: parts[place], mark: markNamed(name) }];
    }),
  );
}

/**
 * A mark from some time ago, under its class's name of today. It is null if the class has gone.
 * @param {Mark} mark
 * @returns {Mark | null}
 */
export function currentMark(mark) {
  if (!mark[0]) return mark;
  const own = classes.get(mark[0]);
  const successor = successors.get(mark[0]);
  return own?.mark ?? (successor ? currentMark([successor, ""]) : null);
}
