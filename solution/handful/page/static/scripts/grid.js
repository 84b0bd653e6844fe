// A scrolling grid of sections that has elements only for what is in sight.

import { imageAddress } from "./api.js";
import { element, range } from "./dom.js";

const MARGIN = 16, GAP = 12, CAPTION = 26, HEADER = 40, SPARE_ROWS = 1;
// A browser has six connections, and a label must never queue behind pictures.
const MOST_LOADING = 3;

export class Grid {
  /** Every section's ids in one list. A place is an index into it. */
  images = [];
  sections = [];
  tiles = new Map();
  #headers = new Map();
  #loading = 0;

  /** `drawTile(tile, place)` and `drawHeader(section, number)` fill in what is shown. */
  constructor(node, { drawTile, drawHeader, onDrawn }) {
    Object.assign(this, { node, drawTile, drawHeader, onDrawn, wantedSide: 128 });
    this.canvas = node.appendChild(element("div", { className: "canvas" }));
    node.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.layOut()).observe(node);
  }

  show(sections, hasHeaders) {
    Object.assign(this, { sections, hasHeaders, images: sections.flatMap((own) => own.images) });
    this.node.scrollTop = 0;
    this.layOut();
  }

  layOut() {
    const width = this.node.clientWidth - 2 * MARGIN + GAP;
    this.columns = Math.max(1, Math.round(width / (this.wantedSide + GAP)));
    this.side = Math.floor(width / this.columns) - GAP;
    this.rowHeight = this.side + CAPTION + GAP;
    let top = GAP / 2, first = 0;
    for (const section of this.sections) {
      Object.assign(section, { first, top: (top += this.hasHeaders ? HEADER : 0) });
      section.rows = Math.ceil(section.images.length / this.columns);
      section.last = (first += section.images.length) - 1;
      top += section.rows * this.rowHeight;
    }
    this.canvas.style.height = `${top}px`;
    this.canvas.style.setProperty("--side", `${this.side}px`);
    this.canvas.replaceChildren();
    this.tiles.clear();
    this.#headers.clear();
    this.draw();
  }

  sectionAt(place) {
    return this.sections.find((section) => place <= section.last);
  }

  corner(place) {
    const section = this.sectionAt(place), within = place - section.first;
    const x = MARGIN + (within % this.columns) * (this.side + GAP);
    return [x, section.top + Math.floor(within / this.columns) * this.rowHeight];
  }

  /** The places of the tiles that touch a rectangle of the canvas. */
  within(left, top, right, bottom) {
    return this.sections.flatMap((section) => {
      const from = Math.max(0, Math.floor((top - section.top + GAP) / this.rowHeight));
      const to = Math.min(section.rows - 1, Math.floor((bottom - section.top) / this.rowHeight));
      if (from > to) return [];
      const last = Math.min(section.last, section.first + (to + 1) * this.columns - 1);
      return range(section.first + from * this.columns, last).filter((place) => {
        const x = MARGIN + ((place - section.first) % this.columns) * (this.side + GAP);
        return x <= right && x + this.side >= left;
      });
    });
  }

  /** The place one row up or down, across sections too. */
  nextRow(place, step) {
    const section = this.sectionAt(place), within = place - section.first;
    const row = Math.floor(within / this.columns) + step;
    const other = row >= 0 && row < section.rows ? section : this.sections[this.sections.indexOf(section) + step];
    if (!other) return place;
    const otherRow = other === section ? row : step > 0 ? 0 : other.rows - 1;
    return Math.min(other.last, other.first + otherRow * this.columns + (within % this.columns));
  }

  reveal(place) {
    const [, y] = this.corner(place), { scrollTop, clientHeight } = this.node;
    const above = y - (this.hasHeaders ? HEADER : GAP / 2);
    this.node.scrollTop = Math.min(above, Math.max(scrollTop, y + this.rowHeight - clientHeight));
  }

  draw() {
    const top = this.node.scrollTop - SPARE_ROWS * this.rowHeight;
    const bottom = top + this.node.clientHeight + 2 * SPARE_ROWS * this.rowHeight;
    const places = this.within(-Infinity, top, Infinity, bottom);
    const headed = this.hasHeaders ? this.sections.filter((own) => top <= own.top && own.top - HEADER <= bottom) : [];
    this.#keep(this.tiles, places, (place) => this.#newTile(place));
    this.#keep(this.#headers, headed, (section) => this.#newHeader(section));
    for (const [place, tile] of this.tiles) this.drawTile(tile, place);
    this.#loadPictures();
    this.onDrawn();
  }

  #keep(nodes, wanted, make) {
    const keys = new Set(wanted);
    for (const [key, node] of nodes) if (!keys.has(key) && nodes.delete(key)) node.remove();
    for (const key of wanted) if (!nodes.has(key)) nodes.set(key, this.canvas.appendChild(make(key)));
  }

  #newTile(place) {
    const picture = element("img", { alt: "", decoding: "async" });
    const tile = element("div", { className: "tile", id: `tile-${place}`, role: "option" }, picture, element("div"));
    Object.assign(tile.dataset, { place, image: this.images[place] });
    tile.style.translate = this.corner(place).map((value) => `${value}px`).join(" ");
    return tile;
  }

  #newHeader(section) {
    const header = element("div", { className: "section" }, ...this.drawHeader(section, this.sections.indexOf(section)));
    header.style.translate = `0 ${section.top - HEADER}px`;
    return header;
  }

  #loadPictures() {
    for (const { firstChild: picture, dataset } of this.tiles.values()) {
      if (this.#loading >= MOST_LOADING) return;
      if (picture.src) continue;
      this.#loading++;
      picture.onload = picture.onerror = () => {
        this.#loading--;
        this.#loadPictures();
      };
      picture.src = imageAddress(dataset.image);
    }
  }
}
