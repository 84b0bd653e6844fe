// A mark is [label, aside]: a class's name, or why an image is set aside. This draws them.

import { element, percent } from "./dom.js";

export const OPEN = ["", ""];
export const NONE = ["", "none"];
export const SKIPPED = ["", "skipped"];

const ASIDE = { none: { name: "None of them", key: "-" }, skipped: { name: "Skipped", key: "." } };
const GOLDEN_ANGLE = 137.5;
let classes = new Map();

export const same = (a, b) => Boolean(a && b) && a[0] === b[0] && a[1] === b[1];
export const nameOf = ([label, aside]) => label || ASIDE[aside].name;

export function setClasses(list) {
  classes = new Map(list.map((own, place) => [own.name, { ...own, hue: (215 + GOLDEN_ANGLE * place) % 360 }]));
}

export const lookOf = ([label, aside]) => {
  const { key, hue } = (label ? classes.get(label) : ASIDE[aside]) ?? {};
  return [key, hue];
};

function tinted(node, mark) {
  const [, hue] = lookOf(mark);
  node.style.setProperty("--hue", hue ?? 0);
  if (hue === undefined) node.style.setProperty("--saturation", "0%");
  return node;
}

/** The class's key and name, so that colour is never all that tells two apart. */
export function badge(mark) {
  return [
    tinted(element("kbd", { className: "key" }, lookOf(mark)[0]), mark),
    element("span", { className: "name", title: nameOf(mark) }, nameOf(mark)),
  ];
}

/** What is known of an image: its label, or else its guess. */
export function caption({ mark, guess, error, name, isSaving }) {
  const line = (kind, ...parts) => element("div", { className: `caption ${kind}` }, ...parts);
  if (!same(mark, OPEN)) {
    const end = element("small", {}, isSaving ? "…" : "✓");
    return tinted(line(isSaving ? "label saving" : "label", ...badge(mark), end), mark);
  }
  if (guess && !error) return guessCaption(guess);
  return line(error ? "error" : "open", element("span", { className: "name" }, name.split(/[/\\]/).pop()));
}

export function guessCaption([mark, confidence]) {
  const end = element("small", {}, `${percent(Math.min(confidence, 0.99))}?`);
  return element("div", { className: "caption guess" }, ...badge(mark), end);
}
