// A scrolling grid of sections that has elements only for what is in sight.

import { element } from "../dom.js";
import { clamp, range } from "../numbers.js";
import { imageAddress } from "../server/api.js";

/** @import { Section } from "../server/replies.js" */
/** @typedef {Section & { number: number, first: number, last: number, top: number, rows: number }} Placed */
/** @typedef {{ id: number, node: HTMLElement, picture: HTMLImageElement, text: HTMLElement }} Tile */

const MARGIN = 16;
const GAP = 12;
const CAPTION = 26;
const HEADER = 40;
const SPARE_ROWS = 1;
// A browser has six connections, and a label must never queue behind pictures.
const MOST_LOADING = 3;

export class Grid {
  /** @type {number[]} Every section's ids in one list. A place is an index into it. */
  images = [];
  /** @type {Placed[]} */
  sections = [];
  /** @type {Map<number, Tile>} By place. */
  tiles = new Map();
  /** @type {Map<Placed, { node: HTMLElement }>} */
  headers = new Map();
  columns = 1;
  #side = 128;
  #wantedSide = 128;
  #header = 0;
  #height = 0;
  #loading = 0;
  /** @type {{ place: number, offset: number, scrollTop: number } | null} What the last change of size kept still. */
  #anchor = null;

  /**
   * @param {HTMLElement} node
   * @param {() => number} cursor The place to keep in sight when sizes change.
   * @param {() => void} onChange Called when other tiles may be wanted, which `update` makes.
   */
  constructor(node, cursor, onChange) {
    this.node = node;
    this.cursor = cursor;
    this.onChange = onChange;
    this.canvas = node.appendChild(element("div", { className: "canvas" }));
    node.addEventListener("scroll", onChange);
    new ResizeObserver(() => this.resize(this.#wantedSide)).observe(node);
  }

  get rowHeight() {
    return this.#side + CAPTION + GAP;
  }

  /** @type {(sections: Section[], hasHeaders: boolean, scrollTop: number) => void} */
  show = (sections, hasHeaders, scrollTop) => {
    this.sections = sections.map((own, number) => ({ ...own, number, first: 0, last: 0, top: 0, rows: 0 }));
    this.images = sections.flatMap((own) => own.images);
    this.#header = hasHeaders ? HEADER : 0;
    this.#anchor = null;
    this.canvas.replaceChildren();
    this.tiles.clear();
    this.headers.clear();
    this.#layOut();
    this.node.scrollTop = scrollTop;
  };

  /**
   * Keeps the cursor where it is on the screen or, if that is out of sight, the first image that is in sight.
   * @param {number} wantedSide
   */
  resize(wantedSide) {
    const { scrollTop } = this.node;
    const hadCursor = this.isInSight(this.cursor(), this.#height);
    // A slider makes many small changes, and choosing anew for each would drift.
    const kept = this.#anchor?.scrollTop === scrollTop ? this.#anchor : null;
    const first = () => this.within(0, scrollTop + this.#side / 2, Infinity, scrollTop + this.#height)[0];
    const place = hadCursor ? this.cursor() : (kept?.place ?? first());
    const offset = place === kept?.place ? kept?.offset : place === undefined ? 0 : this.#corner(place)[1] - scrollTop;
    this.#wantedSide = wantedSide;
    this.#layOut();
    if (place !== undefined && offset !== undefined) {
      this.node.scrollTop = this.#corner(place)[1] - Math.max(offset, -this.#side / 4);
      if (hadCursor || !this.isInSight(place)) this.reveal(place);
      this.#anchor = { place, offset, scrollTop: this.node.scrollTop };
    }
    this.onChange();
  }

  #layOut() {
    const width = this.node.clientWidth - 2 * MARGIN + GAP;
    this.#height = this.node.clientHeight;
    this.columns = Math.max(1, Math.round(width / (this.#wantedSide + GAP)));
    this.#side = Math.floor(width / this.columns) - GAP;
    let [top, first] = [GAP / 2, 0];
    for (const section of this.sections) {
      const rows = Math.ceil(section.images.length / this.columns);
      Object.assign(section, { first, last: first + section.images.length - 1, top: top + this.#header, rows });
      first += section.images.length;
      top += this.#header + rows * this.rowHeight;
    }
    this.canvas.style.height = `${top}px`;
    this.canvas.style.setProperty("--side", `${this.#side}px`);
    for (const [place, { node }] of this.tiles) put(node, this.#corner(place));
    for (const [section, { node }] of this.headers) put(node, [0, section.top - HEADER]);
  }

  /** @param {number} place */
  sectionAt(place) {
    return this.sections.find((section) => place <= section.last);
  }

  /**
   * @param {number} place
   * @returns {[x: number, y: number]}
   */
  #corner(place) {
    const { first, top } = this.sectionAt(place) ?? { first: place, top: 0 };
    const [row, column] = [Math.floor((place - first) / this.columns), (place - first) % this.columns];
    return [MARGIN + column * (this.#side + GAP), top + row * this.rowHeight];
  }

  /**
   * Whether half of its picture shows, or as much as there is room for.
   * @param {number} place
   */
  isInSight(place, height = this.node.clientHeight) {
    const top = this.#corner(place)[1] - this.node.scrollTop;
    const shown = Math.min(top + this.#side, height) - Math.max(top, 0);
    return place < this.images.length && shown >= Math.min(this.#side, height - HEADER) / 2;
  }

  /**
   * The places of the tiles that touch a rectangle of the canvas.
   * @type {(left: number, top: number, right: number, bottom: number) => number[]}
   */
  within = (left, top, right, bottom) =>
    this.sections.flatMap((section) => {
      const from = Math.max(0, Math.floor((top - section.top + GAP) / this.rowHeight));
      const to = Math.min(section.rows - 1, Math.floor((bottom - section.top) / this.rowHeight));
      if (from > to) return [];
      const last = Math.min(section.last, section.first + (to + 1) * this.columns - 1);
      return range(section.first + from * this.columns, last).filter((place) => {
        const x = MARGIN + ((place - section.first) % this.columns) * (this.#side + GAP);
        return x <= right && x + this.#side >= left;
      });
    });

  /**
   * The place one row up or down, across sections too.
   * @param {number} place
   * @param {1 | -1} step
   */
  nextRow(place, step) {
    const section = this.sectionAt(place);
    if (!section) return place;
    const within = place - section.first;
    const row = Math.floor(within / this.columns) + step;
    const other = row >= 0 && row < section.rows ? section : this.sections[section.number + step];
    if (!other) return place;
    const otherRow = other === section ? row : step > 0 ? 0 : other.rows - 1;
    return Math.min(other.last, other.first + otherRow * this.columns + (within % this.columns));
  }

  /** @param {number} place */
  reveal(place) {
    const [, y] = this.#corner(clamp(place, 0, this.images.length - 1));
    const { scrollTop, clientHeight } = this.node;
    this.node.scrollTop = Math.min(
      y - (this.#header || GAP / 2),
      Math.max(scrollTop, y + this.rowHeight - clientHeight),
    );
  }

  /** Makes the tiles and headers that are in sight, empty, and drops the others. */
  update() {
    const top = this.node.scrollTop - SPARE_ROWS * this.rowHeight;
    const bottom = top + this.node.clientHeight + 2 * SPARE_ROWS * this.rowHeight;
    const headed = this.#header ? this.sections.filter((own) => top <= own.top && own.top - HEADER <= bottom) : [];
    this.#keep(this.tiles, this.within(0, top, Infinity, bottom), (place) => this.#newTile(place));
    this.#keep(this.headers, headed, (section) => ({
      node: put(element("div", { className: "section" }), [0, section.top - HEADER]),
    }));
    this.#loadPictures();
  }

  showsPlaces = false;

  /** Between whole frames, and the places that decided their guesses. */
  togglePlaces() {
    this.showsPlaces = !this.showsPlaces;
    for (const { picture } of this.tiles.values()) if (picture.complete) picture.removeAttribute("src");
  }

  /** Asks again for the pictures that did not come. */
  retry() {
    for (const { node, picture } of this.tiles.values()) {
      if (node.classList.contains("broken")) picture.removeAttribute("src");
    }
  }

  /**
   * @template Key
   * @template {{ node: HTMLElement }} Part
   * @param {Map<Key, Part>} parts
   * @param {Key[]} wanted
   * @param {(key: Key) => Part} make
   */
  #keep(parts, wanted, make) {
    const keys = new Set(wanted);
    for (const [key, { node }] of parts) if (!keys.has(key) && parts.delete(key)) node.remove();
    for (const key of wanted.filter((own) => !parts.has(own))) {
      const part = make(key);
      parts.set(key, part);
      this.canvas.append(part.node);
    }
  }

  /** @param {number} place */
  #newTile(place) {
    const [picture, text] = [element("img", { alt: "", decoding: "async" }), element("div")];
    const node = element("div", { className: "tile", id: `tile-${place}`, role: "option" }, picture, text);
    node.dataset.place = String(place);
    return { id: this.images[place] ?? 0, node: put(node, this.#corner(place)), picture, text };
  }

  #loadPictures() {
    for (const { id, node, picture } of this.tiles.values()) {
      if (this.#loading >= MOST_LOADING) return;
      if (picture.src) continue;
      this.#loading++;
      const end = (/** @type {boolean} */ isBroken) => () => {
        node.classList.toggle("broken", isBroken);
        this.#loading--;
        this.#loadPictures();
      };
      const size = this.showsPlaces ? "place" : "small";
      Object.assign(picture, { onload: end(false), onerror: end(true), src: imageAddress(id, size) });
    }
  }
}

/** @type {(node: HTMLElement, corner: [number, number]) => HTMLElement} */
function put(node, [x, y]) {
  node.style.translate = `${x}px ${y}px`;
  return node;
}
