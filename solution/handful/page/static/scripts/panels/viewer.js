// The large view of the image under the cursor, with its burst and its nearest examples. It takes the list's place, and
// is no dialog, so that errors and buttons stay in sight.

import { captions } from "../classes/captions.js";
import { looks } from "../classes/marks.js";
import { $, element, redraw } from "../dom.js";
import { draw } from "../drawing.js";
import { grid, list, selection, showGuess } from "../lists/list.js";
import { number } from "../numbers.js";
import { call, imageAddress } from "../server/api.js";
import { images } from "../server/images.js";
import { picture } from "./picture.js";

/** @import { Details, Image } from "../server/replies.js" */

class Viewer {
  isOpen = false;
  /** @type {number | null} An image of the burst that is on show in place of the list's. Keys then act on it. */
  neighbour = null;
  /** @type {Promise<unknown>} Until the picture is on show, or is known not to come. */
  loaded = Promise.resolve();
  /** @type {number | undefined} The list's image. */
  #own;
  /** @type {Details | null} Of the list's image. */
  #burst = null;
  /** @type {Details | null} Of the image on show. */
  #details = null;
  /** @type {Image[] | string} Or what to say in their place. */
  #nearest = "";
  #hasFailed = false;

  /** @param {boolean} isOpen */
  set(isOpen) {
    this.isOpen = isOpen && grid.images.length > 0;
    document.body.classList.toggle("viewing", this.isOpen);
    $("viewer").hidden = !this.isOpen;
    grid.node.inert = this.isOpen;
    if (!this.isOpen) {
      [this.#own, this.neighbour] = [undefined, null];
      void picture.show(null, false);
    }
    this.focus();
    draw();
  }

  /** Gives the keys back to the images. */
  focus() {
    (this.isOpen ? $("viewer") : grid.node).focus();
  }

  /** @param {number} id */
  isShowing(id) {
    return picture.id === id && picture.shown !== null;
  }

  /** The images that it draws. */
  get ids() {
    return this.#own === undefined ? [] : [this.#own, ...this.#neighbours.map(({ id }) => id)];
  }

  get #neighbours() {
    return this.#burst?.neighbours ?? [];
  }

  /** @param {number | null} id A neighbour, or null for the list's image. */
  look(id) {
    this.neighbour = id === this.#own ? null : id;
    draw();
  }

  /** @param {1 | -1} by */
  stepInBurst(by) {
    const next = this.#neighbours[this.#neighbours.findIndex(({ id }) => id === picture.id) + by];
    if (next) this.look(next.id);
  }

  draw() {
    if (!this.isOpen) return;
    if (!list) return this.set(false);
    const own = grid.images[selection.cursor];
    const isSameBurst = own === this.#own;
    if (!isSameBurst) [this.#own, this.neighbour, this.#burst] = [own, null, null];
    const id = this.neighbour ?? own ?? null;
    if (id !== picture.id) this.#show(id, isSameBurst);
    this.#drawFacts(id);
    const neighbours = this.#neighbours.length > 1 ? this.#neighbours : [];
    const title = neighbours.length ? (this.#burst?.is_burst ? "Its burst" : "Files beside it") : "";
    redraw($("burst-title"), title, () =>
      title ? [element("span", {}, title), element("kbd", {}, "↑"), element("kbd", {}, "↓")] : [],
    );
    const shown = neighbours.map((image) => images.get(image.id) ?? image);
    redraw($("burst"), [shown.map((image) => [image.id, image.mark]), id, looks], () =>
      shown.map((image) => {
        const properties = { ariaCurrent: String(image.id === id), onclick: () => this.look(image.id), tabIndex: -1 };
        return element("button", properties, figure(image));
      }),
    );
    const nearest = this.#nearest;
    redraw($("nearest"), [nearest, looks], () =>
      typeof nearest === "string" ? [element("p", {}, nearest)] : nearest.map(figure),
    );
  }

  /** @param {number | null} id */
  #drawFacts(id) {
    const [image, details] = [images.get(id ?? undefined), this.#details];
    const guess = image ? showGuess(image, this.neighbour === null ? selection.cursor : null) : null;
    const place = `${number(selection.cursor + 1)} of ${number(grid.images.length)}`;
    const size = details?.width ? `${details.width} × ${details.height}` : null;
    const facts = [this.neighbour === null ? place : `Beside ${place}`, size, details?.taken].filter(Boolean);
    const trouble = image?.error ?? (this.#hasFailed ? "This image could not be loaded." : "");
    const note = id === null ? "That was the last image of this list." : trouble || (picture.shown ? "" : "Loading…");
    redraw($("large-name"), [image?.name], () => [image?.name]);
    redraw($("large-facts"), [id, facts], () => [id !== null && facts.join(" · ")]);
    redraw($("large-note"), note, () => [note]);
    redraw($("large-caption"), [image, guess, looks, images.refused.get(id ?? -1)?.mark], () =>
      image ? captions(image, guess) : [],
    );
  }

  /**
   * @param {number | null} id
   * @param {boolean} isSameBurst The zoom then stays, so that frames can be compared.
   */
  #show(id, isSameBurst) {
    [this.#details, this.#nearest, this.#hasFailed] = [null, "", false];
    const loaded = picture.show(id, isSameBurst).then(() => {
      if (this.loaded !== loaded || id === null) return;
      this.#hasFailed = !picture.shown;
      draw();
      void this.#fetchAround(id);
    });
    this.loaded = loaded;
  }

  /**
   * One request at a time, and none for an image that has been left, so that quick keys queue behind nothing.
   * @param {number} id
   */
  async #fetchAround(id) {
    const details = await call("details", { image: id }).catch(() => null);
    if (id !== picture.id) return;
    this.#details = details;
    if (id === this.#own) this.#burst = details;
    if (details?.width) picture.setSize(details.width, details.height);
    draw();
    const nearest = await call("nearest", { image: id }).then(
      (found) => (found.images.length ? found.images : "None to show."),
      (/** @type {Error} */ { message }) => message,
    );
    if (id !== picture.id) return;
    this.#nearest = nearest;
    draw();
    const next = grid.images[selection.cursor + 1];
    if (next !== undefined) element("img", { src: imageAddress(next, "large"), fetchPriority: "low" });
  }
}

/** @param {Image} image */
function figure(image) {
  const thumbnail = element("img", { src: imageAddress(image.id), alt: image.name });
  return element("figure", { title: image.name }, thumbnail, ...captions(image, null));
}

export const viewer = new Viewer();
