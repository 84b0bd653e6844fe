// Which tiles are selected, and where the cursor is. It follows the pointer, and offers moves for keys.

import { element, range } from "./dom.js";

const DRAG_DISTANCE = 6;

export class Selection {
  places = new Set();
  cursor = 0;
  #anchor = 0;

  constructor(grid, onChange) {
    Object.assign(this, { grid, onChange });
    grid.node.addEventListener("pointerdown", (event) => this.#press(event));
  }

  /** The places that a label would go to. */
  get targets() {
    if (this.places.size) return [...this.places].sort((a, b) => a - b);
    return this.grid.images.length ? [this.cursor] : [];
  }

  set(places, cursor = this.cursor) {
    this.places = new Set(places);
    this.cursor = this.#anchor = cursor;
    this.onChange();
  }

  toggle(place) {
    this.places.delete(place) || this.places.add(place);
    this.set(this.places, place);
  }

  selectSection({ first, last }) {
    this.set(range(first, last), first);
  }

  /** With `extending`, what the cursor passes over is selected. */
  moveTo(wanted, extending = false) {
    if (!this.grid.images.length) return;
    const place = Math.max(0, Math.min(wanted, this.grid.images.length - 1));
    this.grid.reveal(place);
    extending ? this.#extendTo(place) : this.set(this.places, place);
  }

  #extendTo(place) {
    const between = (end) => range(Math.min(this.#anchor, end), Math.max(this.#anchor, end));
    for (const earlier of between(this.cursor)) this.places.delete(earlier);
    for (const added of between(place)) this.places.add(added);
    this.cursor = place;
    this.onChange();
  }

  #press(down) {
    const { node, canvas } = this.grid;
    const onScrollbar = down.target === node && down.offsetX >= node.clientWidth;
    if (down.button || onScrollbar || down.target.closest("button")) return;
    const point = ({ clientX, clientY }) => {
      const { left, top } = canvas.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    const [startX, startY] = point(down), before = [...this.places];
    const band = element("div", { className: "band" }), listening = new AbortController();
    const until = { signal: listening.signal };
    let latest = down;

    const drag = () => {
      const [x, y] = point(latest);
      if (!band.isConnected && Math.hypot(x - startX, y - startY) < DRAG_DISTANCE) return;
      const left = Math.min(x, startX), top = Math.min(y, startY), width = Math.abs(x - startX), height = Math.abs(y - startY);
      Object.assign(canvas.appendChild(band).style, { translate: `${left}px ${top}px`, width: `${width}px`, height: `${height}px` });
      this.set([...before, ...this.grid.within(left, top, left + width, top + height)]);
    };
    const end = (event) => {
      const tile = down.target.closest(".tile");
      if (event.type === "pointerup" && !band.isConnected && tile) {
        const place = Number(tile.dataset.place);
        down.shiftKey ? this.#extendTo(place) : this.toggle(place);
      }
      band.remove();
      listening.abort();
    };
    addEventListener("pointermove", (event) => ((latest = event), drag()), until);
    node.addEventListener("scroll", drag, until);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, until);
  }
}
