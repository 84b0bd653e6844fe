// Boxes and points on the image in the large view. While marking is on, the pointer and the classes' keys act on them.

import { badge } from "../classes/captions.js";
import { currentMark, looks, markNamed } from "../classes/marks.js";
import { pickClass } from "../classes/picker.js";
import { $, closest, element, redraw } from "../dom.js";
import { draw } from "../drawing.js";
import { list } from "../lists/list.js";
import { remembering } from "../lists/targets.js";
import { clamp, counted, percent } from "../numbers.js";
import { call } from "../server/api.js";
import { change } from "../server/changes.js";
import { images } from "../server/images.js";
import { catchUp } from "../server/state.js";
import { inTurn } from "../turns.js";
import { openFinds, REJECTED } from "./finds.js";
import { complain, say } from "./messages.js";
import { picture } from "./picture.js";
import { viewer } from "./viewer.js";

/** @import { Box, Find, Mark } from "../server/replies.js" */
/** @typedef {{ x: number, y: number }} Point In fractions of the image. */

const DRAG_DISTANCE = 5;
const layer = $("boxes");
let isOn = false;
/** The class of the last box that was given one, which new boxes get. */
let pen = "";
/** @type {{ id: number, place: number } | null} */
let chosen = null;
/** @type {Box[] | null} As they would be if the drag ended now. */
let dragged = null;

export const isMarking = () => isOn && viewer.isOpen;
const saved = () => (picture.shown && images.get(picture.id ?? undefined)?.boxes) || [];
const chosenPlace = () => (isOn && chosen?.id === picture.id && chosen.place < saved().length ? chosen.place : null);

export function toggleMarking() {
  [isOn, chosen] = [!isOn, null];
  say(isOn ? "Drag for a box, or click for a point. A class's key names the outlined one, and ⌫ deletes it." : "");
  draw();
}

export function drawBoxes() {
  if (!viewer.isOpen) isOn = false;
  $("marking").ariaPressed = String(isOn);
  layer.classList.toggle("marking", isOn);
  layer.hidden = !picture.shown;
  const [boxes, place] = [dragged ?? saved(), chosenPlace()];
  const found = offered();
  const finds = found?.finds ?? [];
  redraw(layer, [boxes, place, looks, finds], () => [
    ...finds.map(guessed),
    ...boxes.map((box, own) => box[4] !== REJECTED && outline(box, own, own === place)),
  ]);
  $("accept-finds").hidden = !finds.length;
  $("accept-finds-text").textContent = `Accept ${counted(finds.length, "find")}`;
  $("finding").textContent = !isOn ? "" : (found?.failure ?? "Looking for more…");
}

const offered = () => (isOn && picture.shown && picture.id !== null ? openFinds(picture.id, saved()) : null);

/** Accepts all the finds that are on show. */
export function acceptFinds() {
  const finds = offered()?.finds ?? [];
  if (!finds.length) return say("There are no finds to accept. Turn marking off to accept a guess.", true);
  return save([...saved(), ...finds.map(([box]) => box)], `Accepted ${counted(finds.length, "find")}.`);
}

/** @param {Find} find */
function guessed([box, confidence]) {
  const id = picture.id;
  /** @type {(sign: string, ariaLabel: string, label: string, text: string) => HTMLElement} */
  const button = (sign, ariaLabel, label, text) => {
    const own = /** @type {Box} */ (box.with(4, label));
    const settle = () =>
      picture.id === id && offered()?.finds.some(([x]) => `${x}` === `${box}`)
        ? save([...saved(), own], text)
        : undefined;
    return element("button", { ariaLabel, title: ariaLabel, tabIndex: -1, onclick: () => inTurn(settle) }, sign);
  };
  const node = element(
    "div",
    { className: "find" },
    element(
      "span",
      { className: "caption guess" },
      `${box[4]} ${percent(confidence)}?`,
      button("✓", "Accept this find", box[4], "Accepted the find."),
      button("×", "Reject this find", REJECTED, "Rejected the find."),
    ),
  );
  return placed(node, box);
}

/** @type {(node: HTMLElement, box: Box) => HTMLElement} */
function placed(node, [x, y, width, height]) {
  const [left, top, across, down] = [x, y, width, height].map((own) => `${100 * own}%`);
  Object.assign(node.style, { left, top }, width > 0 && { width: across, height: down });
  return node;
}

