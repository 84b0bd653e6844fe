// What the user can say of images: a label, that a guess is right or wrong, and that they did not mean it.

import { markNamed, nameOf, OPEN, SKIPPED, same } from "../classes/marks.js";
import { pickClass } from "../classes/picker.js";
import { counted, number, range } from "../numbers.js";
import { isMarking, nameBox, nameBoxByName } from "../panels/boxes.js";
import { complain, say } from "../panels/messages.js";
import { ask } from "../panels/questions.js";
import { viewer } from "../panels/viewer.js";
import { call } from "../server/api.js";
import { step } from "../server/changes.js";
import { images } from "../server/images.js";
import { catchUp } from "../server/state.js";
import { grid, guessFor, list, openLike, selection, view } from "./list.js";
import { movePast, remembering, targetsAt, withTargets } from "./targets.js";

/** @import { Step, Way } from "../server/changes.js" */
/** @import { Image, Mark } from "../server/replies.js" */
/** @import { List } from "./list.js" */
/** @import { Target } from "./targets.js" */
/** @typedef {Target & { image: Image }} Described */

/** A group of look-alikes can reach this far below the screen. Labelling more that were never shown is asked about. */
const MOST_UNSEEN = 30;

/**
 * Calls `act` at once if all the targets are known, so that most keys wait for nothing.
 * @param {Target[]} targets
 * @param {(described: Described[]) => unknown} act
 */
function withImages(targets, act) {
  /** @param {(Image | undefined)[]} found */
  const joined = (found) => targets.flatMap((own, index) => (found[index] ? [{ ...own, image: found[index] }] : []));
  const known = joined(targets.map(({ id }) => images.get(id)));
  if (known.length === targets.length) return act(known);
  const own = list;
  return images.fetch(targets.map(({ id }) => id)).then((found) => list === own && act(joined(found)));
}

/** @type {(targets: Target[], own: List) => number} */
const countUnseen = (targets, own) => targets.filter(({ id }) => !own.shown.has(id)).length;

/** @type {(targets: Target[], own: List) => string} */
function unseenText(targets, own) {
  const count = countUnseen(targets, own);
  return count ? `${number(count)} of them ${count === 1 ? "has" : "have"} not been on the screen. ` : "";
}

/** @type {(marks: Map<number, Mark>, own: List, onlyOpen: boolean, onStep: Step["onStep"]) => Promise<void>} */
async function save(marks, own, onlyOpen, onStep) {
  for (const id of marks.keys()) own.shown.set(id, null);
  await images.mark(marks, { seen: own.revision, onlyOpen, onStep });
  if ([...marks.keys()].some((id) => images.refused.has(id))) say(""); // It has said that they are labelled.
}

/** @param {Mark} mark */
export const label = (mark) =>
  isMarking() ? nameBox(mark) : withTargets((targets, own) => labelAs(mark, targets, own));

export function labelByName() {
  if (isMarking()) return nameBoxByName();
  return withTargets(async (targets, own) => {
    const choice = await pickClass(`Label ${targets.length > 1 ? counted(targets.length, "image") : "this image"} as`);
    if (!choice?.isNew) return choice && labelAs(choice.mark, targets, own);
    const { name } = await call("class_named", { name: choice.mark[0] });
    return labelAs(markNamed(name), targets, own, true);
  });
}

/**
 * @param {Mark} mark
 * @param {Target[]} targets
 * @param {List} own
 * @param {boolean} isNew The next key may then be this class's, and has to wait for it.
 */
function labelAs(mark, targets, own, isNew = false) {
  const isClearing = same(mark, OPEN);
  /** @param {Target[]} chosen */
  const send = (chosen) => {
    if (list !== own) return say("The list has changed, so nothing was labelled.", true);
    const saved = save(new Map(chosen.map(({ id }) => [id, mark])), own, false, movePast(targets));
    const what = counted(chosen.length, "image");
    say(
      isClearing
        ? `Cleared ${what}.`
        : same(mark, SKIPPED)
          ? `Skipped ${what}.`
          : `Labelled ${what} as ${nameOf(mark)}.`,
    );
    return isNew ? saved.then(catchUp) : undefined;
  };
  if (targets.length === 1) return send(targets);
  return withImages(targets, (described) => {
    const others = described.filter(({ image }) => same(image.mark, OPEN) || same(image.mark, mark));
    const replaced = targets.length - others.length;
    if (!replaced && (isClearing || countUnseen(targets, own) <= MOST_UNSEEN)) return send(targets);
    const count = counted(targets.length, "image");
    const title = isClearing ? `Clear ${counted(replaced, "label")}?` : `Label ${count} as “${nameOf(mark)}”?`;
    const labelled = `${number(replaced)} of the ${count} ${replaced === 1 ? "has" : "have"} ${isClearing ? "a" : "another"} label. `;
    const all = isClearing ? "Clear" : replaced ? `Replace ${counted(replaced, "label")}` : "Label them";
    const choices =
      replaced && others.length && !isClearing ? [`Label only the other ${number(others.length)}`, all] : [all];
    const hint = `${replaced ? labelled : ""}${unseenText(targets, own)}`;
    return ask(title, hint, choices).then((answer) => answer && send(answer === all ? targets : others));
  });
}

