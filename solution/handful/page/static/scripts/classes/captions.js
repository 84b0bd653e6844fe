// Draws classes, and the line under an image.

import { element } from "../dom.js";
import { clamp, percent } from "../numbers.js";
import { images } from "../server/images.js";
import { lookOf, nameOf, OPEN, same } from "./marks.js";

/** @import { Child } from "../dom.js" */
/** @import { Known } from "../server/images.js" */
/** @import { Mark } from "../server/replies.js" */

/**
 * @typedef {object} Guess A guess as it is shown, which is what accepting it saves.
 * @property {Mark} mark
 * @property {number | null} chance Null if Handful has come to another guess since.
 * @property {boolean} isCrossed The user has said that it is wrong.
 */

/** @type {(node: HTMLElement, mark: Mark) => HTMLElement} */
function tinted(node, mark) {
  const { hue } = lookOf(mark);
  node.style.setProperty("--hue", String(hue ?? 0));
  if (hue === undefined) node.style.setProperty("--saturation", "0%");
  return node;
}

const RULER_SIZE = 100;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");
if (ruler) ruler.font = `600 ${RULER_SIZE}px system-ui, sans-serif`;
/** @param {string} text */
const emsOf = (text) => (ruler?.measureText(text).width ?? 0) / RULER_SIZE;

/**
 * Where there is no room for all of a name, its earlier parts give way first, each down to what tells it from others.
 * @param {Mark} mark
 */
function name(mark) {
  const { parts = [] } = lookOf(mark);
  const properties = { title: nameOf(mark), dir: "auto" };
  if (parts.length < 2) return element("span", { className: "name", ...properties }, nameOf(mark));
  const spans = parts.map(({ text, least }, index) => {
    const node = element("span", {}, text);
    const later = parts.length - 1 - index;
    node.style.flexShrink = String(1000 ** later);
    if (later) node.style.minWidth = `${Math.min(emsOf(text), emsOf(`${least}…`) + 0.1)}em`;
    return node;
  });
  return element("span", { className: "name parts", ...properties }, ...spans);
}

/**
 * The class's key and name, so that colour is never all that tells two apart.
 * @param {Mark} mark
 */
export const badge = (mark) => [tinted(element("kbd", { className: "key" }, lookOf(mark).key), mark), name(mark)];

/** @type {(kind: string, ...parts: Child[]) => HTMLElement} */
const line = (kind, ...parts) => element("div", { className: `caption ${kind}` }, ...parts);

/** @param {Guess} guess */
function guessLine({ mark, chance, isCrossed }) {
  if (isCrossed) return line("crossed", element("b", {}, "Not"), name(mark));
  const figure = element("small", {}, chance === null ? "doubted" : `${percent(clamp(chance, 0.01, 0.99))}?`);
  const node = line(chance === null ? "guess doubted" : "guess", ...badge(mark), figure);
  if (chance === null) node.title = "Handful has come to another guess since. Update the list to see it.";
  return node;
}

/**
 * An image's label, or else its guess or its name. A label that looks wrong is followed by the class suggested for it.
 * @param {Known} image
 * @param {Guess | null} guess
 */
export function captions({ id, mark, error, name: path, isSaving }, guess) {
  const refused = images.refused.get(id);
  if (refused) return [line("error", element("b", {}, "Not saved:"), name(refused.mark))];
  if (!same(mark, OPEN)) {
    const end = element("small", {}, isSaving ? "…" : "✓");
    return [tinted(line(isSaving ? "label saving" : "label", ...badge(mark), end), mark), guess && guessLine(guess)];
  }
  if (guess && !error) return [guessLine(guess)];
  return [line(error ? "error" : "open", element("span", { className: "name" }, path.split(/[/\\]/).pop()))];
}
