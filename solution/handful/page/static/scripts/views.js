// What each view is called, and what it says.

import { nameOf } from "./marks.js";

const ACCEPTING = "Surest first. Click any that are wrong, then choose “Accept to here” on the last right one.";
const NEEDS_GUESSES = "Guesses begin once you have labelled images of two classes.";

export const VIEWS = {
  groups: { title: "Look-alikes", hint: "Select a group, click any that do not belong, and label the rest.", empty: "Every image has been dealt with." },
  next: { title: "Label next", hint: "These teach Handful the most. Label some and update the list, until the guesses are worth checking.", empty: "Every image has been dealt with." },
  guesses: { title: "Check the guesses", hint: ACCEPTING, empty: "No guess is left to check.", needsGuesses: true },
  doubtful: { title: "Doubtful", hint: "Between two classes, the closest calls first.", empty: "No guess is in doubt.", needsGuesses: true },
  unfamiliar: { title: "Like no class", hint: "The strangest first. They may be of a new class, or of none.", empty: "Every unlabelled image is like some class.", needsGuesses: true },
  suspects: { title: "Labels that look wrong", hint: "The other labels suggest another class for these. View one large to see which.", empty: "No label looks wrong.", needsGuesses: true },
  all: { title: "All images", hint: "In the order of their names.", empty: "The pile has no readable image." },
  like: { title: "More like this", hint: "Unlabelled images, the most alike first." },
  guessed: { hint: ACCEPTING, empty: "No unlabelled image is guessed to be of this class.", needsGuesses: true },
  marked: { hint: "Your own decisions, the latest first.", empty: "There are none yet." },
  unreadable: { title: "Unreadable", hint: "View one large to see why. It is tried again if its file changes.", empty: "Every file can be read." },
  spot: { title: "Spot check", hint: "A random sample, with its guesses hidden. Label them all to learn how often guesses are right.", empty: "No spot check has been started." },
};
export const LISTED = ["groups", "next", "guesses", "doubtful", "unfamiliar", "suspects", "all"];

export const isOfClass = ({ name }) => name === "guessed" || name === "marked";
export const titleOf = (view) => VIEWS[view.name].title ?? nameOf(view.subject);

export function emptyText({ name }, state) {
  if (state.spot_check?.left && name !== "marked") return "Nothing is here. Some images are waiting in the spot check.";
  if (!VIEWS[name].needsGuesses || state.has_guesses) return VIEWS[name].empty;
  return state.classes.filter((own) => own.count).length > 1 ? "Handful is still reading your examples…" : NEEDS_GUESSES;
}
