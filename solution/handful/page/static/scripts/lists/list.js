// The list on show. It keeps its order until the user asks for another.

import { currentMark, OPEN, same } from "../classes/marks.js";
import { $, isAsking } from "../dom.js";
import { draw } from "../drawing.js";
import { forgoWaitingKeys } from "../panels/messages.js";
import { call } from "../server/api.js";
import { images } from "../server/images.js";
import { state } from "../server/state.js";
import { Grid } from "./grid.js";
import { Selection } from "./selection.js";

/** @import { Guess } from "../classes/captions.js" */
/** @import { Image, Listing, Mark, State } from "../server/replies.js" */
/** @import { View } from "./views.js" */

/**
 * @typedef {object} Kept What the page keeps beside the server's listing.
 * @property {View} view
 * @property {State} state When it was asked for.
 * @property {boolean} hasFailed `empty` then says why.
 * @property {Map<number, Mark | null>} shown The guess that each image was last drawn with, if it ever was.
 * @property {Earlier | null} earlier Where "Back" leads.
 */
/** @typedef {Listing & Kept} List */
/** @typedef {{ list: List, places: number[], cursor: number, scrollTop: number }} Earlier */

/** @type {Grid} */
export const grid = new Grid($("grid"), () => selection.cursor, draw);
export const selection = new Selection(grid);
/** @type {View} */
export let view = { name: "groups" };
/** @type {List | null} Null while it loads. */
export let list = null;
let asked = 0;

/**
 * @param {View} wanted
 * @param {Earlier | null} earlier
 */
export async function open(wanted, earlier = null) {
  const [own, then] = [leaveFor(wanted), state];
  const failed = (/** @type {Error} */ { message }) => {
    const empty = `This list could not be loaded. ${message}`;
    return { revision: 0, is_early: false, start: 0, sections: [], empty, hasFailed: true };
  };
  const found = await call("view", { name: wanted.name, subject: wanted.like ?? wanted.subject }).catch(failed);
  if (own !== asked) return;
  const loaded = { hasFailed: false, ...found, view: wanted, state: then, shown: new Map(), earlier };
  show({ list: loaded, places: [], cursor: 0, scrollTop: 0 });
  if (loaded.start) selection.moveTo(loaded.start);
}

export const refresh = () => open(view, list?.earlier);

/** @param {number[]} ids */
export function openLike(ids) {
  const here = list && { list, places: selection.sorted, cursor: selection.cursor, scrollTop: grid.node.scrollTop };
  return open({ name: "like", like: ids }, here);
}

export function goBack() {
  const earlier = list?.earlier;
  if (!earlier) return;
  leaveFor(earlier.list.view);
  show(earlier);
}

/** The view that this tab had before it was reloaded. */
export const rememberedView = () => /** @type {View | null} */ (JSON.parse(sessionStorage.getItem("view") ?? "null"));

/** @param {View} wanted */
function leaveFor(wanted) {
  forgoWaitingKeys();
  setView(wanted);
  list = null;
  draw();
  return ++asked;
}

/** @param {View} wanted */
function setView(wanted) {
  view = wanted;
  if (!view.like) sessionStorage.setItem("view", JSON.stringify(view));
}

/** @param {Earlier} place */
function show({ list: own, places, cursor, scrollTop }) {
  list = own;
  images.forget();
  grid.show(own.sections, ["groups", "guesses", "elsewhere"].includes(view.name) && !own.is_early, scrollTop);
  selection.set(places, cursor);
  if (!isAsking()) grid.node.focus();
}

export const classOnShow = () => state.classes.find(({ name }) => name === view.subject?.[0]);

/** A class's page follows its class through renames, and is left when the class goes. */
export function followClass() {
  const subject = view.subject && currentMark(view.subject);
  if (subject === null) void open({ name: "next" });
  else if (subject && !same(subject, view.subject)) {
    setView({ ...view, subject });
    if (!list?.sections.length) void refresh();
  }
}

export function isOld() {
  const facts = (/** @type {State} */ own) => `${[own.answered, own.embedded, own.pile_version, own.has_guesses]}`;
  return list !== null && facts(list.state) !== facts(state);
}

/** @param {typeof state} own */
const isRead = (own) => own.is_answered && own.has_guesses && own.embedded[0] === own.embedded[1];

/** A list may change by itself only while nobody can be working on it. */
export function refreshIfIdle() {
  if (!list || isAsking()) return;
  const isUntouched = !selection.places.size && !selection.cursor && !grid.node.matches("[inert], :has(.tile:hover)");
  // An inspection opens on its strangest images while the pile is still being read.
  const hasAll = state.is_inspection && view.name === "unfamiliar" && isRead(state) && !isRead(list.state);
  const hasWaited = ((list.is_early && state.is_ready) || hasAll) && state.revision === list.revision && isUntouched;
  const hasLeft = (/** @type {{ id: number }} */ { id }) => images.get(id)?.error || images.get(id)?.elsewhere;
  const isOfPile = view.name !== "elsewhere" && view.name !== "unreadable";
  const isGone = list.state.pile_version !== state.pile_version && isOfPile && [...grid.tiles.values()].every(hasLeft);
  if (hasWaited || isGone || (isOld() && !grid.images.length)) void refresh();
}

/**
 * The guess to show for an image, which is the one that accepting saves.
 *
 * Guesses follow each label, but not where the user may be about to accept one: in a section of one class, among
 * labels that look wrong, and on the images that the next key acts on.
 * @param {Image} image
 * @param {number | null} place Null for an image that is shown from outside the list.
 * @returns {Guess | null}
 */
export function guessFor(image, place) {
  const isOpen = same(image.mark, OPEN);
  const isSuspect = view.name === "suspects" && place !== null && !isOpen && !image.confirmed;
  if (!list || image.error || view.name === "spot" || !(isOpen || isSuspect)) return null;
  const isRejected = (/** @type {Mark | null | undefined} */ own) => image.rejected.some((other) => same(other, own));
  const listed = place === null ? null : grid.sectionAt(place)?.guess;
  const isHeld = isSuspect || place === null || place === selection.cursor || selection.places.has(place);
  const latest = isOpen || image.suspect ? image.guess : null;
  const candidates = listed ? [listed] : [isHeld ? list.shown.get(image.id) : null, latest?.[0]];
  const mark = candidates.map((own) => own && currentMark(own)).find((own) => own && (listed || !isRejected(own)));
  if (!mark || same(mark, image.mark)) return null;
  const chance = latest && same(currentMark(latest[0]), mark) ? latest[1] : null;
  return { mark, chance, isCrossed: isRejected(mark) };
}

/**
 * `guessFor` an image that is being drawn.
 * @param {Image} image
 * @param {number | null} place
 */
export function showGuess(image, place) {
  const guess = guessFor(image, place);
  list?.shown.set(image.id, guess?.mark ?? null);
  return guess;
}