/** @type {(box: Box, place: number, isChosen: boolean) => HTMLElement} */
function outline(box, place, isChosen) {
  const [, , width, , label] = box;
  const node = element(
    "div",
    { className: width ? "box" : "box point", ariaCurrent: String(isChosen) },
    label && element("span", { className: "caption" }, ...badge(markNamed(label))),
    isChosen && width > 0 && element("i", { className: "corner" }),
  );
  node.dataset.box = String(place);
  return placed(node, box);
}

/** @type {(boxes: Box[], text: string, id?: number | null) => Promise<void> | undefined} */
function save(boxes, text, id = picture.id) {
  if (id === null || !list) return;
  say(text);
  const onStep = remembering(() => {});
  return images.setBoxes(id, boxes, list.revision, onStep).catch((/** @type {Error} */ { message }) => {
    say("");
    complain(`Not saved. ${message}`);
  });
}

/**
 * What a class's key does while marking. With no class, it deletes the chosen box.
 * @param {Mark} mark
 */
export function nameBox([label, aside]) {
  const place = chosenPlace();
  if (aside) return say("That is for whole images. Turn marking off first.", true);
  pen = label || pen;
  if (place === null) return label ? say(`New boxes are ${label}.`) : say("Click a box first.", true);
  if (!label) chosen = null;
  const boxes = saved().flatMap(
    /** @returns {Box[]} */
    ([x, y, width, height, old], own) =>
      own === place && !label ? [] : [[x, y, width, height, own === place ? label : old]],
  );
  return save(boxes, label ? `The box is ${label}.` : "Deleted the box.");
}

export async function nameBoxByName() {
  const choice = await pickClass("Mark as");
  if (!choice) return;
  if (choice.isNew) await change("add_class", { name: choice.mark[0] });
  const { name } = choice.isNew ? await call("class_named", { name: choice.mark[0] }) : { name: choice.mark[0] };
  await nameBox([name, choice.mark[1]]);
  await catchUp();
}

/** @type {(event: PointerEvent) => Point} */
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = layer.getBoundingClientRect();
  return { x: clamp((clientX - left) / width, 0, 1), y: clamp((clientY - top) / height, 0, 1) };
}

/** @type {(a: Point, b: Point, label: string) => Box} */
function between(a, b, label) {
  const [width, height] = [Math.abs(a.x - b.x), Math.abs(a.y - b.y)];
  const isPoint = Math.min(width * layer.clientWidth, height * layer.clientHeight) < 1;
  return isPoint ? [a.x, a.y, 0, 0, label] : [Math.min(a.x, b.x), Math.min(a.y, b.y), width, height, label];
}

/** @type {(box: Box, from: Point, to: Point) => Box} */
const moved = ([x, y, width, height, label], from, to) => [
  clamp(x + to.x - from.x, 0, 1 - width),
  clamp(y + to.y - from.y, 0, 1 - height),
  width,
  height,
  label,
];

layer.ondblclick = (event) => event.stopPropagation();
layer.onpointerdown = (down) => {
  const [id, image] = [picture.id, images.get(picture.id ?? undefined)];
  if (down.button || down.shiftKey || id === null || !image) return; // With Shift, it pans.
  down.stopPropagation();
  if (closest(down, "button")) return down.preventDefault(); // A find's. The keys stay with the viewer.
  const [before, start] = [image.boxes, pointOf(down)];
  const place = Number(closest(down, "[data-box]")?.dataset.box ?? before.length);
  const [old, isResizing] = [before[place], closest(down, ".corner") !== null];
  const label = currentMark([pen, ""])?.[0] || image.mark[0];
  /** @param {Point} end */
  const result = (end) => {
    if (!old) return [...before, between(start, end, label)];
    return before.with(place, isResizing ? between({ x: old[0], y: old[1] }, end, old[4]) : moved(old, start, end));
  };
  chosen = { id, place };
  layer.setPointerCapture(down.pointerId);
  layer.onpointermove = (event) => {
    if (!dragged && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < DRAG_DISTANCE) return;
    dragged = picture.id === id ? result(pointOf(event)) : null;
    drawBoxes();
  };
  layer.onpointerup = layer.onpointercancel = ({ type }) => {
    const boxes = dragged ?? (old ? null : result(start));
    [dragged, layer.onpointermove, layer.onpointerup, layer.onpointercancel] = [null, null, null, null];
    const text = old ? "Changed the box." : label ? `Marked as ${label}.` : "Marked. A class's key names it.";
    if (boxes && type === "pointerup" && picture.id === id) inTurn(() => void save(boxes, text, id));
    draw();
  };
};