/** @param {Described[]} described */
const guessesOf = (described) =>
  described.flatMap((own) => {
    const guess = guessFor(own.image, own.place);
    return guess ? [{ ...own, ...guess }] : [];
  });

/**
 * Saves the guesses as they are shown, but for those that are crossed out.
 * @param {Target[]} targets
 * @param {List} own
 * @param {() => Step["onStep"]} moveOn
 */
function acceptGuesses(targets, own, moveOn) {
  return withImages(targets, (described) => {
    const guesses = guessesOf(described);
    const right = guesses.filter(({ isCrossed }) => !isCrossed);
    const crossed = guesses.length - right.length;
    if (!right.length) {
      const isLabelled = described.every(({ image }) => !same(image.mark, OPEN));
      if (crossed || isLabelled) moveOn();
      const why = crossed ? "The guess is crossed out" : isLabelled ? "Already labelled" : "There is no guess";
      return say(`${why}, so nothing was accepted.`, true);
    }
    const count = counted(right.length, "guess", "guesses");
    const send = () => {
      if (list !== own) return;
      void save(new Map(right.map(({ id, mark }) => [id, mark])), own, view.name !== "suspects", moveOn());
      say(`Accepted ${count}${crossed ? `, and left ${number(crossed)} crossed out` : ""}.`);
    };
    if (right.length === 1 || !countUnseen(right, own)) return send();
    return ask(`Accept ${count}?`, unseenText(right, own), ["Accept"]).then((answer) => answer && send());
  });
}

export const accept = () => withTargets((targets, own) => acceptGuesses(targets, own, () => movePast(targets)));

/**
 * Accepts a section's guesses from its start. Selected images are left out, as those that are crossed out are.
 * @param {number} place
 */
export function acceptDownTo(place) {
  const section = grid.sectionAt(place);
  if (!list || !section?.guess || viewer.isOpen) return;
  if (!grid.isInSight(place)) grid.reveal(place);
  const above = targetsAt(range(section.first, place).filter((own) => !selection.places.has(own)));
  if (!above.length) return say("Selected images are left out, so nothing was accepted.", true);
  return acceptGuesses(above, list, () => remembering(() => selection.set(selection.places, place + 1)));
}

export const acceptDown = () =>
  grid.isInSight(selection.cursor) || !selection.places.size
    ? withTargets(() => acceptDownTo(selection.cursor))
    : selection.moveTo(selection.cursor);

/** @param {Error} error */
const notSaved = (error) => complain(`Not saved. ${error.message}`);

/**
 * Says that the guesses on show are wrong or, if all are crossed out already, takes that back.
 * @param {Described[]} described
 * @param {() => Step["onStep"]} moveOn
 */
function crossOut(described, moveOn) {
  const guesses = guessesOf(described);
  if (!guesses.length) return say("There is no guess to cross out.", true);
  const [rejected, onStep] = [guesses.some(({ isCrossed }) => !isCrossed), moveOn()];
  for (const [name, mark] of new Map(guesses.map(({ mark }) => [nameOf(mark), mark]))) {
    const ids = guesses.filter((own) => same(own.mark, mark)).map(({ id }) => id);
    images.reject(ids, mark, rejected, onStep).catch(notSaved);
    say(rejected ? `Crossed out ${name} for ${counted(ids.length, "image")}.` : "No longer crossed out.");
  }
}

/**
 * A click on a guess of a section. The cursor stays there, so that a key can give the right class.
 * @param {number} place
 */
export function toggleCross(place) {
  selection.set([], place);
  return withImages(targetsAt([place]), (described) => {
    if (guessesOf(described).length) crossOut(described, () => remembering(() => {}));
  });
}

/** "Not this class" of a guess. Of the class suggested for a label, that says that the label is right. */
export function disagree() {
  return withTargets((targets) =>
    withImages(targets, (described) => {
      if (view.name !== "suspects") return crossOut(described, () => movePast(targets));
      const ids = described.filter(({ image }) => !same(image.mark, OPEN)).map(({ id }) => id);
      if (!ids.length) return say("There is no label to keep.", true);
      images.confirm(ids, movePast(targets)).catch(notSaved);
      say(`${counted(ids.length, "label stays", "labels stay")}, and will not be listed here again.`);
    }),
  );
}

export const findAlike = () => withTargets((targets) => void openLike(targets.map(({ id }) => id)));

/**
 * Undoes or redoes, puts the cursor back on the images concerned, and says what happened.
 * @param {Way} way
 */
export async function takeStep(way) {
  const taken = await step(way);
  if (!taken) return say(`There is nothing to ${way}.`, true);
  const { text, images: ids } = await call("explain", { revision: taken.revision });
  await catchUp();
  const concerned = new Set(ids);
  const place = grid.images.findIndex((id) => concerned.has(id));
  if (!taken.onStep?.(way) && list && place >= 0) {
    grid.reveal(place);
    selection.set([], place);
  }
  await images.fetch([...grid.tiles.values()].map(({ id }) => id)); // The next key may depend on their marks.
  say(`${way === "undo" ? "Undid" : "Redid"} ${text}.`);
}
