// One picture that can be zoomed, panned and brightened. It shows a small copy at once, and fetches as many pixels as
// the zoom can use.

import { $, $input, element } from "../dom.js";
import { clamp, percent } from "../numbers.js";
import { imageAddress } from "../server/api.js";
import { state } from "../server/state.js";

/** @import { Size } from "../server/api.js" */

const MOST_SCALE = 8;
const SAMPLED_SIDE = 96;
const TAIL = 0.01;

const [frame, brightness, contrast] = [$("frame"), $input("brightness"), $input("contrast")];

class Picture {
  /** @type {number | null} */
  id = null;
  /** @type {HTMLImageElement | null} The sharpest copy that has come. */
  shown = null;
  /** @type {Map<Size, HTMLImageElement>} */
  #asked = new Map();
  /** @type {[width: number, height: number] | null} The file's own, once it is known. */
  #size = null;
  /** 1 fits the frame. */
  #zoom = 1;
  /** The point in the middle of the frame, as shares of the picture's sides. */
  #centre = { x: 0.5, y: 0.5 };
  #isAuto = false;
  /** @type {HTMLImageElement | null} */
  #heat = null;
  #wantsHeat = true;

  /**
   * Resolves once something is on show, or nothing can be, or another picture is wanted.
   * @param {number | null} id
   * @param {boolean} keepsZoom
   * @returns {Promise<unknown>}
   */
  show(id, keepsZoom) {
    for (const image of this.#asked.values()) if (!image.complete) image.src = "";
    this.#asked = new Map();
    this.shown?.remove(); // Or the last one would stay on show while this loads.
    this.#heat?.remove();
    [this.id, this.shown, this.#size, this.#heat] = [id, null, null, null];
    if (!keepsZoom) [this.#zoom, this.#centre] = [1, { x: 0.5, y: 0.5 }];
    if (id === null) return Promise.resolve();
    return Promise.any([this.#load(id, "small"), this.#load(id, "large")]).catch(() => {});
  }

  /** @type {(width: number, height: number) => void} */
  setSize = (width, height) => {
    this.#size = [width, height];
    this.place();
  };

  /** @type {(id: number, size: Size) => Promise<void>} */
  #load = (id, size) => {
    const [asked, image] = [this.#asked, element("img", { id: "large-image", alt: "", draggable: false })];
    asked.set(size, image);
    return new Promise((resolve, reject) => {
      image.onerror = reject;
      image.onload = () => {
        if (asked === this.#asked && image.naturalWidth >= (this.shown?.naturalWidth ?? 0)) {
          this.shown?.remove();
          this.shown = frame.appendChild(image);
          if (this.#isAuto) this.#level();
          this.place();
        }
        resolve();
      };
      image.src = imageAddress(id, size);
    });
  };

  /** How many of the page's pixels one of the file's takes when all of it fits. */
  get #fit() {
    const [width, height] = this.#sides;
    return Math.min(frame.clientWidth / width, frame.clientHeight / height);
  }

  /** @returns {[number, number]} */
  get #sides() {
    return this.#size ?? [this.shown?.naturalWidth ?? 1, this.shown?.naturalHeight ?? 1];
  }

  place() {
    if (!this.shown || this.id === null) return;
    const scale = this.#fit * this.#zoom;
    const [width, height] = [this.#sides[0] * scale, this.#sides[1] * scale];
    /** @type {(share: number, side: number, room: number) => number} */
    const inside = (share, side, room) => (side > room ? clamp(share, room / 2 / side, 1 - room / 2 / side) : 0.5);
    const x = inside(this.#centre.x, width, frame.clientWidth);
    const y = inside(this.#centre.y, height, frame.clientHeight);
    this.#centre = { x, y };
    const corner = [frame.clientWidth / 2 - x * width, frame.clientHeight / 2 - y * height];
    const box = {
      width: `${width}px`,
      height: `${height}px`,
      translate: corner.map((own) => `${Math.round(own)}px`).join(" "), // Between pixels, it would blur.
    };
    Object.assign(this.shown.style, box);
    Object.assign($("boxes").style, box);
    if (state.has_heat && this.#wantsHeat && !this.#heat) {
      const src = imageAddress(this.id, "heat");
      this.#heat = frame.appendChild(element("img", { id: "heat-map", src, alt: "", draggable: false }));
    }
    if (this.#heat) Object.assign(this.#heat.style, box);
    frame.classList.toggle("zoomed", this.#zoom > 1);
    $("scale").textContent = this.#size ? percent(scale) : "";
    const hasMore = this.#sides[0] > this.shown.naturalWidth && this.shown === this.#asked.get("large");
    if (hasMore && width * devicePixelRatio > this.shown.naturalWidth && !this.#asked.has("full")) {
      this.#load(this.id, "full").catch(() => {
        $("scale").textContent = "The full size did not load.";
      });
    }
  }

  /**
   * The point that is `x` and `y` from the frame's middle stays where it is.
   * @param {number} factor
   */
  zoomBy(factor, x = 0, y = 0) {
    this.panBy(-x, -y, false);
    this.#zoom = clamp(this.#zoom * factor, 1, Math.max(MOST_SCALE / this.#fit, 4));
    this.panBy(x, y);
  }

  /** Between fitting the frame, and every pixel of the file. A small file is enlarged instead. */
  toggleZoom(x = 0, y = 0) {
    this.zoomBy(this.#zoom > 1 ? 0 : this.#fit < 1 ? 1 / this.#fit : 2, x, y);
  }

  /** @type {(x: number, y: number, isLast?: boolean) => void} */
  panBy = (x, y, isLast = true) => {
    const [[width, height], scale] = [this.#sides, this.#fit * this.#zoom];
    this.#centre = { x: this.#centre.x - x / width / scale, y: this.#centre.y - y / height / scale };
    if (isLast) this.place();
  };

  /** Turns automatic levels on, for each picture from now on. If any levels are set, it resets them. */
  toggleLevels() {
    this.#isAuto = !this.#isAuto && !brightness.valueAsNumber && !contrast.valueAsNumber;
    brightness.valueAsNumber = contrast.valueAsNumber = 0;
    if (this.#isAuto) this.#level();
    this.#filter();
  }

  toggleHeat() {
    this.#wantsHeat = !this.#wantsHeat;
    $("heat").ariaPressed = String(this.#wantsHeat);
    this.#heat?.remove();
    this.#heat = null;
    this.place();
  }

  adjust() {
    this.#isAuto = false;
    this.#filter();
  }

  /** Spreads the picture's tones from black to white. Its top and bottom, where cameras print, do not count. */
  #level() {
    const context = new OffscreenCanvas(SAMPLED_SIDE, SAMPLED_SIDE).getContext("2d", { willReadFrequently: true });
    if (!context || !this.shown) return;
    context.drawImage(this.shown, 0, -SAMPLED_SIDE / 8, SAMPLED_SIDE, 1.25 * SAMPLED_SIDE);
    const { data } = context.getImageData(0, 0, SAMPLED_SIDE, SAMPLED_SIDE);
    const tones = data.filter((_, place) => place % 4 < 3).sort();
    const at = (/** @type {number} */ share) => (tones[Math.floor(share * tones.length)] ?? 0) / 255;
    const [low, high] = [at(TAIL), Math.max(at(1 - TAIL), at(TAIL) + 0.02)];
    brightness.valueAsNumber = -Math.log2(high + low);
    contrast.valueAsNumber = Math.log2((high + low) / (high - low));
    this.#filter();
  }

  #filter() {
    const [light, steep] = [brightness.valueAsNumber, contrast.valueAsNumber];
    const isSet = this.#isAuto || light !== 0 || steep !== 0;
    $("viewer").style.setProperty("--levels", isSet ? `brightness(${2 ** light}) contrast(${2 ** steep})` : "none");
    $("levels-text").textContent = isSet ? "Reset" : "Auto";
  }
}

export const picture = new Picture();

/** @type {(event: MouseEvent) => [number, number]} */
function fromMiddle({ clientX, clientY }) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return [clientX - left - width / 2, clientY - top - height / 2];
}

frame.onwheel = (event) => {
  event.preventDefault();
  picture.zoomBy(2 ** (-clamp(event.deltaY, -100, 100) / (event.ctrlKey ? 60 : 250)), ...fromMiddle(event));
};
frame.ondblclick = (event) => picture.toggleZoom(...fromMiddle(event));
frame.onpointerdown = (down) => {
  let last = down;
  frame.setPointerCapture(down.pointerId);
  frame.onpointermove = (event) => {
    picture.panBy(event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  };
};
frame.onpointerup = frame.onpointercancel = () => {
  frame.onpointermove = null;
};
brightness.oninput = contrast.oninput = () => picture.adjust();
new ResizeObserver(() => picture.place()).observe(frame);
