// Which tiles are selected, and where the cursor is. It follows drags, and offers moves for keys and clicks.

import { closest, element } from "../dom.js";
import { draw } from "../drawing.js";
import { clamp, range } from "../numbers.js";

/** @import { Grid, Placed } from "./grid.js" */

const DRAG_DISTANCE = 6;

export class Selection {
  /** @type {Set<number>} */
  places = new Set();
  /** Once the last image has been dealt with it is one past that, on no image. */
  cursor = 0;
  /** Whether the last press became a drag, so that its click is none. */
  wasDragged = false;
  #anchor = 0;

  /** @param {Grid} grid */
  constructor(grid) {
    this.grid = grid;
    grid.node.addEventListener("pointerdown", (event) => this.#press(event));
  }

  get sorted() {
    return [...this.places].sort((a, b) => a - b);
  }

  /** @param {Iterable<number>} places */
  set(places, cursor = this.cursor) {
    this.places = new Set(places);
    this.cursor = this.#anchor = cursor;
    draw();
  }

  /** @param {number} place */
  toggle(place) {
    if (place >= this.grid.images.length) return;
    if (!this.places.delete(place)) this.places.add(place);
    this.set(this.places, place);
  }

  /** @param {Placed} section */
  selectSection({ first, last }) {
    this.set(range(first, last), first);
  }

  /**
   * With `extending`, what the cursor passes over is selected.
   * @param {number} wanted
   */
  moveTo(wanted, extending = false) {
    if (!this.grid.images.length) return;
    const place = clamp(wanted, 0, this.grid.images.length - 1);
    this.grid.reveal(place);
    if (extending) this.extendTo(place);
    else this.set(this.places, place);
  }

  /** @param {number} place */
  extendTo(place) {
    const last = this.grid.images.length - 1;
    const between = (/** @type {number} */ end) =>
      range(Math.min(this.#anchor, end), Math.min(last, Math.max(this.#anchor, end)));
    for (const earlier of between(this.cursor)) this.places.delete(earlier);
    for (const added of between(place)) this.places.add(added);
    this.cursor = place;
    draw();
  }

  /** @param {PointerEvent} down */
  #press(down) {
    const { node, canvas } = this.grid;
    this.wasDragged = false;
    const onScrollbar = down.target === node && down.offsetX >= node.clientWidth;
    if (down.button || onScrollbar || closest(down, "button")) return;
    const point = (/** @type {PointerEvent} */ { clientX, clientY }) => {
      const { left, top } = canvas.getBoundingClientRect();
      return { x: clientX - left, y: clientY - top };
    };
    const [start, before] = [point(down), [...this.places]];
    const band = element("div", { className: "band" });
    const listening = new AbortController();
    const until = { signal: listening.signal };
    let latest = down;

    const drag = () => {
      const { x, y } = point(latest);
      if (!this.wasDragged && Math.hypot(x - start.x, y - start.y) < DRAG_DISTANCE) return;
      this.wasDragged = true;
      const [left, top] = [Math.min(x, start.x), Math.min(y, start.y)];
      const [width, height] = [Math.abs(x - start.x), Math.abs(y - start.y)];
      const style = { translate: `${left}px ${top}px`, width: `${width}px`, height: `${height}px` };
      Object.assign(canvas.appendChild(band).style, style);
      this.set([...before, ...this.grid.within(left, top, left + width, top + height)]);
    };
    const move = (/** @type {PointerEvent} */ event) => {
      latest = event;
      drag();
    };
    const end = () => {
      band.remove();
      listening.abort();
    };
    addEventListener("pointermove", move, until);
    node.addEventListener("scroll", drag, until);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, until);
  }
}
