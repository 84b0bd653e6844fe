// What each view is called, and what it says.

import { nameOf, OPEN } from "../classes/marks.js";
import { counted } from "../numbers.js";

/** @import { Mark, State } from "../server/replies.js" */
/** @typedef {keyof typeof VIEWS} ViewName */
/** @typedef {{ name: ViewName, subject?: Mark, like?: number[] }} View `subject` is a class, and `like` are ids. */

const ACCEPTING = "Surest first. Click the wrong ones to cross them out, then “Accept to here” on the last right one.";
const DONE = "Every image has been dealt with.";

/**
 * @param {string} title A class's views take its name.
 * @param {string} hint
 * @param {string} empty
 */
const view = (title, hint, empty, needsGuesses = false) => ({ title, hint, empty, needsGuesses });

export const VIEWS = {
  groups: view("Look-alikes", "Select a group, click any that do not belong, and label the rest.", DONE),
  next: view(
    "Label next",
    "These teach Handful the most. Label some and update the list, until the guesses are worth checking.",
    DONE,
  ),
  guesses: view("Check the guesses", ACCEPTING, "No guess is left to check.", true),
  doubtful: view("Doubtful", "Between two classes, the closest calls first.", "No guess is in doubt.", true),
  unfamiliar: view(
    "Like no class",
    "The strangest first. They may be of a new class, or of none.",
    "Every unlabelled image is like some class.",
    true,
  ),
  suspects: view(
    "Labels that look wrong",
    "Your other labels suggest the dashed class. Accept the suggestion, or say that your label is right.",
    "No label looks wrong.",
    true,
  ),
  all: view("All images", "In the order of their names.", "The pile has no readable image."),
  like: view("More like this", "Unlabelled images, the most alike first.", "No unlabelled image is left."),
  guessed: view("", ACCEPTING, "No unlabelled image is guessed to be of this class.", true),
  marked: view("", "Your own decisions, the latest first.", "There are none in this pile yet."),
  elsewhere: view(
    "From other piles",
    "The table's labels of images that are not in this pile. They go on teaching.",
    "Every label is of an image in this pile.",
  ),
  unreadable: view(
    "Unreadable",
    "View one large to see why. It is tried again if its file changes.",
    "Every file can be read.",
  ),
  spot: view(
    "Spot check",
    "A random sample, with its guesses hidden. Label them all, to measure how often guesses are right.",
    "No spot check has been started.",
  ),
};
/** @type {ViewName[]} */
export const LISTED = ["groups", "next", "guesses", "doubtful", "unfamiliar", "suspects", "all"];

/** @param {View} own */
export const titleOf = ({ name, subject }) => VIEWS[name].title || nameOf(subject ?? OPEN);

/**
 * Why a list is empty. It says that all is done only if it is.
 * @param {View} own
 * @param {State} state
 */
export function emptyText({ name }, state) {
  const { empty, needsGuesses } = VIEWS[name];
  if (empty !== DONE && !needsGuesses) return empty;
  const [read, total] = state.embedded;
  const waiting = state.spot_check.left;
  const left = state.images - state.marked - state.skipped;
  if (!state.images) return "The pile has no image that can be read.";
  if (left > 0 && left <= waiting) return `${counted(waiting, "image is", "images are")} waiting in the spot check.`;
  if (left > 0 && read < total) return state.problems[0] ?? "Handful is still reading the pile…";
  if (empty === DONE) return left > 0 ? "No image is ready to be listed yet." : DONE;
  if (state.has_guesses) return empty;
  const hasExamples = state.is_inspection || state.classes.filter((own) => own.count).length > 1;
  return hasExamples
    ? (state.problems[0] ?? "Handful is still reading your examples…")
    : "Guesses begin once you have labelled images of two classes.";
}
