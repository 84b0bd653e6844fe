// What this tab knows of images: their names, marks and guesses, and what it has yet to save of them.

import { currentMark, OPEN, same } from "../classes/marks.js";
import { draw } from "../drawing.js";
import { call } from "./api.js";
import { change, lastRevision } from "./changes.js";

/** @import { Refusal } from "./api.js" */
/** @import { Step } from "./changes.js" */
/** @import { Box, Edit, Image, Mark } from "./replies.js" */
/** @typedef {Image & { isSaving?: boolean }} Known */
/** @typedef {{ seen: number, onlyOpen: boolean, onStep?: Step["onStep"] }} Terms `seen` is the list's revision. */
/** @typedef {(image: Image) => Image} Patch */

const MOST_KEPT = 3000;

class Images {
  /** @type {Map<number, Image>} */
  #known = new Map();
  /** @type {Set<number>} */
  #fresh = new Set();
  /** @type {Set<Patch>} Changes that are on their way, in order. */
  #saving = new Set();
  #isFetching = false;
  /** @type {Map<number, { mark: Mark, terms: Terms, error: Refusal }>} Labels that the server would not take. */
  refused = new Map();
  /** @type {string | null} Why the images in sight could not be described. */
  failure = null;

  /**
   * @param {number | undefined} id
   * @returns {Known | undefined}
   */
  get(id) {
    const known = id === undefined ? id : this.#known.get(id);
    if (!known || !this.#saving.size) return known;
    const image = [...this.#saving].reduce((own, patch) => patch(own), known);
    return { ...image, isSaving: !same(image.mark, known.mark) };
  }

  /** @param {number} id */
  isFresh(id) {
    return this.#fresh.has(id);
  }

  forget() {
    this.#known = new Map();
    this.outdate();
  }

  outdate() {
    this.#fresh = new Set();
    this.failure = null;
  }

  /**
   * Fetches those of the ids that may have changed. The page is then drawn, and may ask again.
   * @param {number[]} ids
   */
  async watch(ids) {
    const wanted = ids.filter((id) => !this.#fresh.has(id));
    if (!wanted.length || this.#isFetching || this.failure) return;
    this.#isFetching = true;
    if (this.#known.size > MOST_KEPT) {
      const kept = new Set(ids);
      this.#known = new Map([...this.#known].filter(([id]) => kept.has(id)));
      this.#fresh = new Set(ids.filter((id) => this.#fresh.has(id)));
    }
    await this.fetch(wanted).catch((/** @type {Refusal} */ error) => {
      this.failure = error.message;
    });
    this.#isFetching = false;
    draw();
  }

  /**
   * The images as the server has them now, with this tab's changes that are on their way.
   * @param {number[]} ids
   * @returns {Promise<Image[]>}
   */
  async fetch(ids) {
    const [known, fresh] = [this.#known, this.#fresh];
    const { revision, images } = await call("describe", { images: ids });
    if (revision < lastRevision) return this.fetch(ids);
    for (const image of images) {
      known.set(image.id, image);
      fresh.add(image.id);
    }
    return images.map((image) => this.get(image.id) ?? image);
  }

  /**
   * Saves a mark for each id. They show as saving until the server has them on its disk, and are kept if it refuses.
   * @param {Map<number, Mark>} marks
   * @param {Terms} terms
   */
  async mark(marks, terms) {
    /** @type {Map<Mark, number[]>} */
    const groups = new Map([...marks.values()].map((mark) => [mark, []]));
    for (const [id, mark] of marks) groups.get(mark)?.push(id);
    const markings = [...groups].map(([mark, ids]) => [ids, ...mark]);
    /** @type {Patch} */
    const patch = (image) => {
      const mark = marks.get(image.id);
      return mark && (!terms.onlyOpen || same(image.mark, OPEN)) ? { ...image, mark, suspect: false } : image;
    };
    const forget = () => [...marks.keys()].filter((id) => this.refused.delete(id));
    forget();
    try {
      await this.#save("mark", { markings, seen: terms.seen, only_open: terms.onlyOpen }, patch, terms.onStep);
      forget(); // An earlier label may have been refused while this one waited.
    } catch (error) {
      for (const [id, mark] of marks) this.refused.set(id, { mark, terms, error: /** @type {Refusal} */ (error) });
    }
    draw();
  }

  /** @param {boolean} overwrite Whether they go over what others have saved meanwhile. */
  sendRefused(overwrite) {
    const refused = [...this.refused];
    this.refused.clear();
    for (const onlyOpen of [true, false]) {
      const own = refused.filter(([, { terms }]) => terms.onlyOpen === onlyOpen);
      const marks = new Map(own.map(([id, { mark }]) => [id, currentMark(mark) ?? mark]));
      const seen = own.reduce((least, [, { terms }]) => Math.min(least, terms.seen), Number.MAX_SAFE_INTEGER);
      if (marks.size) void this.mark(marks, { seen: overwrite ? Number.MAX_SAFE_INTEGER : seen, onlyOpen });
    }
  }

  /**
   * Saves that the images are not of a class, or takes that back.
   * @param {number[]} ids
   * @param {Mark} mark
   * @param {boolean} rejected
   * @param {Step["onStep"]} onStep
   */
  reject(ids, mark, rejected, onStep) {
    const patch = only(ids, (image) => {
      const others = image.rejected.filter((own) => !same(own, mark));
      return { ...image, rejected: rejected ? [...others, mark] : others };
    });
    return this.#save("reject", { images: ids, mark, rejected }, patch, onStep);
  }

  /**
   * Saves that the images' labels are right.
   * @param {number[]} ids
   * @param {Step["onStep"]} onStep
   */
  confirm(ids, onStep) {
    const patch = only(ids, (image) => ({ ...image, confirmed: true, suspect: false }));
    return this.#save("confirm", { images: ids }, patch, onStep);
  }

  /** @type {(id: number, boxes: Box[], seen: number, onStep: Step["onStep"]) => Promise<void>} */
  setBoxes = (id, boxes, seen, onStep) => {
    const patch = only([id], (image) => ({ ...image, boxes }));
    return this.#save("set_boxes", { image: id, boxes, seen }, patch, onStep);
  };

  /** @type {(name: Edit, values: object, patch: Patch, onStep: Step["onStep"]) => Promise<void>} */
  #save = async (name, values, patch, onStep) => {
    this.#saving.add(patch);
    try {
      await change(name, values, onStep);
      for (const [id, image] of this.#known) this.#known.set(id, patch(image));
    } finally {
      this.#saving.delete(patch);
      this.outdate();
    }
  };
}

/** @type {(ids: number[], patch: Patch) => Patch} */
function only(ids, patch) {
  const wanted = new Set(ids);
  return (image) => (wanted.has(image.id) ? patch(image) : image);
}

export const images = new Images();
